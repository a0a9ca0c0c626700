//! `agent serve`.

use anyhow::{Context, Result};
use clap::Args;

use super::exit::{SUCCESS, misuse};
use super::flags::{Common, RunFlags, open_app};
use crate::config::sections::serve::SHARED_TOKEN_VARIABLE;
use crate::serve::{self, Options, Service};
use crate::setup::{Purpose, service};
use crate::{sys, ui};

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
    #[arg(long, value_name = "N", default_value_t = 4_000, value_parser = clap::value_parser!(u16).range(1..))]
    max_runs: u16,
    /// In streamed replies, send text as it arrives, even text that turns out not to be the answer
    #[arg(long)]
    stream: bool,
    /// Save every conversation for `sessions` and `trace`, not only those that name a session
    #[arg(long)]
    save_sessions: bool,
    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(flags: Flags, common: &Common) -> Result<u8> {
    let app = open_app(flags.run.options(common)?, Purpose::Strangers, common).await?;
    let given_token = app.settings.environment.get(SHARED_TOKEN_VARIABLE);
    // With no token and no users, no one could call it.
    let mut made_token = None;
    if given_token.is_none() && app.settings.file.serve.users.is_empty() {
        made_token = Some(service::random_token()?);
    }
    let accounts =
        service::accounts(&app, given_token.or(made_token.as_deref())).map_err(misuse)?;
    let options = Options {
        max_runs: flags.max_runs.into(),
        live_text: flags.stream,
        save_sessions: flags.save_sessions,
        quiet: common.quiet,
    };
    let service = Service::new(app, accounts, options).map_err(misuse)?;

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
    if let Some(token) = made_token {
        ui::tell(&format!(
            "bearer token: {token} ({SHARED_TOKEN_VARIABLE} sets a lasting one)"
        ));
    }
    if let Some(source) = service.callback_secret_source() {
        ui::tell(&format!("callbacks are signed with the secret in {source}"));
    }
    let stopped_by = serve::serve(service, listener).await?;
    Ok(stopped_by.unwrap_or(SUCCESS))
}
