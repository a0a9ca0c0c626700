//! The agent as a library: register a typed tool, and ask a question.
//!
//!     cargo run --example balance               # the model of your environment, .env or settings
//!     cargo run --release --example balance -- --local

use agent::{Agent, FnTool, Options};
use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

/// The model is given the schema of this type, and its arguments are checked against it.
#[derive(Deserialize, JsonSchema)]
struct Account {
    /// Such as user_123.
    user_id: String,
}

async fn get_user_balance(account: Account) -> Result<String> {
    match account.user_id.as_str() {
        "user_123" => Ok("user_123 has a balance of 199.5 CNY".into()),
        // An error goes back to the model, which can correct itself or say what went wrong.
        other => bail!("there is no user {other}"),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let local = std::env::args().any(|argument| argument == "--local");
    let agent = Agent::from_environment(Options {
        local,
        ..Options::default()
    })
    .await?;

    // A read-only tool runs unasked. Any other needs its name in `Options::allow`, or a front end that approves.
    let description =
        "Get the balance of a user's account. Use when asked how much money a user has.";
    agent.register(FnTool::new("get_user_balance", description, get_user_balance).read_only());

    println!("{}", agent.ask("What is the balance of user_123?").await?);
    Ok(())
}
