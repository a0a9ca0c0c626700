//! A BERT encoder with mean pooling, as sentence-transformers' MiniLM models are. The table of word vectors is most of
//! the file, so it stays there, and only the rows of a text's tokens are read.

use std::path::Path;

use anyhow::{Context, Result};
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{LayerNorm, VarBuilder};
use candle_transformers::models::bert::{BertEncoder, Config};

pub struct Bert {
    file: MmapedSafetensors,
    word_table: String,
    /// What is added to a word's vector at each position.
    positions: Tensor,
    norm: LayerNorm,
    encoder: BertEncoder,
}

impl Bert {
    pub fn load(weights: &Path, config: &Config) -> Result<Self> {
        // SAFETY: the file is ours or the user's, and is not changed while it is read.
        let (file, tensors) = unsafe {
            (
                MmapedSafetensors::new(weights)?,
                VarBuilder::from_mmaped_safetensors(&[weights], DType::F32, &Device::Cpu)?,
            )
        };
        let mut names = file.tensors().into_iter().map(|(name, _)| name);
        let word_table = names
            .find(|name| name.ends_with("word_embeddings.weight"))
            .context("it has no word vectors")?;
        let tensors = word_table
            .split_once(".embeddings.")
            .map_or(tensors.clone(), |(family, _)| tensors.pp(family));
        let (embeddings, width) = (tensors.pp("embeddings"), config.hidden_size);
        let places = embeddings.get(
            (config.max_position_embeddings, width),
            "position_embeddings.weight",
        )?;
        let segments = embeddings.get(
            (config.type_vocab_size, width),
            "token_type_embeddings.weight",
        )?;
        Ok(Self {
            file,
            word_table,
            positions: places.broadcast_add(&segments.get(0)?)?,
            norm: candle_nn::layer_norm(width, config.layer_norm_eps, embeddings.pp("LayerNorm"))?,
            encoder: BertEncoder::load(tensors.pp("encoder"), config)?,
        })
    }

    pub fn embed(&self, ids: &[u32]) -> Result<Vec<f32>> {
        let (table, width) = (self.file.get(&self.word_table)?, self.positions.dim(1)?);
        let kind = DType::try_from(table.dtype())?;
        let row = |id: &u32| {
            table
                .data()
                .chunks(width * kind.size_in_bytes())
                .nth(*id as usize)
        };
        let rows: Vec<&[u8]> = ids
            .iter()
            .map(row)
            .collect::<Option<_>>()
            .context("the tokenizer is another model's")?;
        let words =
            Tensor::from_raw_buffer(&rows.concat(), kind, &[ids.len(), width], &Device::Cpu)?;
        let input = (words.to_dtype(DType::F32)? + self.positions.narrow(0, 0, ids.len())?)?
            .unsqueeze(0)?;
        let no_mask = Tensor::zeros(1, DType::F32, &Device::Cpu)?;
        Ok(self
            .encoder
            .forward(&self.norm.forward(&input)?, &no_mask)?
            .squeeze(0)?
            .mean(0)?
            .to_vec1()?)
    }
}
