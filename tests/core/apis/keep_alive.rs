//! Keep-alives keep each client waiting, and change nothing in its turn.

use corrigo::basics::Api;
use corrigo::relay::{Next, Target};
use kit::client::{events, sound};
use kit::script::{NATIVE, ask, blocks_of, call, relay, stream, thought, turn, with, words};
use serde_json::{Value, json};

const GOOD: &str = r#"{"path":"a"}"#;
const BROKEN: &str = r#"{"path":"a",}"#;

/// Plays `answer` from a provider of `served` to a client of `api`, with `count` keep-alives before
/// the frame numbered `pause`. Returns those keep-alives, and the whole reply.
fn paused(api: Api, served: Api, answer: &str, pause: usize, count: usize) -> (String, Vec<u8>) {
    let request = with(&ask(api, true), json!({"thinking": {"type": "adaptive"}}));
    let (mut relay, mut out, mut alive) = (relay(api, &request), Vec::new(), Vec::new());
    relay
        .begin(&Target {
            name: "up".into(),
            api: served,
            model: None,
            backups: Vec::new(),
        })
        .unwrap();
    relay.accept();
    for (position, frame) in answer.split_inclusive("\n\n").enumerate() {
        if position == pause {
            (0..count).for_each(|_| relay.keep_alive(&mut alive));
            out.extend(&alive);
        }
        let _ = relay.push(frame.as_bytes(), &mut out);
    }
    assert_eq!(relay.close(None), Next::Finish);
    out.extend(relay.finish().reply.flatten());
    (String::from_utf8(alive).unwrap(), out)
}

#[test]
fn keep_alives_fit_in_after_any_frame() {
    for (api, arguments) in NATIVE
        .into_iter()
        .flat_map(|api| [(api, GOOD), (api, BROKEN)])
    {
        let blocks = |arguments| {
            [
                thought(api, "Hm, so."),
                words(api, "Reading."),
                call(api, 0, "read", arguments),
            ]
        };
        let answer =
            String::from_utf8(stream(api, &blocks(arguments), "tool_calls", || 3)).unwrap();
        for pause in 0..answer.matches("\n\n").count() {
            let (alive, reply) = paused(api, api, &answer, pause, 20);
            assert_eq!(sound(api, &reply).blocks, blocks(GOOD));
            assert_eq!(
                events(&alive).unwrap().len(),
                if api == Api::Responses && pause == 0 {
                    0
                } else {
                    20
                }
            );
        }
    }
}

#[test]
fn a_held_call_shows_a_messages_client_more_than_pings() {
    let api = Api::Messages;
    for (before, member, count) in [
        (json!({"content": "Reading."}), "text", 32),
        (json!({"reasoning": "Hm."}), "thinking", 32),
        (json!({}), "stop_reason", 2),
    ] {
        let mut said = before;
        said["tool_calls"] = json!([{"name": "read", "arguments": GOOD}]);
        let said = turn(said);
        let native = stream(api, &blocks_of(api, &said), "tool_calls", || 3);
        for (served, answer) in [(api, native), (Api::Chat, said.stream(|| 3))] {
            let answer = String::from_utf8(answer).unwrap();
            let (alive, reply) =
                paused(api, served, &answer, answer.matches("\n\n").count() - 4, 32);
            let shown = events(&alive)
                .unwrap()
                .into_iter()
                .filter(|event| event["delta"].get(member).is_some());
            assert_eq!(shown.count(), count, "{served}: {alive}");
            assert_eq!(
                sound(api, &reply).blocks,
                sound(api, &paused(api, served, &answer, 0, 0).1).blocks
            );
        }
    }
}

#[test]
fn a_providers_pings_do_not_stand_in_for_keep_alives_after_a_repair() {
    for api in NATIVE {
        let blocks = [
            words(api, "<think>Q.</think>Reading."),
            call(api, 0, "read", GOOD),
        ];
        let answer = String::from_utf8(stream(api, &blocks, "tool_calls", || 3)).unwrap();
        let ping = if api == Api::Messages {
            "event: ping\ndata: {\"type\":\"ping\"}\n\n"
        } else {
            ""
        };
        let busy = answer.replace("\n\n", &format!("\n\n: busy\n\n{ping}"));
        let reply = String::from_utf8(paused(api, api, &busy, 0, 0).1).unwrap();
        let (_, after_repair) = reply.split_once('Q').unwrap();
        assert!(
            !after_repair.contains("busy") && !after_repair.contains("ping"),
            "{reply}"
        );
    }
}

#[test]
fn a_chat_keep_alive_has_no_id_until_the_client_has_the_providers() {
    let answer = String::from_utf8(turn(json!({"content": "Teal."})).stream(|| 3)).unwrap();
    for (pause, id) in [(0, ""), (1, "chatcmpl-1")] {
        let (alive, _) = paused(Api::Chat, Api::Chat, &answer, pause, 1);
        assert_eq!(
            alive
                .strip_prefix("data: ")
                .unwrap()
                .parse::<Value>()
                .unwrap()["id"],
            id
        );
    }
}
