//! The providers that can be named instead of a URL. This is data: no provider has code of its own.

use anyhow::{Context, Result};
use reqwest::Url;

pub struct Provider {
    pub name: &'static str,
    pub base_url: &'static str,
    pub key_variable: Option<&'static str>,
    /// `None` where the server says what it has loaded.
    pub default_model: Option<&'static str>,
    /// Its replies say what they cost.
    pub reports_cost: bool,
    /// It says `insufficient_quota` for the per-minute limit too.
    pub quota_means_wait: bool,
}

const fn hosted(
    name: &'static str,
    base_url: &'static str,
    key: &'static str,
    model: &'static str,
) -> Provider {
    Provider {
        key_variable: Some(key),
        default_model: Some(model),
        ..own_server(name, base_url)
    }
}

const fn own_server(name: &'static str, base_url: &'static str) -> Provider {
    Provider {
        name,
        base_url,
        key_variable: None,
        default_model: None,
        reports_cost: false,
        quota_means_wait: false,
    }
}

pub const OPENAI: &Provider = &PROVIDERS[0];

pub const PROVIDERS: &[Provider] = &[
    hosted(
        "openai",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "gpt-5.4-mini",
    ),
    hosted(
        "deepseek",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
        "deepseek-flash",
    ),
    Provider {
        quota_means_wait: true,
        ..hosted(
            "qwen",
            "https://dashscope.aliyuncs.com/compatible-mode/v1",
            "DASHSCOPE_API_KEY",
            "qwen-plus",
        )
    },
    hosted(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-3-flash-preview",
    ),
    hosted(
        "anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        "claude-opus-5-5",
    ),
    hosted(
        "groq",
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        "openai/gpt-oss-120b",
    ),
    hosted(
        "mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        "mistral-small-latest",
    ),
    hosted("xai", "https://api.x.ai/v1", "XAI_API_KEY", "grok-latest"),
    Provider {
        reports_cost: true,
        ..hosted(
            "openrouter",
            "https://openrouter.ai/api/v1",
            "OPENROUTER_API_KEY",
            "anthropic/claude-haiku-4.5",
        )
    },
    // Each Azure resource has its own host, so this one needs a base URL beside it.
    Provider {
        key_variable: Some("AZURE_OPENAI_API_KEY"),
        ..own_server("azure", "")
    },
    own_server("ollama", "http://localhost:11434/v1"),
    own_server("llamacpp", "http://localhost:8080/v1"),
    own_server("vllm", "http://localhost:8000/v1"),
    Provider {
        key_variable: Some("LM_API_TOKEN"),
        ..own_server("lmstudio", "http://localhost:1234/v1")
    },
];

pub fn named(name: &str) -> Result<&'static Provider> {
    let plain = name.to_lowercase().replace(['.', '-', ' '], "");
    PROVIDERS
        .iter()
        .find(|provider| provider.name == plain)
        .with_context(|| {
            let names: Vec<_> = PROVIDERS.iter().map(|provider| provider.name).collect();
            format!(
                "unknown provider `{name}`; use local, {}, or give a base URL",
                names.join(", ")
            )
        })
}

pub fn serving(url: &Url) -> Option<&'static Provider> {
    let origin = url.origin().ascii_serialization() + "/";
    PROVIDERS
        .iter()
        .find(|provider| provider.base_url.starts_with(&origin))
}
