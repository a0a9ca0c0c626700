//! What providers' errors mean. Few set a telling status or code, so their words decide.

/// What an error says has happened.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// The request is too long for the model.
    Overflow,
    NoCredit,
    /// No credit, unless the provider uses the same words for a limit that lifts within a minute.
    QuotaUsedUp,
    BadKey,
    /// A filter objects to what the request says or shows.
    Content,
    WrongModelOrPath,
    /// The server checked the model's call against the tool's schema, and the next try may do better.
    BadCall,
    UnknownField,
    NoTools,
    WantsResponses,
    /// Signed or encrypted thinking no longer fits the conversation.
    StaleThinking,
    BadSchema,
    BadImage,
}

use Meaning::*;

/// Looked for anywhere in an error's body, in lower case.
const PHRASES: &[(Meaning, &str)] = &[
    (Overflow, "maximum context length"), // DeepSeek, OpenRouter, Mistral
    (Overflow, "context_length_exceeded"), // OpenAI
    (Overflow, "exceeds the context window"), // OpenAI
    (Overflow, "prompt is too long"),     // Anthropic
    (Overflow, "exceed context limit"),   // Anthropic
    (Overflow, "prompt too long"),        // Ollama's cloud
    (Overflow, "input token count"),      // Gemini
    (Overflow, "maximum prompt length"),  // xAI
    (Overflow, "reduce the length of the messages"), // Groq
    (Overflow, "greater than the context length"), // LM Studio
    (Overflow, "exceeds the available context size"), // llama.cpp
    (Overflow, "messages is too long"),   // Perplexity
    (Overflow, "range of input length"),  // Qwen
    (Overflow, "exceeded model token limit"), // Kimi
    (Overflow, "prompt exceeds max length"), // Zhipu
    (Overflow, "prompt 超长"),            // Zhipu
    (Overflow, "context window exceeds limit"), // MiniMax
    (Overflow, "exceed max message tokens"), // Volcengine
    (Overflow, "less than max_seq_len"),  // SiliconFlow
    (NoCredit, "credit balance is too low"), // Anthropic
    (NoCredit, "arrearage"),              // Qwen
    (NoCredit, "exceeded_current_quota_error"), // Kimi
    (NoCredit, "insufficient balance"),   // DeepSeek, Kimi, MiniMax
    (NoCredit, "balance is insufficient"), // SiliconFlow
    (NoCredit, "accountoverdueerror"),    // Volcengine
    (NoCredit, "余额不足"),               // Zhipu
    (NoCredit, "欠费"),                   // Zhipu
    (QuotaUsedUp, "insufficient_quota"),  // OpenAI, Qwen
    (BadKey, "api key"),
    (BadKey, "api_key"),
    (Content, "inappropriate"),
    (Content, "content_filter"),
    (Content, "content policy"),
    (Content, "content_policy"),
    (Content, "exists risk"),
    (Content, "flagged"),
    (Content, "sensitive"),
    (WrongModelOrPath, "invalid model"),
    (WrongModelOrPath, "model_not_found"),
    (WrongModelOrPath, "model not exist"),
    (WrongModelOrPath, "unexpected endpoint"), // LM Studio
    (BadCall, "tool_use_failed"),              // Groq
    (UnknownField, "unrecognized"),
    (UnknownField, "unknown"),
    (UnknownField, "unsupported"),
    (UnknownField, "not support"),
    (UnknownField, "extra_forbidden"),
    (UnknownField, "not permitted"),
    (UnknownField, "not allowed"),
    (UnknownField, "unexpected"),
    (NoTools, "not support tool"),
    (NoTools, "not support function"),
    (NoTools, "--jinja"),                 // llama.cpp
    (NoTools, "enable-auto-tool-choice"), // vLLM
    (NoTools, "support tool use"),
    (NoTools, "tools is not supported"),
    (NoTools, "tools are not supported"),
    (NoTools, "tool use is not supported"),
    (NoTools, "function calling is not"),
    (WantsResponses, "v1/responses"),
    (WantsResponses, "responses api"),
    (WantsResponses, "tools with reasoning_effort"),
    (StaleThinking, "bound to a different conversation"), // Anthropic
    (StaleThinking, "invalid `signature`"),               // Anthropic
    (StaleThinking, "thinking.signature"),                // Anthropic
    (StaleThinking, "`redacted_thinking` block"),         // Anthropic
    (StaleThinking, "encrypted content"),                 // OpenAI
    (StaleThinking, "encrypted_content"),                 // OpenAI, xAI
    (BadSchema, "schema"),
    (BadSchema, "function.parameters"),
    (BadSchema, "function_declarations"), // Gemini
    (BadImage, "image"),
    (BadImage, "multimodal"),
];

/// Codes that stand for one thing whatever the language of the message.
const CODES: &[(Meaning, &str)] = &[
    (Overflow, "1261"),  // Zhipu
    (NoCredit, "1113"),  // Zhipu
    (NoCredit, "1304"),  // Zhipu: the plan is used up or has lapsed, as for the next three
    (NoCredit, "1308"),  // Zhipu
    (NoCredit, "1309"),  // Zhipu
    (NoCredit, "1310"),  // Zhipu
    (Content, "1301"),   // Zhipu
    (NoCredit, "1008"),  // MiniMax
    (NoCredit, "2056"),  // MiniMax
    (NoCredit, "30001"), // SiliconFlow
];

/// An error for overflow states the window as the first number after one of these.
const BEFORE_WINDOW: &[&str] = &[
    "maximum context length is",
    "available context size (",
    "maximum prompt length is",
    "tokens allowed (",
    "tokens >",
    "should be [1,",
    "model token limit:",
    "max_seq_len (",
];

/// Whether an error with these `words`, in lower case, and this `code` has that meaning.
pub fn means(meaning: Meaning, words: &str, code: &str) -> bool {
    // MiniMax puts its code in brackets at the end of the message.
    let has_code = |known: &str| code == known || words.contains(&format!(" ({known})\""));
    PHRASES
        .iter()
        .any(|(listed, phrase)| *listed == meaning && words.contains(phrase))
        || CODES
            .iter()
            .any(|(listed, known)| *listed == meaning && has_code(known))
}

/// The window that an error for overflow names.
pub fn window_in(words: &str) -> Option<usize> {
    let (_, after) = BEFORE_WINDOW
        .iter()
        .find_map(|phrase| words.split_once(phrase))?;
    let number: String = after
        .trim_start()
        .chars()
        .take_while(|c| c.is_ascii_digit() || *c == ',')
        .collect();
    let window = number.replace(',', "").parse().ok()?;
    (window >= 256).then_some(window)
}
