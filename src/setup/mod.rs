//! From settings to an agent: the only place that names every concrete part. Nothing is opened or started here,
//! except an MCP server whose tools are not known yet.

pub mod models;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};

use crate::agent::Agent;
use crate::agent::turn::Input;
use crate::checks;
use crate::config::{Options, Settings};
use crate::instructions::{self, Skill};
use crate::memory::Memory;
use crate::policy::{GENERAL_RIGHTS, Policy};
use crate::session::Session;
use crate::session::store::Store;
use crate::tool::Exposure;
use crate::tool::registry::is_among;
use crate::tools::configured::Configured;
use crate::tools::delegate::{Delegate, Role};
use crate::trace::otlp::Exporter;
use crate::types::context::Context;
use crate::types::event::{Event, Frontend, Silent};
use crate::types::outcome::Outcome;
use crate::util::net::Http;
use crate::util::text;
use crate::workspace::{Workspace, real_path};
use crate::{mcp, memory, tools};

/// What an agent is made for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The user's own questions.
    Questions,
    /// Other people's requests and test cases, which must not reach the user's memory.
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
        Ok(
            App::new(Settings::load(options)?, Purpose::Questions, &Silent)
                .await?
                .agent,
        )
    }
}

impl App {
    pub async fn new(
        mut settings: Settings,
        purpose: Purpose,
        frontend: &dyn Frontend,
    ) -> Result<Self> {
        let notice = |text: &str| frontend.event(&Event::Notice { text });
        // Even -q shows these: with its settings ignored, a question may go to another endpoint than was meant.
        settings
            .notices
            .drain(..)
            .for_each(|text| frontend.event(&Event::Warning { text: &text }));
        take_role(&mut settings)?;
        let http = Http::default();
        let model = match models::main(&settings, &http, &notice) {
            Err(error) if purpose == Purpose::Tools => {
                Arc::new(models::Missing(format!("{error:#}")))
            }
            other => other?,
        };
        let mut agent = Agent::new(model, policy(&settings, &settings.folder)?);
        agent.limits = settings.options.limits;
        agent.small_model = settings
            .file
            .small_model
            .as_ref()
            .and_then(|name| models::spare(name, &settings, &http, &notice));

        let skills = instructions::skills(&agent.policy.workspace);
        agent.instructions = instructions_in(&agent.policy.workspace, &skills, &settings)?;
        if agent.instructions.contains('\u{fffd}') {
            notice(
                "an AGENTS.md or a skill is not UTF-8, so characters were lost; convert it with iconv",
            );
        }
        tools::register_built_in(
            &agent.tools,
            &http,
            settings.environment.get("AGENT_WEATHER_URL"),
        );
        agent.register(delegate(&agent, &settings, &http, &notice));
        let memory = (purpose != Purpose::Strangers)
            .then(|| open_memory(&settings, &http).map(Arc::new))
            .transpose()?;
        if let Some(memory) = &memory {
            agent.register(memory::tools::Remember(memory.clone()));
            agent.register(memory::tools::Recall(memory.clone()));
            agent.briefing = Some(memory.clone());
        }
        register_configured(&agent, &settings, &http)?;
        let wanted = |server: &str| {
            settings
                .options
                .tools
                .as_ref()
                .is_none_or(|tools| tools.iter().any(|tool| is_among(tool, &[server.into()])))
        };
        let servers: Vec<_> = mcp_servers(&settings, &http, &agent.policy)
            .into_iter()
            .filter(|server| wanted(&server.name))
            .collect();
        for failure in mcp::register(&servers, &agent.tools).await {
            frontend.event(&Event::Warning {
                text: &agent.policy.secrets.redact(&failure),
            });
        }
        select_tools(&mut agent, &settings)?;

        agent.instructions = with_role(&agent.instructions, &settings);
        add_checks(&mut agent, &settings.options)?;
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
            exporter.export(session, &agent.policy.secrets);
        }
        outcome
    }

    /// Has `agent` work in another folder, under that folder's instructions.
    pub fn move_to(&self, agent: &mut Agent, folder: &Path) -> Result<()> {
        agent.policy = Arc::new(policy(&self.settings, folder)?);
        let workspace = &agent.policy.workspace;
        agent.instructions =
            instructions_in(workspace, &instructions::skills(workspace), &self.settings)?;
        if agent.tools.get(tools::delegate::NAME).is_some() {
            agent.register(delegate(agent, &self.settings, &self.http, &|_| ()));
        }
        agent.instructions = with_role(&agent.instructions, &self.settings);
        Ok(())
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

pub fn open_memory(settings: &Settings, http: &Http) -> Result<Memory> {
    let embedder = settings
        .file
        .embedding_model
        .as_ref()
        .map(|name| models::embedder(name, settings, http))
        .transpose()?
        .flatten();
    Ok(Memory::new(
        settings.paths.data.join("memory.sqlite"),
        &settings.folder,
        embedder,
        settings.secrets.clone(),
    ))
}

pub fn mcp_servers(settings: &Settings, http: &Http, policy: &Policy) -> Vec<Arc<mcp::Server>> {
    let server = |(name, entry): (&String, &crate::config::file::ServerEntry)| {
        let mut entry = entry.clone();
        locate_program(&mut entry.command, settings);
        Arc::new(mcp::Server::new(name, entry, settings, http, policy))
    };
    settings.file.mcp.iter().map(server).collect()
}

/// The rules for working in `folder`.
pub fn policy(settings: &Settings, folder: &Path) -> Result<Policy> {
    let mut workspace = Workspace::new(folder)?;
    workspace.own_data = vec![
        real_path(&settings.paths.config),
        real_path(&settings.paths.data),
    ];
    // Dotfile managers link the settings to a file elsewhere, perhaps in the workspace.
    workspace.own_data.extend(
        Some(settings.paths.config_file())
            .filter(|file| file.is_symlink())
            .as_deref()
            .map(real_path),
    );
    let commands = settings
        .file
        .tools
        .values()
        .map(|tool| &tool.command)
        .chain(settings.file.mcp.values().map(|server| &server.command));
    for command in commands {
        // A later word that names a file may be the script that an interpreter runs.
        let words = command
            .iter()
            .enumerate()
            .map(|(index, word)| (index == 0 && word.contains('/'), folder.join(word)));
        workspace.programs.extend(
            words
                .filter(|(is_program, path)| *is_program || (path.is_file() && !is_data(path)))
                .map(|(_, path)| real_path(&path)),
        );
    }
    workspace.toolchains = toolchains(settings);
    Ok(Policy::new(
        workspace,
        settings.rights(),
        settings.secrets.clone(),
        settings.environment.pairs(),
    ))
}

fn is_data(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["txt", "md", "csv", "tsv", "log", "db", "sqlite"]
            .iter()
            .any(|data| extension == *data)
    })
}

/// The folders of programs on the PATH, their libraries, and the toolchains that variables point to.
fn toolchains(settings: &Settings) -> Vec<PathBuf> {
    let variable = |name| settings.environment.get(name).map(PathBuf::from);
    let on_path = std::env::split_paths(settings.environment.get("PATH").unwrap_or_default());
    let programs = on_path.filter(|folder| {
        folder.is_absolute()
            && ["bin", "sbin", "shims"]
                .iter()
                .any(|name| folder.ends_with(name))
    });
    let mut places: Vec<PathBuf> = programs
        .flat_map(|bin| [bin.with_file_name("lib"), bin])
        .collect();
    places.extend(
        [
            "RUSTUP_HOME",
            "GOROOT",
            "JAVA_HOME",
            "VIRTUAL_ENV",
            "CONDA_PREFIX",
            "PYENV_ROOT",
            "NVM_DIR",
        ]
        .into_iter()
        .filter_map(variable),
    );
    places.extend(
        variable("CARGO_HOME")
            .iter()
            .flat_map(|home| ["bin", "registry", "git", "config.toml"].map(|part| home.join(part))),
    );
    places
}

/// A relative program or script is looked for beside the user's settings first, so that a clone cannot stand in for it.
fn locate_program(command: &mut [String], settings: &Settings) {
    for (index, word) in command.iter_mut().enumerate() {
        let (beside, is_path) = (settings.paths.config.join(&*word), word.contains('/'));
        let path = match word.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None if (index > 0 || is_path)
                && beside.is_file()
                && beside != settings.paths.config_file() =>
            {
                beside
            }
            None if index == 0 && is_path && !word.starts_with('$') => settings.folder.join(&*word),
            None => continue,
        };
        *word = path.to_string_lossy().into_owned();
    }
}

fn instructions_in(workspace: &Workspace, skills: &[Skill], settings: &Settings) -> Result<String> {
    let mut texts = instructions::from_files(&settings.paths.config, workspace)?;
    texts.extend(instructions::skill_list(skills, workspace));
    texts.extend(settings.options.system.clone());
    Ok(texts.join("\n\n"))
}

fn with_role(instructions: &str, settings: &Settings) -> String {
    let role = settings
        .options
        .role
        .as_ref()
        .and_then(|name| settings.file.agents.get(name));
    [instructions, role.map_or("", |role| &role.instructions)]
        .join("\n\n")
        .trim()
        .to_owned()
}

/// Applies `--agent NAME` to the options.
fn take_role(settings: &mut Settings) -> Result<()> {
    let Settings { options, file, .. } = settings;
    let Some(name) = &options.role else {
        return Ok(());
    };
    let nearest = || text::did_you_mean(name, file.agents.keys().map(String::as_str));
    let role = file
        .agents
        .get(name)
        .with_context(|| format!("the settings have no [agents.{name}].{}", nearest()))?;
    options.model = options.model.take().or(role.model.clone());
    options.tools = options.tools.take().or(role.tools.clone());
    Ok(())
}

fn delegate(agent: &Agent, settings: &Settings, http: &Http, notice: &dyn Fn(&str)) -> Delegate {
    let role = |entry: &crate::config::file::RoleEntry| Role {
        description: entry
            .description
            .clone()
            .unwrap_or_else(|| text::one_line(&entry.instructions, 100)),
        instructions: entry.instructions.clone(),
        model: entry
            .model
            .as_ref()
            .and_then(|name| models::spare(name, settings, http, notice)),
        tools: entry.tools.clone(),
    };
    // With the parent's own registry it would hold itself, and never be dropped.
    let helper = Agent {
        tools: Default::default(),
        checks: Vec::new(),
        briefing: None,
        ..agent.clone()
    };
    Delegate {
        helper,
        roles: settings
            .file
            .agents
            .iter()
            .map(|(name, entry)| (name.clone(), role(entry)))
            .collect(),
    }
}

fn register_configured(agent: &Agent, settings: &Settings, http: &Http) -> Result<()> {
    let environment = std::cell::LazyCell::new(|| Arc::new(settings.environment.clone()));
    for (name, entry) in &settings.file.tools {
        if let Some(spare) = &entry.fallback {
            let fits = settings.file.tools.get(spare).is_some_and(|spare| {
                spare.fallback.is_none() && (spare.read_only || !entry.read_only)
            });
            ensure!(
                fits,
                "[tools.{name}]: `fallback` must name a configured tool that has no fallback, and is read-only if this is"
            );
        }
        let mut entry = entry.clone();
        locate_program(&mut entry.command, settings);
        agent.register(Configured::new(
            name.clone(),
            entry,
            environment.clone(),
            http.clone(),
        ));
    }
    Ok(())
}

/// Applies `--tools`, and refuses a name in it or in `--allow` that would silently do nothing.
fn select_tools(agent: &mut Agent, settings: &Settings) -> Result<()> {
    let (options, entries) = (&settings.options, agent.tools.all());
    let names = || {
        entries
            .iter()
            .map(|entry| entry.spec.name.as_str())
            .chain(settings.file.mcp.keys().map(String::as_str))
    };
    let is_known = |name: &String| {
        names().any(|known| known == name)
            || is_among(name, &settings.file.mcp.keys().cloned().collect::<Vec<_>>())
    };
    if let Some(name) = options
        .allow
        .iter()
        .find(|name| !GENERAL_RIGHTS.contains(&name.as_str()) && !is_known(name))
    {
        bail!(
            "--allow takes read, write, net, all or a tool's name, not `{name}`.{}",
            text::did_you_mean(name, names().chain(GENERAL_RIGHTS))
        );
    }
    let Some(wanted) = &options.tools else {
        return Ok(());
    };
    if let Some(name) = wanted.iter().find(|name| !is_known(name)) {
        bail!(
            "there is no tool `{name}`.{} `agent tools` lists them",
            text::did_you_mean(name, names())
        );
    }
    let is_finder = |name: &str| {
        !wanted.is_empty()
            && agent
                .tools
                .get(name)
                .is_some_and(|entry| entry.tool.exposure() == Exposure::Finder)
    };
    let kept: Vec<String> = names()
        .filter(|name| is_among(name, wanted) || is_finder(name))
        .map(str::to_owned)
        .collect();
    agent.tools = agent
        .tools
        .subset(|name| kept.iter().any(|kept| kept == name));
    Ok(())
}

fn add_checks(agent: &mut Agent, options: &Options) -> Result<()> {
    if options.reflect {
        agent.checks.push(Arc::new(checks::reflect::Reflect));
    }
    if let Some(schema) = &options.schema {
        agent
            .checks
            .push(Arc::new(checks::shape::Shape::new(schema.clone())?));
    }
    if let Some(command) = &options.check {
        agent
            .checks
            .push(Arc::new(checks::command::Command(command.clone())));
    }
    Ok(())
}
