//! What the tests of coercion share.

use corrigo::basics::Completion;
use corrigo::record::{Log, Site};
use corrigo::schema::{Schema, Verdict, mend};
use corrigo::settings::Settings;
use serde_json::{Value, json};

pub fn mend_under(settings: &Settings, schema: &Value, arguments: &str) -> (Verdict, Log) {
    let schema = Schema::compile(&schema.to_string()).expect("the schema compiles");
    let mut log = Log::default();
    (
        mend(
            arguments,
            Some(&schema),
            Completion::Proven,
            settings,
            &Site::default(),
            &mut log,
        ),
        log,
    )
}

pub fn verdict(schema: &Value, arguments: &str) -> Verdict {
    mend_under(&Settings::default(), schema, arguments).0
}

/// A schema with the one required key `v`.
pub fn holding(schema: Value) -> Value {
    json!({"type": "object", "properties": {"v": schema}, "required": ["v"]})
}

/// `leaf` under the key `v`, `depth` times over.
pub fn nested(depth: usize, leaf: &str) -> String {
    format!("{}{leaf}{}", r#"{"v":"#.repeat(depth), "}".repeat(depth))
}

#[track_caller]
pub fn assert_sound(schema: &Value, arguments: &str) {
    assert_eq!(verdict(schema, arguments), Verdict::Sound, "{arguments}");
}

#[track_caller]
pub fn assert_mended(schema: &Value, arguments: &str, expected: &str) {
    assert_eq!(verdict(schema, arguments), Verdict::Mended(expected.into()));
}

/// Returns the faults.
#[track_caller]
pub fn assert_refused(schema: &Value, arguments: &str, reason: &str) -> Vec<String> {
    let (verdict, log) = mend_under(&Settings::default(), schema, arguments);
    let Verdict::Refused(faults) = verdict else {
        panic!("{arguments} gave {verdict:?}")
    };
    assert_eq!(
        log.refusals
            .iter()
            .map(|refusal| &*refusal.reason)
            .collect::<Vec<_>>(),
        [reason],
        "{arguments}"
    );
    assert_eq!(log.repairs, []);
    faults
}
