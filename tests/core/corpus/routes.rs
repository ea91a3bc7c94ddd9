//! Plays the corpus on every route but that from Chat Completions to itself.

use corrigo::basics::Api;
use corrigo::case::{Case, Form, Received, Upstream};
use corrigo::relay::{Answer, play};
use corrigo::turn::Finish;
use kit::client::received;
use kit::script::{answer, relay, request_in};

use super::{CASES, FILTER, TOOLBOX, chosen_cases};

/// Longer turns try the loop detector, which is the same for every API, so a sample of them is
/// enough.
const LONG_BYTES: usize = 2000;

/// `turn` in `form`, from a provider of `api`.
fn answer_in(api: Api, turn: &Upstream, form: &Form) -> Option<Answer> {
    // Unstreamed arguments are parsed into an object here, which loses their spelling.
    let has_raw_input =
        matches!(api, Api::Messages | Api::Ollama) && !form.stream && !turn.tool_calls.is_empty();
    // Responses and Ollama have no finish reason that could claim a call.
    let claims_call = matches!(api, Api::Responses | Api::Ollama)
        && turn.finish() == "tool_calls"
        && turn.tool_calls.is_empty();
    if turn.frames.is_some() || has_raw_input || claims_call {
        return None;
    }
    let mut random = fastrand::Rng::with_seed(form.answer.len() as u64);
    let size = || match form.name {
        "one piece" => usize::MAX,
        "characters" => 1,
        _ => random.usize(1..=9),
    };
    Some(answer(api, &turn.unrolled(), form.stream, size))
}

/// Whether a bridge has said the same as its provider. Messages spells no arguments as `{}`.
fn says_the_same(api: Api, got: &Received, original: &Received) -> bool {
    // A line of Ollama's cannot hold a line end.
    let line_ends: &[char] = if api == Api::Ollama {
        &['\n', '\r']
    } else {
        &[]
    };
    let gist = |Received { turn, finish, .. }: &Received| {
        let arguments = |text: &str| {
            if text.trim().is_empty() {
                "{}"
            } else {
                text.trim()
            }
            .replace(line_ends, " ")
        };
        let calls: Vec<_> = turn
            .tool_calls
            .iter()
            .map(|call| (call.name.clone(), arguments(&call.arguments)))
            .collect();
        let is_cut = *finish == Some(Finish::Length)
            || (api == Api::Responses && *finish == Some(Finish::Filtered));
        (
            turn.reasoning.trim().to_owned(),
            turn.content.trim().to_owned(),
            calls,
            is_cut,
        )
    };
    got.error.is_none() && got.defect.is_none() && gist(got) == gist(original)
}

fn check(api: Api, served: Api, case: &Case, form: &Form) -> Option<Result<(), String>> {
    let request = request_in(
        api,
        &serde_json::from_str(&case.chat_request(&TOOLBOX, form.stream).unwrap()).ok()?,
    )?;
    let first = match served {
        _ if case.upstream.status.is_some() => None,
        Api::Chat => Some(Answer::new(served, form.answer.clone())),
        _ => answer_in(served, &case.upstream, form),
    };
    let later = case.later.iter().map(|turn| answer_in(served, turn, form));
    let answers: Vec<_> = [first].into_iter().chain(later).collect::<Option<_>>()?;
    let played = play(relay(api, &request), &answers, || form.read_size);
    let got = received(api, &played.output);
    let (original, is_same) = if served != api {
        let original = Received::read(served, &answers[0].body);
        (original.clone(), says_the_same(api, &got, &original))
    } else {
        (
            received(api, &answers[0].body),
            played.output == answers[0].body,
        )
    };
    Some(case.judge(&got, &original, served, is_same, &played.finished.report))
}

fn play_corpus(api: Api, served: Api) {
    let (mut failures, mut played) = (Vec::new(), 0);
    let mut long_ones = 0;
    for case in chosen_cases() {
        let is_long = case.upstream.cycle.is_some()
            || serde_json::to_string(&case.upstream).unwrap().len() > LONG_BYTES;
        long_ones += usize::from(is_long);
        if is_long && long_ones % 16 != 1 && FILTER.is_empty() {
            continue;
        }
        let results: Vec<_> = case
            .forms()
            .filter_map(|form| Some((form.name, check(api, served, case, &form)?)))
            .collect();
        played += usize::from(!results.is_empty());
        failures.extend(results.into_iter().find_map(|(form, result)| {
            Some(format!("{} [{form}]\n{:.500}", case.id, result.err()?))
        }));
    }
    assert!(
        failures.is_empty(),
        "{}\n\n{} of {played} cases differ",
        failures.join("\n\n"),
        failures.len()
    );
    assert!(
        !FILTER.is_empty() || played * 3 > CASES.len() * 2,
        "only {played} cases have a form in this API"
    );
}

#[test]
fn messages() {
    play_corpus(Api::Messages, Api::Messages);
}

#[test]
fn messages_bridged() {
    play_corpus(Api::Messages, Api::Chat);
}

#[test]
fn responses() {
    play_corpus(Api::Responses, Api::Responses);
}

#[test]
fn responses_bridged() {
    play_corpus(Api::Responses, Api::Chat);
}

#[test]
fn ollama() {
    play_corpus(Api::Ollama, Api::Ollama);
}

#[test]
fn ollama_bridged() {
    play_corpus(Api::Ollama, Api::Chat);
}

#[test]
fn chat_on_ollama() {
    play_corpus(Api::Chat, Api::Ollama);
}

#[test]
fn messages_on_ollama() {
    play_corpus(Api::Messages, Api::Ollama);
}

#[test]
fn responses_on_ollama() {
    play_corpus(Api::Responses, Api::Ollama);
}
