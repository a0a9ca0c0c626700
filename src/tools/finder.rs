//! `find_tools`: ranked search among the tools that are too many to offer at once.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::policy::Effect;
use crate::session::FOUND_TOOLS;
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::model::ToolSpec;
use crate::util::text;

const FINDS: usize = 6;

pub struct FindTools;

#[async_trait]
impl Tool for FindTools {
    fn spec(&self) -> ToolSpec {
        let description = "The user has many more tools, for their own systems. Search them by keywords before you say that you cannot do something.";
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
        let entries = cx.tools.all();
        let specs: Vec<&ToolSpec> = entries
            .iter()
            .filter(|entry| entry.tool.exposure() == Exposure::Own)
            .map(|entry| &*entry.spec)
            .collect();
        let finds = best_matches(super::text(arguments, "query")?, &specs);
        if finds.is_empty() {
            let some: Vec<_> = specs
                .iter()
                .step_by(specs.len().div_ceil(20).max(1))
                .map(|spec| spec.name.as_str())
                .collect();
            return Ok(format!(
                "No tool matches. Try other words or another language. Among the {} are: {}",
                specs.len(),
                some.join(", ")
            )
            .into());
        }
        let mut found = cx.journal.found_tools();
        found.retain(|name| !finds.iter().any(|spec| spec.name == *name));
        found.extend(finds.iter().rev().map(|spec| spec.name.clone()));
        cx.journal.set_note(FOUND_TOOLS, found.into());
        let lines: Vec<_> = finds
            .iter()
            .map(|spec| format!("{}: {}", spec.name, text::one_line(&spec.description, 160)))
            .collect();
        Ok(format!("You can now call:\n{}", lines.join("\n")).into())
    }
}

/// A term counts for more the rarer it is, and double in a name.
fn best_matches<'a>(query: &str, specs: &[&'a ToolSpec]) -> Vec<&'a ToolSpec> {
    let texts: Vec<_> = specs
        .iter()
        .map(|spec| (spec.name.to_lowercase(), spec.description.to_lowercase()))
        .collect();
    let mut scores = vec![0.0; specs.len()];
    for term in text::search_terms(query) {
        let stem = ["ing", "ed", "es", "s"]
            .iter()
            .find_map(|ending| term.strip_suffix(ending))
            .filter(|stem| stem.len() > 2)
            .unwrap_or(&term);
        let as_word = |text: &str| {
            if text
                .split(|c: char| !c.is_alphanumeric())
                .any(|word| word == term)
            {
                1.0
            } else {
                0.6
            }
        };
        let weight = |text: &str| {
            if text.contains(stem) {
                as_word(text)
            } else {
                0.0
            }
        };
        let weights: Vec<f64> = texts
            .iter()
            .map(|(name, description)| 2.0 * weight(name) + weight(description))
            .collect();
        let rarity = (1.0
            + specs.len() as f64
                / weights
                    .iter()
                    .filter(|weight| **weight > 0.0)
                    .count()
                    .max(1) as f64)
            .ln();
        scores
            .iter_mut()
            .zip(weights)
            .for_each(|(score, weight)| *score += weight * rarity);
    }
    let mut ranked: Vec<_> = scores
        .into_iter()
        .zip(specs)
        .filter(|(score, _)| *score > 0.0)
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked
        .into_iter()
        .take(FINDS)
        .map(|(_, spec)| *spec)
        .collect()
}
