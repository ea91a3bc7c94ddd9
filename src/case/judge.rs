//! Compares what a client received with what a case expects.

use super::Case;
use crate::basics::Api;
use crate::json::{Object, Quoted, Raw, array};
use crate::record::{End, Report};
use crate::relay::assemble;
use crate::turn::{Call, Finish, Transcript};

/// A reply as a client assembles it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Received {
    /// Its text and calls.
    pub turn: Transcript,
    /// Why it ended.
    pub finish: Option<Finish>,
    /// The error that it ended in.
    pub error: Option<String>,
    /// What would keep a strict client from assembling it.
    pub defect: Option<String>,
}

impl Received {
    /// Reads `reply`, which is in `api`.
    pub fn read(api: Api, reply: &[u8]) -> Self {
        match assemble(api, reply) {
            Ok((turn, finish, log)) => {
                let defect = log
                    .repairs
                    .first()
                    .map(|repair| format!("it needs the repair {}", repair.rule));
                Self {
                    turn,
                    finish: Some(finish),
                    error: None,
                    defect,
                }
            }
            Err(fault) if fault.end == End::Rejected => Self {
                error: Some(fault.message),
                ..Self::default()
            },
            Err(fault) => Self {
                defect: Some(fault.message),
                ..Self::default()
            },
        }
    }
}

impl std::fmt::Display for Received {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.error, &self.defect) {
            (Some(error), _) => write!(formatter, "the error {}", Quoted(error)),
            (_, Some(defect)) => write!(formatter, "a malformed reply: {defect}"),
            _ => formatter.write_str(&expectation_of(&self.turn)),
        }
    }
}

impl Case {
    /// Says how `got` differs from what this case expects. `original` is the answer of
    /// the provider, which speaks `served`.
    pub fn judge(
        &self,
        got: &Received,
        original: &Received,
        served: Api,
        same_bytes: bool,
        report: &Report,
    ) -> Result<(), String> {
        let expect = Raw::new(self.expect.get());
        let word = expect.as_str();
        let was_cut = report
            .attempts
            .first()
            .is_some_and(|attempt| attempt.end == End::Loop);
        let holds = match word.as_deref() {
            Some("unchanged") => same_bytes,
            Some("error") => got.error.is_some(),
            Some("loop") => got.error.is_some() && was_cut,
            // Messages and Ollama have a call's arguments as an object, so a bridge to them cannot
            // pass on broken ones.
            Some("refused") if got.error.is_some() => {
                let takes_only_objects = matches!(report.api, Api::Messages | Api::Ollama);
                original.finish.is_none() || (takes_only_objects && served != report.api)
            }
            Some("refused") => same_bytes || (got.defect.is_none() && keeps(got, original)),
            Some(other) => {
                return Err(format!(
                    "\"{other}\" is none of unchanged, refused, error and loop"
                ));
            }
            None => got.error.is_none() && got.defect.is_none() && is_turn(got, expect),
        };
        if holds {
            return Ok(());
        }
        let seen = if same_bytes {
            "the turn unchanged".to_owned()
        } else {
            got.to_string()
        };
        Err(format!("expected {expect}\ngot      {seen}"))
    }
}

/// Whether `got` has the calls of `original` and no others, and has lost none of the end of its
/// text.
fn keeps(got: &Received, original: &Received) -> bool {
    let content = original.turn.content.trim();
    let tail = &content[content.floor_char_boundary(content.len().saturating_sub(12))..];
    got.turn.has_calls_of(&original.turn)
        && (got.turn.content.contains(tail) || got.turn.reasoning.contains(tail))
}

fn is_turn(got: &Received, expect: Raw<'_>) -> bool {
    let [reasoning, content, json, calls] =
        expect.fields(["reasoning", "content", "json", "tool_calls"]);
    let is_json = |text: &str, value: Raw<'_>| {
        Raw::parse(text).is_ok_and(|parsed| is_same_value(parsed, value))
    };
    let is_call = |(call, wanted): (&Call, Raw<'_>)| {
        !call.id.is_empty()
            && call.name == wanted.get("name").text()
            && is_json(&call.arguments, wanted.get("arguments"))
    };
    let Transcript { tool_calls, .. } = &got.turn;
    let ends_rightly = got.finish == Some(Finish::Length)
        || (got.finish == Some(Finish::Calls)) != tool_calls.is_empty();
    ends_rightly
        && got.turn.reasoning.trim() == reasoning.text().trim()
        && if json.is_null() {
            got.turn.content.trim() == content.text().trim()
        } else {
            is_json(&got.turn.content, json)
        }
        && tool_calls.len() == calls.items().count()
        && tool_calls.iter().zip(calls.items()).all(is_call)
}

/// Equality in which `1.0` is not `1`, and a long integer keeps every digit.
fn is_same_value(a: Raw<'_>, b: Raw<'_>) -> bool {
    let fraction = |number: Raw<'_>| {
        number
            .source()
            .parse::<f64>()
            .ok()
            .filter(|_| number.source().contains(['.', 'e', 'E']))
    };
    if a.is_object() && b.is_object() {
        let is_in_b = |(key, value)| {
            b.members()
                .any(|(other, twin)| other == key && is_same_value(value, twin))
        };
        a.members().count() == b.members().count() && a.members().all(is_in_b)
    } else if a.is_array() && b.is_array() {
        a.items().count() == b.items().count()
            && a.items().zip(b.items()).all(|(a, b)| is_same_value(a, b))
    } else {
        a == b
            || a.as_str().is_some_and(|text| b.as_str() == Some(text))
            || fraction(a).is_some_and(|n| fraction(b) == Some(n))
    }
}

/// `turn` as the value of a case's `expect`.
pub fn expectation_of(turn: &Transcript) -> String {
    let text = |text| Some(Quoted(text)).filter(|quoted| !quoted.0.trim().is_empty());
    let calls = turn.tool_calls.iter().map(|call| {
        let named = Object::new().with_text("name", &call.name);
        match Raw::parse(&call.arguments) {
            Ok(arguments) => named.with("arguments", arguments),
            Err(_) => named.with_text("arguments", &call.arguments),
        }
    });
    Object::new()
        .with_some("reasoning", text(&turn.reasoning))
        .with_some("content", text(&turn.content))
        .with_some(
            "tool_calls",
            (!turn.tool_calls.is_empty()).then(|| array(calls)),
        )
        .to_string()
}
