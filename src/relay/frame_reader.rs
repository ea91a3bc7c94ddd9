//! Cuts an answer's bytes into frames, after finding out whether it is a stream at all.

use std::borrow::Cow;

use crate::record::{End, Log};
use crate::wire::sse::Framer;
use crate::wire::{BYTE_ORDER_MARK, Decoded, Decoder, Fault, Framing, Shortcut};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// An unstreamed reply holds a whole turn, so it may be this many times the limit on one event.
const EVENTS_IN_A_REPLY: usize = 8;

/// Content types lie in both directions, so the first bytes decide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Unknown,
    Stream,
    Whole,
    /// A web page, such as a gateway's login form.
    Page,
}

#[derive(Debug, Default)]
pub struct FrameReader {
    pub form: Form,
    framing: Framing,
    framer: Framer,
    shortcut: Shortcut,
    /// The start of an event, or all of an unstreamed reply.
    pub pending: Vec<u8>,
}

/// A frame that has been decoded.
pub struct ReadFrame<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// It was more than a comment.
    pub has_data: bool,
}

impl FrameReader {
    /// A reader of an answer whose stream would have this `framing`. A line looks like the start of
    /// a whole reply, so lines are read only if the request asked for a stream.
    pub fn new(framing: Framing, is_stream_asked: bool) -> Self {
        Self {
            framing: if is_stream_asked {
                framing
            } else {
                Framing::Events
            },
            ..Self::default()
        }
    }

    /// Finds out the form, as far as `bytes` show it. Returns what is now to be read: `bytes`,
    /// after any that had to wait, and less a byte order mark.
    pub fn find_form<'a>(&mut self, bytes: &'a [u8], log: &mut Log) -> Cow<'a, [u8]> {
        if self.form != Form::Unknown {
            return bytes.into();
        }
        if let Some(form) =
            form_of(bytes, self.framing).filter(|_| self.pending.is_empty() && bytes[0] != BOM[0])
        {
            self.form = form;
            return bytes.into();
        }
        self.pending.extend_from_slice(bytes);
        let text = self.pending.strip_prefix(BOM).unwrap_or(&self.pending);
        // Some providers keep an unstreamed answer alive with white space, which is looked at only
        // once.
        let fresh = &text[text.len().saturating_sub(bytes.len() + BOM.len())..];
        let Some(form) = form_of(fresh, self.framing).filter(|_| !BOM.starts_with(&self.pending))
        else {
            return Cow::default();
        };
        self.form = form;
        if text.len() < self.pending.len() {
            log.repair_once(BYTE_ORDER_MARK);
            self.pending.drain(..BOM.len());
        }
        std::mem::take(&mut self.pending).into()
    }

    /// Takes the next whole frame out of `bytes` and decodes it.
    pub fn read_frame<'a>(
        &mut self,
        bytes: &mut &'a [u8],
        decoder: &mut dyn Decoder,
        out: &mut Decoded<'_>,
    ) -> Result<Option<ReadFrame<'a>>, Fault> {
        if bytes.is_empty() {
            return Ok(None);
        }
        if let Some(length) = self
            .pending
            .is_empty()
            .then(|| self.read_alike(bytes, decoder, out))
            .flatten()
        {
            return Ok(bytes.split_off(..length).map(|frame| ReadFrame {
                bytes: frame.into(),
                has_data: true,
            }));
        }
        let Some(end) = self
            .framing
            .end_of_frame(&mut self.framer, bytes)
            .and_then(|length| bytes.split_off(..length))
        else {
            self.pending.extend_from_slice(std::mem::take(bytes));
            return Ok(None);
        };
        if self.pending.is_empty() {
            return Ok(Some(ReadFrame {
                bytes: end.into(),
                has_data: self.decode(end, decoder, out)?,
            }));
        }
        // A frame that lay in two reads has not been compared with the last one yet.
        let mut frame = std::mem::take(&mut self.pending);
        frame.extend_from_slice(end);
        let has_data =
            self.read_alike(&frame, decoder, out).is_some() || self.decode(&frame, decoder, out)?;
        Ok(Some(ReadFrame {
            bytes: frame.into(),
            has_data,
        }))
    }

    /// Decodes the frame at the start of `bytes` if it is like the last one, and returns its
    /// length.
    fn read_alike(
        &self,
        bytes: &[u8],
        decoder: &mut dyn Decoder,
        out: &mut Decoded<'_>,
    ) -> Option<usize> {
        let found = self.shortcut.find(bytes)?;
        decoder.more(found.escaped, found.number, out);
        Some(found.length)
    }

    /// Decodes one event the general way. Returns whether it had data: comments are not progress.
    pub fn decode(
        &mut self,
        event: &[u8],
        decoder: &mut dyn Decoder,
        out: &mut Decoded<'_>,
    ) -> Result<bool, Fault> {
        if decoder.is_done() {
            return Ok(false);
        }
        let frame = self.framing.parse(text_of(event)?);
        let pattern = decoder.frame(&frame, out)?;
        if frame.data.is_some() {
            self.shortcut.learn(frame.raw, pattern);
        }
        Ok(frame.data.is_some())
    }

    /// Whether what is pending at the end of the stream counts as an event.
    pub fn ends_in_event(&self) -> bool {
        self.framer.lacks_only_lf()
            || text_of(&self.pending).is_ok_and(|rest| self.framing.is_whole(rest))
    }

    /// Fails if the answer is a web page, or if too much of it is pending.
    pub fn check(&self, max_event: usize) -> Result<(), Fault> {
        match self.form {
            // The same request would get the same page, so this counts as the upstream's rejection.
            Form::Page => Err(Fault::new(
                End::Rejected,
                "the upstream answered with an HTML page, not with its API: check its URL, and whether it needs a login",
            )),
            Form::Whole => check_reply_size(self.pending.len(), max_event),
            Form::Unknown | Form::Stream => check_size("an event", self.pending.len(), max_event),
        }
    }
}

/// The form of an answer that starts with `bytes`, unless they are all blank.
fn form_of(bytes: &[u8], framing: Framing) -> Option<Form> {
    match bytes.trim_ascii_start().first()? {
        b'{' | b'[' if framing == Framing::Events => Some(Form::Whole),
        b'<' => Some(Form::Page),
        _ => Some(Form::Stream),
    }
}

/// Fails if `bytes` are too many to keep of one reply.
pub fn check_reply_size(bytes: usize, max_event: usize) -> Result<(), Fault> {
    check_size(
        "a reply",
        bytes,
        max_event.saturating_mul(EVENTS_IN_A_REPLY),
    )
}

fn check_size(what: &str, bytes: usize, limit: usize) -> Result<(), Fault> {
    if bytes > limit {
        let cause = format_args!(
            "the provider sent {what} of more than {limit} bytes (see the setting max_event)"
        );
        return Err(Fault::new(End::TooLarge, cause));
    }
    Ok(())
}

pub fn text_of(bytes: &[u8]) -> Result<&str, Fault> {
    simdutf8::basic::from_utf8(bytes)
        .map_err(|_| Fault::new(End::Dead, "the provider's answer is not UTF-8"))
}
