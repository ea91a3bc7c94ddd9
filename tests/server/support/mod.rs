//! A scripted provider, a raw client and a launcher for the binary. All of them use real sockets on
//! loopback.

pub mod chat;
mod client;
mod http;
pub mod journal;
mod launch;
mod mock;

use std::time::{Duration, Instant};

pub use client::{Client, Reply, get, post};
pub use http::Message;
pub use launch::{Launch, Proxy};
pub use mock::{Mock, Peer};
use serde_json::json;
use socket2::{Domain, Socket, Type};

/// How long a test waits for what must happen. It is generous, since it only ever delays a failure.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The path and a plain request of Chat Completions, Responses and Messages.
pub fn every_api(stream: bool) -> [(&'static str, String); 3] {
    let said = json!([{"role": "user", "content": "Hello."}]);
    [
        (
            chat::PATH,
            json!({"model": "m", "stream": stream, "messages": said}),
        ),
        (
            "/v1/responses",
            json!({"model": "m", "stream": stream, "store": false, "input": said}),
        ),
        (
            "/v1/messages",
            json!({"model": "m", "stream": stream, "max_tokens": 999, "messages": said}),
        ),
    ]
    .map(|(path, request)| (path, request.to_string()))
}

/// A socket that holds its port and refuses every connection, and its base URL.
pub fn dead_port() -> (Socket, String) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket
        .bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    let url = format!(
        "http://{}/v1",
        socket.local_addr().unwrap().as_socket().unwrap()
    );
    (socket, url)
}
