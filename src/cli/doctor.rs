//! `agent doctor`: each setting with its source, and a real try of each part.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;

use super::exit::{FAILURE, SUCCESS};
use super::flags::{Common, ModelFlags};
use super::mcp;
use crate::agent::Agent;
use crate::checks::command::Command;
use crate::config::Settings;
use crate::config::endpoint::Choice;
use crate::sandbox::{Access, Diagnosis};
use crate::session::Session;
use crate::tools::calculator::Calculator;
use crate::types::context::{Context, Limits};
use crate::types::input::Input;
use crate::types::message::CallStatus;
use crate::types::model::ASSUMED_WINDOW;
use crate::ui::terminal::{Live, Terminal};
use crate::util::net::Http;
use crate::util::{json, text};
use crate::{setup, ui};

#[derive(Serialize)]
struct Finding {
    name: String,
    ok: bool,
    detail: String,
}

#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn add(&mut self, name: &str, result: Result<String>) {
        self.0.push(Finding {
            name: name.into(),
            ok: result.is_ok(),
            detail: result.unwrap_or_else(|error| format!("{error:#}")),
        });
    }
}

pub async fn run(flags: ModelFlags, common: &Common) -> Result<u8> {
    let mut report = Report::default();
    match Settings::load(flags.options(common)) {
        Ok(settings) => {
            examine(&settings, &mut report, common).await?;
            for finding in &mut report.0 {
                finding.detail = settings.secrets.scrub(&finding.detail).into_owned();
            }
        }
        Err(error) => report.add("settings", Err(error)),
    }
    if common.json {
        ui::print_json(&report.0)?;
    } else {
        let row = |finding: &Finding| {
            vec![
                if finding.ok { "ok" } else { "FAILED" }.into(),
                finding.name.clone(),
                finding.detail.clone(),
            ]
        };
        ui::print_rows(report.0.iter().map(row).collect(), "")?;
    }
    Ok(if report.0.iter().all(|finding| finding.ok) {
        SUCCESS
    } else {
        FAILURE
    })
}

async fn examine(settings: &Settings, report: &mut Report, common: &Common) -> Result<()> {
    let config = settings.paths.config_file();
    let remark = if config.exists() {
        ""
    } else {
        " (not there, and not needed)"
    };
    report.add("settings", Ok(format!("{}{remark}", config.display())));
    for notice in &settings.notices {
        report.add("trust", Err(anyhow!("{notice}")));
    }
    let writable = crate::util::disk::create_private_dir(&settings.paths.data)
        .and_then(|()| tempfile::tempfile_in(&settings.paths.data));
    report.add(
        "data",
        writable
            .map(|_| settings.paths.data.display().to_string())
            .map_err(|e| anyhow!("{}: {e}", settings.paths.data.display())),
    );
    report.add("workspace", Ok(settings.folder.display().to_string()));
    for (name, value, source) in settings.sources_of_settings() {
        report.add(name, Ok(format!("{value} (from {source})")));
    }
    let http = Http::default();
    let model = setup::models::main(settings, &http, &ui::tell);
    let missing = || Arc::new(setup::models::Missing(String::new())) as _;
    let agent = Agent::new(
        model.as_ref().map_or_else(|_| missing(), Arc::clone),
        setup::scope_config(settings, &settings.folder)?,
    );
    let agent = agent.with_limits(Limits {
        steps: 3,
        ..Limits::default()
    });
    agent.register(Calculator);
    match settings
        .main_model()
        .and_then(|choice| model.map(|_| choice))
    {
        Ok(choice) => {
            if let Choice::Remote(endpoint) = choice {
                report.add(
                    "endpoint",
                    Ok(format!(
                        "{} (from {})",
                        endpoint.base_url, endpoint.url_source
                    )),
                );
                report.add(
                    "key",
                    Ok(endpoint
                        .key
                        .map_or("none".into(), |key| format!("set (from {})", key.source))),
                );
            }
            try_model(&agent, report, common).await;
        }
        Err(error) => report.add("model", Err(error)),
    }
    try_sandbox(&agent, report).await;
    for server in mcp::health(settings).await? {
        let detail = mcp::describe_health(&server);
        report.add(
            &format!("mcp {}", json::plain(&server["name"])),
            if server["ok"] == true {
                Ok(detail)
            } else {
                Err(anyhow!(detail))
            },
        );
    }
    Ok(())
}

async fn try_model(agent: &Agent, report: &mut Report, common: &Common) {
    let cx = Context::new(Arc::new(Terminal::new(Live::Nothing, common.verbosity())));
    let started = std::time::Instant::now();
    let outcome = agent
        .run(
            &mut Session::default(),
            Input::typed("Use the calculator: what is 123*456?"),
            &cx,
        )
        .await;
    if outcome.steps == 0 {
        return report.add("reply", outcome.into_answer());
    }
    report.add(
        "reply",
        Ok(format!(
            "{} gave {} in {}",
            outcome.model,
            text::count(outcome.steps, "step"),
            ui::duration(started.elapsed().as_secs_f64() * 1e3)
        )),
    );
    let called = outcome
        .tool_calls
        .iter()
        .any(|call| call.status == CallStatus::Ok);
    report.add(
        "tool calling",
        if called {
            Ok("it called the calculator".into())
        } else {
            Err(anyhow!("it did not call the calculator; try another model"))
        },
    );
    agent.model().prepare().await;
    let assumed = format!("unknown, taken as {ASSUMED_WINDOW} tokens; `context_window` sets it");
    report.add(
        "window",
        Ok(agent
            .model()
            .info()
            .window
            .map_or(assumed, |window| format!("{window} tokens"))),
    );
}

async fn try_sandbox(agent: &Agent, report: &mut Report) {
    let sandbox = agent.scope(&mut Session::default()).sandbox;
    let Diagnosis { layers, advice } = sandbox.diagnose();
    if let Some(why) = sandbox.limitation(&Access::default()) {
        let advice = advice.unwrap_or_default();
        return report.add(
            "sandbox",
            Err(anyhow!("{why}, so every command will be asked; {advice}")),
        );
    }
    let tried = try_forbidden_write(agent).await;
    report.add(
        "sandbox",
        tried.map(|()| format!("{layers}; it stopped a test write")),
    );
    if let Some(advice) = advice {
        report.add("namespaces", Ok(advice));
    }
    let writing = Access {
        write: true,
        ..Access::default()
    };
    if let Some(why) = sandbox.limitation(&writing) {
        report.add(
            "commands",
            Ok(format!("with `write`, each is asked here: {why}")),
        );
    }
}

async fn try_forbidden_write(agent: &Agent) -> Result<()> {
    let outside = tempfile::NamedTempFile::new()?;
    let attempt = format!(
        "echo x >{}; echo x >\"$TMPDIR/x\"",
        text::shell_quote(&outside.path().to_string_lossy())
    );
    let scope = agent.scope(&mut Session::default());
    let cx = agent.call_context(&scope, &Context::default().looking_only());
    let finished = Command::new(&attempt).run("", &cx).await?;
    ensure!(
        finished.succeeded(),
        "a test command failed: {}",
        finished.report()
    );
    let is_untouched = outside.as_file().metadata()?.len() == 0;
    ensure!(
        is_untouched,
        "a test command could write outside the sandbox"
    );
    Ok(())
}
