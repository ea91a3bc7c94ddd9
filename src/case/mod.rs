//! Cases: what a provider sent, and what the client must receive. `corpus/README.md` gives the
//! format.

mod judge;
mod script;
mod toolbox;

use std::sync::Arc;

pub use judge::Received;
pub use script::{Form, pieces};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub use toolbox::{Toolbox, ToolsError};

use crate::basics::{Api, Channel};
use crate::json::{Object, Raw, array};
use crate::record::{End, Outcome, Report};
use crate::relay::{Answer, Played, Relay, Trace, play};
use crate::settings::Settings;
use crate::turn::{Call, ToolChoice, Transcript};
use crate::wire::protocol;

/// One line of a case file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// Unique, as `family/what-happens`.
    pub id: String,
    /// The defect, or why the turn must be left alone.
    #[serde(default)]
    pub about: String,
    /// The request's tools: names from a [`Toolbox`], or declarations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Box<RawValue>>,
    /// Fields that are merged into the Chat Completions request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Box<RawValue>>,
    /// What the provider sent.
    pub upstream: Upstream,
    /// What it sends to the attempts that follow. By default it repeats itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later: Vec<Upstream>,
    /// The one form in which the case holds, if it does not hold in both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<Only>,
    /// A turn, or one of the words `unchanged`, `refused`, `error` and `loop`.
    pub expect: Box<RawValue>,
}

/// A provider's turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    /// Its reasoning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// Its content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// Its calls, with their arguments as raw text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Call>,
    /// By default `tool_calls` if it has calls, else `stop`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<String>,
    /// In place of all those, the exact stream: an object is one `data:` event, and a string is raw
    /// bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frames: Option<Vec<Box<RawValue>>>,
    /// Where it loops.
    #[serde(default, rename = "loop", skip_serializing_if = "Option::is_none")]
    pub cycle: Option<Cycle>,
}

/// A loop in a provider's turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cycle {
    /// The channel.
    #[serde(rename = "in")]
    pub channel: Channel,
    /// The character at which it starts.
    pub starts: usize,
    /// Text that is appended again and again, with a counter in place of `{n}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<String>,
}

/// The form of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Only {
    /// Streamed.
    Stream,
    /// Unstreamed.
    Whole,
}

/// One form of a case, played.
pub struct Trial {
    /// The form's name.
    pub form: &'static str,
    /// What happened.
    pub played: Played,
    /// How the result differs from what the case expects, if it does.
    pub difference: Option<String>,
}

impl Case {
    /// The Chat Completions request of this case.
    pub fn chat_request(&self, toolbox: &Toolbox, stream: bool) -> Result<String, ToolsError> {
        let tools: Result<Vec<_>, _> = self
            .tools
            .iter()
            .map(|tool| toolbox.declaration(Raw::new(tool.get())))
            .collect();
        let wants_usage = stream && self.upstream.frames.is_none();
        let plain = Object::new()
            .with_text("model", "m")
            .with(
                "messages",
                r#"[{"role":"user","content":"Go on with the task."}]"#,
            )
            .with("stream", stream)
            .with_some(
                "stream_options",
                wants_usage.then_some(r#"{"include_usage":true}"#),
            )
            .with_some("tools", (!self.tools.is_empty()).then_some(array(tools?)))
            .to_string();
        Ok(Object::merged(
            Raw::new(&plain),
            self.request.as_ref().map_or("{}", |own| own.get()),
        )
        .finish())
    }

    /// Plays the case over Chat Completions in each of its forms.
    pub fn play(
        &self,
        toolbox: &Toolbox,
        settings: &Arc<Settings>,
    ) -> Result<Vec<Trial>, ToolsError> {
        let play_form = |form: Form| {
            let request = protocol(Api::Chat).read(self.chat_request(toolbox, form.stream)?.into());
            let relay = Relay::new(request, Arc::clone(settings), 1);
            let later = self.later.iter().map(|turn| {
                if form.stream {
                    turn.stream(|| 7)
                } else {
                    turn.whole().into()
                }
            });
            let answers: Vec<_> = [form.answer]
                .into_iter()
                .chain(later)
                .map(|body| Answer::new(Api::Chat, body))
                .collect();
            let played = play(relay, &answers, || form.read_size);
            let read = |bytes: &[u8]| Received::read(Api::Chat, bytes);
            let (got, original) = (read(&played.output), read(&answers[0].body));
            let difference = self
                .judge(
                    &got,
                    &original,
                    Api::Chat,
                    played.output == answers[0].body,
                    &played.finished.report,
                )
                .err();
            Ok(Trial {
                form: form.name,
                played,
                difference,
            })
        };
        self.forms().map(play_form).collect()
    }

    /// The first attempt of a real turn as a case, which expects what the client got. It leaves out
    /// the conversation.
    pub fn from_trace(trace: &Trace, report: &Report) -> Self {
        let raw = |json: String| {
            RawValue::from_string(json.replace(['\n', '\r'], " ")).unwrap_or_default()
        };
        let Transcript {
            reasoning,
            content,
            mut tool_calls,
        } = trace
            .attempts
            .first()
            .map(|attempt| attempt.sent.clone())
            .unwrap_or_default();
        tool_calls.iter_mut().for_each(|call| call.id.clear());
        let request = &trace.request;
        let tools = request
            .tools
            .iter()
            .filter(|tool| !tool.freeform)
            .map(|tool| {
                raw(Object::new()
                    .with_text("name", &tool.name)
                    .with("parameters", tool.parameters().unwrap_or("{}"))
                    .to_string())
            });
        let choice = match &request.choice {
            ToolChoice::Auto | ToolChoice::Among { .. } => None,
            ToolChoice::None => Some("\"none\"".to_owned()),
            ToolChoice::Required => Some("\"required\"".to_owned()),
            ToolChoice::Named(name) => {
                let function = Object::new().with_text("name", name);
                Some(
                    Object::new()
                        .with_text("type", "function")
                        .with("function", function)
                        .to_string(),
                )
            }
        };
        let format = request.format.as_ref().map(|format| match &format.schema {
            Some(schema) => {
                let schema = Object::new()
                    .with_text("name", "answer")
                    .with("schema", schema)
                    .with("strict", format.strict);
                Object::new()
                    .with_text("type", "json_schema")
                    .with("json_schema", schema)
            }
            None => Object::new().with_text("type", "json_object"),
        });
        let fields = Object::new()
            .with_text("model", &report.model)
            .with_some("tool_choice", choice);

        let first_end = report
            .attempts
            .first()
            .map_or(End::Complete, |attempt| attempt.end);
        let cycle = report
            .loops
            .first()
            .filter(|_| first_end == End::Loop)
            .map(|found| Cycle {
                channel: found.channel,
                starts: found.start,
                repeat: None,
            });
        let expect = match (first_end, report.outcome) {
            (End::Loop, _) => "\"loop\"".to_owned(),
            (End::Complete, Outcome::Repaired) => judge::expectation_of(&trace.received),
            (End::Complete, Outcome::Clean) | (End::Empty | End::Repeat | End::Unfinished, _) => {
                "\"unchanged\"".to_owned()
            }
            _ => "\"refused\"".to_owned(),
        };
        let was_cut = trace
            .attempts
            .first()
            .is_some_and(|attempt| attempt.was_cut);
        let found = report.log.repairs.iter().map(|repair| &*repair.rule);
        let found: Vec<_> = found
            .chain(report.log.refusals.iter().map(|refusal| &*refusal.reason))
            .collect();
        Self {
            id: format!(
                "reports/{}",
                found.first().copied().unwrap_or(first_end.into())
            ),
            about: format!("a turn of {} that was {}", report.model, report.outcome),
            tools: tools.collect(),
            request: Some(raw(fields.with_some("response_format", format).to_string())),
            upstream: Upstream {
                reasoning: Some(reasoning).filter(|text| !text.is_empty()),
                content: Some(content).filter(|text| !text.is_empty()),
                tool_calls,
                finish_reason: was_cut.then(|| "length".to_owned()),
                frames: None,
                cycle,
            },
            later: Vec::new(),
            only: Some(if request.stream {
                Only::Stream
            } else {
                Only::Whole
            }),
            expect: raw(expect),
        }
    }
}
