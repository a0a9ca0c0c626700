//! Turns a text into an embedding model's token ids.
//!
//! A multilingual model has 250,000 pieces, and building their search tree takes a second. A text can only be cut into
//! pieces that occur in it, so the tree is built for each text, from those alone.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use tokenizers::models::unigram::Unigram;
use tokenizers::{
    Model, NormalizerWrapper, OffsetReferential, OffsetType, PostProcessorWrapper,
    PreTokenizedString, PreTokenizerWrapper, Result, Token, Tokenizer, TruncationDirection,
    TruncationParams,
};
use tokenizers::{Normalizer, PostProcessor, PreTokenizer};

const MOST_TOKENS: usize = 256;

pub enum Vocabulary {
    Unigram(Box<Pieces>),
    /// The other kinds are small.
    Other(Box<Tokenizer>),
}

pub struct Pieces {
    steps: Steps,
    ids_and_scores: HashMap<String, (u32, f64)>,
    longest: usize,
    /// Its score is the lowest of all, from which the penalty for an unknown character is worked out.
    unknown: (u32, f64),
}

#[derive(Deserialize)]
struct Steps {
    normalizer: NormalizerWrapper,
    pre_tokenizer: PreTokenizerWrapper,
    post_processor: PostProcessorWrapper,
    model: Listed,
}

#[derive(Deserialize)]
struct Listed {
    vocab: Vec<(String, f64)>,
    unk_id: u32,
}

impl Vocabulary {
    pub fn parse(json: &str) -> Result<Self> {
        let Ok(mut steps) = serde_json::from_str::<Steps>(json) else {
            let mut tokenizer: Tokenizer = json.parse()?;
            let truncation = TruncationParams {
                max_length: MOST_TOKENS,
                ..Default::default()
            };
            tokenizer
                .with_padding(None)
                .with_truncation(Some(truncation))?;
            return Ok(Self::Other(tokenizer.into()));
        };
        let listed = std::mem::take(&mut steps.model.vocab);
        let pieces = Pieces {
            longest: listed
                .iter()
                .map(|(piece, _)| piece.chars().count())
                .max()
                .unwrap_or(0),
            unknown: (
                steps.model.unk_id,
                listed.iter().map(|(_, score)| *score).fold(0.0, f64::min),
            ),
            ids_and_scores: listed
                .into_iter()
                .zip(0..)
                .map(|((piece, score), id)| (piece, (id, score)))
                .collect(),
            steps,
        };
        Ok(Self::Unigram(pieces.into()))
    }

    pub fn ids(&self, text: &str) -> Result<Vec<u32>> {
        match self {
            Self::Unigram(pieces) => pieces.ids(text),
            Self::Other(tokenizer) => Ok(tokenizer.encode_fast(text, true)?.get_ids().to_vec()),
        }
    }
}

impl Pieces {
    fn ids(&self, text: &str) -> Result<Vec<u32>> {
        let Steps {
            normalizer,
            pre_tokenizer,
            post_processor,
            ..
        } = &self.steps;
        let mut words = PreTokenizedString::from(text);
        words.normalize(|text| normalizer.normalize(text))?;
        pre_tokenizer.pre_tokenize(&mut words)?;

        let splits = words.get_splits(OffsetReferential::Normalized, OffsetType::None);
        let present: BTreeMap<_, _> = splits
            .iter()
            .flat_map(|(word, ..)| self.pieces_in(word))
            .collect();
        let entries = [(&"<unk>", &self.unknown)].into_iter().chain(&present);
        let (ids, scored): (Vec<_>, _) = entries
            .map(|(piece, (id, score))| (*id, (piece.to_string(), *score)))
            .unzip();
        let model = Unigram::from(scored, Some(0), false)?;
        let renumbered = |token: Token| Token {
            id: ids[token.id as usize],
            ..token
        };
        words.tokenize(|word| {
            Ok(model
                .tokenize(word.get())?
                .into_iter()
                .map(renumbered)
                .collect())
        })?;

        let mut tokens = words.into_encoding(None, 0, OffsetType::None)?;
        tokens.truncate(
            MOST_TOKENS - post_processor.added_tokens(false),
            0,
            TruncationDirection::Right,
        );
        Ok(post_processor
            .process(tokens, None, true)?
            .get_ids()
            .to_vec())
    }

    fn pieces_in<'a>(&self, word: &'a str) -> impl Iterator<Item = (&'a str, (u32, f64))> {
        let starting = |rest: &'a str| {
            rest.char_indices()
                .take(self.longest)
                .map(|(at, c)| &rest[..at + c.len_utf8()])
        };
        let parts = word
            .char_indices()
            .flat_map(move |(start, _)| starting(&word[start..]));
        parts.filter_map(|part| Some((part, *self.ids_and_scores.get(part)?)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_text_is_cut_as_the_whole_vocabulary_would_cut_it() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut text = |alphabet: &str, most| -> String {
            let alphabet: Vec<char> = alphabet.chars().collect();
            (0..random.usize(1..most))
                .map(|_| random.choice(&alphabet).unwrap())
                .collect()
        };
        let pieces: std::collections::BTreeSet<String> =
            (0..150).map(|_| text("▁ab杭州", 5)).collect();
        let scored = pieces
            .iter()
            .zip(1..)
            .map(|(piece, rank)| json!([piece, -f64::from(rank * 37 % 101).sqrt()]));
        let vocab: Vec<_> = [json!(["<s>", 0.0]), json!(["<unk>", 0.0])]
            .into_iter()
            .chain(scored)
            .collect();
        let file = json!({
            "normalizer": {"type": "Lowercase"},
            "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
            "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["<s>", 0]},
            "model": {"type": "Unigram", "unk_id": 1, "vocab": vocab},
            "truncation": {"max_length": MOST_TOKENS, "strategy": "LongestFirst", "stride": 0},
        });
        let (ours, whole) = (
            Vocabulary::parse(&file.to_string()).unwrap(),
            file.to_string().parse::<Tokenizer>().unwrap(),
        );
        assert!(matches!(ours, Vocabulary::Unigram(_)));
        for _ in 0..100 {
            let text = text(" aAb杭州?", 700);
            assert_eq!(
                ours.ids(&text).unwrap(),
                whole.encode(text.as_str(), true).unwrap().get_ids(),
                "{text}"
            );
        }
    }
}
