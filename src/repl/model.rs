//! `/model`.

use anyhow::Result;

use super::{Repl, remark};
use crate::config::endpoint::LOCAL;
use crate::util::text;
use crate::{setup, ui};

impl Repl {
    /// The models that have a name in the settings, and the embedded one.
    pub(super) fn model_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.app.settings.file.models.keys().cloned().collect();
        if cfg!(feature = "local") {
            names.push(LOCAL.to_owned());
        }
        names
    }

    pub(super) async fn show_model(&mut self) -> Result<()> {
        ui::print(&self.app.agent.model().info().name)?;
        let mut names = self.model_names();
        names.extend(self.models_of_the_endpoint().await?);
        remark(&format!(
            "/model NAME takes {}",
            text::one_line(&names.join(", "), 400)
        ));
        Ok(())
    }

    pub(super) async fn change_model(&mut self, name: &str) -> Result<()> {
        let mut settings = self.app.settings.clone();
        let is_configured = settings.file.models.contains_key(name);
        // With --local, a name is another model of that family, unless the settings know it.
        settings.options.local &= !is_configured && name.contains('/');
        if is_configured {
            settings.options.provider = None;
            settings.options.base_url = None;
        }
        settings.options.model = Some(name.to_owned());
        let model = setup::models::main(&settings, &self.app.http, &|text| {
            self.terminal.notice(text)
        })?;
        self.app.agent = self.app.agent.with_model(model);
        self.model_options = settings.options;
        ui::print(&self.app.agent.model().info().name)?;
        if is_configured || name == "auto" {
            return Ok(());
        }
        let listed = self.models_of_the_endpoint().await?;
        if !listed.is_empty() && !listed.iter().any(|id| id == name) {
            let nearest = text::did_you_mean(name, listed.iter().map(String::as_str));
            remark(&format!("the endpoint does not list that one.{nearest}"));
        }
        Ok(())
    }

    /// None if the endpoint lists none, or the user does not wait for it.
    async fn models_of_the_endpoint(&mut self) -> Result<Vec<String>> {
        let mut settings = self.app.settings.clone();
        settings.options = self.model_options.clone();
        let listing = setup::models::listed(settings.main_model()?, &settings);
        let Some(Ok(models)) = self.stoppable(listing).await else {
            return Ok(Vec::new());
        };
        Ok(models.into_iter().map(|(id, _)| id).collect())
    }
}
