//! Renders Markdown as it streams. A line is final once it has ended, and a table or a formula once its last line
//! has. Until then [`Renderer::preview`] shows how it looks so far.

mod inline;
mod latex;
mod symbols;
pub mod syntax;

use super::style::{self, Paint};
use super::wrap::{self, Span, visible_width};
use super::{highlight, table};
use crate::util::text;
use syntax::Fence;

/// A preview shows only the end of a long line or table, so that drawing it takes the same time however long that gets.
const PREVIEW_BYTES: usize = 4_000;
const PREVIEW_ROWS: usize = 12;
/// A formula that is still open after this many lines, or at a blank one, was not one.
const LONGEST_FORMULA: usize = 60;

pub struct Renderer {
    paint: Paint,
    /// A change counts from the next line on.
    pub width: usize,
    /// The line that has not ended yet.
    line: String,
    block: Block,
}

/// What the lines so far have begun.
#[derive(Clone, Default)]
enum Block {
    #[default]
    Prose,
    Code(Fence),
    /// The lines of a formula, from the one that opened it.
    Formula {
        closer: &'static str,
        lines: Vec<String>,
    },
    /// A line with a `|`. It heads a table if a rule follows.
    MaybeHeader(String),
    /// The header, the rule and the rows.
    Table(Vec<String>),
}

impl Renderer {
    pub fn new(paint: Paint, width: usize) -> Self {
        Self {
            paint,
            width,
            line: String::new(),
            block: Block::Prose,
        }
    }

    /// The lines that `piece` makes final.
    pub fn push(&mut self, piece: &str) -> String {
        let mut out = String::new();
        for part in text::printable(&piece.replace('\r', "")).split_inclusive('\n') {
            self.line.push_str(part.trim_end_matches('\n'));
            if part.ends_with('\n') {
                self.end_line(&mut out);
            }
        }
        out
    }

    /// All that is left.
    pub fn finish(&mut self) -> String {
        let mut out = String::new();
        if !self.line.is_empty() {
            self.end_line(&mut out);
        }
        self.end_block(&mut out);
        out
    }

    /// What is not final yet, as it would look if the text ended here.
    pub fn preview(&self) -> String {
        let block = match &self.block {
            Block::Table(lines) if lines.len() > 2 + PREVIEW_ROWS => {
                Block::Table([&lines[..2], &lines[lines.len() - PREVIEW_ROWS..]].concat())
            }
            block => block.clone(),
        };
        let mut copy = Self {
            line: text::tail(&self.line, PREVIEW_BYTES).to_owned(),
            block,
            ..*self
        };
        copy.finish()
    }

    fn end_line(&mut self, out: &mut String) {
        let line = std::mem::take(&mut self.line);
        match &mut self.block {
            Block::Code(fence) if fence.is_closed_by(&line) => {
                *out += &self.paint.apply(style::DIM, &line);
                out.push('\n');
                self.block = Block::Prose;
            }
            Block::Code(fence) => {
                *out += &highlight::line(&line, &fence.language, self.paint);
                out.push('\n');
            }
            Block::Formula { closer, lines } if line.contains(*closer) => {
                lines.push(line);
                let whole = lines.join(" ");
                self.block = Block::Prose;
                self.prose(&whole, out);
            }
            Block::Formula { lines, .. }
                if lines.len() < LONGEST_FORMULA && !line.trim().is_empty() =>
            {
                lines.push(line)
            }
            Block::MaybeHeader(header) if syntax::is_table_rule(&line) => {
                self.block = Block::Table(vec![std::mem::take(header), line]);
            }
            Block::Table(lines) if line.contains('|') => lines.push(line),
            _ => {
                self.end_block(out);
                self.begin_block(line, out);
            }
        }
    }

    fn begin_block(&mut self, line: String, out: &mut String) {
        if let Some(fence) = Fence::opened_by(&line) {
            *out += &self.paint.apply(style::DIM, &line);
            out.push('\n');
            self.block = Block::Code(fence);
        } else if let Some(closer) = syntax::open_formula(&line) {
            let lines = vec![line];
            self.block = Block::Formula { closer, lines };
        } else if line.contains('|') && !line.trim_start().starts_with('>') {
            self.block = Block::MaybeHeader(line);
        } else {
            self.prose(&line, out);
        }
    }

    fn end_block(&mut self, out: &mut String) {
        match std::mem::take(&mut self.block) {
            Block::Prose | Block::Code(_) => {}
            Block::MaybeHeader(line) => self.prose(&line, out),
            Block::Formula { lines, .. } => {
                for line in lines {
                    self.prose(&line, out);
                }
            }
            Block::Table(lines) => self.table(&lines, out),
        }
    }

    fn prose(&self, line: &str, out: &mut String) {
        if matches!(line.trim(), "---" | "***" | "___") {
            let rule = "─".repeat(self.width.min(40));
            *out += &self.paint.apply(style::DIM, &rule);
            out.push('\n');
            return;
        }
        let (margins, mut words) = self.margins(line);
        let mut base = style::PLAIN;
        // Without styles, the marks are all that tells a heading from the text around it.
        if let Some(heading) = syntax::heading(words)
            && self.paint.is_on()
        {
            base = style::ACCENT.bold();
            words = heading;
        }
        let spans = inline::spans(words, base, self.paint);
        for (index, row) in wrap::rows(&spans, self.width - margins.width, self.paint)
            .iter()
            .enumerate()
        {
            *out += if index == 0 {
                &margins.first
            } else {
                &margins.later
            };
            *out += row;
            out.push('\n');
        }
    }

    /// Turns the indentation, quote marks and list marks that begin `line` into margins. Also gives the rest of it.
    fn margins<'a>(&self, line: &'a str) -> (Margins, &'a str) {
        let mut rest = line.trim_start();
        let indent = (line.len() - rest.len()).min(self.width / 2);
        let mut margins = Margins {
            first: " ".repeat(indent),
            later: " ".repeat(indent),
            width: indent,
        };
        while margins.width <= self.width / 2 {
            if let Some(quoted) = syntax::after_quote_mark(rest) {
                let bar = self.paint.apply(style::DIM, "│ ");
                margins.first += &bar;
                margins.later += &bar;
                rest = quoted;
            } else if let Some((mark, item)) = syntax::list_item(rest) {
                margins.first += &format!("{mark} ");
                margins.later += &" ".repeat(visible_width(mark) + 1);
                rest = item;
            } else {
                break;
            }
            margins.width = visible_width(&margins.first).min(self.width - 1);
        }
        (margins, rest)
    }

    fn table(&self, lines: &[String], out: &mut String) {
        let mut right_aligned = Vec::new();
        for cell in syntax::cells(&lines[1]) {
            right_aligned.push(cell.ends_with(':') && !cell.starts_with(':'));
        }
        let mut rows = vec![self.row(&lines[0], style::BOLD)];
        for line in &lines[2..] {
            rows.push(self.row(line, style::PLAIN));
        }
        *out += &table::ruled(&rows, &right_aligned, self.paint, self.width);
    }

    fn row(&self, line: &str, base: anstyle::Style) -> Vec<Vec<Span>> {
        syntax::cells(line)
            .iter()
            .map(|cell| inline::spans(&cell.replace("<br>", " "), base, self.paint))
            .collect()
    }
}

/// What stands before the first row of a line, and before the rows that it wraps to.
struct Margins {
    first: String,
    later: String,
    width: usize,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rendered(markdown: &str, width: usize) -> String {
        let mut renderer = Renderer::new(Paint::ON, width);
        wrap::unstyled(&(renderer.push(markdown) + &renderer.finish()))
    }

    const SAMPLE: &str = r"# 退款 *policy*

**注意：**这是 _emphasis_, __two words__, ~~gone~~ and `a*b`; see [the docs](https://example.com/a_b).

> A quote that is long enough to be wrapped once.
> > A nested one
> > - with a list

1. First
   - inner item that is long enough to be wrapped too

名称 | 数量 | note
--- | ---: | ---
苹果 | 3 | `a | b`
pear | 120 | \(x^2\)

| region | first quarter | second quarter | third quarter | fourth quarter | whole year |
|-|-|-|-|-|-|
| north | 1,200,000 | 1,300,000 | 1,400,000 | 1,500,000 | 5,400,000 |

所以 \( 123 \times 456 = \boxed{56088} \)，且 $a_1 \le \pi r^2$。

$$
x = \frac{-b \pm \sqrt{b^2 - 4ac}}{2a}
$$

\[
\begin{aligned}
f(x) &= \sum_{i=1}^{n} x_i \\
&\approx 0.5
\end{aligned}
\]

```sh
echo **x** $a^2$
```
---
";

    #[test]
    fn a_sample_of_everything() {
        insta::assert_snapshot!("at_80_columns", rendered(SAMPLE, 80));
        insta::assert_snapshot!("at_40_columns", rendered(SAMPLE, 40));
    }

    #[test]
    fn ordinary_text_is_not_taken_for_marks() {
        for text in [
            "x**2+y**2, w*h+a*b, a/** b/**, f(*a, **k), a[0](x), 单价*数量+运费*件数, N(*), S(*)",
            "snake_case_name, __init__.py, _private and _other, 销售_2026_汇总.csv, a _ b _ c",
            "It costs $5 or $10, that is 5$ or 10$; from $1,200-$1,500. 原价$5，现价$4。",
            "echo $HOME/$USER $a_b,$c_d ${x}_${y} $(pwd)/$(id) and $$ is the pid, as is $$",
            r"C:\Users\me\_old, \d+\.rs, \n, cat a | grep b, >= 5, #hashtag, ~/a ~/b",
            r"sed 's/\(a\)\(b\)/\2\1/'",
        ] {
            assert_eq!(rendered(text, 200), format!("{text}\n"));
        }
    }

    #[test]
    fn a_table_is_previewed_while_it_is_written() {
        let mut renderer = Renderer::new(Paint::OFF, 40);
        assert_eq!(renderer.push("| a | b |\n|-|-|\n| 1 | 2"), "");
        assert_eq!(renderer.preview(), "a │ b\n──┼──\n1 │ 2\n");
    }

    const PARTS: &[&str] = &[
        "**",
        "注意：",
        "word ",
        "`",
        "\n",
        "- ",
        "# ",
        "[x](y)",
        "> ",
        "|",
        "|-|-:|\n",
        "```",
        "*",
        "_",
        "~~",
        "[",
        "\\",
        "\x1b",
        "$",
        "$$",
        "\\(",
        "\\)",
        "\\[",
        "\\]",
        "\\frac",
        "{",
        "}",
        "^",
        "\\begin{cases}",
        "\\sqrt[",
        "12345. ",
        "\t",
    ];

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn the_result_does_not_depend_on_how_the_text_is_split(
            parts in prop::collection::vec(prop::sample::select(PARTS), 0..30),
            width in 10..50_usize,
        ) {
            let mut renderer = Renderer::new(Paint::ON, width);
            let mut in_pieces = String::new();
            for part in &parts {
                in_pieces += &renderer.push(part);
                renderer.preview();
            }
            in_pieces += &renderer.finish();
            prop_assert_eq!(wrap::unstyled(&in_pieces), rendered(&parts.concat(), width));
        }
    }
}
