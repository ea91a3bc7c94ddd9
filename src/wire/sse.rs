//! Server-sent events, framed so that their raw bytes can be passed on.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Write;

/// Finds where events end in a stream that arrives in arbitrary pieces.
#[derive(Debug, Default)]
pub struct Framer {
    in_line: bool,
    after_cr: bool,
    /// The last line ended in CRLF, so a CR that ends the event is most likely half of another.
    uses_crlf: bool,
    awaiting_lf: bool,
}

impl Framer {
    /// Scans the next `bytes` of the stream. If an event ends in them, stops there and returns
    /// their count.
    pub fn end_of_event(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            if self.awaiting_lf {
                let has_lf = *bytes.get(at)? == b'\n';
                (self.awaiting_lf, self.after_cr) = (false, false);
                return Some(at + usize::from(has_lf));
            }
            let text = memchr::memchr2(b'\n', b'\r', &bytes[at..]).unwrap_or(bytes.len() - at);
            if text > 0 {
                (self.in_line, self.after_cr) = (true, false);
            }
            let is_cr = *bytes.get(at + text)? == b'\r';
            at += text + 1;
            if std::mem::replace(&mut self.after_cr, is_cr) && !is_cr {
                self.uses_crlf = true;
            } else if std::mem::take(&mut self.in_line) {
                self.uses_crlf = false;
            } else if is_cr && self.uses_crlf {
                self.awaiting_lf = true;
            } else {
                return Some(at);
            }
        }
    }

    /// Whether the bytes since the last end are a whole event, but for the second half of its last
    /// CRLF.
    pub fn lacks_only_lf(&self) -> bool {
        self.awaiting_lf
    }
}

/// One event, or one block of comments.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Frame<'a> {
    /// The text as it came, with its closing blank line.
    pub raw: &'a str,
    /// The `event` field.
    pub event: Option<&'a str>,
    /// The `data` fields, joined. `None` if they are absent or blank.
    pub data: Option<Cow<'a, str>>,
    /// An `error` field, which is no part of the standard: llama.cpp has reported failures in it.
    pub error: Option<&'a str>,
}

impl<'a> Frame<'a> {
    /// Reads the fields of `raw`.
    pub fn parse(raw: &'a str) -> Self {
        let mut frame = Self {
            raw,
            ..Self::default()
        };
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', raw.as_bytes()).chain([raw.len()]) {
            let line = &raw[std::mem::replace(&mut start, end + 1).min(end)..end];
            let (field, value) = line.split_once(':').unwrap_or((line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match (field, &mut frame.data) {
                ("data", Some(data)) => data.to_mut().extend(["\n", value]),
                ("data", None) => frame.data = Some(Cow::Borrowed(value)),
                ("event", _) => frame.event = Some(value),
                ("error", _) => frame.error = Some(value),
                _ => {}
            }
        }
        frame.data.take_if(|data| data.trim_ascii().is_empty());
        frame
    }

    /// Whether this is the `[DONE]` that closes an OpenAI stream.
    pub fn is_done(&self) -> bool {
        self.data
            .as_deref()
            .is_some_and(|data| data.trim_ascii() == "[DONE]")
    }
}

/// Writes an event whose data is JSON. JSON that came on several lines goes out on one.
/// A `name` that would break the frame is left out.
pub fn write(name: Option<&str>, data: impl Display, out: &mut Vec<u8>) {
    // A write to memory cannot fail.
    if let Some(name) = name.filter(|name| !name.is_empty() && !name.contains(['\n', '\r'])) {
        let _ = writeln!(out, "event: {name}");
    }
    let start = out.len();
    let _ = write!(out, "data: {data}");
    onto_one_line(&mut out[start..]);
    out.extend_from_slice(b"\n\n");
}

/// Makes spaces of the line ends in `json`, which would end an event's data.
pub fn onto_one_line(json: &mut [u8]) {
    if memchr::memchr2(b'\n', b'\r', json).is_some() {
        json.iter_mut()
            .filter(|byte| matches!(byte, b'\n' | b'\r'))
            .for_each(|byte| *byte = b' ');
    }
}
