//! Generates one reply. It reuses the cache of the step before, and keeps that of the system prompt and tools on disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use candle_core::Device;
use candle_core::safetensors::MmapedSafetensors;
use tokenizers::Tokenizer;

use super::granite::{Config, Granite};
use super::hub::Source;
use super::prompt::Conversation;
use super::weights::Weights;
use super::{CONFIG, QUANTISED, TEMPLATE, TOKENIZER, WINDOW};
use crate::types::model::{Failure, ModelError};
use crate::types::reply::{Ending, Usage};
use crate::util::text;

/// Tokens read at once. More would be no faster, and would make Ctrl-C slower.
const BATCH: usize = 128;
const LONGEST_REPLY: usize = 1_024;
const KEPT_PREFIXES: usize = 4;
/// A shorter prefix is computed about as fast as it is loaded.
const SHORTEST_KEPT_PREFIX: usize = 400;

pub struct Engine {
    model: Granite,
    tokenizer: Tokenizer,
    template: String,
    prefixes: PathBuf,
}

pub enum Progress {
    /// So many of so many tokens of the prompt.
    Read(usize, usize),
    Wrote(String),
}

impl Engine {
    pub fn load(source: &Source) -> Result<Self> {
        let (model, tokenizer) = load_side_by_side(source).with_context(|| {
            format!(
                "cannot load the model; remove {} to fetch it again",
                source.store.display()
            )
        })?;
        Ok(Self {
            model,
            tokenizer,
            template: std::fs::read_to_string(source.path(TEMPLATE))?,
            prefixes: source.store.join("prefixes"),
        })
    }

    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let encoded = self.tokenizer.encode_fast(text, false);
        Ok(encoded.map_err(|error| anyhow!(error))?.get_ids().to_vec())
    }

    /// Stops early, with nothing of use, when `report` returns false.
    pub fn generate(
        &mut self,
        conversation: &Conversation,
        report: &dyn Fn(Progress) -> bool,
    ) -> Result<(Ending, Usage), ModelError> {
        let (prompt, shared) = conversation.render(&self.template)?;
        let prefix = self.encode(&prompt[..shared])?;
        let prompt = [&prefix[..], &self.encode(&prompt[shared..])?].concat();
        if prompt.len() + 64 > WINDOW {
            return Err(Failure::Overflow.because(format!(
                "{} tokens do not fit the embedded model's window of {WINDOW}",
                prompt.len()
            )));
        }
        Ok(self.continue_from(&prompt, &prefix, report)?)
    }

    fn continue_from(
        &mut self,
        prompt: &[u32],
        prefix: &[u32],
        report: &dyn Fn(Progress) -> bool,
    ) -> Result<(Ending, Usage)> {
        let known = self
            .model
            .tokens
            .iter()
            .zip(&prompt[..prompt.len() - 1])
            .take_while(|(a, b)| a == b)
            .count();
        self.model.tokens.truncate(known);
        let file = self
            .prefixes
            .join(text::fingerprint(format!("{prefix:?}")) + ".safetensors");
        let worth_keeping = prefix.len() >= SHORTEST_KEPT_PREFIX
            && known < prefix.len()
            && self.load_prefix(prefix, &file).is_err();
        let cached = self.model.tokens.len();
        let mut usage = Usage {
            input_tokens: prompt.len() as u64,
            cached_tokens: cached as u64,
            ..Usage::NOTHING
        };
        // The prefix is read apart from the rest, so the result is the same whether it was loaded or computed.
        let (rest_of_prefix, question) =
            prompt[cached..].split_at(prefix.len().saturating_sub(cached));
        let mut hidden = None;
        for batch in rest_of_prefix.chunks(BATCH).chain(question.chunks(BATCH)) {
            if !report(Progress::Read(
                self.model.tokens.len() - cached,
                prompt.len() - cached,
            )) {
                return Ok((Ending::Interrupted, usage));
            }
            hidden = Some(self.model.read(batch)?);
        }
        if worth_keeping {
            let _ = self.save_prefix(prefix.len(), &file); // Without it, the next start is only slower.
        }
        let mut hidden = hidden.context("the prompt is empty")?;
        let mut decoder = self.tokenizer.decode_stream(false);
        while self.model.tokens.len() < WINDOW.min(prompt.len() + LONGEST_REPLY) {
            let token = self.model.choose(&hidden)?;
            usage.output_tokens += 1;
            if token == self.model.config.eos_token_id {
                return Ok((Ending::Complete, usage));
            }
            let piece = decoder.step(token).map_err(|error| anyhow!(error))?;
            if !report(Progress::Wrote(piece.unwrap_or_default())) {
                return Ok((Ending::Interrupted, usage));
            }
            hidden = self.model.read(&[token])?;
        }
        Ok((Ending::CutOff, usage))
    }

    fn load_prefix(&mut self, tokens: &[u32], file: &Path) -> Result<()> {
        // SAFETY: the file is ours, and is only ever replaced whole.
        let layers = unsafe { MmapedSafetensors::new(file)? };
        self.model.import_cache(tokens, |index| {
            Ok(layers.load(&index.to_string(), &Device::Cpu)?)
        })?;
        Ok(std::fs::File::open(file)?.set_modified(std::time::SystemTime::now())?)
    }

    fn save_prefix(&self, tokens: usize, file: &Path) -> Result<()> {
        crate::util::disk::create_private_dir(&self.prefixes)?;
        let layers = self
            .model
            .export_cache(tokens)
            .enumerate()
            .map(|(index, cache)| Ok((index.to_string(), cache?)));
        let draft = tempfile::NamedTempFile::new_in(&self.prefixes)?;
        candle_core::safetensors::save(&layers.collect::<Result<HashMap<_, _>>>()?, draft.path())?;
        crate::sys::tree::set_mode(draft.path(), crate::util::disk::PRIVATE)?;
        draft.persist(file)?;
        let mut kept: Vec<_> = std::fs::read_dir(&self.prefixes)?.flatten().collect();
        kept.sort_by_cached_key(|entry| {
            std::cmp::Reverse(entry.metadata().and_then(|meta| meta.modified()).ok())
        });
        for old in kept.iter().skip(KEPT_PREFIXES) {
            std::fs::remove_file(old.path())?;
        }
        Ok(())
    }
}

/// The tokenizer takes about as long to load as the model does.
fn load_side_by_side(source: &Source) -> Result<(Granite, Tokenizer)> {
    std::thread::scope(|scope| {
        let loading = scope.spawn(|| Tokenizer::from_file(source.path(TOKENIZER)));
        let config = Config::parse(&std::fs::read(source.path(CONFIG))?)?;
        let model = Granite::load(config, Weights::open(&source.store.join(QUANTISED))?)?;
        let tokenizer = loading
            .join()
            .map_err(|_| anyhow!("the tokenizer is damaged"))?;
        Ok((model, tokenizer.map_err(|error| anyhow!(error))?))
    })
}
