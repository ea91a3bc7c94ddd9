//! Schemas in the styles that clients emit, and schemas that would cost without bound.

use std::io::{ErrorKind, Write};
use std::net::TcpListener;

use corrigo::json::Shape;
use corrigo::schema::Schema;
use corrigo::settings::Settings;
use serde_json::{Map, Value, json};

use super::support::{assert_mended, assert_refused, assert_sound, holding, mend_under, nested};

fn compiles(schema: &Value) -> bool {
    Schema::compile(&schema.to_string()).is_some()
}

#[test]
fn pydantic_models_with_definitions_optionals_and_a_discriminator() {
    let schema = json!({
        "$defs": {
            "Priority": {"enum": ["low", "very_high"], "title": "Priority", "type": "string"},
            "Click": {"properties": {"kind": {"const": "click", "title": "Kind", "type": "string"},
                "at": {"maxItems": 2, "minItems": 2, "prefixItems": [{"type": "integer"}, {"type": "integer"}], "type": "array"}},
                "required": ["kind", "at"], "title": "Click", "type": "object"},
            "Page[int]": {"properties": {"kind": {"const": "page", "type": "string"}, "at": {"exclusiveMinimum": 0, "type": "integer"}},
                "required": ["kind", "at"], "type": "object"}},
        "properties": {
            "priority": {"allOf": [{"$ref": "#/$defs/Priority"}], "default": "low"},
            "due": {"anyOf": [{"format": "date-time", "type": "string"}, {"type": "null"}], "default": null},
            "steps": {"items": {"discriminator": {"propertyName": "kind"},
                "oneOf": [{"$ref": "#/$defs/Click"}, {"$ref": "#/$defs/Page%5Bint%5D"}]}, "type": "array"}},
        "required": ["steps"], "title": "Plan", "type": "object"});
    assert_sound(&schema, r#"{"steps": [], "due": "next week"}"#);
    assert_mended(
        &schema,
        r#"{"priority": "Very High", "steps": [{"kind": "click", "at": "3, 4"}, {"kind": "page", "at": "2"}]}"#,
        r#"{"priority": "very_high", "steps": [{"kind": "click", "at": [3,4]}, {"kind": "page", "at": 2}]}"#,
    );
    assert_refused(
        &schema,
        r#"{"steps": [{"kind": "page", "at": "0"}]}"#,
        "invalid-value",
    );
}

#[test]
fn zod_schemas_with_references_into_properties_tuples_and_look_around() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "range": {"type": "array", "minItems": 2, "items": [{"type": "integer"}, {"type": "boolean"}], "additionalItems": false},
            "start": {"$ref": "#/properties/range/items/0", "type": "string"},
            "depth": {"anyOf": [{"not": {}}, {"type": "integer", "maximum": 9_007_199_254_740_991_u64}]},
            "email": {"type": "string", "format": "email", "pattern": "^(?!\\.)[\\w.]+(?<!\\.)@[a-z.]+$"},
            "meta": {"type": "object", "properties": {"max_age": {"type": "integer"}}, "required": ["max_age"], "additionalProperties": {}}},
        "additionalProperties": false});
    assert_mended(
        &schema,
        r#"{"range": ["1", "no"], "start": "2", "depth": "3", "email": "a@b.c", "meta": {"maxAge": 1}}"#,
        r#"{"range": [1, false], "start": 2, "depth": 3, "email": "a@b.c", "meta": {"max_age": 1}}"#,
    );
    assert_refused(&schema, r#"{"range": [1, true, 2]}"#, "invalid-value");
}

#[test]
fn servers_that_mix_drafts_and_write_out_unset_keywords() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-04/schema#", "id": "tool", "type": "object", "required": null,
        "properties": {
            "ratio": {"type": "number", "minimum": 0, "exclusiveMinimum": true, "maximum": 1, "exclusiveMaximum": false},
            "page": {"type": "integer", "required": true, "enum": null, "description": 5},
            "options": {"type": "object", "properties": []}},
        "dependencies": {"page": ["ratio"]}});
    assert_mended(
        &schema,
        r#"{"ratio": "1", "page": "2"}"#,
        r#"{"ratio": 1, "page": 2}"#,
    );
    assert_refused(&schema, r#"{"ratio": "0"}"#, "invalid-value");
    assert_refused(&schema, r#"{"page": 2}"#, "invalid-value");
}

#[test]
fn gemini_schemas_with_capitals_and_nullable() {
    let schema = holding(
        json!({"type": "ARRAY", "minItems": "1", "nullable": true, "items": {"type": "INTEGER"}}),
    );
    assert_sound(&schema, r#"{"v": null}"#);
    assert_mended(&schema, r#"{"v": ["1"]}"#, r#"{"v": [1]}"#);
    assert_refused(&schema, r#"{"v": []}"#, "invalid-value");
}

#[test]
fn an_enum_that_its_own_type_rules_out_fails_no_call() {
    assert_sound(
        &holding(json!({"type": "array", "enum": ["a", "b"]})),
        r#"{"v": ["a"]}"#,
    );
    assert_sound(
        &holding(json!({"type": "INTEGER", "format": "enum", "enum": ["101"]})),
        r#"{"v": 101}"#,
    );
}

#[test]
fn recursive_schemas_by_pointer_id_and_anchor() {
    for (name, reference) in [("title", "#"), ("$id", "Tree"), ("$anchor", "#Tree")] {
        let children = json!({"type": "array", "items": {"$ref": reference}});
        let schema = json!({name: "Tree", "type": "object", "properties": {"n": {"type": "integer"}, "kids": children}});
        assert_mended(
            &schema,
            r#"{"kids": [{"kids": {"n": "1"}}]}"#,
            r#"{"kids": [{"kids": [{"n": 1}]}]}"#,
        );
    }
}

#[test]
fn a_pattern_that_is_left_out_never_fails_a_valid_call() {
    let doubled = json!({"type": "string", "pattern": "(.)\\1"});
    assert_sound(&holding(json!({"not": doubled})), r#"{"v": "ab"}"#);
    assert_sound(
        &holding(json!({"oneOf": [doubled, {"const": "ab"}]})),
        r#"{"v": "ab"}"#,
    );
    let map = json!({"patternProperties": {"(.)\\1": {"type": "integer"}}, "additionalProperties": false});
    assert_sound(&map, r#"{"aa": 1}"#);
}

#[test]
fn numbers_and_strings_are_never_rebuilt() {
    let numbers = holding(
        json!({"type": "array", "uniqueItems": true, "items": {"type": "number", "minimum": 0}}),
    );
    assert_sound(
        &numbers,
        r#"{"v": [1e400, 1e-400, 100000000000000000000001, 100000000000000000000002]}"#,
    );
    assert_refused(&numbers, r#"{"v": [-1e400]}"#, "invalid-value");
    assert_refused(&numbers, r#"{"v": [10, 1.0e1]}"#, "invalid-value");
    assert_sound(
        &holding(json!({"type": "number", "multipleOf": 0.01})),
        r#"{"v": 19.99}"#,
    );
    assert_sound(
        &holding(json!({"type": "string", "maxLength": 1})),
        r#"{"v": "\ud83d"}"#,
    );
    let integer = holding(json!({"type": "integer"}));
    assert_mended(
        &integer,
        r#"{"v": 123456789012345678901234567890.0}"#,
        r#"{"v": 123456789012345678901234567890}"#,
    );
    assert_refused(
        &integer,
        r#"{"v": 1.0000000000000000000001}"#,
        "invalid-value",
    );
    assert_refused(
        &integer,
        r#"{"v": 1e99999999999999999999}"#,
        "invalid-value",
    );
}

#[test]
fn a_node_pools_the_branches_of_a_union() {
    let branch = |key: &str| {
        json!({"type": "object", "properties": {"id": {"type": "integer"}, key: {"type": "array"}},
            "required": ["id", key], "additionalProperties": false})
    };
    let schema = Schema::compile(
        &json!({"anyOf": [branch("a"), branch("b"), {"type": "null"}]}).to_string(),
    )
    .unwrap();
    let root = schema.root();
    assert_eq!(root.required().collect::<Vec<_>>(), ["id"]);
    assert_eq!(
        ["a", "b", "c"].map(|key| (root.declares(key), root.forbids(key))),
        [(true, false), (true, false), (false, true)]
    );
    assert!(
        root.wants_object() && root.member("b").wants_list() && !root.member("id").admits_string()
    );
    assert!(root.member("a").item(0).admits_string() && !root.member("a").item(0).wants_list());
}

#[test]
fn malformed_schemas_do_not_compile() {
    for schema in [
        json!({"type": "whole"}),
        json!({"pattern": "(["}),
        json!({"required": "v"}),
        json!({"$ref": "#/none"}),
    ] {
        assert!(!compiles(&holding(schema.clone())), "{schema}");
    }
}

#[test]
fn references_to_a_file_or_a_server_are_never_read() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(br#"{"type": "integer"}"#).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    for address in [
        format!("file://{}", file.path().display()),
        format!("http://{}/", listener.local_addr().unwrap()),
    ] {
        assert!(!compiles(&holding(json!({"$ref": address}))));
        assert!(compiles(
            &json!({"$schema": address, "$id": address, "type": "object"})
        ));
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

/// `length` definitions, each of which is `link` applied to a reference to the next, and then an
/// integer.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let next = |index: usize| json!({"$ref": format!("#/$defs/{}", index + 1)});
    let mut definitions: Map<_, _> = (0..length)
        .map(|index| (index.to_string(), link(next(index))))
        .collect();
    definitions.insert(length.to_string(), json!({"type": "integer"}));
    json!({"$defs": definitions, "type": "object", "properties": {"v": {"$ref": "#/$defs/0"}}})
}

#[test]
fn schemas_that_explode_or_cycle_on_one_value_do_not_compile() {
    assert_mended(
        &chain(6, |next| json!({"anyOf": [next, next]})),
        r#"{"v": "1"}"#,
        r#"{"v": 1}"#,
    );
    assert!(!compiles(&chain(40, |next| json!({"anyOf": [next, next]}))));
    assert!(!compiles(&chain(5000, |next| next)));
    assert!(!compiles(&json!({"allOf": [{"$ref": "#"}]})));
}

/// Without a bound, each of these would take some 2^50 steps.
#[test]
fn schemas_that_double_at_each_level_of_a_value_come_to_an_end() {
    let level = |next: &Value| json!({"type": "object", "properties": {"v": next}});
    let unions = chain(50, |next| json!({"anyOf": [level(&next), level(&next)]}));
    assert_sound(&unions, &nested(51, "1"));
    assert_refused(&unions, &nested(51, r#""x""#), "too-complex");
    let conjunctions = chain(50, |next| json!({"allOf": [level(&next), level(&next)]}));
    assert_sound(&conjunctions, &nested(51, "1"));
    assert_refused(&conjunctions, &nested(51, r#""1""#), "too-complex");
    let sealed = chain(
        50,
        |next| json!({"anyOf": [level(&next), level(&next)], "unevaluatedProperties": false}),
    );
    assert_sound(&sealed, &nested(51, "1"));
    assert_refused(&sealed, &nested(51, r#""x""#), "too-complex");
}

#[test]
fn a_failing_value_is_mended_down_to_sixteen_levels() {
    let deep = |depth| (0..depth).fold(json!({"type": "integer"}), |inner, _| holding(inner));
    assert_mended(&deep(16), &nested(16, r#""1""#), &nested(16, "1"));
    assert_refused(&deep(17), &nested(17, r#""1""#), "too-complex");
    assert_sound(&deep(17), &nested(17, "1"));

    let unions = chain(
        8,
        |next| json!({"anyOf": [holding(next.clone()), holding(next)]}),
    );
    assert_mended(&unions, &nested(9, r#""1""#), &nested(9, "1"));
}

#[test]
fn a_deep_reading_that_breaks_a_bound_is_neither_a_repair_nor_a_rival() {
    let deep = |schema: Value| (0..10).fold(schema, |inner, _| holding(inner));
    let list = |items: &str, most: usize| json!({"type": "array", "items": {"type": items}, "maxItems": most});
    let arguments = nested(10, r#"["1", "0"]"#);
    assert_refused(&deep(list("integer", 1)), &arguments, "invalid-value");
    assert_refused(
        &deep(json!({"anyOf": [list("boolean", 2), list("integer", 2)]})),
        &arguments,
        "rival-values",
    );
    for union in [
        [list("boolean", 1), list("integer", 2)],
        [list("integer", 2), list("boolean", 1)],
    ] {
        assert_mended(
            &deep(json!({ "anyOf": union })),
            &arguments,
            &nested(10, "[1, 0]"),
        );
    }
}

#[test]
fn edits_for_one_branch_of_a_union_do_not_stand_because_another_admits_them() {
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let (integer, list) = (json!({"type": "integer"}), json!({"type": "array"}));
    let pair = json!({"type": "array", "items": integer, "minItems": 2});
    let crowded = json!({"properties": {"ids": pair}, "minProperties": 2});
    for depth in [1, 3, 10] {
        let deep = |union: [Value; 2]| {
            (0..depth).fold(json!({"anyOf": union.map(object)}), |inner, _| {
                holding(inner)
            })
        };
        let split = deep([
            json!({"p": crowded}),
            json!({"p": object(json!({"ids": list}))}),
        ]);
        assert_refused(
            &split,
            &nested(depth, r#"{"p": {"ids": "1, 2, 3"}}"#),
            "invalid-value",
        );
        let lax = deep([
            json!({"p": pair, "k": {"type": ["integer", "boolean"]}}),
            json!({"p": list, "k": integer}),
        ]);
        assert_mended(
            &lax,
            &nested(depth, r#"{"p": ["5"], "k": "1"}"#),
            &nested(depth, r#"{"p": ["5"], "k": 1}"#),
        );
    }
}

#[test]
fn a_deep_refusal_names_the_value_at_fault() {
    let pair = json!({"type": "array", "items": {"type": "integer"}, "minItems": 2});
    let schema = (0..10).fold(pair, |inner, _| holding(inner));
    let (_, log) = mend_under(&Settings::default(), &schema, &nested(10, r#"["5"]"#));
    assert_eq!(log.refusals[0].site.parameter, Some(["v"; 10].join(".")));
}

#[test]
fn long_values_keep_their_bytes_through_the_rules_that_move_them() {
    let item =
        json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let list = json!({"type": "array", "items": item, "uniqueItems": true});
    let schema = holding(json!({"properties": {"list": list}, "additionalProperties": false}));
    let long = |n: &str| {
        format!(
            r#"{{"kept": [ "{}" , 1e400 ],  "n": {n}}}"#,
            r"@\u0040".repeat(20)
        )
    };
    let (broken, mended) = (long(r#""1""#), long("1"));
    for (members, expected) in [
        (
            format!(r#""list": {broken}"#),
            format!(r#""list": [{mended}]"#),
        ),
        (
            format!(r#""list": {{"item": {broken}}}"#),
            format!(r#""list": [{mended}]"#),
        ),
        (
            format!(r#""list": {{"1": {}, "0": {broken}}}"#, long("2")),
            format!(r#""list": [{mended},{}]"#, long("2")),
        ),
        (
            format!(r#""list[0]": {broken}, "list[1]": {}"#, long("2")),
            format!(r#""list": [{mended},{}]"#, long("2")),
        ),
    ] {
        assert_mended(
            &schema,
            &nested(1, &format!("{{{members}}}")),
            &nested(1, &format!("{{{expected}}}")),
        );
    }
    assert_refused(
        &schema,
        &nested(1, &format!(r#"{{"list": [{broken}, {mended}]}}"#)),
        "invalid-value",
    );
}

#[test]
fn what_one_branch_made_of_a_value_keeps_neither_its_siblings_nor_its_name_in_another() {
    let file = json!({"properties": {"path": {}, "content": {"type": ["string", "object"], "maxProperties": 0, "pattern": "^\\{"}}});
    let (x, long) = (json!({"$ref": "#/$defs/file"}), "y".repeat(70));
    let branches = [
        json!({"x": x, "q": {"type": "null"}}),
        json!({"x": x, "x.path": {}, "q": {"type": "integer"}}),
    ];
    let closed = |properties| json!({"properties": properties, "additionalProperties": false});
    let schema = json!({"$defs": {"file": file}, "anyOf": branches.map(closed)});
    let arguments =
        format!(r#"{{"x.content": [{{"k": "{long}"}}], "x.path": "a.json", "q": "1"}}"#);
    assert_refused(&schema, &arguments, "invalid-value");

    let item = json!({"$ref": "#/properties/item"});
    let schema = json!({"properties": {
        "item": {"type": "object", "properties": {"w": {"properties": {"n": {"type": "integer"}}}}},
        "v": {"anyOf": [{"allOf": [item], "maxProperties": 1}, {"type": "array", "items": item}]},
    }});
    let (_, log) = mend_under(
        &Settings::default(),
        &schema,
        &nested(1, &format!(r#"{{"w": {{"n": "1"}}, "z": "{long}"}}"#)),
    );
    let parameters: Vec<_> = log
        .repairs
        .iter()
        .filter_map(|repair| repair.site.parameter.as_deref())
        .collect();
    assert_eq!(parameters, ["v", "v[].w.n"]);
}

#[test]
fn branches_that_refer_to_one_definition_agree_on_its_reading_unless_they_add_to_it() {
    let leaf = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let branch = |least: usize, mut reference: Value| {
        reference["$ref"] = "#/$defs/leaf".into();
        json!({"properties": {"v": reference}, "minProperties": least})
    };
    let narrower = branch(1, json!({"properties": {"m": {"type": "boolean"}}}));
    let schema = json!({"$defs": {"leaf": leaf}, "anyOf": [branch(0, json!({})), narrower]});
    assert_mended(
        &schema,
        r#"{"v": {"n": "1", "m": true}}"#,
        r#"{"v": {"n": 1, "m": true}}"#,
    );
    assert_refused(&schema, r#"{"v": {"n": "1", "m": "true"}}"#, "rival-values");

    let branch = |most: usize| json!({"properties": {"v": {"$ref": "#"}, "n": {"type": "integer"}}, "maxProperties": most});
    let schema = json!({"anyOf": (2..42).map(branch).collect::<Vec<_>>()});
    assert_mended(
        &schema,
        &nested(1, r#"{"n": "1"}"#),
        &nested(1, r#"{"n": 1}"#),
    );
    assert_refused(&schema, &nested(10, r#"{"n": "1"}"#), "too-complex");
}

#[test]
fn a_long_list_is_mended_under_a_few_branches() {
    let rows = json!({"type": "array", "items": {"type": "array", "items": {"type": "string"}}});
    let schema = json!({"anyOf": [holding(rows.clone()), holding(rows)]});
    let list = |item: &str| nested(1, &format!("[{}]", vec![item; 16_000].join(",")));
    assert_mended(&schema, &list("[0,1]"), &list(r#"["0","1"]"#));
}

#[test]
fn work_beyond_a_multiple_of_the_calls_size_is_refused() {
    let branch =
        |least: usize| json!({"type": "array", "items": {"type": "integer"}, "minItems": least});
    let schema = holding(json!({"anyOf": (0..200).map(branch).collect::<Vec<_>>()}));
    let list = |item: &str, count: usize| nested(1, &format!("[{}]", vec![item; count].join(",")));
    assert_mended(&schema, &list(r#""1""#, 10), &list("1", 10));
    assert_refused(&schema, &list(r#""1""#, 1000), "too-complex");
}

#[test]
fn each_of_thousands_of_required_keys_is_found() {
    let mut arguments: Map<_, _> = (0..3000)
        .map(|index| (format!("k{index}"), json!([index])))
        .collect();
    let schema = json!({"required": arguments.keys().collect::<Vec<_>>()});
    assert_sound(&schema, &json!(arguments).to_string());
    arguments.remove("k1234");
    assert_refused(&schema, &json!(arguments).to_string(), "missing-key");
}

#[test]
fn a_pattern_does_not_backtrack() {
    let schema = holding(json!({"type": "string", "pattern": "^(a+)+$"}));
    assert_refused(
        &schema,
        &format!(r#"{{"v": "{}!"}}"#, "a".repeat(5000)),
        "invalid-value",
    );
}

#[test]
fn depth_does_not_overflow_the_stack() {
    let mut recursive = chain(28, |next| next);
    recursive["$defs"]["28"] = json!({"$ref": "#"});
    assert_sound(&recursive, &nested(127, "{}"));
    assert_refused(&recursive, &nested(127, "1"), "too-complex");
    assert_refused(&recursive, &nested(100_000, "{}"), "too-complex");
    let deep = (0..120).fold(
        json!({"type": "integer"}),
        |inner, _| json!({"additionalProperties": inner}),
    );
    assert_refused(&deep, &nested(120, "true"), "too-complex");
}

#[test]
fn a_schema_that_names_no_type_gets_only_an_object_out_of_a_wrapper() {
    let schema = json!({"properties": {"path": {"type": "string"}}, "additionalProperties": false});
    for inner in [r#""""#, r#""a.txt""#, "5", r#"["a.txt"]"#] {
        assert_refused(
            &schema,
            &format!(r#"{{"arguments": {inner}}}"#),
            "unknown-key",
        );
    }
    assert_mended(
        &schema,
        r#"{"arguments": {"path": "a"}}"#,
        r#"{"path": "a"}"#,
    );
}
