//! The family of bare keys and a string token, which a server may have stripped.

use super::calls::STRING_TOKENS;
use super::literal::Literals;
use super::pairs::typed;
use super::pattern::{Cursor, More};
use super::reader::{BlockReader, Stop, ran_out};
use super::{AMBIGUOUS, BROKEN, CUT};
use crate::json::{Object, Shape};
use crate::schema::Node;

impl BlockReader<'_> {
    /// Reads the object that starts here.
    pub fn bare_keys(&mut self, node: &Node<'_>) -> Result<String, Stop> {
        let start = self.cursor;
        let mut literals = Literals::bare_keys(start);
        let literal = literals.value();
        self.cursor = literals.cursor;
        match literal {
            Err(Stop::More) => literal,
            Err(Stop::Flaw(flaw)) if flaw == CUT => literal,
            // Where no token is left, `404` may be a string, and only the schema can tell.
            Ok(_) if literals.saw_string || self.weak.is_none() => literal,
            // `{command:ls -la,cwd:/tmp}`
            _ => match self.unquoted(start, node) {
                Err(Stop::Flaw(_)) if literal.is_ok() => literal,
                unquoted => unquoted,
            },
        }
    }

    /// Reads an object whose strings have no delimiters, by splitting it at the declared keys.
    fn unquoted(&mut self, start: Cursor<'_>, node: &Node<'_>) -> Result<String, Stop> {
        let first = declared_key(start.moved(start.at + 1), node)?.ok_or(Stop::Flaw(BROKEN))?;
        let (mut members, mut open) = (Vec::<(&str, &str)>::new(), vec![b'}']);
        let (mut key, mut value) = first;
        for (at, &byte) in start.text.as_bytes().iter().enumerate().skip(value) {
            match byte {
                b'{' => open.push(b'}'),
                b'[' => open.push(b']'),
                b'}' | b']' if open.pop() != Some(byte) => return Err(Stop::Flaw(BROKEN)),
                b'<' if start.moved(at).after_any(STRING_TOKENS)?.is_some() => {
                    return Err(Stop::Flaw(BROKEN));
                }
                _ => {}
            }
            let next = if byte == b',' && open.len() == 1 {
                declared_key(start.moved(at + 1), node)?
            } else {
                None
            };
            if next.is_none() && !open.is_empty() {
                continue;
            }
            if members.iter().any(|(earlier, _)| *earlier == key) {
                return Err(Stop::Flaw(AMBIGUOUS));
            }
            members.push((key, &start.text[value..at]));
            let Some(next) = next else {
                self.cursor.at = at + 1;
                let member = |(key, text)| (key, typed(text, None, &node.member(key)));
                return Ok(Object::from_iter(members.into_iter().map(member)).finish());
            };
            (key, value) = next;
        }
        Err(ran_out(start))
    }
}

/// The declared key at `cursor`, and the offset of its value.
fn declared_key<'a>(cursor: Cursor<'a>, node: &Node<'_>) -> Result<Option<(&'a str, usize)>, More> {
    let cursor = cursor.after_space();
    let key = cursor
        .after("$N")?
        .and_then(|after| after.name.split_once(':'))
        .map(|(key, _)| key);
    Ok(key
        .filter(|key| node.declares(key))
        .map(|key| (key, cursor.at + key.len() + 1)))
}
