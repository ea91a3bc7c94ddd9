//! The relay's cost for a chunk, and for a large request, in each pair of the client's and the
//! provider's API.
//!
//! `cargo bench --bench apis --no-default-features`

#![allow(clippy::unwrap_used)]

use corrigo::basics::Api;
use corrigo::record::Log;
use corrigo::relay::{Step, Target};
use corrigo::wire::protocol;
use divan::Bencher;
use divan::counter::{BytesCount, ItemsCount};
use kit::apis::{ROUTES, speaker};
use kit::script;
use serde_json::json;

const CHUNKS: usize = 4000;
const TOKEN: usize = 4;

fn main() {
    divan::main();
}

/// Words that neither repeat nor look like markup.
fn prose(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..bytes)
        .map(|_| {
            if random.u8(..6) == 0 {
                ' '
            } else {
                random.lowercase()
            }
        })
        .collect()
}

#[divan::bench(args = ROUTES, max_time = 1)]
fn chunk(bencher: Bencher<'_, '_>, (client, provider): (Api, Api)) {
    let turn = script::turn(json!({"content": prose(CHUNKS * TOKEN)}));
    let answer = String::from_utf8(script::answer(provider, &turn, true, || TOKEN).body).unwrap();
    let frames: Vec<_> = answer
        .split_inclusive(speaker(provider).frame_end())
        .collect();
    let (request, mut out) = (script::ask(client, true), Vec::new());
    bencher.counter(ItemsCount::new(CHUNKS)).bench_local(|| {
        let mut relay = script::relay(client, &request);
        let _ = relay.begin(&Target {
            name: "bench".into(),
            api: provider,
            model: None,
            backups: Vec::new(),
        });
        relay.accept();
        for frame in &frames {
            out.clear();
            assert!(!matches!(
                relay.push(frame.as_bytes(), &mut out),
                Step::Over(_)
            ));
        }
        (relay.close(None), relay.finish().reply.count())
    });
}

#[divan::bench(args = [(Api::Messages, 200), (Api::Messages, 20_000), (Api::Responses, 200), (Api::Responses, 20_000)], max_time = 1)]
fn translate_kilobytes(bencher: Bencher<'_, '_>, (api, kilobytes): (Api, usize)) {
    let call = json!({"id": "a", "function": {"name": "read", "arguments": r#"{"path":"a"}"#}});
    let result = json!({"role": "tool", "tool_call_id": "a", "content": prose(3800)});
    let exchange = [json!({"role": "assistant", "tool_calls": [call]}), result];
    let messages: Vec<_> = exchange.iter().cycle().take(kilobytes / 2).collect();
    let body = script::request_in(api, &json!({"model": "m", "messages": messages}))
        .unwrap()
        .to_string();
    let shared = bytestring::ByteString::from(body.as_str());
    bencher.counter(BytesCount::of_str(&body)).bench(|| {
        {
            let asked = std::sync::Arc::new(protocol(api).read(shared.clone()));
            corrigo::mend::request::prepare(
                &asked,
                Api::Chat,
                None,
                &Default::default(),
                &Default::default(),
                &mut Log::default(),
            )
        }
        .unwrap()
    });
}
