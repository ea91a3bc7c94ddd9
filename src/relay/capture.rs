//! A turn's raw bytes, and a driver that plays answers from memory.

use core::time::Duration;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Finished, Next, Relay, Step, Target};
use crate::basics::Api;
use crate::mend::request::Mend;
use crate::record::End;
use crate::settings::Settings;
use crate::turn::Request;
use crate::wire::{Fault, protocol};

/// All that is needed to play a turn again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capture {
    /// The client's API.
    pub api: Api,
    /// The client's request.
    pub request: String,
    /// What made-up ids derived from.
    pub seed: u64,
    /// corrigo asked for the stream's token counts, and kept them from the client.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_usage: bool,
    /// What the model told `report_problem`. Nothing vouches for these words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// The answer to each attempt.
    pub answers: Vec<Answer>,
    /// What the client got, keep-alives aside.
    #[serde(with = "as_text")]
    pub reply: Vec<u8>,
}

/// A provider's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The API that it is in.
    pub api: Api,
    /// Its status.
    pub status: u16,
    /// Its body, as far as it came.
    #[serde(with = "as_text")]
    pub body: Vec<u8>,
    /// What ended it, and the message for that, unless it ended in good order.
    pub interruption: Option<(End, String)>,
    /// Whether there was another upstream to turn to.
    pub has_next: bool,
    /// The mends that were remembered for its upstream.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recalled: Vec<Mend>,
    /// How much of its body had come when a call had been held for `call_hold`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_due_at: Option<usize>,
}

impl Answer {
    /// A success that ends in good order.
    pub fn new(api: Api, body: Vec<u8>) -> Self {
        Self {
            api,
            status: 200,
            body,
            interruption: None,
            has_next: false,
            recalled: Vec::new(),
            call_due_at: None,
        }
    }
}

/// A turn that was played.
pub struct Played {
    /// All that the client got.
    pub output: Vec<u8>,
    /// The body of each request to a provider.
    pub requests: Vec<bytes::Bytes>,
    /// The rest. Its `reply` is part of `output`, and so empty.
    pub finished: Finished,
}

impl Capture {
    pub(super) fn new(request: &Request, seed: u64) -> Self {
        Self {
            api: request.api(),
            request: request.body.to_string(),
            seed,
            adds_usage: false,
            problem: None,
            answers: Vec::new(),
            reply: Vec::new(),
        }
    }

    /// Plays the turn again under `settings`, with no more attempts than were captured.
    pub fn replay(&self, settings: &Settings) -> Played {
        self.replay_in_full(Settings {
            attempts: settings.attempts.min(self.answers.len()),
            ..settings.clone()
        })
    }

    /// Plays the turn again under `settings`. An attempt that was not captured gets the last answer
    /// once more.
    pub fn replay_in_full(&self, settings: Settings) -> Played {
        let request = protocol(self.api).read(self.request.as_str().into());
        let mut relay = Relay::new(request, Arc::new(settings), self.seed);
        relay.plan.adds_usage = self.adds_usage;
        play(relay, &self.answers, || usize::MAX)
    }
}

/// Drives `relay` with `answers`, one for each attempt and the last for any further ones. Each read
/// brings as many bytes as `read_size` says.
pub fn play(mut relay: Relay, answers: &[Answer], mut read_size: impl FnMut() -> usize) -> Played {
    let (mut output, mut requests) = (Vec::new(), Vec::new());
    for answer in answers.iter().chain(answers.last().into_iter().cycle()) {
        let backups = Vec::from_iter(answer.has_next.then_some(relay.asked.api()));
        let target = Target {
            name: "replay".into(),
            api: answer.api,
            model: None,
            backups,
        };
        relay.recall(&answer.recalled);
        let Ok(request) = relay.begin(&target) else {
            break;
        };
        requests.push(request);
        if feed(&mut relay, answer, &mut read_size, &mut output) == Next::Finish {
            break;
        }
    }
    let mut finished = relay.finish();
    finished
        .reply
        .by_ref()
        .for_each(|batch| output.extend_from_slice(&batch));
    Played {
        output,
        requests,
        finished,
    }
}

fn feed(
    relay: &mut Relay,
    answer: &Answer,
    read_size: &mut impl FnMut() -> usize,
    output: &mut Vec<u8>,
) -> Next {
    if !(200..300).contains(&answer.status) {
        return relay.reject(answer.status, &answer.body);
    }
    if !answer.body.is_empty() || answer.interruption.is_none() {
        relay.accept();
    }
    let mut rest = answer.body.as_slice();
    while !rest.is_empty() {
        let until_due = answer
            .call_due_at
            .and_then(|at| at.checked_sub(answer.body.len() - rest.len()));
        if until_due == Some(0) {
            relay.note_held(Duration::MAX);
        }
        let most = until_due
            .filter(|&bytes| bytes > 0)
            .unwrap_or(usize::MAX)
            .min(rest.len());
        let read;
        (read, rest) = rest.split_at(read_size().clamp(1, most));
        if let Step::Over(next) = relay.push(read, output) {
            return next;
        }
    }
    relay.close(answer.interruption.clone().map(|(end, message)| Fault {
        message,
        ..Fault::new(end, "")
    }))
}

/// Bodies are text, but for one that was cut inside a character.
pub(super) mod as_text {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&String::from_utf8_lossy(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        String::deserialize(deserializer).map(String::into_bytes)
    }
}
