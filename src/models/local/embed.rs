//! The embedded model for search by meaning: fetched, loaded and run when it is first needed.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::bert::Bert;
use super::hub::{self, Hub, Source};
use super::vocabulary::Vocabulary;
use super::{CONFIG, ORIGINAL, TOKENIZER};
use crate::types::model::{Embedder, Sink};

pub struct LocalEmbedder {
    source: Source,
    encoder: OnceCell<Arc<Encoder>>,
}

struct Encoder {
    model: Bert,
    vocabulary: Vocabulary,
}

impl LocalEmbedder {
    pub fn new(name: Option<String>, hub: Hub) -> Result<Self> {
        Ok(Self {
            source: hub.source(name, hub::EMBEDDING_MODEL)?,
            encoder: OnceCell::new(),
        })
    }

    async fn load(&self, sink: Sink<'_>) -> Result<Arc<Encoder>> {
        let alone = self.source.lock(sink).await?;
        let config = std::fs::read(self.source.fetch(CONFIG, sink).await?)?;
        let config = serde_json::from_slice(&config)
            .context("only BERT-style embedding models can be embedded")?;
        let (tokenizer, weights) = (
            self.source.fetch(TOKENIZER, sink).await?,
            self.source.fetch(ORIGINAL, sink).await?,
        );
        drop(alone);
        let vocabulary = tokio::task::spawn_blocking(move || {
            Vocabulary::parse(&std::fs::read_to_string(tokenizer)?)
        });
        let model = tokio::task::spawn_blocking(move || Bert::load(&weights, &config));
        Ok(Arc::new(Encoder {
            model: model.await??,
            vocabulary: vocabulary.await?.map_err(|error| anyhow!(error))?,
        }))
    }
}

impl Encoder {
    fn embed(&self, text: &str) -> Result<Vec<f32>> {
        self.model
            .embed(&self.vocabulary.ids(text).map_err(|error| anyhow!(error))?)
    }
}

#[async_trait]
impl Embedder for LocalEmbedder {
    fn name(&self) -> &str {
        &self.source.name
    }

    async fn embed(&self, texts: &[String], sink: Sink<'_>) -> Result<Vec<Vec<f32>>> {
        let (encoder, texts) = (
            self.encoder
                .get_or_try_init(|| self.load(sink))
                .await?
                .clone(),
            texts.to_vec(),
        );
        tokio::task::spawn_blocking(move || {
            candle_core::utils::with_threadpool(|| {
                texts.iter().map(|text| encoder.embed(text)).collect()
            })
        })
        .await?
    }
}
