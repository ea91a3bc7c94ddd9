//! A seeded simulation of every route: turns with random defects meet random faults at random
//! bytes, with keep-alives between the reads, and upstreams of other APIs to fail over to.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, LazyLock};

use corrigo::basics::Api;
use corrigo::case::{Received, Upstream};
use corrigo::record::{Attempt, End, Outcome};
use corrigo::relay::{Next, Relay, Step, Target};
use corrigo::settings::Settings;
use corrigo::turn::{Call, Request};
use corrigo::wire::{Fault, protocol};
use fastrand::Rng;
use kit::apis::{ROUTES, speaker};
use kit::client::sound;
use kit::script::{answer, request_in};
use kit::turns::{request, turn};
use serde_json::{Value, json};

/// The turns on each route. The variable `TURNS` sets another number.
static TURNS: LazyLock<u64> =
    LazyLock::new(|| std::env::var("TURNS").map_or(3000, |turns| turns.parse().unwrap()));

/// The arguments that the model means in `attempt`.
fn meant(attempt: usize) -> String {
    format!(r#"{{"command": "run{attempt} now"}}"#)
}

/// Each word of the turn's text, and its command, says which attempt it is from.
fn defective_turn(attempt: usize, random: &mut Rng) -> Upstream {
    let mut words = |tag: &str| -> String {
        (0..random.usize(..3))
            .map(|word| format!("{tag}{attempt}w{word} "))
            .collect()
    };
    let (reasoning, content, sound) = (words("r"), words("c"), meant(attempt));
    match random.u8(..100) {
        0..15 => turn(&reasoning, &content, &[]),
        15..22 => turn(&reasoning, &format!("{content}\n\nLet me run it:"), &[]),
        22..25 => turn(&reasoning, "DONE", &[]),
        25..50 => turn(&reasoning, &content, &[&sound]),
        50..60 => turn(&reasoning, &content, &[&sound.replace('"', "'")]),
        60..70 => turn(
            &reasoning,
            &content,
            &[&sound.replace('}', r#", "timeout": "soon"}"#)],
        ),
        70..78 => turn(&reasoning, &content, &[&sound[..sound.len() - 3]]),
        78..89 => turn(
            "",
            &format!("<think>{reasoning}</think>{content}"),
            &[&sound],
        ),
        89..99 => turn(
            &reasoning,
            &format!(
                "{content}\n<tool_call>{{\"name\": \"bash\", \"arguments\": {sound}}}</tool_call>"
            ),
            &[],
        ),
        _ => Upstream {
            finish_reason: Some("length".into()),
            ..turn(&(reasoning + &"And so on. ".repeat(150)), "", &[])
        },
    }
}

/// One turn of one client.
struct Simulation {
    random: Rng,
    relay: Relay,
    output: Vec<u8>,
    /// The client has the headers of a stream.
    is_open: bool,
    /// The attempts in which a provider finished its turn, by number.
    finished: Vec<(usize, Upstream)>,
    /// The API of each attempt.
    served: Vec<Api>,
}

impl Simulation {
    /// Drives the relay as the proxy does, over `upstreams` in their order.
    fn run(&mut self, mut upstreams: &[Api]) {
        loop {
            let target = Target {
                name: "up".into(),
                api: upstreams[0],
                model: None,
                backups: upstreams[1..].to_vec(),
            };
            let next = self
                .relay
                .begin(&target)
                .map_or_else(|next| next, |_| self.attempt(target.api));
            match next {
                Next::Again => assert!(self.served.len() < 20, "the attempts never end"),
                Next::FailOver => upstreams = &upstreams[1..],
                Next::Finish => return,
            }
        }
    }

    fn attempt(&mut self, api: Api) -> Next {
        let (number, is_streamed) = (self.served.len(), self.relay.request().stream);
        self.served.push(api);
        self.keep_alive();
        let random = &mut self.random;
        let fault = random.u8(..12);
        match fault {
            0 => {
                let body = match api {
                    Api::Ollama => r#"{"error":"No."}"#,
                    _ => r#"{"error":{"message":"No."}}"#,
                };
                let status = [400, 429, 500][random.usize(..3)];
                return self.relay.reject(status, body.as_bytes());
            }
            1 => {
                let end = [End::Unreachable, End::StaleConnection][random.usize(..2)];
                return self.relay.close(Some(Fault::new(end, "no answer")));
            }
            _ => {}
        }
        let mut turn = defective_turn(number, random);
        // An unstreamed `input` is an object, so there only arguments that parse can be sent.
        turn.tool_calls.retain(|call| {
            is_streamed || api != Api::Messages || call.arguments.parse::<Value>().is_ok()
        });
        let longest = if turn.finish_reason.is_some() {
            600
        } else {
            40
        };
        let mut body =
            String::from_utf8(answer(api, &turn, is_streamed, || random.usize(1..longest)).body)
                .unwrap();
        let end = speaker(api).frame_end();
        let frames = body.split_inclusive(end);
        let before_finish: usize = frames
            .take_while(|frame| !speaker(api).is_finish(frame))
            .map(str::len)
            .sum();
        let finished_at = body[before_finish..]
            .find(end)
            .map_or(body.len(), |length| before_finish + length);

        // The bytes that arrive in good order.
        let (mut intact, mut interruption) = (body.len(), None);
        let at = random.usize(..body.len());
        match fault {
            2..6 => {
                intact = at;
                body.truncate(at);
                let ends = [None, Some(End::Dead), Some(End::Stall), Some(End::Shutdown)];
                interruption = ends[random.usize(..4)].map(|end| Fault::new(end, "a fault"));
            }
            6 if is_streamed => {
                intact = body[..at].rfind(end).map_or(0, |start| start + end.len());
                let error = speaker(api).overloaded(body[..intact].matches(end).count());
                body.insert_str(
                    intact,
                    if random.bool() {
                        &error
                    } else {
                        "data: {\"choices\":[{\"del\n\n"
                    },
                );
            }
            _ => {}
        }
        if intact >= finished_at {
            self.finished.push((number, turn));
        }
        self.send(body.as_bytes())
            .unwrap_or_else(|| self.relay.close(interruption))
    }

    /// Passes `body` on in reads of random sizes, unless the relay drops the connection.
    fn send(&mut self, mut body: &[u8]) -> Option<Next> {
        self.relay.accept();
        self.is_open = self.relay.request().stream;
        while !body.is_empty() {
            self.keep_alive();
            let read = body.split_off(..self.random.usize(1..900).min(body.len()))?;
            if let Step::Over(next) = self.relay.push(read, &mut self.output) {
                return Some(next);
            }
        }
        None
    }

    fn keep_alive(&mut self) {
        if self.is_open && self.random.u8(..8) == 0 {
            self.relay.keep_alive(&mut self.output);
        }
    }
}

/// Whether `call` is the call of the finished `turn`: as it came, or as it was meant if that is
/// certain.
fn is_call_of((attempt, turn): &(usize, Upstream), call: &Call) -> bool {
    let is_same = |text: &str| {
        call.arguments == text
            || call
                .arguments
                .parse::<Value>()
                .is_ok_and(|got| text.parse().ok() == Some(got))
    };
    match turn.tool_calls.first() {
        Some(sent) => {
            is_same(&sent.arguments) || (sent.arguments.contains('\'') && is_same(&meant(*attempt)))
        }
        None => {
            turn.content
                .as_ref()
                .is_some_and(|text| text.contains("<tool_call>"))
                && is_same(&meant(*attempt))
        }
    }
}

/// Text in one channel comes from one attempt, and no word of it comes twice.
fn check_text(got: &Received) {
    let text = [&*got.turn.reasoning, &*got.turn.content].join(" ");
    let is_tagged = |word: &&str| {
        matches!(
            word.as_bytes(),
            [b'r' | b'c', b'0'..=b'9', b'w', b'0'..=b'9']
        )
    };
    let (mut words, mut sources) = (HashSet::new(), BTreeMap::new());
    for word in text.split([' ', '>']).filter(is_tagged) {
        assert!(words.insert(word), "{word} came twice");
        assert_eq!(
            *sources.entry(&word[..1]).or_insert(&word[1..2]),
            &word[1..2],
            "two attempts' text"
        );
    }
}

/// Plays one turn whose first upstream speaks `first`. Returns its outcome and the API of each
/// attempt.
fn simulate(asked: &Request, first: Api, mut random: Rng) -> (Outcome, Vec<Api>) {
    let (api, budget) = (asked.api(), random.usize(1..=3));
    let served: Vec<_> = ROUTES
        .iter()
        .filter(|route| route.0 == api)
        .map(|route| route.1)
        .collect();
    let backups = (0..random.usize(..3)).map(|_| served[random.usize(..served.len())]);
    let upstreams: Vec<_> = [first].into_iter().chain(backups).collect();
    let relay = Relay::new(
        asked.clone(),
        Arc::new(Settings {
            attempts: budget,
            ..Settings::default()
        }),
        7,
    );
    let mut simulation = Simulation {
        random,
        relay,
        output: Vec::new(),
        is_open: false,
        finished: Vec::new(),
        served: Vec::new(),
    };
    simulation.run(&upstreams);

    let Simulation {
        relay,
        mut output,
        finished,
        served,
        ..
    } = simulation;
    let ended = relay.finish();
    output.extend(ended.reply.flatten());
    let got = sound(api, &output).gist;
    assert_eq!(
        got.error.is_some(),
        ended.fault.is_some(),
        "the client and the record disagree"
    );
    let reached =
        |attempt: &&Attempt| !matches!(attempt.end, End::Unreachable | End::StaleConnection);
    assert!(
        ended.report.attempts.iter().filter(reached).count() <= budget,
        "over the budget"
    );
    check_text(&got);
    assert!(
        got.error.is_some() || !finished.is_empty(),
        "no provider finished the turn"
    );
    for call in &got.turn.tool_calls {
        assert_eq!(got.error, None, "an error after a call");
        assert!(
            finished.iter().any(|turn| is_call_of(turn, call)),
            "no provider finished {call:?}"
        );
    }
    (ended.report.outcome, served)
}

fn simulate_route((api, first): (Api, Api)) {
    let asked = [false, true].map(|stream| {
        protocol(api).read(
            request_in(api, &request(json!({"stream": stream})))
                .unwrap()
                .to_string()
                .into(),
        )
    });
    let (mut seen, mut has_changed_api) = (HashSet::new(), false);
    for seed in 0..*TURNS {
        let play = || {
            simulate(
                &asked[usize::from(seed % 5 > 0)],
                first,
                Rng::with_seed(seed),
            )
        };
        let (outcome, served) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(play))
            .unwrap_or_else(|_| panic!("{api} from {first}, seed {seed}"));
        has_changed_api |= outcome == Outcome::Repaired && served.last() != Some(&first);
        seen.insert((outcome, served.len()));
    }
    // The faults must have led everywhere, or the checks above say little.
    for outcome in [Outcome::Repaired, Outcome::Refused, Outcome::Error] {
        assert!(
            (1..=3).all(|attempts| seen.contains(&(outcome, attempts))),
            "{seen:?}"
        );
    }
    assert!(
        seen.contains(&(Outcome::Clean, 1)) && seen.contains(&(Outcome::Cut, 1)),
        "{seen:?}"
    );
    assert_eq!(
        has_changed_api,
        ROUTES
            .iter()
            .any(|route| route.0 == api && route.1 != first)
    );
}

#[test]
fn every_turn_keeps_the_promises_under_random_faults() {
    std::thread::scope(|scope| {
        for route in ROUTES {
            scope.spawn(move || simulate_route(route));
        }
    });
}
