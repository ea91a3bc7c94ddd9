//! What a bridge does for Responses clients that refer to items by id, or that search for tools.

use std::sync::Arc;

use corrigo::basics::Api;
use corrigo::record::Log;
use corrigo::relay::{Relay, play};
use corrigo::turn::Request;
use corrigo::wire::protocol;
use kit::client::sound;
use kit::script::{answer, ask, sent_to, turn, with};
use serde_json::{Value, json};

/// The items of a bridged response in which the model makes `made`.
fn items_of(request: &Value, refers_by_id: bool, made: Value) -> Vec<Value> {
    let asked = Request {
        refers_by_id,
        ..protocol(Api::Responses).read(request.to_string().into())
    };
    let answer = answer(Api::Chat, &turn(made), asked.stream, || 3);
    sound(
        Api::Responses,
        &play(Relay::new(asked, Arc::default(), 1), &[answer], || 97).output,
    )
    .blocks
}

fn sent(served: Api, request: &Value, input: Vec<Value>) -> (Value, Log) {
    let (request, mut log) = (
        with(request, json!({"input": input})).to_string(),
        Log::default(),
    );
    (
        sent_to(served, Api::Responses, &request, &mut log)
            .unwrap()
            .parse()
            .unwrap(),
        log,
    )
}

/// `item` as the Vercel AI SDK sends it back.
fn referring(item: &Value) -> Value {
    if item["type"] == "function_call" {
        item.clone()
    } else {
        json!({"type": "item_reference", "id": item["id"]})
    }
}

fn listing() -> Value {
    let call = json!({"name": "read", "arguments": r#"{"path":"a"}"#});
    json!({"reasoning": "Hm.", "content": "Reading \"a\".", "tool_calls": [call]})
}

#[test]
fn references_bring_the_text_back_with_no_store() {
    for request in [ask(Api::Responses, true), ask(Api::Responses, false)] {
        let items = items_of(&request, true, listing());
        let to_calls_too = items
            .iter()
            .map(|item| json!({"type": "item_reference", "id": item["id"]}));
        for input in [
            items.iter().map(referring).collect(),
            to_calls_too.collect(),
            items.clone(),
        ] {
            let (chat, log) = sent(Api::Chat, &request, input);
            let [said] = chat["messages"].as_array().unwrap().as_slice() else {
                panic!("{chat}")
            };
            assert_eq!(
                (&said["reasoning_content"], &said["content"]),
                (&json!("Hm."), &json!("Reading \"a\"."))
            );
            assert_eq!(
                said["tool_calls"][0]["function"],
                listing()["tool_calls"][0]
            );
            assert!(
                said["tool_calls"].as_array().unwrap().len() == 1 && log.notes.is_empty(),
                "{chat}"
            );
        }
        // A native provider knows none of these ids.
        let (native, _) = sent(
            Api::Responses,
            &request,
            items.iter().map(referring).collect(),
        );
        let kinds: Vec<_> = native["input"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| &item["type"])
            .collect();
        assert_eq!(kinds, ["function_call", "message"]);
    }
}

#[test]
fn a_reference_with_no_carrier_is_left_out_with_a_note() {
    let request = ask(Api::Responses, false);
    let items = items_of(&request, false, listing());
    let (chat, log) = sent(Api::Chat, &request, items.iter().map(referring).collect());
    assert_eq!(
        (items.len(), &chat["messages"][0]["content"]),
        (3, &Value::Null)
    );
    assert_eq!(log.notes[0].rule, "dropped-history");
}

#[test]
fn a_search_for_tools_that_the_client_runs_is_a_function() {
    let schema = json!({"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]});
    let search = json!({"type": "tool_search", "execution": "client", "description": "Finds.", "parameters": schema});
    let request = with(&ask(Api::Responses, true), json!({"tools": [search]}));
    let calling = |name, arguments| json!({"tool_calls": [{"name": name, "arguments": arguments}]});
    let [call] = &items_of(&request, false, calling("tool_search", "{'query': 'note'}"))[..] else {
        panic!()
    };
    let expected =
        json!({"type": "tool_search_call", "execution": "client", "arguments": {"query": "note"}});
    assert_eq!(&with(call, expected), call);

    let notes = json!({"type": "namespace", "name": "notes", "tools": [{"type": "function", "name": "add"}]});
    let found = json!({"type": "tool_search_output", "execution": "client", "call_id": call["call_id"], "tools": [notes]});
    let input = vec![call.clone(), found];
    let (chat, log) = sent(Api::Chat, &request, input.clone());
    let names: Vec<_> = chat["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| &tool["function"]["name"])
        .collect();
    assert_eq!(
        (names, log.notes.len()),
        (vec![&json!("tool_search"), &json!("notes__add")], 0)
    );
    assert_eq!(
        chat["messages"][0]["tool_calls"][0]["id"],
        chat["messages"][1]["tool_call_id"]
    );
    assert_eq!(
        chat["messages"][1]["content"],
        "The tool notes__add can be called now."
    );

    let [added] = &items_of(
        &with(&request, json!({"input": input})),
        false,
        calling("notes__add", "{}"),
    )[..] else {
        panic!()
    };
    assert_eq!(
        (&added["namespace"], &added["name"]),
        (&json!("notes"), &json!("add"))
    );
}
