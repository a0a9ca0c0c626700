//! Masks that can be turned back: in the file that a secret came from, and in the answer to the input that held it.
//!
//! A mask is a salted hash of its value, so it is the same after a resume and nothing but the salt has to be saved.
//! Its last digits are a checksum under the same salt, which tells it from text that only looks like a mask.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use memchr::memmem;

use super::places::Place;
use super::values::{is_distinctive, is_plain_name};
use super::{MARK, MASK_START, Scanned, Secrets, files, scanner};
use crate::util::sync::Locked;
use crate::util::text;

const ID_DIGITS: usize = 10;
const CHECK_DIGITS: usize = 4;
const MASK_LENGTH: usize = MASK_START.len() + ID_DIGITS + CHECK_DIGITS + 1;

/// How many secrets that were found by their shape are looked for elsewhere too. Each later scan pays for them.
const MOST_LEARNED: usize = 2_000;

/// The masks of one session.
pub struct Masks {
    secrets: Arc<Secrets>,
    salt: u64,
    /// With `--allow secrets`, only the agent's own credentials are masked.
    reveal: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each mask that was given out, and its value.
    values: HashMap<String, String>,
    learned: HashSet<Arc<str>>,
    /// The secret files whose values are among those.
    files: HashSet<PathBuf>,
    /// The present question's inputs that hold a mask.
    inputs: Vec<Input>,
}

struct Input {
    text: String,
    /// Where each mask stands in the text.
    places: HashMap<String, Vec<Range<usize>>>,
}

impl Masks {
    /// `salt` is random and is saved with the session. `reveal` is `--allow secrets`.
    pub fn new(secrets: Arc<Secrets>, salt: u64, reveal: bool) -> Self {
        Self {
            secrets,
            salt,
            reveal,
            state: Mutex::default(),
        }
    }

    /// `text` with a mask in the place of each secret.  Masks that it has already stay as they are.
    pub fn scan(&self, text: String) -> Scanned {
        let found = self.find(&text);
        if found.is_empty() {
            return Scanned::trusted(text);
        }
        self.mask_part(&text, &found, 0..text.len())
    }

    /// [`scan`](Self::scan) for a question and what comes with it, whose secrets the answer may give back.
    pub fn scan_input(&self, text: String) -> Scanned {
        let scanned = self.scan(text);
        let places = self.places_of_masks(&scanned);
        if !places.is_empty() {
            let text = scanned.to_string();
            self.state.locked().inputs.push(Input { text, places });
        }
        scanned
    }

    /// A new question begins. Its answer gives back no secret of an earlier one.
    pub fn forget_inputs(&self) {
        self.state.locked().inputs.clear();
    }

    /// Looks from now on for the credentials in these secret files, which commands may be able to read.
    pub(crate) fn learn_files(&self, files: Vec<PathBuf>) {
        let mut state = self.state.locked();
        for file in files {
            if state.learned.len() < MOST_LEARNED && state.files.insert(file.clone()) {
                state
                    .learned
                    .extend(files::values_in(&file).into_iter().map(Arc::from));
            }
        }
    }

    /// Where the secrets in `text` are, in order.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.reveal {
            let own: Vec<&str> = self
                .secrets
                .credentials
                .iter()
                .map(String::as_str)
                .collect();
            return scanner::merged(scanner::by_value(text, &own));
        }
        let mut found = scanner::by_shape(text);
        let learned = self.learn(text, &found);
        let mut values = self.secrets.known_values(text);
        values.extend(learned.iter().map(|value| &**value));
        found.extend(scanner::by_value(text, &values));
        scanner::merged(found)
    }

    /// Notes the secrets that can be known again without their name, and returns all such so far.
    fn learn(&self, text: &str, found: &[Range<usize>]) -> Vec<Arc<str>> {
        let mut state = self.state.locked();
        for range in found {
            let value = &text[range.clone()];
            if state.learned.len() < MOST_LEARNED && is_distinctive(value) && !is_plain_name(value)
            {
                state.learned.insert(value.into());
            }
        }
        state.learned.iter().cloned().collect()
    }

    /// A `part` of `text`, whose secrets [`find`](Self::find) has `found`. One that the part cuts is masked whole.
    pub fn mask_part(&self, text: &str, found: &[Range<usize>], part: Range<usize>) -> Scanned {
        let mut state = self.state.locked();
        let mut masked = String::with_capacity(part.len());
        let mut done = part.start;
        let first = found.partition_point(|secret| secret.end <= part.start);
        for secret in found[first..]
            .iter()
            .take_while(|secret| secret.start < part.end)
        {
            let value = &text[secret.clone()];
            let mask = self.mask_of(value);
            masked.push_str(&text[done..secret.start.max(done)]);
            masked.push_str(&mask);
            done = secret.end.min(part.end);
            state.values.entry(mask).or_insert_with(|| value.to_owned());
        }
        Scanned::trusted(masked + &text[done..part.end])
    }

    /// How many different secrets have been masked so far.
    pub fn count(&self) -> usize {
        self.state.locked().values.len()
    }

    /// The first mask of this session in `text`.
    pub fn mask_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        mask_shapes(text)
            .map(|range| &text[range])
            .find(|shape| self.is_mask(shape))
    }

    /// Whether `text` has what may be a mask that was copied wrongly, and so cannot be turned back.
    pub fn may_be_miscopied_in(&self, text: &str) -> bool {
        self.count() > 0 && mask_likenesses(text) > 0
    }

    /// `answer` with the values of those masks that stand as they did in the input. It works line by line.
    pub fn restore_answer<'a>(&self, answer: &'a str) -> Cow<'a, str> {
        let state = self.state.locked();
        let shapes: Vec<Range<usize>> = mask_shapes(answer).collect();
        if shapes.is_empty() {
            return answer.into();
        }
        let restored = scanner::replaced(answer, &shapes, |range| {
            let mask = &answer[range.clone()];
            let place = Place::of(answer, range);
            let origin = state
                .inputs
                .iter()
                .find_map(|input| input.origin(mask, &place));
            match (origin, state.values.get(mask)) {
                (Some(origin), Some(value)) => place.spell(value, &origin),
                _ => {
                    log::debug!(
                        "{mask} stays in the answer: it does not stand as it did in the input"
                    );
                    mask.to_owned()
                }
            }
        });
        if restored == answer {
            answer.into()
        } else {
            restored.into()
        }
    }

    /// `new`, which is to go into a file that now holds `old`, with the values of that file's masks.
    pub fn restore_file<'a>(&self, new: &'a str, old: &str) -> Result<Cow<'a, str>> {
        if self.mask_in(new).is_none() {
            return Ok(new.into());
        }
        let found = self.find(old);
        let masked_old = self.mask_part(old, &found, 0..old.len());
        let origins = self.places_of_masks(&masked_old);
        let state = self.state.locked();

        let mut masks = Vec::new();
        for range in mask_shapes(new) {
            let mask = &new[range.clone()];
            if !self.is_mask(mask) {
                continue;
            }
            if !state.values.contains_key(mask) || !origins.contains_key(mask) {
                bail!(
                    "{mask} stands for a secret that is not in this file, and a mask goes back only to where it came \
                     from. Refer to a variable instead, or tell the user, who can run with --allow secrets"
                );
            }
            if let Some(url) = Place::of(new, range.clone()).url()
                && !masked_old.contains(url)
            {
                bail!(
                    "{mask} stands for a secret, and is not put into a new URL; use edit_file on the text beside it"
                );
            }
            masks.push(range);
        }
        let restored = scanner::replaced(new, &masks, |range| {
            let mask = &new[range.clone()];
            let place = Place::of(new, range);
            let mut places = origins[mask]
                .iter()
                .map(|origin| Place::of(&masked_old, origin.clone()));
            match places.find(|origin| place.is_like(origin)) {
                Some(origin) => place.spell(&state.values[mask], &origin),
                None => state.values[mask].clone(),
            }
        });

        Ok(restored.into())
    }

    /// `text`, which is only to be looked for in a file that holds `content`, with the values of that file's masks.
    pub fn restore_to_match<'a>(&self, text: &'a str, content: &str) -> Cow<'a, str> {
        let shapes: Vec<Range<usize>> = mask_shapes(text).collect();
        if shapes.is_empty() {
            return text.into();
        }
        let mut values = HashMap::new();
        for secret in self.find(content) {
            values.insert(self.mask_of(&content[secret.clone()]), &content[secret]);
        }
        let value_of = |shape: Range<usize>| {
            let mask = &text[shape];
            values.get(mask).copied().unwrap_or(mask).to_owned()
        };
        scanner::replaced(text, &shapes, value_of).into()
    }

    /// A mask that was copied wrongly, or the mark of a scrubbed text, must not take a secret's place in a file.
    pub fn ensure_no_stand_in(&self, new: &str, old: &str) -> Result<()> {
        let stand_ins = |text: &str| {
            memmem::find_iter(text.as_bytes(), MASK_START).count()
                + memmem::find_iter(text.as_bytes(), MARK).count()
                + mask_likenesses(text)
        };
        if stand_ins(new) > stand_ins(old)
            && self
                .find(old)
                .into_iter()
                .any(|secret| !new.contains(&old[secret]))
        {
            bail!(
                "this would destroy a secret by writing a stand-in in its place; read the file and copy its masks exactly"
            );
        }
        Ok(())
    }

    fn places_of_masks(&self, text: &str) -> HashMap<String, Vec<Range<usize>>> {
        let mut places: HashMap<String, Vec<Range<usize>>> = HashMap::new();
        for range in mask_shapes(text) {
            places
                .entry(text[range.clone()].to_owned())
                .or_default()
                .push(range);
        }
        places
    }

    fn mask_of(&self, value: &str) -> String {
        let id = self.hash("value", value, ID_DIGITS);
        let check = self.hash("check", &id, CHECK_DIGITS);
        format!("{MASK_START}{id}{check}]")
    }

    fn is_mask(&self, shape: &str) -> bool {
        let (id, check) = shape[MASK_START.len()..MASK_LENGTH - 1].split_at(ID_DIGITS);
        self.hash("check", id, CHECK_DIGITS) == check
    }

    fn hash(&self, purpose: &str, content: &str, digits: usize) -> String {
        let mut hash = text::sha256(format!("{:016x} {purpose} {content}", self.salt));
        hash.truncate(digits);
        hash
    }
}

impl Input {
    /// The place in this input that `place`, in the answer, repeats.
    fn origin(&self, mask: &str, place: &Place) -> Option<Place<'_>> {
        let mut origins = self
            .places
            .get(mask)?
            .iter()
            .map(|range| Place::of(&self.text, range.clone()));
        let origin = origins.find(|origin| place.is_like(origin) && place.url() == origin.url())?;
        let urls_are_old = place
            .earlier_urls()
            .iter()
            .all(|url| self.text.contains(url));
        urls_are_old.then_some(origin)
    }
}

/// How many masks `text` seems to have, also in another letter case, or without a bracket or a digit.
fn mask_likenesses(text: &str) -> usize {
    let text = text.to_ascii_lowercase();
    text.split(&MASK_START[1..])
        .skip(1)
        .filter(|rest| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= ID_DIGITS)
        .count()
}

/// Where `text` has the shape of a mask, of this session or not.
fn mask_shapes(text: &str) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(text.as_bytes(), MASK_START).filter_map(|start| {
        let shape = text.get(start..start + MASK_LENGTH)?;
        let digits = shape[MASK_START.len()..].strip_suffix(']')?;
        digits
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit())
            .then_some(start..start + MASK_LENGTH)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Text that is dense with what the rules look for.
    fn text() -> impl Strategy<Value = String> {
        let piece = prop_oneof![
            "(password|API_KEY|token|密码|Cookie|value|kind: Secret|mysql -p|Bearer|login\\(|://|@tcp\\()",
            "-----(BEGIN|END) PRIVATE KEY-----",
            "[ \n=:\"'\\\\,;(){}<>|@$杭]{1,3}",
            "[A-Za-z0-9]{1,50}",
        ];
        prop::collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn what_is_masked_comes_back_whole_into_its_file(text in text()) {
            let new_masks = || Masks::new(Arc::default(), 7, false);
            let masked = new_masks().scan(text.clone());
            prop_assert_eq!(new_masks().restore_file(&masked, &text).unwrap(), text);
        }
    }
}
