//! The answer checks.

pub mod arithmetic;
pub mod command;
pub mod dropped;
pub mod invented;
pub mod reflect;
pub mod shape;

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use async_trait::async_trait;

    use super::dropped::Dropped;
    use super::invented::Invented;
    use crate::agent::Agent;
    use crate::checks::arithmetic::Arithmetic;
    use crate::message::{Reply, ToolCall};
    use crate::model::{Model, ModelError, ModelInfo, Request, Sink};
    use crate::policy::Policy;
    use crate::tools::calculator::Calculator;
    use crate::tools::weather::Weather;
    use crate::workspace::Workspace;

    /// A small model that works out these expressions at once, and then always gives this answer.
    struct Small(&'static [&'static str], &'static str);

    #[async_trait]
    impl Model for Small {
        fn info(&self) -> ModelInfo {
            ModelInfo { name: "small".into(), window: None, small: true }
        }

        async fn reply(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
            let calls =
                self.0.iter().map(|expr| ToolCall::parse("", "calculator", &format!(r#"{{"expr": "{expr}"}}"#)));
            Ok(Reply {
                text: self.1.into(),
                calls: calls.filter(|_| request.messages.len() == 1).collect(),
                ..Reply::default()
            })
        }
    }

    fn agent(model: Small) -> Agent {
        let policy =
            Policy::new(Workspace::new(".".as_ref()).unwrap(), Default::default(), Default::default(), Vec::new());
        let mut agent = Agent::new(Arc::new(model), policy);
        agent.checks = vec![Arc::new(Arithmetic), Arc::new(Invented), Arc::new(Dropped)];
        agent.register(Calculator);
        agent.register(Weather::new(Default::default(), None));
        agent
    }

    /// Writes JSON only when it is told the schema and has no tools to be distracted by.
    struct Distractible;

    #[async_trait]
    impl Model for Distractible {
        fn info(&self) -> ModelInfo {
            Small(&[], "").info()
        }

        async fn reply(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
            let told = request.preamble.system.contains("schema");
            assert_eq!(told, request.preamble.tools.is_empty());
            Ok(Reply { text: if told { r#"{"age": 36}"# } else { "She is 36." }.into(), ..Reply::default() })
        }
    }

    #[tokio::test]
    async fn a_small_model_answers_first_and_shapes_the_answer_without_tools() {
        let mut agent = Agent { model: Arc::new(Distractible), ..agent(Small(&[], "")) };
        agent.checks.push(Arc::new(super::shape::Shape::new(crate::schema::parse("age int").unwrap()).unwrap()));
        assert_eq!(agent.ask("Ada is 36").await.unwrap(), r#"{"age": 36}"#);
    }

    #[tokio::test]
    async fn a_made_up_temperature_is_no_answer() {
        assert!(agent(Small(&[], "现在是 22.5°C")).ask("杭州天气如何？").await.is_err());
        assert!(agent(Small(&[], "22.5°C is mild")).ask("Is 22.5°C good weather?").await.is_ok());
        assert!(agent(Small(&[], "At 100°C")).ask("When does water boil?").await.is_ok());
    }

    #[tokio::test]
    async fn a_small_models_answer_has_every_result_or_there_is_none() {
        let cases = [
            (Small(&["12*34", "56*78"], "It is 408."), Some("It is 408.\n\n56*78 = 4368")),
            (Small(&["12*34", "56*78"], "408 and 4,368."), Some("408 and 4,368.")),
            (Small(&["12*34", "56*78"], "408 and 4,638."), None),
            (Small(&["12*43", "56*78"], "516 and 4368."), None),
            (Small(&[], "408 and 4368."), None),
        ];
        for (model, answer) in cases {
            assert_eq!(agent(model).ask("What is 12×34, and 56 times 78?").await.ok().as_deref(), answer);
        }
    }
}
