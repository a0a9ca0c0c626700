//! What each provider wants, and what is done when one refuses.

mod cures;
mod messages;
mod presets;

use crate::support::*;

/// Its first bytes make it an image.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n made up";

/// A home whose default model is this provider's, at `endpoint`, with `more` in its entry.
fn home_at(provider: &str, endpoint: &Endpoint, more: &str) -> Home {
    let home = Home::new();
    home.configure(&format!(
        "model = 'a'\n[models.a]\nprovider = '{provider}'\nbase_url = '{}'\napi_key = '{KEY}'\n{more}",
        endpoint.url
    ));
    home
}

/// A Messages stream of these blocks. Text, arguments and signatures come as deltas.
fn message(blocks: &[Value], stop_reason: &str) -> Reply {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90});
    let mut all = vec![json!({"type": "message_start", "message": {"usage": usage}})];
    for (index, block) in blocks.iter().enumerate() {
        let mut start = block.clone();
        let delta = match block["type"].as_str().unwrap() {
            "text" => json!({"text": std::mem::replace(&mut start["text"], "".into())}),
            "thinking" => {
                json!({"signature": std::mem::replace(&mut start["signature"], "".into())})
            }
            _ => {
                let input = std::mem::replace(&mut start["input"], json!({}));
                json!({"partial_json": input.as_str().map_or(input.to_string(), str::to_owned)})
            }
        };
        all.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        all.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        all.push(json!({"type": "content_block_stop", "index": index}));
    }
    all.push(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 100}}));
    all.push(json!({"type": "message_stop"}));
    events(all)
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// "Done." over whichever wire was asked.
fn done(seen: &Seen) -> Reply {
    if seen.path.ends_with("/messages") {
        message(&[text("Done.")], "end_turn")
    } else if seen.path.ends_with("/responses") {
        let item =
            json!({"type": "message", "content": [{"type": "output_text", "text": "Done."}]});
        json_reply(json!({"status": "completed", "output": [item], "usage": {"input_tokens": 100}}))
    } else {
        say("Done.")
    }
}
