//! The crate as a library.

use std::sync::{Arc, Mutex};

use agent::{
    Agent, Approval, Check, Context, Decision, Failure, FnTool, Frontend, Input, Message, Model,
    ModelError, ModelInfo, Reply, Request, ScopeConfig, Session, Sink, Stop, Tool, ToolCall, Turn,
    Verdict, Workspace,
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
        let Some(tool) = request.preamble.tools.first() else {
            return Err(Failure::Fatal.because("no tools"));
        };
        let mut reply = Reply::default();
        match request.messages.last() {
            Some(Message::Tool(result)) => {
                reply.text = format!("{} {}", result.text, tool.parameters)
            }
            Some(Message::User(user)) if user.mid_turn => {
                reply.text = format!("Heard: {}", user.text)
            }
            Some(Message::User(user)) if &*user.text == "Crash." => panic!("in a parser"),
            _ => reply.calls.push(ToolCall::parse(
                "",
                "double",
                r#"{"n": "21", "label": null}"#,
            )),
        }
        Ok(reply)
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Number {
    n: u32,
    label: Option<String>,
}

async fn double(number: Number) -> anyhow::Result<String> {
    Ok(format!(
        "{}{}",
        number.label.unwrap_or_default(),
        number.n * 2
    ))
}

fn parrot() -> Agent {
    let workspace = Workspace::new(".".as_ref()).unwrap();
    Agent::new(
        Arc::new(Parrot),
        ScopeConfig::new(
            workspace,
            Default::default(),
            Default::default(),
            Vec::new(),
        ),
    )
}

fn parrot_with(tool: impl Tool + 'static) -> Agent {
    let agent = parrot();
    agent.register(tool);
    agent
}

#[tokio::test]
async fn a_typed_tool_is_registered_at_run_time_and_passes_the_gate() {
    let agent = parrot();
    assert_eq!(agent.ask("Go.").await.unwrap_err().to_string(), "no tools");
    agent.register(FnTool::new("double", "Doubles", double));
    assert!(agent.ask("Go.").await.unwrap().starts_with("Denied"));
    agent.register(FnTool::new("double", "Doubles", double).read_only());
    let schema = r#"{"type":"object","properties":{"n":{"type":"integer","minimum":0},"label":{"type":"string"}},"required":["n"]}"#;
    assert_eq!(agent.ask("Go.").await.unwrap(), format!("42 {schema}"));
}

struct QuestionAndResults;

#[agent::async_trait]
impl Check for QuestionAndResults {
    async fn review(&self, _: &str, _: usize, turn: &Turn<'_>) -> Result<Verdict, Stop> {
        let results: Vec<&str> = turn.results().map(|result| &*result.text).collect();
        Ok(Verdict::Accept(format!("{} {results:?}", turn.question())))
    }
}

#[tokio::test]
async fn a_check_sees_the_question_and_the_results() {
    let agent = parrot_with(FnTool::new("double", "Doubles", double).read_only())
        .with_check(QuestionAndResults);
    assert_eq!(agent.ask("Twice 21?").await.unwrap(), r#"Twice 21? ["42"]"#);
}

#[tokio::test]
async fn a_panic_fails_only_its_call_or_its_run() {
    let agent = parrot_with(
        FnTool::new("double", "Doubles", async |_: Number| panic!("in a tool")).read_only(),
    );
    let answer = agent.ask("Go.").await.unwrap();
    assert!(
        answer.starts_with("Error: it crashed, which is a bug: in a tool"),
        "{answer}"
    );
    assert_eq!(
        agent.ask("Crash.").await.unwrap_err().to_string(),
        "it crashed, which is a bug: in a parser"
    );
}

/// Says "always" to everything, and counts.
#[derive(Default)]
struct Agreeable(Mutex<Vec<String>>);

#[agent::async_trait]
impl Frontend for Agreeable {
    async fn approve(&self, approval: &Approval) -> Decision {
        self.0.lock().unwrap().push(approval.rights.to_string());
        Decision::Always
    }
}

#[tokio::test]
async fn an_approval_lasts_for_its_own_session_only() {
    let agent = parrot_with(FnTool::new("double", "Doubles", double));
    let user = Arc::new(Agreeable::default());
    let mut session = Session::default();
    for _ in 0..2 {
        let outcome = agent
            .run(
                &mut session,
                Input::typed("Go."),
                &Context::new(user.clone()),
            )
            .await;
        assert!(outcome.answer.unwrap().starts_with("42"));
    }
    assert_eq!(*user.0.lock().unwrap(), ["double"]);
    assert!(agent.ask("Go.").await.unwrap().starts_with("Denied"));
}

/// Has a line ready before the second step.
struct Typing(Mutex<Vec<Vec<String>>>);

impl Frontend for Typing {
    fn take_messages(&self) -> Vec<String> {
        self.0.lock().unwrap().remove(0)
    }
}

#[tokio::test]
async fn a_line_typed_during_a_turn_reaches_the_next_step() {
    let agent = parrot_with(FnTool::new("double", "Doubles", double).read_only());
    let user = Typing(Mutex::new(vec![Vec::new(), vec!["停".into()]]));
    let outcome = agent
        .run(
            &mut Session::default(),
            Input::typed("Go."),
            &Context::new(Arc::new(user)),
        )
        .await;
    assert_eq!(outcome.answer.unwrap(), "Heard: 停");
}
