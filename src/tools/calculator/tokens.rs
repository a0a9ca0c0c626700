//! Splits an expression into numbers, dates, words and signs. Any other character is refused.

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Date;

use super::number::Number;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Number(Number),
    /// Digits with commas, such as `1,200`. Among a function's arguments they could also be several numbers.
    Grouped {
        whole: Number,
        text: String,
    },
    Date(Date),
    Word(String),
    Sign(&'static str),
}

/// Each way to write a sign, and the sign. A longer spelling comes before its own beginning.
const SIGNS: &[(&str, &str)] = &[
    ("**", "^"),
    ("//", "//"),
    ("->", "->"),
    ("+", "+"),
    ("-", "-"),
    ("−", "-"),
    ("–", "-"),
    ("*", "*"),
    ("×", "*"),
    ("·", "*"),
    ("∗", "*"),
    ("/", "/"),
    ("÷", "/"),
    ("^", "^"),
    ("²", "²"),
    ("³", "³"),
    ("√", "√"),
    ("%", "%"),
    ("!", "!"),
    (",", ","),
    ("(", "("),
    (")", ")"),
    ("[", "["),
    ("]", "]"),
];

/// The words that multiply the number before them, as powers of ten. They may be combined in this order.
const MULTIPLIERS: [(&str, i32); 8] = [
    ("百", 2),
    ("千", 3),
    ("万", 4),
    ("亿", 8),
    ("thousand", 3),
    ("million", 6),
    ("billion", 9),
    ("trillion", 12),
];
pub const BASES: [(&str, &str, u32); 3] =
    [("hex", "0x", 16), ("octal", "0o", 8), ("binary", "0b", 2)];

pub fn split(expression: &str) -> Result<Vec<Token>> {
    let narrow: String = expression.chars().map(from_full_width).collect();
    let narrow = narrow.replace('℃', "°C").replace('℉', "°F");
    let mut reader = Reader {
        rest: narrow.trim(),
    };
    let mut tokens = Vec::new();
    while !reader.rest.is_empty() {
        tokens.push(reader.token()?);
        reader.rest = reader.rest.trim_start();
    }
    Ok(tokens)
}

/// A Chinese keyboard gives `（１＋２）` for `(1+2)`.
fn from_full_width(c: char) -> char {
    match c {
        '！'..='～' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        _ => c,
    }
}

fn leading_digits(text: &str) -> &str {
    let count = text.bytes().take_while(u8::is_ascii_digit).count();
    &text[..count]
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn skip(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    fn token(&mut self) -> Result<Token> {
        if let Some(date) = self.date()? {
            return Ok(Token::Date(date));
        }
        for (spelling, sign) in SIGNS {
            if self.skip(spelling) {
                return Ok(Token::Sign(sign));
            }
        }
        let first = self.rest.chars().next().unwrap_or_default();
        if first.is_ascii_digit() || first == '.' {
            return self.number();
        }
        ensure!(
            first.is_alphabetic() || first == '°',
            "`{first}` has no meaning here; write one plain expression, such as 2*(3+4)"
        );
        Ok(Token::Word(self.word()))
    }

    fn word(&mut self) -> String {
        // As Python and JavaScript spell their functions.
        if !self.skip("math.") {
            self.skip("Math.");
        }
        let mut word = self
            .take_while(|c| c.is_alphabetic() || c == '°' || c == '_')
            .to_owned();
        if word == "log" {
            word += self.digits();
        }
        word
    }

    /// `2027-01-04` or `2027/1/4`, perhaps in quotes or after `@`. Read as arithmetic, it would be 2022.
    fn date(&mut self) -> Result<Option<Date>> {
        let mut ahead = Reader {
            rest: self.rest.trim_start_matches(['@', '"', '\'']),
        };
        let year = ahead.digits();
        let separator = if ahead.rest.starts_with('/') {
            "/"
        } else {
            "-"
        };
        let mut parts = Vec::new();
        while parts.len() < 2 && ahead.skip(separator) {
            parts.push(ahead.digits());
        }
        let [month, day] = parts[..] else {
            return Ok(None);
        };
        let (Ok(year @ 1000..=2999), Ok(month @ 1..=12), Ok(day @ 1..=31)) =
            (year.parse(), month.parse(), day.parse())
        else {
            return Ok(None);
        };
        // `1200/12/2` and `1000-5-3` are arithmetic.
        let is_iso = separator == "-" && parts.iter().all(|part| part.len() == 2);
        let is_likely = is_iso || (1900..2100).contains(&year);
        if !is_likely || ahead.rest.starts_with('.') {
            return Ok(None);
        }
        self.rest = ahead.rest.trim_start_matches(['"', '\'']);
        let date = Date::new(year, month, day)
            .ok()
            .with_context(|| format!("there is no day {year}-{month:02}-{day:02}"))?;
        Ok(Some(date))
    }

    fn number(&mut self) -> Result<Token> {
        for (_, prefix, radix) in BASES {
            let has_digit = |digits: &str| digits.starts_with(|c: char| c.is_digit(radix));
            if self.rest.strip_prefix(prefix).is_some_and(has_digit) {
                self.skip(prefix);
                let digits = self.take_while(|c| c.is_digit(radix));
                return Ok(Token::Number(Number::from_digits(digits, radix, 0)?));
            }
        }
        let start = self.rest;
        let mut digits = self.digits().to_owned();
        let may_have_groups = (1..=3).contains(&digits.len()) && !digits.starts_with('0');
        while may_have_groups
            && self.rest.starts_with(',')
            && leading_digits(&self.rest[1..]).len() == 3
        {
            self.skip(",");
            digits += self.digits();
        }
        let mut exponent = 0;
        if self.skip(".") {
            let decimals = self.digits();
            digits += decimals;
            exponent -= decimals.len() as i32;
        }
        ensure!(!digits.is_empty(), "a point needs digits beside it");
        exponent += self.exponent()?;
        exponent += self.multipliers()?;

        let number = Number::from_digits(&digits, 10, exponent)?;
        let text = &start[..start.len() - self.rest.len()];
        if text.contains(',') {
            return Ok(Token::Grouped {
                whole: number,
                text: text.to_owned(),
            });
        }
        Ok(Token::Number(number))
    }

    /// The 3 of `1e3`, or 0.
    fn exponent(&mut self) -> Result<i32> {
        let Some(signed) = self.rest.strip_prefix(['e', 'E']) else {
            return Ok(0);
        };
        let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        if leading_digits(unsigned).is_empty() {
            return Ok(0);
        }
        self.rest = unsigned;
        let Ok(size) = self.digits().parse::<i16>() else {
            bail!("the number is too large to work out");
        };
        let sign = if signed.starts_with('-') { -1 } else { 1 };
        Ok(sign * i32::from(size))
    }

    /// The power of ten that `万` or `万亿` stands for, or 0.
    fn multipliers(&mut self) -> Result<i32> {
        let mut exponent = 0;
        for (word, power) in MULTIPLIERS {
            let Some(rest) = self.rest.trim_start().strip_prefix(word) else {
                continue;
            };
            // 1万5 is 15,000, but 1万05 is 10,005.
            ensure!(
                leading_digits(rest).is_empty(),
                "write a number such as 1万5 in figures, or as 1.5万"
            );
            self.rest = rest;
            exponent += power;
        }
        Ok(exponent)
    }
}
