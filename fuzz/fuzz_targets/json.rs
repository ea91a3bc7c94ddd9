//! JSON repair, with and without a schema's keys.

#![no_main]

use corrigo::basics::{Api, Completion};
use corrigo::json::{Raw, repair, splice};
use corrigo::schema::{Node, Schema};
use serde_json::value::RawValue;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((option, [tool, text])) = corrigo_fuzz::fields(input) else {
        return;
    };
    let completion = [Completion::Proven, Completion::Unproven, Completion::Cut][option % 3];
    let tools = corrigo_fuzz::request(Api::Chat, true).tools;
    let shape = tools
        .get(tool)
        .and_then(|tool| tool.schema())
        .map_or(Node::ANY, Schema::root);
    assert_eq!(
        [Raw::parse(text).is_ok(), Raw::is_valid(text)],
        [serde_json::from_str::<&RawValue>(text).is_ok(); 2]
    );
    let is_sound = Raw::parse(text).is_ok_and(|value| value.is_object() || value.is_array());

    let repaired = match repair(text, shape.clone(), completion) {
        Ok(repaired) => repaired,
        Err(refused) => return assert!(!is_sound && refused.at <= text.len(), "{refused:?}"),
    };
    assert_eq!(repaired.edits.is_empty(), is_sound);
    assert!(
        is_sound || completion != Completion::Cut,
        "cut text was mended"
    );
    assert!(Raw::parse(&repaired.text).is_ok());
    assert_eq!(
        splice(
            text,
            repaired.edits.iter().map(|edit| (edit.at(), edit.with()))
        ),
        repaired.text
    );
    assert_eq!(
        repair(&repaired.text, shape, completion).map(|again| again.edits),
        Ok(Vec::new())
    );
});
