//! The shape of the source: the layers of `lib.rs` hold.

use std::collections::HashMap;
use std::path::Path;

#[test]
fn no_import_points_upward_and_only_front_ends_print() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = std::fs::read_to_string(source.join("lib.rs")).unwrap();
    let module = |line: &str| {
        Some(
            line.trim_start_matches("pub ")
                .strip_prefix("mod ")?
                .strip_suffix(';')?
                .to_owned(),
        )
    };
    let groups = lib.split("\n\n").enumerate();
    let layers: HashMap<String, usize> = groups
        .flat_map(|(layer, group)| {
            group
                .lines()
                .filter_map(module)
                .map(move |name| (name, layer))
        })
        .collect();
    let mut imports = 0;
    for file in ignore::Walk::new(&source)
        .flatten()
        .map(|entry| entry.into_path())
        .filter(|path| path.is_file())
    {
        let top = file
            .strip_prefix(&source)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        let Some(own) = layers.get(top) else { continue };
        let text = std::fs::read_to_string(&file).unwrap();
        for after in text.split("crate::").skip(1) {
            let list = after.strip_prefix('{').map_or_else(
                || after.split(|c: char| !c.is_alphanumeric()).next(),
                |list| list.split('}').next(),
            );
            for used in list
                .unwrap()
                .split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
            {
                assert!(
                    layers[used] >= *own,
                    "{} imports {used}, which is above it",
                    file.display()
                );
                imports += 1;
            }
        }
        assert!(
            *own <= layers["ui"] || !(text.contains("io::stdout") || text.contains("io::stderr")),
            "{} prints",
            file.display()
        );
    }
    assert!(imports > 100);
}
