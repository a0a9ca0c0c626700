//! Fills the shapes of a labelled set with made-up values. The benchmark and the tests share it.

use std::ops::Range;

use fastrand::Rng;

pub const TUNED: &str = include_str!("tuned.txt");

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const DIGITS: &str = "0123456789";
const WORDS: &[&str] = &[
    "winter", "dragon", "orchid", "harbor", "falcon", "maple", "tiger", "lantern", "copper",
    "zhangwei", "meadow", "rocket",
];

pub struct Sample {
    pub text: String,
    pub secrets: Vec<Range<usize>>,
}

pub fn samples(set: &str, seed: u64) -> Vec<Sample> {
    let mut random = Rng::with_seed(seed);
    let mut samples = Vec::new();
    for block in set.split("\n=== ").skip(1) {
        let (_title, mut rest) = block.split_once('\n').expect("a shape follows each title");
        let mut text = String::new();
        let mut secrets = Vec::new();
        while let Some((before, marked)) = rest.split_once('«') {
            let (template, after) = marked.split_once('»').expect("each « has its »");
            text += before;
            let start = text.len();
            text += &filled(template, &mut random);
            secrets.push(start..text.len());
            rest = after;
        }
        text += rest;
        text.push('\n');
        samples.push(Sample { text, secrets });
    }
    samples
}

fn filled(mut template: &str, random: &mut Rng) -> String {
    let mut value = String::new();
    while let Some((before, rest)) = template.split_once('{') {
        let (field, after) = rest.split_once('}').expect("each { has its }");
        let (kind, length) = field.split_once(':').unwrap_or((field, "0"));
        value += before;
        value += &made_up(kind, length.parse().expect("a length"), random);
        template = after;
    }
    value + template
}

fn made_up(kind: &str, length: usize, random: &mut Rng) -> String {
    let word = WORDS[random.usize(..WORDS.len())];
    let other = WORDS[random.usize(..WORDS.len())];
    let capitalised = word[..1].to_uppercase() + &word[1..];
    let alphabet = match kind {
        "alnum" => [LOWER, UPPER, DIGITS].concat(),
        "letters" => [LOWER, UPPER].concat(),
        "lower" => [LOWER, DIGITS].concat(),
        "upper" => [UPPER, "234567"].concat(),
        "digits" => DIGITS.to_owned(),
        "hex" => [DIGITS, "abcdef"].concat(),
        "base64" => [LOWER, UPPER, DIGITS, "+/"].concat(),
        "url" => [LOWER, UPPER, DIGITS, "-_"].concat(),
        "symbols" => [LOWER, UPPER, DIGITS, "!@#$%^&*"].concat(),
        "uuid" => return filled("{hex:8}-{hex:4}-4{hex:3}-a{hex:3}-{hex:12}", random),
        // What a rule for passwords accepts: letters and digits at the least.
        "strong" => {
            return match random.u8(..4) {
                0 => format!("{capitalised}{}!", random.u16(1990..2030)),
                1 => format!("{word}-{}-{other}", random.u16(1000..9999)),
                2 => format!("{capitalised}_{}", random.u32(100..999_999)),
                _ => filled("{alnum:9}{digits:1}{alnum:10}", random),
            };
        }
        // Any password that needs no quotes, weak ones among them.
        "simple" => {
            return match random.u8(..8) {
                0 => format!("{word}{other}"),
                1 => format!("{word}{}", random.u8(1..100)),
                2 => made_up("digits", 8, random),
                _ => made_up("strong", 0, random),
            };
        }
        "password" => {
            return match random.u8(..5) {
                0 => filled("{letters:1}{symbols:15}", random),
                1 => format!("{capitalised}@{}", random.u16(100..9999)),
                _ => made_up("simple", 0, random),
            };
        }
        _ => panic!("unknown kind of value: {kind}"),
    };
    let alphabet = alphabet.as_bytes();
    (0..length)
        .map(|_| char::from(alphabet[random.usize(..alphabet.len())]))
        .collect()
}
