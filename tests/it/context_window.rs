//! Fitting a long conversation or a long input into the model's window.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

const WINDOW: usize = 8_192;

/// A model with a small window that thinks aloud through `steps` file reads. With `states_window`, it lists that.
fn small_model(steps: usize, states_window: bool) -> Endpoint {
    let step = AtomicUsize::new(0);
    Endpoint::answering(move |seen| {
        let tokens = seen.text.len() / 4;
        let reply = |deltas, finish| stream_counting(deltas, finish, tokens);
        if seen.path.ends_with("/models") {
            return json_reply(
                json!({"data": [{"id": "m", "max_model_len": states_window.then_some(WINDOW)}]}),
            );
        }
        if tokens > WINDOW {
            return error(
                400,
                &format!("This model's maximum context length is {WINDOW} tokens."),
            );
        }
        if seen.tools().is_empty() {
            return reply(vec![json!({"content": "summary-text"})], "stop");
        }
        match step.fetch_add(1, Ordering::SeqCst) {
            0 => reply(
                vec![call_delta(
                    0,
                    "update_plan",
                    &json!({"steps": ["[x] look", "plan-step"]}),
                )],
                "tool_calls",
            ),
            n if n <= steps => reply(
                vec![
                    json!({"content": "thinking aloud ".repeat(60)}),
                    call_delta(0, "read_file", &json!({"path": format!("f{n}")})),
                ],
                "tool_calls",
            ),
            _ => reply(vec![json!({"content": "Done."})], "stop"),
        }
    })
}

#[test]
fn a_long_task_keeps_its_goal_its_plan_and_its_latest_steps() {
    for states_window in [true, false] {
        let endpoint = small_model(40, states_window);
        let home = Home::with(&endpoint);
        (1..=40).for_each(|n| {
            drop(home.put(
                &format!("f{n}"),
                format!(
                    "mark-{n}\n{}deep-{n}\n{}",
                    "some text\n".repeat(100),
                    "more text\n".repeat(100)
                ),
            ))
        });
        assert_eq!(
            home.run(&["ask", "Never touch task-5521."]).exits(0).out,
            "Done.\n"
        );
        has!(
            endpoint.last().text,
            "Never touch task-5521.",
            "plan-step",
            "summary-text",
            "deep-40",
            !"deep-1\\n"
        );
        has!(home.stored(), "deep-1\\n");
        let seen = endpoint.seen();
        assert_eq!(
            seen.iter()
                .filter(|seen| seen.text.len() / 4 > WINDOW)
                .count(),
            usize::from(!states_window)
        );
        let steps: Vec<_> = seen
            .iter()
            .filter(|seen| !seen.tools().is_empty())
            .collect();
        let cache_misses = steps
            .windows(2)
            .filter(|pair| !pair[1].messages().starts_with(pair[0].messages()))
            .count();
        assert!(cache_misses <= 12, "{cache_misses}");
    }
}

#[test]
fn input_larger_than_the_window_is_searched_or_refused_but_never_silently_cut() {
    let endpoint = Endpoint::answering(|seen| match seen.results().pop() {
        Some(found) => say(&found),
        None => call(
            "search_files",
            json!({"pattern": "needle", "path": seen.prompt().split(" is in ").last().unwrap().split(':').next()}),
        ),
    });
    let home = Home::with(&endpoint);
    let log = "hay hay hay\n".repeat(50_000) + "the needle\n" + &"hay hay hay\n".repeat(50_000);
    let run = home.pipe(log.clone(), &["ask", "Find it."]).exits(0);
    has!(run.out, ":50003: the needle");
    has!(run.err, "does not fit");
    has!(endpoint.last().prompt(), "Find it.");
    has!(
        home.pipe(log, &["ask", "--no-tools", "Find it."])
            .exits(1)
            .err,
        "1200020 bytes"
    );
}

#[test]
fn compact_summarises_with_the_small_model() {
    let (main, small) = (
        Endpoint::script([say("long answer"), say("Second."), say("Third.")]),
        Endpoint::script([say("summary-text")]),
    );
    let home = Home::with(&main);
    home.configure(&format!(
        "small_model = 'fast'\n[models.fast]\nbase_url = '{}'\nname = 's'",
        small.url
    ));
    let mut pty = Pty::start(home.program(AGENT, &[]));
    ["First rule.", "Two.", "/compact", "Three."]
        .iter()
        .for_each(|line| pty.enter(line));
    pty.shows("Third.");
    has!(small.last().text, "long answer");
    has!(
        main.last().text,
        "First rule.",
        "summary-text",
        !"long answer"
    );
}
