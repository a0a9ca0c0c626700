//! The options of `ask`, `run` and the REPL. Doc comments here are the text of `--help`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use encoding_rs::Encoding;

use crate::cli::exit::misuse;
use crate::cli::flags::{Common, RunFlags};
use crate::config::Options;
use crate::documents::text::encoding_named;
use crate::session::Session;
use crate::session::store::Store;
use crate::types::context::Context;
use crate::ui;
use crate::ui::terminal::Live;

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    pub(super) run: RunFlags,
    /// Attach text, an image, a document, a folder or a URL; repeat it, or give a glob
    #[arg(
        short = 'f',
        long = "file",
        value_name = "PATH",
        help_heading = "Input and output"
    )]
    pub(super) files: Vec<PathBuf>,
    /// The encoding of input that is not UTF-8, such as gbk
    #[arg(long, value_name = "NAME", value_parser = encoding_named, help_heading = "Input and output")]
    encoding: Option<&'static Encoding>,
    /// Leave standard input alone
    #[arg(short, long, help_heading = "Input and output")]
    pub(super) no_stdin: bool,
    /// Print JSON Lines as things happen
    #[arg(long, conflicts_with_all = ["json", "stream"], help_heading = "Input and output")]
    pub(super) events: bool,
    /// Print text as it arrives, even text that turns out not to be the answer
    #[arg(long, conflicts_with_all = ["json", "schema"], help_heading = "Input and output")]
    pub(super) stream: bool,
    /// Print only the answer's first block of code
    #[arg(long, conflicts_with_all = ["json", "events", "stream", "schema"], help_heading = "Input and output")]
    pub(super) code: bool,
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
    pub(super) no_session: bool,
}

impl Flags {
    pub fn add_files(&mut self, files: Vec<PathBuf>) {
        self.files.extend(files);
    }

    pub fn last_file(&self) -> Option<&PathBuf> {
        self.files.last()
    }

    pub(super) fn options(&self, common: &Common) -> Result<Options> {
        Ok(Options {
            no_session: self.no_session,
            encoding: self.encoding,
            ..self.run.options(common)?
        })
    }

    pub(super) fn live(&self, common: &Common) -> Live {
        let is_for_a_program = common.json || self.code || self.run.has_schema();
        if self.events {
            Live::Events
        } else if self.stream {
            Live::Text
        } else if *ui::stdout::IS_TERMINAL && !is_for_a_program {
            Live::Markdown
        } else {
            Live::Nothing
        }
    }

    pub(super) async fn open_session(&self, store: &Store, cx: &Context) -> Result<Session> {
        if self.no_session {
            return Ok(Session::default());
        }
        let id = if let Some(name) = &self.session {
            store.path(name).map_err(misuse)?;
            name.clone()
        } else if self.resume {
            latest_session(store).map_err(misuse)?
        } else {
            return Ok(store.create());
        };
        let on_wait = || {
            cx.notice(&format!(
                "waiting for another run that is using the session {id}"
            ))
        };
        store.open(&id, on_wait).await
    }
}

fn latest_session(store: &Store) -> Result<String> {
    let made = if store.terminal {
        " made at a terminal"
    } else {
        ""
    };
    store.latest(store.terminal).ok_or_else(|| {
        anyhow!(
            "this folder has no session{made} to go on with; leave out -c, or use --session NAME"
        )
    })
}
