//! Turns a panic into an error, so that a bug in one tool or parser fails that call and not the whole process.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use anyhow::{Error, Result, anyhow};
use futures_util::FutureExt;

pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T> {
    std::panic::catch_unwind(AssertUnwindSafe(work)).map_err(to_error)
}

pub async fn catch_async<T>(work: impl Future<Output = T>) -> Result<T> {
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .map_err(to_error)
}

fn to_error(payload: Box<dyn Any + Send>) -> Error {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let literal = payload.downcast_ref::<&str>().copied();
    anyhow!(
        "it crashed, which is a bug: {}",
        formatted.or(literal).unwrap_or("no cause is known")
    )
}
