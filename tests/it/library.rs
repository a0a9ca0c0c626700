//! The crate as a library.

use std::sync::Arc;

use agent::{
    Agent, Failure, FnTool, Message, Model, ModelError, ModelInfo, Reply, Request, ScopeConfig,
    Sink, ToolCall, Workspace,
};

/// Calls `double` once, and answers with what it was told and the schema that it saw.
struct Parrot;

#[agent::async_trait]
impl Model for Parrot {
    fn info(&self) -> ModelInfo {
        ModelInfo {
            name: "parrot".into(),
            window: None,
            profile: Default::default(),
            cache_write_ratio: None,
        }
    }

    async fn reply(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        match request.messages.last() {
            Some(Message::Tool(result)) => Ok(Reply {
                text: format!("{} {}", result.text, request.preamble.tools[0].parameters),
                ..Reply::default()
            }),
            _ if request.preamble.tools.is_empty() => Err(Failure::Fatal.because("no tools")),
            _ => Ok(Reply {
                calls: vec![ToolCall::parse(
                    "",
                    "double",
                    r#"{"n": "21", "label": null}"#,
                )],
                ..Reply::default()
            }),
        }
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Number {
    n: u32,
    label: Option<String>,
}

#[tokio::test]
async fn a_typed_tool_is_registered_at_run_time_and_passes_the_gate() {
    let policy = ScopeConfig::new(
        Workspace::new(".".as_ref()).unwrap(),
        Default::default(),
        Default::default(),
        Vec::new(),
    );
    let agent = Agent::new(Arc::new(Parrot), policy);
    assert_eq!(agent.ask("Go.").await.unwrap_err().to_string(), "no tools");
    let double = || {
        FnTool::new("double", "Doubles", async |number: Number| {
            Ok(format!(
                "{}{}",
                number.label.unwrap_or_default(),
                number.n * 2
            ))
        })
    };
    agent.register(double());
    assert!(agent.ask("Go.").await.unwrap().starts_with("Denied"));
    agent.register(double().read_only());
    let schema = r#"{"type":"object","properties":{"n":{"type":"integer","minimum":0},"label":{"type":"string"}},"required":["n"]}"#;
    assert_eq!(agent.ask("Go.").await.unwrap(), format!("42 {schema}"));
}
