//! The questions, and what counts as a right answer to each.

use serde_json::{Value, json};

use super::manifest::{ProbeResult, Support};
use super::prober::{Answer, Failure};
use crate::basics::Api;
use crate::cli::question::Question;
use crate::turn::{Finish, Transcript};

const GREETING: &str = "Say hello in one short sentence.";
/// Quotes, backslashes, a tab, line breaks and letters beyond ASCII: what models fail to escape.
const HARD_TEXT: &str = "print(\"it's \\\"done\\\"\")\n\tpath = \"C:\\new\\table\"  # naïve 日本語";
pub const ALTERED: &str = "the text was not copied exactly";

pub struct Probe {
    pub name: &'static str,
    pub api: Api,
    /// No agent can work without it.
    pub is_essential: bool,
    prompt: String,
    tools: Vec<Value>,
    format: Option<Value>,
    stream: bool,
    /// Says what is wrong with a turn.
    check: fn(&Transcript) -> Result<(), &'static str>,
}

/// The probes in `api`. With `tries_other_apis`, the last ones ask whether the upstream has those
/// too.
pub fn probes(api: Api, tries_other_apis: bool) -> Vec<Probe> {
    let probe = |name, prompt: &str, check| Probe {
        name,
        api,
        is_essential: false,
        prompt: prompt.to_owned(),
        tools: Vec::new(),
        format: None,
        stream: true,
        check,
    };
    let weather = tool(
        "get_weather",
        "Get the forecast for a city.",
        json!({"city": "string", "days": "integer"}),
    );
    let write = tool(
        "write_file",
        "Write a text file.",
        json!({"path": "string", "content": "string"}),
    );
    let one_call = "Use the tool to get the weather in Oslo for the next 3 days.";
    let two_calls =
        "Get the weather in Oslo and in Lima, each for 1 day. Make both tool calls at once.";
    let hard = format!("Use the tool to write exactly these two lines to a.py:\n\n{HARD_TEXT}");
    let capital =
        "Answer in JSON with the keys `city` and `country`: what is the capital of Norway?";
    let riddle = "A train leaves at 9:40 and the trip takes 85 minutes. When does it arrive?";
    let mut probes = vec![
        Probe {
            is_essential: true,
            stream: false,
            ..probe("reply", GREETING, has_text)
        },
        Probe {
            is_essential: true,
            ..probe("streaming", GREETING, has_text)
        },
        Probe {
            is_essential: true,
            tools: vec![weather.clone()],
            ..probe("tool call", one_call, calls_for_oslo)
        },
        Probe {
            tools: vec![weather],
            ..probe("parallel calls", two_calls, has_two_calls)
        },
        Probe {
            tools: vec![write],
            ..probe("hard strings", &hard, keeps_hard_text)
        },
        Probe {
            format: Some(object_of(json!({"city": "string", "country": "string"}))),
            ..probe("JSON mode", capital, is_json_answer)
        },
        probe("reasoning", riddle, has_reasoning),
    ];
    if tries_other_apis {
        probes.push(Probe {
            api: Api::Responses,
            ..probe("Responses API", GREETING, has_text)
        });
        probes.push(Probe {
            api: Api::Messages,
            ..probe("Messages API", GREETING, has_text)
        });
    }
    probes
}

impl Probe {
    pub fn question<'a>(&'a self, model: &'a str) -> Question<'a> {
        let Self {
            api,
            prompt,
            tools,
            format,
            stream,
            ..
        } = self;
        Question {
            api: *api,
            model,
            prompt,
            tools,
            format: format.as_ref(),
            stream: *stream,
        }
    }

    pub fn judge(&self, answer: Result<Answer, Failure>) -> ProbeResult {
        let mut finding = ProbeResult::new(self.name, self.api);
        let Ok(Answer {
            received,
            report,
            seconds,
        }) = answer.map_err(|why| finding.detail = Some(why.to_string()))
        else {
            return finding;
        };
        let was_cut = received.finish == Some(Finish::Length);
        let fault = (self.check)(&received.turn).err().map(|fault| {
            if was_cut {
                "cut by the token limit"
            } else {
                fault
            }
        });
        finding.detail = received
            .error
            .or(received.defect)
            .or(fault.map(str::to_owned));
        finding.support = match (&finding.detail, report.log.repairs.is_empty()) {
            (Some(_), _) => Support::No,
            (None, true) => Support::Yes,
            (None, false) => Support::Repaired,
        };
        finding.seconds = Some((seconds * 100.0).round() / 100.0);
        finding.repairs = report
            .log
            .repairs
            .iter()
            .map(|repair| repair.rule.to_string())
            .collect();
        finding.repairs.dedup();
        finding.refusals = report
            .log
            .refusals
            .iter()
            .map(|refusal| refusal.reason.to_string())
            .collect();
        finding.looped = !report.loops.is_empty();
        finding
    }
}

fn tool(name: &str, description: &str, types: Value) -> Value {
    json!({"name": name, "description": description, "parameters": object_of(types)})
}

/// The schema of an object that has just the keys of `types`.
fn object_of(types: Value) -> Value {
    let types = types.as_object().into_iter().flatten();
    let properties: Value = types
        .clone()
        .map(|(key, kind)| (key.clone(), json!({"type": kind})))
        .collect();
    let required: Vec<_> = types.map(|(key, _)| key).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn require(holds: bool, fault: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(fault)
}

fn first_arguments(turn: &Transcript) -> Result<Value, &'static str> {
    let call = turn.tool_calls.first().ok_or("it made no call")?;
    serde_json::from_str(&call.arguments).map_err(|_| "the arguments are not JSON")
}

fn has_text(turn: &Transcript) -> Result<(), &'static str> {
    require(!turn.content.trim().is_empty(), "the answer is empty")
}

fn calls_for_oslo(turn: &Transcript) -> Result<(), &'static str> {
    let arguments = first_arguments(turn)?;
    let is_oslo = arguments["city"]
        .as_str()
        .is_some_and(|city| city.to_lowercase().contains("oslo"));
    require(
        is_oslo && arguments["days"].as_f64() == Some(3.0),
        "the call has other arguments than were asked for",
    )
}

fn has_two_calls(turn: &Transcript) -> Result<(), &'static str> {
    first_arguments(turn)?;
    require(turn.tool_calls.len() > 1, "it made one call of two")
}

fn keeps_hard_text(turn: &Transcript) -> Result<(), &'static str> {
    require(
        first_arguments(turn)?["content"].as_str().map(str::trim) == Some(HARD_TEXT),
        ALTERED,
    )
}

fn is_json_answer(turn: &Transcript) -> Result<(), &'static str> {
    let answer: Value =
        serde_json::from_str(&turn.content).map_err(|_| "the answer is not JSON")?;
    require(
        answer["city"].is_string() && answer["country"].is_string(),
        "the answer does not fit the schema",
    )
}

fn has_reasoning(turn: &Transcript) -> Result<(), &'static str> {
    require(!turn.reasoning.trim().is_empty(), "it showed none")
}
