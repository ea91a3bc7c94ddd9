//! Rewrites the HTTP chunks that one read brought as a single chunk, before hyper sees them.
//!
//! hyper hands over each chunk through a locked channel, which costs more than all that the relay
//! does with a token. This only stands in front of hyper's decoder: from the first byte that is not
//! a plain chunk, it changes nothing.

use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

const CRLF: &[u8; 2] = b"\r\n";
/// The digits of a joined chunk's size. The framing of any two chunks has room for them.
const DIGITS: usize = 6;
const LONGEST_LINE: usize = DIGITS + CRLF.len();
const MOST_HEADERS: usize = 100;

/// Where in an answer the next read begins.
#[derive(Debug, Default)]
pub enum Joiner {
    /// At its first byte.
    Head,
    /// After this much of the line that gives a chunk's size.
    Line(Vec<u8>),
    /// This many bytes before the next such line.
    Chunk(usize),
    /// Anywhere else.
    #[default]
    Off,
}

impl Joiner {
    /// Joins the whole chunks in `read`, and returns how many of its bytes are left.
    pub fn join(&mut self, read: &mut [u8]) -> usize {
        let Some(start) = self.first_line(read) else {
            return read.len();
        };
        let (taken, written) = join_whole_chunks(&mut read[start..]);
        *self = Self::after(&read[start + taken..]);
        if written < taken {
            read.copy_within(start + taken.., start + written);
        }
        read.len() - (taken - written)
    }

    /// The offset of the first chunk that starts in `read`, if there is one.
    fn first_line(&mut self, read: &[u8]) -> Option<usize> {
        let ahead = match std::mem::take(self) {
            // The size of a joined chunk this long would not fit in `DIGITS` digits.
            _ if read.len() >> (4 * DIGITS) > 0 => return None,
            Self::Off => return None,
            Self::Head => chunked_head(read)?,
            Self::Chunk(ahead) => ahead,
            Self::Line(begun) if begun.is_empty() => 0,
            Self::Line(begun) => {
                // The last read ended inside a size, as with `1` before `a\r\n`.
                let line = [&begun, &read[..read.len().min(LONGEST_LINE)]].concat();
                let Line::Whole(data) = Line::read(&line) else {
                    *self = Self::after(&line);
                    return None;
                };
                data.end + CRLF.len() - begun.len()
            }
        };
        *self = Self::Chunk(ahead.saturating_sub(read.len()));
        (ahead < read.len()).then_some(ahead)
    }

    /// The state after `rest`, which stands where a chunk should and holds no whole one.
    fn after(rest: &[u8]) -> Self {
        match Line::read(rest) {
            Line::Begun => Self::Line(rest.to_vec()),
            Line::Whole(data) if data.end + CRLF.len() > rest.len() => {
                Self::Chunk(data.end + CRLF.len() - rest.len())
            }
            Line::Whole(_) | Line::Other => Self::Off,
        }
    }
}

/// The length of the head that `read` starts with, if chunks follow it.
fn chunked_head(read: &[u8]) -> Option<usize> {
    // Most answers that are not streams can be told without parsing their head twice.
    static CHUNKED: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("chunked"));
    CHUNKED.find(read)?;
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(length) = head.parse(read).ok()? else {
        return None;
    };
    let coding = head
        .headers
        .iter()
        .rfind(|header| header.name.eq_ignore_ascii_case("transfer-encoding"))?;
    (head.code == Some(200) && coding.value == b"chunked").then_some(length)
}

/// What stands where the size of a chunk should.
enum Line {
    /// A size in digits alone, with the place of the chunk's data.
    Whole(Range<usize>),
    Begun,
    /// The last chunk, an extension or a mistake.
    Other,
}

impl Line {
    fn read(bytes: &[u8]) -> Self {
        let digits = bytes
            .iter()
            .take(DIGITS)
            .map_while(|&byte| char::from(byte).to_digit(16));
        let (count, size) = digits.fold((0, 0), |(count, size), digit| {
            (count + 1, size * 16 + digit as usize)
        });
        match bytes[count..] {
            [b'\r', b'\n', ..] if size > 0 => {
                Self::Whole(count + CRLF.len()..count + CRLF.len() + size)
            }
            [] | [b'\r'] => Self::Begun,
            _ => Self::Other,
        }
    }
}

/// The data of the chunk at `at`, if all of the chunk is there.
fn whole_chunk(bytes: &[u8], at: usize) -> Option<Range<usize>> {
    let Line::Whole(data) = Line::read(&bytes[at..]) else {
        return None;
    };
    (bytes.get(at + data.end..)?.first_chunk() == Some(CRLF))
        .then(|| at + data.start..at + data.end)
}

/// Returns the length of the whole chunks that `bytes` start with, and that of what now stands in
/// their place.
fn join_whole_chunks(bytes: &mut [u8]) -> (usize, usize) {
    let after = |data: &Range<usize>| data.end + CRLF.len();
    let Some(mut data) = whole_chunk(bytes, 0) else {
        return (0, 0);
    };
    let mut next = whole_chunk(bytes, after(&data));
    if next.is_none() {
        return (after(&data), after(&data));
    }
    let mut end = LONGEST_LINE;
    // The first chunk may move over the second's size, so each size is read one step ahead.
    loop {
        bytes.copy_within(data.clone(), end);
        end += data.len();
        let Some(following) = next else { break };
        (next, data) = (whole_chunk(bytes, after(&following)), following);
    }
    // Memory of the right length takes any write.
    let _ = write!(
        &mut bytes[..LONGEST_LINE],
        "{:0DIGITS$x}\r\n",
        end - LONGEST_LINE
    );
    bytes[end..][..CRLF.len()].copy_from_slice(CRLF);
    (after(&data), end + CRLF.len())
}
