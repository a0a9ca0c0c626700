//! The secrets that the settings know of.

use std::sync::Arc;

use super::Settings;
use super::providers::PROVIDERS;
use crate::secrets::Secrets;
use crate::util::template;

impl Settings {
    pub(super) fn collect_secrets(&mut self) {
        let mut secrets = Secrets::clone(&self.secrets);
        secrets.add_files_in(&self.folder);
        for (name, value) in &self.environment.0 {
            secrets.add_variable(name, value);
        }
        self.add_own_credentials(&mut secrets);
        self.add_secrets_of_tools(&mut secrets);
        self.secrets = Arc::new(secrets);
    }

    /// The keys that the agent itself logs in with, which not even `--allow secrets` shows.
    fn add_own_credentials(&self, secrets: &mut Secrets) {
        let of_providers = PROVIDERS
            .iter()
            .filter_map(|provider| provider.key_variable);
        let mut names = self.secret_variables();
        for name in of_providers {
            names.push(name);
        }
        for name in names {
            for source in [&self.environment, &self.dotenv.variables] {
                secrets.add_credential(source.get(name).unwrap_or_default());
            }
        }
        for model in self.file.models.values() {
            if let Some(key) = &model.api_key {
                secrets.add_credential(&self.expanded(key));
            }
            secrets.add_variable("", model.base_url.as_deref().unwrap_or_default());
        }
        secrets.add_variable("", self.options.base_url.as_deref().unwrap_or_default());
    }

    fn add_secrets_of_tools(&self, secrets: &mut Secrets) {
        for server in self.file.mcp.values() {
            for (name, value) in server.headers.iter().chain(&server.env) {
                secrets.add_variable(name, &self.expanded(value));
            }
            for name in server
                .headers
                .values()
                .flat_map(|value| template::names(value))
            {
                secrets.add_credential(self.environment.get(&name).unwrap_or_default());
            }
            self.add_secrets_of_url(server.url.as_deref().unwrap_or_default(), secrets);
        }
        for tool in self.file.tools.values() {
            for (name, value) in &tool.headers {
                secrets.add_variable(name, &self.expanded(value));
            }
            self.add_secrets_of_url(tool.url.as_deref().unwrap_or_default(), secrets);
            // Whatever its name, a variable that goes into a header or is handed to a script is not for the model.
            let in_headers = tool
                .headers
                .values()
                .flat_map(|value| template::names(value));
            for name in in_headers.chain(tool.env.iter().cloned()) {
                secrets.add_credential(self.environment.get(&name).unwrap_or_default());
            }
        }
    }

    fn add_secrets_of_url(&self, url: &str, secrets: &mut Secrets) {
        secrets.add_variable("", url);
        for (name, value) in url
            .split(['?', '&'])
            .filter_map(|pair| pair.split_once('='))
        {
            secrets.add_variable(name, &self.expanded(value));
        }
    }

    /// A variable that is not set is reported where the value is used.
    fn expanded(&self, value: &str) -> String {
        self.environment.expand(value).unwrap_or_default()
    }

    /// The variables that the settings call secret, whatever their names.
    pub fn secret_variables(&self) -> Vec<&str> {
        let mut names = vec!["MODEL_API_KEY", "AGENT_SERVE_TOKEN"];
        names.extend(self.file.serve.secret_variables());
        names.extend(self.file.search.secret_variables());
        for model in self.file.models.values() {
            names.extend(model.api_key_env.as_deref());
        }
        names
    }
}
