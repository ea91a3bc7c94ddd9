//! What the corpus cannot show of JSON repair: offsets, reasons, rival readings, and texts that are
//! no tool call.

use corrigo::basics::Completion::{self, Cut, Proven, Unproven};
use corrigo::json::{self, AnyShape, MAX_DEPTH, Refused};

fn repaired(text: &str) -> String {
    json::repair(text, AnyShape, Unproven).unwrap().text
}

fn refused(text: &str, completion: Completion) -> Refused {
    json::repair(text, AnyShape, completion).unwrap_err()
}

/// Each edit as its rule, the bytes that it removes, its offset and what it inserts.
fn edits(text: &str) -> Vec<(&'static str, &str, usize, String)> {
    let edits = json::repair(text, AnyShape, Proven).unwrap().edits;
    edits
        .into_iter()
        .map(|edit| {
            (
                edit.rule.0.name,
                &text[edit.at()],
                edit.at().start,
                edit.with().into(),
            )
        })
        .collect()
}

#[test]
fn a_raw_quote_gets_one_backslash() {
    let expected = [
        ("inner-quote", "", 18, "\\".into()),
        ("inner-quote", "", 20, "\\".into()),
    ];
    assert_eq!(edits(r#"{"command": "echo "a""}"#), expected);
}

#[test]
fn edits_within_encoded_text_have_the_offsets_of_the_original() {
    let own: Vec<_> = edits(r#""{\"a\": True,}""#)
        .into_iter()
        .filter(|edit| edit.0 != "encoded-twice")
        .collect();
    assert_eq!(
        own,
        [
            ("python-literal", "True", 9, "true".into()),
            ("trailing-comma", ",", 13, String::new())
        ]
    );
    assert_eq!(refused(r#""{\"a\": 01}""#, Proven).at, 9);
}

#[test]
fn two_layers_of_encoding_come_off_and_no_more() {
    let twice = json::quote(&json::quote(r#"{"a": "b\n"}"#));
    assert_eq!(repaired(&twice), r#"{"a": "b\n"}"#);
    assert_eq!(
        refused(&json::quote(&twice), Proven).reason.name,
        "no-object"
    );
}

#[test]
fn arrays_are_repaired_at_the_root() {
    assert_eq!(repaired("['git', 'log',]"), r#"["git", "log"]"#);
    assert_eq!(
        repaired(r#"[{"a": 1} {"a": "x "y" z"}]"#),
        r#"[{"a": 1}, {"a": "x \"y\" z"}]"#
    );
    assert_eq!(repaired(r#"[\"a\", \"b\"]"#), r#"["a", "b"]"#);
    assert_eq!(
        refused(r#"["git", "log""#, Proven).reason.name,
        "unfinished"
    );
}

#[test]
fn only_a_proven_end_adds_the_brace() {
    let text = r#"{"a": [1]"#;
    assert_eq!(edits(text), [("missing-brace", "", 9, "}".into())]);
    assert_eq!(refused(text, Unproven).reason.name, "unfinished");
    assert_eq!(refused(text, Cut).reason.name, "cut-turn");
}

#[test]
fn a_cut_turn_gets_no_repair_at_all() {
    for text in ["", r#"{"a": 1,}"#, r#""{}""#, "```\n{}\n```"] {
        assert!(json::repair(text, AnyShape, Unproven).is_ok(), "{text}");
        assert_eq!(refused(text, Cut).reason.name, "cut-turn", "{text}");
    }
}

#[test]
fn nesting_is_limited_only_in_broken_text() {
    let nested =
        |depth: usize, inside: &str| ["[".repeat(depth), inside.into(), "]".repeat(depth)].concat();
    assert_eq!(repaired(&nested(MAX_DEPTH, "1,")), nested(MAX_DEPTH, "1"));
    assert_eq!(repaired(&nested(100_000, "1")), nested(100_000, "1"));
    assert_eq!(
        refused(&nested(100_000, "1,"), Proven).reason.name,
        "nested-too-deep"
    );
}

#[test]
fn a_refusal_names_its_reason_and_its_place() {
    // The text is cut in two where the defect shows.
    for (reason, before, after) in [
        ("no-object", " ", "12"),
        ("unfinished", r#"{"a": tru"#, ""),
        ("syntax", r#"{"a": "#, "NaN}"),
        ("repeated-key", r#"{"a": 1, "#, r#""\u0061": 2,}"#),
        ("key-without-value", r#"{"a": "x", "#, r#""b"}"#),
        ("key-without-value", "{", r#""a": , "b": 1}"#),
        ("leading-zero", r#"{"a": "#, "-01}"),
        ("lone-surrogate", r#"{"a": "\ud83d\ude00"#, r#"\ude00",}"#),
        ("unsettled-string", r#"{"a": "x = "}"#, "}"),
        ("misplaced-newline", r#"{"a": "x""#, r"\n}"),
        ("open-string", r#"{"a": "{""#, r#"b": {"c": "d"}"#),
        ("joined-strings", r#"{"a": "x"#, "\"\n  \"y\n\"}"),
        ("joined-strings", r#"{"a": "Hello "#, r#"" + name + "!"}"#),
        ("joined-strings", r#"[{"a": "x;"#, r#""', {"a": "y\n"}]"#),
        ("doubled-delimiter", r#"{"a": ""#, r#"""x"""}"#),
        ("nested-escape", r#"{"a": "sh "echo "#, r#"\"x\"""}"#),
        ("verbatim-text", "{\"a\": \"say \"x\"\n", r#"\ty"}"#),
        ("ambiguous-escape", r#"{"a": "\d x"#, r#"\t"}"#),
        ("ambiguous-escape", r#"{"a": "\d x"#, r#"\r"}"#),
        ("ambiguous-escape", r#"{"a": "\d"#, r#"\n"}"#),
        ("ambiguous-escape", r#"{"a": "\d [^"#, r#"\n]"}"#),
        ("ambiguous-escape", r#"{"a": "grep ""#, r#"\bx" a"}"#),
        ("ambiguous-escape", r#"{"a": "[\d\s\w\.\-"#, r#"\\]"}"#),
        (
            "ambiguous-escape",
            r#"{"a": "\x01\x02\x03\x04\x05"#,
            r#"\u2020"}"#,
        ),
        ("ambiguous-escape", r#"{"a": "\d = '"#, r#"\\'"}"#),
        (
            "ambiguous-escape",
            r#"{"a": "\d", "b": "say('one"#,
            r#"\n two')"}"#,
        ),
        ("ambiguous-escape", r#"{"a": "\d "#, r#"\f$"}"#),
        ("ambiguous-escape", r#"{"a": "C:"#, r#"\new",}"#),
        (
            "ambiguous-escape",
            r#"{"a": "\d", "path": "src"#,
            r#"\new"}"#,
        ),
    ] {
        let text = [before, after].concat();
        let refusal = refused(&text, Proven);
        assert_eq!(
            (refusal.reason.name, refusal.at),
            (reason, before.len()),
            "{text}"
        );
    }
}

#[test]
fn a_refusal_shows_both_readings() {
    for (text, readings) in [
        (r#"{"a": 1,}{"a": 2}"#, [r#"{"a": 1}"#, r#"{"a": 2}"#]),
        (
            r#"["(", ")", "a "b" c"]"#,
            [r#"["(\", \")", "a \"b\" c"]"#, r#"["(", ")", "a \"b\" c"]"#],
        ),
        (
            r#"{"a": "cd C:\app\nmake"}"#,
            [
                r#"{"a": "cd C:\\app\nmake"}"#,
                r#"{"a": "cd C:\\app\\nmake"}"#,
            ],
        ),
        (
            r#"{"a": "\\host\share"}"#,
            [r#"{"a": "\\host\\share"}"#, r#"{"a": "\\\\host\\share"}"#],
        ),
        (
            r#"{"a": "'it\'s'"}"#,
            [r#"{"a": "'it's'"}"#, r#"{"a": "'it\\'s'"}"#],
        ),
    ] {
        assert_eq!(refused(text, Proven).readings, readings);
    }
}

#[test]
fn pythons_escapes_apply_where_a_key_is_single_quoted() {
    assert_eq!(
        repaired(r#"{'a': "\x41\U0001f600\x22"}"#),
        r#"{"a": "A😀\""}"#
    );
    assert_eq!(repaired(r#"{"a": "\x41"}"#), r#"{"a": "\\x41"}"#);
}

#[test]
fn a_repeated_key_is_found_among_many() {
    let members: String = (0..40).map(|key| format!("k{key}: 1, ")).collect();
    assert!(json::repair(&format!("{{{members}}}"), AnyShape, Proven).is_ok());
    assert_eq!(
        refused(&format!("{{{members} k30: 2}}"), Proven)
            .reason
            .name,
        "repeated-key"
    );
}
