//! Cases: what a provider sent, and what the client must receive. `corpus/README.md` gives the
//! format.

mod from_turn;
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
use crate::relay::{Answer, Played, Relay, play};
use crate::settings::Settings;
use crate::turn::Call;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Box<RawValue>>,
    /// What the provider sent.
    pub upstream: Upstream,
    /// What it sends to the attempts that follow. By default it repeats itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later: Vec<Upstream>,
    /// The one form in which the case holds, if it does not hold in both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<Only>,
    /// A turn, or one of the words `unchanged`, `refused`, `error` and `loop`.
    pub expect: Box<RawValue>,
}

/// A provider's turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    /// Its reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// Its content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// Its calls, with their arguments as raw text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Call>,
    /// By default `tool_calls` if it has calls, else `stop`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<String>,
    /// In place of all those, the exact stream: an object is one `data:` event, and a string is raw
    /// bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frames: Option<Vec<Box<RawValue>>>,
    /// The error status that those bytes come with. A later turn then comes from another upstream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Where it loops.
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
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
    #[serde(skip_serializing_if = "Option::is_none")]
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
        self.forms()
            .map(|form| self.play_form(form, toolbox, settings))
            .collect()
    }

    fn play_form(
        &self,
        form: Form,
        toolbox: &Toolbox,
        settings: &Arc<Settings>,
    ) -> Result<Trial, ToolsError> {
        let request = protocol(Api::Chat).read(self.chat_request(toolbox, form.stream)?.into());
        let relay = Relay::new(request, Arc::clone(settings), 1);
        let bodies = self.later.iter().map(|turn| turn.body(form.stream));
        let turns = [&self.upstream].into_iter().chain(&self.later);
        let answers = turns
            .zip([form.answer].into_iter().chain(bodies))
            .enumerate();
        let answers: Vec<_> = answers
            .map(|(number, (turn, body))| Answer {
                status: turn.status.unwrap_or(200),
                has_next: turn.status.is_some() && number < self.later.len(),
                ..Answer::new(Api::Chat, body)
            })
            .collect();
        let played = play(relay, &answers, || form.read_size);
        let read = |bytes: &[u8]| Received::read(Api::Chat, bytes);
        let (got, original) = (read(&played.output), read(&answers[0].body));
        let is_unchanged = played.output == answers[0].body;
        let verdict = self.judge(
            &got,
            &original,
            Api::Chat,
            is_unchanged,
            &played.finished.report,
        );
        Ok(Trial {
            form: form.name,
            played,
            difference: verdict.err(),
        })
    }
}
