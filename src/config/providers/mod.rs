//! The providers that can be named instead of a URL. This is data: no provider has code of its own.

pub mod catalog;

use anyhow::{Context, Result};
use reqwest::Url;

use crate::types::reply::{Api, Quirk};

pub struct Provider {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// Empty where each account has its own.
    pub base_url: &'static str,
    pub key_variable: Option<&'static str>,
    /// The variable that sends its requests, and its key, to a relay.
    pub url_variable: Option<&'static str>,
    /// `None` where the server says what it has loaded.
    pub default_model: Option<&'static str>,
    /// For a provider in mainland China, the preset of its service abroad, which has other keys.
    pub abroad: Option<&'static str>,
    /// For `agent setup`.
    pub note: &'static str,
    /// Its name in OpenTelemetry's conventions, if that differs.
    pub trace_name: Option<&'static str>,
    pub api: Api,
    pub cache: Cache,
    /// The header that names the conversation, so that its requests reach one cache.
    pub cache_header: Option<&'static str>,
    pub effort: EffortField,
    /// What it is known to need, and need not be learned from a refusal.
    pub quirks: &'static [Quirk],
    /// It holds a call's arguments back until they are whole, unless it is asked not to.
    pub tool_stream: bool,
    /// A limit on output to send, where its own default is too low for real work.
    pub max_tokens: Option<u64>,
    /// Its replies say what they cost.
    pub reports_cost: bool,
    /// It says `insufficient_quota` for the per-minute limit too.
    pub quota_means_wait: bool,
}

/// What it takes to get the cache discount. On the Messages API, that is always marks.
#[derive(Clone, Copy, PartialEq)]
pub enum Cache {
    /// Nothing, or nothing that we know of.
    Automatic,
    /// A steady `prompt_cache_key`.
    Key,
    /// `cache_control` on parts of messages, for the models whose names hold one of these.
    MarksFor(&'static [&'static str]),
}

/// How `--effort` is spelt on Chat Completions.
#[derive(Clone, Copy)]
pub enum EffortField {
    /// `"reasoning_effort": "low"`
    ReasoningEffort,
    /// The same, but `none` is `"thinking": {"type": "disabled"}`.
    ThinkingSwitch,
    /// `"reasoning": {"effort": "low"}`
    ReasoningObject,
    /// `"enable_thinking": true`, with no levels.
    EnableThinking,
}

/// A provider of which nothing is known.
const PLAIN: Provider = Provider {
    name: "",
    aliases: &[],
    base_url: "",
    key_variable: None,
    url_variable: None,
    default_model: None,
    abroad: None,
    note: "",
    trace_name: None,
    api: Api::Chat,
    cache: Cache::Automatic,
    cache_header: None,
    effort: EffortField::ReasoningEffort,
    quirks: &[],
    tool_stream: false,
    max_tokens: None,
    reports_cost: false,
    quota_means_wait: false,
};

const QWEN: Provider = Provider {
    name: "qwen",
    aliases: &["dashscope"],
    base_url: "https://dashscope.aliyuncs.com/compatible-mode/v1",
    key_variable: Some("DASHSCOPE_API_KEY"),
    default_model: Some("qwen-plus"),
    abroad: Some("qwen-intl"),
    note: "通义千问",
    cache: Cache::MarksFor(&["qwen"]),
    effort: EffortField::EnableThinking,
    quota_means_wait: true,
    ..PLAIN
};

const KIMI: Provider = Provider {
    name: "kimi",
    aliases: &["moonshot"],
    base_url: "https://api.moonshot.cn/v1",
    key_variable: Some("MOONSHOT_API_KEY"),
    default_model: Some("kimi-k2.7-code"),
    abroad: Some("kimi-intl"),
    note: "月之暗面",
    effort: EffortField::ThinkingSwitch,
    quirks: &[Quirk::BlankReasoning, Quirk::PlainSchemas],
    ..PLAIN
};

const ZHIPU: Provider = Provider {
    name: "zhipu",
    aliases: &["glm", "bigmodel"],
    base_url: "https://open.bigmodel.cn/api/paas/v4",
    key_variable: Some("ZHIPU_API_KEY"),
    default_model: Some("glm-5.3-flash"),
    abroad: Some("zhipu-intl"),
    note: "智谱",
    effort: EffortField::ThinkingSwitch,
    quirks: &[Quirk::MaxTokens],
    tool_stream: true,
    ..PLAIN
};

const MINIMAX: Provider = Provider {
    name: "minimax",
    base_url: "https://api.minimaxi.com/v1",
    key_variable: Some("MINIMAX_API_KEY"),
    default_model: Some("MiniMax-M3"),
    abroad: Some("minimax-intl"),
    note: "稀宇",
    ..PLAIN
};

const SILICONFLOW: Provider = Provider {
    name: "siliconflow",
    base_url: "https://api.siliconflow.cn/v1",
    key_variable: Some("SILICONFLOW_API_KEY"),
    default_model: Some("deepseek-ai/DeepSeek-V4-Flash"),
    abroad: Some("siliconflow-intl"),
    note: "硅基流动",
    effort: EffortField::EnableThinking,
    ..PLAIN
};

const fn abroad(mainland: Provider, base_url: &'static str) -> Provider {
    Provider {
        name: mainland.abroad.expect("it has a service abroad"),
        aliases: &[],
        base_url,
        abroad: None,
        note: "outside mainland China",
        ..mainland
    }
}

const fn own_server(name: &'static str, base_url: &'static str) -> Provider {
    Provider {
        name,
        base_url,
        quirks: &[Quirk::MaxTokens],
        ..PLAIN
    }
}

pub const OPENAI: &Provider = &PROVIDERS[0];

/// When nothing names a provider, the first whose key is set is used.
pub const PROVIDERS: &[Provider] = &[
    Provider {
        name: "openai",
        base_url: "https://api.openai.com/v1",
        key_variable: Some("OPENAI_API_KEY"),
        default_model: Some("gpt-6-luna"),
        api: Api::Responses,
        cache: Cache::Key,
        ..PLAIN
    },
    Provider {
        name: "deepseek",
        base_url: "https://api.deepseek.com/v1",
        key_variable: Some("DEEPSEEK_API_KEY"),
        default_model: Some("deepseek-flash"),
        note: "深度求索",
        effort: EffortField::ThinkingSwitch,
        // It ignores `max_completion_tokens` with no error.
        quirks: &[Quirk::BlankReasoning, Quirk::MaxTokens],
        ..PLAIN
    },
    QWEN,
    Provider {
        name: "gemini",
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable: Some("GEMINI_API_KEY"),
        default_model: Some("gemini-3-flash-preview"),
        trace_name: Some("gcp.gemini"),
        ..PLAIN
    },
    Provider {
        name: "anthropic",
        base_url: "https://api.anthropic.com/v1",
        key_variable: Some("ANTHROPIC_API_KEY"),
        url_variable: Some("ANTHROPIC_BASE_URL"),
        default_model: Some("claude-sonnet-5-5"),
        api: Api::Messages,
        tool_stream: true,
        ..PLAIN
    },
    Provider {
        name: "groq",
        base_url: "https://api.groq.com/openai/v1",
        key_variable: Some("GROQ_API_KEY"),
        default_model: Some("openai/gpt-oss-120b"),
        ..PLAIN
    },
    Provider {
        name: "mistral",
        base_url: "https://api.mistral.ai/v1",
        key_variable: Some("MISTRAL_API_KEY"),
        default_model: Some("mistral-small-latest"),
        trace_name: Some("mistral_ai"),
        cache: Cache::Key,
        quirks: &[Quirk::MaxTokens],
        ..PLAIN
    },
    Provider {
        name: "xai",
        base_url: "https://api.x.ai/v1",
        key_variable: Some("XAI_API_KEY"),
        default_model: Some("grok-4.3"),
        trace_name: Some("x_ai"),
        api: Api::Responses,
        cache: Cache::Key,
        cache_header: Some("x-grok-conv-id"),
        ..PLAIN
    },
    Provider {
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        key_variable: Some("OPENROUTER_API_KEY"),
        default_model: Some("anthropic/claude-haiku-5.5"),
        cache: Cache::MarksFor(&["anthropic/", "qwen/"]),
        cache_header: Some("x-session-id"),
        effort: EffortField::ReasoningObject,
        reports_cost: true,
        ..PLAIN
    },
    KIMI,
    ZHIPU,
    MINIMAX,
    Provider {
        name: "volcengine",
        aliases: &["doubao", "ark"],
        base_url: "https://ark.cn-beijing.volces.com/api/v3",
        key_variable: Some("ARK_API_KEY"),
        default_model: Some("doubao-seed-2-1-pro-260628"),
        note: "火山方舟（豆包）",
        effort: EffortField::ThinkingSwitch,
        max_tokens: Some(32_768),
        ..PLAIN
    },
    SILICONFLOW,
    abroad(
        QWEN,
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    ),
    abroad(KIMI, "https://api.moonshot.ai/v1"),
    Provider {
        aliases: &["zai"],
        key_variable: Some("ZAI_API_KEY"),
        ..abroad(ZHIPU, "https://api.z.ai/api/paas/v4")
    },
    abroad(MINIMAX, "https://api.minimax.io/v1"),
    abroad(SILICONFLOW, "https://api.siliconflow.com/v1"),
    Provider {
        name: "azure",
        key_variable: Some("AZURE_OPENAI_API_KEY"),
        trace_name: Some("azure.ai.openai"),
        cache: Cache::Key,
        ..PLAIN
    },
    own_server("ollama", "http://localhost:11434/v1"),
    own_server("llamacpp", "http://localhost:8080/v1"),
    own_server("vllm", "http://localhost:8000/v1"),
    Provider {
        key_variable: Some("LM_API_TOKEN"),
        ..own_server("lmstudio", "http://localhost:1234/v1")
    },
];

/// Case and punctuation do not matter, so `llama.cpp` and `LM Studio` are found.
pub fn find(name: &str) -> Option<&'static Provider> {
    let letters = |name: &str| name.to_lowercase().replace(['.', '-', '_', ' '], "");
    let wanted = letters(name);
    PROVIDERS
        .iter()
        .find(|provider| letters(provider.name) == wanted || provider.aliases.contains(&&*wanted))
}

pub fn named(name: &str) -> Result<&'static Provider> {
    find(name).with_context(|| {
        let names: Vec<_> = PROVIDERS.iter().map(|provider| provider.name).collect();
        format!(
            "unknown provider `{name}`; use local, {}, or give a base URL",
            names.join(", ")
        )
    })
}

/// The provider whose own address `url` is at.
pub fn serving(url: &Url) -> Option<&'static Provider> {
    let origin = url.origin().ascii_serialization() + "/";
    PROVIDERS
        .iter()
        .find(|provider| provider.base_url.starts_with(&origin))
}
