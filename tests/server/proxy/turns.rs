//! Turns through the real proxy: bytes, repairs, recovery and the record.

use std::io::Write;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::support::{Client, Launch, Mock, chat, post};

const LS: &str = r#"{"command":"ls"}"#;

#[test]
fn a_sound_turn_keeps_its_bytes_in_both_directions() {
    let (stream, whole) = (
        format!(": hello\n\n{}", chat::call_turn(LS)),
        chat::whole_call(LS),
    );
    let answers = (stream.clone(), whole.clone());
    let mock = Mock::start(move |peer| match peer.number {
        0 => peer.stream(&answers.0),
        _ => peer.whole(200, &[], &answers.1),
    });
    let proxy = Launch::before(&mock).start();
    let quiet = proxy.log();

    let request = serde_json::to_string_pretty(&chat::request(true)).unwrap();
    let (streamed, client) = Client::connect(proxy.address)
        .send("POST", chat::PATH, &[], &request)
        .reply()
        .finish_and_keep();
    assert_eq!(streamed.text(), stream);
    assert_eq!(streamed.header("x-accel-buffering"), Some("no"));
    assert_eq!(mock.requests()[0].text(), request);

    let unstreamed = client
        .send("POST", chat::PATH, &[], chat::request(false).to_string())
        .reply()
        .finish();
    assert_eq!(unstreamed.text(), whole);
    assert_eq!(unstreamed.header("x-corrigo-repairs"), Some("0"));
    assert_eq!(
        unstreamed.header("content-length"),
        Some(&*whole.len().to_string())
    );
    assert_eq!(
        mock.connections(),
        1,
        "the connection to the provider is used again"
    );
    assert_eq!(proxy.log(), quiet);
}

#[test]
fn each_event_reaches_the_client_before_the_next_is_sent() {
    let (seen, wait) = mpsc::channel();
    let wait = Mutex::new(wait);
    let mock = Mock::start(move |peer| {
        peer.open(&[])?;
        for word in ["one ", "two ", "three"] {
            peer.chunk(chat::content(word))?;
            wait.lock().unwrap().recv().unwrap();
        }
        peer.chunk(chat::finish("stop"))?;
        peer.end()
    });
    let proxy = Launch::before(&mock).start();
    let mut reply = proxy.open();
    for word in ["one", "two", "three"] {
        reply.read_until(word);
        seen.send(()).unwrap();
    }
    assert_eq!(chat::assemble(&reply.finish()).content, "one two three");
}

#[test]
fn a_call_streams_once_it_has_been_held_for_long() {
    let (seen, wait) = mpsc::channel();
    let wait = Mutex::new(wait);
    let piece = |text: &str| {
        let call = json!({"index": 0, "function": {"arguments": text}});
        format!(
            "data: {}\n\n",
            json!({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]})
        )
    };
    let mock = Mock::start(move |peer| {
        peer.open(&[])?;
        peer.chunk(chat::call(r#"{"command": "echo"#))?;
        for word in 0..2000 {
            peer.chunk(piece(&format!(
                " {:x}",
                fastrand::Rng::with_seed(word).u64(..)
            )))?;
            if wait
                .lock()
                .unwrap()
                .recv_timeout(Duration::from_millis(5))
                .is_ok()
            {
                peer.chunk(piece(r#" in time",}"#) + &chat::finish("tool_calls"))?;
                break;
            }
        }
        peer.end()
    });
    let proxy = Launch::before(&mock).args(["--call-hold", "300ms"]).start();
    let mut reply = proxy.open();
    reply.read_until("echo");
    seen.send(()).unwrap();
    let arguments = chat::assemble(&reply.finish()).arguments;
    assert!(arguments.ends_with(r#" in time"}"#), "{arguments}");
}

#[test]
fn a_stream_split_at_any_byte_is_the_same() {
    let stream = [
        chat::content("né"),
        chat::call(LS),
        chat::finish("tool_calls"),
    ]
    .concat();
    let bytes = stream.clone().into_bytes();
    let mock = Mock::start(move |peer| {
        peer.open(&[])?;
        peer.chunk(&bytes[..peer.number])?;
        peer.chunk(&bytes[peer.number..])?;
        peer.end()
    });
    let proxy = Launch::before(&mock).start();
    for split in 0..stream.len() {
        assert_eq!(proxy.turn(true).text(), stream, "split at {split}");
    }
}

#[test]
fn a_repair_is_on_record_when_the_client_has_it() {
    let mock = Mock::streaming([chat::call_turn(r#"{"command": "ls",}"#)]);
    let mut proxy = Launch::before(&mock).start();
    let turn = proxy.turn(true);
    proxy.signal("KILL");
    proxy.wait();
    assert_eq!(chat::assemble(&turn).arguments, r#"{"command": "ls"}"#);
    assert_eq!(turn.header("x-request-id"), turn.header("x-corrigo-id"));
    let id = turn.header("x-corrigo-id").unwrap();
    match &proxy.records()[..] {
        [record] => {
            assert_eq!(
                (&record["id"], &record["outcome"]),
                (&json!(id), &json!("repaired"))
            );
            assert!(record["attempts"][0]["timing"]["first_byte_ms"].is_u64());
        }
        // On a busy machine the journal may miss its 250 ms.
        _ => assert!(proxy.log().contains(id)),
    }
}

#[test]
fn a_whole_reply_counts_its_repairs_and_a_request_can_turn_them_off() {
    let mock = Mock::answering(200, chat::whole_call(r#"{"command": "ls",}"#));
    let proxy = Launch::before(&mock).start();
    assert_eq!(proxy.turn(false).header("x-corrigo-repairs"), Some("1"));

    let with = |set| {
        post(
            proxy.address,
            chat::PATH,
            &[("x-corrigo-set", set)],
            chat::request(false).to_string(),
        )
    };
    assert!(with("json=off").text().contains(r#"\"ls\",}"#));
    let refused = with("upstream=http://localhost:1");
    assert_eq!(refused.status(), 400);
    assert!(refused.text().contains("cannot set"));
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn a_large_call_is_repaired() {
    let text: String = (0..40_000)
        .map(|line| format!("echo {};", line * 7919 % 100_003))
        .collect();
    let mock = Mock::streaming([chat::call_turn(&format!(r#"{{"command": "{text}",}}"#))]);
    let proxy = Launch::before(&mock).args(["--loops", "off"]).start();
    assert!(chat::assemble(&proxy.turn(true)).arguments == format!(r#"{{"command": "{text}"}}"#));
}

#[test]
fn an_invalid_call_is_asked_for_again() {
    let mock = Mock::streaming([chat::call_turn("{}"), chat::call_turn(LS)]);
    let proxy = Launch::before(&mock).start();
    let turn = post(
        proxy.address,
        chat::PATH,
        &[("idempotency-key", "k")],
        chat::request(true).to_string(),
    );
    assert_eq!(chat::assemble(&turn).arguments, LS);
    let [first, second] = &mock.requests()[..] else {
        panic!("two requests were expected")
    };
    assert!(
        second.json()["messages"][2]["content"]
            .as_str()
            .unwrap()
            .contains("command")
    );
    assert_eq!(
        (
            first.header("idempotency-key"),
            second.header("idempotency-key")
        ),
        (Some("k"), None)
    );
}

#[test]
fn a_loop_is_cut_off_and_tried_again() {
    let mock = Mock::start(|peer| {
        if peer.number > 0 {
            return peer.stream(&chat::text_turn("Done."));
        }
        peer.open(&[])?;
        loop {
            peer.chunk(chat::reasoning("Let me check that once more. "))?;
        }
    });
    let proxy = Launch::before(&mock).start();
    let turn = chat::assemble(&proxy.turn(true));
    assert_eq!((&*turn.content, &*turn.finish), ("Done.", "stop"));
    assert_ne!(mock.requests()[0].body, mock.requests()[1].body);
    crate::support::eventually("the looping request is dropped", || {
        mock.open_connections() < 2
    });
}

#[test]
fn an_answer_in_the_wrong_form_is_converted_and_labelled() {
    let mock = Mock::start(|peer| match peer.number {
        0 => peer.whole(200, &[], chat::whole_call(LS)),
        _ => peer.stream(&chat::text_turn("Hello.")),
    });
    let proxy = Launch::before(&mock).start();
    let streamed = proxy.turn(true);
    assert_eq!(streamed.header("content-type"), Some("text/event-stream"));
    assert_eq!(chat::assemble(&streamed).arguments, LS);
    let whole = proxy.turn(false);
    assert_eq!(whole.header("content-type"), Some("application/json"));
    assert_eq!(whole.json()["choices"][0]["message"]["content"], "Hello.");
}

#[test]
fn a_provider_that_keeps_its_body_open_after_the_last_event_holds_nobody_up() {
    let mock = Mock::start(|peer| {
        peer.open(&[])?;
        peer.chunk(chat::call_turn(LS))?;
        peer.hang()
    });
    assert_eq!(
        Launch::before(&mock).start().turn(true).text(),
        chat::call_turn(LS)
    );
}

#[test]
fn a_gzip_answer_is_decoded_as_it_streams() {
    let (seen, wait) = mpsc::channel();
    let wait = Mutex::new(wait);
    let mock = Mock::start(move |peer| {
        peer.open(&[("content-encoding", "gzip")])?;
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(chat::content("Hello.").as_bytes())?;
        encoder.flush()?;
        peer.chunk(std::mem::take(encoder.get_mut()))?;
        wait.lock().unwrap().recv().unwrap();
        encoder.write_all((": padding\n\n".repeat(50_000) + &chat::finish("stop")).as_bytes())?;
        peer.chunk(encoder.finish()?)?;
        peer.end()
    });
    let proxy = Launch::before(&mock).start();
    let mut reply = proxy.open();
    reply.read_until("Hello.");
    seen.send(()).unwrap();
    let turn = reply.finish();
    assert_eq!(turn.header("content-encoding"), None);
    assert!(
        turn.text()
            == chat::content("Hello.") + &": padding\n\n".repeat(50_000) + &chat::finish("stop")
    );
    assert_eq!(
        mock.requests()[0].header("accept-encoding"),
        Some("identity")
    );
}

#[test]
fn a_compressed_request_goes_on_decoded_and_within_the_limit() {
    let gzip = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let request = chat::request(true).to_string();
    let zstd = ruzstd::encoding::compress_to_vec(
        request.as_bytes(),
        ruzstd::encoding::CompressionLevel::Fastest,
    );
    let mock = Mock::streaming([chat::text_turn("Hello.")]);
    let proxy = Launch::before(&mock)
        .args(["--max-request", "100KB"])
        .start();
    let status = |coding, body: &[u8]| {
        post(
            proxy.address,
            chat::PATH,
            &[("content-encoding", coding)],
            body,
        )
        .status()
    };

    assert_eq!(
        (status("zstd", &zstd), status("gzip", &gzip(&request))),
        (200, 200)
    );
    assert_eq!(status("gzip", &gzip(&" ".repeat(200_000))), 413);
    assert_eq!((status("zstd", b"{}"), status("br", b"{}")), (400, 415));
    let arrived: Vec<_> = mock
        .requests()
        .iter()
        .map(|got| (got.text(), got.header("content-encoding").is_some()))
        .collect();
    assert_eq!(arrived, [(request.clone(), false), (request, false)]);
}

#[test]
fn a_nudge_brings_the_announced_call_or_is_dropped_at_the_fixed_word() {
    let announcement = chat::text_turn("Let me list the files:");
    let first = announcement.clone();
    let mock = Mock::start(move |peer| match peer.number {
        1 => peer.stream(&chat::call_turn(LS)),
        3 => {
            peer.open(&[])?;
            peer.chunk(chat::content("DONE"))?;
            peer.hang()
        }
        _ => peer.stream(&first),
    });
    let proxy = Launch::before(&mock).start();
    let got = chat::assemble(&proxy.turn(true));
    assert_eq!(
        [&*got.content, &got.arguments, &got.finish],
        ["Let me list the files:", LS, "tool_calls"]
    );
    assert_eq!(proxy.turn(true).text(), announcement);
    crate::support::eventually("the nudge's connection is closed", || {
        mock.open_connections() == 0
    });

    let off = [("x-corrigo-set", "unfinished=off")];
    assert_eq!(
        post(
            proxy.address,
            chat::PATH,
            &off,
            chat::request(true).to_string()
        )
        .text(),
        announcement
    );
    assert_eq!(mock.requests().len(), 5);
    assert_eq!(
        proxy.metric("corrigo_retries_total", r#"reason="unfinished""#),
        2.0
    );
    assert_eq!(
        proxy.metric("corrigo_repairs_total", r#"rule="announced-call""#),
        1.0
    );
    let mut outcomes: Vec<_> = proxy
        .records()
        .iter()
        .map(|record| record["outcome"].to_string())
        .collect();
    outcomes.sort();
    assert_eq!(outcomes, ["\"clean\"", "\"repaired\""]);
}
