//! Search by keyword, ranked by BM25.

use std::collections::HashSet;

use anyhow::Result;

use super::ranking::{self, Scored};
use super::store::{Store, spaced};
use crate::util::text;

const MOST_TERMS: usize = 48;
/// Ranking takes time for each match. Past this many, the commonest terms are left out, as they say the least.
const MOST_MATCHES: u32 = 2_500;

/// Each term of `query` once, as a phrase for the index.
fn phrases_in(query: &str, single_characters: bool) -> Vec<String> {
    let mut terms = text::search_terms(query);
    if single_characters {
        let characters = query.chars().filter(|c| text::is_cjk(*c)).map(String::from);
        terms.extend(characters.filter(|character| !text::is_filler(character)));
    }
    let mut seen = HashSet::new();
    terms.retain(|term| seen.insert(term.clone()));
    terms.truncate(MOST_TERMS);
    // Terms hold only letters and digits, so quoting is enough to keep them from being operators.
    terms
        .iter()
        .map(|term| format!("\"{}\"", spaced(term)))
        .collect()
}

impl Store {
    /// The best entries for the words of `query`. With `single_characters`, one Chinese character is a match.
    pub fn by_keyword(
        &self,
        query: &str,
        single_characters: bool,
        limit: usize,
    ) -> Result<Vec<Scored>> {
        let mut counted = Vec::new();
        for phrase in phrases_in(query, single_characters) {
            let matches = self.count_matches(&phrase)?;
            if matches > 0 {
                counted.push((matches, phrase));
            }
        }
        counted.sort();
        let mut rare = Vec::new();
        let mut common = Vec::new();
        let mut total = 0;
        for (matches, phrase) in counted {
            total += matches;
            if total < MOST_MATCHES {
                rare.push(phrase);
            } else {
                common.push(phrase);
            }
        }
        let mut scored = if rare.is_empty() {
            self.among_common(&common)?
        } else {
            self.matches("-bm25(words)", &rare.join(" OR "))?
        };
        let foreign = self.foreign_ids()?;
        scored.retain(|(id, _)| !foreign.contains(id));
        Ok(ranking::best(scored, limit))
    }

    fn count_matches(&self, phrase: &str) -> Result<u32> {
        let sql = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)";
        Ok(self
            .db
            .prepare_cached(sql)?
            .query_row((phrase, MOST_MATCHES), |row| row.get(0))?)
    }

    /// When every term is common: the newest entries that have all of them, or as many as any entry has.
    fn among_common(&self, mut phrases: &[String]) -> Result<Vec<Scored>> {
        while !phrases.is_empty() {
            let found = self.matches("rowid", &phrases.join(" AND "))?;
            if !found.is_empty() {
                return Ok(found);
            }
            phrases = &phrases[..phrases.len() / 2];
        }
        Ok(Vec::new())
    }

    fn matches(&self, score: &str, expression: &str) -> Result<Vec<Scored>> {
        let sql = format!(
            "SELECT rowid, {score} FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT {MOST_MATCHES}"
        );
        let mut statement = self.db.prepare_cached(&sql)?;
        let rows = statement.query_map([expression], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}
