//! Fetching the embedded model. `.ci/run` runs the model itself.

use crate::support::*;

fn fetch(hub: &Endpoint, flags: &[&str]) -> (Home, Run) {
    let mut home = Home::new();
    home.set("HF_ENDPOINT", &hub.origin);
    let run = home
        .run(&[&["ask", "--local", "Go."], flags].concat())
        .exits(1);
    (home, run)
}

#[test]
fn a_file_with_the_wrong_checksum_is_removed() {
    let hub = Endpoint::script([json_reply(json!({"tampered": true}))]);
    let (home, run) = fetch(&hub, &[]);
    has!(
        hub.last().path,
        "/ibm-granite/granite-4.0-350m/resolve/",
        "/config.json",
        !"/main/"
    );
    has!(run.err, "checksum");
    has!(home.stored(), !"tampered");
}

#[test]
fn a_download_resumes_and_another_family_is_refused_before_its_weights() {
    let hub = Endpoint::script([
        body(200, "text/plain", "first,")
            .with(1, Part::Pause(100))
            .with(2, Part::HangUp),
        body(206, "text/plain", "second"),
    ]);
    let (home, run) = fetch(&hub, &["-m", "some/other"]);
    has!(hub.last().head, "range: bytes=6-");
    has!(home.stored(), "first,second");
    has!(run.err, "dense Granite 4.0");
    assert_eq!(hub.seen().len(), 2);
}
