//! `agent serve`.

use anyhow::{Context, Result, anyhow};
use clap::Args;
use ring::rand::{SecureRandom, SystemRandom};

use super::exit::{SUCCESS, misuse};
use super::flags::open_app;
use super::flags::{Common, RunFlags};
use crate::serve::Service;
use crate::setup::Purpose;
use crate::sys;
use crate::util::text;
use crate::{serve, ui};

#[derive(Args)]
#[command(after_help = "Example:
  AGENT_SERVE_TOKEN=... agent serve
  curl -H \"Authorization: Bearer $AGENT_SERVE_TOKEN\" \\
    -d '{\"prompt\": \"What is 123*456?\"}' http://127.0.0.1:8700/v1/ask")]
pub struct Flags {
    /// Where to listen
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8700")]
    listen: String,
    /// Runs at a time; further requests get 429
    #[arg(long, value_name = "N", default_value_t = 1_000, value_parser = clap::value_parser!(u16).range(1..))]
    max_runs: u16,
    /// In streamed replies, send text as it arrives, even text that turns out not to be the answer
    #[arg(long)]
    stream: bool,
    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(flags: Flags, common: &Common) -> Result<u8> {
    let app = open_app(flags.run.options(common)?, Purpose::Strangers, common).await?;
    sys::process::raise_open_file_limit();
    let listener = serve::listen(&flags.listen)
        .await
        .with_context(|| {
            format!(
                "cannot listen on {}; --listen takes a free HOST:PORT, such as 127.0.0.1:8700",
                flags.listen
            )
        })
        .map_err(misuse)?;
    ui::tell(&format!("listening on http://{}", listener.local_addr()?));
    let token = match app.settings.environment.get("AGENT_SERVE_TOKEN") {
        Some(token) => token.to_owned(),
        None => {
            let mut random = [0; 24];
            SystemRandom::new().fill(&mut random).map_err(|_| {
                anyhow!("the system gives no random numbers; set AGENT_SERVE_TOKEN")
            })?;
            ui::tell(&format!(
                "bearer token: {} (AGENT_SERVE_TOKEN sets a lasting one)",
                text::hex(&random)
            ));
            text::hex(&random)
        }
    };
    let stopped_by = Service::new(
        app,
        &token,
        flags.max_runs.into(),
        flags.stream,
        common.quiet,
    )
    .serve(listener)
    .await?;
    Ok(stopped_by.unwrap_or(SUCCESS))
}
