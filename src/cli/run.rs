//! `agent run`: a prompt in a file, which a `#!` line makes a program.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::ask;
use super::exit::misuse;
use super::flags::Common;
use crate::ui;
use crate::util::{disk, text};

#[derive(Args)]
// The group would have the same name as that of `ask::Flags`.
#[group(skip)]
#[command(
    after_help = "In the file, $1, $2, … stand for the words, $ARGUMENTS for all of them, and \\$1 for itself.
Words that it does not use are added at its end. With a first line such as this one, it can be run directly:
  #!/usr/bin/env -S agent run --no-tools"
)]
pub struct Flags {
    /// The prompt's file, and then its words. Options go before it
    #[arg(value_names = ["FILE", "WORD"], required = true, num_args = 1.., trailing_var_arg = true)]
    file_and_words: Vec<String>,
    #[command(flatten)]
    ask: ask::Flags,
}

pub async fn run(flags: Flags, common: &Common) -> Result<u8> {
    warn_of_a_glob(&flags);
    let prompt = read_prompt(&flags.file_and_words).map_err(misuse);
    ask::answer(prompt, &flags.ask, common).await
}

/// In `agent run -f *.rs FILE`, the shell has put the second file where the prompt's should be.
fn warn_of_a_glob(flags: &Flags) {
    let (Some(attached), [file, word, ..]) = (flags.ask.last_file(), &flags.file_and_words[..])
    else {
        return;
    };
    if attached.extension() == Path::new(file).extension() && Path::new(word).is_file() {
        ui::tell(&format!(
            "warning: {file} is taken as the prompt; to attach several files here, give each its own -f"
        ));
    }
}

fn read_prompt(file_and_words: &[String]) -> Result<String> {
    let (file, words) = file_and_words
        .split_first()
        .context("name the prompt's file")?;
    // The system passes a program's path as it was typed, so `-C` does not apply to it.
    let content = disk::read_optional(Path::new(file))?
        .with_context(|| format!("there is no file {file}"))?;
    let mut template = content.as_str();
    if template.starts_with("#!") {
        template = template.split_once('\n').unwrap_or_default().1;
    }
    ensure!(!template.trim().is_empty(), "{file} holds no prompt");
    fill(template.replace("\r\n", "\n").trim(), words).with_context(|| file.clone())
}

/// Fills in the words. What a word holds is never taken for a parameter.
fn fill(template: &str, words: &[String]) -> Result<String> {
    let count = parameter_count(template);
    let given = text::count(words.len(), "word");
    ensure!(
        words.len() >= count,
        "it uses ${count}, and was given {given}"
    );
    let mut unused = &words[count..];
    let mut prompt = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('$') {
        let number = parameter_number(after);
        let is_parameter = number.is_some() || after.starts_with("ARGUMENTS");
        rest = after;
        if is_parameter && let Some(unescaped) = before.strip_suffix('\\') {
            prompt.extend([unescaped, "$"]);
        } else if let Some(after_name) = after.strip_prefix("ARGUMENTS") {
            prompt.extend([before, &words.join(" ")]);
            rest = after_name;
            unused = &[];
        } else if let Some(word) = number.and_then(|number| words[..count].get(number - 1)) {
            prompt.extend([before, word]);
            rest = &after[1..];
        } else {
            prompt.extend([before, "$"]);
        }
    }
    prompt += rest;
    if !unused.is_empty() {
        prompt += &format!("\n\n{}", unused.join(" "));
    }
    Ok(prompt)
}

/// The number that `text`, which follows a `$`, begins with. `$100` and `$1.50` are prices.
fn parameter_number(text: &str) -> Option<usize> {
    let number = text.chars().next()?.to_digit(10)?;
    let after = text[1..].strip_prefix(['.', ',']).unwrap_or(&text[1..]);
    if number == 0 || after.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    Some(number as usize)
}

/// Parameters count up from `$1`. So a `$5` with no `$4` is a price too.
fn parameter_count(template: &str) -> usize {
    let unescaped = template.replace("\\$", "");
    let numbers: Vec<usize> = unescaped
        .split('$')
        .skip(1)
        .filter_map(parameter_number)
        .collect();
    (1..).take_while(|number| numbers.contains(number)).count()
}

#[cfg(test)]
mod tests {
    use super::fill;

    #[test]
    fn parameters_are_filled_in_and_prices_are_not() {
        let words = ["$2".to_owned(), "b".to_owned()];
        for (template, prompt) in [
            ("$2, then $1.", "b, then $2."),
            ("Say $ARGUMENTS!", "Say $2 b!"),
            ("Only $1", "Only $2\n\nb"),
            (
                r"$100, $1.50, $5, \$1, $HOME, $",
                "$100, $1.50, $5, $1, $HOME, $\n\n$2 b",
            ),
        ] {
            assert_eq!(fill(template, &words).unwrap(), prompt);
        }
        let error = fill("$1 $2 $3", &words).unwrap_err();
        assert_eq!(error.to_string(), "it uses $3, and was given 2 words");
    }
}
