//! Sees to it that no word of a question is lost between the shell and the model.
//!
//! The shell turns `-f *.rs` into `-f a.rs b.rs`, and nothing marks the `-c` in `what does tar -c do` as a word.

use std::path::PathBuf;

use clap::ArgMatches;
use clap::error::ErrorKind;
use clap::parser::ValueSource;

use crate::cli::flags::Common;

pub struct Word {
    /// Its place on the command line, as clap counts.
    place: usize,
    pub text: String,
}

impl Word {
    /// An argument with a space in it was quoted, so it ends where its writer meant it to.
    fn was_quoted(&self) -> bool {
        self.text.contains(char::is_whitespace)
    }
}

pub fn of_question(matches: &ArgMatches) -> Vec<Word> {
    let places = matches.indices_of("prompt").into_iter().flatten();
    let texts = matches.get_many::<String>("prompt").into_iter().flatten();
    places
        .zip(texts.cloned())
        .map(|(place, text)| Word { place, text })
        .collect()
}

/// Takes out the words that stand right after the value of a `-f`, and name files too.
pub fn take_files(words: &mut Vec<Word>, matches: &ArgMatches, common: &Common) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for value_place in matches.indices_of("files").into_iter().flatten() {
        let Some(first) = words.iter().position(|word| word.place == value_place + 1) else {
            continue;
        };
        let adjacent = words[first..]
            .iter()
            .enumerate()
            .take_while(|(offset, word)| word.place == value_place + 1 + offset)
            .count();
        let count = count_files(&words[first..first + adjacent], common);
        files.extend(
            words
                .drain(first..first + count)
                .map(|word| PathBuf::from(word.text)),
        );
    }
    files
}

/// How many of `words`, from the first on, are files.
fn count_files(words: &[Word], common: &Common) -> usize {
    let exists = |word: &&Word| !word.text.is_empty() && common.path(word.text.as_ref()).exists();
    let mut count = words.iter().take_while(exists).count();
    // In `-f a.rs test this`, the question begins with "test", even if there is a folder of that name.
    if words.get(count).is_some_and(|next| !next.was_quoted()) {
        while count > 0 && !words[count - 1].text.contains(['.', '/', '\\']) {
            count -= 1;
        }
    }
    count
}

/// An option among or after the words of a question with no quotes may be one of its words. Rather than guess, refuse.
pub fn refuse_options_inside(
    words: &[Word],
    matches: &ArgMatches,
    definition: &clap::Command,
) -> Result<(), clap::Error> {
    if words.len() < 2 {
        return Ok(());
    }
    for option in definition
        .get_arguments()
        .filter(|option| !option.is_positional())
    {
        let id = option.get_id().as_str();
        let is_given = matches.try_contains_id(id).is_ok()
            && matches.value_source(id) == Some(ValueSource::CommandLine);
        if !is_given {
            continue;
        }
        let follows_bare_word = |place: usize| {
            let word_before = words.iter().rfind(|word| word.place < place);
            word_before.is_some_and(|word| !word.was_quoted())
        };
        if matches
            .indices_of(id)
            .into_iter()
            .flatten()
            .any(follows_bare_word)
        {
            return Err(ambiguous(option));
        }
    }
    Ok(())
}

fn ambiguous(option: &clap::Arg) -> clap::Error {
    let mut spellings = Vec::new();
    spellings.extend(option.get_short().map(|letter| format!("-{letter}")));
    spellings.extend(option.get_long().map(|name| format!("--{name}")));
    let message = format!(
        "{} could be an option or a part of the question\n\n  \
         tip: put the question in quotes, or its options before it\n",
        spellings.join(" or ")
    );
    clap::Error::raw(ErrorKind::ArgumentConflict, message)
}
