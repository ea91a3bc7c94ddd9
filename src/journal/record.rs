//! What the journal keeps of one turn.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{TurnId, Words};
use crate::record::{Evidence, Report, Site, Stage};
use crate::relay::{Capture, Trace};
use crate::turn::Call;

/// What stands for the names past a limit on how many are told apart.
pub(crate) const OTHER: &str = "other";
/// What stands for the model of a request that names none.
pub(crate) const NO_MODEL: &str = "(no model)";
const LONGEST_NAME: usize = 128;

/// Arguments in which harnesses ask the model why it makes a call.
const INTENT_KEYS: [&str; 6] = [
    "intent",
    "justification",
    "explanation",
    "reason",
    "rationale",
    "description",
];

/// Clients choose the names of models, tools and parameters, so only the start of a long one is
/// kept.
pub(crate) fn clip(name: &str) -> &str {
    &name[..name.floor_char_boundary(LONGEST_NAME)]
}

/// Of a model that is named by a long path, the end is kept: only that tells `…/Q4_K_M.gguf` from
/// `…/Q8_0.gguf`.
pub(crate) fn clip_model(name: &str) -> &str {
    if name.len() > LONGEST_NAME && name.contains(['/', '\\']) {
        return &name[name.ceil_char_boundary(name.len() - LONGEST_NAME)..];
    }
    clip(name)
}

/// One turn. The record's JSON holds nothing of a prompt, an answer or an argument's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The value of the reply's `x-corrigo-id`.
    pub id: TurnId,
    /// When the turn began.
    pub time: Timestamp,
    /// Who asked.
    #[serde(flatten)]
    pub caller: Caller,
    /// What happened.
    #[serde(flatten)]
    pub report: Report,
}

/// Who asked for a turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// The client's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// The key that the turns of one conversation share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The request's `x-request-id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
}

impl Caller {
    /// Each field under the name of its column.
    pub(super) fn columns(&self) -> [(&'static str, Option<&str>); 3] {
        [
            ("client", &self.client),
            ("session", &self.session),
            ("request_id", &self.request_id),
        ]
        .map(|(column, value)| (column, value.as_deref().map(clip)))
    }
}

impl Record {
    /// The record of `report`, with its names cut to length.
    pub fn new(id: TurnId, mut report: Report) -> Self {
        let log = &mut report.log;
        let sites = log
            .repairs
            .iter_mut()
            .chain(&mut log.notes)
            .map(|repair| &mut repair.site);
        let sites = sites
            .chain(log.refusals.iter_mut().map(|refusal| &mut refusal.site))
            .chain(report.own_calls.iter_mut().map(|call| &mut call.site))
            .chain(&mut report.calls);
        let names = sites.flat_map(|site| site.tool.iter_mut().chain(&mut site.parameter));
        for name in names.filter(|name| name.len() > LONGEST_NAME) {
            *name = clip(name).to_owned();
        }
        if report.model.len() > LONGEST_NAME {
            report.model = clip_model(&report.model).to_owned();
        }
        Self {
            id,
            time: id.time(),
            caller: Caller::default(),
            report,
        }
    }

    /// A copy that does not keep the model's words in memory.
    pub fn without_evidence(&self) -> Self {
        let mut record = self.clone();
        record
            .report
            .log
            .evidence_mut()
            .for_each(|evidence| *evidence = Evidence::default());
        record
    }

    /// The stage and name of each denial, rule, reason, loop and note, once.
    pub fn rules(&self) -> Vec<(Stage, &str)> {
        let fired = self.report.fired().map(|fired| (fired.stage, fired.rule));
        let denials = (self.report.denials.iter()).map(|denial| (Stage::Policy, &*denial.rule));
        distinct(denials.chain(fired))
    }

    /// Each tool that a finding is about or that was called, corrigo's own included, once.
    pub fn tools(&self) -> Vec<&str> {
        let log = &self.report.log;
        let sites = log
            .repairs
            .iter()
            .chain(&log.notes)
            .map(|repair| &repair.site);
        let sites = sites
            .chain(log.refusals.iter().map(|refusal| &refusal.site))
            .chain(&self.report.calls);
        let denied = self.report.denials.iter().map(|denial| &denial.tool);
        let tools = sites.map(|site| &site.tool).chain(denied);
        let own = self.report.own_calls.iter();
        let own = own.flat_map(|call| [Some(call.name.name()), call.site.tool.as_deref()]);
        distinct(tools.map(Option::as_deref).chain(own).flatten())
    }
}

fn distinct<T: std::hash::Hash + Eq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items
        .collect::<indexmap::IndexSet<T>>()
        .into_iter()
        .collect()
}

/// The words of a captured turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payload {
    /// The request, each raw answer, and the reply.
    pub capture: Capture,
    /// What each call that the client received was for.
    pub intents: Vec<Intent>,
    /// What corrigo made of the turn. A capture of format 1 lacks this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub words: Option<Words>,
}

/// Why a call was made, in the model's words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    /// The tool and the version of its schema.
    #[serde(flatten)]
    pub site: Site,
    /// An argument such as `intent` or `description`; failing that, the last paragraph before the
    /// calls.
    pub intent: Option<String>,
}

impl Payload {
    /// Takes the capture out of `trace`, if it has one.
    pub fn take(trace: &mut Trace, report: &Report) -> Option<Self> {
        let capture = trace.capture.take()?;
        let turn = &trace.received;
        let paragraphs =
            [&turn.content, &turn.reasoning].map(|text| text.trim().rsplit("\n\n").next());
        let lead_in = paragraphs
            .into_iter()
            .flatten()
            .find(|paragraph| !paragraph.is_empty());
        let intents = turn.tool_calls.iter().filter_map(|call| {
            let site = trace.request.tools.get(&call.name)?.site();
            Some(Intent {
                site,
                intent: stated_intent(call).or_else(|| lead_in.map(str::to_owned)),
            })
        });
        Some(Self {
            capture,
            intents: intents.collect(),
            words: Some(Words::of(trace, report)),
        })
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let answers: usize = self
            .capture
            .answers
            .iter()
            .map(|answer| answer.body.len())
            .sum();
        self.capture.request.len()
            + answers
            + self.capture.reply.len()
            + self.words.as_ref().map_or(0, Words::bytes)
    }
}

fn stated_intent(call: &Call) -> Option<String> {
    let arguments: serde_json::Value = serde_json::from_str(&call.arguments).ok()?;
    INTENT_KEYS
        .iter()
        .find_map(|key| arguments.get(key)?.as_str())
        .map(str::to_owned)
}
