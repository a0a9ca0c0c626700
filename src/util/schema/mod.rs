//! JSON Schemas: the short form, validation, and a tool's arguments in their light.

mod arguments;
mod short;
#[cfg(test)]
mod tests;
mod validate;

pub use arguments::{coerce, to_json};
use serde_json::Value;
pub use short::parse;
pub use validate::Validator;

/// The schema of a Rust type, in the plain form that every provider accepts.
pub fn of<T: schemars::JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let plain = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("title");
        schema.remove("format");
        if let Some([kind, null]) = schema
            .get("type")
            .and_then(Value::as_array)
            .map(Vec::as_slice)
            && null == "null"
        {
            schema.insert("type".into(), kind.clone());
        }
    });
    settings
        .with_transform(plain)
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}
