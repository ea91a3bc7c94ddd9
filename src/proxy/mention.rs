//! Where a request that is no turn names its model.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

use crate::json::{Raw, quote};

const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'/')
    .remove(b':');

/// A model's name in a body or a target.
pub struct Mention {
    pub model: String,
    at: Range<usize>,
    /// Writes another name in the syntax of that place.
    spell: fn(&str) -> String,
}

/// The models in `body`. JSON is known by its first character, since `curl -d` calls it a form.
pub fn in_body(content_type: &str, body: &[u8]) -> Vec<Mention> {
    let is_form = content_type
        .to_ascii_lowercase()
        .starts_with("application/x-www-form-urlencoded");
    let unmarked = body
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(body)
        .trim_ascii_start();
    if unmarked.starts_with(b"{") {
        in_json(&same_length_text(body), body.len() - unmarked.len())
    } else if let Some(boundary) = parameter(content_type, "boundary") {
        in_multipart(body, boundary)
    } else if is_form {
        in_form(body, 0)
    } else {
        Vec::new()
    }
}

/// The model in a path and query: `/v1/models/NAME`, `/v1/realtime/calls?model=NAME`, or with
/// `has_action`, Gemini's `/v1beta/models/NAME:embedContent`.
pub fn in_target(target: &str, has_action: bool) -> Vec<Mention> {
    let path = target.split_once('?').map_or(target, |(path, _)| path);
    let Some((_, named)) = path
        .split_once("/models/")
        .filter(|(_, named)| !named.is_empty())
    else {
        return in_form(target.as_bytes(), path.len() + 1);
    };
    let start = path.len() - named.len();
    // Without an action, a colon is part of the name, as in `qwen3:8b`.
    let name = named
        .rsplit_once(':')
        .filter(|_| has_action)
        .map_or(named, |(name, _)| name);
    vec![in_url(target.as_bytes(), start..start + name.len())]
}

/// `source` with each of its mentions changed to the name beside it. The mentions must be in the
/// order of `source`.
pub fn renamed(source: &[u8], names: &[(&Mention, impl AsRef<str>)]) -> Vec<u8> {
    let (mut renamed, mut copied) = (Vec::with_capacity(source.len() + 64 * names.len()), 0);
    for (mention, name) in names {
        renamed.extend_from_slice(&source[copied..mention.at.start]);
        renamed.extend_from_slice((mention.spell)(name.as_ref()).as_bytes());
        copied = mention.at.end;
    }
    renamed.extend_from_slice(&source[copied..]);
    renamed
}

/// Finds `model`, a realtime `session.model`, and `params.model` in each of a batch's `requests`.
fn in_json(text: &str, start: usize) -> Vec<Mention> {
    let [model, session, requests] =
        Raw::new(&text[start..]).fields(["model", "session", "requests"]);
    let batched = requests
        .items()
        .map(|request| request.get("params").get("model"));
    let mention = |name: Raw<'_>| {
        Some(Mention {
            model: name.as_str()?.into(),
            at: name.range_in(text),
            spell: quote,
        })
    };
    let mut found: Vec<_> = [model, session.get("model")]
        .into_iter()
        .chain(batched)
        .filter_map(mention)
        .collect();
    found.sort_by_key(|mention| mention.at.start);
    found
}

fn in_multipart(body: &[u8], boundary: &str) -> Vec<Mention> {
    let delimiter = format!("--{boundary}");
    let starts: Vec<_> = memmem::find_iter(body, &delimiter).collect();
    // A part is its headers, an empty line, its value and a line break.
    let mention = |ends: &[usize]| {
        let part = body[ends[0]..ends[1]].strip_suffix(b"\r\n")?;
        let head_length = memmem::find(part, b"\r\n\r\n")? + 4;
        let (head, value) = part.split_at(head_length);
        String::from_utf8_lossy(head)
            .lines()
            .find(|header| parameter(header, "name") == Some("model"))?;
        let model = String::from_utf8_lossy(value).into_owned();
        Some(Mention {
            model,
            at: ends[0] + head_length..ends[0] + part.len(),
            spell: str::to_owned,
        })
    };
    starts.windows(2).filter_map(mention).collect()
}

/// Finds `model=NAME` among the pairs that begin at `start`.
fn in_form(source: &[u8], mut start: usize) -> Vec<Mention> {
    const KEY: &[u8] = b"model=";
    let mut found = Vec::new();
    for pair in source
        .get(start..)
        .unwrap_or_default()
        .split(|&byte| byte == b'&')
    {
        if pair.starts_with(KEY) {
            found.push(in_url(source, start + KEY.len()..start + pair.len()));
        }
        start += pair.len() + 1;
    }
    found
}

fn in_url(source: &[u8], at: Range<usize>) -> Mention {
    let model = percent_decode(&source[at.clone()])
        .decode_utf8_lossy()
        .into_owned();
    Mention {
        model,
        at,
        spell: |name| utf8_percent_encode(name, ESCAPED_IN_URLS).to_string(),
    }
}

/// A parameter of a header, such as `name` in `form-data; name="model"`.
fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut parameters = header
        .split(';')
        .skip(1)
        .filter_map(|parameter| parameter.split_once('='));
    parameters
        .find(|(own, _)| own.trim().eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim().trim_matches('"'))
}

/// `bytes` with `?` for each byte that is not UTF-8, so that offsets stay true.
fn same_length_text(bytes: &[u8]) -> Cow<'_, str> {
    let mend = |chunk: std::str::Utf8Chunk<'_>| {
        chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len())
    };
    str::from_utf8(bytes).map_or_else(|_| bytes.utf8_chunks().map(mend).collect(), Cow::Borrowed)
}
