//! A provider that does what its script says, with a thread for each connection.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::Message;

type Script = dyn Fn(&mut Peer) -> io::Result<()> + Send + Sync;

/// A provider on a free port of loopback.
pub struct Mock {
    pub address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    requests: Mutex<Vec<Message>>,
    accepted: AtomicUsize,
    closed: AtomicUsize,
    is_stopped: AtomicBool,
}

/// The provider's side of one request.
pub struct Peer {
    pub request: Message,
    /// How many requests the mock had before this one.
    pub number: usize,
    socket: BufReader<TcpStream>,
}

impl Mock {
    /// Runs `script` for each request. If it fails, the connection closes; if not, it stays open
    /// for another.
    pub fn start(script: impl Fn(&mut Peer) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self {
            address: listener.local_addr().unwrap(),
            state: Arc::default(),
        };
        let (state, script) = (Arc::clone(&mock.state), Arc::new(script));
        thread::spawn(move || {
            for socket in listener
                .incoming()
                .flatten()
                .take_while(|_| !state.is_stopped.load(Ordering::SeqCst))
            {
                let (state, script) = (Arc::clone(&state), Arc::clone(&script));
                thread::spawn(move || {
                    // `serve` connects once as it starts, and sends nothing.
                    if socket.peek(&mut [0]).unwrap_or(0) == 0 {
                        return;
                    }
                    state.accepted.fetch_add(1, Ordering::SeqCst);
                    let _ended_by = serve(socket, &state, &*script);
                    state.closed.fetch_add(1, Ordering::SeqCst);
                });
            }
        });
        mock
    }

    /// Answers each request with the next of `streams`, and any further one with the last.
    pub fn streaming(streams: impl Into<Vec<String>>) -> Self {
        let streams = streams.into();
        Self::start(move |peer| peer.stream(&streams[peer.number.min(streams.len() - 1)]))
    }

    /// Answers every request with `status` and the JSON `body`.
    pub fn answering(status: u16, body: impl Into<String>) -> Self {
        let body = body.into();
        Self::start(move |peer| peer.whole(status, &[], &body))
    }

    /// Its base URL.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<Message> {
        self.state.requests.lock().unwrap().clone()
    }

    /// The connections that have brought it anything.
    pub fn connections(&self) -> usize {
        self.state.accepted.load(Ordering::SeqCst)
    }

    /// Those of them that are still open.
    pub fn open_connections(&self) -> usize {
        let closed = self.state.closed.load(Ordering::SeqCst);
        self.connections() - closed
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, Ordering::SeqCst);
        let _wakes_the_listener = TcpStream::connect(self.address);
    }
}

fn serve(socket: TcpStream, state: &State, script: &Script) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut peer = Peer {
        request: Message::default(),
        number: 0,
        socket: BufReader::new(socket),
    };
    loop {
        peer.request = Message::read_head(&mut peer.socket)?;
        peer.request.read_body(&mut peer.socket)?;
        {
            let mut requests = state.requests.lock().unwrap();
            peer.number = requests.len();
            requests.push(peer.request.clone());
        }
        script(&mut peer)?;
    }
}

impl Peer {
    /// Sends any bytes.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.socket.get_mut().write_all(bytes.as_ref())
    }

    /// Sends a whole JSON answer.
    pub fn whole(
        &mut self,
        status: u16,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> io::Result<()> {
        let body = body.as_ref();
        let head = head(
            status,
            headers,
            &format!(
                "content-type: application/json\r\ncontent-length: {}",
                body.len()
            ),
        );
        self.write([head.as_bytes(), body].concat())
    }

    /// Sends a whole stream.
    pub fn stream(&mut self, events: &str) -> io::Result<()> {
        self.open(&[])?;
        self.chunk(events)?;
        self.end()
    }

    /// Sends the headers of a stream.
    pub fn open(&mut self, headers: &[(&str, &str)]) -> io::Result<()> {
        self.write(head(
            200,
            headers,
            "content-type: text/event-stream\r\ntransfer-encoding: chunked",
        ))
    }

    /// Sends more of a stream.
    pub fn chunk(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        match bytes.as_ref() {
            [] => Ok(()),
            bytes => {
                self.write([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
            }
        }
    }

    /// Ends a stream in good order.
    pub fn end(&mut self) -> io::Result<()> {
        self.write("0\r\n\r\n")
    }

    /// Says nothing more until the proxy hangs up.
    pub fn hang(&mut self) -> io::Result<()> {
        self.socket.read_to_end(&mut Vec::new())?;
        self.close()
    }

    /// Closes the connection. Return this from the script.
    pub fn close(&mut self) -> io::Result<()> {
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    /// Resets the connection. Return this from the script.
    pub fn reset(&mut self) -> io::Result<()> {
        socket2::SockRef::from(self.socket.get_ref()).set_linger(Some(Duration::ZERO))?;
        self.close()
    }

    /// Joins the connection to `address`, as a proxy does after `CONNECT`.
    pub fn tunnel(&mut self, address: SocketAddr) -> io::Result<()> {
        let mut far = TcpStream::connect(address)?;
        let (mut far_reader, mut near_writer) =
            (far.try_clone()?, self.socket.get_ref().try_clone()?);
        self.write("HTTP/1.1 200 Connection established\r\n\r\n")?;
        thread::spawn(move || io::copy(&mut far_reader, &mut near_writer));
        io::copy(&mut self.socket, &mut far)?;
        far.shutdown(Shutdown::Both)?;
        self.close()
    }
}

fn head(status: u16, headers: &[(&str, &str)], framing: &str) -> String {
    let headers: String = headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    format!("HTTP/1.1 {status} Scripted\r\n{headers}{framing}\r\n\r\n")
}
