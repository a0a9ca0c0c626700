//! What Word puts before a paragraph: its number, such as 第三条 or 2.1(a), and here also a heading's `#`.
//! The numbers are not in the text, and yet contracts refer to their clauses by them.

use std::collections::HashMap;

use anyhow::Result;
use roxmltree::Node;

const LEVELS: usize = 9;

pub fn child<'a, 'i>(parent: Node<'a, 'i>, name: &str) -> Option<Node<'a, 'i>> {
    parent
        .children()
        .find(|node| node.tag_name().name() == name)
}

/// In any namespace, of which Word's formats have several.
pub fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    let found = node.attributes().find(|attribute| attribute.name() == name);
    found.map(|attribute| attribute.value())
}

/// Word writes a property as `<name val="…"/>`.
pub fn value_of<'a>(parent: Node<'a, '_>, name: &str) -> Option<&'a str> {
    attribute(child(parent, name)?, "val")
}

fn number_of(parent: Node, name: &str) -> Option<usize> {
    value_of(parent, name)?.parse().ok()
}

/// What a paragraph or a style says of its place. What it leaves open comes from the style that it is based on.
#[derive(Clone, Default)]
struct Place {
    based_on: Option<String>,
    list: Option<usize>,
    level: Option<usize>,
    /// 0 for a heading of the first rank.
    outline: Option<usize>,
}

impl Place {
    fn of(format: Node) -> Self {
        let numbers = child(format, "numPr");
        Self {
            based_on: value_of(format, "pStyle").map(str::to_owned),
            list: numbers.and_then(|numbers| number_of(numbers, "numId")),
            level: numbers.and_then(|numbers| number_of(numbers, "ilvl")),
            outline: number_of(format, "outlineLvl"),
        }
    }
}

#[derive(Clone, Default)]
struct Level {
    start: usize,
    /// Such as `decimal` or `chineseCounting`.
    style: String,
    /// Such as `第%1条`, where `%1` is the count at the first level.
    pattern: String,
    /// All levels are shown in digits: 1.1 below Article I.
    all_digits: bool,
}

#[derive(Default)]
struct List {
    /// Lists of one definition count on from each other.
    definition: usize,
    levels: [Level; LEVELS],
    /// The levels that start again when this list is first used.
    restarts: Vec<usize>,
}

#[derive(Default)]
pub struct Numbering {
    styles: HashMap<String, Place>,
    lists: HashMap<usize, List>,
    /// By definition, the last number given at each level.
    counts: HashMap<usize, [Option<usize>; LEVELS]>,
}

impl Numbering {
    pub fn new(styles_xml: Option<&str>, lists_xml: Option<&str>) -> Result<Self> {
        let mut numbering = Self::default();
        if let Some(xml) = styles_xml {
            numbering.read_styles(roxmltree::Document::parse(xml)?.root_element());
        }
        if let Some(xml) = lists_xml {
            numbering.read_lists(roxmltree::Document::parse(xml)?.root_element());
        }
        Ok(numbering)
    }

    fn read_styles(&mut self, root: Node) {
        for style in root.children() {
            let Some(id) = attribute(style, "styleId") else {
                continue;
            };
            let mut place = child(style, "pPr").map(Place::of).unwrap_or_default();
            place.based_on = value_of(style, "basedOn").map(str::to_owned);
            self.styles.insert(id.to_owned(), place);
        }
    }

    fn read_lists(&mut self, root: Node) {
        let id_of = |node: Node, name: &str| attribute(node, name)?.parse::<usize>().ok();
        let mut definitions = HashMap::new();
        for node in root.children() {
            if let Some(id) = id_of(node, "abstractNumId") {
                definitions.insert(id, node);
            }
        }
        for node in root.children() {
            let Some((id, definition)) = id_of(node, "numId").zip(number_of(node, "abstractNumId"))
            else {
                continue;
            };
            let mut list = List {
                definition,
                ..List::default()
            };
            // The list's own levels come last, and override its definition's.
            let shared = definitions
                .get(&definition)
                .into_iter()
                .flat_map(Node::children);
            for part in shared.chain(node.descendants()) {
                let Some(index) = id_of(part, "ilvl").filter(|index| *index < LEVELS) else {
                    continue;
                };
                if part.tag_name().name() == "lvl" {
                    list.levels[index] = Level {
                        start: number_of(part, "start").unwrap_or(0),
                        style: value_of(part, "numFmt").unwrap_or("decimal").to_owned(),
                        pattern: value_of(part, "lvlText").unwrap_or_default().to_owned(),
                        all_digits: child(part, "isLgl").is_some(),
                    };
                } else if let Some(start) = number_of(part, "startOverride") {
                    list.levels[index].start = start;
                    list.restarts.push(index);
                }
            }
            self.lists.insert(id, list);
        }
    }

    /// What goes before the next paragraph, whose `pPr` is `format`.
    pub fn prefix(&mut self, format: Option<Node>) -> String {
        let mut place = format.map(Place::of).unwrap_or_default();
        // Bounded, because styles may be based on each other in a circle.
        for _ in 0..20 {
            let Some(style) = place.based_on.and_then(|id| self.styles.get(&id)) else {
                break;
            };
            place = Place {
                based_on: style.based_on.clone(),
                list: place.list.or(style.list),
                level: place.level.or(style.level),
                outline: place.outline.or(style.outline),
            };
        }
        let mut prefix = match place.outline {
            Some(rank @ 0..6) => "#".repeat(rank + 1) + " ",
            _ => String::new(),
        };
        let level = place.level.unwrap_or(0).min(LEVELS - 1);
        if let Some(label) = place.list.and_then(|list| self.next_label(list, level))
            && !label.is_empty()
        {
            if prefix.is_empty() {
                prefix = "  ".repeat(level);
            }
            prefix = format!("{prefix}{label} ");
        }
        prefix
    }

    fn next_label(&mut self, list: usize, level: usize) -> Option<String> {
        let list = self.lists.get_mut(&list)?;
        let counts = self.counts.entry(list.definition).or_default();
        for restarted in list.restarts.drain(..) {
            counts[restarted] = None;
        }
        let own = &list.levels[level];
        counts[level] = Some(counts[level].map_or(own.start, |last| last.saturating_add(1)));
        counts[level + 1..].fill(None);
        if own.style == "bullet" {
            return Some("-".to_owned());
        }
        let mut label = own.pattern.clone();
        for (index, above) in list.levels[..=level].iter().enumerate() {
            let count = *counts[index].get_or_insert(above.start);
            let style = if own.all_digits {
                "decimal"
            } else {
                &above.style
            };
            label = label.replace(&format!("%{}", index + 1), &numeral(count, style));
        }
        Some(label)
    }
}

fn numeral(number: usize, style: &str) -> String {
    let nth = |all: &str| all.chars().nth(number.wrapping_sub(1)).map(String::from);
    let special = match style {
        "none" => Some(String::new()),
        "decimalZero" => Some(format!("{number:02}")),
        "lowerLetter" => nth("abcdefghijklmnopqrstuvwxyz"),
        "upperLetter" => nth("ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
        "lowerRoman" => roman(number).map(|numeral| numeral.to_lowercase()),
        "upperRoman" => roman(number),
        "ideographTraditional" => nth("甲乙丙丁戊己庚辛壬癸"),
        _ if style.starts_with("decimalEnclosedCircle") => nth("①②③④⑤⑥⑦⑧⑨⑩"),
        _ if style.contains("Counting") => chinese(number),
        _ => None,
    };
    special.unwrap_or_else(|| number.to_string())
}

fn roman(number: usize) -> Option<String> {
    let tens = ["", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX", "XC"];
    let ones = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"];
    Some(format!("{}{}", tens.get(number / 10)?, ones[number % 10]))
}

fn chinese(number: usize) -> Option<String> {
    let digits = ["", "一", "二", "三", "四", "五", "六", "七", "八", "九"];
    let ones = digits[number % 10];
    match number {
        1..10 => Some(ones.to_owned()),
        10..20 => Some(format!("十{ones}")),
        20..100 => Some(format!("{}十{ones}", digits[number / 10])),
        _ => None,
    }
}
