//! Everyday LaTeX as one line of plain text: `\frac{a+b}{2} \le x^2` is `(a+b)/2 ≤ x²`.
//! Brackets are added wherever the meaning needs them, and a command that is not known stays as it was written.

use super::symbols;

/// Deeper groups are left as they are, so that no formula can overflow the stack.
const DEEPEST: usize = 24;

pub fn to_text(source: &str) -> String {
    let text = convert(source, 0);
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether `source` has something like `\times`. One letter is not enough: `\n` and `\d` are no LaTeX.
pub fn has_command(source: &str) -> bool {
    source
        .split('\\')
        .skip(1)
        .any(|after| after.chars().take_while(char::is_ascii_alphabetic).count() >= 2)
}

fn convert(source: &str, depth: usize) -> String {
    if depth > DEEPEST {
        return source.to_owned();
    }
    let mut reader = Reader {
        rest: source,
        depth,
        in_matrix: false,
        out: String::new(),
    };
    while !reader.rest.is_empty() {
        reader.convert_next();
    }
    reader.out
}

struct Reader<'a> {
    rest: &'a str,
    depth: usize,
    /// There `&` divides cells. Elsewhere it only aligns.
    in_matrix: bool,
    out: String,
}

impl<'a> Reader<'a> {
    fn convert_next(&mut self) {
        let token = self.token();
        let text = match token {
            "^" => self.script('^', symbols::superscript),
            "_" => self.script('_', symbols::subscript),
            "&" if self.in_matrix => self.separator(", "),
            "&" | "~" => " ".to_owned(),
            _ => match token.strip_prefix('\\') {
                Some(name) => self.command(name),
                None => self.converted(token),
            },
        };
        self.out += &text;
    }

    /// Takes a command, a group with its braces, or one character.
    fn token(&mut self) -> &'a str {
        let mut chars = self.rest.chars();
        let length = match chars.next() {
            None => 0,
            Some('{') => group_length(self.rest),
            Some('\\') => {
                let letters = chars.clone().take_while(char::is_ascii_alphabetic).count();
                1 + letters.max(chars.next().map_or(0, char::len_utf8))
            }
            Some(c) => c.len_utf8(),
        };
        let (token, rest) = self.rest.split_at(length);
        self.rest = rest;
        token
    }

    fn converted(&self, token: &str) -> String {
        if let Some(inside) = token.strip_prefix('{') {
            convert(inside.strip_suffix('}').unwrap_or(inside), self.depth + 1)
        } else if token.starts_with('\\') {
            convert(token, self.depth + 1)
        } else {
            token.to_owned()
        }
    }

    fn raw_argument(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        self.token()
    }

    fn argument(&mut self) -> String {
        let token = self.raw_argument();
        self.converted(token).trim().to_owned()
    }

    /// What stands in square brackets next, if anything does.
    fn option(&mut self) -> Option<String> {
        let (inside, rest) = self.rest.strip_prefix('[')?.split_once(']')?;
        self.rest = rest;
        Some(convert(inside, self.depth + 1))
    }

    fn separator(&mut self, separator: &str) -> String {
        self.out
            .truncate(self.out.trim_end_matches([' ', ',']).len());
        separator.to_owned()
    }

    fn command(&mut self, name: &str) -> String {
        if let Some(symbol) = symbols::symbol(name) {
            return symbol.to_owned();
        }
        if symbols::is_function(name) {
            return self.function(name);
        }
        if let Some(accent) = symbols::accent(name) {
            return self.argument().chars().flat_map(|c| [c, accent]).collect();
        }
        match name {
            "frac" | "dfrac" | "tfrac" | "cfrac" => self.fraction(),
            "sqrt" => self.root(),
            "binom" | "dbinom" => format!("C({}, {})", self.argument(), self.argument()),
            "pmod" => format!(" (mod {})", self.argument()),
            "tag" => format!(" ({})", self.argument()),
            "mathbb" => self
                .argument()
                .chars()
                .map(symbols::double_struck)
                .collect(),
            "text" | "textbf" | "textit" | "textrm" | "texttt" | "mbox" => {
                let words = self.raw_argument();
                self.converted(words)
            }
            "boxed" | "mathrm" | "mathbf" | "mathit" | "mathcal" | "mathsf" | "boldsymbol"
            | "bm" | "operatorname" | "underline" => self.argument(),
            "left" | "right" | "big" | "Big" | "bigl" | "bigr" | "Bigl" | "Bigr" | "bigg" => {
                // A dot stands for no bracket.
                self.rest = self.rest.strip_prefix('.').unwrap_or(self.rest);
                String::new()
            }
            "begin" | "end" => self.environment(name == "begin"),
            "\\" => {
                self.option();
                // A row that begins with its sign goes on with the one before.
                let goes_on = self.rest.trim_start().starts_with('&');
                self.separator(if goes_on { " " } else { "; " })
            }
            _ => self.unknown(name),
        }
    }

    fn unknown(&mut self, name: &str) -> String {
        let mut written = format!("\\{name}");
        while self.rest.starts_with('{') {
            written += self.token();
        }
        written
    }

    /// `sin`, `log` and the like are kept apart from the letters around them.
    fn function(&self, name: &str) -> String {
        let before = if self.out.ends_with(char::is_alphanumeric) {
            " "
        } else {
            ""
        };
        let has_bracket = self.rest.starts_with(['(', '_', '^']) || self.rest.starts_with("\\left");
        let after = if has_bracket { "" } else { " " };
        format!("{before}{name}{after}")
    }

    fn fraction(&mut self) -> String {
        let above = bracketed(&self.argument());
        let below = bracketed(&self.argument());
        let fraction = format!("{above}/{below}");
        let before = self.out.trim_end();
        let next = self.rest.trim_start();
        // Two and a half is not 21/2.
        let is_mixed_number = before.ends_with(|c: char| c.is_ascii_digit())
            && fraction.chars().all(|c| c.is_ascii_digit() || c == '/');
        if is_mixed_number {
            return format!(" {fraction}");
        }
        // Without brackets, a neighbour would seem to belong above or below the line.
        let follows_factor = before.ends_with(|c: char| is_operand(c) || "/÷)".contains(c));
        let precedes_factor = next
            .starts_with(|c: char| c.is_ascii_alphanumeric() || "(^".contains(c))
            || symbols::begins_with_operand(next);
        if follows_factor || precedes_factor {
            format!("({fraction})")
        } else {
            fraction
        }
    }

    fn root(&mut self) -> String {
        let sign = match self.option().as_deref() {
            None | Some("2") => "√".to_owned(),
            Some("3") => "∛".to_owned(),
            Some(degree) => match degree.chars().map(symbols::superscript).collect() {
                Some::<String>(raised) => format!(" {raised}√"),
                None => format!(" root({degree}) of "),
            },
        };
        let radicand = bracketed(&self.argument());
        // The root of 2, times x, is not the root of 2x.
        let gap = if self.rest.starts_with(is_operand) {
            " "
        } else {
            ""
        };
        format!("{sign}{radicand}{gap}")
    }

    fn script(&mut self, mark: char, small: fn(char) -> Option<char>) -> String {
        let argument = self.argument();
        let letters = argument.chars().filter(|c| *c != ' ');
        if let Some(text) = letters.map(small).collect::<Option<String>>() {
            return text;
        }
        let gap = if self.rest.starts_with(is_operand) {
            " "
        } else {
            ""
        };
        let is_word = mark == '_' && argument.chars().all(char::is_alphabetic);
        let argument = if is_word {
            argument
        } else {
            bracketed(&argument)
        };
        format!("{mark}{argument}{gap}")
    }

    fn environment(&mut self, begins: bool) -> String {
        let name = self.argument();
        let (opening, closing) = match name.as_str() {
            "cases" => ("{", "}"),
            "pmatrix" => ("(", ")"),
            "bmatrix" => ("[", "]"),
            "vmatrix" => ("|", "|"),
            _ => ("", ""),
        };
        self.in_matrix = begins && (name.ends_with("matrix") || name == "cases" || name == "array");
        if !begins {
            self.out
                .truncate(self.out.trim_end_matches([' ', ';']).len());
            return closing.to_owned();
        }
        if name == "array" {
            self.raw_argument(); // how its columns are aligned
        }
        self.rest = self.rest.trim_start();
        opening.to_owned()
    }
}

fn is_operand(c: char) -> bool {
    c.is_alphanumeric() && !crate::util::text::is_cjk(c)
}

/// `text` in brackets, unless it is one number, one letter with its scripts, or a Chinese word.
fn bracketed(text: &str) -> String {
    let is_number = text.chars().all(|c| c.is_ascii_digit() || c == '.');
    let is_one_symbol = text.chars().filter(|c| !symbols::is_script(*c)).count() == 1;
    let is_word = text.chars().all(crate::util::text::is_cjk);
    if is_number || is_one_symbol || is_word {
        text.to_owned()
    } else {
        format!("({text})")
    }
}

/// The length of the group that `text` begins with. One that is never closed takes all of it.
fn group_length(text: &str) -> usize {
    let mut depth = 0;
    let mut is_escaped = false;
    for (at, c) in text.char_indices() {
        match c {
            '{' if !is_escaped => depth += 1,
            '}' if !is_escaped => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return at + 1;
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::to_text;

    #[test]
    fn everyday_formulas_keep_their_meaning() {
        for (source, text) in [
            (r"123 \times 456 = \boxed{56{,}088}", "123 × 456 = 56,088"),
            (r"\frac{a+b}{2c} \approx \frac12", "(a+b)/(2c) ≈ 1/2"),
            (r"\frac{1}{2}mv^2", "(1/2)mv²"),
            (r"\frac{4}{3}\pi r^3", "(4/3)π r³"),
            (r"2\frac{1}{2} \div \frac{3}{4}", "2 1/2 ÷ (3/4)"),
            (r"\frac{\frac{1}{2}}{3}", "(1/2)/3"),
            (
                r"\frac{\text{利润}}{\text{成本}} \times 100\%",
                "利润/成本 × 100%",
            ),
            (r"\sqrt{2}x + \sqrt[3]{x+1}", "√2 x + ∛(x+1)"),
            (
                r"10^{-3} + e^{i\pi} + 90^\circ + x_{max}",
                "10⁻³ + e^(iπ) + 90° + xₘₐₓ",
            ),
            (
                r"\lim_{x \to 0} \frac{\sin x}{x}",
                "lim_(x → 0) ((sin x)/x)",
            ),
            (
                r"\left( 1 + r \right)^{12}, x \in \mathbb{R}",
                "( 1 + r )¹², x ∈ ℝ",
            ),
            (
                r"\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}",
                "(1, 2; 3, 4)",
            ),
            (r"\unheard{a}{b} \{1\}", r"\unheard{a}{b} {1}"),
        ] {
            assert_eq!(to_text(source), text);
        }
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        assert!(to_text(&("{".repeat(100_000) + "x")).ends_with('x'));
    }
}
