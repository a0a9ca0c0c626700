//! One of the editor's conversations. Each has an app of its own, since its folder and MCP servers are its own.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::editor::Editor;
use super::prompt;
use super::rpc::{self, Peer, RpcError};
use crate::config::sections::mcp::ServerEntry;
use crate::config::{Options, Settings};
use crate::session::Session;
use crate::session::record::Record;
use crate::session::store::Store;
use crate::setup::{self, App, Purpose};
use crate::types::context::Context;
use crate::types::effect::Action;
use crate::types::event::{Event, Frontend};
use crate::types::outcome::{Outcome, Status};
use crate::ui;
use crate::util::sync::Locked;

pub enum Opening<'a> {
    New,
    Saved(&'a str),
}

pub struct Thread {
    pub id: String,
    app: App,
    peer: Peer,
    store: Store,
    /// `None` until the first prompt: editors open many sessions that are never used, and those leave no file.
    session: tokio::sync::Mutex<Option<Session>>,
    /// Cancels the prompts that have come so far.
    cancel: Mutex<CancellationToken>,
    /// From before the editor knew of the session. They are shown with the first prompt.
    early_warnings: Arc<EarlyWarnings>,
}

#[derive(Default)]
struct EarlyWarnings(Mutex<Vec<String>>);

impl Frontend for EarlyWarnings {
    fn event(&self, event: &Event) {
        match *event {
            Event::Warning { text } => self.0.locked().push(text.to_owned()),
            Event::Notice { text } => ui::tell(text),
            _ => {}
        }
    }
}

impl Thread {
    pub async fn open(
        mut options: Options,
        params: &Value,
        opening: Opening<'_>,
        peer: Peer,
    ) -> Result<Self, RpcError> {
        let folder = Path::new(params["cwd"].as_str().unwrap_or_default());
        if !folder.is_absolute() {
            return Err(RpcError::new(
                rpc::INVALID_PARAMS,
                "`cwd` must be an absolute path",
            ));
        }
        options.folder = Some(folder.to_owned());
        let mut settings = Settings::load(options).map_err(RpcError::internal)?;
        for server in params["mcpServers"].as_array().into_iter().flatten() {
            if let Err(error) = add_server(&mut settings, server) {
                settings.notices.push(format!(
                    "the editor's MCP server {} is left out: {error:#}",
                    server["name"]
                ));
            }
        }

        let store = setup::session_store(&settings, false);
        let (id, session) = match opening {
            Opening::New => (new_id(), None),
            Opening::Saved(id) => {
                let session = resume(&store, id).await?;
                setup::resume::keep_options(&mut settings, &session);
                (id.to_owned(), Some(session))
            }
        };
        let early_warnings = Arc::new(EarlyWarnings::default());
        let cx = Context::new(early_warnings.clone());
        let secrets = settings.secrets.clone();
        let app = App::new(settings, Purpose::Questions, &cx)
            .await
            .map_err(|error| {
                RpcError::new(rpc::INTERNAL_ERROR, secrets.scrub(&format!("{error:#}")))
            })?;
        Ok(Self {
            id,
            app,
            peer,
            store,
            session: tokio::sync::Mutex::new(session),
            cancel: Mutex::default(),
            early_warnings,
        })
    }

    fn editor(&self) -> Editor {
        Editor::new(
            self.peer.clone(),
            self.id.clone(),
            self.app.settings.folder.clone(),
        )
    }

    /// Answers a prompt, after those that came before it.
    pub fn prompt(self: Arc<Self>, params: Value) -> impl Future<Output = Result<Value, RpcError>> {
        let cancel = self.cancel.locked().clone();
        async move {
            let editor = Arc::new(self.editor());
            let cx = Context::new(editor.clone()).stopped_by(&cancel);
            let input = prompt::read(&params["prompt"], &self.app.settings.folder, &|text| {
                cx.warn(text)
            });
            let input = input.map_err(RpcError::invalid_params)?;

            let mut slot = self.session.lock().await;
            let session = match &mut *slot {
                Some(session) => session,
                None => slot.insert(self.create_session().await.map_err(RpcError::internal)?),
            };
            let early_warnings = std::mem::take(&mut *self.early_warnings.0.locked());
            for warning in early_warnings {
                cx.warn(&warning);
            }
            let outcome = self.app.run(&self.app.agent, session, input, &cx).await;
            Ok(json!({"stopReason": self.stop_reason(outcome, &editor)?}))
        }
    }

    async fn create_session(&self) -> Result<Session> {
        let session = self.store.open(&self.id, || ()).await?;
        setup::resume::save_options(&self.app.settings, &session);
        Ok(session)
    }

    /// Only a complete answer is `end_turn`.
    fn stop_reason(&self, outcome: Outcome, editor: &Editor) -> Result<&'static str, RpcError> {
        let error = outcome.error.unwrap_or_default();
        match outcome.status {
            Status::Ok => Ok("end_turn"),
            Status::Interrupted => Ok("cancelled"),
            Status::Error => Err(RpcError::new(rpc::INTERNAL_ERROR, error)),
            Status::Limit => {
                // The protocol names only two bounds, so the real one is said in words.
                editor.say_apart(&format!("*({error})*"));
                if outcome.steps >= self.app.agent.limits().steps {
                    Ok("max_turn_requests")
                } else {
                    Ok("max_tokens")
                }
            }
        }
    }

    pub fn cancel(&self) {
        std::mem::take(&mut *self.cancel.locked()).cancel();
    }

    /// Ends its work, its background jobs and its MCP servers, and lets other processes have the session.
    pub async fn close(&self) {
        self.cancel();
        self.session.lock().await.take();
        self.app.close().await;
    }

    /// Sends the editor the conversation so far.
    pub async fn replay(&self) -> Result<(), RpcError> {
        let slot = self.session.lock().await;
        let Some(session) = &*slot else { return Ok(()) };
        let editor = self.editor();
        let no_action = Action::default();
        let mut calls = Vec::new();
        for line in session.journal.lines().map_err(RpcError::internal)? {
            if line.parent.is_some() {
                continue;
            }
            match line.record {
                Record::User(user) if !user.from_agent => {
                    editor.chunk("user_message_chunk", &user.text)
                }
                Record::Assistant(reply) => {
                    if !reply.text.is_empty() {
                        editor.chunk("agent_message_chunk", &reply.text);
                    }
                    calls = reply.calls;
                }
                Record::Tool(result) => {
                    if let Some(call) = calls.iter().find(|call| call.id == result.id) {
                        editor.start_call(call, &no_action);
                        editor.end_call(call, &no_action, &result);
                    }
                }
                _ => {}
            }
        }
        let plan = session.journal.state().plan.clone();
        if let Some(plan) = plan {
            editor.event(&Event::Plan { text: &plan });
        }
        Ok(())
    }
}

fn new_id() -> String {
    let day = jiff::Timestamp::now().strftime("%Y%m%d");
    format!("{day}-{:08x}", fastrand::u32(..))
}

async fn resume(store: &Store, id: &str) -> Result<Session, RpcError> {
    if !store.path(id).is_ok_and(|path| path.is_file()) {
        return Err(RpcError::new(
            rpc::NOT_FOUND,
            format!("there is no session `{id}`"),
        ));
    }
    store.resume(id, || ()).await.map_err(RpcError::internal)
}

/// Adds one of the editor's MCP servers. One of the same name in the user's settings stays, with its rights.
fn add_server(settings: &mut Settings, server: &Value) -> Result<()> {
    let name = server["name"].as_str().context("it has no name")?;
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let mut entry = ServerEntry {
        env: pairs(&server["env"]),
        headers: pairs(&server["headers"]),
        literal: true,
        ..ServerEntry::default()
    };
    match server["type"].as_str().unwrap_or("stdio") {
        "stdio" => {
            entry.command.push(
                server["command"]
                    .as_str()
                    .context("it has no command")?
                    .to_owned(),
            );
            for word in server["args"].as_array().into_iter().flatten() {
                entry.command.push(
                    word.as_str()
                        .context("an argument is not a string")?
                        .to_owned(),
                );
            }
        }
        "http" => entry.url = Some(server["url"].as_str().context("it has no URL")?.to_owned()),
        other => bail!("the transport `{other}` is not supported"),
    }
    // A grant of that right would pass for a grant of the server.
    ensure!(
        !crate::types::rights::GENERAL_RIGHTS.contains(&name.as_str()),
        "its name is that of a right"
    );

    let secrets = Arc::make_mut(&mut settings.secrets);
    secrets.add_variable("", entry.url.as_deref().unwrap_or_default());
    for (name, value) in entry.env.iter().chain(&entry.headers) {
        // Of `Bearer TOKEN`, the token is the secret.
        secrets.add_variable(name, value.rsplit(' ').next().unwrap_or_default());
    }
    settings.file.mcp.entry(name).or_insert(entry);
    Ok(())
}

/// A list of objects with a `name` and a `value`.
fn pairs(list: &Value) -> BTreeMap<String, String> {
    let mut pairs = BTreeMap::new();
    for pair in list.as_array().into_iter().flatten() {
        if let (Some(name), Some(value)) = (pair["name"].as_str(), pair["value"].as_str()) {
            pairs.insert(name.to_owned(), value.to_owned());
        }
    }
    pairs
}
