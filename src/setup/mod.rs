//! From settings to an agent: the only place that names every concrete part. Nothing is opened or started here,
//! except an MCP server whose tools are not known yet.

pub mod extensions;
pub mod models;
mod programs;
pub mod resume;
mod roles;
pub mod service;
mod tool_choice;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::agent::Agent;
use crate::config::{Options, Settings};
use crate::instructions::{self, Skill};
use crate::memory::Memory;
use crate::session::Session;
use crate::session::scope::ScopeConfig;
use crate::session::store::Store;
use crate::session::usage::UsageLog;
use crate::trace::otlp::Exporter;
use crate::types::context::Context;
use crate::types::input::Input;
use crate::types::outcome::Outcome;
use crate::util::net::Http;
use crate::workspace::{Workspace, real_path};
use crate::{checks, mcp, sandbox, tools};

/// What an agent is made for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The user's own questions.
    Questions,
    /// Other people's requests, rows and test cases, which must not reach the user's memory.
    Strangers,
    /// Its tools alone; no model need be set up.
    Tools,
}

/// An agent, and what the front ends need beside it.
pub struct App {
    pub settings: Settings,
    pub agent: Agent,
    pub http: Http,
    pub skills: Vec<Skill>,
    pub memory: Option<Arc<Memory>>,
    servers: Vec<Arc<mcp::Server>>,
    exporter: Option<Exporter>,
}

impl Agent {
    /// The agent that the command line would run: the model, tools and rights of the environment, `.env` and
    /// `config.toml`, with `options` in the place of flags.
    pub async fn from_environment(options: Options) -> Result<Self> {
        let app = App::new(
            Settings::load(options)?,
            Purpose::Questions,
            &Context::default(),
        )
        .await?;
        Ok(app.agent)
    }
}

impl App {
    /// Notices and warnings go to `cx`, so that a run in it has them in its outcome.
    pub async fn new(mut settings: Settings, purpose: Purpose, cx: &Context) -> Result<Self> {
        let cx = &cx.hiding(&settings.secrets);
        let notice = |text: &str| cx.notice(text);
        // These are warnings: with its settings ignored, a question may go to another endpoint than was meant.
        for ignored in settings.notices.drain(..) {
            cx.warn(&ignored);
        }
        let role_instructions = roles::apply_to_options(&mut settings)?;
        let http = Http::default();
        let model = match models::main(&settings, &http, &notice) {
            Err(error) if purpose == Purpose::Tools => {
                Arc::new(models::Missing(format!("{error:#}")))
            }
            other => other?,
        };
        let small_model = settings
            .file
            .small_model
            .as_ref()
            .and_then(|name| models::optional(name, &settings, &http, &notice));
        let scope_config = scope_config(&settings, &settings.folder)?;
        let skills = instructions::skills(&scope_config.workspace);
        let instructions =
            extensions::instructions_in(&scope_config.workspace, &skills, &settings, cx)?;
        let mut agent = Agent::new(model, scope_config)
            .with_small_model(small_model)
            .with_limits(settings.options.limits)
            .with_instructions(&instructions)
            .with_role_instructions(&role_instructions);

        tools::register_built_in(
            agent.tools(),
            &http,
            settings.environment.get("AGENT_WEATHER_URL"),
        );
        agent.register(roles::delegate_tool(&settings, &http, None, &notice));
        if settings.file.fold.unwrap_or(true) {
            agent = agent.with_folding(tools::folded::ReadFolded);
        }
        let mut memory = None;
        if purpose != Purpose::Strangers {
            let opened = Arc::new(extensions::open_memory(&settings, &http)?);
            agent = extensions::with_memory(&agent, &opened);
            memory = Some(opened);
        }
        let (agent, servers) = extensions::add_to(agent, &settings, &http, cx).await?;
        let agent = service::with_hooks(agent, &settings)?;
        let agent =
            service::with_role_documents(agent, settings.options.role.as_deref(), &settings)?;
        let agent = tool_choice::apply(agent, &settings)?;
        let agent = with_checks(agent, &settings.options)?;
        let exporter = Exporter::from_environment(&settings.environment, &http, &notice);
        Ok(Self {
            settings,
            agent,
            http,
            skills,
            memory,
            servers,
            exporter,
        })
    }

    /// Runs `agent`, which is this app's or one made from it, and exports the trace.
    pub async fn run(
        &self,
        agent: &Agent,
        session: &mut Session,
        input: Input,
        cx: &Context,
    ) -> Outcome {
        let outcome = agent.run(session, input, cx).await;
        if let Some(exporter) = &self.exporter {
            exporter.export(session, agent.secrets());
        }
        outcome
    }

    /// A copy of `agent` that works in another folder, under that folder's instructions. It keeps no checkpoints.
    pub fn in_folder(&self, agent: &Agent, folder: &Path) -> Result<Agent> {
        let scope_config = ScopeConfig {
            can_undo: false,
            ..scope_config(&self.settings, folder)?
        };
        let workspace = &scope_config.workspace;
        let skills = instructions::skills(workspace);
        let instructions =
            extensions::instructions_in(workspace, &skills, &self.settings, &Context::default())?;
        Ok(agent
            .with_scope_config(scope_config)
            .with_only_instructions(&instructions))
    }

    /// Lets servers and exports end in good order, briefly.
    pub async fn close(&self) {
        futures_util::future::join_all(self.servers.iter().map(|server| server.close())).await;
        if let Some(exporter) = &self.exporter {
            exporter.flush().await;
        }
    }
}

pub fn session_store(settings: &Settings, terminal: bool) -> Store {
    Store {
        root: settings.paths.data.join("sessions"),
        folder: settings.folder.clone(),
        terminal,
    }
}

pub fn usage_log(settings: &Settings) -> UsageLog {
    UsageLog {
        folder: settings.paths.data.join("usage"),
    }
}

/// What each session in `folder` starts with.
pub fn scope_config(settings: &Settings, folder: &Path) -> Result<ScopeConfig> {
    let paths = &settings.paths;
    let mut workspace = Workspace::new(folder)?;
    workspace.own_data = vec![real_path(&paths.config), real_path(&paths.data)];
    // Dotfile managers link the settings to a file elsewhere, perhaps in the workspace.
    if paths.config_file().is_symlink() {
        workspace.own_data.push(real_path(&paths.config_file()));
    }
    workspace.programs = programs::all(settings, folder);
    workspace.sandboxed_programs = programs::run_inside_sandbox(settings, folder);
    let mut environment = settings.environment.pairs();
    // The settings name these as secrets, however plain their names are.
    let secret_names = settings.secret_variables();
    environment.retain(|(name, _)| !secret_names.contains(&name.as_str()));
    workspace.add_toolchains(&environment);

    let workspace = Arc::new(workspace);
    let sandbox = sandbox::Config::new(workspace.clone(), environment, Some(paths.data.clone()));
    let saves = !settings.options.no_session;
    Ok(ScopeConfig {
        user: None,
        rights: settings.rights()?,
        workspace,
        secrets: settings.secrets.clone(),
        sandbox: Arc::new(sandbox),
        data: Some(paths.data.clone()),
        can_undo: saves,
        usage_log: saves.then(|| usage_log(settings)),
    })
}

fn with_checks(mut agent: Agent, options: &Options) -> Result<Agent> {
    if options.reflect {
        agent = agent.with_check(checks::reflect::Reflect);
    }
    if let Some(schema) = &options.schema {
        agent = agent.with_check(checks::shape::Shape::new(schema.clone())?);
    }
    if let Some(command) = &options.check {
        agent = agent.with_check(checks::command::Command::new(command));
    }
    Ok(agent)
}
