//! Search by keyword, ranked by BM25.

use anyhow::Result;

use super::store::{Store, spaced};
use crate::util::text;

const MOST_TERMS: usize = 48;
/// Ranking takes time for each match. Past this many, the commonest terms are left out, as they say the least.
const MOST_MATCHES: usize = 2_500;

impl Store {
    /// The best entries for the words of `query`. With `single_characters`, one Chinese character is a match.
    pub fn by_keyword(
        &self,
        query: &str,
        single_characters: bool,
        limit: usize,
    ) -> Result<Vec<(i64, f32)>> {
        let mut terms = text::search_terms(query);
        if single_characters {
            terms.extend(
                query
                    .chars()
                    .filter(|c| text::is_cjk(*c))
                    .map(String::from)
                    .filter(|c| !text::is_filler(c)),
            );
        }
        let mut seen = std::collections::HashSet::new();
        terms.retain(|term| seen.insert(term.clone()));
        // Terms hold only letters and digits, so quoting is enough to keep them from being operators.
        let phrases = terms
            .iter()
            .take(MOST_TERMS)
            .map(|term| format!("\"{}\"", spaced(term)));
        let mut count = self.db.prepare_cached(
            "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)",
        )?;
        let counted = |phrase: String| {
            Ok((
                count.query_row((&phrase, MOST_MATCHES as i64), |row| row.get::<_, u32>(0))?
                    as usize,
                phrase,
            ))
        };
        let mut phrases = phrases.map(counted).collect::<Result<Vec<_>>>()?;
        phrases.retain(|(matches, _)| *matches > 0);
        phrases.sort();
        let mut total = 0;
        let rare = phrases.iter().take_while(|(matches, _)| {
            total += matches;
            total < MOST_MATCHES
        });
        let rare: Vec<&str> = rare.map(|(_, phrase)| phrase.as_str()).collect();
        let scored = match (&rare[..], &phrases[..]) {
            (_, []) => Vec::new(),
            ([], _) => self.among_common(
                &phrases
                    .iter()
                    .map(|(_, phrase)| phrase.as_str())
                    .collect::<Vec<_>>(),
            )?,
            _ => self.matches("-bm25(words)", &rare.join(" OR "))?,
        };
        let foreign = self.foreign_ids()?;
        Ok(super::best(
            scored
                .into_iter()
                .filter(|(id, _)| !foreign.contains(id))
                .collect(),
            limit,
        ))
    }

    /// When every term is common: the newest entries that have all of them, or as many as any entry has.
    fn among_common(&self, phrases: &[&str]) -> Result<Vec<(i64, f32)>> {
        let found = self.matches("rowid", &phrases.join(" AND "))?;
        if found.is_empty() && phrases.len() > 1 {
            self.among_common(&phrases[..phrases.len() / 2])
        } else {
            Ok(found)
        }
    }

    fn matches(&self, score: &str, expression: &str) -> Result<Vec<(i64, f32)>> {
        let sql = format!(
            "SELECT rowid, {score} FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT {MOST_MATCHES}"
        );
        Ok(self
            .db
            .prepare_cached(&sql)?
            .query_map([expression], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<Result<_, _>>()?)
    }
}
