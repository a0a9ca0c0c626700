//! What a search of an xlsx file's XML finds. The library needs a whole pass over a sheet for each of these, and
//! each pass takes about as long as reading its cells.

use std::collections::HashMap;

use anyhow::{Context, Result};
use calamine::Dimensions;
use regex::Regex;

use super::document::BROKEN;
use super::numbering::attribute;
use super::package::Package;

#[derive(Default)]
pub struct Features {
    pub merged_ranges: Vec<Dimensions>,
    pub has_formulas_without_values: bool,
}

/// By the name of the sheet. `main` is the path of the workbook's list of sheets.
pub fn features(package: &mut Package, main: &str) -> Result<HashMap<String, Features>> {
    let range = Regex::new(r#"mergeCell\s[^<>]*?ref\s*=\s*["']([A-Za-z0-9$]+):([A-Za-z0-9$]+)"#)?;
    let no_value = Regex::new(r"(?-u)f>\s*(</(\w+:)?c>|<(\w+:)?v\s*(/>|></))")?;
    let (folder, file) = main.split_at(main.rfind('/').map_or(0, |slash| slash + 1));
    let links = package.links(&format!("{folder}_rels/{file}.rels"))?;
    let list = package.text(main)?.context(BROKEN)?;
    let list = roxmltree::Document::parse(&list).context(BROKEN)?;
    let mut all = HashMap::new();
    for sheet in list
        .descendants()
        .filter(|node| node.tag_name().name() == "sheet")
    {
        let id = attribute(sheet, "id");
        let Some(link) = links.iter().find(|link| Some(&*link.id) == id) else {
            continue;
        };
        let path = match link.target.strip_prefix('/') {
            Some(from_the_root) => from_the_root.to_owned(),
            None if link.target.starts_with(folder) => link.target.clone(),
            None => format!("{folder}{}", link.target),
        };
        let xml = package.text(&path)?.context(BROKEN)?;
        let mut features = Features {
            merged_ranges: Vec::new(),
            has_formulas_without_values: no_value.is_match(&xml),
        };
        // They are listed after the cells, whose text could hold anything.
        let after_cells = &xml[xml.rfind("sheetData>").unwrap_or(0)..];
        for found in range.captures_iter(after_cells) {
            let start = position(&found[1]).context(BROKEN)?;
            let end = position(&found[2]).context(BROKEN)?;
            features.merged_ranges.push(Dimensions { start, end });
        }
        let name = attribute(sheet, "name").unwrap_or_default();
        all.insert(name.to_owned(), features);
    }
    Ok(all)
}

/// The row and the column of a cell such as `AB12`, from 0.
fn position(cell: &str) -> Option<(u32, u32)> {
    let cell = cell.replace('$', "").to_uppercase();
    let (letters, digits) = cell.split_at(cell.find(|c: char| c.is_ascii_digit())?);
    let mut column = 0_u32;
    for letter in letters.bytes() {
        column = column
            .checked_mul(26)?
            .checked_add(u32::from(letter - b'A') + 1)?;
    }
    let row: u32 = digits.parse().ok()?;
    Some((row.checked_sub(1)?, column.checked_sub(1)?))
}

#[cfg(test)]
mod tests {
    use super::position;

    #[test]
    fn a_cells_name_gives_its_place() {
        let places = ["A1", "$AB$12", "12", "A0"].map(position);
        assert_eq!(places, [Some((0, 0)), Some((11, 27)), None, None]);
    }
}
