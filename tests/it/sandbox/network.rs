//! The network, one host, and the machine's own sockets.

use std::net::UdpSocket;
use std::os::unix::net::UnixListener;

use super::*;

fn port_of(site: &Endpoint) -> &str {
    site.origin.rsplit(':').next().unwrap()
}

/// Sends `request` to the proxy that the command was given, and prints the reply's first line.
fn through_proxy(request: &str) -> String {
    format!(
        r"exec 3<>/dev/tcp/127.0.0.1/${{HTTPS_PROXY##*:}}; printf '{request} HTTP/1.1\r\n\r\n' >&3; head -1 <&3"
    )
}

#[test]
fn the_machines_ports_need_net() {
    let home = Home::new();
    let site = Endpoint::script([say("")]);
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let reach = format!(
        "echo x >/dev/udp/127.0.0.1/{}; echo x >/dev/tcp/127.0.0.1/{}",
        udp.local_addr().unwrap().port(),
        port_of(&site)
    );
    has!(
        sh(&home, &reach, WRITE),
        &format!("\"net:localhost:{}\"", port_of(&site))
    );
    assert!(udp.recv(&mut [0; 8]).is_err());
    assert_eq!(site.connections(), 0);
    sh(&home, &reach, &["--allow", "net"]);
    assert!(soon(|| udp.recv(&mut [0; 8]).is_ok()));
    assert!(soon(|| site.connections() == 1));
}

#[test]
fn the_hint_names_the_host_that_was_tried() {
    has!(
        sh(&Home::new(), "echo x >/dev/tcp/registry.example/443", &[]),
        "\"net:registry.example\""
    );
}

#[test]
fn one_host_is_reached_directly_or_through_the_proxy_and_no_other() {
    let home = Home::new();
    let wanted = Endpoint::script([say("")]);
    let other = Endpoint::script([say("")]);
    let right = format!("net:127.0.0.1:{}", port_of(&wanted));
    for site in [&wanted, &other] {
        let port = port_of(site);
        let direct = format!(
            "exec 4<>/dev/tcp/127.0.0.1/{port} && printf 'GET / HTTP/1.1\\r\\n\\r\\n' >&4 && head -1 <&4"
        );
        sh(&home, &direct, &["--allow", &right]);
    }
    assert_eq!(wanted.connections(), 1);
    let tunnel = |site| through_proxy(&format!("CONNECT 127.0.0.1:{}", port_of(site)));
    has!(sh(&home, &tunnel(&wanted), &["--allow", &right]), "200 OK");
    has!(
        sh(&home, &tunnel(&other), &["--allow", &right]),
        "403 Forbidden"
    );
    assert_eq!(other.connections(), 0);
}

#[test]
fn one_host_is_reached_through_the_users_own_proxy() {
    let mut home = Home::new();
    let upstream = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    home.set(
        "HTTPS_PROXY",
        &format!("http://ada:{SECRET}@{}", upstream.local_addr().unwrap()),
    );
    let serving = std::thread::spawn(move || {
        use std::io::{Read, Write};
        let mut client = upstream.accept().unwrap().0;
        let mut request = [0; 500];
        let length = client.read(&mut request).unwrap();
        client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").unwrap();
        String::from_utf8_lossy(&request[..length]).into_owned()
    });
    let command = format!(
        "{}; env | tr a-z A-Z | sed s/PLUM/PEAR/",
        through_proxy("CONNECT 192.0.2.1:443")
    );
    has!(
        sh(&home, &command, &["--allow", "net:192.0.2.1"]),
        "200 OK",
        !"PEAR"
    );
    has!(
        serving.join().unwrap(),
        "CONNECT 192.0.2.1:443",
        "Proxy-Authorization: Basic"
    );
}

#[test]
fn the_machines_unix_sockets_are_out_of_reach() {
    let home = Home::new();
    for path in ["outsider.sock", "../outsider.sock"] {
        let listener = UnixListener::bind(home.work.join(path)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let connect = format!(
            "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(\"{path}\") or print 6 * 7'"
        );
        has!(sh(&home, &connect, &["--allow", "read,write,net"]), "42");
        assert!(listener.accept().is_err());
    }
}
