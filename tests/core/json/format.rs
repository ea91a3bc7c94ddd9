//! How content under a response format is held, released and logged.

use corrigo::basics::{Channel, Completion};
use corrigo::mend::answer::Context;
use corrigo::mend::answer::format::JsonContent;
use corrigo::record::{Log, Repair};
use corrigo::settings::Settings;
use corrigo::turn::{Event, Events, Format, Request};

/// The content that was out before the turn ended, all the content, and the log.
fn play(pieces: &[&str], strict: bool, settings: &Settings) -> (String, String, Log) {
    let format = Format {
        schema: Some(r#"{"type": "object", "required": ["a"]}"#.into()),
        strict,
        ..Format::default()
    };
    let (request, mut log) = (
        Request {
            format: Some(format),
            ..Request::default()
        },
        Log::default(),
    );
    let mut context = Context {
        request: &request,
        settings,
        log: &mut log,
    };
    let (mut stage, mut out) = (JsonContent::default(), Events::default());
    let content = |out: &Events| -> String {
        out.iter()
            .map(|event| {
                if let Event::Text(Channel::Content, text) = event {
                    text
                } else {
                    ""
                }
            })
            .collect()
    };
    pieces
        .iter()
        .for_each(|piece| stage.push(piece, &mut context, &mut out));
    let early = content(&out);
    stage.finish(Completion::Proven, &mut context, &mut out);
    assert!(!stage.is_holding());
    (early, content(&out), log)
}

#[test]
fn content_is_held_and_its_repair_is_logged_with_evidence() {
    let (early, content, log) = play(&["So: {\"a\"", ": 1,} Done."], false, &Settings::default());
    assert_eq!((&*early, &*content), ("", r#"{"a": 1}"#));
    assert_eq!(
        log.repairs
            .iter()
            .map(|repair| &*repair.rule)
            .collect::<Vec<_>>(),
        ["prose", "trailing-comma"]
    );
    let evidence = &log.repairs[0].evidence;
    assert_eq!(
        (&*evidence.before, &*evidence.after[0]),
        (r#"So: {"a": 1,} Done."#, &*content)
    );
}

#[test]
fn a_refusal_keeps_the_content_and_logs_both_readings() {
    let text = r#"{"a": 1} or {"a": 2}"#;
    let (_, content, log) = play(&[text], false, &Settings::default());
    let refusal = &log.refusals[0];
    assert_eq!(
        (&*content, &*refusal.reason, refusal.at),
        (text, "different-objects", Some(12))
    );
    assert_eq!(
        refusal.evidence.after,
        [r#"{"a": 1}"#.into(), r#"{"a": 2}"#.into()]
    );
}

#[test]
fn valid_or_blank_content_passes_even_if_it_misses_the_schema() {
    for text in [" {\"b\": 1}\n", "\"{}\"", "\n"] {
        assert_eq!(
            play(&[text], false, &Settings::default()),
            (String::new(), text.into(), Log::default())
        );
    }
}

#[test]
fn under_a_strict_schema_only_an_object_streams() {
    assert_eq!(
        play(&["\n", " {\"a\"", ": 1"], true, &Settings::default()).0,
        "\n {\"a\": 1"
    );
    let (early, content, _) = play(&["```\n", "{\"a\": 1}"], true, &Settings::default());
    assert_eq!((&*early, &*content), ("", r#"{"a": 1}"#));
}

#[test]
fn at_the_cap_everything_is_released_as_it_came() {
    let pieces = ["```\n", "{\"a\": 1}", "\n```"];
    let outcome = play(
        &pieces,
        false,
        &Settings {
            max_held: 8,
            ..Settings::default()
        },
    );
    assert_eq!(outcome, (pieces.concat(), pieces.concat(), Log::default()));
}

#[test]
fn a_rule_that_is_off_stops_the_whole_repair() {
    let rules_off = corrigo::json::RULES
        .iter()
        .copied()
        .filter(|rule| rule.name == "fence")
        .collect();
    let text = "```\n{\"a\": 1,}\n```";
    let (_, content, log) = play(
        &[text],
        false,
        &Settings {
            rules_off,
            ..Settings::default()
        },
    );
    assert_eq!((&*content, log.repairs.len()), (text, 0));
    assert_eq!(
        (&*log.refusals[0].reason, log.refusals[0].at),
        ("syntax", Some(0))
    );
}

#[test]
fn edits_past_the_cap_are_counted() {
    let text = format!("{{\"a\": \"{}\"}}", "\n".repeat(Repair::MAX_EDITS + 7));
    let (_, _, log) = play(&[&text], false, &Settings::default());
    assert_eq!(
        (log.repairs[0].edits.len(), log.repairs[0].more_edits),
        (Repair::MAX_EDITS, 7)
    );
}
