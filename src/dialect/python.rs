//! The family of Python calls.

use super::block::{BlockReader, Stop, ran_out};
use super::literal::Literals;
use super::pattern::{Cursor, More};
use super::{BROKEN, Family};

/// A call up to its opening bracket.
struct Head<'a> {
    name: &'a str,
    is_printed: bool,
    arguments: Cursor<'a>,
}

impl<'a> BlockReader<'a> {
    /// Reads the calls that start here, in a list or one after another, if any do.
    pub fn python_calls(&mut self) -> Result<bool, Stop> {
        let mut cursor = self.cursor;
        let is_fenced = cursor.eat("```(tool_code;python;) ")?;
        let is_listed = cursor.eat("[ ")?;
        let mut next = self.python_head(cursor)?;
        if next.is_none() {
            return Ok(false);
        }
        self.family = Family::Python;
        while let Some(head) = next {
            self.python_call(&head)?;
            let after = self.cursor.after_space();
            let is_joined = matches!(after.peek()?, Some(b',' | b';'));
            next = self.python_head(after.moved(after.at + usize::from(is_joined)).after_space())?;
        }
        if is_listed {
            self.cursor.eat(" ,")?;
            self.expect(b']')?;
        }
        self.close_fence(is_fenced).map(|()| true)
    }

    fn python_head(&self, cursor: Cursor<'a>) -> Result<Option<Head<'a>>, More> {
        let Some(mut head) = bracket_after_name(cursor)? else { return Ok(None) };
        let inner = if head.name == "print" { bracket_after_name(head.after_space())? } else { None };
        head = inner.unwrap_or(head);
        let name = head.name.strip_suffix(".call").filter(|_| self.declared(head.name).is_none()).unwrap_or(head.name);
        // A word before a bracket is also prose, as in "tag(s)".
        let is_call = self.declared(name).is_some() || head.sees(" $W =")? || head.after_space().peek()? == Some(b')');
        Ok(is_call.then_some(Head { name, is_printed: inner.is_some(), arguments: head }))
    }

    fn python_call(&mut self, head: &Head<'a>) -> Result<(), Stop> {
        self.cursor = head.arguments;
        let tool = self.tool(head.name)?;
        let mut literals = Literals::python(self.cursor);
        let arguments = literals.keywords();
        self.cursor = literals.cursor;
        self.emit(head.name, tool, arguments?);
        if head.is_printed { self.expect(b')') } else { Ok(()) }
    }

    fn expect(&mut self, wanted: u8) -> Result<(), Stop> {
        let next = self.cursor.after_space();
        if next.peek()?.ok_or(ran_out(next))? != wanted {
            return Err(Stop::Fault(BROKEN));
        }
        self.cursor = next.moved(next.at + 1);
        Ok(())
    }
}

fn bracket_after_name(cursor: Cursor<'_>) -> Result<Option<Cursor<'_>>, More> {
    let Some(after) = cursor.after("$N")? else { return Ok(None) };
    Ok((after.peek()? == Some(b'(')).then(|| after.moved(after.at + 1)))
}
