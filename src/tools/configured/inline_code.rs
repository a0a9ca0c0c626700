//! Finds a placeholder inside the code that a command hands to an interpreter.

use anyhow::{Result, bail};

use crate::util::template;

/// Programs whose first word after the options is code, if an option has one of these letters.
const INTERPRETERS: &[(&str, &[char])] = &[
    ("sh bash dash zsh ksh fish python", &['c']),
    ("node", &['e', 'p']),
    ("perl ruby", &['e', 'E']),
    ("php", &['r']),
];

/// Refuses a command such as `sh -c 'echo {name}'`, whose argument would be run. A word that is nothing but a
/// placeholder is meant to be.
pub fn check_code_is_fixed(command: &[String], is_parameter: impl Fn(&str) -> bool) -> Result<()> {
    let Some(code) = code_in(command) else {
        return Ok(());
    };
    for name in template::names(code) {
        if is_parameter(&name) && code != format!("{{{name}}}") {
            bail!(
                "{{{name}}} is inside code, so its value could run as code. Give it as a word of its own: \
                 sh -c 'echo \"$1\"' _ '{{{name}}}'. If it is not meant as a parameter, list the real ones with -p"
            );
        }
    }
    Ok(())
}

fn code_in(command: &[String]) -> Option<&str> {
    let mut words = command.iter();
    // The interpreter may come after a program that starts it, such as `env`.
    let letters = words.find_map(|word| code_options_of(word))?;
    let mut runs_code = false;
    while let Some(word) = words.next() {
        if let Some(long) = word.strip_prefix("--") {
            runs_code |= matches!(long, "eval" | "print" | "command");
        } else if let Some(short) = word.strip_prefix('-') {
            runs_code |= short.contains(letters);
            // These take the next word as their value, as in `-o pipefail`.
            if short.ends_with(['o', 'W', 'X']) {
                words.next();
            }
        } else {
            return runs_code.then_some(word);
        }
    }
    None
}

fn code_options_of(word: &str) -> Option<&'static [char]> {
    let file = word.rsplit('/').next()?;
    let program = file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    for (names, letters) in INTERPRETERS {
        if names.split(' ').any(|name| name == program) {
            return Some(letters);
        }
    }
    None
}
