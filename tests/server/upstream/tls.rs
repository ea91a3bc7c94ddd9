//! Upstreams behind TLS, HTTP/2 and an HTTP proxy.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use corrigo::config::{Config, Environment, Sources};
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa};
use rustls::pki_types::PrivateKeyDer;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use crate::support::{Launch, Mock, Proxy, chat, eventually};

/// A provider with a certificate of its own for `127.0.0.1` and `provider.test`. It tells the
/// version of HTTP that it was asked in, and then finishes the turn, unless the model is `endless`.
struct Secure {
    address: SocketAddr,
    certificate: NamedTempFile,
    counts: Arc<Counts>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Counts {
    /// Those that brought a request. `serve` also connects once as it starts.
    connections: AtomicUsize,
    /// Each open answer holds a share.
    answers: Arc<()>,
}

impl Secure {
    fn start(protocol: &'static str) -> Self {
        Self::with(
            protocol,
            CertificateParams::new(["127.0.0.1".into(), "provider.test".into()]).unwrap(),
        )
    }

    fn with(protocol: &'static str, params: CertificateParams) -> Self {
        let signing_key = rcgen::KeyPair::generate().unwrap();
        let made = rcgen::CertifiedKey {
            cert: params.self_signed(&signing_key).unwrap(),
            signing_key,
        };
        let certificate = NamedTempFile::new().unwrap();
        std::fs::write(&certificate, made.cert.pem()).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[expect(deprecated, reason = "the crate has one provider, and this finds it")]
        let builder = rustls::ServerConfig::builder().with_no_client_auth();
        let mut config = builder
            .with_single_cert(vec![made.cert.der().clone()], key)
            .unwrap();
        config.alpn_protocols = vec![protocol.into()];

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let (address, counts) = (listener.local_addr().unwrap(), Arc::new(Counts::default()));
        let (acceptor, shared) = (TlsAcceptor::from(Arc::new(config)), Arc::clone(&counts));
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let Ok(socket) = acceptor.accept(socket).await else {
                    continue;
                };
                let (counts, first_request) = (Arc::clone(&shared), std::sync::Once::new());
                let service = hyper::service::service_fn(move |request| {
                    first_request
                        .call_once(|| _ = counts.connections.fetch_add(1, Ordering::SeqCst));
                    answer(request, Arc::clone(&counts.answers))
                });
                if protocol == "h2" {
                    let mut builder = http2::Builder::new(TokioExecutor::new());
                    tokio::spawn(
                        builder
                            .max_concurrent_streams(3)
                            .serve_connection(TokioIo::new(socket), service),
                    );
                } else {
                    tokio::spawn(
                        http1::Builder::new().serve_connection(TokioIo::new(socket), service),
                    );
                }
            }
        });
        Self {
            address,
            certificate,
            counts,
            _runtime: runtime,
        }
    }

    fn trusted_at(&self, url: &str) -> Launch {
        Launch::default()
            .args(["--upstream", url])
            .env("SSL_CERT_FILE", self.certificate.path().to_str().unwrap())
    }

    fn proxy(&self) -> Proxy {
        self.trusted_at(&format!("https://{}", self.address))
            .start()
    }

    fn connections(&self) -> usize {
        self.counts.connections.load(Ordering::SeqCst)
    }
}

type Events = StreamBody<
    std::pin::Pin<Box<dyn stream::Stream<Item = Result<Frame<Bytes>, Infallible>> + Send>>,
>;

async fn answer(request: Request<Incoming>, share: Arc<()>) -> hyper::Result<Response<Events>> {
    let version = chat::content(&format!("{:?}", request.version()));
    let asked: serde_json::Value =
        serde_json::from_slice(&request.collect().await?.to_bytes()).unwrap();
    let end = stream::once(async move {
        let _open = share;
        if asked["model"] == "endless" {
            std::future::pending::<()>().await;
        }
        chat::finish("stop")
    });
    let events = stream::iter([version])
        .chain(end)
        .map(|event| Ok(Frame::data(event.into())));
    Ok(Response::new(StreamBody::new(Box::pin(events))))
}

#[test]
fn the_version_is_the_servers_choice_and_the_connection_is_kept() {
    for (protocol, version) in [("http/1.1", "HTTP/1.1"), ("h2", "HTTP/2.0")] {
        let provider = Secure::start(protocol);
        let proxy = provider.proxy();
        let mut large = chat::request(true);
        large["messages"][0]["content"] = json!("words ".repeat(100_000));
        for request in [chat::request(true), large] {
            assert_eq!(
                proxy.send(&request).reply().finish().text(),
                chat::content(version) + &chat::finish("stop")
            );
        }
        assert_eq!(provider.connections(), 1);
    }
}

#[test]
fn http2_streams_share_a_connection_up_to_its_limit_and_are_cancelled_one_by_one() {
    let provider = Secure::start("h2");
    let proxy = provider.proxy();
    let open = || {
        proxy
            .send(&json!({"model": "endless", "stream": true}))
            .reply()
    };
    let mut streams = vec![open(), open(), open()];
    assert_eq!(provider.connections(), 1);
    streams.push(open());
    assert_eq!(provider.connections(), 2);

    streams.swap_remove(0);
    eventually("one answer is dropped", || {
        Arc::strong_count(&provider.counts.answers) == 1 + 3
    });
    assert_eq!(chat::assemble(&proxy.turn(true)).finish, "stop");
    assert_eq!(provider.connections(), 2);
}

/// A certificate as `openssl req -x509` makes it, which says that it is an authority's.
fn as_from_openssl(common_name: &str, names: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::new(
        names
            .iter()
            .map(|name| (*name).to_owned())
            .collect::<Vec<_>>(),
    )
    .unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    params
}

#[test]
fn a_plain_self_signed_certificate_is_trusted_if_it_is_listed_current_and_for_that_host() {
    let sound = || as_from_openssl("own", &["127.0.0.1"]);
    let mut expired = sound();
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let cases = [
        (sound(), 200),
        (as_from_openssl("127.0.0.1", &[]), 200),
        (as_from_openssl("other.test", &[]), 502),
        (as_from_openssl("127.0.0.1", &["other.test"]), 502),
        (expired, 502),
    ];
    for (number, (params, status)) in cases.into_iter().enumerate() {
        assert_eq!(
            Secure::with("h2", params).proxy().turn(true).status(),
            status,
            "case {number}"
        );
    }
    let (listed, stranger) = (Secure::with("h2", sound()), Secure::with("h2", sound()));
    assert_eq!(
        listed
            .trusted_at(&format!("https://{}", stranger.address))
            .start()
            .turn(true)
            .status(),
        502
    );
}

#[test]
fn each_variable_adds_its_certificates_to_the_others() {
    let (provider, other) = (Secure::start("h2"), Secure::start("h2"));
    let (url, own) = (
        format!("https://{}", provider.address),
        provider.certificate.path().to_str().unwrap(),
    );
    for variable in [
        "NODE_EXTRA_CA_CERTS",
        "REQUESTS_CA_BUNDLE",
        "CURL_CA_BUNDLE",
    ] {
        assert_eq!(
            other
                .trusted_at(&url)
                .env(variable, own)
                .start()
                .turn(true)
                .status(),
            200,
            "{variable}"
        );
    }
    let proxy = provider
        .trusted_at(&url)
        .env("CURL_CA_BUNDLE", "missing.pem")
        .start();
    assert_eq!(proxy.turn(true).status(), 200);
    eventually("the missing file is named", || {
        proxy.log().contains("missing.pem")
    });
}

#[test]
fn a_failed_handshake_says_what_to_do() {
    let (provider, stranger) = (Secure::start("h2"), Secure::start("h2"));
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let plain = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let cases = [
        (stranger.address, "SSL_CERT_FILE"),
        (silent.local_addr().unwrap(), "connect_timeout"),
        (plain.local_addr().unwrap(), "http://"),
    ];
    let _answering = std::thread::spawn(move || {
        let answer = |mut socket| {
            std::io::Write::write_all(&mut socket, b"HTTP/1.1 400 Bad Request\r\n\r\n")
                .map(|()| socket)
        };
        plain
            .incoming()
            .flatten()
            .take(2)
            .map(answer)
            .collect::<Vec<_>>()
    });
    for (address, advice) in cases {
        let reply = provider
            .trusted_at(&format!("https://{address}"))
            .args(["--connect-timeout=2s"])
            .start()
            .turn(true);
        assert!(
            reply.status() == 502 && reply.text().contains(advice),
            "{}",
            reply.text()
        );
    }
    assert_eq!(stranger.connections(), 0);
}

#[test]
fn https_proxy_gets_a_tunnel_and_http_proxy_the_whole_url() {
    let provider = Secure::start("h2");
    let far_end = provider.address;
    let gate = Mock::start(move |peer| match peer.request.line.starts_with("CONNECT") {
        true => peer.tunnel(far_end),
        false => peer.stream(&chat::text_turn("Forwarded.")),
    });
    let gate_url = format!("http://user:word@{}", gate.address);
    let said = |url: &str, variable| {
        chat::assemble(
            &provider
                .trusted_at(url)
                .env(variable, &gate_url)
                .start()
                .turn(true),
        )
        .content
    };
    assert_eq!(said("https://provider.test", "HTTPS_PROXY"), "HTTP/2.0");
    assert_eq!(
        said("http://provider.test:8000", "HTTP_PROXY"),
        "Forwarded."
    );
    assert_eq!(
        said(&format!("https://{far_end}"), "HTTPS_PROXY"),
        "HTTP/2.0"
    );

    let requests = gate.requests();
    let mut targets: Vec<_> = requests.iter().map(|request| request.target()).collect();
    targets.dedup();
    assert_eq!(
        targets,
        [
            "provider.test:443",
            "http://provider.test:8000/v1/chat/completions"
        ],
        "loopback goes direct"
    );
    assert!(
        requests
            .iter()
            .all(|request| request.header("proxy-authorization") == Some("Basic dXNlcjp3b3Jk"))
    );
}

#[test]
fn a_proxy_that_refuses_the_tunnel_is_named() {
    let gate = Mock::answering(407, "");
    let launch = Launch::default().args(["--upstream", "https://provider.test"]);
    let reply = launch
        .env("HTTPS_PROXY", &format!("http://user:word@{}", gate.address))
        .start()
        .turn(true);
    assert!(
        reply.text().contains("HTTPS_PROXY") && !reply.text().contains("word"),
        "{}",
        reply.text()
    );
}

#[test]
fn no_proxy_names_the_hosts_that_are_reached_directly() {
    let environment = Environment::default()
        .with("HTTPS_PROXY", "http://gate.test")
        .with("no_proxy", "own.test, 10.0.0.0/8");
    let text = Some("upstream = 'https://provider.test'".to_owned());
    let config = Config::load(&Sources {
        text,
        environment,
        ..Sources::default()
    })
    .unwrap();
    let is_proxied = |host| {
        config
            .proxy_for(&format!("https://{host}").parse().unwrap())
            .is_some()
    };
    assert_eq!(
        ["own.test", "gpu.own.test:8443", "10.1.2.3"].map(is_proxied),
        [false; 3]
    );
    assert_eq!(["provider.test", "unown.test"].map(is_proxied), [true; 2]);
}
