//! The Granite 4.0 transformer (its dense, attention-only form) on quantised weights, with a cache that can be cut back.

use anyhow::{Context, Result};
use candle_core::quantized::QMatMul;
use candle_core::{D, DType, Device, Module, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::rope;
use serde::Deserialize;

use super::weights::Weights;

/// The cache grows by this many tokens at a time.
const CACHE_STEP: usize = 256;

#[derive(Deserialize)]
pub struct Config {
    hidden_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    layer_types: Vec<String>,
    num_local_experts: usize,
    tie_word_embeddings: bool,
    attention_multiplier: f64,
    embedding_multiplier: f64,
    residual_multiplier: f64,
    rms_norm_eps: f32,
    rope_theta: f64,
    pub eos_token_id: u32,
}

impl Config {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let dense = |config: &Self| {
            config.layer_types.iter().all(|kind| kind == "attention")
                && config.num_local_experts == 0
                && config.tie_word_embeddings
        };
        let others = "--local runs the dense Granite 4.0 models only, such as ibm-granite/granite-4.0-1b; serve others with Ollama or llama.cpp";
        serde_json::from_slice(json)
            .ok()
            .filter(dense)
            .context(others)
    }

    fn head_size(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }
}

struct Layer {
    attention_norm: Tensor,
    query: QMatMul,
    key: QMatMul,
    value: QMatMul,
    output: QMatMul,
    mlp_norm: Tensor,
    gate_and_up: QMatMul,
    down: QMatMul,
    /// Keys and values: (2, heads, capacity, head size).
    cache: Tensor,
}

pub struct Granite {
    pub config: Config,
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: Tensor,
    /// The tokens whose keys and values are in the cache.
    pub tokens: Vec<u32>,
}

/// What all layers need to know about the positions of one batch of tokens.
struct Positions {
    start: usize,
    cos: Tensor,
    sin: Tensor,
    mask: Option<Tensor>,
}

impl Granite {
    pub fn load(config: Config, weights: Weights) -> Result<Self> {
        let layer = |index: usize| {
            let name = |part: &str| format!("model.layers.{index}.{part}.weight");
            anyhow::Ok(Layer {
                attention_norm: weights.vector(&name("input_layernorm"))?,
                query: weights.matrix(&name("self_attn.q_proj"))?,
                key: weights.matrix(&name("self_attn.k_proj"))?,
                value: weights.matrix(&name("self_attn.v_proj"))?,
                output: weights.matrix(&name("self_attn.o_proj"))?,
                mlp_norm: weights.vector(&name("post_attention_layernorm"))?,
                gate_and_up: weights.matrix(&name("shared_mlp.input_linear"))?,
                down: weights.matrix(&name("shared_mlp.output_linear"))?,
                cache: Tensor::zeros(
                    (2, config.num_key_value_heads, 0, config.head_size()),
                    DType::F32,
                    &Device::Cpu,
                )?,
            })
        };

        let (embedding, norm) = (
            weights.matrix("model.embed_tokens.weight")?,
            weights.vector("model.norm.weight")?,
        );
        let layers = (0..config.layer_types.len())
            .map(layer)
            .collect::<Result<_>>()?;
        Ok(Self {
            config,
            embedding,
            layers,
            norm,
            tokens: Vec::new(),
        })
    }

    /// Takes `tokens` into the cache, and returns the hidden state of the last.
    pub fn read(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let positions = self.positions(tokens.len())?;
        let mut x = (self
            .embedding
            .embedding(&Tensor::new(tokens, &Device::Cpu)?)?
            * self.config.embedding_multiplier)?;
        for layer in &mut self.layers {
            let attended = layer.attend(
                &rms_norm(&x, &layer.attention_norm, self.config.rms_norm_eps)?,
                &positions,
                &self.config,
            )?;
            x = (x + (attended * self.config.residual_multiplier)?)?;
            let halves = layer
                .gate_and_up
                .forward(&rms_norm(&x, &layer.mlp_norm, self.config.rms_norm_eps)?)?
                .chunk(2, D::Minus1)?;
            x = (x
                + (layer.down.forward(&(halves[0].silu()? * &halves[1])?)?
                    * self.config.residual_multiplier)?)?;
        }
        self.tokens.extend(tokens);
        Ok(x.narrow(0, tokens.len() - 1, 1)?)
    }

    /// The likeliest next token. Sampling makes so small a model miscopy numbers.
    pub fn choose(&self, hidden: &Tensor) -> Result<u32> {
        let logits = self.embedding.forward(&rms_norm(
            &hidden.contiguous()?,
            &self.norm,
            self.config.rms_norm_eps,
        )?)?;
        Ok(logits.squeeze(0)?.argmax(0)?.to_scalar()?)
    }

    fn positions(&self, count: usize) -> Result<Positions> {
        let (start, half) = (self.tokens.len(), self.config.head_size() / 2);
        let frequency = |pair: usize| self.config.rope_theta.powf(-(pair as f64) / half as f64);
        let angles = (start..start + count).flat_map(|position| {
            (0..half).map(move |pair| (position as f64 * frequency(pair)) as f32)
        });
        let angles = Tensor::from_iter(angles, &Device::Cpu)?.reshape((count, half))?;
        let hidden = (0..count).flat_map(|row| {
            (0..start + count).map(move |column| {
                if column > start + row {
                    f32::NEG_INFINITY
                } else {
                    0.0
                }
            })
        });
        let mask = (count > 1)
            .then(|| Tensor::from_iter(hidden, &Device::Cpu)?.reshape((count, start + count)))
            .transpose()?;
        Ok(Positions {
            start,
            cos: angles.cos()?,
            sin: angles.sin()?,
            mask,
        })
    }

    /// Each layer's cache for the first `count` tokens.
    pub fn export_cache(&self, count: usize) -> impl Iterator<Item = candle_core::Result<Tensor>> {
        self.layers
            .iter()
            .map(move |layer| layer.cache.narrow(2, 0, count))
    }

    pub fn import_cache(
        &mut self,
        tokens: &[u32],
        mut layer_cache: impl FnMut(usize) -> Result<Tensor>,
    ) -> Result<()> {
        self.tokens.clear();
        for (index, layer) in self.layers.iter_mut().enumerate() {
            layer.store(&layer_cache(index)?, 0)?;
        }
        self.tokens.extend(tokens);
        Ok(())
    }
}

impl Layer {
    fn store(&mut self, keys_and_values: &Tensor, start: usize) -> Result<()> {
        let (needed, capacity) = (start + keys_and_values.dim(2)?, self.cache.dim(2)?);
        if needed > capacity {
            self.cache = self
                .cache
                .pad_with_zeros(2, 0, needed + CACHE_STEP - capacity)?
                .contiguous()?;
        }
        Ok(self.cache.slice_set(keys_and_values, 2, start)?)
    }

    fn attend(&mut self, x: &Tensor, positions: &Positions, config: &Config) -> Result<Tensor> {
        let (count, size, groups) = (x.dim(0)?, config.head_size(), config.num_key_value_heads);
        let by_head = |matrix: &QMatMul| {
            matrix
                .forward(x)?
                .reshape((1, count, (), size))?
                .transpose(1, 2)?
                .contiguous()
        };
        let rotated = |matrix: &QMatMul| rope(&by_head(matrix)?, &positions.cos, &positions.sin);
        let queries = (rotated(&self.query)? * config.attention_multiplier)?;
        self.store(
            &Tensor::cat(&[rotated(&self.key)?, by_head(&self.value)?], 0)?,
            positions.start,
        )?;
        let seen = positions.start + count;
        let cache = self.cache.narrow(2, 0, seen)?;
        // The heads that share keys are stacked as rows, so the keys need not be copied for each.
        let mut scores = queries
            .reshape((groups, (), size))?
            .matmul(&cache.get(0)?.t()?)?;
        if let Some(mask) = &positions.mask {
            scores = scores
                .reshape(((), count, seen))?
                .broadcast_add(mask)?
                .reshape((groups, (), seen))?;
        }
        let mixed = softmax_last_dim(&scores)?.matmul(&cache.get(1)?)?;
        Ok(self.output.forward(
            &mixed
                .reshape(((), count, size))?
                .transpose(0, 1)?
                .reshape((count, ()))?,
        )?)
    }
}
