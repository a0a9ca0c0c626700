//! The one scanner: where the secrets in a text are. It keeps no state, and its time is linear in the text.

use std::ops::Range;

use aho_corasick::AhoCorasick;
use memchr::memmem;

use super::{assignments, colours, commands, formats, names, private_keys, tables, urls};

/// Secrets that show by their format or by what introduces them. They may overlap, and are in no order.
pub fn by_shape(text: &str) -> Vec<Range<usize>> {
    colours::find_through(text, shapes_in)
}

fn shapes_in(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    private_keys::find(text, &mut found);
    formats::find(text, &mut found);
    urls::find(text, &mut found);
    commands::find(text, &mut found);
    tables::find_kubernetes_data(text, &mut found);
    let mut names_done = 0;
    let mut tables_done = 0;
    for at in name_stems(text) {
        if at >= names_done {
            names_done = assignments::find_at(text, at, &mut found);
        }
        if at >= tables_done {
            tables_done = tables::find_columns(text, at, &mut found);
        }
    }
    found
}

/// Where a credential's name could be, in order.
fn name_stems(text: &str) -> Vec<usize> {
    // A block in lower case stays in the processor's cache while each stem is looked for.
    const BLOCK: usize = 32 << 10;
    const OVERLAP: usize = 16;
    let mut places = Vec::new();
    for start in (0..text.len()).step_by(BLOCK) {
        let end = text.len().min(start + BLOCK + OVERLAP);
        let block = text.as_bytes()[start..end].to_ascii_lowercase();
        let chinese = if block.is_ascii() {
            &[]
        } else {
            names::CHINESE
        };
        for stem in names::STEMS.iter().chain(chinese) {
            places.extend(memmem::find_iter(&block, stem).map(|at| start + at));
        }
    }
    places.sort_unstable();
    places
}

/// Every place where one of `values` stands.
pub fn by_value(text: &str, values: &[&str]) -> Vec<Range<usize>> {
    colours::find_through(text, |text| values_in(text, values))
}

fn values_in(text: &str, values: &[&str]) -> Vec<Range<usize>> {
    // One automaton beats a search for each value only when there are many, and enough text to repay building it.
    if values.len() > 24
        && text.len() > 8 << 10
        && let Ok(automaton) = AhoCorasick::new(values)
    {
        return automaton
            .find_overlapping_iter(text)
            .map(|found| found.range())
            .collect();
    }
    let mut found = Vec::new();
    for value in values {
        found.extend(memmem::find_iter(text.as_bytes(), value).map(|at| at..at + value.len()));
    }
    found
}

/// `ranges` in order, with those that overlap made one.
pub fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start < last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

/// `text` with each of the ordered `ranges` replaced.
pub fn replaced(
    text: &str,
    ranges: &[Range<usize>],
    mut replacement: impl FnMut(Range<usize>) -> String,
) -> String {
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for range in ranges {
        result.push_str(&text[done..range.start]);
        result.push_str(&replacement(range.clone()));
        done = range.end;
    }
    result + &text[done..]
}
