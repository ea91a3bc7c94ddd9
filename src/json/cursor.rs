//! Steps through what is in a list or an object, for [`Raw`].

use std::borrow::Cow;

use super::Raw;
use super::ends::{container_end, skip_plain, string_end};

#[derive(Debug)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    pub fn inside(container: Raw<'a>, is_container: bool) -> Self {
        Self {
            text: if is_container { container.source() } else { "" },
            at: 1,
        }
    }

    /// Steps over separators to the next value or closer.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' | b',' | b':' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    pub fn key(&mut self) -> Option<Cow<'a, str>> {
        self.peek().filter(|&first| first == b'"')?;
        let (bytes, start) = (self.text.as_bytes(), self.at + 1);
        let end = skip_plain(bytes, start);
        if bytes.get(end) != Some(&b'"') {
            return self.value()?.as_str();
        }
        self.at = end + 1;
        self.text.get(start..end).map(Cow::Borrowed)
    }

    pub fn value(&mut self) -> Option<Raw<'a>> {
        self.value_inline()
    }

    /// For the loop over members, where a call for each would cost as much as the value.
    #[inline(always)]
    fn value_inline(&mut self) -> Option<Raw<'a>> {
        let first = self.peek()?;
        let (bytes, start) = (self.text.as_bytes(), self.at);
        self.at = match first {
            b'}' | b']' => return None,
            b'"' => string_end(bytes, start + 1)?,
            b'{' | b'[' => container_end(bytes, start)?,
            _ => {
                let is_end =
                    |byte: &u8| matches!(byte, b',' | b'}' | b']') || byte.is_ascii_whitespace();
                start
                    + 1
                    + bytes[start + 1..]
                        .iter()
                        .take_while(|byte| !is_end(byte))
                        .count()
            }
        };
        self.text.get(start..self.at).map(Raw::exactly)
    }

    /// The next value, which is stepped over unread if it is among those `known`.
    pub fn value_or_known(&mut self, known: &[Raw<'a>]) -> Option<Raw<'a>> {
        self.peek()?;
        let is_next = |value: &&Raw<'a>| value.range_in(self.text).start == self.at;
        let Some(&known) = known.iter().find(is_next) else {
            return self.value();
        };
        self.at += known.source().len();
        Some(known)
    }

    pub fn member(&mut self) -> Option<(Cow<'a, str>, Raw<'a>)> {
        Some((self.key()?, self.value_inline()?))
    }

    pub fn fields_and_more<const N: usize>(&mut self, keys: [&str; N]) -> ([Raw<'a>; N], bool) {
        let (mut fields, mut has_more) = ([Raw::NULL; N], false);
        while let Some((name, value)) = self.member() {
            match keys.iter().position(|key| *key == name) {
                Some(position) => fields[position] = value,
                None => has_more |= !value.is_blank(),
            }
        }
        (fields, has_more)
    }

    /// Gives each member to `visit`, and returns what `read` makes of the array under `list` on the
    /// way.
    pub fn members_through<T: Default>(
        &mut self,
        list: &str,
        read: impl Fn(&mut Self) -> T,
        mut visit: impl FnMut(Cow<'a, str>, Raw<'a>),
    ) -> T {
        let mut items = None;
        while let Some(key) = self.key() {
            let value;
            (value, items) = if key == list {
                self.value_through(b'[', &read)
            } else {
                (self.value(), items)
            };
            if let Some(value) = value {
                visit(key, value);
            }
        }
        items.unwrap_or_default()
    }

    pub fn values(&mut self) -> Vec<Raw<'a>> {
        std::iter::from_fn(|| self.value()).collect()
    }

    pub fn value_with_fields<const N: usize>(
        &mut self,
        keys: [&str; N],
    ) -> Option<(Raw<'a>, [Raw<'a>; N])> {
        let (value, fields) = self.value_through(b'{', |inside| inside.fields_and_more(keys).0);
        Some((value?, fields.unwrap_or([Raw::NULL; N])))
    }

    /// The next value, and if that starts with `opener`, what `read` makes of its contents on the
    /// way.
    fn value_through<T>(
        &mut self,
        opener: u8,
        read: impl FnOnce(&mut Self) -> T,
    ) -> (Option<Raw<'a>>, Option<T>) {
        if self.peek() != Some(opener) {
            return (self.value(), None);
        }
        let start = self.at;
        self.at += 1;
        let contents = read(self);
        while self.value().is_some() {}
        self.at += 1;
        (
            self.text.get(start..self.at).map(Raw::exactly),
            Some(contents),
        )
    }
}
