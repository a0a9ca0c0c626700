//! A web page as Markdown, in one pass over its tags.
//!
//! No tree is built. Building one takes quadratic time on deep pages, and walking it needs a limit on depth, past
//! which a page with unclosed tags loses its text. Here an unclosed tag can spoil only the layout.

use std::cell::RefCell;

use html5ever::tendril::StrTendril;
use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{
    BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer,
};

/// Quotes and lists are indented no deeper, so that the text stays in proportion to the page.
const DEEPEST: usize = 6;
/// A cell spans no more columns or rows, for the same reason.
const WIDEST_SPAN: usize = 50;
const BLOCKS: &str = "address article aside caption center dd details div dl dt fieldset figcaption figure footer \
    form header legend main nav option section summary title";

pub fn as_markdown(page: &str) -> String {
    let input = BufferQueue::default();
    input.push_back(StrTendril::from(page));
    let tokenizer = Tokenizer::new(Sink::default(), Default::default());
    let _ = tokenizer.feed(&input);
    tokenizer.end();
    let mut writer = tokenizer.sink.0.take();
    writer.end_link();
    writer.end_row();
    writer.text.trim_end().to_owned()
}

#[derive(Default)]
struct Sink(RefCell<Writer>);

impl TokenSink for Sink {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        let mut writer = self.0.borrow_mut();
        match token {
            Token::CharacterTokens(text) if !writer.in_script => writer.add_text(&text),
            Token::TagToken(tag) if tag.kind == TagKind::EndTag => writer.end(&tag.name),
            // The tokenizer must be told where `<` does not start a tag.
            Token::TagToken(tag) => match &*tag.name {
                "script" | "style" | "iframe" | "noembed" if !tag.self_closing => {
                    writer.in_script = true;
                    return TokenSinkResult::RawData(RawKind::Rawtext);
                }
                _ => writer.start(&tag),
            },
            _ => {}
        }
        TokenSinkResult::Continue
    }
}

#[derive(Default)]
struct Table {
    rows: usize,
    /// The cells of the present row so far.
    columns: usize,
    /// For each column, how many more rows a cell above still covers.
    covered: Vec<usize>,
    /// The columns that the open cell covers after its first.
    extra_columns: usize,
}

#[derive(Default)]
struct Writer {
    text: String,
    /// Line breaks that are owed before the next word. They wait, so that empty elements leave no gaps.
    breaks: usize,
    space: bool,
    /// What goes just before the next word, such as a list's `- `.
    marker: String,
    in_script: bool,
    preformatted: bool,
    quotes: usize,
    /// For each open list, the next item's number if it has numbers.
    lists: Vec<Option<usize>>,
    tables: Vec<Table>,
    /// The open link's target, and whether its `[` has been written.
    link: Option<(String, bool)>,
}

fn attribute<'a>(tag: &'a Tag, name: &str) -> Option<&'a str> {
    let found = tag.attrs.iter().find(|found| &*found.name.local == name);
    found.map(|found| found.value.trim())
}

fn number(tag: &Tag, name: &str) -> Option<usize> {
    attribute(tag, name)?.parse().ok()
}

impl Writer {
    fn start(&mut self, tag: &Tag) {
        match &*tag.name {
            name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") => {
                self.break_lines(2);
                self.marker = "#".repeat(name[1..].parse().unwrap_or(1)) + " ";
            }
            "p" | "hr" => self.break_lines(2),
            "br" if self.preformatted => self.add_text("\n"),
            "br" => self.break_lines(1),
            "blockquote" => {
                self.break_lines(2);
                self.quotes += 1;
            }
            "ul" | "menu" => self.lists.push(None),
            "ol" => self.lists.push(Some(number(tag, "start").unwrap_or(1))),
            "li" => self.start_item(),
            "pre" if !self.preformatted && !self.in_cell() => {
                self.break_lines(2);
                self.add_word("```\n");
                self.preformatted = true;
            }
            "code" if !self.preformatted => self.add_word("`"),
            // Without these, an old price would pass for the new one, and 10² for 102.
            "del" | "s" | "strike" => self.add_word("~~"),
            "sup" if self.text.ends_with(|c: char| c.is_ascii_digit()) => self.add_word("^"),
            "a" => self.start_link(tag),
            "img" => {
                let description = attribute(tag, "alt").unwrap_or_default();
                if !description.is_empty() {
                    self.add_text(&format!("(picture: {description})"));
                }
            }
            "table" => {
                self.end_row();
                self.break_lines(2);
                self.tables.push(Table::default());
            }
            "tr" => self.end_row(),
            "td" | "th" => self.start_cell(tag),
            name => self.separate_if_block(name),
        }
    }

    fn end(&mut self, name: &str) {
        self.in_script = false;
        match name {
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "p" | "li" => {
                self.marker.clear();
                self.break_lines(if name == "li" { 1 } else { 2 });
            }
            "blockquote" => {
                self.quotes = self.quotes.saturating_sub(1);
                self.break_lines(2);
            }
            "ul" | "ol" | "menu" => {
                self.lists.pop();
                self.break_lines(if self.lists.is_empty() { 2 } else { 1 });
            }
            "pre" if self.preformatted => {
                self.preformatted = false;
                if !self.text.ends_with('\n') {
                    self.text.push('\n');
                }
                self.text.push_str("```");
                self.break_lines(2);
            }
            "code" if !self.preformatted => self.text.push('`'),
            "del" | "s" | "strike" => self.text.push_str("~~"),
            "a" => self.end_link(),
            "tr" => self.end_row(),
            "table" => {
                self.end_row();
                self.tables.pop();
                self.break_lines(2);
            }
            name => self.separate_if_block(name),
        }
    }

    fn separate_if_block(&mut self, name: &str) {
        if BLOCKS.split(' ').any(|block| block == name) {
            self.break_lines(1);
        } else if matches!(name, "button" | "label" | "text") {
            self.space = true;
        }
    }

    fn break_lines(&mut self, breaks: usize) {
        if !self.preformatted {
            self.breaks = self.breaks.max(breaks);
        }
    }

    fn add_text(&mut self, text: &str) {
        if self.preformatted {
            self.text.push_str(text);
            return;
        }
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            self.space |= index > 0;
            if !word.is_empty() {
                self.add_word(word);
            }
        }
    }

    /// Writes what is owed before the word, and then the word.
    fn add_word(&mut self, word: &str) {
        let in_cell = self.in_cell();
        if in_cell && self.breaks > 0 && !self.text.ends_with("| ") {
            self.text.push_str("<br>");
        } else if self.breaks > 0 && !in_cell {
            self.start_line();
        } else if self.space && !self.text.is_empty() && !self.text.ends_with([' ', '\n']) {
            self.text.push(' ');
        }
        self.breaks = 0;
        self.space = false;
        self.text.push_str(&std::mem::take(&mut self.marker));
        if let Some((_, opened @ false)) = &mut self.link {
            *opened = true;
            self.text.push('[');
        }
        if in_cell {
            self.text.push_str(&word.replace('|', "\\|"));
        } else {
            self.text.push_str(word);
        }
    }

    fn start_line(&mut self) {
        if !self.text.is_empty() {
            self.text.push_str(&"\n".repeat(self.breaks));
        }
        self.breaks = 0;
        self.text.push_str(&"> ".repeat(self.quotes.min(DEEPEST)));
        let depth = self.lists.len().saturating_sub(1).min(DEEPEST);
        self.text.push_str(&"  ".repeat(depth));
    }

    fn start_item(&mut self) {
        self.break_lines(1);
        self.marker = "- ".to_owned();
        if let Some(Some(number)) = self.lists.last_mut() {
            self.marker = format!("{number}. ");
            *number = number.saturating_add(1);
        }
    }

    fn start_link(&mut self, tag: &Tag) {
        self.end_link();
        let target = attribute(tag, "href").unwrap_or_default();
        let leads_nowhere = ["#", "javascript:", "data:"]
            .iter()
            .any(|start| target.starts_with(start));
        if !target.is_empty() && !leads_nowhere && !self.preformatted {
            self.link = Some((target.replace(' ', "%20"), false));
        }
    }

    fn end_link(&mut self) {
        if let Some((target, true)) = self.link.take() {
            self.text.extend(["](", &target, ")"]);
        }
    }

    fn in_cell(&self) -> bool {
        self.tables.last().is_some_and(|table| table.columns > 0)
    }

    fn start_cell(&mut self, tag: &Tag) {
        self.end_link();
        let Some(mut table) = self.tables.pop() else {
            self.space = true;
            return;
        };
        if table.columns == 0 {
            self.break_lines(1);
            self.start_line();
        }
        self.add_merged_cells(&mut table);
        self.add_cell(&mut table, "");
        let span = |name| number(tag, name).unwrap_or(1).max(1);
        table.extra_columns = span("colspan").min(WIDEST_SPAN) - 1;
        let first = table.columns - 1;
        let end = table.columns + table.extra_columns;
        if span("rowspan") > 1 && end <= WIDEST_SPAN {
            table.covered.resize(table.covered.len().max(end), 0);
            table.covered[first..end].fill(span("rowspan") - 1);
        }
        self.tables.push(table);
    }

    /// Fills the columns that other cells cover, so that the next cell stands under its own header.
    fn add_merged_cells(&mut self, table: &mut Table) {
        for _ in 0..std::mem::take(&mut table.extra_columns) {
            self.add_cell(table, "(merged ←)");
        }
        while let Some(rows @ 1..) = table.covered.get_mut(table.columns) {
            *rows -= 1;
            self.add_cell(table, "(merged ↑)");
        }
    }

    fn add_cell(&mut self, table: &mut Table, content: &str) {
        self.text
            .push_str(if table.columns == 0 { "| " } else { " | " });
        self.text.push_str(content);
        self.breaks = 0;
        self.space = false;
        table.columns += 1;
    }

    fn end_row(&mut self) {
        if !self.in_cell() {
            return;
        }
        self.end_link();
        let mut table = self.tables.pop().unwrap_or_default();
        self.add_merged_cells(&mut table);
        self.text.push_str(" |");
        if table.rows == 0 {
            self.text.push_str("\n|");
            self.text.push_str(&" --- |".repeat(table.columns));
        }
        table.rows += 1;
        table.columns = 0;
        self.tables.push(table);
        self.breaks = 1;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn structure_is_kept_and_scripts_are_not() {
        let page = "<title>T</title><style>p{}</style><script>if (a<b) '<p>no'</script><h2>A &amp; B</h2>\
            <p>See <a href='/x y'>the <b>docs</b></a>, <s>9</s> 10<sup>2</sup><ol start=3><li>one<ul><li>in</ul><li>two</ol>\
            <pre><code>a  b\n c</code></pre><blockquote>said</blockquote>";
        let markdown = "T\n\n## A & B\n\nSee [the docs](/x%20y), ~~9~~ 10^2\n3. one\n  - in\n4. two\n\n\
            ```\na  b\n c\n```\n\n> said";
        assert_eq!(as_markdown(page), markdown);
    }

    #[test]
    fn merged_cells_move_no_other_out_of_its_column() {
        let page = "<table><tr><th>a<th>b<th>c<tr><td rowspan=2>x<td colspan=2><p>y|z<p>w<tr><td><td>v</table>end";
        let markdown = "| a | b | c |\n| --- | --- | --- |\n| x | y\\|z<br>w | (merged ←) |\n| (merged ↑) |  | v |\n\nend";
        assert_eq!(as_markdown(page), markdown);
    }

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn no_tags_lose_a_word(tags in prop::collection::vec("</?(div|p|table|tr|td|td rowspan=3|a href=x|pre|li|ol|h1|svg|select)>", 0..30)) {
            let page: String = tags.iter().map(|tag| format!("{tag}word")).collect();
            prop_assert_eq!(as_markdown(&page).matches("word").count(), tags.len());
        }
    }
}
