//! The core for programs that bring their own transport.

use std::sync::Arc;

use crate::basics::{Api, Completion};
use crate::json::Raw;
use crate::mend::answer::Context;
use crate::mend::answer::format::JsonContent;
use crate::record::{Log, Refusal, Repair, Report, Site};
use crate::relay::{Next, Relay, Step, Target};
use crate::schema::{self, Schema, Verdict};
use crate::settings::Settings;
use crate::turn::{Events, Format, Request, Transcript};
use crate::wire::protocol;

/// Repairs JSON that a model wrote, with no schema.
///
/// Valid JSON comes back as it is. Text with two readings, or that may have been cut short, is
/// refused.
///
/// ```
/// let mended = corrigo::repair_json(r#"{"command": "echo "hi" now",}"#)?;
/// assert_eq!(mended.text, r#"{"command": "echo \"hi\" now"}"#);
///
/// assert!(corrigo::repair_json(r#"{"command": "rm -rf ./cache/"#).is_err());
/// # Ok::<(), corrigo::Error>(())
/// ```
pub fn repair_json(text: &str) -> Result<Mended, Error> {
    JsonRepair::new().repair(text)
}

/// Repairs JSON that a model wrote, and coerces it to a schema.
///
/// ```
/// let repair = corrigo::JsonRepair::new().schema(r#"{"properties": {"days": {"type": "integer"}}}"#)?;
/// assert_eq!(repair.repair(r#"{"days": "3"}"#)?.text, r#"{"days": 3}"#);
/// # Ok::<(), corrigo::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct JsonRepair {
    /// A request for this JSON as content.
    request: Request,
    schema: Option<Arc<Schema>>,
    settings: Settings,
    is_complete: bool,
}

/// Strict JSON, and the repairs that led to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mended {
    /// The JSON.
    pub text: String,
    /// None if the text was sound.
    pub repairs: Vec<Repair>,
}

/// Why there is no repair.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The schema cannot be used.
    #[error(
        "the schema does not compile: it is not JSON Schema, refers to another document, or is too large"
    )]
    Schema,
    /// Any repair would be a guess.
    #[error("refused: {0}")]
    Refused(Box<Refusal>),
    /// There is no JSON, or the rule that would mend it is off.
    #[error("not JSON: {0}")]
    NotJson(String),
}

impl JsonRepair {
    /// Every rule on, and no schema.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes results fit the JSON Schema `source`. Nothing that it refers to is fetched.
    pub fn schema(mut self, source: &str) -> Result<Self, Error> {
        self.schema = Some(Schema::compile(source).ok_or(Error::Schema)?);
        self.request.format = Some(Format {
            schema: Some(source.to_owned()),
            ..Format::default()
        });
        Ok(self)
    }

    /// Says whether the model is known to have ended the text itself. Only then is a missing outer
    /// brace added.
    #[must_use]
    pub fn complete(self, is_complete: bool) -> Self {
        Self {
            is_complete,
            ..self
        }
    }

    /// Turns stages or single rules off.
    #[must_use]
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// The one reading of `text`, which may have prose around it.
    pub fn repair(&self, text: &str) -> Result<Mended, Error> {
        let completion = if self.is_complete {
            Completion::Proven
        } else {
            Completion::Unproven
        };
        let mut log = Log::default();
        let as_arguments = self.schema.as_deref().map(|schema| {
            schema::mend(
                text,
                Some(schema),
                completion,
                &self.settings,
                &Site::default(),
                &mut log,
            )
        });
        let mended = match as_arguments {
            Some(Verdict::Mended(mended)) => mended,
            Some(Verdict::Sound) => text.to_owned(),
            Some(Verdict::Refused(_)) | None => self.repair_content(text, completion, &mut log),
        };
        if !log.repairs.is_empty() {
            return Ok(Mended {
                text: mended,
                repairs: log.repairs,
            });
        }
        if let Some(refusal) = log.refusals.into_iter().next() {
            return Err(Error::Refused(Box::new(refusal)));
        }
        Raw::parse(&mended).map_err(|error| Error::NotJson(error.to_string()))?;
        Ok(Mended {
            text: mended,
            repairs: Vec::new(),
        })
    }

    fn repair_content(&self, text: &str, completion: Completion, log: &mut Log) -> String {
        let context = &mut Context {
            request: &self.request,
            settings: &self.settings,
            log,
        };
        let (mut stage, mut out) = (JsonContent::default(), Events::default());
        stage.push(text, context, &mut out);
        stage.finish(completion, context, &mut out);
        Transcript::default().with(&out).content
    }
}

/// Repairs one answer of a provider as it arrives. It makes no second attempt: a turn that needs
/// one ends as the proxy would end it with `attempts = 1`.
///
/// ```
/// use corrigo::{Api, Turn};
///
/// let mut turn = Turn::new(Api::Chat, r#"{"model": "m", "stream": true, "messages": []}"#);
/// let mut client = turn.push(br#"data: {"choices":[{"index":0,"delta":{"content":"<think>Hm.</think>Hi."}}]}"#);
/// client.extend(turn.push(b"\n\ndata: {\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n"));
/// let (rest, report) = turn.finish();
/// client.extend(rest);
///
/// assert!(String::from_utf8_lossy(&client).contains(r#""reasoning_content":"Hm.""#));
/// assert_eq!(report.outcome, corrigo::Outcome::Repaired);
/// ```
pub struct Turn {
    relay: Relay,
    is_over: bool,
}

impl Turn {
    /// A turn that answers `request`, the JSON body that was sent to the provider in `api`.
    pub fn new(api: Api, request: &str) -> Self {
        Self::with_settings(api, request, Settings::default())
    }

    /// The same, with stages or single rules off.
    pub fn with_settings(api: Api, request: &str, settings: Settings) -> Self {
        let settings = Arc::new(Settings {
            attempts: 1,
            ..settings
        });
        let seed = xxhash_rust::xxh3::xxh3_64(request.as_bytes());
        let mut relay = Relay::new(protocol(api).read(request.into()), settings, seed);
        let is_over = relay
            .begin(&Target {
                name: "provider".into(),
                api,
                model: None,
                backups: Vec::new(),
            })
            .is_err();
        relay.accept();
        Self { relay, is_over }
    }

    /// Reads more of the answer's body, cut anywhere, and returns the bytes that the client gets
    /// now.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        self.is_over |= matches!(self.relay.push(bytes, &mut out), Step::Over(_));
        out
    }

    /// Whether the turn has failed, as a loop does, so that the rest of the answer need not be
    /// read.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// The answer has ended. Returns the client's last bytes, and what was done. If the turn
    /// failed, the bytes are an error in the API's form.
    pub fn finish(mut self) -> (Vec<u8>, Report) {
        let _: Next = self.relay.close(None);
        let finished = self.relay.finish();
        (finished.reply.into_bytes(), finished.report)
    }
}
