//! Any arguments against any schema.

#![no_main]

use corrigo::basics::Completion;
use corrigo::json::Raw;
use corrigo::record::{Log, Site};
use corrigo::schema::{Schema, Verdict, mend};
use corrigo::settings::Settings;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((_, [arguments, schema])) = corrigo_fuzz::fields(input) else {
        return;
    };
    let Some(schema) = Schema::compile(schema) else {
        return;
    };
    let judge = |arguments: &str| {
        let mut log = Log::default();
        let verdict = mend(
            arguments,
            Some(&schema),
            Completion::Proven,
            &Settings::default(),
            &Site::default(),
            &mut log,
        );
        assert_eq!(
            matches!(verdict, Verdict::Mended(_)),
            !log.repairs.is_empty(),
            "the record must match the verdict"
        );
        verdict
    };
    let is_valid = |text: &str| Raw::parse(text).is_ok_and(Raw::is_object) && schema.accepts(text);
    match judge(arguments) {
        Verdict::Sound => assert!(Raw::parse(arguments).is_ok()),
        Verdict::Refused(faults) => assert!(!is_valid(arguments) && !faults.is_empty()),
        Verdict::Mended(mended) => {
            assert!(
                !is_valid(arguments) && Raw::parse(&mended).is_ok() && schema.accepts(&mended),
                "{mended}"
            );
            assert_eq!(judge(&mended), Verdict::Sound);
        }
    }
});
