//! Making an agent, making a changed copy of one, and looking at its parts.

use std::sync::Arc;

use super::Agent;
use super::check::Check;
use super::hook::{Hook, Recall};
use crate::secrets::Secrets;
use crate::session::scope::ScopeConfig;
use crate::tool::Tool;
use crate::tool::registry::Registry;
use crate::types::context::Limits;
use crate::types::model::{ASSUMED_WINDOW, Model};
use crate::types::rights::Rights;
use crate::workspace::Workspace;

impl Agent {
    /// An agent with no tools yet. [`Agent::from_environment`] makes the one that the command line runs.
    pub fn new(model: Arc<dyn Model>, scope_config: ScopeConfig) -> Self {
        Self {
            model,
            small_model: None,
            instructions: Arc::default(),
            role_instructions: Arc::default(),
            tools: Registry::default(),
            checks: Vec::new(),
            hooks: Vec::new(),
            recall: Vec::new(),
            fold_reader: None,
            limits: Limits::default(),
            scope_config,
        }
    }

    /// Adds a tool, or replaces the one of that name. It can be called from the next step on.
    pub fn register(&self, tool: impl Tool + 'static) {
        self.tools.insert(Arc::new(tool));
    }

    /// A copy that asks this model.
    pub fn with_model(&self, model: Arc<dyn Model>) -> Self {
        Self {
            model,
            ..self.clone()
        }
    }

    /// A copy that gives summaries and sub-agents' work to this model.
    pub fn with_small_model(&self, small_model: Option<Arc<dyn Model>>) -> Self {
        Self {
            small_model,
            ..self.clone()
        }
    }

    /// A copy whose system prompt has `more` too.
    pub fn with_instructions(&self, more: &str) -> Self {
        let instructions = format!("{}\n\n{more}", self.instructions);
        self.with_only_instructions(instructions.trim())
    }

    pub(crate) fn with_only_instructions(&self, instructions: &str) -> Self {
        Self {
            instructions: instructions.into(),
            ..self.clone()
        }
    }

    pub(crate) fn with_role_instructions(&self, instructions: &str) -> Self {
        Self {
            role_instructions: instructions.into(),
            ..self.clone()
        }
    }

    /// A copy with only the tools that `keep` accepts. Tools that are registered later are not shared with it.
    pub fn with_tools(&self, keep: impl Fn(&str) -> bool) -> Self {
        Self {
            tools: self.tools.subset(keep),
            ..self.clone()
        }
    }

    /// A copy whose answers must pass `check` too.
    pub fn with_check(&self, check: impl Check + 'static) -> Self {
        let mut copy = self.clone();
        copy.checks.push(Arc::new(check));
        copy
    }

    /// A copy that calls `hook` too, around each tool call and at the end of each turn.
    pub fn with_hook(&self, hook: Arc<dyn Hook>) -> Self {
        let mut copy = self.clone();
        copy.hooks.push(hook);
        copy
    }

    pub(crate) fn with_recall(&self, recall: Option<Arc<dyn Recall>>) -> Self {
        let mut copy = self.clone();
        copy.recall.extend(recall);
        copy
    }

    /// A copy that folds old steps, and offers `reader` to get them back.
    pub(crate) fn with_folding(&self, reader: impl Tool + 'static) -> Self {
        let fold_reader = Some(reader.spec().name);
        self.register(reader);
        Self {
            fold_reader,
            ..self.clone()
        }
    }

    /// A copy with these bounds on each question.
    pub fn with_limits(&self, limits: Limits) -> Self {
        Self {
            limits,
            ..self.clone()
        }
    }

    /// A copy whose new sessions start with these rights and no others.
    pub fn with_rights(&self, rights: Rights) -> Self {
        self.with_scope_config(ScopeConfig {
            rights,
            ..self.scope_config.clone()
        })
    }

    /// A copy whose new sessions belong to this user.
    pub fn with_user(&self, name: &str) -> Self {
        self.with_scope_config(ScopeConfig {
            user: Some(name.to_owned()),
            ..self.scope_config.clone()
        })
    }

    pub(crate) fn with_scope_config(&self, scope_config: ScopeConfig) -> Self {
        Self {
            scope_config,
            ..self.clone()
        }
    }

    /// The model that does the work.
    pub fn model(&self) -> &Arc<dyn Model> {
        &self.model
    }

    /// The bounds on each question.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The rights that a new session starts with.
    pub fn rights(&self) -> &Rights {
        &self.scope_config.rights
    }

    /// The folder that it works in.
    pub fn workspace(&self) -> &Arc<Workspace> {
        &self.scope_config.workspace
    }

    pub(crate) fn secrets(&self) -> &Arc<Secrets> {
        &self.scope_config.secrets
    }

    pub(crate) fn scope_config(&self) -> &ScopeConfig {
        &self.scope_config
    }

    pub(crate) fn tools(&self) -> &Registry {
        &self.tools
    }

    /// The model's window, in tokens.
    pub(crate) fn window(&self) -> usize {
        self.model.info().window.unwrap_or(ASSUMED_WINDOW)
    }
}
