//! The OpenAI-compatible routes. Each of the user's agents is a model. The client sends the conversation, and the
//! tools are the server's: those that a client offers are never called.

pub mod chat;
pub mod responses;
mod turn;

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::refusal::Refusal;
use super::users::User;

pub async fn models(Extension(user): Extension<Arc<User>>) -> Json<Value> {
    let models: Vec<Value> = user.agents.iter().map(|(name, _)| describe(name)).collect();
    Json(json!({"object": "list", "data": models}))
}

pub async fn model(
    Extension(user): Extension<Arc<User>>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Refusal> {
    match user.agent(Some(&name)) {
        Ok(_) => Ok(Json(describe(&name))),
        Err(refusal) => Err(Refusal::new(StatusCode::NOT_FOUND, refusal.message)),
    }
}

fn describe(name: &str) -> Value {
    json!({"id": name, "object": "model", "created": 0, "owned_by": "agent"})
}
