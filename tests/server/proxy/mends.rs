//! What the proxy remembers of the requests that an upstream has rejected.

use kit::script::with;
use serde_json::{Value, json};

use crate::support::{Launch, Mock, Peer, Proxy, chat, eventually};

/// A provider that rejects each request for which `objection` has words.
fn strict(objection: fn(&Value) -> Option<&'static str>) -> Mock {
    Mock::start(move |peer| answer(peer, objection(&peer.request.json())))
}

fn answer(peer: &mut Peer, objection: Option<&str>) -> std::io::Result<()> {
    match objection {
        Some(words) => peer.whole(400, &[], json!({"error": {"message": words}}).to_string()),
        None => peer.stream(&chat::text_turn("Done.")),
    }
}

fn to_late_system(request: &Value) -> Option<&'static str> {
    let mut later = request["messages"].as_array()?.iter().skip(1);
    later
        .any(|message| message["role"] == "system")
        .then_some("System message must be at the beginning.")
}

fn asking(model: &str, task: &str) -> Value {
    json!({"model": model, "stream": true, "messages": [{"role": "user", "content": task}]})
}

fn with_reminder(mut request: Value) -> Value {
    let reminder = json!({"role": "system", "content": "It is late."});
    request["messages"].as_array_mut().unwrap().push(reminder);
    request
}

/// What `mock` is sent in a turn that must end well.
#[track_caller]
fn sent_for(proxy: &Proxy, mock: &Mock, request: &Value) -> Vec<Value> {
    let earlier = mock.requests().len();
    let reply = proxy.send(request).reply().finish();
    assert_eq!(chat::assemble(&reply).content, "Done.", "{}", reply.text());
    mock.requests()[earlier..]
        .iter()
        .map(|sent| sent.json())
        .collect()
}

#[test]
fn a_mend_is_remembered_for_its_model_and_made_only_where_its_cause_is() {
    let mock = strict(to_late_system);
    let proxy = Launch::before(&mock).start();
    let late = with_reminder(asking("m", "Go."));
    let first = sent_for(&proxy, &mock, &late);
    assert_eq!((first.len(), &first[0]), (2, &late));
    assert_eq!(sent_for(&proxy, &mock, &late), first[1..]);

    let other_task = with_reminder(asking("m", "Stop."));
    assert_eq!(sent_for(&proxy, &mock, &other_task).len(), 1);
    let sound = asking("m", "Go.");
    assert_eq!(sent_for(&proxy, &mock, &sound), [sound]);
    let other_model = with_reminder(asking("other", "Go."));
    assert_eq!(sent_for(&proxy, &mock, &other_model)[0], other_model);

    eventually("each mend is on record, the remembered ones too", || {
        let is_mended = |record: &&Value| record.to_string().contains("late-system");
        proxy.records().iter().filter(is_mended).count() == 4
    });
}

#[test]
fn one_clients_rejected_parameter_does_not_cost_another_its_own() {
    let mock = strict(|request| {
        (request["temperature"] == 0).then_some("`temperature` only supports the value 1.")
    });
    let proxy = Launch::before(&mock).start();
    let at = |temperature: u8, task| with(&asking("m", task), json!({"temperature": temperature}));
    assert_eq!(sent_for(&proxy, &mock, &at(0, "Go.")).len(), 2);
    assert_eq!(
        sent_for(&proxy, &mock, &at(0, "Stop.")),
        [asking("m", "Stop.")]
    );
    assert_eq!(sent_for(&proxy, &mock, &at(1, "Go.")), [at(1, "Go.")]);
}

#[test]
fn one_broken_image_does_not_cost_a_later_request_its_own() {
    let mock = strict(|request| {
        request
            .to_string()
            .contains("broken.png")
            .then_some("Invalid image.")
    });
    let proxy = Launch::before(&mock).start();
    let showing = |url: &str| {
        let image = json!([{"type": "image_url", "image_url": {"url": url}}]);
        let messages = json!([{"role": "user", "content": image},
            {"role": "assistant", "content": "A cat."}, {"role": "user", "content": "Go."}]);
        with(&asking("m", ""), json!({"messages": messages}))
    };
    assert_eq!(sent_for(&proxy, &mock, &showing("broken.png")).len(), 2);
    assert_eq!(
        sent_for(&proxy, &mock, &showing("sound.png")),
        [showing("sound.png")]
    );
}

#[test]
fn ids_are_rewritten_only_in_the_session_that_had_a_long_one() {
    let mock = strict(|request| {
        request
            .to_string()
            .contains("long_id")
            .then_some("tool_call_id: too long")
    });
    let proxy = Launch::before(&mock).start();
    let after_call = |task: &str, id: &str| {
        let call =
            json!({"id": id, "type": "function", "function": {"name": "ls", "arguments": "{}"}});
        let messages = json!([{"role": "user", "content": task}, {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "content": "a.txt"}]);
        with(&asking("m", ""), json!({"messages": messages}))
    };
    let first = sent_for(&proxy, &mock, &after_call("Go.", "long_id"));
    assert_eq!(
        sent_for(&proxy, &mock, &after_call("Go.", "long_id")),
        first[1..]
    );
    let other = after_call("Stop.", "c1");
    assert_eq!(sent_for(&proxy, &mock, &other), [other]);
}

#[test]
fn a_mend_that_the_server_has_come_to_reject_is_forgotten() {
    let mock = Mock::start(|peer| {
        let request = peer.request.json();
        let objection = match peer.number {
            0 | 1 => to_late_system(&request),
            _ => to_late_system(&request).is_none().then_some("No."),
        };
        answer(peer, objection)
    });
    let proxy = Launch::before(&mock).start();
    let late = with_reminder(asking("m", "Go."));
    let mended = sent_for(&proxy, &mock, &late).remove(1);
    assert_eq!(sent_for(&proxy, &mock, &late), [mended, late.clone()]);
    assert_eq!(sent_for(&proxy, &mock, &late), [late]);
}

#[test]
fn each_upstream_gets_only_its_own_mends() {
    let first = Mock::start(|peer| match to_late_system(&peer.request.json()) {
        None if peer.number > 1 => peer.whole(503, &[], "{}"),
        objection => answer(peer, objection),
    });
    let second = strict(|request| request.get("store").map(|_| "Unknown parameter: 'store'."));
    let upstreams = format!(
        "upstreams.a.url = '{}'\nupstreams.b.url = '{}'",
        first.url(),
        second.url()
    );
    let proxy = Launch::default()
        .config(&upstreams)
        .config("models.m.upstreams = ['a', 'b']")
        .start();
    let late = with_reminder(asking("m", "Go."));
    let stored = with(&late, json!({"store": false}));
    assert_eq!(sent_for(&proxy, &first, &stored).len(), 2);
    assert_eq!(
        sent_for(&proxy, &second, &stored),
        [stored.clone(), late.clone()]
    );
    assert_eq!(sent_for(&proxy, &second, &stored), [late]);
}
