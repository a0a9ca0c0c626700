//! JSON writes a character such as 😀 as two escapes, `\ud83d\ude00`. Some servers cut their stream between the
//! two, or send one alone, and serde_json refuses either half.

const REPLACEMENT: &str = "\\ufffd";
const ESCAPE_BYTES: usize = 6;

/// Mends the events of one stream.
#[derive(Default)]
pub struct Mender {
    /// An event in which a string ends with a first half, and where that half is.
    waiting: Option<(String, usize)>,
}

impl Mender {
    /// The events that are ready to be parsed, in order: one that was held back, and this one.
    pub fn mend(&mut self, mut event: String) -> [Option<String>; 2] {
        if self.waiting.is_none() && !event.contains('\\') {
            return [None, Some(event)];
        }
        let mut halves = lone_halves(&event);
        let second = halves
            .first()
            .copied()
            .filter(|at| !is_first_half(&event, *at) && event[..*at].ends_with('"'));
        let earlier = match (second, &mut self.waiting) {
            (Some(second), Some((earlier, first))) => {
                let first_half: String = earlier.drain(*first..*first + ESCAPE_BYTES).collect();
                event.insert_str(second, &first_half);
                halves = lone_halves(&event);
                self.waiting.take().map(|(earlier, _)| earlier)
            }
            _ => self.flush(),
        };
        let open = halves.pop_if(|at| {
            is_first_half(&event, *at) && event[*at + ESCAPE_BYTES..].starts_with('"')
        });
        for at in halves {
            replace(&mut event, at);
        }
        match open {
            Some(at) => {
                self.waiting = Some((event, at));
                [earlier, None]
            }
            None => [earlier, Some(event)],
        }
    }

    /// The event that was held back, when its second half has not come.
    pub fn flush(&mut self) -> Option<String> {
        let (mut event, at) = self.waiting.take()?;
        replace(&mut event, at);
        Some(event)
    }
}

/// `json` with each lone half replaced by U+FFFD.
pub fn replaced(mut json: String) -> String {
    for at in lone_halves(&json) {
        replace(&mut json, at);
    }
    json
}

fn replace(json: &mut String, at: usize) {
    log::debug!("half a surrogate pair is replaced");
    json.replace_range(at..at + ESCAPE_BYTES, REPLACEMENT);
}

/// The number in the `\uXXXX` that starts at `at`.
fn escape_at(json: &str, at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix("\\u")?;
    u16::from_str_radix(digits, 16).ok()
}

fn is_first_half(json: &str, at: usize) -> bool {
    matches!(escape_at(json, at), Some(0xD800..=0xDBFF))
}

fn is_second_half(json: &str, at: usize) -> bool {
    matches!(escape_at(json, at), Some(0xDC00..=0xDFFF))
}

fn lone_halves(json: &str) -> Vec<usize> {
    let mut halves = Vec::new();
    let mut at = 0;
    while at < json.len() {
        if json.as_bytes()[at] != b'\\' {
            at += 1;
        } else if is_first_half(json, at) && is_second_half(json, at + ESCAPE_BYTES) {
            at += 2 * ESCAPE_BYTES;
        } else {
            if is_first_half(json, at) || is_second_half(json, at) {
                halves.push(at);
            }
            // Past the escaped character, which may be another backslash.
            at += 2;
        }
    }
    halves
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn a_stream_of_utf16_may_be_cut_anywhere(
            units in prop::collection::vec(prop::sample::select(&[0x61, 0x5c, 0x676d, 0xd83d, 0xde00_u16][..]), 0..24),
            size in 1..5_usize,
        ) {
            let mut mender = Mender::default();
            let mut events = Vec::new();
            for piece in units.chunks(size) {
                let escapes: String = piece.iter().map(|unit| format!("\\u{unit:04x}")).collect();
                events.extend(mender.mend(format!("\"{escapes}\"")).into_iter().flatten());
            }
            events.extend(mender.flush());
            let read: String = events.iter().map(|event| serde_json::from_str::<String>(event).unwrap()).collect();
            prop_assert_eq!(read, String::from_utf16_lossy(&units));
        }
    }

    #[test]
    fn text_about_escapes_is_left_alone() {
        let json = r#""write \\ud83d, or \ud83d\ude00""#;
        assert_eq!(replaced(json.into()), json);
    }
}
