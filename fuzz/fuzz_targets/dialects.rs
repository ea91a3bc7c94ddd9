//! Think markup and leaked calls, in reasoning and content.

#![no_main]

use corrigo::basics::{Api, Channel, Completion};
use corrigo::case::pieces;
use corrigo::json::Raw;
use corrigo::mend::answer::Context;
use corrigo::mend::answer::markup::Markup;
use corrigo::record::Log;
use corrigo::settings::Settings;
use corrigo::turn::{Events, Request, Transcript};

fn read(
    request: &Request,
    [reasoning, content]: [&str; 2],
    whole: bool,
    piece_size: usize,
) -> (Transcript, bool) {
    let (mut log, mut out, mut turn) = (Log::default(), Events::default(), Transcript::default());
    let context = &mut Context {
        request,
        settings: &Settings::default(),
        log: &mut log,
    };
    let (mut markup, mut given) = (Markup::new(context, whole), 0);
    for (channel, text) in [(Channel::Reasoning, reasoning), (Channel::Content, content)] {
        for piece in pieces(text, || piece_size) {
            markup.push(channel, piece, context, &mut out);
            given += piece.len();
            assert!(
                markup.is_holding() || !context.log.repairs.is_empty() || out.bytes() == given,
                "held in secret"
            );
        }
    }
    let leaked = markup.finish(Completion::Proven, &mut turn.tool_calls, context, &mut out);
    leaked.inspect(|leaked| {
        out.text(
            leaked.channel,
            if leaked.correction.is_some() {
                &leaked.as_it_came
            } else {
                &leaked.without_calls
            },
        )
    });
    out.iter().for_each(|event| turn.push(event));
    (turn, !log.repairs.is_empty())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((option, [content, reasoning])) = corrigo_fuzz::fields(input) else {
        return;
    };
    let mut request = corrigo_fuzz::request(Api::Chat, true);
    request.model = [
        "m",
        "deepseek-r1",
        "hunyuan-a13b",
        "granite-3.2",
        "apriel",
        "gpt-oss",
    ][option % 6]
        .to_owned();
    let whole = option >= 192;
    let (turn, is_repaired) = read(&request, [reasoning, content], whole, usize::MAX);
    for piece_size in [1, 2 + option % 11] {
        assert_eq!(
            read(&request, [reasoning, content], whole, piece_size),
            (turn.clone(), is_repaired)
        );
    }

    if !is_repaired {
        assert_eq!(
            (&*turn.reasoning, &*turn.content, turn.tool_calls.len()),
            (reasoning, content, 0)
        );
    }
    for call in &turn.tool_calls {
        assert!(
            request.callable(&call.name).is_some()
                && Raw::parse(&call.arguments).is_ok_and(Raw::is_object),
            "{call:?}"
        );
    }
    // No markup has this character, so with no call to carry it, it must come out as often as it
    // went in.
    let marks = |texts: [&str; 2]| {
        texts
            .iter()
            .map(|text| text.matches('§').count())
            .sum::<usize>()
    };
    if turn.tool_calls.is_empty() {
        assert_eq!(
            marks([&turn.reasoning, &turn.content]),
            marks([reasoning, content]),
            "text was lost"
        );
    }
    let mut given = content.chars();
    assert!(
        turn.content
            .chars()
            .all(|kept| given.any(|character| character == kept)),
        "text was made up"
    );
});
