//! Every row of the benchmark.

use anyhow::{Result, ensure};

use crate::text::Kind;
use crate::workload::{Api, Call, Defect, Feature, Link, Style, Workload};

/// What a row measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    CpuPerRequest,
    CpuPerChunk,
    /// CPU for a chunk of a paced stream, which counts only if the proxy kept up.
    PacedCpu,
    Memory,
    /// How late paced tokens come, perhaps while another client plays a heavy workload again and
    /// again.
    Latency(Option<Workload>),
    StartUp,
    /// CPU of `corrigo repair` on the workload's arguments.
    Filter,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub name: String,
    pub workload: Workload,
    pub measure: Measure,
    /// The clean Chat Completions row that its cost for a byte is compared with.
    pub like: Option<&'static str>,
    /// The peers run it too.
    pub is_basic: bool,
    /// The load has one core, and the proxy the others.
    pub has_own_cores: bool,
}

impl Row {
    fn new(name: impl Into<String>, workload: Workload, measure: Measure) -> Self {
        Self {
            name: name.into(),
            workload,
            measure,
            like: None,
            is_basic: false,
            has_own_cores: false,
        }
    }

    /// Whether its open streams share connections to the provider, which nginx cannot do.
    pub fn is_multiplexed(&self) -> bool {
        self.measure == Measure::Memory && self.workload.link == Link::Http2
    }

    /// The name of the same row at a tenth of the size.
    pub fn tenth(&self) -> String {
        format!("{}-tenth", self.name)
    }
}

/// The rows that `names` ask for, in the order of [`all`].
pub fn select(names: &[String]) -> Result<Vec<Row>> {
    let is_named = |row: &Row, name: &str| match name {
        "all" => true,
        "basic" => row.is_basic,
        _ => wildmatch::WildMatch::new(name).matches(&row.name),
    };
    let mut rows = all();
    for name in names {
        ensure!(
            rows.iter().any(|row| is_named(row, name)),
            "no row is called {name}; --list shows them all"
        );
    }
    rows.retain(|row| names.iter().any(|name| is_named(row, name)));
    Ok(rows)
}

pub fn named(name: &str) -> Option<Row> {
    all().into_iter().find(|row| row.name == name)
}

pub fn all() -> Vec<Row> {
    let basic = [
        Row::new("small", Workload::SMALL, Measure::CpuPerRequest),
        Row::new("agent", Workload::AGENT, Measure::CpuPerRequest),
        Row::new("burst", Workload::BURST, Measure::CpuPerChunk),
        Row::new("paced", Workload::PACED, Measure::PacedCpu),
        Row::new("idle", Workload::IDLE, Measure::Memory),
    ];
    let mut rows = Vec::from(basic.map(|row| Row {
        is_basic: true,
        ..row
    }));
    rows.extend([variations(), features(), repairs(), large(), others()].concat());
    rows
}

/// A row that is the basic row `like` but for its workload.
fn beside(like: &'static str, name: &str, workload: Workload) -> Row {
    let measure = if like == "burst" {
        Measure::CpuPerChunk
    } else {
        Measure::CpuPerRequest
    };
    Row {
        like: Some(like),
        ..Row::new(name, workload, measure)
    }
}

fn variations() -> Vec<Row> {
    let burst = Workload::BURST;
    let mut rows = vec![
        beside(
            "burst",
            "llama.cpp",
            Workload {
                style: Style::LlamaCpp,
                ..burst
            },
        ),
        beside(
            "burst",
            "vllm",
            Workload {
                style: Style::Vllm,
                ..burst
            },
        ),
        beside(
            "burst",
            "openai",
            Workload {
                style: Style::OpenAi,
                ..burst
            },
        ),
        beside(
            "burst",
            "cjk",
            Workload {
                text: Kind::Cjk,
                ..burst
            },
        ),
        beside(
            "burst",
            "code",
            Workload {
                text: Kind::Code,
                ..burst
            },
        ),
    ];
    for (route, api, style, link) in [
        ("responses", Api::Responses, Style::Responses, Link::Plain),
        ("messages", Api::Messages, Style::Messages, Link::Plain),
        (
            "bridge-responses",
            Api::Responses,
            Style::Plain,
            Link::Plain,
        ),
        ("bridge-messages", Api::Messages, Style::Plain, Link::Plain),
        ("ollama", Api::Ollama, Style::Ollama, Link::Plain),
        ("bridge-ollama", Api::Ollama, Style::Plain, Link::Plain),
        ("chat-on-ollama", Api::Chat, Style::Ollama, Link::Plain),
        (
            "responses-on-ollama",
            Api::Responses,
            Style::Ollama,
            Link::Plain,
        ),
        (
            "messages-on-ollama",
            Api::Messages,
            Style::Ollama,
            Link::Plain,
        ),
        ("tls", Api::Chat, Style::Plain, Link::Tls),
        ("http2", Api::Chat, Style::Plain, Link::Http2),
    ] {
        for (like, base) in [
            ("small", Workload::SMALL),
            ("agent", Workload::AGENT),
            ("burst", burst),
        ] {
            rows.push(beside(
                like,
                &format!("{route}-{like}"),
                Workload {
                    api,
                    style,
                    link,
                    ..base.thinned(2)
                },
            ));
        }
    }
    rows
}

/// An agent's turn with each feature, natively and over a bridge.
fn features() -> Vec<Row> {
    let mut rows = Vec::new();
    for (name, feature, defect) in [
        ("gateway", Feature::Gateway, None),
        ("mended", Feature::MendedIds, None),
        // A model with prompted tools writes its calls as text.
        ("prompted", Feature::PromptedTools, Some(Defect::Leak)),
        ("policy", Feature::Policy, None),
        ("own-tools", Feature::OwnTools, None),
        ("discovery", Feature::Discovery, None),
    ] {
        let agent = Workload {
            feature: Some(feature),
            defect,
            ..Workload::AGENT
        };
        rows.push(beside("agent", &format!("{name}-agent"), agent));
        if feature != Feature::Gateway {
            let bridged = Workload {
                api: Api::Messages,
                ..agent.thinned(2)
            };
            rows.push(beside("agent", &format!("{name}-bridge-agent"), bridged));
        }
    }
    rows
}

/// Turns that all need a repair, and so a record in the journal each.
fn repairs() -> Vec<Row> {
    let small = Workload {
        tokens: 64,
        call: Workload::AGENT.call,
        ..Workload::SMALL.thinned(3)
    };
    let mut rows = vec![beside("small", "call", small)];
    for (name, defect) in [
        ("json", Defect::Json),
        ("type", Defect::Type),
        ("leak", Defect::Leak),
        ("think", Defect::Think),
    ] {
        let defect = Some(defect);
        rows.push(beside(
            "call",
            &format!("repair-{name}-small"),
            Workload { defect, ..small },
        ));
        rows.push(beside(
            "agent",
            &format!("repair-{name}-agent"),
            Workload {
                defect,
                ..Workload::AGENT.thinned(2)
            },
        ));
    }
    rows
}

/// Large inputs, each also at a tenth of its size. Nothing else in them is large, so the two show
/// how the cost grows.
fn large() -> Vec<Row> {
    let mut rows = Vec::new();
    for (suffix, tenths) in [("-tenth", 1), ("", 10)] {
        let base = Workload {
            history: 0,
            tools: 1,
            at_once: 2,
            ..Workload::AGENT
        };
        let argument = Workload {
            call: Some(Call {
                bytes: tenths * 100_000,
                pieces: tenths * 12_500,
            }),
            ..base
        };
        for (name, like, workload, requests) in [
            (
                "history",
                "agent",
                Workload {
                    history: tenths * 200_000,
                    ..base
                },
                1_500,
            ),
            (
                "tools",
                "agent",
                Workload {
                    tools: tenths * 20,
                    ..base
                },
                3_000,
            ),
            (
                "fresh-schemas",
                "agent",
                Workload {
                    tools: tenths * 20,
                    fresh_schemas: true,
                    ..base
                },
                3_000,
            ),
            // As many at both sizes, since the first few of a run pay for fresh memory.
            (
                "image",
                "agent",
                Workload {
                    image: tenths * 2_000_000,
                    ..base
                },
                60 * tenths,
            ),
            ("argument", "burst", argument, 80),
            (
                "broken-argument",
                "burst",
                Workload {
                    defect: Some(Defect::Json),
                    ..argument
                },
                80,
            ),
        ] {
            let row = beside(
                like,
                &format!("{name}{suffix}"),
                Workload {
                    requests: requests / tenths,
                    ..workload
                },
            );
            rows.push(Row {
                measure: Measure::CpuPerRequest,
                ..row
            });
        }
    }
    rows
}

fn others() -> Vec<Row> {
    let broken = |bytes| Workload {
        call: Some(Call { bytes, pieces: 250 }),
        defect: Some(Defect::Json),
        requests: 1,
        ..Workload::AGENT
    };
    let open = Workload {
        at_once: 10_000,
        requests: 10_000,
        ..Workload::IDLE
    };
    let (alone, beside_repair) = (
        Measure::Latency(None),
        Measure::Latency(Some(broken(1_000_000))),
    );
    vec![
        Row {
            has_own_cores: true,
            ..Row::new("latency", Workload::PACED, alone)
        },
        Row {
            has_own_cores: true,
            ..Row::new("latency-beside-repair", Workload::PACED, beside_repair)
        },
        Row::new("shared-latency", Workload::PACED, alone),
        Row::new(
            "shared-latency-beside-repair",
            Workload::PACED,
            beside_repair,
        ),
        Row::new("open-streams", open, Measure::Memory),
        Row::new(
            "open-streams-http2",
            Workload {
                link: Link::Http2,
                ..open
            },
            Measure::Memory,
        ),
        Row::new(
            "start-up",
            Workload::SMALL.thinned(usize::MAX),
            Measure::StartUp,
        ),
        Row::new("filter-small", broken(200), Measure::Filter),
        Row::new("filter-large-tenth", broken(1_000_000), Measure::Filter),
        Row::new("filter-large", broken(10_000_000), Measure::Filter),
    ]
}
