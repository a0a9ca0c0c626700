//! `agent ask`, and `agent` alone, which is the REPL on a terminal and `ask` in a pipe.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use clap::Args;

use super::exit::{SUCCESS, misuse, status_of};
use super::flags::{Common, RunFlags};
use crate::config::Settings;
use crate::repl;
use crate::session::Session;
use crate::session::store::Store;
use crate::setup::{self, App, Purpose};
use crate::sys::signals;
use crate::types::context::Context;
use crate::types::event::Event;
use crate::types::input::Input;
use crate::types::outcome::{Outcome, Status};
use crate::ui::terminal::{Live, Terminal};
use crate::ui::{self, attach, tty};

const STDIN_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    run: RunFlags,
    /// Attach a text file or an image; repeatable
    #[arg(
        short = 'f',
        long = "file",
        value_name = "PATH",
        help_heading = "Input and output"
    )]
    files: Vec<PathBuf>,
    /// Leave standard input alone
    #[arg(short, long, help_heading = "Input and output")]
    no_stdin: bool,
    /// Print JSON Lines as things happen
    #[arg(long, conflicts_with_all = ["json", "stream"], help_heading = "Input and output")]
    events: bool,
    /// Print text as it arrives, even text that turns out not to be the answer
    #[arg(long, conflicts_with_all = ["json", "schema"], help_heading = "Input and output")]
    stream: bool,
    /// Go on with this folder's last session
    #[arg(
        short = 'c',
        long = "continue",
        conflicts_with = "session",
        help_heading = "Session"
    )]
    resume: bool,
    /// Resume or create the session of this name
    #[arg(long, value_name = "NAME", help_heading = "Session")]
    session: Option<String>,
    /// Save nothing
    #[arg(long, conflicts_with_all = ["resume", "session"], help_heading = "Session")]
    no_session: bool,
}

pub async fn run(prompt: Option<Vec<String>>, flags: Flags, common: &Common) -> Result<u8> {
    if prompt.is_none() && io::stdin().is_terminal() && !flags.no_stdin {
        return Box::pin(open_repl(flags, common)).await;
    }
    let terminal = Arc::new(Terminal::new(flags.live(common), common.verbosity()));
    let typed = prompt.unwrap_or_default().join(" ");
    let failed = |outcome: Outcome| match (common.json, flags.events) {
        (true, _) => ui::print_json(&outcome),
        (_, true) => ui::print_json(&Event::Done(&outcome)),
        _ => Ok(()),
    };
    let (started, limit) = (Instant::now(), flags.run.time_limit());
    let cx = Context::new(terminal.clone()).stopped_by(&terminal.output_closed);
    let preparing = tokio::time::timeout(
        limit.unwrap_or(Duration::MAX),
        prepare(typed, &flags, common, &terminal, &cx),
    );
    let (app, mut session, input) = match signals::unless_stopped(preparing).await {
        Ok(Ok(Ok(ready))) => ready,
        Ok(Ok(Err(error))) => {
            return failed(Outcome::failure(super::exit::describe(&error))).and(Err(error));
        }
        Ok(Err(_)) => {
            let waited = "timed out waiting for standard input (add -n if there is none), a session or an MCP server";
            ui::error(waited);
            return failed(Outcome {
                status: Status::Limit,
                ..Outcome::failure(waited.into())
            })
            .map(|()| super::exit::BOUND_HIT);
        }
        Err(status) => {
            return failed(Outcome {
                status: Status::Interrupted,
                ..Outcome::failure("interrupted".into())
            })
            .map(|()| status);
        }
    };
    let mut limits = app.agent.limits();
    limits.time =
        limit.map(|time| time.saturating_sub(Duration::from_secs(started.elapsed().as_secs())));

    let (outcome, signal) = signals::cancelling(
        app.run(&app.agent.with_limits(limits), &mut session, input, &cx),
        || cx.cancel(),
    )
    .await;
    let shown = show(&outcome, &session, &flags, common, &terminal);
    app.close().await;
    shown?;
    // A reader that has gone away has all that it wanted.
    let still_read = ui::still_read(terminal.take_output_error().map_or(Ok(()), Err))?;
    Ok(if still_read {
        signal.unwrap_or(status_of(&outcome))
    } else {
        SUCCESS
    })
}

impl Flags {
    fn options(&self, common: &Common) -> Result<crate::config::Options> {
        Ok(crate::config::Options {
            no_session: self.no_session,
            ..self.run.options(common)?
        })
    }

    fn live(&self, common: &Common) -> Live {
        match () {
            () if self.events => Live::Events,
            () if self.stream => Live::Text,
            () if *ui::stdout::IS_TERMINAL && !common.json && !self.run.has_schema() => {
                Live::Markdown
            }
            () => Live::Nothing,
        }
    }

    fn attachments(&self, common: &Common, terminal: &Terminal) -> Result<Input> {
        let mut input = Input::default();
        for path in &self.files {
            attach::add_file(
                &mut input,
                &common.path(path),
                &path.to_string_lossy(),
                &|text| terminal.notice(text),
            )
            .map_err(misuse)?;
        }
        Ok(input)
    }

    async fn open_session(&self, store: &Store, terminal: &Terminal) -> Result<Session> {
        let id = match &self.session {
            _ if self.no_session => return Ok(Session::default()),
            Some(name) => store.path(name).map(|_| name.clone()).map_err(misuse)?,
            None if self.resume => {
                let made = if store.terminal {
                    " made at a terminal"
                } else {
                    ""
                };
                let none = || {
                    misuse(anyhow!(
                        "this folder has no session{made} to go on with; leave out -c, or use --session NAME"
                    ))
                };
                store.latest(store.terminal).ok_or_else(none)?
            }
            None => return Ok(store.create()),
        };
        store
            .open(&id, || {
                terminal.notice(&format!(
                    "waiting for another run that is using the session {id}"
                ))
            })
            .await
    }
}

fn at_terminal() -> bool {
    io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal()
}

async fn prepare(
    typed: String,
    flags: &Flags,
    common: &Common,
    terminal: &Arc<Terminal>,
    cx: &Context,
) -> Result<(App, Session, Input)> {
    let mut settings = Settings::load(flags.options(common)?).map_err(misuse)?;
    let mut input = Input::default();
    if !flags.no_stdin && !io::stdin().is_terminal() {
        let piped = read_stdin(!typed.is_empty(), terminal.clone()).await?;
        attach::add_bytes(&mut input, piped, None, &|text| cx.warn(text)).map_err(misuse)?;
    }
    let attached = flags.attachments(common, terminal)?;
    let has_prompt =
        !typed.trim().is_empty() || !input.material.trim().is_empty() || !flags.files.is_empty();
    if !has_prompt {
        return Err(misuse(anyhow!(
            "there is no prompt; try `agent ask \"What is 123*456?\"`, or pipe one in"
        )));
    }
    input.append(attached);
    // The session is locked only now, since the input may come from another run on it.
    let session = flags
        .open_session(&setup::session_store(&settings, at_terminal()), terminal)
        .await?;
    setup::resume::keep_options(&mut settings, &session);
    let app = App::new(settings, Purpose::Questions, cx)
        .await
        .map_err(misuse)?;
    setup::resume::save_options(&app.settings, &session);
    terminal.settings.get_or_init(|| app.settings.clone());
    Ok((app, session, Input { typed, ..input }))
}

async fn read_stdin(has_prompt: bool, terminal: Arc<Terminal>) -> Result<Vec<u8>> {
    let read = move || {
        if has_prompt && !tty::has_input(io::stdin(), STDIN_PATIENCE) {
            terminal.notice("waiting for standard input; add -n if there is none");
        }
        attach::read_within_limit(io::stdin(), "standard input").map_err(misuse)
    };
    // A file or /dev/null cannot keep us waiting, so it needs no thread.
    let kind = rustix::fs::fstat(io::stdin())
        .map(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode));
    match kind {
        Ok(rustix::fs::FileType::RegularFile | rustix::fs::FileType::CharacterDevice) => read(),
        _ => tokio::task::spawn_blocking(read).await?,
    }
}

fn show(
    outcome: &Outcome,
    session: &Session,
    flags: &Flags,
    common: &Common,
    terminal: &Terminal,
) -> Result<()> {
    if common.verbose {
        ui::write_err(&ui::timeline::of_last_turn(session)?);
    }
    if let Some(error) = outcome
        .error
        .as_ref()
        .filter(|_| !terminal.output_closed.is_cancelled())
    {
        ui::error(error);
    }
    match &outcome.answer {
        _ if common.json => ui::print_json(outcome),
        Some(answer) if flags.live(common) == Live::Nothing => ui::print(answer),
        _ => Ok(()),
    }
}

async fn open_repl(flags: Flags, common: &Common) -> Result<u8> {
    if common.json || flags.events {
        return Err(misuse(anyhow!(
            "--json and --events are for one answer; use `agent ask`"
        )));
    }
    let terminal = Arc::new(Terminal::new(
        if flags.stream {
            Live::Text
        } else {
            Live::Markdown
        },
        common.verbosity(),
    ));
    let mut settings = repl::first_run::settings_with_a_model(flags.options(common)?)
        .await
        .map_err(misuse)?;
    let store = setup::session_store(&settings, true);
    let session = flags.open_session(&store, &terminal).await?;
    setup::resume::keep_options(&mut settings, &session);
    let app = App::new(
        settings,
        Purpose::Questions,
        &Context::new(terminal.clone()),
    )
    .await
    .map_err(misuse)?;
    terminal.settings.get_or_init(|| app.settings.clone());
    let pending = flags.attachments(common, &terminal)?;
    repl::Repl::new(
        app,
        terminal,
        (!flags.no_session).then_some(store),
        session,
        pending,
    )
    .run()
    .await
}
