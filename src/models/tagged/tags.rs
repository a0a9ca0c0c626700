//! The tags that models put around their thinking and before their calls.

pub struct Tag {
    pub opening: &'static str,
    /// Only thinking has one.
    closing: Option<&'static str>,
    /// A conversation that holds one of these speaks of the tag.
    pub mentions: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub enum Kind {
    Thinking,
    EndOfThinking,
    Calls,
}

impl Tag {
    pub fn written(&self, kind: Kind) -> &'static str {
        match (kind, self.closing) {
            (Kind::EndOfThinking, Some(closing)) => closing,
            _ => self.opening,
        }
    }
}

const fn thinking(
    opening: &'static str,
    closing: &'static str,
    mentions: &'static [&'static str],
) -> Tag {
    Tag {
        opening,
        closing: Some(closing),
        mentions,
    }
}

const fn calls(opening: &'static str, mentions: &'static [&'static str]) -> Tag {
    Tag {
        opening,
        closing: None,
        mentions,
    }
}

static TAGS: &[Tag] = &[
    thinking(
        "<think>",
        "</think>",
        &["<think", "</think", "think tag", "think 标签", "think标签"],
    ),
    thinking("<seed:think>", "</seed:think>", &["seed:think"]), // Doubao
    thinking("<mm:think>", "</mm:think>", &["mm:think"]),       // MiniMax
    thinking("◁think▷", "◁/think▷", &["think▷"]),               // Kimi
    thinking("[THINK]", "[/THINK]", &["THINK]"]),               // Mistral
    // These two could be elements of a user's own XML, so the bare word is enough to leave them alone.
    thinking("<thinking>", "</thinking>", &["thinking"]),
    thinking("<thought>", "</thought>", &["thought"]),
    calls(
        "<tool_call>",
        &["<tool_call", "</tool_call", "tool_call tag"],
    ), // Qwen, GLM, Granite
    calls("<tool_calls>", &["<tool_calls", "</tool_calls"]), // Hunyuan
    calls("<function=", &["<function=", "<tool_call"]),      // Qwen Coder, Llama
    calls("<minimax:tool_call>", &["minimax:tool_call"]),
    calls("<seed:tool_call>", &["seed:tool_call"]),
    calls("<function_calls>", &["<function_calls"]),
    calls(
        "<invoke name=",
        &["<invoke", "minimax:tool_call", "<function_calls"],
    ),
    calls("<｜DSML｜", &["DSML"]), // DeepSeek
    calls("<|DSML|", &["DSML"]),
    calls("<｜tool▁call", &["tool▁call"]),    // DeepSeek V3
    calls("<|tool_call", &["<|tool_call"]),   // Kimi, Gemma
    calls("[TOOL_CALLS]", &["[TOOL_CALLS]"]), // Mistral
    calls("[TOOL_CALL]", &["[TOOL_CALL]"]),   // MiniMax
    calls("<|python_tag|>", &["python_tag"]), // Llama
    calls("<|channel|>commentary to=", &["<|channel|>"]), // gpt-oss
];

/// A call that is plain JSON has no tag, but can be spoken of all the same.
pub static BARE_CALL: Tag = calls(
    "a bare call",
    &[
        "\"arguments\"",
        "\"parameters\"",
        "name and arguments",
        "<tool_call",
    ],
);

pub enum Found {
    Tag(&'static Tag, Kind),
    /// The text ends before it can be told.
    StartOfOne,
    Nothing,
}

/// The tag that `text` begins with.
pub fn find(text: &str) -> Found {
    let mut found = Found::Nothing;
    if !text.starts_with(['<', '[', '◁']) {
        return found;
    }
    for tag in TAGS {
        let kinds: &[Kind] = match tag.closing {
            Some(_) => &[Kind::Thinking, Kind::EndOfThinking],
            None => &[Kind::Calls],
        };
        for kind in kinds {
            let written = tag.written(*kind);
            if text.starts_with(written) {
                return Found::Tag(tag, *kind);
            }
            if written.starts_with(text) {
                found = Found::StartOfOne;
            }
        }
    }
    found
}
