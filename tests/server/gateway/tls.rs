//! HTTPS on both listeners.
#![cfg(unix)]

use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::named;
use crate::commands::basics::{Home, finish};
use crate::support::{Launch, Message, PATIENCE, chat, eventually};

/// Writes a new `cert.pem` and `key.pem` to `folder`.
fn issue(folder: &Path) -> CertificateDer<'static> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let saved_on_windows = format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n"));
    std::fs::write(folder.join("cert.pem"), saved_on_windows).unwrap();
    std::fs::write(folder.join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    made.cert.der().clone()
}

/// One exchange by a client that trusts only `certificate`.
fn ask(
    to: SocketAddr,
    certificate: &CertificateDer<'static>,
    line: &str,
    body: &str,
) -> io::Result<Message> {
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    #[expect(deprecated, reason = "the crate has one provider, and this finds it")]
    let config = ClientConfig::builder()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let socket = TcpStream::connect(to)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let mut secure = StreamOwned::new(
        ClientConnection::new(Arc::new(config), to.ip().into()).unwrap(),
        socket,
    );
    write!(
        secure,
        "{line} HTTP/1.1\r\nhost: {to}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )?;
    let mut reader = BufReader::new(secure);
    let mut answer = Message::read_head(&mut reader)?;
    answer.read_body(&mut reader).map(|()| answer)
}

#[test]
fn both_listeners_speak_tls_and_a_reload_takes_a_new_certificate() {
    let long = (0..40_000)
        .map(|number| format!("{} ", number * 7919 % 100_003))
        .collect::<String>();
    let (mock, folder) = (named(&long), tempfile::tempdir().unwrap());
    let old = issue(folder.path());
    let config = format!(
        "loops = 'off'\ntls_cert = '{0}/cert.pem'\ntls_key = '{0}/key.pem'",
        folder.path().display()
    );
    let mut proxy = Launch::before(&mock).config(&config).start();
    assert!(proxy.inspector.starts_with("https://"));
    let _never_shakes_hands = TcpStream::connect(proxy.address).unwrap();
    let turn = |trusted| {
        ask(
            proxy.address,
            trusted,
            "POST /v1/chat/completions",
            &chat::request(true).to_string(),
        )
    };
    assert_eq!(chat::assemble(&turn(&old).unwrap()).content, long);
    assert_eq!(
        ask(proxy.admin, &old, "GET /ready", "").unwrap().status(),
        200
    );

    std::fs::write(folder.path().join("key.pem"), "half written").unwrap();
    proxy.signal("HUP");
    eventually("the reload fails", || {
        proxy.log().contains("holds no private key")
    });
    assert!(turn(&old).is_ok());

    let new = issue(folder.path());
    proxy.signal("HUP");
    eventually("the new certificate is in use", || {
        ask(proxy.admin, &new, "GET /ready", "").is_ok()
    });
    assert!(turn(&new).is_ok() && turn(&old).is_err());
    proxy.signal("TERM");
    assert!(proxy.wait().success() && !proxy.log().contains("drain_timeout"));
}

#[test]
fn check_refuses_half_a_pair_and_a_key_of_another_certificate() {
    let home = Home::new();
    issue(home.0.path());
    std::fs::rename(
        home.0.path().join("key.pem"),
        home.0.path().join("other.pem"),
    )
    .unwrap();
    issue(home.0.path());
    for (key, words) in [
        ("key.pem", ""),
        ("off", "TLS needs both"),
        ("other.pem", "cannot be used together"),
    ] {
        let ended = finish(&mut home.corrigo(&[
            "check",
            "--upstream=localhost",
            "--tls-cert=cert.pem",
            "--tls-key",
            key,
        ]));
        assert!(
            (ended.status == 0) == words.is_empty() && ended.stderr.contains(words),
            "{}",
            ended.stderr
        );
    }
}
