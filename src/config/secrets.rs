//! The secrets that the settings know of.

use std::sync::Arc;

use super::Settings;

impl Settings {
    pub(super) fn collect_secrets(&mut self) {
        let Self {
            secrets,
            environment,
            dotenv,
            file,
            options,
            folder,
            ..
        } = self;
        let secrets = Arc::make_mut(secrets);
        secrets.add_files_in(folder);
        for name in file
            .serve
            .secret_variables()
            .into_iter()
            .chain(file.search.secret_variables())
        {
            secrets.add_credential(environment.get(name).unwrap_or_default());
        }
        options
            .base_url
            .iter()
            .for_each(|url| secrets.add_variable("", url));
        environment
            .0
            .iter()
            .for_each(|(name, value)| secrets.add_variable(name, value.trim()));
        for model in file.models.values() {
            let named = model
                .api_key_env
                .as_deref()
                .and_then(|name| environment.get(name).or(dotenv.get(name)));
            let written = model
                .api_key
                .as_deref()
                .and_then(|key| environment.expand(key).ok());
            named
                .into_iter()
                .chain(written.as_deref())
                .for_each(|key| secrets.add_credential(key));
            secrets.add_variable("", model.base_url.as_deref().unwrap_or_default());
        }
        let of_servers = file
            .mcp
            .values()
            .flat_map(|server| server.headers.iter().chain(&server.env));
        for (name, value) in file
            .tools
            .values()
            .flat_map(|tool| &tool.headers)
            .chain(of_servers)
        {
            let value = environment.expand(value).unwrap_or_default();
            secrets.add_variable(name, value.rsplit(' ').next().unwrap_or_default());
        }
        let urls = file
            .tools
            .values()
            .map(|tool| &tool.url)
            .chain(file.mcp.values().map(|server| &server.url));
        let in_query = urls
            .flatten()
            .flat_map(|url| url.split(['?', '&']))
            .filter_map(|pair| pair.split_once('='));
        for (name, value) in in_query.filter(|(_, value)| value.starts_with("${")) {
            secrets.add_variable(name, &environment.expand(value).unwrap_or_default());
        }
        // Whatever its name, a variable that goes into a header or is handed to a script is not for the model.
        let in_headers = file
            .tools
            .values()
            .flat_map(|tool| tool.headers.values())
            .flat_map(|value| crate::util::template::names(value));
        let handed = file
            .tools
            .values()
            .flat_map(|tool| tool.env.iter().cloned());
        in_headers
            .chain(handed)
            .filter_map(|name| environment.get(&name))
            .for_each(|value| secrets.add_credential(value));
    }

    /// The variables that the settings call secret, whatever their names.
    pub fn secret_variables(&self) -> Vec<&str> {
        let mut names = self.file.serve.secret_variables();
        names.extend(self.file.search.secret_variables());
        names.extend(
            self.file
                .models
                .values()
                .filter_map(|model| model.api_key_env.as_deref()),
        );
        names
    }
}
