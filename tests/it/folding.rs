//! Old steps are folded into a line each, and nothing is lost by it.

use crate::support::*;

/// A home with files of 6 KB, each of which ends in its own mark.
fn home_with_files(count: usize) -> Home {
    let home = Home::new();
    for number in 0..count {
        home.put(
            &format!("{number}.txt"),
            format!("{}end-{number}.", "an ordinary line\n".repeat(350)),
        );
    }
    home
}

fn reads(count: usize) -> Vec<Reply> {
    let read = |number| {
        let reply = call("read_file", json!({"path": format!("{number}.txt")}));
        reply.with(
            0,
            Part::Bytes(
                format!(
                    "data: {}\n\n",
                    json!({"choices": [{"delta": {"content": format!("thought-{number}.")}}]})
                )
                .into(),
            ),
        )
    };
    (0..count).map(read).collect()
}

fn then(mut first: Vec<Reply>, more: impl IntoIterator<Item = Reply>) -> Vec<Reply> {
    first.extend(more);
    first
}

#[test]
fn old_output_is_folded_in_batches_and_the_rest_stays_whole() {
    let mut home = home_with_files(45);
    let plan = call("update_plan", json!({"steps": ["keep-the-plan"]}));
    let replies = then(then(vec![plan], reads(45)), [say("Done.")]);
    let (run, endpoint) = home.ask(replies, &["--session", "s", "The task-77."]);
    run.exits(0);
    let requests = endpoint.seen();
    for (step, request) in requests.iter().enumerate().skip(1) {
        has!(request.text, "task-77", "keep-the-plan");
        let read_so_far = step - 1;
        for number in 0..read_so_far {
            has!(request.text, format!("thought-{number}."));
        }
        for number in read_so_far.saturating_sub(10)..read_so_far {
            has!(request.text, format!("end-{number}."));
        }
    }
    has!(
        endpoint.last().text,
        !"end-0.",
        "read_file 0.txt → an ordinary line"
    );
    let rewrites = requests.windows(2).filter(|pair| {
        !pair[1]
            .text
            .starts_with(pair[0].text.trim_end_matches("]}"))
    });
    assert_eq!(rewrites.count(), 2);
    has!(home.run(&["sessions", "show", "s"]).out, "end-0.");
}

#[test]
fn what_was_folded_can_be_read_again_after_a_resume_and_cannot_be_written() {
    let mut home = home_with_files(30);
    let before = home
        .ask(then(reads(30), [say("Done.")]), &["--session", "s", "Go."])
        .1
        .last();
    home.put("2.txt", "changed since");
    let replies = [
        call("read_folded", json!({"number": 3})),
        call(
            "write_file",
            json!({"path": "copy.txt", "content": "an ordinary… [folded #3]"}),
        ),
        call(
            "write_file",
            json!({"path": "fine.txt", "content": "[folded #900] and [folded #n]"}),
        ),
        say("Done."),
    ];
    let (_, endpoint) = home.ask(replies, &["--session", "s", "--allow", "write", "More."]);
    assert!(
        endpoint.seen()[0]
            .text
            .starts_with(before.text.trim_end_matches("]}"))
    );
    assert!(before.tools().contains(&"read_folded"));
    let results = endpoint.last().results();
    has!(results[results.len() - 3], "2.txt", "end-2.");
    has!(results[results.len() - 2], "not run", "[folded #3]");
    assert_eq!(home.read("copy.txt"), "(missing)");
    assert_eq!(home.read("fine.txt"), "[folded #900] and [folded #n]");
}

#[test]
fn nothing_is_folded_for_a_small_gain_or_against_the_settings() {
    let sums = (0..45).map(|number| call("calculator", json!({"expr": format!("{number}+1")})));
    let (_, endpoint) = Home::new().ask(then(sums.collect(), [say("Done.")]), &["Go."]);
    assert_eq!(endpoint.last().results().len(), 45);
    has!(endpoint.last().text, !"folded");

    let mut home = home_with_files(30);
    home.configure("fold = false");
    let (_, endpoint) = home.ask(then(reads(30), [say("Done.")]), &["Go."]);
    has!(endpoint.last().text, "end-0.", !"folded");
}
