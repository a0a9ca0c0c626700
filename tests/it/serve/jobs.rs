//! Asynchronous runs, callbacks and `Idempotency-Key`.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const SECRET: &[u8] = b"made-up secret for these tests";

/// A shop whose tool `refund` is a POST to `billing`, with a model that refunds and then waits for the latch.
struct Shop {
    home: Home,
    billing: Endpoint,
    model: Endpoint,
    latch: Latch,
}

impl Shop {
    fn new(engine: &str) -> Self {
        let billing = Endpoint::script([body(200, "text/plain", "ok")]);
        let latch = Latch::default();
        let holding = latch.clone();
        let model = Endpoint::answering(move |seen| {
            if seen.results().is_empty() {
                return call("refund", json!({}));
            }
            holding.hold(say("Refunded."))
        });
        let mut home = Home::with(&model);
        home.set(
            "AGENT_CALLBACK_SECRET",
            &format!("whsec_{}", BASE64_STANDARD.encode(SECRET)),
        );
        home.set("OTHER_TOKEN", "other-0123456789abcdef");
        home.configure(&format!(
            r#"allow = ["refund"]
            tools.refund = {{ description = "Refund", method = "POST", url = "{}/refund" }}
            serve.callbacks = ["{engine}/done/"]
            serve.users.other.token_env = "OTHER_TOKEN""#,
            billing.origin
        ));
        Self {
            home,
            billing,
            model,
            latch,
        }
    }

    fn serve(&mut self) -> Server {
        Server::start(&mut self.home, &[])
    }

    fn wait_for_refund(&self) {
        assert!(soon(|| self.model.seen().len() == 2));
    }
}

fn send_with_key(server: &Server, key: &str, question: &str) -> TcpStream {
    server.send(
        "POST /v1/ask",
        TOKEN,
        &format!("idempotency-key: {key}\r\n"),
        question,
    )
}

fn run(server: &Server, job: &Value) -> Value {
    server
        .get(&format!("/v1/runs/{}", job["id"].as_str().unwrap()), TOKEN)
        .json()
}

fn header<'a>(seen: &'a Seen, name: &str) -> &'a str {
    let prefix = format!("{name}: ");
    seen.head
        .lines()
        .find_map(|line| line.strip_prefix(&prefix))
        .unwrap()
}

#[test]
fn a_key_acts_once_though_its_client_leaves_and_the_server_restarts() {
    let mut shop = Shop::new("https://flows.example");
    let server = shop.serve();
    let question = r#"{"prompt": "Refund.", "session": "s"}"#;
    let first = send_with_key(&server, "A1", question);
    shop.wait_for_refund();
    drop(first);
    let retries = [0; 3].map(|_| send_with_key(&server, "A1", question));
    shop.latch.open();
    let answers = retries.map(|retry| Response::read(retry).json());
    assert_eq!(answers[0]["answer"], "Refunded.");
    assert_eq!(answers[0], answers[2]);

    drop(server);
    let server = shop.serve();
    let reordered = r#"{"session":"s","prompt":"Refund."}"#;
    assert_eq!(
        Response::read(send_with_key(&server, "A1", reordered)).json(),
        answers[0]
    );
    assert_eq!(
        Response::read(send_with_key(&server, "A1", r#"{"prompt": "Other."}"#)).status,
        422
    );
    assert_eq!(shop.billing.seen().len(), 1);

    // Another user's key of the same text is their own.
    let others = server.send(
        "POST /v1/ask",
        "other-0123456789abcdef",
        "idempotency-key: A1\r\n",
        question,
    );
    assert_ne!(Response::read(others).json()["id"], answers[0]["id"]);
    assert_eq!(shop.billing.seen().len(), 2);
}

#[test]
fn requests_that_arrive_together_at_two_servers_act_once() {
    let mut shop = Shop::new("https://flows.example");
    shop.latch.open();
    let servers = [shop.serve(), shop.serve()];
    let sent =
        [0, 1, 0, 1, 0, 1].map(|at| send_with_key(&servers[at], "A1", r#"{"prompt": "Refund."}"#));
    for socket in sent {
        has!(Response::read(socket).body, "Refunded.");
    }
    assert_eq!(shop.billing.seen().len(), 1);
}

#[test]
fn a_key_is_used_up_only_by_a_run_that_could_have_acted() {
    let sum = call("calculator", json!({"expr": "1+1"}));
    let model = Endpoint::script([
        error(400, "down"),
        sum,
        error(400, "down again"),
        say("Done."),
    ]);
    let mut home = Home::with(&model);
    let server = Server::start(&mut home, &[]);
    for expected in ["down", "down again", "down again"] {
        let response = Response::read(send_with_key(&server, "k", r#"{"prompt": "Go."}"#));
        assert_eq!(response.status, 502);
        has!(response.body, expected);
    }
    assert_eq!(model.seen().len(), 3);
}

#[test]
fn a_job_can_be_watched_and_cancelled_by_its_user_alone() {
    let mut shop = Shop::new("https://flows.example");
    let server = shop.serve();
    let (status, job) = server.ask(json!({"prompt": "Refund.", "async": true}));
    assert_eq!(status, 202);
    shop.wait_for_refund();
    assert_eq!(run(&server, &job)["status"], "running");

    // A second server on the same data leaves a living one's jobs alone.
    assert_eq!(run(&shop.serve(), &job)["status"], "running");
    let path = format!("/v1/runs/{}", job["id"].as_str().unwrap());
    let delete = |token| Response::read(server.send(&format!("DELETE {path}"), token, "", ""));
    assert_eq!(server.get(&path, "other-0123456789abcdef").status, 404);
    assert_eq!(delete("other-0123456789abcdef").status, 404);
    assert_eq!(delete(TOKEN).json()["status"], "interrupted");
    assert_eq!(run(&server, &job)["tool_calls"][0]["status"], "ok");
}

#[test]
fn a_result_is_signed_tried_again_and_never_redirected() {
    let elsewhere = Endpoint::script([body(200, "text/plain", "")]);
    let moved = body(307, "text/plain", "").header("location", &elsewhere.origin);
    let engine = Endpoint::script([moved, body(204, "text/plain", "")]);
    let mut shop = Shop::new(&engine.origin);
    shop.latch.open();
    let server = shop.serve();
    let to = |path: &str| json!({"prompt": "Refund.", "callback_url": format!("{}{path}", engine.origin)});
    assert_eq!(server.ask(to("/done/../admin")).0, 403);
    let (_, job) = server.ask(to("/done/7"));
    assert!(soon(
        || run(&server, &job)["callback"] == json!({"status": "delivered", "attempts": 2})
    ));

    let posted = engine.last();
    assert_eq!(posted.path, "/done/7");
    assert_eq!(posted.json["answer"], "Refunded.");
    assert_eq!(posted.json["id"], job["id"]);
    assert_eq!(
        header(&posted, "webhook-id"),
        header(&engine.seen()[0], "webhook-id")
    );
    let signed = [
        header(&posted, "webhook-id"),
        header(&posted, "webhook-timestamp"),
        &posted.text,
    ]
    .join(".");
    let tag = ring::hmac::sign(
        &ring::hmac::Key::new(ring::hmac::HMAC_SHA256, SECRET),
        signed.as_bytes(),
    );
    assert_eq!(
        header(&posted, "webhook-signature"),
        format!("v1,{}", BASE64_STANDARD.encode(tag))
    );
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_killed_job_is_reported_with_its_calls_and_not_run_again() {
    let engine = Endpoint::script([body(200, "text/plain", "")]);
    let mut shop = Shop::new(&engine.origin);
    let server = shop.serve();
    let question =
        json!({"prompt": "Refund.", "callback_url": format!("{}/done/7", engine.origin)})
            .to_string();
    let job = Response::read(send_with_key(&server, "A1", &question)).json();
    shop.wait_for_refund();
    drop(server);

    let server = shop.serve();
    assert!(soon(|| engine.seen().len() == 1));
    let posted = engine.last().json;
    assert_eq!(posted["status"], "interrupted");
    assert_eq!(posted["tool_calls"][0]["name"], "refund");
    let retried = Response::read(send_with_key(&server, "A1", &question)).json();
    assert_eq!(retried["id"], job["id"]);
    assert_eq!(retried["status"], "interrupted");
    assert_eq!(shop.billing.seen().len(), 1);
}

#[test]
fn sigterm_finishes_a_job_and_the_next_server_delivers_it() {
    let engine = Endpoint::script([error(500, "later"), body(200, "text/plain", "")]);
    let mut shop = Shop::new(&engine.origin);
    let mut server = shop.serve();
    server.ask(json!({"prompt": "Refund.", "callback_url": format!("{}/done/7", engine.origin)}));
    shop.wait_for_refund();
    signal(&server.child, libc::SIGTERM);
    assert!(soon(|| server.log().contains("stopping")));
    shop.latch.open();
    assert!(server.child.wait().unwrap().success());

    let _next = shop.serve();
    assert!(soon(|| engine.seen().len() == 2));
    assert_eq!(engine.last().json["answer"], "Refunded.");
}
