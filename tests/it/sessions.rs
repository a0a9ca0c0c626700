//! Saved conversations, and what they survive.

use std::os::unix::fs::MetadataExt;

use crate::support::*;

#[test]
fn continue_finds_this_folders_last_session_even_after_a_removal() {
    let mut home = Home::new();
    home.put("other/x", "");
    has!(
        home.ask([say("")], &["-c", "Go."]).0.exits(2).err,
        "no session"
    );
    home.ask([say("kept")], &["Go."]);
    home.ask([say("removed")], &["--session", "会话", "Go."]);
    home.ask([say("elsewhere")], &["-C", "other", "Go."]);
    home.ask([say("unsaved")], &["--no-session", "Go."]);
    has!(
        home.ask([say("x")], &["-c", "Go."]).1.last().text,
        "removed",
        !"elsewhere"
    );
    home.run(&["sessions", "rm", "会话"]).exits(0);
    has!(home.ask([say("x")], &["-c", "Go."]).1.last().text, "kept");
    has!(home.stored(), !"unsaved", !"removed");
    assert!(
        home.stored_files()
            .iter()
            .all(|file| file.metadata().unwrap().mode() & 0o077 == 0)
    );
    home.ask([say("x")], &["--session", "../escape", "Go."])
        .0
        .exits(2);
}

#[test]
fn sessions_are_listed_searched_shown_and_pruned() {
    let mut home = Home::new();
    home.ask([say("北京 is \"Sunny\"")], &["--session", "old", "天气?"]);
    home.ask([say("other")], &["--session", "new", "Go."]);
    let month_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(31 * 86_400);
    std::fs::File::open(home.data.join("sessions/old.jsonl"))
        .unwrap()
        .set_modified(month_ago)
        .unwrap();
    let ids = |words: &[&str]| {
        home.run(&[&["sessions", "--json"], words].concat())
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(|s| s["id"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(ids(&[]), ["new", "old"]);
    assert_eq!(
        [ids(&["search", "北京"]), ids(&["search", "\"sunny"])],
        [["old"], ["old"]]
    );
    assert!(ids(&["search", "calculator"]).is_empty());
    has!(
        home.run(&["sessions", "show", "old"]).out,
        "## User\n\n天气?\n\n## Assistant\n\n北京"
    );
    home.run(&["sessions", "rm", "--older-than", "30d"])
        .exits(0);
    assert_eq!(ids(&[]), ["new"]);
}

#[test]
fn the_first_released_format_opens_and_a_later_one_is_refused() {
    let mut home = Home::new();
    let saved = include_str!("../formats/session-1.jsonl");
    home.put("../home/agent/sessions/s.jsonl", saved);
    let sent = home.ask([say("x")], &["--session", "s", "Go."]).1.last();
    assert_eq!(sent.results(), ["6*7 = 42", "Created note.txt (2 bytes)"]);
    has!(sent.text, "六乘七", "thought-1", "It is 42.");
    has!(
        home.read("../home/agent/sessions/s.jsonl"),
        saved.replacen(r#""version":1"#, r#""version":2"#, 1)
    );
    home.put(
        "../home/agent/sessions/s.jsonl",
        saved.replacen(r#""version":1"#, r#""version":3"#, 1),
    );
    has!(
        home.ask([say("x")], &["--session", "s", "Go."])
            .0
            .exits(1)
            .err,
        "newer agent"
    );
}

#[test]
fn the_notes_of_the_first_format_become_state() {
    let mut home = Home::new();
    let page = Endpoint::answering(|_| body(200, "text/plain", "the page"));
    let saved = include_str!("../formats/session-1-notes.jsonl")
        .replace("/project", home.work.to_str().unwrap())
        .replace("http://127.0.0.1:9", &page.url);
    home.put("../home/agent/sessions/s.jsonl", saved);
    home.put("a.txt", "changed since it was read");
    let tool = |number| format!("[tools.t{number}]\ndescription = 'A tool'\ncommand = ['true']\n");
    home.configure(&(0..22).map(tool).collect::<String>());
    let replies = [
        call("fetch_url", json!({"url": format!("{}/typed", page.url)})),
        call("write_file", json!({"path": "a.txt", "content": "lost"})),
        call("remember", json!({"text": "planted"})),
        say("Done."),
    ];
    let (_, endpoint) = home.ask(replies, &["--session", "s", "--allow", "write", "Go."]);
    assert!(endpoint.seen()[0].tools().contains(&"t7"));
    let results = endpoint.last().results();
    has!(results[3], "the page");
    has!(results[4], "changed");
    assert_eq!(home.read("a.txt"), "changed since it was read");
    has!(results[5], "Denied", "outside content");
    has!(
        home.run(&["sessions", "show", "s", "--json"]).out,
        r#"{"plan":"[ ] ship it"}"#
    );
}

/// Answers of tool steps and of turns that are whole in `log`.
fn finished_steps(log: &[u8]) -> Vec<String> {
    let whole = &log[..log
        .iter()
        .rposition(|byte| *byte == b'\n')
        .map_or(0, |end| end + 1)];
    let records = json_lines(str::from_utf8(whole).unwrap());
    records
        .iter()
        .filter_map(|record| record["text"].as_str())
        .map(|text| json!(text).to_string().trim_matches('"').to_owned())
        .collect()
}

#[test]
fn a_session_cut_at_any_byte_resumes_with_every_finished_step() {
    let mut home = Home::new();
    let both = calls(&[
        ("calculator", json!({"expr": "1+1"})),
        ("calculator", json!({"expr": "2+2"})),
    ]);
    home.ask(
        [both, say("杭州")],
        &["--tools", "calculator", "--session", "whole", "问题"],
    );
    let log = std::fs::read(home.data.join("sessions/whole.jsonl")).unwrap();
    // One server resumes them all, which is quicker than a process for each byte.
    let endpoint = Endpoint::script([say("Done.")]);
    home.point_at(&endpoint);
    let server = crate::serve::Server::start(&mut home, &["--tools", "calculator"]);
    for cut in 0..=log.len() {
        let file = home.put(
            &format!("../home/agent/served-sessions/{cut}.jsonl"),
            &log[..cut],
        );
        assert_eq!(
            server
                .ask(json!({"prompt": "Go.", "session": cut.to_string()}))
                .1["answer"],
            "Done."
        );
        assert_eq!(
            json_lines(&std::fs::read_to_string(file).unwrap())[0]["version"],
            2
        );
    }
    for (cut, sent) in endpoint.seen().iter().enumerate() {
        finished_steps(&log[..cut])
            .iter()
            .for_each(|step| has!(sent.text, step.as_str()));
    }
}

#[test]
fn a_hundred_runs_killed_at_random_moments_lose_no_finished_step() {
    let endpoint = Endpoint::answering(|seen| match seen.prompt().contains("Resume.") {
        true => say("Done."),
        false => calls(&[0, 1].map(|n| {
            (
                "calculator",
                json!({"expr": format!("{}+{n}", seen.results().len())}),
            )
        }))
        .with(1, Part::Pause(1)),
    });
    let (home, mut random) = (Home::with(&endpoint), fastrand::Rng::with_seed(6));
    for run in 0..100 {
        let (name, task) = (run.to_string(), format!("task-{run}."));
        let mut child = home.start(&[
            "ask",
            "-q",
            "--tools",
            "calculator",
            "--session",
            &name,
            &task,
        ]);
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..90_000)));
        let _ = (child.kill(), child.wait());
        home.run(&["ask", "--session", &name, "Resume."]).exits(0);
        let (resumed, killed): (Vec<_>, Vec<_>) = endpoint
            .seen()
            .into_iter()
            .filter(|seen| seen.text.contains(&task))
            .partition(|seen| seen.text.contains("Resume."));
        if let Some(last) = killed.last() {
            assert!(resumed[0].results().starts_with(&last.results()));
        }
    }
}

#[test]
fn a_second_writer_waits_for_the_first() {
    let endpoint = Endpoint::script([say("Done.").with(0, Part::Pause(300))]);
    let home = Home::with(&endpoint);
    let runs = ["apple", "pear"].map(|word| home.start(&["ask", "--session", "s", word]));
    assert_eq!(runs.map(|run| Run::of(run).code), [0, 0]);
    has!(endpoint.last().text, "apple", "pear");
}

#[test]
fn a_failed_save_costs_neither_the_answer_nor_the_session() {
    let mut home = Home::new();
    home.ask([say("first")], &["--session", "s", "Go."]);
    let endpoint = Endpoint::script([
        stream(vec![json!({"content": "long ".repeat(20_000)})], "stop"),
        say("x"),
    ]);
    home.point_at(&endpoint);
    let run = home
        .shell("ulimit -f 40; agent ask -q --session s Go.")
        .exits(0);
    assert_eq!(run.out.matches("long").count(), 20_000);
    has!(run.err, "cannot save");
    home.run(&["ask", "--session", "s", "Go."]).exits(0);
    has!(endpoint.last().text, "first");
}

#[test]
fn a_refused_question_does_not_spoil_the_next() {
    let mut home = Home::new();
    home.ask(
        [error(400, "inappropriate content")],
        &["--session", "s", "first"],
    )
    .0
    .exits(1);
    let (run, endpoint) = home.ask([say("Fine.")], &["--session", "s", "second"]);
    has!(run.exits(0).err, "left out");
    assert_eq!(endpoint.last().prompt(), "second");
    has!(home.run(&["sessions", "show"]).out, "first");
    home.ask([error(404, "no such model")], &["--session", "s", "third"])
        .0
        .exits(1);
    has!(
        home.ask([say("Fine.")], &["--session", "s", "Try again."])
            .1
            .last()
            .prompt(),
        "third\n\n[This request failed"
    );
}

#[test]
fn a_search_matches_the_words_and_not_their_spelling_on_disk() {
    let mut home = Home::new();
    home.ask([say("Done.")], &["École\nother \"北京\""])
        .0
        .exits(0);
    for (words, found) in [
        ("éCOLE", 1),
        ("\"北京\"", 1),
        ("nother", 0),
        ("calculator", 0),
    ] {
        assert_eq!(
            home.run(&["sessions", "search", words, "--json"])
                .json()
                .as_array()
                .unwrap()
                .len(),
            found,
            "{words}"
        );
    }
}
