//! What the probes found, as JSON and for people.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use crate::basics::Api;
use crate::cli::local::{Model, Product};
use crate::cli::terminal::{ACCENT, BAD, DIM, GOOD, STRONG, WARN, hanging, safe};
use crate::config::Upstream;

#[derive(Serialize)]
pub struct Manifest {
    upstream: String,
    pub api: Api,
    pub model: Option<String>,
    #[serde(skip)]
    pub server: Product,
    /// What the server says of the model.
    pub declared: Model,
    /// The model replies, streams and calls tools, with repairs if need be.
    #[serde(rename = "usable")]
    pub is_usable: bool,
    /// Why no probe could run.
    pub problem: Option<Diagnosis>,
    pub probes: Vec<ProbeResult>,
    /// The rules that got a probe's request past the server.
    pub mends: Vec<String>,
    /// Settings of corrigo to use.
    pub settings: BTreeMap<&'static str, String>,
    /// What to do, in sentences.
    pub advice: Vec<String>,
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub cause: Cause,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Url,
    Key,
    Model,
    Provider,
}

/// The result of one probe.
#[derive(Serialize)]
pub struct ProbeResult {
    pub name: &'static str,
    pub api: Api,
    #[serde(rename = "supported")]
    pub support: Support,
    /// What went wrong.
    pub detail: Option<String>,
    pub repairs: Vec<String>,
    pub refusals: Vec<String>,
    pub looped: bool,
    pub seconds: Option<f64>,
    /// The server's count of its prompt.
    #[serde(skip)]
    pub prompt_tokens: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Support {
    Yes,
    /// Only through corrigo.
    Repaired,
    No,
}

impl Manifest {
    pub fn new(upstream: &Upstream, api: Api) -> Self {
        Self {
            upstream: upstream.url.to_string(),
            api,
            model: None,
            server: Product::Other,
            declared: Model::default(),
            is_usable: false,
            problem: None,
            probes: Vec::new(),
            mends: Vec::new(),
            settings: BTreeMap::new(),
            advice: Vec::new(),
        }
    }

    pub fn ended_by(self, problem: Diagnosis) -> Self {
        Self {
            problem: Some(problem),
            ..self
        }
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let model = self
            .declared
            .describe(self.model.as_deref().unwrap_or_default());
        let model = safe(&model);
        writeln!(
            out,
            "{STRONG}{model}{STRONG:#} at {ACCENT}{}{ACCENT:#}\n",
            self.upstream
        )?;
        for finding in &self.probes {
            let (style, support) = match finding.support {
                Support::Yes => (GOOD, "✓ yes"),
                Support::Repaired => (WARN, "✓ repaired"),
                Support::No => (BAD, "✗ no"),
            };
            let time = finding
                .seconds
                .map(|seconds| format!("{seconds:.1} s"))
                .unwrap_or_default();
            let notes = finding
                .detail
                .iter()
                .chain(&finding.repairs)
                .chain(&finding.refusals);
            let notes = notes.map(|note| safe(note)).collect::<Vec<_>>().join(", ");
            let lead = format!(
                "  {:16}{style}{support:12}{style:#}{DIM}{time:>7}{DIM:#}  ",
                finding.name
            );
            writeln!(out, "{}", hanging(&lead, &notes).trim_end())?;
        }
        writeln!(out, "\n{STRONG}What to do{STRONG:#}")?;
        self.advice
            .iter()
            .try_for_each(|advice| writeln!(out, "{}", hanging("  • ", &safe(advice))))
    }
}

impl ProbeResult {
    pub fn new(name: &'static str, api: Api) -> Self {
        Self {
            name,
            api,
            support: Support::No,
            detail: None,
            repairs: Vec::new(),
            refusals: Vec::new(),
            looped: false,
            seconds: None,
            prompt_tokens: None,
        }
    }
}
