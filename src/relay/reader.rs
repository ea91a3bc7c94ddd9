//! Cuts an answer's bytes into frames, after finding out whether it is a stream at all.

use crate::record::{End, Log};
use crate::wire::sse::{Frame, Framer};
use crate::wire::{BYTE_ORDER_MARK, Decoder, Fault, Shortcut, Sink};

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
pub struct Reader {
    pub form: Form,
    framer: Framer,
    pub shortcut: Shortcut,
    /// The start of an event, or all of an unstreamed reply.
    pub pending: Vec<u8>,
}

impl Reader {
    /// Reads `bytes` while the form is unknown. Once it is known, returns all the bytes so far, to be read as usual.
    pub fn sniff(&mut self, bytes: &[u8], log: &mut Log) -> Option<Vec<u8>> {
        self.pending.extend_from_slice(bytes);
        if BOM.starts_with(&self.pending) {
            return None;
        }
        let text = self.pending.strip_prefix(BOM).unwrap_or(&self.pending);
        // Some providers keep an unstreamed answer alive with white space, which is looked at only once.
        let fresh = &text[text.len().saturating_sub(bytes.len() + BOM.len())..];
        self.form = Self::form_of(fresh)?;
        if text.len() < self.pending.len() {
            log.repair_once(BYTE_ORDER_MARK);
            self.pending.drain(..BOM.len());
        }
        Some(std::mem::take(&mut self.pending))
    }

    /// The form of an answer that starts with `bytes`, unless they could be a byte order mark or are all blank.
    pub fn form_of(bytes: &[u8]) -> Option<Form> {
        match bytes.trim_ascii_start().first()? {
            b'{' | b'[' => Some(Form::Whole),
            b'<' => Some(Form::Page),
            _ => Some(Form::Stream),
        }
    }

    /// Whether `bytes` are the first of the answer and show its form by themselves.
    #[inline]
    pub fn starts_plainly(&mut self, bytes: &[u8]) -> bool {
        if let Some(form) = Self::form_of(bytes).filter(|_| self.pending.is_empty() && bytes[0] != BOM[0]) {
            self.form = form;
        }
        self.form != Form::Unknown
    }

    /// Decodes the frame at the start of `bytes` if it is like the last one, and returns its length.
    #[inline]
    pub fn read_alike(&self, bytes: &[u8], decoder: &mut dyn Decoder, sink: &mut Sink<'_>) -> Option<usize> {
        let found = self.shortcut.find(bytes).filter(|_| self.pending.is_empty())?;
        decoder.more(found.escaped, found.number, sink);
        Some(found.length)
    }

    /// Takes bytes up to the end of the next event. Returns them if they are the whole event; an event that began
    /// earlier is whole in `pending`, and then they are empty.
    pub fn take_event<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let Some(length) = self.framer.end_of_event(bytes) else {
            self.pending.extend_from_slice(std::mem::take(bytes));
            return None;
        };
        let (event, rest) = bytes.split_at(length);
        *bytes = rest;
        if self.pending.is_empty() {
            return Some(event);
        }
        self.pending.extend_from_slice(event);
        Some(&[])
    }

    /// Decodes one event the general way. Returns whether it had data: comments are not progress.
    pub fn decode(&mut self, event: &[u8], decoder: &mut dyn Decoder, sink: &mut Sink<'_>) -> Result<bool, Fault> {
        let frame = Frame::parse(text_of(event)?);
        let pattern = decoder.frame(&frame, sink)?;
        if frame.data.is_some() {
            self.shortcut.learn(frame.raw, pattern);
        }
        Ok(frame.data.is_some())
    }

    /// Whether what is pending at the end of the stream counts as an event.
    pub fn ends_in_event(&self) -> bool {
        self.framer.lacks_only_lf() || text_of(&self.pending).is_ok_and(|rest| Frame::parse(rest).is_done())
    }

    /// Fails if the answer is a web page, or if too much of it is pending.
    #[inline]
    pub fn check(&self, max_event: usize) -> Result<(), Fault> {
        match self.form {
            // The same request would get the same page, so this counts as the upstream's refusal.
            Form::Page => Err(Fault::new(
                End::Rejected,
                "the upstream answered with an HTML page, not with its API: check its URL, and whether it needs a login",
            )),
            Form::Whole => check_reply_size(self.pending.len(), max_event),
            Form::Unknown | Form::Stream => check_size("an event", self.pending.len(), max_event),
        }
    }
}

/// Fails if `bytes` are too many to keep of one reply.
#[inline]
pub fn check_reply_size(bytes: usize, max_event: usize) -> Result<(), Fault> {
    check_size("a reply", bytes, max_event.saturating_mul(EVENTS_IN_A_REPLY))
}

#[inline]
fn check_size(what: &str, bytes: usize, limit: usize) -> Result<(), Fault> {
    if bytes > limit {
        let cause = format_args!("the provider sent {what} of more than {limit} bytes (see the setting max_event)");
        return Err(Fault::new(End::TooLarge, cause));
    }
    Ok(())
}

pub fn text_of(bytes: &[u8]) -> Result<&str, Fault> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Fault::new(End::Dead, "the provider's answer is not UTF-8"))
}
