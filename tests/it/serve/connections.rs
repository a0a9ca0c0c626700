//! Load, clients that leave or stall, and stopping.

use super::*;

#[test]
fn a_full_server_says_429_a_client_that_leaves_cancels_and_sigterm_drains() {
    let latch = Latch::default();
    let endpoint = Endpoint::script([latch.hold(say("Done."))]);
    let mut home = Home::with(&endpoint);
    let mut server = Server::start(&mut home, &["--max-runs", "1"]);
    let leaving = server.send("POST /v1/ask", TOKEN, "", r#"{"prompt": "a"}"#);
    assert!(soon(|| endpoint.seen().len() == 1));
    assert_eq!(server.ask(json!({"prompt": "b"})).0, 429);
    drop(leaving);
    assert!(soon(|| server.health()["cancelled"] == 1));
    assert_eq!(server.health()["running"], 0);

    let staying = server.send("POST /v1/ask", TOKEN, "", r#"{"prompt": "c"}"#);
    assert!(soon(|| endpoint.seen().len() == 2));
    signal(&server.child, libc::SIGTERM);
    assert!(soon(|| server
        .log()
        .contains("stopping after 1 run under way")));
    latch.open();
    has!(Response::read(staying).body, "Done.");
    assert!(server.child.wait().unwrap().success());
}

/// Clients that send nothing, half of the headers, half of the body, and that read no response.
fn stalled_clients(server: &Server, endpoint: &Endpoint) -> [TcpStream; 4] {
    let connect = |sent: &str| {
        let mut socket = TcpStream::connect(&server.address).unwrap();
        socket.write_all(sent.as_bytes()).unwrap();
        socket
    };
    let asked = endpoint.seen().len();
    let half_body = format!(
        "POST /v1/ask HTTP/1.1\r\nauthorization: Bearer {TOKEN}\r\ncontent-length: 9\r\n\r\n{{"
    );
    let clients = [
        connect(""),
        connect("POST /v1/ask HTTP/1.1\r\n"),
        connect(&half_body),
        server.send(
            "POST /v1/responses",
            TOKEN,
            "",
            r#"{"input": "Go.", "stream": true}"#,
        ),
    ];
    assert!(soon(|| endpoint.seen().len() > asked));
    clients
}

#[test]
fn a_stalled_client_holds_neither_its_connection_nor_the_server() {
    // A stream has its text five times, which is more than the sockets' buffers take.
    let long = stream(vec![json!({"content": "word ".repeat(800_000)})], "stop");
    let endpoint = Endpoint::script([long]);
    let mut home = Home::with(&endpoint);
    let serving = Server::start(&mut home, &[]);
    let mut stopping = Server::start(&mut home, &[]);
    let [silent, half_head, half_body, _unread] = stalled_clients(&serving, &endpoint);
    let _clients = stalled_clients(&stopping, &endpoint);
    signal(&stopping.child, libc::SIGTERM);

    for mut client in [silent, half_head] {
        client
            .set_read_timeout(Some(Duration::from_secs(90)))
            .unwrap();
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
    }
    assert_eq!(Response::read(half_body).status, 408);
    let has_stopped = (0..4).any(|_| soon(|| stopping.child.try_wait().unwrap().is_some()));
    assert!(has_stopped);
}
