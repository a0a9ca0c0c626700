//! The prices and windows of well-known models, from the table in `catalog.txt`. The settings and what a provider
//! itself reports both come before it.

use crate::config::sections::model::Price;

const TABLE: &str = include_str!("catalog.txt");

/// What the table says about one model at one provider.
pub struct Facts {
    pub window: usize,
    /// The most tokens that it writes in one reply.
    pub most_output: Option<u64>,
    pub thinking: Thinking,
    /// Each with the number of input tokens above which it holds, from the lowest.
    prices: Vec<(u64, Price)>,
}

/// How a model is asked to think, on the Messages API.
#[derive(Clone, Copy)]
pub enum Thinking {
    /// With a number of tokens.
    ByBudget,
    /// With a level of effort.
    OnRequest,
    /// The same, but it thinks unasked too.
    Always,
}

impl Facts {
    pub fn price_at(&self, input_tokens: u64) -> Option<Price> {
        let holds = |(above, _): &&(u64, Price)| *above == 0 || input_tokens > *above;
        self.prices.iter().rfind(holds).map(|(_, price)| *price)
    }
}

pub fn find(provider: &str, model: &str) -> Option<Facts> {
    let mut found: Option<Facts> = None;
    for line in TABLE.lines().filter(|line| line.starts_with(provider)) {
        let cells: Vec<&str> = line.split_whitespace().collect();
        let [
            at,
            name,
            window,
            above,
            input,
            cached,
            write,
            output,
            most,
            thinking,
        ] = cells[..]
        else {
            continue;
        };
        if at != provider || !is_version_of(model, name) {
            continue;
        }
        let facts = found.get_or_insert_with(|| Facts {
            window: window.parse().unwrap_or_default(),
            most_output: most.parse().ok(),
            thinking: match thinking {
                "budget" => Thinking::ByBudget,
                "always" => Thinking::Always,
                _ => Thinking::OnRequest,
            },
            prices: Vec::new(),
        });
        if let (Ok(above), Ok(input), Ok(output)) = (above.parse(), input.parse(), output.parse()) {
            let price = Price {
                input,
                cached: cached.parse().ok(),
                cache_write: write.parse().ok(),
                output,
            };
            facts.prices.push((above, price));
        }
    }
    found
}

/// Whether `model` is `name`, or `name` with a date such as `-20251001` or `-2024-08-06`.
fn is_version_of(model: &str, name: &str) -> bool {
    match model.strip_prefix(name) {
        Some("") => true,
        Some(rest) => {
            rest.starts_with("-20")
                && rest
                    .replace('-', "")
                    .parse::<u32>()
                    .is_ok_and(|date| date > 20_000_000)
        }
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::providers;

    #[test]
    fn every_row_is_of_a_preset_and_can_be_read() {
        for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
            let cells: Vec<&str> = line.split_whitespace().collect();
            let provider = providers::named(cells[0]).unwrap();
            let facts = find(provider.name, cells[1]).expect(line);
            let price = facts.price_at(cells[3].parse::<u64>().unwrap() + 1);
            assert!(facts.window > 100_000, "{line}");
            assert_eq!(
                price.map(|price| price.input),
                cells[4].parse().ok(),
                "{line}"
            );
        }
    }

    #[test]
    fn a_dated_name_is_found_but_a_newer_version_is_not() {
        assert!(find("anthropic", "claude-haiku-4-5-20251001").is_some());
        assert!(find("anthropic", "claude-opus-5-20").is_none());
        assert!(find("openai", "gpt-5.4-pro").is_none());
    }
}
