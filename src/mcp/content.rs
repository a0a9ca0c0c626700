//! A server's result, as text and images for the model.

use serde_json::Value;

use crate::tool::Output;
use crate::types::message::Image;
use crate::util::json;

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub fn output_of(result: &Value) -> Output {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for part in result["content"].as_array().into_iter().flatten() {
        let field = |name: &str| json::plain(&part[name]);
        let text = match part["type"].as_str().unwrap_or_default() {
            "text" => field("text"),
            "image" if IMAGE_TYPES.contains(&field("mimeType").as_str()) => {
                images.push(Image {
                    media_type: field("mimeType"),
                    data: field("data"),
                });
                format!("[an image, {}]", field("mimeType"))
            }
            "resource" if part["resource"]["text"].is_string() => {
                json::plain(&part["resource"]["text"])
            }
            "resource_link" => format!("[{}]({})", field("name"), field("uri")),
            other => format!("[{other} content that cannot be shown]"),
        };
        texts.push(text);
    }
    let structured = &result["structuredContent"];
    if !structured.is_null() && !texts.iter().any(|text| says_the_same(text, structured)) {
        texts.push(structured.to_string());
    }
    Output {
        text: texts.join("\n"),
        images,
        keep: false,
    }
}

/// Most servers repeat their structured content as text, or wrap their text in it.
fn says_the_same(text: &str, structured: &Value) -> bool {
    if let Some(fields) = structured.as_object()
        && fields.len() == 1
        && fields.values().all(|field| field == text)
    {
        return true;
    }
    serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *structured)
}
