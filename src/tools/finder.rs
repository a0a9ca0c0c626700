//! `find_tools`: ranked search among the tools that are too many to offer at once.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::util::text;

const MOST_FINDS: usize = 6;
/// How many names are shown when nothing matches.
const EXAMPLES: usize = 20;

pub struct FindTools;

#[async_trait]
impl Tool for FindTools {
    fn spec(&self) -> ToolSpec {
        let description = "The user has many more tools, for their own systems. \
            Search them by keywords before you say that you cannot do something.";
        ToolSpec::new(
            "find_tools",
            description,
            super::parameters(json!({"query": "string"}), &["query"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Finder
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Bookkeeping)
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let specs = cx.caller.own_tools();
        let finds = best_matches(super::text(arguments, "query")?, &specs);
        if finds.is_empty() {
            return Ok(no_match(&specs).into());
        }
        // The best comes last, since the oldest finds are the first to be left out of a request.
        for spec in finds.iter().rev() {
            cx.offer_tool(&spec.name);
        }
        let mut text = String::from("You can now call:");
        for spec in finds {
            text += &format!(
                "\n{}: {}",
                spec.name,
                text::one_line(&spec.description, 160)
            );
        }
        Ok(text.into())
    }
}

fn no_match(specs: &[Arc<ToolSpec>]) -> String {
    let stride = specs.len().div_ceil(EXAMPLES).max(1);
    let names: Vec<&str> = specs
        .iter()
        .step_by(stride)
        .map(|spec| spec.name.as_str())
        .collect();
    format!(
        "No tool matches. Try other words or another language. Among the {} are: {}",
        specs.len(),
        names.join(", ")
    )
}

/// A term counts for more the rarer it is, and double in a name.
fn best_matches<'a>(query: &str, specs: &'a [Arc<ToolSpec>]) -> Vec<&'a ToolSpec> {
    let texts: Vec<_> = specs
        .iter()
        .map(|spec| (spec.name.to_lowercase(), spec.description.to_lowercase()))
        .collect();
    let mut scores = vec![0.0; specs.len()];
    for term in text::search_terms(query) {
        let weights: Vec<f64> = texts
            .iter()
            .map(|(name, description)| 2.0 * weight(&term, name) + weight(&term, description))
            .collect();
        let tools_with_term = weights.iter().filter(|weight| **weight > 0.0).count();
        let rarity = (1.0 + specs.len() as f64 / tools_with_term.max(1) as f64).ln();
        for (score, weight) in scores.iter_mut().zip(weights) {
            *score += weight * rarity;
        }
    }
    let mut ranked: Vec<_> = scores.into_iter().zip(specs).collect();
    ranked.retain(|(score, _)| *score > 0.0);
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked
        .into_iter()
        .take(MOST_FINDS)
        .map(|(_, spec)| &**spec)
        .collect()
}

/// Full weight for the whole word, and less for its stem or a part of a word.
fn weight(term: &str, text: &str) -> f64 {
    let without_ending = ["ing", "ed", "es", "s"]
        .iter()
        .find_map(|ending| term.strip_suffix(ending));
    let stem = without_ending.filter(|stem| stem.len() > 2).unwrap_or(term);
    if !text.contains(stem) {
        0.0
    } else if text
        .split(|c: char| !c.is_alphanumeric())
        .any(|word| word == term)
    {
        1.0
    } else {
        0.6
    }
}
