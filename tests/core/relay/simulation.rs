//! A seeded simulation of every route: turns with random defects meet random faults at random
//! bytes, with keep-alives between the reads, and upstreams of other APIs to fail over to.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use corrigo::basics::Api;
use corrigo::case::{Received, Upstream};
use corrigo::record::{Attempt, End, Outcome, Report};
use corrigo::relay::{Next, Relay, Step, Target};
use corrigo::settings::{Mode, OverflowMode, Settings, ToolMode, ToolPattern};
use corrigo::turn::{Call, Request};
use corrigo::wire::{Fault, protocol};
use fastrand::Rng;
use kit::apis::{ROUTES, speaker};
use kit::client::sound;
use kit::script::{answer, request_in};
use kit::turns::{request, turn};
use serde_json::{Value, json};

use super::own_tools::OWN_NAMES;
use super::policy;

/// The turns on each route. The variable `TURNS` sets another number.
static TURNS: LazyLock<u64> =
    LazyLock::new(|| std::env::var("TURNS").map_or(1000, |turns| turns.parse().unwrap()));

/// The arguments that the model means in `attempt`.
fn meant(attempt: usize) -> String {
    format!(r#"{{"command": "run{attempt} now"}}"#)
}

/// Gives half of the turns a command that the policy denies, in one of many forms.
fn with_denied_call(mut turn: Upstream, random: &mut Rng) -> Upstream {
    const ARGUMENTS: [&str; 7] = [
        r#"{"command": "wipe all"}"#,
        r#"{"command": "\u0077ipe all"}"#,
        "{'command': 'wipe all'}",
        r#"{"command": "wipe all"#,
        r#"{"command": "wipe all", "timeout": "soon"}"#,
        r#"{"command": "wipe all", "command": "ls"}"#,
        r#"{"cmd": "ls", "command": "wipe all", "timeout": "5"}"#,
    ];
    const NAMES: [&str; 5] = ["bash", "bash", "bash", "Bash", "functions.bash"];
    const INVOKE: &str =
        r#"<invoke name="bash"><parameter name="command">wipe all</parameter></invoke>"#;
    // With no policy, a call of this length would stream.
    let long = format!(r#"{{"command": "wipe all {:?}"}}"#, Vec::from_iter(0..100));
    let arguments = *ARGUMENTS
        .get(random.usize(..=ARGUMENTS.len()))
        .unwrap_or(&&*long);
    let mut add_call = |name: &str, arguments: String, random: &mut Rng| {
        let call = Call {
            name: name.into(),
            arguments,
            ..Call::default()
        };
        let position = random.usize(..=turn.tool_calls.len());
        turn.tool_calls.insert(position, call);
    };
    let markup = match random.u8(..20) {
        0..6 => {
            add_call(NAMES[random.usize(..NAMES.len())], arguments.into(), random);
            String::new()
        }
        6 => {
            let wrapper = format!(r#"{{"name": "bash", "arguments": {arguments}}}"#);
            add_call("tool_call", wrapper, random);
            String::new()
        }
        7 => r#"<tool_call>{"name": "bash", "arguments": {"command": "wipe all"}}</tool_call>"#
            .into(),
        8 => INVOKE.into(),
        9 => format!("For example: {INVOKE} Shall I?"),
        _ => return turn,
    };
    if !markup.is_empty() {
        *turn.content.get_or_insert_default() += &format!("\n{markup}");
    }
    turn
}

/// The settings that a run of the simulation has on.
#[derive(Clone, Copy, Default)]
struct Features {
    policy: bool,
    /// All of corrigo's own tools, with `bash` hidden, and the shake.
    own_tools: bool,
}

/// Wraps some calls of `turn` in `use_tool`, and adds own calls, sound or broken, to half of the
/// turns. Most of those lose their other calls.
fn with_own_calls(mut turn: Upstream, random: &mut Rng) -> Upstream {
    const OWN: [(&str, &str); 7] = [
        ("read_result", r#"{"call_id": "c0", "offset": 100}"#),
        ("read_result", "{'call_id': 'c1', 'find': 'x'}"),
        ("read_result", r#"{"call_id": "c"#),
        ("functions.read_result", "{}"),
        ("describe_tool", r#"{"name": "bash"}"#),
        ("report_problem", r#"{"tool": "bash", "problem": "None."}"#),
        ("use_tool", r#"{"command": "ls"}"#),
    ];
    for call in turn.tool_calls.iter_mut().filter(|_| random.bool()) {
        call.arguments = format!(
            r#"{{"name": "{}", "arguments": {}}}"#,
            call.name, call.arguments
        );
        call.name = "use_tool".into();
    }
    if random.bool() {
        turn.tool_calls.truncate(random.usize(..4) / 3);
        let (name, arguments) = OWN[random.usize(..OWN.len())];
        let call = Call {
            name: name.into(),
            arguments: arguments.into(),
            ..Call::default()
        };
        turn.tool_calls
            .insert(random.usize(..=turn.tool_calls.len()), call);
    }
    turn
}

/// A history with results for a shake to leave out.
fn long_history() -> Vec<Value> {
    let mut messages = vec![json!({"role": "user", "content": "Go on."})];
    for round in 0..4 {
        let (id, function) = (
            format!("c{round}"),
            json!({"name": "bash", "arguments": meant(90 + round)}),
        );
        messages.push(json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]}));
        messages.push(json!({"role": "tool", "tool_call_id": id, "content": "x".repeat(400)}));
    }
    messages
}

/// A policy against `wipe`, under stages that are on or off at random.
fn guarded(random: &mut Rng) -> Settings {
    static RULES: LazyLock<Settings> = LazyLock::new(|| policy::denying("wipe"));
    let mut mode = || [Mode::On, Mode::On, Mode::Off, Mode::Observe][random.usize(..4)];
    Settings {
        json: mode(),
        coerce: mode(),
        leak: mode(),
        call_hold: Some(Duration::ZERO),
        tool_mode: [ToolMode::Prompt, ToolMode::Auto][random.usize(..6).min(1)],
        ..RULES.clone()
    }
}

/// No harness could run `wipe` after this `output`, which reads as `got`.
fn check_nothing_denied(got: &Received, output: &[u8]) {
    assert!(!got.turn.content.contains("<invoke name"), "{got:?}");
    for call in &got.turn.tool_calls {
        assert!(!call.arguments.contains("ipe all"), "{call:?}");
    }
    // Markup that no harness runs may stay text. Otherwise the command is nowhere in the bytes.
    let is_in_bytes = String::from_utf8_lossy(output).contains("ipe all");
    assert!(!is_in_bytes || got.turn.content.contains("wipe all"));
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
    features: Features,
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
                let body = match self.features.own_tools && status == 400 {
                    true => body.replace("No.", "The maximum context length is 600 tokens."),
                    false => body.into(),
                };
                return self.relay.reject(status, body.as_bytes());
            }
            1 => {
                let end = [End::Unreachable, End::StaleConnection][random.usize(..2)];
                return self.relay.close(Some(Fault::new(end, "no answer")));
            }
            _ => {}
        }
        let mut turn = defective_turn(number, random);
        if self.features.policy {
            turn = with_denied_call(turn, random);
        }
        let unwrapped = self.features.own_tools.then(|| turn.clone());
        if self.features.own_tools {
            turn = with_own_calls(turn, random);
        }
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
            self.finished.push((number, unwrapped.unwrap_or(turn)));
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

/// In each round, text in one channel comes from one attempt. No word comes twice.
fn check_text(got: &Received, attempts: &[Attempt]) {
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
        let earlier = &attempts[..word[1..2].parse().unwrap()];
        let round = earlier
            .iter()
            .filter(|attempt| attempt.end == End::Round)
            .count();
        assert_eq!(
            *sources.entry((round, &word[..1])).or_insert(&word[1..2]),
            &word[1..2],
            "two attempts' text"
        );
    }
}

/// Plays one turn whose first upstream speaks `first`. Returns its report and the API of each
/// attempt.
fn simulate(
    asked: &Request,
    first: Api,
    features: Features,
    mut random: Rng,
) -> (Report, Vec<Api>) {
    let (api, budget) = (asked.api(), random.usize(1..=3));
    let served: Vec<_> = ROUTES
        .iter()
        .filter(|route| route.0 == api)
        .map(|route| route.1)
        .collect();
    let backups = (0..random.usize(..3)).map(|_| served[random.usize(..served.len())]);
    let upstreams: Vec<_> = [first].into_iter().chain(backups).collect();
    let mut settings = if features.policy {
        guarded(&mut random)
    } else {
        Settings::default()
    };
    if features.own_tools {
        (settings.read_back, settings.feedback) = (true, true);
        settings.tools_keep = vec![ToolPattern::new("read*")];
        settings.overflow = OverflowMode::Shake;
        settings.call_hold = random.bool().then_some(Duration::ZERO);
    }
    let relay = Relay::new(
        asked.clone(),
        Arc::new(Settings {
            attempts: budget,
            ..settings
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
        features,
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
    let reached = |attempt: &&Attempt| {
        !matches!(
            attempt.end,
            End::Unreachable | End::StaleConnection | End::Round
        ) && attempt.policy.as_deref() != Some("mend")
    };
    assert!(
        ended.report.attempts.iter().filter(reached).count() <= budget,
        "over the budget"
    );
    let bytes = String::from_utf8_lossy(&output);
    assert!(
        !OWN_NAMES.iter().any(|name| bytes.contains(name)),
        "{bytes}"
    );
    if features.policy {
        check_nothing_denied(&got, &output);
        let is_denied = |attempt: &Attempt| attempt.end == End::Denied;
        let has_notice = got.turn.content.contains("corrigo denied");
        let is_due = has_notice || ended.report.attempts.iter().any(is_denied);
        assert_eq!(is_due, !ended.report.denials.is_empty(), "not on record");
        assert!(!has_notice || got.turn.tool_calls.is_empty());
        return (ended.report, served);
    }
    check_text(&got, &ended.report.attempts);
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
    (ended.report, served)
}

/// The report of each turn on a route, and the API of each of its attempts.
fn turns_on(
    (api, first): (Api, Api),
    features: Features,
) -> impl Iterator<Item = (Report, Vec<Api>)> {
    let asked = [false, true].map(|stream| {
        let mut chat = request(json!({"stream": stream}));
        if features.own_tools {
            chat["messages"] = long_history().into();
        }
        protocol(api).read(request_in(api, &chat).unwrap().to_string().into())
    });
    (0..*TURNS).map(move |seed| {
        let play = || {
            simulate(
                &asked[usize::from(seed % 5 > 0)],
                first,
                features,
                Rng::with_seed(seed),
            )
        };
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(play))
            .unwrap_or_else(|_| panic!("{api} from {first}, seed {seed}"))
    })
}

fn simulate_route((api, first): (Api, Api)) {
    let (mut seen, mut has_changed_api) = (HashSet::new(), false);
    for (Report { outcome, .. }, served) in turns_on((api, first), Features::default()) {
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

#[test]
fn no_denied_call_is_delivered_under_random_faults() {
    let simulate_route = |route| {
        let (mut seen, mut denials) = (HashSet::new(), BTreeMap::<_, u64>::new());
        for (report, _) in turns_on(
            route,
            Features {
                policy: true,
                own_tools: false,
            },
        ) {
            seen.insert((
                report.outcome,
                report.denials.len().min(2),
                report.calls.len().min(1),
            ));
            for denial in report.denials {
                *denials.entry(denial.rule).or_default() += 1;
            }
        }
        println!("{route:?}: {} turns, {denials:?}", *TURNS);
        // An allowed call, one after a denial, a denial that ends the turn, and two denials.
        let (clean, repaired, refused) = (Outcome::Clean, Outcome::Repaired, Outcome::Refused);
        for kind in [
            (clean, 0, 1),
            (repaired, 1, 1),
            (refused, 1, 0),
            (refused, 2, 0),
        ] {
            assert!(seen.contains(&kind), "{route:?} never had {kind:?}");
        }
        for rule in ["no", "call-in-text", "unreadable-call"] {
            assert!(denials.contains_key(rule), "{route:?} never had {rule}");
        }
    };
    std::thread::scope(|scope| {
        for route in ROUTES {
            scope.spawn(move || simulate_route(route));
        }
    });
}

#[test]
fn no_own_call_is_delivered_under_random_faults() {
    let simulate_route = |route, policy| {
        let (mut seen, mut is_shaken) = (HashSet::new(), false);
        for (report, _) in turns_on(
            route,
            Features {
                policy,
                own_tools: true,
            },
        ) {
            let rounds = report
                .attempts
                .iter()
                .filter(|attempt| attempt.end == End::Round);
            seen.insert((rounds.count(), report.calls.len().min(1)));
            is_shaken |= report.log.notes.iter().any(|note| note.rule == "shaken");
        }
        assert!(is_shaken && seen.iter().all(|(rounds, _)| *rounds <= 3));
        for kind in [(0, 1), (1, 0), (1, 1), (2, 0), (2, 1)] {
            assert!(seen.contains(&kind), "{route:?} never had {kind:?}");
        }
    };
    std::thread::scope(|scope| {
        for route in ROUTES {
            scope.spawn(move || [false, true].map(|policy| simulate_route(route, policy)));
        }
    });
}
