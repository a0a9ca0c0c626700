//! Starting, resuming and copying conversations.

use anyhow::{Context as _, Result};

use super::{Repl, remark};
use crate::session::Session;
use crate::session::store::{Listing, Store};
use crate::setup::{self, App, Purpose};
use crate::types::context::Context;
use crate::types::input::Input;
use crate::types::message::Message;
use crate::types::model::turn_start;
use crate::types::reply::Usage;
use crate::ui;
use crate::ui::style::{self, Paint};
use crate::util::text;

const LISTED: usize = 15;
/// How much of the end of the last answer is shown on resuming.
const ANSWER_ROWS: usize = 30;

/// The id that `number` stands for in a numbered list.
pub fn pick<'a>(number: &str, ids: &'a [String]) -> Option<&'a str> {
    let index = number.parse::<usize>().ok()?.checked_sub(1)?;
    ids.get(index).map(String::as_str)
}

impl Repl {
    fn saving(&self) -> Result<&Store> {
        self.store
            .as_ref()
            .context("sessions are off, by --no-session")
    }

    pub(super) fn start_anew(&mut self) {
        self.session = self
            .store
            .as_ref()
            .map_or_else(Session::default, Store::create);
        self.pending = Input::default();
        self.answer = None;
        self.spent = Usage::NOTHING;
        remark("a new conversation");
    }

    pub(super) fn fork(&mut self) -> Result<()> {
        let original = self
            .session
            .id()
            .context("there is nothing saved to fork")?;
        self.session = self.saving()?.fork(&self.session)?;
        let copy = self.session.id().unwrap_or_default();
        remark(&format!("now in {copy}; /resume {original} goes back"));
        Ok(())
    }

    /// The latest conversations other than this one.
    fn latest(&self) -> Result<Vec<Listing>> {
        let store = self.saving()?;
        let current = self.session.id();
        let others = store
            .newest_first()
            .into_iter()
            .filter(|(_, id)| Some(id) != current.as_ref());
        let listings = others.filter_map(|(changed, id)| store.listing(changed, id));
        Ok(listings.take(LISTED).collect())
    }

    /// `/resume` alone lists the conversations. With a number from that list or an id, it goes on with one.
    pub(super) async fn list_or_resume(&mut self, choice: &str) -> Result<()> {
        let latest = self.latest()?;
        let ids: Vec<String> = latest.iter().map(|listing| listing.id.clone()).collect();
        if !choice.is_empty() {
            return self.resume(pick(choice, &ids).unwrap_or(choice)).await;
        }
        ui::listings::numbered_sessions(&latest, &self.saving()?.folder)?;
        if !ids.is_empty() {
            remark("type a number to go on with that one");
        }
        self.listed = ids;
        Ok(())
    }

    pub(super) async fn resume(&mut self, id: &str) -> Result<()> {
        if self.session.id().as_deref() != Some(id) {
            let store = self.saving()?.clone();
            let opening = store.resume(id, || remark("waiting for another run that is using it"));
            let Some(opened) = self.stoppable(opening).await else {
                return Ok(());
            };
            let session = opened?;
            self.take_on_options_of(&session).await?;
            self.session = session;
            self.answer = None;
        }
        self.show_last_exchange();
        Ok(())
    }

    /// A conversation goes on with its own model, role and instructions.
    async fn take_on_options_of(&mut self, session: &Session) -> Result<()> {
        let mut settings = self.app.settings.clone();
        settings.options = self.given_options.clone();
        setup::resume::keep_options(&mut settings, session);
        let wanted = &settings.options;
        let now = &self.model_options;
        if wanted.model == now.model && wanted.role == now.role && wanted.system == now.system {
            return Ok(());
        }
        let cx = Context::new(self.terminal.clone());
        let mut app = App::new(settings, Purpose::Questions, &cx).await?;
        // Rights that were revoked must not come back.
        app.agent = app.agent.with_rights(self.app.agent.rights().clone());
        self.app.close().await;
        self.model_options = app.settings.options.clone();
        self.app = app;
        Ok(())
    }

    /// Reminds the user where a resumed conversation stood.
    pub(super) fn show_last_exchange(&self) {
        let messages = self.session.messages();
        let Some(Message::User(question)) = turn_start(messages).map(|start| &messages[start])
        else {
            return;
        };
        let id = self.session.id().unwrap_or_default();
        remark(&format!(
            "resumed {id}, {}\n",
            text::count(messages.len(), "message")
        ));
        let paint = Paint::for_stderr();
        let asked = ui::fitted(&format!(
            "> {}",
            text::one_line(&question.text, 3 * ui::width())
        ));
        ui::write_err(&format!("{}\n\n", paint.apply(style::BOLD, &asked)));
        let answer = match messages.last() {
            Some(Message::Assistant(reply)) => ui::rendered(reply.text.trim(), paint),
            _ => return remark("it ended with no answer\n"),
        };
        let rows: Vec<&str> = answer.lines().collect();
        let hidden = rows.len().saturating_sub(ANSWER_ROWS);
        if hidden > 0 {
            remark(&format!("… `agent sessions show {id}` has all of it"));
        }
        ui::write_err(&format!("{}\n\n", rows[hidden..].join("\n")));
    }
}
