//! HTTP/1.1 by hand, so that tests see and break what a library would hide.

use std::io::{self, BufRead, Read};

use serde_json::Value;

/// A request or a response.
#[derive(Clone, Debug, Default)]
pub struct Message {
    /// The request line or the status line.
    pub line: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Message {
    /// Reads up to the blank line.
    pub fn read_head(from: &mut impl BufRead) -> io::Result<Self> {
        let mut message = Self {
            line: read_line(from)?,
            ..Self::default()
        };
        while let Some((name, value)) = read_line(from)?.split_once(':') {
            message
                .headers
                .push((name.to_lowercase(), value.trim().to_owned()));
        }
        Ok(message)
    }

    /// Reads the rest of the body.
    pub fn read_body(&mut self, from: &mut impl BufRead) -> io::Result<()> {
        if self.header("transfer-encoding") == Some("chunked") {
            while self.read_chunk(from)? {}
            return Ok(());
        }
        self.read_exactly(
            from,
            self.header("content-length")
                .map_or(0, |length| length.parse().unwrap()),
        )
    }

    /// Reads one more chunk of the body. Returns false for the last, empty one.
    pub fn read_chunk(&mut self, from: &mut impl BufRead) -> io::Result<bool> {
        let length = usize::from_str_radix(&read_line(from)?, 16).unwrap();
        self.read_exactly(from, length)?;
        read_line(from)?;
        Ok(length > 0)
    }

    fn read_exactly(&mut self, from: &mut impl BufRead, length: usize) -> io::Result<()> {
        let read = from.take(length as u64).read_to_end(&mut self.body)?;
        if read < length {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(())
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| value.as_str())
    }

    /// A request's path and query.
    pub fn target(&self) -> &str {
        self.line.split(' ').nth(1).unwrap()
    }

    /// A response's status.
    pub fn status(&self) -> u16 {
        self.target().parse().unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body)
            .unwrap_or_else(|error| panic!("{error}: {}", self.text()))
    }

    /// The data of each event of a stream, but for `[DONE]`.
    pub fn events(&self) -> Vec<Value> {
        let text = self.text();
        let data = text
            .lines()
            .filter_map(|line| line.strip_prefix("data: "))
            .filter(|data| *data != "[DONE]");
        data.map(|data| serde_json::from_str(data).unwrap())
            .collect()
    }
}

fn read_line(from: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    from.read_line(&mut line)?;
    Ok(line
        .strip_suffix("\r\n")
        .ok_or(io::ErrorKind::UnexpectedEof)?
        .to_owned())
}
