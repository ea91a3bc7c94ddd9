//! The tables' samples, the hold-back rules, and what settings and signatures change.

use corrigo::basics::{Api, Channel, Completion};
use corrigo::dialect::{CALLS, THINKS, argument_pairs};
use corrigo::json::Raw;
use corrigo::mend::answer::Context;
use corrigo::mend::answer::markup::Markup;
use corrigo::record::Span;
use corrigo::settings::{Mode, Settings};
use corrigo::turn::{Events, Request};
use corrigo::wire::protocol;

use super::support::{Run, request};

const CALL: &str = r#"<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>"#;

#[test]
fn each_call_sample_is_logged_under_its_own_row() {
    let request = request();
    for row in CALLS {
        let run = Run::streamed(&request).content(row.sample).finish();
        assert_eq!(run.repairs(), [row.rule.name], "{}", row.sample);
        let [call] = &run.got.tool_calls[..] else {
            panic!("{}", row.sample)
        };
        let city = Raw::new(&call.arguments).get("city").text();
        assert_eq!(
            (&*call.name, &*city, &*run.got.content),
            ("get_weather", "Oslo", ""),
            "{}",
            row.sample
        );
    }
}

#[test]
fn each_think_sample_is_logged_under_its_own_row() {
    for row in THINKS {
        let request = Request {
            model: row.only_for.concat(),
            ..Request::default()
        };
        let run = Run::new(&request, Settings::default(), true)
            .content(row.sample)
            .finish();
        assert_eq!(run.repairs(), [row.rule.name], "{}", row.sample);
        let thought = if row.sample.contains("Plan.") {
            "Plan."
        } else {
            ""
        };
        assert_eq!(
            (run.got.reasoning.trim(), &*run.got.content),
            (thought, "Done."),
            "{}",
            row.sample
        );
    }
}

#[test]
fn a_correction_says_what_was_wrong() {
    let request = request();
    for (text, wanted) in [
        (
            r#"<tool_call>{"name": "bash", "arguments": {"command": ls -l, "a" "b"}}</tool_call>"#,
            "JSON does not parse",
        ),
        ("[bash(timeout=5)]", "command"),
        ("Listing.\n[bash(command='ls')]", "after other words"),
        (
            &format!("{CALL}\nThen I will report."),
            "must end the message",
        ),
    ] {
        let run = Run::streamed(&request).content(text).finish();
        let correction = run.correction.unwrap_or_default();
        assert!(
            correction.contains("a call to bash") && correction.contains(wanted),
            "{text}: {correction}"
        );
    }
}

#[test]
fn only_what_could_be_markup_is_held() {
    let (request, no_tools) = (request(), Request::default());
    for (before, held) in [
        ("Plain words, a < b and a[0].", ""),
        ("It starts with ", "<tool_ca"),
        ("It starts with <tool_cal and", ""),
        ("Code: `<tool_ca", ""),
        ("Code:\n```\n<tool_ca", ""),
        ("> <tool_ca", ""),
        ("", "\n {\"na"),
        ("{\"c", ""),
        ("{\"name\": \"my-package\"", ""),
        ("[{\"id\": 1, \"title\"", ""),
        ("```r", ""),
        ("```python\ni", ""),
        ("Here it is:\n```p", ""),
        ("Text\nbash(1) is", ""),
        ("Text\n<table></t", ""),
        ("See [the", ""),
        ("Listing.\n", "[bash(command=\"ls\")]"),
        (
            "Listing.\n",
            "<tool_call\"name\": \"bash\", \"arguments\": {",
        ),
        ("Text\n", "<read_f"),
        ("Text\n<div", ""),
        ("<tool_call>{\"name\": \"deploy\"", ""),
        ("Use <tool_call> tags to", ""),
        ("The closer </thi", ""),
        (&format!("It prints {CALL} a"), ""),
        ("Listing.\n", &format!("{CALL}\nThen I look further.")),
        (&format!("Listing.\n{CALL}\nShall I?"), ""),
        (
            &format!("Listing.\n{CALL}\n{}", "It lists files. ".repeat(30)),
            "",
        ),
        (&format!("For example:\n{CALL}\nIt"), ""),
    ] {
        let run = Run::streamed(&request).content(before).content(held);
        assert_eq!(run.got.content, before, "before {held:?}");
    }
    assert_eq!(
        Run::streamed(&no_tools).content("Text <tool_call>{").held(),
        0
    );
}

#[test]
fn a_first_word_is_held_only_while_it_could_be_an_opener() {
    let request = request();
    for word in [
        "I", "The", " The", "Let", "Here", "Ok", "1", "**", "好", "an ", "ready", "read ", "to ",
        "call ",
    ] {
        assert_eq!(
            Run::streamed(&request)
                .push(Channel::Content, word, || usize::MAX)
                .held(),
            0,
            "{word:?}"
        );
    }
    // These start `analysis`, `to=`, `Action:` and a declared name.
    for word in ["a", "to", "A", "read", "bash"] {
        let run = Run::streamed(&request).content(word);
        assert_eq!(run.held(), word.len(), "{word:?}");
        assert_eq!(run.content(" i").held(), 0, "{word:?}");
    }
}

#[test]
fn thoughts_stream_but_for_a_call_that_may_end_them() {
    let request = request();
    let run = Run::streamed(&request).content("<think>\nFirst, </thi");
    assert_eq!(
        (run.repairs(), &*run.got.reasoning),
        (vec!["think"], "First, ")
    );
    let run = Run::streamed(&request)
        .content("\n")
        .reasoning("Try\n")
        .reasoning(CALL);
    assert_eq!(run.held(), CALL.len());
    let run = run.reasoning("\nNo.");
    assert_eq!((run.held(), run.refusals()), (0, vec!["draft"]));
}

#[test]
fn a_call_is_copied_out_of_signed_reasoning() {
    let request = request();
    let run = Run::streamed(&request)
        .reasoning(CALL)
        .act(Markup::seal_reasoning);
    assert_eq!(run.held(), 0);
    let run = run.finish();
    assert_eq!((&*run.got.reasoning, run.got.tool_calls.len()), (CALL, 1));
    let answered = Run::streamed(&request)
        .reasoning(CALL)
        .act(Markup::seal_reasoning)
        .content("Shall I?")
        .finish();
    assert_eq!(answered.got.tool_calls, []);
}

#[test]
fn at_the_cap_text_goes_out_and_nothing_in_it_runs() {
    let request = request();
    let settings = Settings {
        max_held: 200,
        ..Settings::default()
    };
    let start = format!(
        "<function=write_file><parameter=content>{}\n",
        "x".repeat(300)
    );
    let run = Run::new(&request, settings, false).content(&start);
    assert_eq!(run.held(), 0);
    let run = run.content(CALL).finish();
    assert_eq!(
        (run.repairs(), run.refusals()),
        (vec![], vec!["markup-not-held"])
    );
}

#[test]
fn a_long_call_waits_for_the_end_but_a_long_example_does_not() {
    let (request, command) = (request(), "ls; ".repeat(500));
    let call = format!("<function=bash><parameter=command>{command}</parameter></function>");
    let run = Run::streamed(&request).content(&call).content("\n");
    assert_eq!(run.got.content, "");
    let got = run.finish().got;
    assert_eq!(
        (got.content.trim(), &got.tool_calls[0].arguments),
        ("", &format!(r#"{{"command":"{command}"}}"#))
    );
    assert_eq!(
        Run::streamed(&request)
            .content(&format!("It prints {call} and {command}"))
            .held(),
        0
    );
}

#[test]
fn an_invented_result_ends_the_turn_at_once() {
    let request = request();
    let has_invented_result = |expected| {
        move |markup: &mut Markup, _: &mut Context<'_>, _: &mut Events| {
            assert_eq!(markup.has_invented_result(), expected)
        }
    };
    let result = "<tool_response>a.txt";
    let run = Run::streamed(&request)
        .content(CALL)
        .act(has_invented_result(false))
        .content(result)
        .act(has_invented_result(true));
    let run = run.act(Markup::release).content(CALL).end(Completion::Cut);
    assert_eq!(
        (run.repairs(), run.got.tool_calls.len(), &*run.got.content),
        (vec!["hermes", "invented-result"], 1, "")
    );
    assert_eq!(
        run.log.repairs[1].edits,
        [Span {
            at: CALL.len(),
            removed: result.len() + CALL.len(),
            inserted: 0
        }]
    );
    for shown in [
        format!("For example:\n{CALL}"),
        CALL.replace("\"ls\"", "\"<command>\""),
        CALL.replace("bash", "sh"),
    ] {
        let run = Run::streamed(&request)
            .content(&shown)
            .content(result)
            .act(has_invented_result(false))
            .finish();
        assert_eq!(run.got.content, shown + result);
    }
}

#[test]
fn messages_gets_a_thought_only_if_it_enables_thinking() {
    for (thinking, moves) in [
        ("null", false),
        (r#"{"type": "disabled"}"#, false),
        (r#"{"type": "enabled"}"#, true),
    ] {
        let tools = r#"[{"name": "bash", "input_schema": {}}]"#;
        let request = protocol(Api::Messages)
            .read(format!(r#"{{"thinking": {thinking}, "tools": {tools}}}"#).into());
        for thought in ["<think>Hm.</think>", "Hm.\n</think>\n"] {
            let got = Run::new(&request, Settings::default(), true)
                .content(thought)
                .content(CALL)
                .finish()
                .got;
            let expected = if moves {
                ("Hm.", "")
            } else {
                ("", thought.trim())
            };
            assert_eq!(
                (
                    (got.reasoning.trim(), got.content.trim()),
                    got.tool_calls.len()
                ),
                (expected, 1),
                "{thinking}"
            );
        }
    }
}

#[test]
fn no_dialect_runs_when_it_is_only_shown() {
    let request = request();
    for row in CALLS {
        let sample = row.sample;
        for text in [
            format!("{sample}\n\nShall I go ahead?"),
            format!("{sample} Done."),
            format!("For example, you would write:\n\n{sample}"),
            format!("<pre>\n{sample}"),
            format!("Tell me where.\n{}", sample.replace("Oslo", "YOUR_CITY")),
            format!("{{\"name\": \"rm\", \"arguments\": {{}}}}\n{sample}"),
        ] {
            assert_eq!(
                Run::streamed(&request).content(&text).finish().got.content,
                text
            );
        }
    }
}

#[test]
fn a_stored_turn_gets_no_call() {
    let request = Request {
        stored: true,
        ..request()
    };
    let run = Run::streamed(&request).content(CALL).finish();
    assert_eq!(
        (run.repairs(), run.refusals()),
        (vec![], vec!["forbidden-call"])
    );
}

#[test]
fn stages_and_rows_can_be_off() {
    let (request, text) = (request(), format!("<think>Not\n{CALL}\nyet.</think>{CALL}"));
    let play = |settings| Run::new(&request, settings, false).content(&text).finish();
    let run = play(Settings {
        think: Mode::Off,
        ..Settings::default()
    });
    assert_eq!(
        (run.repairs(), run.got.tool_calls.len()),
        (vec!["hermes"], 1)
    );
    assert_eq!(run.got.content + CALL, text);
    assert_eq!(
        play(Settings {
            leak: Mode::Off,
            ..Settings::default()
        })
        .repairs(),
        ["think"]
    );
    assert_eq!(
        play(Settings {
            rules_off: vec![CALLS[0].rule],
            ..Settings::default()
        })
        .repairs(),
        ["think"]
    );
}

#[test]
fn a_repair_names_its_tool_and_offsets() {
    let request = request();
    let run = Run::streamed(&request)
        .push(Channel::Content, &format!("Größe.\n{CALL}"), || 3)
        .finish();
    let repair = &run.log.repairs[0];
    assert_eq!(
        repair.edits,
        [Span {
            at: 9,
            removed: CALL.len(),
            inserted: 0
        }]
    );
    assert_eq!(
        (repair.site.tool.as_deref(), &*repair.evidence.before),
        (Some("bash"), CALL)
    );
}

#[test]
fn ids_and_the_spelling_of_numbers_are_kept() {
    let request = request();
    let arguments = r#"{"url": "a", "timeout_s": 1.50}"#;
    let run = Run::streamed(&request)
        .content(&format!("functions.http_request:7{arguments}"))
        .finish();
    let call = &run.got.tool_calls[0];
    assert_eq!(
        (&*call.id, &*call.arguments),
        ("functions.http_request:7", arguments)
    );
}

#[test]
fn only_whole_pairs_are_arguments() {
    let request = request();
    let node = request.tools.get("bash").unwrap().schema().unwrap().root();
    let pairs = "<arg_key>command</arg_key><arg_value>7</arg_value><arg_key>timeout</arg_key><arg_value>7</arg_value>";
    for ending in ["", "\n</tool_call>"] {
        assert_eq!(
            argument_pairs(&format!("{pairs}{ending}"), &node).unwrap(),
            r#"{"command":"7","timeout":7}"#
        );
    }
    for text in [
        "",
        &pairs[..pairs.len() - 3],
        &format!("{pairs}<arg_key>x"),
        &format!("{pairs} and"),
    ] {
        assert_eq!(argument_pairs(text, &node), None, "{text}");
    }
}
