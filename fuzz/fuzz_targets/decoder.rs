//! Any bytes as a provider's answer, on every route.

#![no_main]

use corrigo::case::Received;
use corrigo::relay::Answer;
use corrigo_fuzz::{ROUTES, play_once};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&option, body)) = input.split_first() else {
        return;
    };
    let ((client, provider), stream) = (ROUTES[usize::from(option) % ROUTES.len()], option < 200);
    let answer = Answer::new(provider, body.to_vec());
    // Reads of one byte never take the shortcut.
    let [general, shortcut] =
        [1, usize::MAX].map(|read_size| play_once(client, stream, &answer, read_size));
    assert_eq!(general.finished.report, shortcut.finished.report);
    let [got, also_got] =
        [&general, &shortcut].map(|played| Received::read(client, &played.output));
    assert_eq!(got, also_got);

    if general.finished.fault.is_some() {
        assert!(
            got.error.is_some(),
            "a failure must reach the client as an error: {got:?}"
        );
    } else if client == provider && general.finished.report.log.repairs.is_empty() {
        assert!(
            body.starts_with(&general.output),
            "with no repair, only half an event at the end may go"
        );
    } else {
        assert_eq!((got.error, got.defect), (None, None));
    }
});
