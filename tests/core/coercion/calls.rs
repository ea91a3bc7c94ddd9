//! What a judged call leaves in the log, what the model is told, and how the settings apply.

use corrigo::basics::Completion;
use corrigo::mend::answer::{Context, arguments};
use corrigo::record::{Log, Repair, Span};
use corrigo::schema::{self, Verdict};
use corrigo::settings::{Mode, Settings};
use corrigo::turn::{Call, Request};
use serde_json::{Value, json};

use super::support::{assert_mended, assert_refused, holding, mend_under};

fn read_file() -> Value {
    json!({"type": "object", "required": ["path"], "additionalProperties": false, "properties": {
        "path": {"type": "string"},
        "limit": {"type": "integer", "minimum": 1},
        "mode": {"enum": ["text", "bytes"]},
        "ranges": {"type": "array", "items": {"type": "object", "properties": {"from": {"type": "integer"}}}},
        "env": {"type": "object", "additionalProperties": {"type": "string"}}}})
}

fn call(name: &str, arguments: &str) -> Call {
    Call {
        name: name.into(),
        arguments: arguments.into(),
        ..Call::default()
    }
}

fn judge(settings: &Settings, calls: &mut [Call]) -> (Vec<Option<String>>, Log) {
    let tools = json!([{"function": {"name": "read_file", "parameters": read_file()}}, {"custom": {"name": "patch"}}]);
    let request = corrigo::wire::protocol(corrigo::Api::Chat)
        .read(json!({"tools": tools}).to_string().into());
    let mut log = Log::default();
    let results = arguments::judge(
        calls,
        Completion::Proven,
        &mut Context {
            request: &request,
            settings,
            log: &mut log,
        },
    );
    (results, log)
}

fn result(name: &str, arguments: &str) -> String {
    let mut calls = [call(name, arguments)];
    let (mut results, _) = judge(&Settings::default(), &mut calls);
    assert_eq!(calls, [call(name, arguments)]);
    results.remove(0).expect("the call is refused")
}

fn sites(repairs: &[Repair]) -> Vec<(&str, Option<&str>)> {
    repairs
        .iter()
        .map(|repair| (&*repair.rule, repair.site.parameter.as_deref()))
        .collect()
}

#[test]
fn coercions_past_the_cap_are_counted() {
    let count = Repair::MAX_EDITS * 2 + 7;
    let ranges = |item: &str| format!(r#"{{"ids": [{}]}}"#, vec![item; count].join(","));
    let schema = corrigo::JsonRepair::new()
        .schema(r#"{"properties": {"ids": {"items": {"type": "integer"}}}}"#);
    let mended = schema.unwrap().repair(&ranges(r#""1""#)).unwrap();
    assert_eq!(mended.text, ranges("1"));
    let counts: Vec<_> = mended
        .repairs
        .iter()
        .map(|repair| (repair.edits.len(), repair.more_edits))
        .collect();
    assert_eq!(counts, [(Repair::MAX_EDITS, count - Repair::MAX_EDITS)]);
}

#[test]
fn only_the_failing_bytes_change() {
    assert_mended(
        &read_file(),
        "{\n  \"cwd\": null,\n  \"Path\" : \"\\u0061\\/b\",\n  \"mode\": null,\n  \"limit\":\t\"5\",\n  \"env\": null\n}",
        "{\n  \"path\" : \"\\u0061\\/b\",\n  \"limit\":\t5\n}",
    );
}

#[test]
fn repairs_have_offsets_and_only_declared_names() {
    let arguments = r#"{"path": "a", "ranges": [{"from": "1"}, {"from": "22"}], "env": {"SECRET": 1}, "hidden": null}"#;
    let (_, log) = mend_under(&Settings::default(), &read_file(), arguments);
    assert_eq!(
        sites(&log.repairs),
        [
            ("number", Some("ranges[].from")),
            ("string", Some("env.*")),
            ("key-null", Some("*"))
        ]
    );
    let span = |old: &str| Span {
        at: arguments.find(old).unwrap(),
        removed: old.len(),
        inserted: old.len() - 2,
    };
    assert_eq!(log.repairs[0].edits, [span(r#""1""#), span(r#""22""#)]);
    assert_eq!(&*log.repairs[0].evidence.before, arguments);
    let record = serde_json::to_string(&log).unwrap();
    assert!(
        !record.contains("SECRET") && !record.contains("hidden"),
        "{record}"
    );
}

#[test]
fn a_refusal_names_the_value_that_no_rule_mends() {
    let arguments = r#"{"path": 1, "ranges": [{"from": "soon"}]}"#;
    let (_, log) = mend_under(&Settings::default(), &read_file(), arguments);
    assert_eq!(
        log.refusals[0].site.parameter.as_deref(),
        Some("ranges[].from")
    );
    assert_eq!(log.refusals[0].at, arguments.find(r#""soon""#));
}

#[test]
fn the_model_is_told_each_fault() {
    assert_eq!(
        result(
            "read_file",
            r#"{"limit": "1,000", "mode": "lines", "force": true}"#
        ),
        "Error: this call to read_file was not run, because its arguments do not fit the tool's schema.\n\
         - limit: expected an integer of at least 1; got the string \"1,000\".\n\
         - mode: expected one of \"text\", \"bytes\"; got the string \"lines\".\n\
         - force: not an allowed key; the allowed keys are path, limit, mode, ranges, env.\n\
         - path: required (a string), but missing.\n\
         Call read_file again with all of its arguments, corrected. Keep the other values as they are."
    );
    assert!(
        result("read_file", r#"{"path": "a"#)
            .contains("not valid JSON.\n- arguments: EOF while parsing a string")
    );
    assert!(result("read_file", " ").contains("- path: required (a string), but missing."));
    assert!(
        result("read_fil", "{}")
            .contains("no tool named \"read_fil\".\nThe tools are: read_file, patch.")
    );
}

#[test]
fn five_faults_are_listed_with_the_decisive_one_and_cut_short() {
    let arguments = format!(
        r#"{{"v": [{}"{}", "2"]}}"#,
        r#""1", "#.repeat(9),
        "é".repeat(200)
    );
    let faults = assert_refused(
        &holding(json!({"items": {"type": "integer"}})),
        &arguments,
        "invalid-value",
    );
    assert_eq!(faults.len(), 5);
    assert_eq!(
        faults[4],
        format!(
            "v[9]: expected an integer; got the string \"{}….",
            "é".repeat(79)
        )
    );
}

#[test]
fn two_readings_are_both_shown() {
    let faults = assert_refused(
        &holding(json!({"type": ["integer", "boolean"]})),
        r#"{"v": "1"}"#,
        "rival-values",
    );
    assert_eq!(
        faults,
        [r#"v: expected an integer or a boolean; got the string "1", which could mean 1 or true."#]
    );
}

#[test]
fn the_branches_of_a_union_are_told_apart_by_their_tags() {
    let branch = |tag: &str| json!({"type": "object", "properties": {"op": {"const": tag}}, "required": ["op", "id"]});
    let schema = holding(json!({"oneOf": [branch("add"), branch("drop")]}));
    assert_eq!(
        assert_refused(&schema, r#"{"v": {"op": "add"}}"#, "missing-key"),
        ["v.id: required (a value), but missing."]
    );
    let faults = assert_refused(
        &schema,
        r#"{"v": {"op": "move", "id": 1}}"#,
        "invalid-value",
    );
    assert!(faults[0].starts_with(
        r#"v: expected an object with op set to "add", id, or an object with op set to "drop""#
    ));
}

#[test]
fn a_json_repair_stands_only_if_the_schema_accepts_the_result() {
    let (verdict, log) = mend_under(&Settings::default(), &read_file(), "{'path': 1}");
    assert_eq!(verdict, Verdict::Mended(r#"{"path": "1"}"#.into()));
    assert_eq!(
        sites(&log.repairs),
        [("single-quote", None), ("string", Some("path"))]
    );
    assert_refused(&read_file(), "{'limit': 1}", "missing-key");
    let coerce_off = Settings {
        coerce: Mode::Off,
        ..Settings::default()
    };
    assert!(matches!(
        mend_under(&coerce_off, &read_file(), "{'path': 'a'}").0,
        Verdict::Mended(_)
    ));
    assert!(matches!(
        mend_under(&coerce_off, &read_file(), "{'path': 1}").0,
        Verdict::Refused(_)
    ));
}

#[test]
fn with_no_tools_declared_only_the_json_is_repaired() {
    let mut calls = [
        call("functions.Run", "{'a': '1'}"),
        call("run", r#""{\"a\": 1}""#),
        call("run", "[1]"),
    ];
    let (request, settings, mut log) = (Request::default(), Settings::default(), Log::default());
    let context = &mut Context {
        request: &request,
        settings: &settings,
        log: &mut log,
    };
    assert_eq!(
        arguments::judge(&mut calls, Completion::Proven, context),
        [None, None, None]
    );
    assert_eq!(
        calls,
        [
            call("functions.Run", r#"{"a": "1"}"#),
            call("run", r#"{"a": 1}"#),
            call("run", "[1]")
        ]
    );
}

#[test]
fn valid_but_suspect_calls_are_noted() {
    let schema = json!({"properties": {"max_age": {}, "text": {}, "map": {"additionalProperties": {"type": "string"}}}});
    let notes = |arguments| mend_under(&Settings::default(), &schema, arguments).1.notes;
    assert_eq!(
        notes(r#"{"max_age": {"any": 1}, "text": "<p>a</p>", "map": {"any": "b"}}"#),
        []
    );
    assert_eq!(
        sites(&notes(
            r#"{"maxAge": 1, "other": 2, "text": "a</parameter>"}"#
        )),
        [
            ("miscased-key", Some("max_age")),
            ("foreign-key", Some("*")),
            ("markup-in-string", Some("text"))
        ]
    );
    let (results, log) = judge(
        &Settings::default(),
        &mut vec![call("read_file", r#"{"path": "a"}"#); 3],
    );
    assert_eq!(
        (results, sites(&log.notes)),
        (vec![None; 3], vec![("equal-calls", None)])
    );
}

#[test]
fn calls_to_custom_tools_pass() {
    let mut calls = [
        call("patch", "*** Begin"),
        Call {
            freeform: true,
            ..call("shell", "ls")
        },
    ];
    assert_eq!(
        judge(&Settings::default(), &mut calls),
        (vec![None, None], Log::default())
    );
}

#[test]
fn a_stage_that_is_off_does_nothing() {
    let coerce_off = Settings {
        coerce: Mode::Off,
        ..Settings::default()
    };
    assert_eq!(
        mend_under(&coerce_off, &read_file(), r#"{"path": 1}"#),
        (Verdict::Sound, Log::default())
    );
    assert_eq!(
        judge(&coerce_off, &mut [call("ReadFile", "{}")]),
        (vec![None], Log::default())
    );
    let json_off = Settings {
        json: Mode::Off,
        ..Settings::default()
    };
    assert_eq!(
        mend_under(&json_off, &read_file(), r#"{"path": "a",}"#),
        (Verdict::Sound, Log::default())
    );
}

#[test]
fn a_rule_that_is_off_leaves_its_rival_in_doubt() {
    let without = |name| {
        let rules_off = schema::RULES
            .iter()
            .chain(arguments::RULES)
            .copied()
            .filter(|rule| rule.name == name)
            .collect();
        Settings {
            rules_off,
            ..Settings::default()
        }
    };
    let union = holding(json!({"type": ["integer", "boolean"]}));
    assert!(matches!(
        mend_under(&without("boolean"), &union, r#"{"v": "1"}"#).0,
        Verdict::Refused(_)
    ));
    assert!(matches!(
        mend_under(&without("boolean"), &union, r#"{"v": "yes"}"#).0,
        Verdict::Refused(_)
    ));
    assert!(matches!(
        mend_under(&without("boolean"), &union, r#"{"v": "2"}"#).0,
        Verdict::Mended(_)
    ));
    assert!(
        judge(
            &without("name-spelling"),
            &mut [call("ReadFile", r#"{"path": "a"}"#)]
        )
        .0[0]
            .is_some()
    );
}
