//! `corrigo repair`: the core as a filter.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail, ensure};
use serde::Serialize;

use super::Status;
use super::flags::{Flags, STAGES};
use super::show::shortened;
use super::terminal::{self, safe};
use crate::basics::Api;
use crate::case::Toolbox;
use crate::catalog;
use crate::json::{Object, Raw, array};
use crate::library::{Error, JsonRepair};
use crate::mend::answer::{Context, Pipeline};
use crate::record::{Log, Outcome};
use crate::relay::{Answer, Relay, play};
use crate::settings::Settings;
use crate::turn::{Events, Format, Request, Transcript};
use crate::wire::protocol;

const MOST_INPUT: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The file to repair, in place of stdin
    file: Option<PathBuf>,
    /// The declared tools: a list in the form of any API or of MCP, a request, or an object of
    /// tools by name
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// The JSON Schema that the JSON must fit, alone or in a `response_format` or a tool
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// The input is the arguments of this tool
    #[arg(
        long,
        value_name = "NAME",
        requires = "tools",
        conflicts_with = "schema"
    )]
    tool: Option<String>,
    /// What the input is [default: told from its start and the other flags]
    #[arg(long = "as", value_name = "KIND")]
    kind: Option<Kind>,
    /// The model ended the text itself, so a missing outer brace may be added
    #[arg(long)]
    complete: bool,
    /// The model that wrote it, for the few think dialects that need its name
    #[arg(long, default_value = "", hide_default_value = true)]
    model: String,
    /// Print one object with the output, the repairs and their edits, and the refusals
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags<STAGES>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// JSON, perhaps with prose around it
    Json,
    /// A model's text. Once repaired, it is printed as an object of reasoning, content and calls
    Text,
    /// A recorded stream of any of the four APIs
    Stream,
}

#[derive(Default, Serialize)]
struct Filtered {
    /// `None` where nothing may be used.
    output: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: Option<Transcript>,
    #[serde(flatten)]
    log: Log,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// A flag that could change the result.
    #[serde(skip)]
    hint: Option<&'static str>,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let settings = Settings {
        attempts: 1,
        ..args.flags.values()?.settings()
    };
    let request = args.request()?;
    let given = read_input(args.file.as_deref())?;
    let input = given.strip_prefix('\u{feff}').unwrap_or(&given);
    ensure!(
        !input.trim().is_empty() || args.tool.is_some(),
        "the input is empty: pipe in the text, or name its file"
    );
    let filtered = match args.kind.unwrap_or_else(|| Kind::of(input, &request)) {
        Kind::Json => filter_json(input, &request, settings, args.complete)?,
        Kind::Text => match filter_text(input, &request, &settings, args.complete)? {
            // Tools do not make a call out of bare arguments.
            text if args.kind.is_none()
                && text.log == Log::default()
                && input.trim_start().starts_with('{') =>
            {
                filter_json(input, &request, settings, args.complete)?
            }
            text => text,
        },
        Kind::Stream => filter_stream(&given, request, settings),
    };
    let Filtered {
        output,
        log,
        error,
        hint,
        ..
    } = &filtered;
    let outcome = match error {
        _ if !log.refusals.is_empty() => Outcome::Refused,
        Some(_) => Outcome::Error,
        None if log.repairs.is_empty() => Outcome::Clean,
        None => Outcome::Repaired,
    };
    let mut out = std::io::stdout().lock();
    if args.json {
        let fields = serde_json::to_string(&filtered)?;
        terminal::print_json(
            Object::from_members(Raw::new(&fields), &[]).with_text("outcome", outcome.into()),
        )?;
    } else {
        out.write_all(output.as_deref().unwrap_or_default().as_bytes())?;
        out.flush()?;
    }
    for refusal in &log.refusals {
        let about =
            catalog::find(refusal.stage, &refusal.reason).map_or("", |reason| reason.0.about);
        terminal::say(format_args!(
            "refused: {}\n  {about}",
            safe(&refusal.to_string())
        ));
        refusal
            .evidence
            .after
            .iter()
            .for_each(|reading| terminal::say(format_args!("  ? {}", shortened(reading))));
    }
    error.iter().for_each(terminal::error);
    hint.iter().for_each(terminal::warning);
    Ok(Status::of(matches!(
        outcome,
        Outcome::Clean | Outcome::Repaired
    )))
}

impl Args {
    /// The request that the input would have answered.
    fn request(&self) -> anyhow::Result<Request> {
        let toolbox = self
            .tools
            .as_deref()
            .map(read_tools)
            .transpose()?
            .unwrap_or_default();
        let body = Object::new()
            .with_text("model", &self.model)
            .with("stream", true)
            .with("tools", array(toolbox.all()));
        let mut request = protocol(Api::Chat).read(body.to_string().into());
        if self.tool.is_none() {
            warn_of_unusable_schemas(&request);
        }
        let schema = match (&self.tool, &self.schema) {
            (Some(name), _) => {
                let tool = request
                    .tools
                    .get(name)
                    .with_context(|| format!("the tools file has no tool {name:?}"))?;
                Some(tool.parameters().unwrap_or("{}").to_owned())
            }
            (None, file) => file.as_deref().map(read_schema).transpose()?,
        };
        request.format = schema.map(|schema| Format {
            schema: Some(schema),
            ..Format::default()
        });
        Ok(request)
    }
}

/// Calls to such a tool pass unchecked, as in the proxy, which would look like a sound result.
fn warn_of_unusable_schemas(request: &Request) {
    for tool in request.tools.iter() {
        if tool.parameters().is_some() && tool.schema().is_none() {
            terminal::warning(format_args!(
                "calls to {:?} are neither checked nor coerced, because {}",
                tool.name,
                Error::Schema
            ));
        }
    }
}

pub(super) fn read_tools(file: &Path) -> anyhow::Result<Toolbox> {
    Toolbox::parse(&read_input(Some(file))?)
        .map_err(|error| anyhow!("cannot use the tools in {}: {error}", file.display()))
}

fn read_schema(file: &Path) -> anyhow::Result<String> {
    let text = read_input(Some(file))?;
    let schema = Raw::parse(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{} is not JSON", file.display()))?;
    // Read as a schema, a `response_format` or a tool would admit anything.
    let holder = schema
        .fields(["json_schema", "function"])
        .into_iter()
        .find(|held| held.is_object())
        .unwrap_or(schema);
    let held = holder.fields(["schema", "parameters", "input_schema", "inputSchema"]);
    let schema = held
        .into_iter()
        .find(|held| held.is_object())
        .unwrap_or(schema)
        .source();
    JsonRepair::new()
        .schema(schema)
        .with_context(|| format!("cannot use {}", file.display()))?;
    Ok(schema.to_owned())
}

pub(super) fn read_input(file: Option<&Path>) -> anyhow::Result<String> {
    let file = file.filter(|file| *file != Path::new("-"));
    let name = file.map_or("stdin".into(), Path::to_string_lossy);
    let source: Box<dyn Read> = match file {
        Some(file) => {
            Box::new(std::fs::File::open(file).with_context(|| format!("cannot open {name}"))?)
        }
        None => Box::new(std::io::stdin()),
    };
    let text = std::io::read_to_string(source.take(MOST_INPUT + 1))
        .with_context(|| format!("cannot read {name} as UTF-8"))?;
    ensure!(
        text.len() as u64 <= MOST_INPUT,
        "{name} is larger than {} MB",
        MOST_INPUT >> 20
    );
    Ok(text)
}

impl Kind {
    fn of(input: &str, request: &Request) -> Self {
        let start = input.trim_start();
        let is_event = |line: &str| {
            line.strip_prefix("data:")
                .is_some_and(|data| data.trim_start().starts_with('{'))
        };
        let opens_stream = ["data:", "event:", "id:", "retry:", ":"]
            .iter()
            .any(|field| start.starts_with(field));
        // `<tool_call>{…}` and `◁think▷` are markup, even with a brace in them.
        let has_json = start.starts_with(['[', '"'])
            || (start.contains('{') && !start.starts_with(['<', '◁']));
        match &request.format {
            _ if opens_stream && start.split(['\n', '\r']).any(is_event) => Self::Stream,
            _ if is_ollama_stream(start) => Self::Stream,
            Some(_) => Self::Json,
            None if request.tools.is_empty() && has_json && !start.starts_with("[THINK]") => {
                Self::Json
            }
            None => Self::Text,
        }
    }
}

fn filter_json(
    input: &str,
    request: &Request,
    settings: Settings,
    is_complete: bool,
) -> anyhow::Result<Filtered> {
    let mut repair = JsonRepair::new().settings(settings).complete(is_complete);
    if let Some(schema) = request.format_schema() {
        repair = repair.schema(schema)?;
    }
    let mut filtered = Filtered::default();
    match repair.repair(input) {
        Ok(mended) => (filtered.output, filtered.log.repairs) = (Some(mended.text), mended.repairs),
        Err(Error::Refused(refusal)) => {
            filtered.log.refusals.push(*refusal);
            filtered.hint = (!is_complete && repair.complete(true).repair(input).is_ok())
                .then_some(
                    "if the model ended this text itself and nothing was cut off, pass --complete",
                );
        }
        Err(error @ Error::NotJson(_)) => filtered.error = Some(error.to_string()),
        Err(error @ Error::Schema) => bail!(error),
    }
    Ok(filtered)
}

fn filter_text(
    input: &str,
    request: &Request,
    settings: &Settings,
    is_complete: bool,
) -> anyhow::Result<Filtered> {
    let (mut log, mut events) = (Log::default(), Events::default());
    let context = &mut Context {
        request,
        settings,
        log: &mut log,
    };
    let calls = Pipeline::read_whole(input, is_complete, context, &mut events);
    let mut turn = Transcript::default().with(&events);
    turn.tool_calls = calls;
    let hint = (request.tools.is_empty() && turn.content.contains(['<', '{'])).then_some(
        "a call in this text is converted only if its tool is declared: pass --tools FILE",
    );
    let output = if log.repairs.is_empty() {
        input.to_owned()
    } else {
        serde_json::to_string(&turn)? + "\n"
    };
    Ok(Filtered {
        output: Some(output),
        turn: Some(turn),
        log,
        error: None,
        hint,
    })
}

/// Whether `input` starts with a line such as `{"message": {"role": …}, "done": false}`.
fn is_ollama_stream(input: &str) -> bool {
    let first = input
        .trim_start()
        .lines()
        .next()
        .and_then(Raw::parse_object);
    first.is_some_and(|line| {
        line.get("done").source() == "false"
            && line.get("message").get("role").text() == "assistant"
    })
}

fn filter_stream(input: &str, request: Request, settings: Settings) -> Filtered {
    let kinds = input
        .split(['\n', '\r'])
        .filter_map(|line| Some(Raw::new(line.strip_prefix("data:")?).get("type").text()));
    let api = match kinds.into_iter().find(|kind| kind != "ping").as_deref() {
        Some(kind) if kind.starts_with("response.") => Api::Responses,
        Some(kind) if kind.starts_with("message_") => Api::Messages,
        _ if is_ollama_stream(input) => Api::Ollama,
        _ => Api::Chat,
    };
    // The client speaks the API of the stream, or the turn would be bridged.
    let Request { body, history, .. } = protocol(api).read(request.body.clone());
    let relay = Relay::new(
        Request {
            body,
            history,
            ..request
        },
        Arc::new(settings),
        xxhash_rust::xxh3::xxh3_64(input.as_bytes()),
    );
    let played = play(relay, &[Answer::new(api, input.into())], || usize::MAX);
    Filtered {
        output: Some(String::from_utf8_lossy(&played.output).into_owned()),
        turn: Some(played.finished.trace.received),
        log: played.finished.report.log,
        error: played.finished.fault.map(|fault| fault.message),
        hint: None,
    }
}
