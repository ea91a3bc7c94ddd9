//! A conversation keeps the client's bytes where it is not edited, and their meaning where it is.

use corrigo::basics::Api;
use corrigo::mend::request::{Correction, FollowUp, Plan, can_carry, prepare};
use corrigo::turn::conversation::{Conversation, Parameter, Part, Parts, Role};
use corrigo::turn::{Call, Origin, Transcript};
use corrigo::wire::protocol;
use serde_json::Value;

/// One request in each API: a system text, a turn with reasoning and two calls, their results, and
/// an image. Each has members that corrigo does not know, and spacing of its own.
const REQUESTS: [(Api, &str); 3] = [
    (
        Api::Chat,
        r#"{ "model": "m", "x": 1.50, "messages": [
        {"role": "system", "content": "Be brief."}, {"role": "user", "name": "a", "content": "Go."},
        {"role": "assistant", "content": "On it.", "reasoning": "Hm.", "tool_calls": [
            {"id": "1", "type": "function", "function": {"name": "ls", "arguments": "{}", "y": 2}, "z": 3},
            {"id": "2", "type": "custom", "custom": {"name": "patch", "input": "diff"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "a.txt", "name": "ls"},
        {"role": "tool", "tool_call_id": "2", "content": [{"type": "text", "text": "ok", "cache_control": {}}]},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "u", "detail": "low"}}]}],
        "tools": [{"type": "function", "function": {"name": "ls", "description": "", "parameters": {}}, "y": 2}] }"#,
    ),
    (
        Api::Messages,
        r#"{ "model": "m", "x": 1.50, "system": [{"type": "text", "text": "Be brief.", "cache_control": {}}],
        "messages": [{"role": "user", "content": "Go."},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": ""},
            {"type": "text", "text": "On it."}, {"type": "tool_use", "id": "1", "name": "ls", "input": {}, "z": 3},
            {"type": "tool_use", "id": "2", "name": "ls", "input": {"n": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "a.txt", "is_error": true},
            {"type": "tool_result", "tool_use_id": "2", "content": [{"type": "text", "text": "ok"}], "cache_control": {}},
            {"type": "image", "source": {"type": "url", "url": "u"}}]}],
        "tools": [{"name": "ls", "description": "", "input_schema": {}, "y": 2}] }"#,
    ),
    (
        Api::Responses,
        r#"{ "model": "m", "x": 1.50, "instructions": "Be brief.", "input": [
        {"type": "message", "role": "user", "content": "Go.", "z": 3},
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "message", "role": "assistant", "content": "On it."},
        {"type": "function_call", "call_id": "1", "namespace": "fs", "name": "ls", "arguments": "{}", "z": 3},
        {"type": "custom_tool_call", "call_id": "2", "name": "patch", "input": "diff"},
        {"type": "function_call_output", "call_id": "1", "output": "a.txt"},
        {"type": "custom_tool_call_output", "call_id": "2", "output": [{"type": "input_text", "text": "ok"}]},
        {"type": "message", "role": "user", "content": [{"type": "input_image", "image_url": "u"}]}],
        "tools": [{"type": "namespace", "name": "fs", "tools": [{"type": "function", "name": "ls"}]}] }"#,
    ),
];

fn edited(api: Api, body: &str, edit: impl FnOnce(&mut Conversation<'_>)) -> String {
    let asked = protocol(api).read(body.into());
    let mut conversation = Conversation::new(&asked);
    edit(&mut conversation);
    protocol(api).write(&conversation)
}

#[test]
fn every_api_is_read_into_the_same_messages() {
    for (api, body) in REQUESTS {
        let unchanged = edited(api, body, |conversation| {
            let shape: Vec<_> = conversation
                .messages()
                .iter()
                .map(|message| (message.role, message.parts.len()))
                .collect();
            let expected = [
                (Role::System, 1),
                (Role::User, 1),
                (Role::Assistant, 4),
                (Role::Tool, 2),
                (Role::User, 1),
            ];
            assert_eq!(shape, expected, "{api}");
        });
        assert_eq!(unchanged, body);
    }
}

#[test]
fn a_parameter_changes_alone_even_in_a_damaged_body() {
    for (api, whole) in REQUESTS {
        for body in [whole, &whole[..whole.len() / 2]] {
            let renamed = edited(api, body, |conversation| {
                conversation.parameters.set(Parameter::Model, "\"real\"")
            });
            assert_eq!(
                renamed,
                body.replacen(r#" "model": "m""#, r#""model":"real""#, 1)
            );
        }
    }
}

#[test]
fn a_message_that_is_written_anew_says_the_same() {
    fn touch(parts: &mut Parts<'_>) {
        parts
            .iter_mut()
            .filter_map(|part| part.inner_mut())
            .for_each(touch);
    }
    for (api, body) in REQUESTS {
        let rewritten = edited(api, body, |conversation| {
            conversation
                .messages()
                .iter_mut()
                .for_each(|message| touch(&mut message.parts));
            conversation
                .tools()
                .iter_mut()
                .for_each(|tool| tool.name = tool.name.clone());
        });
        assert_ne!(rewritten, body);
        assert_eq!(
            rewritten.parse::<Value>().unwrap(),
            body.parse::<Value>().unwrap(),
            "{api}"
        );
    }
}

#[test]
fn an_edit_of_one_part_leaves_the_bytes_of_the_others() {
    for (api, body) in REQUESTS {
        let rewritten = edited(api, body, |conversation| {
            let is_listing =
                |part: &Part<'_>| part.as_text().is_some_and(|text| text.source() == "a.txt");
            assert_eq!(
                conversation
                    .replace_parts(|part| is_listing(part).then(|| Part::text("b.txt").into())),
                1
            );
        });
        assert_eq!(
            rewritten.parse::<Value>().unwrap(),
            body.replace("a.txt", "b.txt").parse::<Value>().unwrap()
        );
        assert!(
            [r#""x": 1.50"#, r#""z": 3}"#, r#""text": "ok""#]
                .iter()
                .all(|bytes| rewritten.contains(bytes)),
            "{rewritten}"
        );
    }
}

#[test]
fn a_bridge_rejects_a_message_with_no_role_of_its_api() {
    for (api, list) in [(Api::Messages, "messages"), (Api::Responses, "input")] {
        for (role, is_known) in [
            (r#""role": "user","#, true),
            (r#""role": "tool","#, false),
            ("", false),
        ] {
            let body = format!(r#"{{"{list}": [{{"type": "message", {role} "content": "Hi."}}]}}"#);
            assert_eq!(
                can_carry(&protocol(api).read(body.into()), Api::Chat),
                is_known,
                "{api} {role}"
            );
        }
    }
}

#[test]
fn rarer_spellings_survive_an_edit_of_the_history() {
    let listed = r#"{"instructions":[{"type":"message","role":"developer","content":"Be brief."}],"input":[]}"#;
    let touched = edited(Api::Responses, listed, |conversation| {
        conversation.messages().reverse()
    });
    assert_eq!(touched, listed);

    let legacy = r#"{"messages":[{"role":"function","content":"long","name":"ls"}]}"#;
    let shortened = edited(Api::Chat, legacy, |conversation| {
        conversation.replace_parts(|part| part.as_text().map(|_| Part::text("short").into()));
    });
    assert_eq!(shortened, legacy.replace("long", "short"));
}

#[test]
fn a_reask_returns_the_signature_of_a_call() {
    let origin =
        Origin::Provider(r#"{"extra_content":{"google":{"thought_signature":"s"}}}"#.into());
    let turn = Transcript {
        tool_calls: vec![Call {
            origin,
            ..Call::default()
        }],
        ..Transcript::default()
    };
    let follow_up = Some(FollowUp {
        turn,
        reasoning_member: None,
        correction: Correction::OfCalls(vec![Some("Wrong.".into())]),
    });
    let (asked, plan) = (
        protocol(Api::Chat).read(REQUESTS[0].1.into()),
        Plan {
            follow_up,
            ..Plan::default()
        },
    );
    let sent = prepare(
        &asked.into(),
        Api::Chat,
        None,
        &plan,
        &Default::default(),
        &mut Default::default(),
    )
    .unwrap();
    assert!(
        sent.body
            .contains(r#""extra_content":{"google":{"thought_signature":"s"}}"#),
        "{}",
        sent.body
    );
}
