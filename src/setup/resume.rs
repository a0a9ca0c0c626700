//! A resumed session keeps its `-m`, `--agent` and `--system`, unless flags change them. The endpoint and the
//! instructions in files are read afresh.

use serde_json::json;

use crate::config::{Options, Settings};
use crate::session::Session;
use crate::session::state::{SavedOptions, Update};
use crate::util::text;

/// Fills in the options that the flags left out.
pub fn keep_options(settings: &mut Settings, session: &Session) {
    let saved = session.journal.model_state().options.clone();
    let options = &mut settings.options;
    // A role that is named anew brings its own model, and a model's name means nothing at another endpoint.
    let same_role = options.role.is_none() || options.role == saved.role;
    if options.model.is_none() && same_role && endpoint_flags(options) == saved.endpoint {
        options.model = saved.model;
    }
    options.role = options.role.take().or(saved.role);
    options.system = options.system.take().or(saved.system);
}

/// Notes the options that `session` goes on with when it is resumed.
pub fn save_options(settings: &Settings, session: &Session) {
    let options = &settings.options;
    session.journal.update(Update::Options(SavedOptions {
        model: options.model.clone(),
        endpoint: options.model.as_ref().and(endpoint_flags(options)),
        role: options.role.clone(),
        system: options
            .system
            .as_ref()
            .map(|text| settings.secrets.scrub(text).into_owned()),
    }));
}

/// A hash, since a URL may hold a key.
fn endpoint_flags(options: &Options) -> Option<String> {
    if options.provider.is_none() && options.base_url.is_none() && !options.local {
        return None;
    }
    Some(text::fingerprint(
        json!([options.provider, options.base_url, options.local]).to_string(),
    ))
}
