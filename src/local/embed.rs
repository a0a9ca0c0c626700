//! Sentence embeddings: a BERT encoder with mean pooling, as sentence-transformers' MiniLM models are.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use candle_core::{DType, Device, Tensor};
use candle_transformers::models::bert::BertModel;
use tokenizers::{Tokenizer, TruncationParams};
use tokio::sync::OnceCell;

use super::hub::{self, Hub, Source};
use super::{CONFIG, ORIGINAL, TOKENIZER};
use crate::model::{Embedder, Sink};

const MOST_TOKENS: usize = 256;

pub struct LocalEmbedder {
    source: Source,
    encoder: OnceCell<Arc<Encoder>>,
}

struct Encoder {
    model: BertModel,
    tokenizer: Tokenizer,
}

impl LocalEmbedder {
    pub fn new(name: Option<String>, hub: Hub) -> Result<Self> {
        Ok(Self { source: hub.source(name, hub::EMBEDDING_MODEL)?, encoder: OnceCell::new() })
    }

    async fn load(&self, sink: Sink<'_>) -> Result<Arc<Encoder>> {
        let alone = self.source.lock(sink).await?;
        let config = std::fs::read(self.source.fetch(CONFIG, sink).await?)?;
        let config = serde_json::from_slice(&config).context("only BERT-style embedding models can be embedded")?;
        let (tokenizer, weights) =
            (self.source.fetch(TOKENIZER, sink).await?, self.source.fetch(ORIGINAL, sink).await?);
        drop(alone);
        let tokenizer = tokio::task::spawn_blocking(move || {
            let mut tokenizer = Tokenizer::from_file(tokenizer)?;
            tokenizer
                .with_padding(None)
                .with_truncation(Some(TruncationParams { max_length: MOST_TOKENS, ..Default::default() }))?;
            tokenizers::Result::Ok(tokenizer)
        });
        let model = tokio::task::spawn_blocking(move || {
            // SAFETY: the file is ours or the user's, and is not changed while it is read.
            BertModel::load(
                unsafe { candle_nn::VarBuilder::from_mmaped_safetensors(&[weights], DType::F32, &Device::Cpu)? },
                &config,
            )
        });
        Ok(Arc::new(Encoder { model: model.await??, tokenizer: tokenizer.await?.map_err(|error| anyhow!(error))? }))
    }
}

impl Encoder {
    fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let tokens = self.tokenizer.encode_fast(text, true).map_err(|error| anyhow!(error))?;
        let ids = Tensor::new(tokens.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        Ok(self.model.forward(&ids, &ids.zeros_like()?, None)?.squeeze(0)?.mean(0)?.to_vec1()?)
    }
}

#[async_trait]
impl Embedder for LocalEmbedder {
    fn name(&self) -> &str {
        &self.source.name
    }

    async fn embed(&self, texts: &[String], sink: Sink<'_>) -> Result<Vec<Vec<f32>>> {
        let (encoder, texts) = (self.encoder.get_or_try_init(|| self.load(sink)).await?.clone(), texts.to_vec());
        tokio::task::spawn_blocking(move || {
            candle_core::utils::with_threadpool(|| texts.iter().map(|text| encoder.embed(text)).collect())
        })
        .await?
    }
}
