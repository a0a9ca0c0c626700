//! `agent man`: one page with every command, made from the same definitions as `--help`.

use clap::{Arg, Command};
use roff::{Roff, bold, italic, roman};

const EXIT_STATUSES: &[(&str, &str)] = &[
    ("0", "A complete answer."),
    (
        "1",
        "A failure: the endpoint, the key, the quota, or no valid answer.",
    ),
    ("2", "Wrong usage or settings."),
    ("3", "A bound was hit, or the answer was cut short."),
    (
        "4",
        "There is an answer, but a call was denied because no one was there to ask.",
    ),
    ("130, 143", "Interrupted, terminated."),
    (
        "141",
        "The reader of standard output left before the run had ended.",
    ),
];

const ENVIRONMENT: &[(&str, &str)] = &[
    (
        "MODEL_API_KEY, MODEL_BASE_URL, MODEL_NAME",
        "The endpoint. With its key or URL set, the next three are ignored.",
    ),
    (
        "OPENAI_API_KEY, OPENAI_BASE_URL, OPENAI_MODEL",
        "The endpoint.",
    ),
    (
        "DEEPSEEK_API_KEY and the like",
        "That provider with its default model, if nothing else is set.",
    ),
    ("AGENT_HOME", "One folder for the settings and all data."),
    ("AGENT_SERVE_TOKEN", "The bearer token of agent serve."),
    ("AGENT_WEATHER_URL", "A self-hosted Open-Meteo."),
    (
        "HF_ENDPOINT",
        "A mirror from which to download the embedded models.",
    ),
    ("OTEL_EXPORTER_OTLP_ENDPOINT", "Where traces go."),
    (
        "HTTPS_PROXY, NO_PROXY, SSL_CERT_FILE",
        "As in curl, but loopback is never proxied.",
    ),
    (
        "AGENT_LOG",
        "Says on standard error why each retry, refusal and guess happened.",
    ),
    ("NO_COLOR", "Turns colours off."),
];

const FILES: &[(&str, &str)] = &[
    ("~/.config/agent/config.toml", "Your settings."),
    ("~/.local/share/agent", "Sessions, memory and models."),
    (
        ".env, .agent/config.toml, .mcp.json",
        "The working folder's settings; see agent trust.",
    ),
    ("AGENTS.md, .agents/skills", "Instructions for the model."),
];

pub fn page(agent: Command) -> String {
    let mut page = Roff::new();
    let version = concat!("agent ", env!("CARGO_PKG_VERSION"));
    page.control("TH", ["AGENT", "1", "\"\"", version]);
    let about = agent.get_about().unwrap_or_default();
    page.control("SH", ["NAME"])
        .text([roman(format!("agent - {about}"))]);
    page.control("SH", ["SYNOPSIS"])
        .text([bold("agent"), roman(" [COMMAND] [OPTIONS]")]);
    page.control("SH", ["DESCRIPTION"]);
    page.text([roman(
        "With no command, it opens the REPL on a terminal, and is the same as agent ask in a pipe.",
    )]);
    examples(&mut page, &agent);
    page.control("SH", ["OPTIONS"]);
    page.text([roman(
        "Each command takes those that make sense for it; its --help lists them.",
    )]);
    for option in agent.get_arguments() {
        describe_option(&mut page, option);
    }
    page.control("SH", ["COMMANDS"]);
    describe_subcommands(&mut page, &agent, &agent);
    for (heading, entries) in [
        ("EXIT STATUS", EXIT_STATUSES),
        ("ENVIRONMENT", ENVIRONMENT),
        ("FILES", FILES),
    ] {
        page.control("SH", [heading]);
        for (term, meaning) in entries {
            page.control("TP", [])
                .text([bold(*term)])
                .text([roman(*meaning)]);
        }
    }
    page.render()
}

fn describe_subcommands(page: &mut Roff, parent: &Command, agent: &Command) {
    for command in parent.get_subcommands() {
        if command.get_name() != "help" && !command.is_hide_set() {
            describe_command(page, command, agent);
            describe_subcommands(page, command, agent);
        }
    }
}

/// Leaves out the options that `agent` itself has.
fn describe_command(page: &mut Roff, command: &Command, agent: &Command) {
    let usage = command.clone().render_usage().to_string();
    let first_line = usage.lines().next().unwrap_or_default();
    page.control("SS", [first_line.trim_start_matches("Usage: ")]);
    page.text([roman(command.get_about().unwrap_or_default().to_string())]);
    for option in command.get_arguments() {
        let is_common = agent
            .get_arguments()
            .any(|common| common.get_help() == option.get_help());
        if !is_common && !option.is_hide_set() {
            describe_option(page, option);
        }
    }
    if command.get_after_help() != agent.get_after_help() {
        examples(page, command);
    }
}

fn describe_option(page: &mut Roff, option: &Arg) {
    let Some(help) = option.get_help() else {
        return;
    };
    let spelled = option.to_string();
    let (name, value) = spelled.split_once(' ').unwrap_or((&spelled, ""));
    let name = match (option.get_short(), option.get_long()) {
        (Some(letter), Some(_)) => format!("-{letter}, {name}"),
        _ => name.to_owned(),
    };
    let mut help = help.to_string();
    if option.get_action().takes_values() {
        for default in option.get_default_values() {
            help += &format!(" [default: {}]", default.display());
        }
    }
    page.control("TP", [])
        .text([bold(name), roman(" "), italic(value)]);
    page.text([roman(help)]);
}

fn examples(page: &mut Roff, command: &Command) {
    let Some(text) = command.get_after_help().map(ToString::to_string) else {
        return;
    };
    let examples = text.split("\n\nExit status").next().unwrap_or_default();
    page.control("PP", [])
        .control("nf", [])
        .text([roman(examples)])
        .control("fi", []);
}
