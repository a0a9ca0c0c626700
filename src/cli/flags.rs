//! The options that several commands share. Doc comments here are the text of `--help`.
#![allow(
    rustdoc::broken_intra_doc_links,
    reason = "brackets in the help text are no links"
)]

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::exit::misuse;
use crate::config::{Options, Settings};
use crate::setup::{App, Purpose};
use crate::types::context::{self, Limits};
use crate::ui::terminal::{Live, Terminal, Verbosity};
use crate::util::{disk, schema};

#[derive(Args)]
#[command(next_help_heading = "General")]
pub struct Common {
    /// Work in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub folder: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Show the step-by-step trace on standard error
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Show only errors and warnings
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Model")]
pub struct ModelFlags {
    /// A name under [models], a model id, or `auto` to let the small model try first
    #[arg(short, long, value_name = "NAME")]
    pub model: Option<String>,
    /// openai, deepseek, qwen, gemini, anthropic, groq, mistral, xai, openrouter, azure, ollama, llamacpp, vllm, lmstudio
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// Any OpenAI-compatible endpoint
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The embedded model: no key and no server; downloaded once
    #[arg(long, conflicts_with_all = ["provider", "base_url"])]
    local: bool,
}

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub model: ModelFlags,
    /// How hard the model should think, such as low, medium or high
    #[arg(long, value_name = "LEVEL", help_heading = "Model")]
    effort: Option<String>,
    /// How freely it should choose its words, from 0 to 2
    #[arg(long, value_name = "N", value_parser = temperature, help_heading = "Model")]
    temperature: Option<f64>,
    /// Your own instructions, added to the built-in ones
    #[arg(long, value_name = "TEXT", help_heading = "Instructions and tools")]
    system: Option<String>,
    /// Run as this role of the settings' [agents]
    #[arg(
        long = "agent",
        value_name = "NAME",
        help_heading = "Instructions and tools"
    )]
    role: Option<String>,
    /// Only these tools
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        help_heading = "Instructions and tools"
    )]
    tools: Option<Vec<String>>,
    /// No tools
    #[arg(
        long,
        conflicts_with = "tools",
        help_heading = "Instructions and tools"
    )]
    no_tools: bool,
    /// Grant without asking: read, write, net, net:HOST, secrets, all, or the name of a tool or MCP server
    #[arg(
        long,
        value_name = "RIGHTS",
        value_delimiter = ',',
        help_heading = "Instructions and tools"
    )]
    allow: Vec<String>,
    /// Model replies for each question
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = count::<u32>, help_heading = "Bounds")]
    max_steps: u32,
    /// Input and output tokens for each question
    #[arg(long, value_name = "N", value_parser = count::<u64>, help_heading = "Bounds")]
    max_tokens: Option<u64>,
    /// Money for each question, or for a whole batch
    #[arg(long, value_name = "USD", value_parser = positive, help_heading = "Bounds")]
    max_cost: Option<f64>,
    /// Time for each question
    #[arg(long, value_name = "SECONDS", value_parser = positive, help_heading = "Bounds")]
    timeout: Option<f64>,
    /// The answer must be JSON of this shape: a JSON Schema, a file with one, or 'name, age int, tags list'
    #[arg(long, value_name = "SCHEMA", help_heading = "Checking the answer")]
    schema: Option<String>,
    /// Review the answer before giving it
    #[arg(long, help_heading = "Checking the answer")]
    reflect: bool,
    /// Go on until COMMAND exits 0; it runs in the sandbox, with the answer as its input
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = "Checking the answer")]
    check: Option<String>,
}

/// For `value_parser`: a whole number from 1 up.
pub fn count<T: TryFrom<u64>>(text: &str) -> Result<T> {
    let number = text
        .parse::<NonZeroU64>()
        .ok()
        .context("it must be a whole number, from 1 up")?;
    T::try_from(number.get()).ok().context("it is too large")
}

fn positive(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|number| *number > 0.0 && *number < 1e9)
        .context("it must be a positive number")
}

impl Common {
    pub fn options(&self) -> Options {
        Options {
            folder: self.folder.clone(),
            ..Options::default()
        }
    }

    pub fn settings(&self) -> Result<Settings> {
        Settings::load(self.options()).map_err(misuse)
    }

    pub fn verbosity(&self) -> Verbosity {
        match (self.quiet, self.verbose) {
            (true, _) => Verbosity::Quiet,
            (_, true) => Verbosity::Verbose,
            _ => Verbosity::Normal,
        }
    }

    /// A path on the command line is relative to `-C`, as with git and make.
    pub fn path(&self, path: &std::path::Path) -> PathBuf {
        self.folder
            .as_ref()
            .map_or_else(|| path.to_owned(), |folder| folder.join(path))
    }
}

impl ModelFlags {
    pub fn options(&self, common: &Common) -> Options {
        let Self {
            model,
            provider,
            base_url,
            local,
        } = self;
        Options {
            model: model.clone(),
            provider: provider.clone(),
            base_url: base_url.clone(),
            local: *local,
            ..common.options()
        }
    }
}

impl RunFlags {
    pub fn time_limit(&self) -> Option<Duration> {
        self.timeout.map(Duration::from_secs_f64)
    }

    pub fn has_schema(&self) -> bool {
        self.schema.is_some()
    }

    pub fn options(&self, common: &Common) -> Result<Options> {
        let names = |list: &[String]| {
            list.iter()
                .map(|name| name.trim().to_owned())
                .filter(|name| !name.is_empty())
                .collect()
        };
        Ok(Options {
            effort: self.effort.clone(),
            temperature: self.temperature,
            system: self.system.clone(),
            role: self.role.clone(),
            tools: if self.no_tools {
                Some(Vec::new())
            } else {
                self.tools.as_deref().map(names)
            },
            allow: names(&self.allow),
            limits: Limits {
                steps: self.max_steps as usize,
                tokens: self.max_tokens,
                cost: self.max_cost,
                time: self.time_limit(),
            },
            schema: self
                .schema
                .as_deref()
                .map(|given| read_schema(given, common))
                .transpose()
                .context("--schema")
                .map_err(misuse)?,
            reflect: self.reflect,
            check: self.check.clone(),
            ..self.model.options(common)
        })
    }
}

fn read_schema(given: &str, common: &Common) -> Result<serde_json::Value> {
    let path = common.path(given.as_ref());
    let looks_like_path =
        !given.contains(['{', ',', ':']) && (given.contains('/') || given.ends_with(".json"));
    ensure!(
        path.exists() || !looks_like_path,
        "there is no file {given}"
    );
    let in_file = if given.starts_with("/dev/") {
        Some(std::fs::read_to_string(path)?)
    } else {
        disk::read_optional(&path)?
    };
    schema::parse(in_file.as_deref().unwrap_or(given))
}

/// An app for a command that shows no single run, with its notices on standard error.
pub async fn open_app(options: Options, purpose: Purpose, common: &Common) -> Result<App> {
    let terminal = Terminal::new(Live::Nothing, common.verbosity());
    let notices = context::Context::new(Arc::new(terminal));
    App::new(Settings::load(options).map_err(misuse)?, purpose, &notices)
        .await
        .map_err(misuse)
}

fn temperature(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|number| (0.0..=2.0).contains(number))
        .context("it must be a number from 0 to 2")
}
