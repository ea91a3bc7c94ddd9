//! The promises of coercion, over random schemas and values.

use corrigo::json::Raw;
use corrigo::schema::{Schema, Verdict};
use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::support::{holding, nested, verdict};

const KEYS: [&str; 5] = ["path", "max_age", "content", "item", "files"];
const WORDS: [&str; 12] = [
    "",
    "1",
    "2.5",
    "yes",
    "null",
    "None",
    "a.json",
    "a,b",
    "[1]",
    "red",
    "Dark Blue",
    "é\"\\\n",
];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A schema, and a value that it accepts. Unions only on request, since they make damage ambiguous.
fn generate(rng: &mut Rng, depth: usize, unions: bool) -> (Value, Value) {
    match rng.usize(
        ..if depth == 0 {
            5
        } else {
            8 + usize::from(unions)
        },
    ) {
        0 => (
            json!({"type": "integer", "minimum": -5}),
            rng.i64(-5..1000).into(),
        ),
        1 => (
            json!({"type": "number"}),
            (f64::from(rng.i32(-99..99)) + 0.5).into(),
        ),
        2 => (json!({"type": "boolean"}), rng.bool().into()),
        3 => (json!({"type": "string"}), pick(rng, &WORDS).into()),
        4 => (
            json!({"enum": ["red", "dark_blue"]}),
            pick(rng, &["red", "dark_blue"]).into(),
        ),
        5 | 6 => object(rng, depth - 1, unions),
        7 => {
            let (schema, item) = generate(rng, depth - 1, unions);
            (
                json!({"type": "array", "items": schema}),
                vec![item; rng.usize(..3)].into(),
            )
        }
        _ => {
            let [(schema, value), (other, _)] = [(); 2].map(|()| generate(rng, depth - 1, unions));
            (json!({"anyOf": [other, schema, {"type": "null"}]}), value)
        }
    }
}

fn object(rng: &mut Rng, depth: usize, unions: bool) -> (Value, Value) {
    let (mut properties, mut required, mut members) = (Map::new(), Vec::new(), Map::new());
    for key in KEYS {
        let (schema, value) = generate(rng, depth, unions);
        properties.insert(key.into(), schema);
        if rng.bool() {
            members.insert(key.into(), value);
            required.extend(rng.bool().then_some(key));
        }
    }
    (
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": rng.bool()}),
        members.into(),
    )
}

/// `value` with slips that lose nothing, or if `wild` with any kind.
fn damage(rng: &mut Rng, value: &Value, wild: bool) -> Value {
    let value = match value {
        Value::Array(items) => items.iter().map(|item| damage(rng, item, wild)).collect(),
        Value::Object(members) => {
            let member = |(key, value): (&String, _)| {
                (
                    if wild && rng.u8(..10) == 0 {
                        key.to_uppercase()
                    } else {
                        key.clone()
                    },
                    damage(rng, value, wild),
                )
            };
            members.iter().map(member).collect()
        }
        _ => value.clone(),
    };
    match rng.usize(..if wild { 24 } else { 4 }) {
        0 if !value.is_string() => value.to_string().into(),
        4 => json!([value]),
        5 => json!({ pick(rng, &["item", "0", "arguments", "path[0]", "files.path"]): value }),
        6 => pick(rng, &WORDS).into(),
        7 => Value::Null,
        8 => value.get(0).cloned().unwrap_or(1.into()),
        _ => value,
    }
}

/// JSON with uneven spacing and needless escapes, which a rebuild would lose.
fn spell(value: &Value) -> String {
    format!("{value:#}")
        .replace('é', "\\u00e9")
        .replace("\n  \"", "\n\t\"")
}

#[test]
fn lossless_slips_are_undone_exactly() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (schema, value) = object(rng, 2, false);
        assert_eq!(
            verdict(&schema, &spell(&value)),
            Verdict::Sound,
            "seed {seed}"
        );
        let damaged = damage(rng, &value, false);
        match verdict(&schema, &spell(&damaged)) {
            Verdict::Mended(text) => assert_eq!(
                serde_json::from_str::<Value>(&text).unwrap(),
                value,
                "seed {seed}"
            ),
            other => assert_eq!((other, damaged), (Verdict::Sound, value), "seed {seed}"),
        }
    }
}

#[test]
fn a_mended_call_fits_is_stable_and_keeps_its_valid_values() {
    let (mut mended, mut kept) = (0, 0);
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let (schema, value) = object(rng, 2, true);
        // The oracle reads the schema and the value without any of corrigo's code.
        let oracle = jsonschema::draft7::new(&schema).unwrap();
        for _ in 0..20 {
            let damaged = damage(rng, &value, true);
            let text = spell(&damaged);
            let outcome = verdict(&schema, &text);
            assert_eq!(
                outcome == Verdict::Sound,
                oracle.is_valid(&damaged),
                "seed {seed}: {text}"
            );
            if let Verdict::Refused(faults) = &outcome {
                assert!((1..=5).contains(&faults.len()), "seed {seed}: {faults:?}");
            }
            let Verdict::Mended(result) = outcome else {
                continue;
            };
            mended += 1;
            assert!(
                oracle.is_valid(&serde_json::from_str(&result).unwrap()),
                "seed {seed}: {result}"
            );
            assert_eq!(
                verdict(&schema, &result),
                Verdict::Sound,
                "seed {seed}: {result}"
            );
            for (key, before) in Raw::new(&text)
                .members()
                .filter(|(key, _)| KEYS.contains(&&**key))
            {
                if Schema::compile(&schema["properties"][&*key].to_string())
                    .unwrap()
                    .accepts(before.source())
                {
                    kept += 1;
                    assert_eq!(Raw::new(&result).get(&key), before, "seed {seed}");
                }
            }
        }
    }
    assert!(
        mended > 300 && kept > 300,
        "{mended} calls were mended, and {kept} values kept"
    );
}

#[test]
fn a_value_has_the_same_reading_at_any_depth() {
    let (mut mended, mut refused) = (0, 0);
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let (schema, value) = object(rng, 2, true);
        // A bound that only the check of a whole list can see.
        let schema: Value = schema
            .to_string()
            .replace(r#""items":"#, r#""maxItems":1,"items":"#)
            .parse()
            .unwrap();
        let schemas = [1, 8].map(|depth| {
            (
                depth,
                (0..depth).fold(schema.clone(), |inner, _| holding(inner)),
            )
        });
        for round in 0..10 {
            let text = spell(&damage(rng, &value, round % 2 == 0));
            let [shallow, deep] = schemas.each_ref().map(|(depth, schema)| {
                match verdict(schema, &nested(*depth, &text)) {
                    Verdict::Sound => Some(text.clone()),
                    Verdict::Mended(all) => Some(all[5 * depth..all.len() - depth].to_owned()),
                    Verdict::Refused(_) => None,
                }
            });
            assert_eq!(deep, shallow, "seed {seed}: {text}");
            mended += usize::from(shallow.as_ref().is_some_and(|result| *result != text));
            refused += usize::from(shallow.is_none());
        }
    }
    assert!(
        mended > 200 && refused > 200,
        "{mended} calls were mended, and {refused} refused"
    );
}
