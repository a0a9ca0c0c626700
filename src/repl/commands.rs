//! The slash commands.

use anyhow::{Context as _, Result, anyhow, bail, ensure};

use super::{Repl, remark};
use crate::types::input::Input;

use crate::config::Settings;
use crate::config::endpoint::LOCAL;
use crate::memory::{Method, Query};
use crate::session::Session;
use crate::session::store::Store;
use crate::setup;
use crate::sys::signals;
use crate::types::context::Context;
use crate::types::message::Message;
use crate::types::model::Delta;
use crate::types::outcome::{Status, Stop};
use crate::types::reply::Usage;
use crate::ui::{self, listings};

use crate::util::{disk, text};

const COMMANDS: &[(&str, &str, &str)] = &[
    ("help", "", "show this"),
    ("new", "", "start a new conversation"),
    (
        "resume",
        "[ID]",
        "list the latest conversations, or go on with one",
    ),
    ("retry", "", "ask the last question again"),
    ("fork", "", "go on in a copy of this conversation"),
    ("model", "[NAME]", "show or change the model"),
    ("tools", "", "list the tools"),
    (
        "plan",
        "[TASK]",
        "explore read-only and propose before acting; alone, show the checklist",
    ),
    ("undo", "", "put back the files that were changed last"),
    (
        "rights",
        "[revoke]",
        "show what is granted, or take it all back",
    ),
    (
        "memory",
        "[add TEXT | rm ID | TEXT]",
        "list, add, remove or search memories",
    ),
    ("compact", "", "summarise the conversation to make room"),
    ("usage", "", "show tokens, cost and how full the context is"),
    ("trace", "", "show the last answer step by step"),
    ("edit", "[TEXT]", "write the question in $EDITOR"),
    ("exit", "", "leave"),
];

const OTHER_INPUT: &[(&str, &str)] = &[
    ("@path", "attach a file or an image; Tab completes"),
    (
        "!command",
        "run it yourself, and send its output with the next question; !! sends nothing",
    ),
    ("Alt-Enter, or \\ Enter", "a new line"),
    ("Ctrl-C", "stop the answer"),
];

const PLAN_FIRST: &str =
    "Do not change anything yet. Look at what you need, then propose a short plan for my approval.";

fn model_names(settings: &Settings) -> impl Iterator<Item = String> {
    settings
        .file
        .models
        .keys()
        .cloned()
        .chain(cfg!(feature = "local").then(|| LOCAL.to_owned()))
}

impl Repl {
    /// The commands that Tab completes, some with what may follow them.
    pub(super) fn completions(&self) -> Vec<String> {
        let models = model_names(&self.app.settings).map(|name| format!("model {name}"));
        let skills = self.app.skills.iter().map(|skill| skill.name.clone());
        let names = COMMANDS
            .iter()
            .map(|(name, ..)| *name)
            .chain(["rights revoke"])
            .map(str::to_owned);
        names
            .chain(skills)
            .chain(models)
            .map(|name| format!("/{name}"))
            .collect()
    }

    pub(super) async fn command(&mut self, name: &str, rest: &str) -> Result<()> {
        let stands_alone = COMMANDS
            .iter()
            .any(|(known, takes, _)| *known == name && takes.is_empty());
        ensure!(
            rest.is_empty() || !stands_alone,
            "/{name} takes nothing after it"
        );
        match name {
            "help" | "?" | "" => self.help()?,
            "exit" | "quit" => self.exit = Some(0),
            "new" => {
                (self.session, self.pending) = (
                    self.store
                        .as_ref()
                        .map_or_else(Session::default, Store::create),
                    Input::default(),
                );
                self.spent = Usage::NOTHING;
                remark("a new conversation");
            }
            "resume" => self.resume(rest).await?,
            "retry" => {
                if self
                    .session
                    .request()
                    .turn()
                    .iter()
                    .any(|message| matches!(message, Message::Tool(_)))
                {
                    remark("what the last try did stays; /undo puts its files back");
                }
                let question = self
                    .session
                    .rewind_turn()
                    .context("there is no question to ask again")?;
                let input = Input {
                    images: question.images,
                    ..Input::untrusted(&question.text)
                };
                match question.text.contains(PLAN_FIRST) {
                    true => self.propose(input).await?,
                    false => drop(self.ask(false, input).await),
                }
            }
            "fork" => {
                let original = self
                    .session
                    .id()
                    .context("there is nothing saved to fork")?;
                self.session = self.saving()?.fork(&self.session)?;
                remark(&format!(
                    "now in {}; /resume {original} goes back",
                    self.session.id().unwrap_or_default()
                ));
            }
            "model" => self.change_model(rest).await?,
            "tools" => listings::tools(&self.app.agent, false)?,
            "plan" => self.plan(rest).await?,
            "undo" => {
                ui::changes::undone(&self.session.undo(true)?, &self.app.settings.folder, false)?
            }
            "rights" => self.rights(rest)?,
            "memory" => self.memory(rest).await?,
            "compact" => self.compact().await?,
            "usage" => ui::print(&format!("{} · {}", ui::usage(self.spent), self.meter()))?,
            "trace" => ui::write_err(
                &Some(ui::timeline::of_last_turn(&self.session)?)
                    .filter(|drawn| !drawn.is_empty())
                    .context("nothing was asked yet")?,
            ),
            "edit" => match self.write_in_editor(rest).await? {
                question if question.is_empty() => remark("nothing was written"),
                question => {
                    remark(&question);
                    self.ask_line(&question).await?;
                }
            },
            _ => self.run_skill(name, rest).await?,
        }
        Ok(())
    }

    fn help(&self) -> Result<()> {
        let commands = COMMANDS
            .iter()
            .map(|(name, takes, does)| vec![format!("/{name} {takes}"), does.to_string()]);
        let skills = self.app.skills.iter().map(|skill| {
            vec![
                format!("/{}", skill.name),
                text::one_line(&skill.description, 70),
            ]
        });
        let other = OTHER_INPUT
            .iter()
            .map(|(typed, does)| vec![typed.to_string(), does.to_string()]);
        ui::print_rows(commands.chain(skills).chain(other).collect(), "")
    }

    fn saving(&self) -> Result<&Store> {
        self.store
            .as_ref()
            .context("sessions are off, by --no-session")
    }

    async fn resume(&mut self, id: &str) -> Result<()> {
        let store = self.saving()?.clone();
        if id.is_empty() {
            let latest: Vec<_> = store
                .newest_first()
                .into_iter()
                .filter_map(|(changed, id)| store.listing(changed, id))
                .take(15)
                .collect();
            listings::sessions(&latest, &store.folder, false)?;
            remark("/resume ID goes on with one");
        } else if self.session.id().as_deref() != Some(id)
            && let Some(session) = self
                .stoppable(store.resume(id, || remark("waiting for another run that is using it")))
                .await
        {
            self.session = session?;
            self.recap();
        }
        Ok(())
    }

    async fn change_model(&mut self, name: &str) -> Result<()> {
        let mut settings = self.app.settings.clone();
        let configured = settings.file.models.contains_key(name);
        if !name.is_empty() {
            // With --local, a name is another model of that family, unless the settings know it.
            settings.options.local &= !configured && name.contains('/');
            if configured {
                (settings.options.provider, settings.options.base_url) = (None, None);
            }
            settings.options.model = Some(name.to_owned());
            let model = setup::models::main(&settings, &self.app.http, &|text| {
                self.terminal.notice(text)
            })?;
            self.app.agent = self.app.agent.with_model(model);
            self.model_options = settings.options.clone();
        }
        settings.options = self.model_options.clone();
        ui::print(&self.app.agent.model().info().name)?;
        if configured {
            return Ok(());
        }
        let listed = self
            .stoppable(setup::models::listed(settings.main_model()?, &settings))
            .await;
        let listed: Vec<String> = listed
            .into_iter()
            .flatten()
            .flatten()
            .map(|(id, _)| id)
            .collect();
        if name.is_empty() {
            let known = model_names(&settings)
                .chain(listed)
                .collect::<Vec<_>>()
                .join(", ");
            remark(&format!(
                "/model NAME takes {}",
                text::one_line(&known, 400)
            ));
        } else if !listed.is_empty() && name != "auto" && !listed.iter().any(|id| id == name) {
            let nearest = text::did_you_mean(name, listed.iter().map(String::as_str));
            remark(&format!("the endpoint does not list that one.{nearest}"));
        }
        Ok(())
    }

    async fn plan(&mut self, task: &str) -> Result<()> {
        if task.is_empty() {
            let plan = self
                .session
                .journal
                .state()
                .plan
                .clone()
                .context("there is no checklist; /plan TASK proposes a plan")?;
            return ui::print(&plan);
        }
        let input = self.compose(&format!("{task}\n\n{PLAN_FIRST}"))?;
        self.propose(input).await
    }

    async fn propose(&mut self, input: Input) -> Result<()> {
        if self.ask(true, input).await == Status::Ok && self.confirm("Carry out this plan?").await {
            self.ask_line("Carry out the plan.").await?;
        }
        Ok(())
    }

    fn rights(&mut self, action: &str) -> Result<()> {
        ensure!(
            matches!(action, "" | "revoke"),
            "write /rights, or /rights revoke"
        );
        let scope = self.app.agent.scope(&mut self.session);
        if action == "revoke" {
            scope.revoke_all();
            self.app.agent = self.app.agent.with_rights(Default::default());
            self.app.settings.save_folder_rights(Vec::clear)?;
        }
        let granted: Vec<_> = scope.rights().iter().map(ToString::to_string).collect();
        ui::print(&if granted.is_empty() {
            "nothing is granted beyond the defaults".into()
        } else {
            format!("granted: {}", granted.join(", "))
        })
    }

    async fn memory(&mut self, words: &str) -> Result<()> {
        let (memory, secrets) = (
            self.app.memory.clone().context("memory is off")?,
            self.app.agent.secrets().clone(),
        );
        let cx = Context::new(self.terminal.clone()).hiding(&secrets);
        let sink = |news: Delta| cx.relay(news);
        let work = async {
            match words.split_once(' ').unwrap_or((words, "")) {
                ("", _) => listings::memories(&memory.newest(30)?, false),
                ("add", fact) => ui::print(&format!(
                    "remembered as {}",
                    memory.add(fact, "user", false, &sink).await?.0
                )),
                ("rm", id) => memory
                    .remove(id.trim().parse().context("write /memory rm ID")?)
                    .and_then(|()| ui::print("removed")),
                _ => {
                    let query = Query {
                        text: words.trim_start_matches("search "),
                        limit: 10,
                        method: Method::Both,
                        strict: false,
                    };
                    listings::memories(&memory.search(query, &sink).await?, false)
                }
            }
        };
        self.stoppable(work).await.unwrap_or(Ok(()))
    }

    async fn compact(&mut self) -> Result<()> {
        let cx = Context::new(self.terminal.clone());
        let ended = signals::unless_stopped(self.app.agent.compact(&mut self.session, &cx)).await;
        self.spent += cx.totals().usage.unwrap_or(Usage::NOTHING);
        self.after_signal(ended.as_ref().err().copied());
        if let Ok(Err(Stop::Error(why) | Stop::Account(why))) = ended {
            bail!("{}", self.app.agent.secrets().scrub(&why));
        }
        ui::print(&self.meter())
    }

    async fn run_skill(&mut self, name: &str, task: &str) -> Result<()> {
        let skill = self
            .app
            .skills
            .iter()
            .find(|skill| skill.name == name)
            .ok_or_else(|| {
                let known = COMMANDS
                    .iter()
                    .map(|(name, ..)| *name)
                    .chain(self.app.skills.iter().map(|skill| skill.name.as_str()));
                anyhow!(
                    "there is no command /{name}.{} /help lists them",
                    text::did_you_mean(name, known)
                )
            })?;
        let body = disk::read_optional(&skill.file)?.context("the skill's file is gone")?;
        let steps = Input::untrusted(&format!(
            "The skill, from {}:\n\n{body}",
            skill.file.display()
        ));
        self.pending.append(steps);
        self.ask_line(format!("Follow the skill `{name}` below. {task}").trim())
            .await
    }
}
