//! The family of Python calls, as in `[bash(command="ls"), read_file(path="a.py")]`.

use super::calls::FENCE;
use super::literal::Literals;
use super::pattern::{Cursor, More};
use super::reader::{BlockReader, Stop, ran_out};
use super::tools::node_of;
use super::{BROKEN, Family};
use crate::json::{Raw, Shape};

/// A call up to its opening bracket.
struct Head<'a> {
    name: &'a str,
    is_printed: bool,
    arguments: Cursor<'a>,
}

impl<'a> BlockReader<'a> {
    /// Reads the calls that start here, if any do. They may stand in lists or one after another.
    pub fn python_calls(&mut self) -> Result<bool, Stop> {
        let (mut cursor, mut open_lists, mut has_call) = (self.cursor, 0, false);
        let is_fenced = cursor.eat(FENCE)?;
        loop {
            let opened = usize::from(cursor.eat("[ ")?) + usize::from(cursor.eat("[ ")?);
            let Some(head) = self.python_head(cursor)? else {
                break;
            };
            (self.family, open_lists, has_call) = (Family::Python, open_lists + opened, true);
            self.python_call(&head)?;
            while open_lists > 0 && self.cursor.eat(" (,;) ]")? {
                open_lists -= 1;
            }
            cursor = self.cursor.after_separator()?;
        }
        if open_lists > 0 {
            self.cursor.eat(" ,")?;
            self.expect(b']')?;
        }
        if has_call {
            self.cursor.eat(";")?;
            self.close_fence(is_fenced)?;
        }
        Ok(has_call)
    }

    fn python_head(&self, cursor: Cursor<'a>) -> Result<Option<Head<'a>>, More> {
        let Some(mut head) = bracket_after_name(cursor)? else {
            return Ok(None);
        };
        let inner = if head.name == "print" {
            bracket_after_name(head.after_space())?
        } else {
            None
        };
        head = inner.unwrap_or(head);
        let name = head
            .name
            .strip_suffix(".call")
            .filter(|_| self.declared(head.name).is_none())
            .unwrap_or(head.name);
        // A word before a bracket is also prose, as in "tag(s)".
        let is_call = self.declared(name).is_some()
            || head.sees(" $W =")?
            || head.after_space().peek()? == Some(b')');
        Ok(is_call.then_some(Head {
            name,
            is_printed: inner.is_some(),
            arguments: head,
        }))
    }

    fn python_call(&mut self, head: &Head<'a>) -> Result<(), Stop> {
        self.cursor = head.arguments;
        let tool = self.tool(head.name)?;
        let mut literals = Literals::python(self.cursor);
        let is_object = literals.cursor.eat(" (**;)$?{")?;
        let arguments = if is_object {
            literals.value()
        } else {
            literals.keywords()
        };
        self.cursor = literals.cursor;
        let arguments = arguments?;
        if is_object {
            // `bash({"command": "ls"})` has all the arguments in one object. With other keys, that
            // object may be the value of the first parameter.
            let node = node_of(tool);
            if !Raw::new(&arguments)
                .members()
                .all(|(key, _)| node.declares(&key))
            {
                return Err(Stop::Flaw(BROKEN));
            }
            self.expect(b')')?;
        }
        self.emit(head.name, tool, arguments);
        if head.is_printed {
            self.expect(b')')
        } else {
            Ok(())
        }
    }

    fn expect(&mut self, wanted: u8) -> Result<(), Stop> {
        let next = self.cursor.after_space();
        if next.peek()?.ok_or(ran_out(next))? != wanted {
            return Err(Stop::Flaw(BROKEN));
        }
        self.cursor = next.moved(next.at + 1);
        Ok(())
    }
}

fn bracket_after_name(cursor: Cursor<'_>) -> Result<Option<Cursor<'_>>, More> {
    let Some(after) = cursor.after("$N")? else {
        return Ok(None);
    };
    Ok((after.peek()? == Some(b'(')).then(|| after.moved(after.at + 1)))
}
