//! The settings that the core reads, already resolved for one turn.

mod policy;

use std::sync::Arc;

pub use policy::{Condition, Policy, PolicyRule, ToolPattern};
use serde_json::{Map, Value};
use strum::{Display, EnumIter, EnumString};

use core::time::Duration;

use crate::record::{Rule, Stage};

/// What a stage does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Mode {
    /// Repair and record.
    On,
    /// Do nothing.
    Off,
    /// Record what would be repaired, and change nothing.
    Observe,
}

/// How tools reach the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum ToolMode {
    /// In the request's `tools`, or in the prompt if the server rejects those.
    Auto,
    /// Always in `tools`.
    Native,
    /// Always in the prompt.
    Prompt,
}

/// How a model whose tools are in the prompt is asked to write a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum ToolFormat {
    /// JSON inside `<tool_call>`, which can follow prose.
    Hermes,
    /// Bare JSON, as the whole answer.
    Json,
    /// Tags with raw values, which need no escapes.
    Xml,
}

/// What becomes of a request that is too long for the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum OverflowMode {
    /// The client is told, and can compact.
    Report,
    /// It is sent again without its oldest results.
    Shake,
}

/// How one turn is repaired. The default has every repair on.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Repair of JSON that does not parse.
    pub json: Mode,
    /// Coercion of arguments to the tool's schema.
    pub coerce: Mode,
    /// Extraction of calls written as text.
    pub leak: Mode,
    /// Moving think markup to the reasoning field.
    pub think: Mode,
    /// Cutting loops.
    pub loops: Mode,
    /// Re-asking when the same call comes turn after turn.
    pub repeats: Mode,
    /// Re-asking when a call was announced and never made.
    pub unfinished: Mode,
    /// Mending a request that a server rejects, and recovering a call that it swallows.
    pub request: Mode,
    /// How tools reach the model.
    pub tool_mode: ToolMode,
    /// How calls are asked for when the tools are in the prompt.
    pub tool_format: ToolFormat,
    /// Ask llama-server again where its grammar bent a value.
    pub unbend: bool,
    /// How long a call is held before it starts to stream, if it ever does.
    pub call_hold: Option<Duration>,
    /// Single rules that are off.
    pub rules_off: Vec<Rule>,
    /// Requests to providers that one turn may make, the first included.
    pub attempts: usize,
    /// Multiplies every limit of the loop detector.
    pub loop_tolerance: f64,
    /// Bytes of one tool result that go to the provider, if there is a budget.
    pub tool_result_budget: Option<usize>,
    /// Offer the tool `read_result`.
    pub read_back: bool,
    /// Offer the tool `report_problem`.
    pub feedback: bool,
    /// The tools that are declared to the model, if the others are left to discovery.
    pub tools_keep: Vec<ToolPattern>,
    /// What becomes of a request that is too long.
    pub overflow: OverflowMode,
    /// Which calls the client may get.
    pub policy: Policy,
    /// The turns that the model may take after one message of the user.
    pub max_steps: Option<usize>,
    /// Bytes in one event of a stream, or in one unstreamed reply.
    pub max_event: usize,
    /// Bytes of text or arguments that may be held back.
    pub max_held: usize,
    /// Keep the raw request, answers and reply of the turn.
    pub capture: bool,
    /// The model's window in tokens at the current attempt's upstream, if the user gave it.
    pub context: Option<u64>,
    /// The most tokens that the model may write at that upstream.
    pub max_output: Option<u64>,
    /// The edits of a request to that upstream: the upstream's own, then the model's.
    pub body: Arc<[BodyEdit]>,
}

/// Members of a request's body that the user has configured. They apply in the order given here.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BodyEdit {
    /// The members to leave out, each a key or two keys with a dot between them.
    pub drop: Vec<String>,
    /// Values for members that the request lacks.
    pub default: Map<String, Value>,
    /// Values in place of the request's own. Objects merge, and arrays replace.
    pub set: Map<String, Value>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            json: Mode::On,
            coerce: Mode::On,
            leak: Mode::On,
            think: Mode::On,
            loops: Mode::On,
            repeats: Mode::Observe,
            unfinished: Mode::On,
            request: Mode::On,
            tool_mode: ToolMode::Auto,
            tool_format: ToolFormat::Hermes,
            unbend: false,
            call_hold: Some(Duration::from_secs(10)),
            rules_off: Vec::new(),
            attempts: 3,
            loop_tolerance: 1.0,
            tool_result_budget: None,
            read_back: false,
            feedback: false,
            tools_keep: Vec::new(),
            overflow: OverflowMode::Report,
            policy: Policy::default(),
            max_steps: None,
            max_event: 16 << 20,
            max_held: 16 << 20,
            capture: false,
            context: None,
            max_output: None,
            body: Arc::default(),
        }
    }
}

impl Settings {
    /// The mode of `stage`. The policy and wire repairs are always on.
    pub fn mode(&self, stage: Stage) -> Mode {
        match stage {
            Stage::Json => self.json,
            Stage::Coerce => self.coerce,
            Stage::Leak => self.leak,
            Stage::Think => self.think,
            Stage::Loops => self.loops,
            Stage::Repeats => self.repeats,
            Stage::Unfinished => self.unfinished,
            Stage::Request => self.request,
            Stage::Policy | Stage::Wire => Mode::On,
        }
    }

    /// Whether `stage` may change the turn.
    pub fn is_on(&self, stage: Stage) -> bool {
        self.mode(stage) == Mode::On
    }

    /// Whether `rule` may change the turn.
    pub fn allows(&self, rule: Rule) -> bool {
        self.is_on(rule.stage) && !self.rules_off.contains(&rule)
    }

    /// Whether `tools_keep` names the tool `name`.
    pub fn keeps_tool(&self, name: &str) -> bool {
        self.tools_keep.iter().any(|pattern| pattern.matches(name))
    }

    /// These settings with each observing repair stage on, if there is one. The relay runs a second
    /// pipeline under them and keeps only its findings, so no stage needs to know of `observe`.
    pub fn rehearsal(&self) -> Option<Self> {
        let modes = [self.json, self.coerce, self.leak, self.think];
        let [json, coerce, leak, think] = modes.map(|mode| {
            if mode == Mode::Observe {
                Mode::On
            } else {
                mode
            }
        });
        modes.contains(&Mode::Observe).then(|| Self {
            json,
            coerce,
            leak,
            think,
            ..self.clone()
        })
    }
}
