//! The embedded models, run in this process on candle. Nothing is fetched or loaded until it is first needed.

mod bert;
mod embed;
mod engine;
mod granite;
mod hub;
mod prompt;
mod vocabulary;
mod weights;

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
pub use embed::LocalEmbedder;
use engine::{Engine, Progress};
pub use hub::Hub;
use hub::Source;
use prompt::Conversation;
use tokio::sync::{Mutex, mpsc};

use crate::models::tagged::{Protocol, Split, Splitter, UNREADABLE_CALL};
use crate::types::message::Message;
use crate::types::model::Profile;
use crate::types::model::{Delta, Failure, Model, ModelError, ModelInfo, Request, Sink};
use crate::types::reply::{Ending, Reply};

const PROFILE: Profile = Profile {
    most_tools: Some(8),
    no_built_in_prompt: true,
    shapes_without_tools: true,
    one_at_a_time: true,
};
/// The model takes more, but on a CPU a longer prompt takes minutes.
const WINDOW: usize = 8_192;
const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const TEMPLATE: &str = "chat_template.jinja";
const ORIGINAL: &str = "model.safetensors";
const QUANTISED: &str = "model-q8.gguf";

pub struct LocalModel {
    source: Source,
    /// One reply at a time: it takes all cores.
    engine: Arc<Mutex<Option<Engine>>>,
}

impl LocalModel {
    pub fn new(name: Option<String>, hub: Hub) -> Result<Self> {
        Ok(Self {
            source: hub.source(name, hub::CHAT_MODEL)?,
            engine: Arc::default(),
        })
    }

    fn is_installed(&self) -> bool {
        self.source.store.join(QUANTISED).exists()
    }

    async fn install(&self, sink: Sink<'_>) -> Result<()> {
        let _alone = self.source.lock(sink).await?;
        if self.is_installed() {
            return Ok(());
        }
        self.source.discard_drafts();
        // The small file first: it says whether the large one is of any use.
        granite::Config::parse(&std::fs::read(self.source.fetch(CONFIG, sink).await?)?)?;
        self.source.fetch(TEMPLATE, sink).await?;
        self.source.fetch(TOKENIZER, sink).await?;
        let original = self.source.fetch(ORIGINAL, sink).await?;
        let target = self.source.store.join(QUANTISED);
        sink(Delta::Progress("converting the model, once", 0, None));
        tokio::task::spawn_blocking(move || weights::quantise(&original, &target))
            .await?
            .context("cannot convert the model")?;
        self.source.discard(ORIGINAL);
        Ok(())
    }

    /// Runs `work` on the model's threads, loading the model first if need be.
    async fn with_engine<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine) -> Result<T, ModelError> + Send + 'static,
    ) -> Result<T, ModelError> {
        let mut slot = self.engine.clone().lock_owned().await;
        let source = self.source.clone();
        let run = move || match &mut *slot {
            Some(engine) => work(engine),
            empty => work(empty.insert(Engine::load(&source)?)),
        };
        tokio::task::spawn_blocking(|| candle_core::utils::with_threadpool(run))
            .await
            .map_err(anyhow::Error::from)?
    }
}

#[async_trait]
impl Model for LocalModel {
    fn info(&self) -> ModelInfo {
        ModelInfo {
            name: self.source.name.clone(),
            window: Some(WINDOW),
            profile: PROFILE,
            cache_write_ratio: None,
        }
    }

    async fn prepare(&self) {
        if self.is_installed() {
            let _ = self.with_engine(|_| Ok(())).await; // The first question reports a failure.
        }
    }

    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        if matches!(request.turn().first(), Some(Message::User(user)) if !user.images.is_empty()) {
            return Err(Failure::Fatal
                .because("the embedded model cannot see images; use a model that can"));
        }
        if !self.is_installed() {
            self.install(sink).await?;
        }
        let conversation = Conversation::of(request);
        let protocol = Protocol {
            calls_in_text: conversation.has_tools(),
            thinks_in_text: false,
        };
        let mut splitter = Splitter::new(request, protocol);
        // Dropping this future closes the channel, which stops the model at its next token.
        let (sender, mut progress) = mpsc::unbounded_channel();
        let generating = self.with_engine(move |engine| {
            engine.generate(&conversation, &|step| sender.send(step).is_ok())
        });
        let showing = async {
            while let Some(step) = progress.recv().await {
                match step {
                    Progress::Read(done, total) if total > 256 => {
                        sink(Delta::Progress("reading", done as u64, Some(total as u64)))
                    }
                    Progress::Read(..) => {}
                    Progress::Wrote(piece) => splitter.push(&piece, sink),
                }
            }
        };
        let (ending, usage) = tokio::join!(generating, showing).0?;
        let Split {
            text,
            calls,
            has_unreadable_call,
            ..
        } = splitter.finish(sink);
        if has_unreadable_call && ending == Ending::Complete {
            return Err(Failure::Fatal.because(UNREADABLE_CALL));
        }
        if text.trim().is_empty() && calls.is_empty() && ending == Ending::Complete {
            return Err(Failure::Fatal
                .because("the embedded model had nothing to say; put the question another way"));
        }
        Ok(Reply {
            text,
            calls,
            ending,
            usage,
            model: self.source.name.clone(),
            ..Reply::default()
        })
    }
}
