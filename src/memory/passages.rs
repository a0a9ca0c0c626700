//! Cuts a document into passages of a paragraph or a few, which are searched and quoted one by one.

use crate::util::text;

const LONGEST: usize = 800;
/// A passage shorter than this, such as a heading, goes on into the next paragraph.
const SHORTEST: usize = LONGEST / 4;

pub struct Passage {
    /// The number of its first line.
    pub line: usize,
    pub text: String,
}

pub fn split(document: &str) -> Vec<Passage> {
    let mut passages = Vec::new();
    let mut current = Passage {
        line: 1,
        text: String::new(),
    };
    for (number, line) in (1..).zip(document.lines()) {
        let mut start_next = |current: &mut Passage| {
            let next = Passage {
                line: number,
                text: String::new(),
            };
            passages.push(std::mem::replace(current, next));
        };
        let starts_paragraph = current.text.ends_with("\n\n") || line.starts_with('#');
        let overflows = current.text.len() + line.len() > LONGEST;
        if (starts_paragraph || overflows) && current.text.len() > SHORTEST {
            start_next(&mut current);
        }
        // A long line is cut after a sentence or a word where it has any.
        for mut rest in line.split_inclusive(['。', '！', '？', '；', ' ']) {
            while !rest.is_empty() {
                let piece = text::head(rest, LONGEST);
                if current.text.len() + piece.len() > LONGEST {
                    start_next(&mut current);
                }
                current.text += piece;
                rest = &rest[piece.len()..];
            }
        }
        current.text.push('\n');
    }
    passages.push(current);
    for passage in &mut passages {
        passage.text = passage.text.trim().to_owned();
    }
    passages.retain(|passage| !passage.text.is_empty());
    passages
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn nothing_is_lost_and_no_passage_is_long(pieces in proptest::collection::vec("[a杭]{0,400}|[ 。#\n]{1,3}", 0..20)) {
            let document = pieces.concat();
            let passages = split(&document);
            let visible = |text: &str| text.split_whitespace().collect::<String>();
            let joined: String = passages.iter().map(|passage| visible(&passage.text)).collect();
            prop_assert_eq!(joined, visible(&document));
            prop_assert!(passages.iter().all(|passage| passage.text.len() <= LONGEST));
        }
    }
}
