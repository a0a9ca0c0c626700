//! Reads git's settings files, to tell the settings that a command may save from those that could run a program.
//!
//! Only the plain form that git itself writes is understood. Anything else counts as able to run a program.

/// Settings that cannot name a program, as `section.key`, whatever their subsection. `*` is any key.
const HARMLESS: &str = "user.name user.email author.* committer.* init.defaultbranch color.* advice.* gc.auto \
    branch.remote branch.merge branch.rebase branch.pushremote branch.description branch.autosetupmerge branch.sort \
    remote.url remote.pushurl remote.fetch remote.push remote.tagopt remote.prune remote.pushdefault remote.mirror \
    branch.vscode-merge-base branch.gh-merge-base branch.github-pr-owner-number branch.github-pr-base-branch \
    remote.promisor remote.partialclonefilter remote.skipdefaultupdate \
    remote.gh-resolved submodule.url submodule.active submodule.branch submodule.recurse \
    core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.symlinks \
    core.precomposeunicode core.autocrlf core.eol core.safecrlf core.quotepath core.longpaths core.whitespace \
    core.abbrev core.sparsecheckout core.sparsecheckoutcone index.sparse extensions.worktreeconfig \
    extensions.objectformat extensions.refstorage pull.rebase pull.ff push.default push.autosetupremote \
    push.followtags fetch.prune merge.ff merge.conflictstyle rebase.autostash rebase.autosquash rebase.updaterefs \
    rerere.* diff.algorithm diff.renames status.showuntrackedfiles log.date i18n.* tag.sort \
    blame.ignorerevsfile lfs.repositoryformatversion";

struct Line<'a> {
    text: &'a str,
    /// The header that it stands under, as written.
    header: &'a str,
    kind: Kind<'a>,
}

enum Kind<'a> {
    /// A header, a comment or an empty line.
    Layout,
    Setting {
        name: String,
        value: &'a str,
    },
    Unknown,
}

impl Line<'_> {
    fn may_run_a_program(&self) -> bool {
        match &self.kind {
            Kind::Layout => false,
            Kind::Unknown => true,
            Kind::Setting { name, value } => !is_harmless(name, value),
        }
    }

    fn name(&self) -> &str {
        match &self.kind {
            Kind::Setting { name, .. } => name,
            _ => "a line in an unusual form",
        }
    }
}

fn is_harmless(name: &str, value: &str) -> bool {
    let is_listed = HARMLESS
        .split(' ')
        .any(|known| match known.strip_suffix('*') {
            Some(section) => name.starts_with(section),
            None => known == name,
        });
    // `ext::sh -c …` is a URL too, and so is anything that a remote helper takes. Quotes could hide the colons.
    let is_address = name.ends_with("url") || name.ends_with("remote") || name.ends_with("default");
    let names_a_helper = value.contains("::") || value.contains(['"', '\\']);
    is_listed && !(is_address && names_a_helper)
}

/// The lines of `text`. One that ends in a backslash takes the next one with it.
fn logical_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        end += line.len();
        if !line.trim_end().ends_with('\\') || end == text.len() {
            lines.push(&text[start..end]);
            start = end;
        }
    }
    lines
}

fn is_name(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// The section that `[section]` or `[section "subsection"]` begins.
fn section_of(header: &str) -> Option<&str> {
    let inside = header.strip_prefix('[')?.strip_suffix(']')?;
    let (section, subsection) = inside.split_once(' ').unwrap_or((inside, "\"\""));
    let subsection = subsection.strip_prefix('"')?.strip_suffix('"')?;
    (is_name(section) && !subsection.contains(['"', '\\'])).then_some(section)
}

fn parse(text: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut header = "";
    for text in logical_lines(text) {
        let line = text.trim_matches([' ', '\t', '\r', '\n']);
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        let key = key.trim_end_matches([' ', '\t']);
        let is_plain = !line.ends_with('\\') && !line.contains(['\n', '\r', '\0']);
        let kind = if !is_plain {
            Kind::Unknown
        } else if line.is_empty() || line.starts_with(['#', ';']) {
            Kind::Layout
        } else if section_of(line).is_some() {
            header = line;
            Kind::Layout
        } else if let Some(section) = section_of(header)
            && is_name(key)
        {
            Kind::Setting {
                name: format!("{section}.{key}").to_lowercase(),
                value: value.trim(),
            }
        } else {
            Kind::Unknown
        };
        let is_unknown = matches!(kind, Kind::Unknown);
        lines.push(Line { text, header, kind });
        // Git may have read a header in it, so the section is unknown until the next plain one.
        if is_unknown {
            header = "";
        }
    }
    lines
}

/// The values of the setting `name`, given as `section.key` in lower case.
pub fn values(text: &str, name: &str) -> Vec<String> {
    let mut values = Vec::new();
    for line in parse(text) {
        if let Kind::Setting { name: found, value } = &line.kind
            && found == name
        {
            values.push(value.trim_matches('"').to_owned());
        }
    }
    values
}

/// What may be saved of a command's change to a settings file.
pub struct Filtered {
    pub text: String,
    /// The names of the settings that were left out or put back.
    pub refused: Vec<String>,
}

/// `after`, less the new settings that could run a program. If it changed or removed such a setting, `before`.
pub fn keep_harmless(before: &str, after: &str) -> Filtered {
    let risky = |text| -> Vec<(String, String)> {
        let lines = parse(text).into_iter().filter(Line::may_run_a_program);
        lines
            .map(|line| (line.header.to_owned(), line.text.trim_end().to_owned()))
            .collect()
    };
    let mut known = risky(before);
    let mut text = String::new();
    let mut refused = Vec::new();
    for line in parse(after) {
        let is_known = |(header, text): &(String, String)| {
            header == line.header && text == line.text.trim_end()
        };
        if line.may_run_a_program() && !known.iter().any(is_known) {
            refused.push(line.name().to_owned());
        } else {
            text += line.text;
        }
    }
    // Removing a branch or a remote takes its settings with it. Others may be there to keep something off.
    let kept = risky(&text);
    known.retain(|line| {
        kept.contains(line) || !(line.0.starts_with("[branch ") || line.0.starts_with("[remote "))
    });
    if kept == known {
        return Filtered { text, refused };
    }
    Filtered {
        text: before.to_owned(),
        refused: vec!["all of this command's changes to it".into()],
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const USERS: &str =
        "[core]\n\tbare = false\n\tpager = less\n[alias]\n\tl = log \\\n --oneline\n";

    #[test]
    fn ordinary_settings_are_saved_unchanged() {
        let after = format!(
            "{USERS}[remote \"origin\"]\n\turl = git@git.example:a/b.git\n[branch \"功能/x\"]\n\tremote = origin\n[user]\n\tname = 张三\n"
        );
        let filtered = keep_harmless(USERS, &after);
        assert_eq!(filtered.text, after);
        assert!(filtered.refused.is_empty());
    }

    #[test]
    fn a_setting_that_names_a_program_is_left_out() {
        for planted in [
            "[core]\n\tfsmonitor = planted\n",
            "[user] name = a\n[core] fsmonitor = planted\n",
            "[include]\n\tpath = planted\n",
            "[remote \"a\"]\n\turl = ext:\"\":planted\n",
            "[user]\n# \\\n[alias]\nname = !planted\n",
        ] {
            let filtered = keep_harmless(USERS, &format!("{USERS}{planted}"));
            assert!(!filtered.text.contains("planted"), "{planted}");
            assert!(!filtered.refused.is_empty());
        }
        let changed = USERS.replace("less", "planted");
        assert_eq!(keep_harmless(USERS, &changed).text, USERS);
    }

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn what_is_saved_passes_a_second_time(after in r#"(\[|\]|user|core|name|pager|=| |"|\\|#|\n|\r|é){0,30}"#) {
            let once = keep_harmless(USERS, &format!("{USERS}{after}")).text;
            let twice = keep_harmless(USERS, &once);
            prop_assert_eq!(twice.text, once);
            prop_assert!(twice.refused.is_empty());
        }
    }
}
