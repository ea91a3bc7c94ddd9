//! Any turn of a Chat Completions provider, to a client of each API.

#![no_main]

use corrigo::basics::Api;
use corrigo::case::{Received, Upstream};
use corrigo::json::Raw;
use corrigo::record::Outcome;
use corrigo::relay::Answer;
use corrigo::turn::Call;
use corrigo_fuzz::play_once;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((option, [content, reasoning, name, arguments])) = corrigo_fuzz::fields(input) else {
        return;
    };
    let client = [Api::Chat, Api::Messages, Api::Responses, Api::Ollama][option % 4];
    let call = Call {
        name: name.into(),
        arguments: arguments.into(),
        ..Call::default()
    };
    let turn = Upstream {
        reasoning: Some(reasoning.into()),
        content: Some(content.into()),
        tool_calls: Vec::from_iter((!name.is_empty()).then_some(call)),
        finish_reason: (option >= 224).then(|| "length".into()),
        ..Upstream::default()
    };
    let piece_size = 1 + option % 7;
    // A whole object in each piece is how a provider resends a call, so there the pieces have a
    // meaning.
    let (first, rest) = arguments.split_at(
        arguments
            .char_indices()
            .nth(piece_size)
            .map_or(0, |(at, _)| at),
    );
    if Raw::parse_object(first).is_some() && rest.starts_with(first) {
        return;
    }
    let [(played, got, answer), (other, also_got, _)] =
        [usize::MAX, piece_size].map(|piece_size| {
            let answer = Answer::new(Api::Chat, turn.stream(|| piece_size));
            let played = play_once(client, true, &answer, 100);
            let got = Received::read(client, &played.output);
            (played, got, answer)
        });
    let report = &played.finished.report;
    assert_eq!(
        (report.outcome, &got.defect),
        (other.finished.report.outcome, &None)
    );
    assert_eq!(got, also_got, "chunking changed the result");
    assert_eq!(got.error.is_some(), played.finished.fault.is_some());

    if report.outcome == Outcome::Clean && client == Api::Chat {
        assert!(played.output == answer.body, "a sound turn changed");
    }
    if report.outcome == Outcome::Repaired {
        let again = play_once(
            client,
            true,
            &Answer::new(client, played.output.clone()),
            usize::MAX,
        );
        let calls = Received::read(client, &again.output).turn.tool_calls;
        assert!(
            calls.starts_with(&got.turn.tool_calls),
            "repairing twice changed a call"
        );
    }
});
