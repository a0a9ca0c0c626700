//! `agent ask`, and `agent` alone, which is the REPL on a terminal and `ask` in a pipe.

mod input;
mod options;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
pub use options::Flags;

use super::exit::{self, BOUND_HIT, READER_LEFT, misuse};
use super::flags::Common;
use crate::config::Settings;
use crate::repl::{self, Repl};
use crate::session::Session;
use crate::setup::{self, App, Purpose};
use crate::sys::{self, signals};
use crate::types::context::Context;
use crate::types::event::Event;
use crate::types::input::Input;
use crate::types::outcome::{Outcome, Status};
use crate::ui;
use crate::ui::attach::Attachments;
use crate::ui::terminal::{Live, Terminal};

/// All that a run needs.
struct Prepared {
    app: App,
    session: Session,
    question: Input,
}

pub async fn run(prompt: Option<Vec<String>>, flags: Flags, common: &Common) -> Result<u8> {
    if prompt.is_none() && io::stdin().is_terminal() && !flags.no_stdin {
        return Box::pin(open_repl(flags, common)).await;
    }
    answer(Ok(prompt.unwrap_or_default().join(" ")), &flags, common).await
}

/// Answers one question. If there is an error in place of the `prompt`, it is reported as any failure to start is.
pub async fn answer(prompt: Result<String>, flags: &Flags, common: &Common) -> Result<u8> {
    let terminal = Arc::new(Terminal::new(flags.live(common), common.verbosity()));
    let cx = Context::new(terminal.clone()).stopped_by(&terminal.output_closed);
    let report_early_end = |status: Status, why: &str| {
        let mut outcome = Outcome::failure(why.to_owned());
        outcome.status = status;
        outcome.warnings = cx.totals().warnings.clone();
        print_early_end(&outcome, flags, common)
    };

    let started = Instant::now();
    let time_limit = flags.run.time_limit();
    let preparing = prepare(prompt, flags, common, &cx);
    let preparing = tokio::time::timeout(time_limit.unwrap_or(Duration::MAX), preparing);
    let prepared = match signals::unless_stopped(preparing).await {
        Ok(Ok(Ok(prepared))) => prepared,
        Ok(Ok(Err(error))) => {
            report_early_end(Status::Error, &exit::describe(&error))?;
            return Err(error);
        }
        Ok(Err(_timed_out)) => {
            let why = "timed out waiting for standard input (add -n if there is none), a session or an MCP server";
            ui::error(why);
            report_early_end(Status::Limit, why)?;
            return Ok(BOUND_HIT);
        }
        Err(signal) => {
            report_early_end(Status::Interrupted, "interrupted")?;
            return Ok(signal);
        }
    };
    let Prepared {
        app,
        mut session,
        question,
    } = prepared;
    terminal.settings.get_or_init(|| app.settings.clone());
    let mut limits = app.agent.limits();
    let spent = Duration::from_secs(started.elapsed().as_secs());
    limits.time = time_limit.map(|limit| limit.saturating_sub(spent));
    let agent = app.agent.with_limits(limits);

    let typing_hidden = terminal.hide_typing();
    let running = app.run(&agent, &mut session, question, &cx);
    let (outcome, signal) = signals::cancelling(running, || cx.cancel()).await;
    drop(typing_hidden);
    let status = conclude(&outcome, &session, flags, common, &terminal);
    app.close().await;
    Ok(signal.unwrap_or(status?))
}

/// `--json` and `--events` end with the outcome, also if the run never began.
fn print_early_end(outcome: &Outcome, flags: &Flags, common: &Common) -> Result<()> {
    if common.json {
        ui::print_json(outcome)?;
    } else if flags.events {
        ui::print_json(&Event::Done(outcome))?;
    }
    Ok(())
}

async fn prepare(
    prompt: Result<String>,
    flags: &Flags,
    common: &Common,
    cx: &Context,
) -> Result<Prepared> {
    let typed = prompt?;
    let mut settings = Settings::load(flags.options(common)?).map_err(misuse)?;
    let has_words = !typed.trim().is_empty();
    let mut piped = Input::default();
    if !flags.no_stdin {
        piped = input::piped(has_words, &settings, cx)
            .await
            .map_err(misuse)?;
    }
    if !has_words && piped.material.trim().is_empty() && flags.files.is_empty() {
        return Err(misuse(anyhow!(
            "there is no prompt; try `agent ask \"What is 123*456?\"`, or pipe one in"
        )));
    }
    let attached = Attachments::read(&flags.files, &settings, cx)
        .await
        .map_err(misuse)?;

    // The session is locked only now, since the input may come from another run on it.
    let at_terminal =
        io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal();
    let store = setup::session_store(&settings, at_terminal);
    let mut session = flags.open_session(&store, cx).await?;
    setup::resume::keep_options(&mut settings, &session);
    let app = App::new(settings, Purpose::Questions, cx)
        .await
        .map_err(misuse)?;
    setup::resume::save_options(&app.settings, &session);

    let mut question = match repl::skills::question(&typed, &app.skills).map_err(misuse)? {
        Some(question) => question,
        None => Input::typed(&typed),
    };
    question.append(piped);
    attached.add_to(&mut question, &app.agent, &mut session, cx);
    Ok(Prepared {
        app,
        session,
        question,
    })
}

/// Prints the result, and gives the exit status.
fn conclude(
    outcome: &Outcome,
    session: &Session,
    flags: &Flags,
    common: &Common,
    terminal: &Terminal,
) -> Result<u8> {
    if common.verbose {
        ui::write_err(&ui::timeline::of_last_turn(session)?);
    }
    let live = flags.live(common);
    // A reader that leaves once it has the start of the finished result, as `head` does, has all that it wanted.
    let reader_left = match terminal.take_output_error() {
        Some(error) => !ui::still_read(Err(error))?,
        None => live == Live::Nothing && sys::terminal::has_lost_its_reader(io::stdout()),
    };
    if reader_left && matches!(outcome.status, Status::Ok | Status::Interrupted) {
        return Ok(READER_LEFT);
    }
    if let Some(error) = &outcome.error {
        ui::error(error);
    }
    if common.json {
        ui::print_json(outcome)?;
    } else if let Some(answer) = &outcome.answer {
        if flags.code {
            print_code(answer, terminal)?;
        } else if live == Live::Nothing {
            ui::print(answer)?;
        }
    }
    Ok(exit::status_of(outcome))
}

fn print_code(answer: &str, terminal: &Terminal) -> Result<()> {
    let Some(code) = ui::first_code_block(answer) else {
        // A model that is asked for code alone often leaves out the fence.
        terminal.warn("the answer has no block of code, so all of it is printed");
        return ui::print(answer);
    };
    ui::print(&code)
}

async fn open_repl(flags: Flags, common: &Common) -> Result<u8> {
    if common.json || flags.events || flags.code {
        return Err(misuse(anyhow!(
            "--json, --events and --code are for one answer; use `agent ask`"
        )));
    }
    let is_rendered = *ui::stdout::IS_TERMINAL && !flags.stream;
    let live = if is_rendered {
        Live::Markdown
    } else {
        Live::Text
    };
    let terminal = Arc::new(Terminal::new(live, common.verbosity()));
    let cx = Context::new(terminal.clone());
    let options = flags.options(common)?;
    let settings = repl::first_run::settings_with_a_model(options)
        .await
        .map_err(misuse)?;
    let attached = Attachments::read(&flags.files, &settings, &cx)
        .await
        .map_err(misuse)?;
    let session = flags
        .open_session(&setup::session_store(&settings, true), &cx)
        .await?;
    let repl = Repl::new(settings, terminal, session, attached)
        .await
        .map_err(misuse)?;
    repl.run().await
}
