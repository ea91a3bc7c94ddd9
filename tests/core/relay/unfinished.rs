//! The nudge after a call that was announced and never made. Its plain cases are in the corpus.

use std::sync::Arc;

use corrigo::basics::Api;
use corrigo::case::Upstream;
use corrigo::mend::answer::unfinished::{ANNOUNCED_CALL, is_announcement};
use corrigo::record::{End, Outcome, Repair};
use corrigo::relay::{Answer, Next, Played, Relay, Step, Target, play};
use corrigo::settings::{Mode, Settings};
use corrigo::wire::protocol;
use kit::apis::ROUTES;
use kit::client::sound;
use kit::script::{self, answer, request_in, stream, thought, with, words};
use kit::turns::{arguments_of, request, run, streamed, turn};
use serde_json::{Value, json};

const ANNOUNCEMENT: &str = "Let me run the tests:";
const CALL: &str = r#"{"command":"make test"}"#;

fn ends(played: &Played) -> Vec<End> {
    played
        .finished
        .report
        .attempts
        .iter()
        .map(|attempt| attempt.end)
        .collect()
}

fn names(findings: &[Repair]) -> Vec<&str> {
    findings.iter().map(|finding| &*finding.rule).collect()
}

fn play_in(api: Api, asked: &Value, settings: Settings, answers: &[Answer]) -> Played {
    play(
        Relay::new(
            protocol(api).read(asked.to_string().into()),
            Arc::new(settings),
            1,
        ),
        answers,
        || 97,
    )
}

#[test]
fn no_finished_answer_is_nudged() {
    let lines = include_str!("../../fixtures/finished-answers.txt").lines();
    let answers: Vec<_> = lines
        .filter(|line| !line.starts_with("== "))
        .map(|line| line.replace("\\n", "\n"))
        .collect();
    let is_nudged = |text: &&String| {
        let (played, _) = run(
            &request(json!({})),
            Settings::default(),
            &[streamed(&turn("", text, &[]))],
        );
        played.requests.len() > 1 || is_announcement(text)
    };
    assert_eq!(
        answers.iter().filter(is_nudged).collect::<Vec<_>>(),
        [""; 0]
    );
    assert!(answers.len() >= 100);
}

#[test]
fn announcements_are_known() {
    for text in [
        "I'll check the logs.",
        "Sure! Let me look that up.",
        "Okay, now let me go ahead and fix the import",
        "Next, I will update `src/main.rs`...",
        "Now I need to read the config.",
        "Let's try again with the full path.",
        "Let me check your calendar:",
        "That failed. let me look at the log:",
        "`parse(text)?` hides the error. Changing it to `x = 1`:",
        "1. The lock was stale.\n2. The disk was full.\nFixing both now:",
        "让我查看一下这个文件。",
    ] {
        assert!(is_announcement(text), "{text}");
    }
}

#[test]
fn the_nudge_follows_the_turn_and_its_calls_follow_the_text() {
    for ((api, served), is_streamed) in ROUTES
        .into_iter()
        .flat_map(|route| [(route, true), (route, false)])
    {
        let turns = [
            turn("A plan.", ANNOUNCEMENT, &[]),
            turn("I forgot.", "Sorry.", &[CALL]),
        ];
        let asked = request_in(
            api,
            &request(json!({"stream": is_streamed, "tool_choice": "auto"})),
        )
        .unwrap();
        let played = play_in(
            api,
            &asked,
            Settings::default(),
            &turns.map(|said| answer(served, &said, is_streamed, || 4)),
        );
        let (got, report) = (sound(api, &played.output).gist, &played.finished.report);
        assert_eq!(
            (&*got.turn.reasoning, &*got.turn.content),
            ("A plan.", ANNOUNCEMENT),
            "{api} from {served}"
        );
        assert_eq!(arguments_of(&got), [CALL]);
        assert_eq!(
            (report.outcome, ends(&played)),
            (Outcome::Repaired, vec![End::Unfinished, End::Complete])
        );
        assert_eq!(names(&report.log.repairs), ["announced-call"]);
        assert!(report.has_failed(&report.attempts[0]));

        let [first, second] =
            [0, 1].map(|number| serde_json::from_slice::<Value>(&played.requests[number]).unwrap());
        let list = if served == Api::Responses {
            "input"
        } else {
            "messages"
        };
        let (nudge, before) = script::items(&second[list]).split_last().unwrap();
        assert_eq!(
            with(&second, json!({list: before[..1]})),
            first,
            "only messages are added"
        );
        assert!(before.last().unwrap().to_string().contains(ANNOUNCEMENT));
        assert!(
            nudge["role"] == "user"
                && nudge.to_string().contains("DONE")
                && !nudge.to_string().contains("bash")
        );
    }
}

#[test]
fn a_nudge_that_brings_nothing_leaves_the_turn_clean_and_as_it_came() {
    for ((api, served), is_streamed) in ROUTES
        .into_iter()
        .flat_map(|route| [(route, true), (route, false)])
    {
        let say = |text: &str| answer(served, &turn("Hm.", text, &[]), is_streamed, || 3);
        let asked = request_in(api, &request(json!({"stream": is_streamed}))).unwrap();
        let off = Settings {
            unfinished: Mode::Off,
            ..Settings::default()
        };
        let unnudged = play_in(api, &asked, off, &[say(ANNOUNCEMENT)]).output;
        assert!(api != served || unnudged == say(ANNOUNCEMENT).body);
        for (later, end) in [
            (say("DONE"), End::Declined),
            (say("<think>No.</think>\nDONE."), End::Declined),
            (say(ANNOUNCEMENT), End::Declined),
            (say(""), End::Declined),
            (
                Answer {
                    status: 429,
                    ..say("")
                },
                End::Rejected,
            ),
            (Answer::new(served, Vec::new()), End::Dead),
        ] {
            let played = play_in(
                api,
                &asked,
                Settings::default(),
                &[say(ANNOUNCEMENT), later],
            );
            let report = &played.finished.report;
            assert!(
                played.output == unnudged,
                "{api} from {served}: {}",
                String::from_utf8_lossy(&played.output)
            );
            assert_eq!(
                (report.outcome, ends(&played)),
                (Outcome::Clean, vec![End::Unfinished, end])
            );
            assert!(
                report.log.repairs.is_empty() && report.log.refusals.is_empty(),
                "{report:?}"
            );
            assert!(
                names(&report.log.notes).contains(&"announced-call")
                    && !report.has_failed(&report.attempts[0])
            );
        }
    }
}

#[test]
fn the_text_goes_out_at_once_and_the_nudge_ends_at_the_fixed_word() {
    for (api, served) in ROUTES {
        let mut relay = script::relay(api, &script::ask(api, true));
        let (target, mut out) = (
            Target {
                name: "up".into(),
                api: served,
                model: None,
                backups: Vec::new(),
            },
            Vec::new(),
        );
        relay.begin(&target).unwrap();
        relay.accept();
        let _ = relay.push(
            &stream(served, &[words(served, ANNOUNCEMENT)], "stop", || 99),
            &mut out,
        );
        assert_eq!(relay.close(None), Next::Again);
        assert!(String::from_utf8_lossy(&out).contains(ANNOUNCEMENT));

        relay.begin(&target).unwrap();
        relay.keep_alive(&mut out);
        let later = String::from_utf8(stream(
            served,
            &[words(served, "DONE and more")],
            "stop",
            || 4,
        ))
        .unwrap();
        let mut frames = later.split_inclusive("\n\n");
        let last =
            frames.find(|frame| relay.push(frame.as_bytes(), &mut out) == Step::Over(Next::Finish));
        assert!(last.unwrap().contains("\"DONE\""), "{api} from {served}");
        out.extend(relay.finish().reply.flatten());
        assert_eq!(sound(api, &out).gist.turn.content, ANNOUNCEMENT);
    }
}

#[test]
fn the_settings_decide_between_a_nudge_a_note_and_nothing() {
    let answers = [turn("", ANNOUNCEMENT, &[]), turn("", "", &[CALL])].map(|said| streamed(&said));
    for (settings, notes) in [
        (
            Settings {
                unfinished: Mode::Observe,
                ..Settings::default()
            },
            1,
        ),
        (
            Settings {
                attempts: 1,
                ..Settings::default()
            },
            1,
        ),
        (
            Settings {
                unfinished: Mode::Off,
                ..Settings::default()
            },
            0,
        ),
        (
            Settings {
                rules_off: vec![ANNOUNCED_CALL],
                ..Settings::default()
            },
            0,
        ),
    ] {
        let (played, _) = run(&request(json!({})), settings, &answers);
        let report = &played.finished.report;
        assert!(played.output == answers[0].body);
        assert_eq!(
            (
                report.outcome,
                report.attempts.len(),
                report.log.notes.len()
            ),
            (Outcome::Clean, 1, notes)
        );
    }
}

#[test]
fn a_signed_or_stored_turn_and_an_answer_in_json_are_not_nudged() {
    let signed = with(&thought(Api::Messages, "Hm."), json!({"signature": "abc"}));
    for (api, fields, before) in [
        (Api::Messages, json!({}), Some(signed)),
        (Api::Responses, json!({"store": true}), None),
        (
            Api::Chat,
            json!({"response_format": {"type": "json_object"}}),
            None,
        ),
    ] {
        let blocks: Vec<_> = before
            .into_iter()
            .chain([words(api, ANNOUNCEMENT)])
            .collect();
        let answers = [stream(api, &blocks, "stop", || 4)];
        let played = script::run(api, api, &with(&script::ask(api, true), fields), &answers);
        assert!(
            played.requests.len() == 1 && played.output == answers[0],
            "{api}"
        );
    }
}

#[test]
fn an_empty_turn_that_claims_a_call_is_tried_again_even_after_a_tool_result() {
    let asked =
        request(json!({"messages": [{"role": "tool", "tool_call_id": "a", "content": "ok"}]}));
    let claim = Upstream {
        finish_reason: Some("tool_calls".into()),
        ..Upstream::default()
    };
    let (played, got) = run(
        &asked,
        Settings::default(),
        &[streamed(&claim), streamed(&turn("", "", &[CALL]))],
    );
    assert_eq!(
        (arguments_of(&got), &played.requests[0]),
        (vec![CALL], &played.requests[1])
    );
    assert!(names(&played.finished.report.log.repairs).contains(&"missing-call"));
}
