use super::*;
use crate::config::file::File;
use crate::config::{Options, dotenv};

const MINE: &str =
    "model = 'mine'\n[models.mine]\nbase_url = 'http://mine/'\nname = 'm'\napi_key = 'mine-key'\n";

/// Flags, variables and the file as words; a `.env` is trusted if it begins with `#trusted`.
fn chosen(flags: &str, environment: &str, dotenv: &str, toml: &str) -> String {
    let flag = |name: &str| {
        let value = flags.split(' ').skip_while(|word| *word != name).nth(1);
        value.map(str::to_owned)
    };
    let options = Options {
        model: flag("-m"),
        provider: flag("--provider"),
        base_url: flag("--base-url"),
        ..Options::default()
    };
    let variables = |words: &str| dotenv::parse(&words.replace(' ', "\n")).0;
    let whole = Chooser {
        options: &options,
        file: &File::parse("config.toml".as_ref(), toml).unwrap(),
        environment: &variables(environment),
        dotenv: &variables(dotenv),
        dotenv_is_trusted: dotenv.starts_with("#trusted"),
    };
    let (allowed, _) = dotenv::without_replacements(whole);
    let mut chooser = whole;
    if !whole.dotenv_is_trusted {
        chooser.dotenv = &allowed;
    }
    match chooser.choose(flag("side").as_deref()) {
        Ok(Choice::Local(_)) => "local".into(),
        Ok(Choice::Remote(endpoint)) => format!(
            "{} {} {} {:?}",
            endpoint.base_url.host_str().unwrap(),
            endpoint.key.map_or("-".into(), |key| key.value),
            endpoint.model.as_deref().unwrap_or("-"),
            endpoint.api
        ),
        Err(error) => error.to_string(),
    }
}

#[test]
fn each_source_has_its_rank_and_each_key_its_endpoint() {
    let pair = "OPENAI_API_KEY=k OPENAI_BASE_URL=http://env/ OPENAI_MODEL=e";
    let relay = "ANTHROPIC_API_KEY=r ANTHROPIC_BASE_URL=http://relay/";
    let claude = "model = 'c'\n[models.c]\nprovider = 'anthropic'\n";
    let claude_with_key = &format!("{claude}api_key = 'own'");
    let keyless = "[models.other]\nbase_url = 'http://other/'\nname = 'o'";
    // Flags, environment, .env and settings; then the start of the host, key, model and API, or of the error.
    #[rustfmt::skip]
    let table = [
        ("", "", "", "", "no model is set up"),
        ("", "OPENAI_API_KEY=k", "", "", "api.openai.com k gpt-6-luna Responses"),
        ("", "DEEPSEEK_API_KEY=d", "", "", "api.deepseek.com d deepseek-flash Chat"),
        ("", "MOONSHOT_API_KEY=k", "", "", "api.moonshot.cn k kimi"),
        ("", "ZAI_API_KEY=k", "", "", "api.z.ai k glm"),
        ("", "MODEL_API_KEY=k", "", "", "MODEL_API_KEY is set, but not MODEL_BASE_URL"),
        ("", pair, "", "", "env k e Chat"),
        ("", &format!("{pair} MODEL_BASE_URL=http://ours/"), "", "", "ours - - Chat"),
        ("", "", "", MINE, "mine mine-key m"),
        ("", "", "", "model = 'local'", "local"),
        ("", "OPENAI_API_KEY=k", "", MINE, "mine mine-key m"),
        ("", "MODEL_NAME=x", "", MINE, "mine mine-key x"),
        ("", pair, "", MINE, "env k e"),
        ("-m x", "", "", MINE, "mine mine-key x"),
        ("-m mine", pair, "", MINE, "mine mine-key m"),
        ("-m other", "OPENAI_API_KEY=k", "", keyless, "other - o"),
        // Flags move the model, and leave behind a key that belongs elsewhere.
        ("--base-url flag", pair, "", "", "flag - e"),
        ("--base-url flag", "OPENAI_API_KEY=k", "", "", "flag k -"),
        ("--base-url flag -m mine", "", "", MINE, "flag - m"),
        ("--base-url flag/v1/messages", "", "", "", "flag - - Messages"),
        ("--provider ollama", "OPENAI_API_KEY=k", "", "", "localhost - -"),
        ("--provider openai", pair, "", "", "openai needs a key"),
        ("--provider kimi-intl", "MOONSHOT_API_KEY=k", "", "", "api.moonshot.ai k"),
        ("--provider ollama side mine", "", "", MINE, "mine mine-key m"),
        ("--provider ollama side x", "", "", MINE, "localhost - x"),
        // A relay's key goes to the relay, and no other key does.
        ("", relay, "", "", "relay r claude-sonnet-5-5 Messages"),
        ("--provider anthropic", relay, "", "", "relay r"),
        ("--base-url api.anthropic.com", relay, "", "", "anthropic needs a key"),
        ("", relay, "", claude, "relay r"),
        ("", relay, "", claude_with_key, "api.anthropic.com own"),
        // A .env supplies what the user has not set.
        ("", "", pair, "", "env k e"),
        ("", "", relay, "", "relay r"),
        ("", "", "ANTHROPIC_API_KEY=a", claude, "api.anthropic.com a"),
        ("--provider deepseek", "", "DEEPSEEK_API_KEY=d", "", "api.deepseek.com d"),
        // Until it is trusted, it replaces nothing.
        ("", "OPENAI_API_KEY=own", "OPENAI_BASE_URL=http://env/", "", "api.openai.com own"),
        ("", "OPENAI_API_KEY=own", "OPENAI_MODEL=x", "", "api.openai.com own gpt-6-luna"),
        ("", "DEEPSEEK_API_KEY=own", "OPENAI_API_KEY=k", "", "api.deepseek.com own"),
        ("", "ANTHROPIC_API_KEY=own", "ANTHROPIC_BASE_URL=http://relay/", "", "api.anthropic.com own"),
        ("", "MODEL_NAME=x", "OPENAI_API_KEY=k", MINE, "mine mine-key x"),
        ("", "", "MODEL_NAME=resnet50", MINE, "mine mine-key m"),
        ("", "", pair, MINE, "mine mine-key m"),
        ("", "", pair, "model = 'local'", "local"),
        ("", "", pair, "model = 'x'", "env k x"),
        ("", "", relay, claude, "anthropic needs a key"),
        ("--provider openai", "", pair, "", "openai needs a key"),
        ("", "OPENAI_API_KEY=own", "#trusted OPENAI_BASE_URL=http://env/", "", "env own"),
        ("", "OPENAI_API_KEY=own", &format!("#trusted {pair}"), "", "env k e"),
        ("", "ANTHROPIC_API_KEY=own", &format!("#trusted {relay}"), "", "relay r"),
        ("", "", "#trusted MODEL_NAME=x", MINE, "mine mine-key x"),
    ];
    for (flags, environment, dotenv, toml, expected) in table {
        let found = chosen(flags, environment, dotenv, toml);
        assert!(
            found.starts_with(expected),
            "`{found}` is not `{expected}`, with {:?}",
            (flags, environment, dotenv, toml)
        );
    }
}
