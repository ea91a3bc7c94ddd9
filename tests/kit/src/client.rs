//! Strict clients of every API. They share no code with corrigo's decoders.

use corrigo::basics::Api;
use corrigo::case::Received;
use corrigo::turn::Call;
use serde_json::Value;

use crate::apis::speaker;
use crate::script::items;

/// A reply, put together.
#[derive(Debug, Default)]
pub struct Reply {
    /// Its blocks or items.
    pub blocks: Vec<Value>,
    /// The choice, message or response as it ended.
    pub last: Value,
    pub error: Option<Value>,
    /// All that in no API's words.
    pub gist: Received,
}

impl Reply {
    /// An unstreamed reply, whose blocks are in the member `list`.
    pub(crate) fn whole(body: &str, list: &str) -> Result<Self, String> {
        let last: Value = serde_json::from_str(body).map_err(|error| error.to_string())?;
        let error = last.get("error").filter(|error| !error.is_null()).cloned();
        Ok(Self {
            blocks: items(&last[list]).to_vec(),
            error,
            last,
            ..Self::default()
        })
    }

    pub fn kinds(&self) -> Vec<&str> {
        self.blocks
            .iter()
            .map(|block| text(&block["type"]))
            .collect()
    }
}

/// Reads `body`, or says which invariant it breaks.
pub fn read(api: Api, body: &[u8]) -> Result<Reply, String> {
    let (speaker, body) = (
        speaker(api),
        std::str::from_utf8(body).map_err(|error| error.to_string())?,
    );
    let reply = if body.starts_with('{') {
        speaker.read_whole(body)
    } else {
        speaker.read_stream(body)
    }?;
    let error = reply
        .error
        .as_ref()
        .map(|error| text(&error["message"]).into());
    Ok(Reply {
        gist: Received {
            error,
            ..speaker.gist(&reply)
        },
        ..reply
    })
}

/// Reads a reply that must be well formed.
#[track_caller]
pub fn sound(api: Api, body: &[u8]) -> Reply {
    read(api, body)
        .unwrap_or_else(|defect| panic!("{api}: {defect}\n{}", String::from_utf8_lossy(body)))
}

pub fn received(api: Api, body: &[u8]) -> Received {
    read(api, body).map_or_else(
        |defect| Received {
            defect: Some(defect),
            ..Received::default()
        },
        |reply| reply.gist,
    )
}

/// The events of a stream in which each has a name.
pub fn events(body: &str) -> Result<Vec<Value>, String> {
    require!(body.is_empty() || body.ends_with("\n\n"), "half an event");
    let read = |frame: &str| {
        let (name, data) = frame
            .strip_prefix("event: ")
            .and_then(|rest| rest.split_once("\ndata: "))
            .ok_or("no name")?;
        let event: Value = serde_json::from_str(data).map_err(|error| error.to_string())?;
        require!(
            event["type"] == name,
            "{name} has the type {}",
            event["type"]
        );
        Ok(event)
    };
    body.split_terminator("\n\n")
        .filter(|frame| !frame.starts_with(':'))
        .map(read)
        .collect()
}

pub(crate) fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

pub(crate) fn append(string: &mut Value, more: &Value) {
    match string {
        Value::String(so_far) => so_far.push_str(text(more)),
        _ => *string = text(more).into(),
    }
}

pub(crate) fn call_of(id: &Value, name: &Value, arguments: &Value) -> Call {
    let arguments = arguments
        .as_str()
        .map_or_else(|| arguments.to_string(), Into::into);
    Call {
        id: text(id).into(),
        name: text(name).into(),
        arguments,
        ..Call::default()
    }
}
