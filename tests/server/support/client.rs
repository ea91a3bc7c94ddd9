//! A client that can stop at any point of an exchange. Dropping it hangs up.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{Message, PATIENCE};

/// Posts `body` on a new connection and reads the whole answer.
pub fn post(
    to: SocketAddr,
    target: &str,
    headers: &[(&str, &str)],
    body: impl AsRef<[u8]>,
) -> Message {
    Client::connect(to)
        .send("POST", target, headers, body)
        .reply()
        .finish()
}

/// Gets `target` on a new connection.
pub fn get(to: SocketAddr, target: &str, headers: &[(&str, &str)]) -> Message {
    Client::connect(to)
        .send("GET", target, headers, "")
        .reply()
        .finish()
}

/// One connection.
pub struct Client(BufReader<TcpStream>);

/// An answer whose headers have come.
pub struct Reply {
    /// The headers, and the body so far.
    pub message: Message,
    pub client: Client,
}

impl Client {
    pub fn connect(to: SocketAddr) -> Self {
        let socket = TcpStream::connect(to).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    /// Sends a request. `Host` and `Content-Length` are added unless `headers` settle them.
    pub fn send(
        self,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Self {
        let has = |name: &str| {
            headers
                .iter()
                .any(|(own, _)| own.eq_ignore_ascii_case(name))
        };
        let mut head = format!("{method} {target} HTTP/1.1\r\n");
        if !has("host") {
            head += &format!("host: {}\r\n", self.0.get_ref().peer_addr().unwrap());
        }
        if !has("content-length") && !has("transfer-encoding") {
            head += &format!("content-length: {}\r\n", body.as_ref().len());
        }
        head.extend(
            headers
                .iter()
                .map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        self.write([head.as_bytes(), b"\r\n", body.as_ref()].concat())
    }

    /// Sends any bytes.
    pub fn write(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// Waits for the headers of the answer.
    pub fn reply(mut self) -> Reply {
        Reply {
            message: Message::read_head(&mut self.0).unwrap(),
            client: self,
        }
    }

    /// Reads until the other side closes, and returns what came.
    pub fn read_until_closed(mut self) -> String {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        }
        String::from_utf8_lossy(&rest).into_owned()
    }
}

impl Reply {
    /// Reads a stream until it holds `text`.
    #[track_caller]
    pub fn read_until(&mut self, text: &str) -> &mut Self {
        while !self.message.text().contains(text) {
            let has_more = self.message.read_chunk(&mut self.client.0).unwrap();
            assert!(has_more, "no {text} in {}", self.message.text());
        }
        self
    }

    /// Reads the rest, which must end in good order.
    pub fn finish(self) -> Message {
        self.finish_and_keep().0
    }

    /// Reads the rest, and keeps the connection for another request.
    pub fn finish_and_keep(mut self) -> (Message, Client) {
        self.message.read_body(&mut self.client.0).unwrap();
        (self.message, self.client)
    }
}
