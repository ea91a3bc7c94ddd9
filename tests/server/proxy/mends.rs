//! What the proxy remembers of the requests that an upstream has rejected.

use serde_json::{Value, json};

use crate::support::{Launch, Mock, Proxy, chat, eventually};

/// A provider that rejects each request for which `objection` has words.
fn strict(objection: fn(&Value) -> Option<&'static str>) -> Mock {
    Mock::start(move |peer| match objection(&peer.request.json()) {
        Some(words) => peer.whole(400, &[], json!({"error": {"message": words}}).to_string()),
        None => peer.stream(&chat::text_turn("Done.")),
    })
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
