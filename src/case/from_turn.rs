//! A real turn as a case. The case leaves out the conversation, so it is played once to see whether
//! it still does what the turn did.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::{Case, Cycle, Only, Toolbox, Trial, Upstream, judge};
use crate::basics::Api;
use crate::json::{Object, Raw, quote};
use crate::record::{Attempt, Effect, End, Help, Outcome, Report, Stage};
use crate::relay::{AttemptTrace, Played, Trace, assemble};
use crate::retry::MEND;
use crate::settings::Settings;
use crate::turn::{Call, Format, Request, ToolChoice, Transcript};
use crate::wire::{BYTE_ORDER_MARK, PROVIDER_CUT_LOOP, chat, sse};

/// The ends of the `about` of a case that does not do all that its turn did.
const CAVEAT: &str =
    "; it plays otherwise here, with no conversation, default settings and plain Chat Completions";
const NEEDS_SETTINGS: &str =
    "; it plays otherwise without the turn's settings, such as its policy or corrigo's own tools";
const LACKS_MEND: &str = "; its request was mended, and a case holds only the answers";

impl Case {
    /// A real turn as a case, with the answer to each attempt. It expects what the client got.
    pub fn from_trace(trace: &Trace, report: &Report) -> Self {
        let mut case = Self::of_turn(trace, report);
        let is_faithful = |settings| {
            case.first_trial(settings).is_some_and(|trial| {
                trial.difference.is_none()
                    && rules_of(&trial.played.finished.report) == rules_of(report)
            })
        };
        let defaults = Arc::default();
        let caveat = if is_faithful(&defaults) {
            if is_mended(report) { LACKS_MEND } else { "" }
        } else if is_faithful(&trace.settings) {
            NEEDS_SETTINGS
        } else {
            CAVEAT
        };
        case.about += caveat;
        case
    }

    /// Plays under `settings` a turn whose raw bytes were not kept. That says nothing, and so gives
    /// `None`, unless the same way of playing it repeats the turn under its own settings. An
    /// attempt that the turn did not make gets the last answer once more.
    pub fn replay(trace: &Trace, report: &Report, settings: &Arc<Settings>) -> Option<Played> {
        let case = Self::of_turn(trace, report);
        let play = |settings| case.first_trial(settings).map(|trial| trial.played);
        let then = play(&trace.settings)?.finished;
        let is_faithful = !is_mended(report)
            && then.report.outcome == report.outcome
            && then.report.attempts.len() == report.attempts.len()
            && rules_of(&then.report) == rules_of(report)
            && then.trace.gives_the_same_as(trace);
        is_faithful.then(|| play(settings))?
    }

    fn first_trial(&self, settings: &Arc<Settings>) -> Option<Trial> {
        self.play_form(self.forms().next()?, &Toolbox::default(), settings)
            .ok()
    }

    fn of_turn(trace: &Trace, report: &Report) -> Self {
        let request = &trace.request;
        let attempts = report.attempts.iter().zip(&trace.attempts).enumerate();
        // What a mend or a new connection got past lies in the request, which a case does not hold.
        let mut answers = attempts
            .filter(|(_, (attempt, _))| {
                attempt.policy.as_deref() != Some(MEND) && attempt.end != End::StaleConnection
            })
            .map(|(number, (attempt, words))| answer_of(number, attempt, words, report));
        let upstream = answers.next().unwrap_or_default();
        let tools = request
            .tools
            .iter()
            .filter(|tool| !tool.freeform)
            .map(|tool| {
                let named = Object::new().with_text("name", &tool.name);
                raw(named.with("parameters", tool.parameters().unwrap_or("{}")))
            });
        let first_end = report
            .attempts
            .first()
            .map_or(End::Rejected, |attempt| attempt.end);
        let own_call = report.own_calls.first().map(|call| call.name.name());
        let mut findings = report.log.repairs.iter().chain(&report.log.notes);
        let defect = (rules_of(report).first().copied())
            .or(own_call)
            .or(findings.next().map(|finding| &*finding.rule))
            .unwrap_or(first_end.into());
        Self {
            id: format!("reports/{defect}"),
            about: format!(
                "a turn of {} whose outcome was {}",
                report.model, report.outcome
            ),
            tools: tools.collect(),
            request: Some(raw(fields_of(request, &report.model))),
            expect: raw(expectation(&upstream, trace, report)),
            upstream,
            later: answers.collect(),
            only: Some(if request.stream {
                Only::Stream
            } else {
                Only::Whole
            }),
        }
    }
}

/// Whether the turn's request was mended. Of all repairs, only those have paths.
fn is_mended(report: &Report) -> bool {
    let mut repairs = report.log.repairs.iter();
    repairs.any(|repair| !repair.paths.is_empty())
}

/// The name of each repair, refusal, loop and denial of a turn's answers.
fn rules_of(report: &Report) -> BTreeSet<&str> {
    let repairs = report.log.repairs.iter();
    let repairs = repairs.filter_map(|repair| repair.paths.is_empty().then_some(&*repair.rule));
    let refusals = report.log.refusals.iter().map(|refusal| &*refusal.reason);
    let loops = report.loops.iter().map(|found| &*found.rule);
    let denials = report.denials.iter().map(|denial| &*denial.rule);
    let rules = repairs.chain(refusals).chain(loops);
    rules.chain(denials).collect()
}

/// What the provider sent to the attempt `number`.
fn answer_of(number: usize, attempt: &Attempt, words: &AttemptTrace, report: &Report) -> Upstream {
    let error = || {
        let message = Object::new().with_text("message", &words.error);
        Object::new().with("error", message).to_string()
    };
    let exactly = |bytes: &[u8]| Upstream {
        frames: Some(frames_in(&String::from_utf8_lossy(bytes))),
        ..Upstream::default()
    };
    if let Some(status) = attempt
        .status
        .or((attempt.end == End::Unreachable).then_some(502))
    {
        return Upstream {
            status: Some(status),
            ..exactly(error().as_bytes())
        };
    }
    let mut turn = plain(&words.sent);
    if attempt.cause.is_some() {
        let mut stream = turn.unfinished_stream(|| usize::MAX);
        if !matches!(attempt.end, End::Dead | End::Stall | End::Cancelled) {
            sse::write(None, error(), &mut stream);
        }
        return exactly(&stream);
    }

    let framing: Vec<_> = report
        .fired()
        .filter(|fired| {
            fired.attempt == number && fired.stage == Stage::Wire && fired.effect != Effect::Note
        })
        .map(|fired| fired.rule)
        .collect();
    if !framing.is_empty() && words.api == Some(Api::Chat) && !words.frames.is_empty() {
        let has_mark = framing.contains(&BYTE_ORDER_MARK.name);
        let mark = "\u{feff}".as_bytes();
        let frames = words.frames.strip_prefix(mark).unwrap_or(&words.frames);
        let mark = if has_mark { mark } else { b"" };
        return exactly(&[mark, &frames_before(frames, &words.sent), frames].concat());
    }
    let found = report.loops.iter().find(|found| found.attempt == number);
    turn.cycle = found
        .filter(|_| attempt.end == End::Loop)
        .map(|found| Cycle {
            channel: found.channel,
            starts: found.start,
            repeat: None,
        });
    let is_cut_as_loop = framing.contains(&PROVIDER_CUT_LOOP.name);
    let cut = words.was_cut.then_some(if is_cut_as_loop {
        "repetition"
    } else {
        "length"
    });
    turn.finish_reason = words.unknown_finish.as_deref().or(cut).map(Into::into);
    turn
}

fn plain(sent: &Transcript) -> Upstream {
    let text = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let without_id = |call: &Call| Call {
        id: String::new(),
        ..call.clone()
    };
    Upstream {
        reasoning: text(&sent.reasoning),
        content: text(&sent.content),
        tool_calls: sent.tool_calls.iter().map(without_id).collect(),
        ..Upstream::default()
    }
}

/// Frames that were sound went to the client and were not kept, so these stand in for them: they
/// have the text of `sent` that the `kept` frames lack.
fn frames_before(kept: &[u8], sent: &Transcript) -> Vec<u8> {
    let late = assemble(Api::Chat, kept)
        .map(|(turn, ..)| turn)
        .unwrap_or_default();
    let early = |all: &str, late: &str| all.strip_suffix(late).unwrap_or_default().to_owned();
    let early = Transcript {
        reasoning: early(&sent.reasoning, &late.reasoning),
        content: early(&sent.content, &late.content),
        tool_calls: Vec::new(),
    };
    if early == Transcript::default() {
        return Vec::new();
    }
    plain(&early).unfinished_stream(|| usize::MAX)
}

/// `stream` as a case spells it: an object for each plain event, and a string for other bytes.
fn frames_in(stream: &str) -> Vec<Box<RawValue>> {
    let spell = |frame: &str| {
        let data = frame
            .strip_prefix("data: ")
            .and_then(|rest| rest.strip_suffix("\n\n"));
        let is_plain =
            |data: &&str| !data.contains(['\n', '\r']) && Raw::parse_object(data).is_some();
        raw(data
            .filter(is_plain)
            .map_or_else(|| quote(frame), str::to_owned))
    };
    stream.split_inclusive("\n\n").map(spell).collect()
}

/// What the client got, as the `expect` of a case whose first answer is `first`.
fn expectation(first: &Upstream, trace: &Trace, report: &Report) -> String {
    let has_calls_as_sent = trace
        .attempts
        .iter()
        .any(|attempt| attempt.sent.has_calls_of(&trace.received));
    // corrigo writes the reply of such a turn itself.
    let is_plain = report.own_calls.is_empty() && !trace.settings.policy.can_deny();
    let word = match report.outcome {
        Outcome::Refused if report.help() == Some(Help::Policy) && trace.error.is_none() => {
            return judge::expectation_of(&trace.received);
        }
        Outcome::Cut if first.cycle.is_some() => "loop",
        Outcome::Cut | Outcome::Error | Outcome::Cancelled => "error",
        Outcome::Refused if has_calls_as_sent || trace.error.is_some() => "refused",
        Outcome::Clean if has_calls_as_sent && is_plain => "unchanged",
        _ => return judge::expectation_of(&trace.received),
    };
    quote(word)
}

/// The members of `request`, in Chat Completions, that bear on how its answer is judged.
fn fields_of(request: &Request, model: &str) -> Object {
    let is_plain = matches!(request.choice, ToolChoice::Auto | ToolChoice::Among { .. });
    let choice = (!is_plain).then(|| chat::tool_choice(&request.choice));
    let format = request.format.clone().map(|format| {
        let labels = Object::new().with("strict", format.strict).finish();
        chat::response_format(&Format { labels, ..format })
    });
    Object::new()
        .with_text("model", model)
        .with_some("tool_choice", choice)
        .with_some("response_format", format)
}

/// `json` on one line.
fn raw(json: impl ToString) -> Box<RawValue> {
    RawValue::from_string(json.to_string().replace(['\n', '\r'], " ")).unwrap_or_default()
}
