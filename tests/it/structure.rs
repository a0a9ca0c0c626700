//! The shape of the source: imports point down the layers and form no cycle, only front ends print, and only `sys`
//! and `sandbox` call the system.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

/// From the top down, as docs/source.md draws them.
const LAYERS: [&[&str]; 8] = [
    &["cli", "repl", "serve", "acp", "batch", "eval", "ui"],
    &["setup"],
    &[
        "tools",
        "mcp",
        "memory",
        "checks",
        "hooks",
        "instructions",
        "trace",
        "documents",
    ],
    &["models"],
    &["agent", "config"],
    &["tool", "policy", "session", "types"],
    &["sandbox", "workspace", "secrets"],
    &["sys", "util"],
];

struct Source {
    /// Relative to `src`.
    path: PathBuf,
    module: String,
    /// Without comments and unit tests.
    code: String,
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    for entry in ignore::Walk::new(&root).flatten() {
        let path = entry.path().strip_prefix(&root).unwrap().to_owned();
        if path.extension().is_none_or(|extension| extension != "rs")
            || path.iter().count() < 2
            || path.ends_with("tests.rs")
        {
            continue;
        }
        let text = std::fs::read_to_string(entry.path()).unwrap();
        let lines = text
            .split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap()
            .lines();
        let code: Vec<&str> = lines
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect();
        let module = path.iter().next().unwrap().to_str().unwrap().to_owned();
        sources.push(Source {
            path,
            module,
            code: code.join("\n"),
        });
    }
    assert!(sources.len() > 100);
    sources
}

/// The first name of each path that begins with `root::`.
fn names_after(root: &str, code: &str) -> BTreeSet<String> {
    let paths = Regex::new(&format!(r"(?:^|[^:a-z_]){root}::([A-Za-z_]+|\{{[^}}]*\}})")).unwrap();
    let mut names = BTreeSet::new();
    for found in paths.captures_iter(code) {
        for item in found[1].trim_matches(['{', '}']).split(',') {
            names.insert(item.trim().split([':', ' ']).next().unwrap().to_owned());
        }
    }
    names.remove("");
    names
}

fn layer_of(module: &str) -> usize {
    let layer = LAYERS.iter().position(|modules| modules.contains(&module));
    layer.unwrap_or_else(|| panic!("{module} is in no layer"))
}

/// What is left once all that imports nothing, or is imported by nothing, has been taken away again and again.
fn cycles(mut imports: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    loop {
        let before = imports.clone();
        imports.retain(|name, used| {
            let has_import = used
                .iter()
                .any(|other| other != name && before.contains_key(other));
            let is_imported = before
                .iter()
                .any(|(other, used)| other != name && used.contains(name));
            has_import && is_imported
        });
        if imports.len() == before.len() {
            return imports.into_keys().collect();
        }
    }
}

#[test]
fn no_import_points_upward() {
    let mut faults = Vec::new();
    for source in sources() {
        for used in names_after("crate", &source.code) {
            if layer_of(&used) < layer_of(&source.module) {
                faults.push(format!("{} imports {used}", source.path.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_modules_import_each_other() {
    let mut modules = BTreeMap::<String, BTreeSet<String>>::new();
    let mut siblings = BTreeMap::new();
    for source in sources() {
        modules
            .entry(source.module)
            .or_default()
            .extend(names_after("crate", &source.code));
        if !source.path.ends_with("mod.rs") {
            let beside = |name: String| source.path.with_file_name(name).display().to_string();
            let used = names_after("super", &source.code)
                .into_iter()
                .map(beside)
                .collect();
            siblings.insert(source.path.with_extension("").display().to_string(), used);
        }
    }
    assert_eq!(
        [cycles(modules), cycles(siblings)].concat(),
        Vec::<String>::new()
    );
}

#[test]
fn only_front_ends_print_and_only_sys_and_sandbox_call_the_system() {
    let mut faults = Vec::new();
    for Source { path, module, code } in sources() {
        let has_any = |words: &[&str]| words.iter().any(|word| code.contains(word));
        let is_system = module == "sys" || module == "sandbox";
        if layer_of(&module) > 0 && module != "sys" && has_any(&["io::stdout", "io::stderr"]) {
            faults.push(format!("{} prints", path.display()));
        }
        if !is_system && has_any(&["os::unix", "os::fd", "signal::unix", "rustix::", "libc::"]) {
            faults.push(format!("{} calls the system", path.display()));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
