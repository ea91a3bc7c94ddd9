//! The questions, and what counts as a right answer to each.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::manifest::{ProbeResult, Support};
use super::prober::{Answer, Failure};
use crate::basics::Api;
use crate::cli::question::Question;
use crate::mend::request::rejected::PROMPTED_TOOLS;
use crate::record::Outcome;
use crate::turn::{Finish, Transcript};

const GREETING: &str = "Say hello in one short sentence.";
/// Quotes, backslashes, a tab, line breaks and letters beyond ASCII: what models fail to escape.
const HARD_TEXT: &str = "print(\"it's \\\"done\\\"\")\n\tpath = \"C:\\new\\table\"  # naïve 日本語";
/// JSON has no escape `\d`, so a server's grammar may force another on the model.
const PATTERN: &str = r"buffer_\d+\.\w+";
/// For a probe that only asks whether the server takes its request.
const FEW_TOKENS: u32 = 16;
pub const TOOL_CALL: &str = "tool call";
pub const BACKSLASHES: &str = "backslashes";
pub const CUT: &str = "cut by the token limit";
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
    /// Members of a Chat Completions request that some servers reject. Its `messages` go before
    /// the prompt.
    oddities: Option<Value>,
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
        oddities: None,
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
    let search = tool("search", "Search the files.", json!({"regex": "string"}));
    let pattern = format!("Use the tool to search for exactly this regex: {PATTERN}");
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
            ..probe(TOOL_CALL, one_call, calls_for_oslo)
        },
        Probe {
            tools: vec![weather.clone()],
            ..probe("parallel calls", two_calls, has_two_calls)
        },
        Probe {
            tools: vec![write],
            ..probe("hard strings", &hard, keeps_hard_text)
        },
        Probe {
            tools: vec![search],
            ..probe(BACKSLASHES, &pattern, keeps_pattern)
        },
        Probe {
            format: Some(object_of(json!({"city": "string", "country": "string"}))),
            ..probe("JSON mode", capital, is_json_answer)
        },
        probe("reasoning", riddle, has_reasoning),
    ];
    if matches!(api, Api::Chat | Api::Ollama) {
        probes.extend(odd_requests().map(|(name, oddities)| Probe {
            tools: vec![weather.clone()],
            oddities: Some(oddities),
            ..probe(name, GREETING, |_| Ok(()))
        }));
    }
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

/// What harnesses send in ordinary sessions, and some servers reject.
fn odd_requests() -> [(&'static str, Value); 3] {
    let say = |role: &str, text: &str| json!({"role": role, "content": text});
    let call = |id: &str, arguments: &str| json!({"id": id, "type": "function", "function": {"name": "get_weather", "arguments": arguments}});
    let result =
        |id: &str, text: &str| json!({"role": "tool", "tool_call_id": id, "content": text});
    let roles = [
        say("developer", "Be brief."),
        say("user", "Hello."),
        say("assistant", "Hello."),
        say("system", "It is late."),
        say("user", "One more thing."),
    ];
    let calls = [
        call("call_1", r#"{"city": "Oslo", "days": 1}"#),
        call("call_2", r#"{"city": "Li"#),
    ];
    let past_calls = [
        say("user", "Get the weather in Oslo and in Lima."),
        json!({"role": "assistant", "content": null, "tool_calls": calls}),
        result("call_1", "Rain."),
        result("call_2", "Error: the arguments are not JSON."),
    ];
    [
        ("odd roles", json!({"messages": roles})),
        ("past calls", json!({"messages": past_calls})),
        (
            "hints",
            json!({"reasoning_effort": "high", "store": false, "prompt_cache_key": "doctor"}),
        ),
    ]
}

impl Probe {
    /// The API of its request, which is bridged if the upstream has another.
    pub fn client_api(&self) -> Api {
        self.oddities.as_ref().map_or(self.api, |_| Api::Chat)
    }

    pub fn body(&self, model: &str) -> Value {
        let question = Question {
            api: self.client_api(),
            model,
            prompt: &self.prompt,
            tools: &self.tools,
            format: self.format.as_ref(),
            stream: self.stream,
        };
        let Some(Value::Object(mut oddities)) = self.oddities.clone() else {
            return question.body();
        };
        let history = oddities.remove("messages").unwrap_or_default();
        let mut body = question.body_after(history.as_array().map_or(&[], Vec::as_slice));
        body["max_tokens"] = FEW_TOKENS.into();
        oddities
            .into_iter()
            .for_each(|(key, value)| body[key] = value);
        body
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
        let fault = (self.check)(&received.turn)
            .err()
            .map(|fault| if was_cut { CUT } else { fault });
        finding.detail = received
            .error
            .or(received.defect)
            .or(fault.map(str::to_owned));
        let prompted = report
            .log
            .notes
            .iter()
            .filter(|note| note.rule == PROMPTED_TOOLS.name);
        let rules = prompted
            .chain(&report.log.repairs)
            .map(|repair| repair.rule.to_string());
        finding.repairs = rules.collect::<IndexSet<_>>().into_iter().collect();
        let needed_help = !finding.repairs.is_empty() || report.outcome == Outcome::Repaired;
        finding.support = match (&finding.detail, needed_help) {
            (Some(_), _) => Support::No,
            (None, false) => Support::Yes,
            (None, true) => Support::Repaired,
        };
        finding.seconds = Some((seconds * 100.0).round() / 100.0);
        finding.prompt_tokens = report
            .attempts
            .iter()
            .find_map(|attempt| Some(attempt.usage?.input));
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

fn keeps_pattern(turn: &Transcript) -> Result<(), &'static str> {
    require(first_arguments(turn)?["regex"] == PATTERN, ALTERED)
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
