//! What the text around an escape looks like: a literal, a path, a regular expression or TeX.

use super::lex::{MAX_LOOK, is_word};

/// TeX commands that would read as a newline and the rest of a word. So do all that start with
/// `new`.
const TEX_COMMANDS: &str = "nabla natural ncong ne nearrow neg neq nexists ngeq ni nleq nmid nobreak nocite node \
    noindent nolimits nonumber nopagebreak norm normalfont normalsize not notag note notin nparallel nsim nsubseteq \
    nu num numberwithin nwarrow";

/// The kind of literal that a place in source code stands in, as far as its own line shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    Outside,
    /// `"…"`, `'…'` or a template, in which the code writes `\\` for one backslash.
    Plain,
    /// `r"…"` or `/…/`, in which it does not.
    Raw,
}

/// The content near an escape of two bytes, as it is written.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    before: &'a [u8],
    pub after: &'a [u8],
}

impl<'a> Surroundings<'a> {
    pub fn of(content: &'a [u8], at: usize) -> Self {
        Self {
            before: &content[at.saturating_sub(MAX_LOOK)..at],
            after: content
                .get(at + 2..content.len().min(at + MAX_LOOK))
                .unwrap_or_default(),
        }
    }

    /// The literal that is open at the escape, and the character that would close it.
    pub fn quoting(self) -> (Quoting, Option<u8>) {
        let (line, mut open) = (self.line(), (Quoting::Outside, None));
        for (at, &byte) in line
            .iter()
            .enumerate()
            .filter(|(_, byte)| b"\"'`/".contains(byte))
        {
            let before = line[..at]
                .strip_suffix(b"\\")
                .filter(|_| byte == b'"')
                .unwrap_or(&line[..at]);
            let is_escaped = before.ends_with(b"\\") && !before.ends_with(b"\\\\\\\\");
            open = match (byte, before) {
                _ if open.1 == Some(byte) && !is_escaped => (Quoting::Outside, None),
                _ if open.1.is_some() || is_escaped => open,
                // `split(/a/)` has a pattern, and `a / b` and `f(); // b` have none.
                (b'/', _)
                    if matches!(
                        before.trim_ascii_end(),
                        [] | [.., b'(' | b'=' | b',' | b'!' | b':']
                            | [.., b'\\', b't']
                            | [.., b'u', b'r', b'n']
                    ) && !matches!(line.get(at + 1), Some(b'/' | b' ' | b'*')) =>
                {
                    (Quoting::Raw, Some(byte))
                }
                (b'/', _) => open,
                (_, [.., b'r'] | [.., b'r', b'b' | b'#']) => (Quoting::Raw, Some(byte)),
                // `it's`, but not `b'a'` or a quote after a tab.
                (b'\'', [.., letter])
                    if letter.is_ascii_alphabetic()
                        && !b"bfu".contains(letter)
                        && !before.ends_with(b"\\t") =>
                {
                    open
                }
                _ => (Quoting::Plain, Some(byte)),
            };
        }
        open
    }

    /// Whether `closer` comes before the next raw or written newline.
    pub fn is_closed_on_line(self, closer: u8) -> bool {
        let end = memchr::memmem::find(self.after, b"\\n").unwrap_or(self.after.len());
        Self {
            after: &self.after[..end],
            ..self
        }
        .is_closed_by(closer)
    }

    /// `/\n/` or `r'[\r\n ]'`: in a raw literal that ends before the next line starts. A line
    /// starts with an indent, or with a comment if the literal is a pattern.
    pub fn is_in_raw_literal(self) -> bool {
        let starts_line = self.after.starts_with(b"  ")
            || self.after.starts_with(b"\\t")
            || self.after.starts_with(b"//")
            || self.before.ends_with(b"#\\\"");
        let opens_class = self.before.ends_with(b"[") || self.before.ends_with(b"[^");
        !starts_line
            && matches!(self.quoting(), (Quoting::Raw, Some(closer)) if opens_class || self.is_closed_on_line(closer))
    }

    /// Whether `quote` comes before the next raw newline.
    fn is_closed_by(self, quote: u8) -> bool {
        self.after
            .iter()
            .take_while(|&&byte| byte != b'\n')
            .any(|&byte| byte == quote)
    }

    /// Whether the literal that is open here ends at the next `quote`, and may be one line long. A
    /// raw literal such as `r#"…"#` has real line breaks, and a quote between `(` and a letter
    /// starts a literal.
    pub fn is_in_short_literal(self, quote: u8) -> bool {
        let Some(end) =
            memchr::memchr2(quote, b'\n', self.after).filter(|&end| self.after[end] == quote)
        else {
            return false;
        };
        let inside = self.after[..end]
            .strip_suffix(b"\\")
            .unwrap_or(&self.after[..end]);
        let starts_literal = matches!(inside.last(), Some(b'(' | b' ' | b'[' | b'='))
            && self.after.get(end + 1).is_some_and(u8::is_ascii_alphabetic);
        let opens_raw_literal = self.before.ends_with(b"r#\"") || self.before.ends_with(b"r#\\\"");
        // A quotation in a comment runs on to the next line, which has the comment's mark too.
        let mark = unindented(self.line())
            .first()
            .filter(|mark| b"*/#".contains(mark));
        let continues_comment = mark.is_some() && mark == unindented(self.after).first();
        !starts_literal && !opens_raw_literal && !continues_comment
    }

    /// `'%s\n'`: between quotes other than `own`, with no space up to the closing one. Such quotes
    /// also stand alone in prose and in code, so more is asked of them.
    pub fn is_in_quoted_word(self, own: u8) -> bool {
        let end = self
            .after
            .iter()
            .position(|byte| matches!(byte, 0..=b' ' | b'\'' | b'`' | b'"'));
        let Some(&[quote @ b'!'..=b'~', ref rest @ ..]) = end.map(|end| &self.after[end..]) else {
            return false;
        };
        let is_alone =
            || end == Some(0) && self.before.ends_with(&[quote]) && !self.before.ends_with(b"``");
        let is_open = |line: &[u8]| {
            line.iter().filter(|&&byte| byte == quote).count() % 2 == 1 && !line.starts_with(b"```")
        };
        quote != own
            && rest
                .first()
                .is_none_or(|&next| !is_word(next) && next != b'`')
            && (is_alone() || is_open(self.line()))
    }

    /// `say('one\n two')`: between quotes other than `own` that open where code has a literal.
    /// After a mere space they more often hold prose or a script, whose lines are real. So are
    /// those of a template that opens with one and an indent.
    pub fn is_in_quoted_phrase(self, own: u8) -> bool {
        const LEADS: [&str; 13] = [
            "(", "[", "=", ",", ":", "?", "+", "$", "return", "printf", "echo -e", "sed", "if",
        ];
        let line = self.line();
        b"'`".iter().filter(|&&quote| quote != own).any(|&quote| {
            let Some(opener) = memchr::memrchr(quote, line) else {
                return false;
            };
            let lead = line[..opener].trim_ascii_end();
            (line[opener..] != *b"`" || unindented(self.after).len() == self.after.len())
                && memchr::memchr_iter(quote, lead).count().is_multiple_of(2)
                && LEADS.iter().any(|known| lead.ends_with(known.as_bytes()))
                && self.is_closed_by(quote)
        })
    }

    /// `[^\r\n]`, `\r?\n` or `(.*?\n)`.
    pub fn is_in_pattern(self) -> bool {
        let ends_group = matches!(
            (self.before, self.after),
            ([.., b'?' | b'=' | b'|' | b'*'], [b')' | b'|', ..])
        );
        self.after.starts_with(b"?") || ends_group || self.is_in_class()
    }

    /// `[^\n]`: between square brackets, with no space. A bracket after a backslash opens no class.
    pub fn is_in_class(self) -> bool {
        let (line, is_edge) = (self.line(), |byte: &u8| b"[] ".contains(byte));
        let opens = |at: usize| line[at] == b'[' && !line[..at].ends_with(b"\\");
        self.after.iter().find(|byte| is_edge(byte)) == Some(&b']')
            && line.iter().rposition(is_edge).is_some_and(opens)
    }

    /// Whether a quote of any kind stands before the escape.
    pub fn follows_quote(self) -> bool {
        matches!(self.before, [.., b'"' | b'\'' | b'`'])
    }

    /// Whether `"""`, `'''` or a backtick stands before the escape, and so opens a literal of
    /// several lines.
    pub fn follows_opener_of_lines(self) -> bool {
        [r#"\"\"\""#, "\"\"\"", "'''", "`", r#"#\""#]
            .iter()
            .any(|opener| self.before.ends_with(opener.as_bytes()))
    }

    /// `b'\n\x12…`: the escape starts a literal of one line, which may be too long to see its end.
    pub fn starts_literal(self) -> bool {
        self.follows_quote()
            && !self.follows_opener_of_lines()
            && !self.after.starts_with(b"  ")
            && self.quoting().0 != Quoting::Outside
    }

    /// Whether this `\\` starts the backslashes of `'\\\\'` or of `'it\\'s'`.
    pub fn is_in_usual_literal(self) -> bool {
        match self.after {
            [b'\\', b'\\', b'\'', ..] | [b'\\', b'\\', b'\\', b'"', ..] => self.follows_quote(),
            [b'\'', b'a'..=b'z', ..] => self.before.last().is_some_and(u8::is_ascii_alphabetic),
            _ => false,
        }
    }

    /// Whether a space stands before the escape.
    pub fn starts_word(self) -> bool {
        self.before.ends_with(b" ")
    }

    /// Whether only white space stands before the escape on its line.
    pub fn is_in_indent(self) -> bool {
        unindented(self.line()).is_empty()
    }

    /// `use \n here` or `\r\n (two bytes)`: a line seldom ends in one space, and the next seldom
    /// starts with one.
    pub fn is_amid_line(self) -> bool {
        matches!(
            self.before,
            [.., b'!'..=b'~', b' '] | [.., b'!'..=b'~', b' ', b'\\', b'r']
        ) && !self.before.ends_with(b"\\n ")
            && matches!(
                self.after,
                [b'a'..=b'z' | b',' | b'.' | b')', ..] | [b' ', b'!'..=b'~', ..]
            )
    }

    /// Whether an `n` and what follows are the name of a command.
    pub fn spells_tex_command(self) -> bool {
        let word = &self.after[..self
            .after
            .iter()
            .take_while(|byte| byte.is_ascii_alphabetic())
            .count()];
        word.starts_with(b"ew")
            || TEX_COMMANDS
                .split(' ')
                .any(|name| name.as_bytes()[1..] == *word)
    }

    /// Whether the escape may part two names of a Windows path, as in `C:\app\nmake`.
    pub fn continues_path(self) -> bool {
        let is_name = |byte: &u8| is_word(*byte) || b".-%$~".contains(byte) || !byte.is_ascii();
        let name = self.after.iter().take_while(|byte| is_name(byte)).count();
        if name == 0 {
            return false;
        }
        let line = self.line();
        let line = unindented(line.strip_suffix(b"\\r").unwrap_or(line));
        // `cd ..\new` and `cd C:\new`.
        let is_dotted = matches!(line, [b'.'] | [.., b' ' | b'.' | b'"', b'.']);
        let is_drive = matches!(line, [_, b':'] | [.., b' ' | b'"' | b'=', _, b':']);
        // `app\new\src`: another name follows.
        let leads_on = match self.after[name..] {
            // `2\. Second` and `Total\$5` escape a mark, and name nothing.
            [b'\\', b'.' | b'-' | b'$' | b'%' | b'~', next, ..] => {
                next.is_ascii_alphabetic() || next == b'.'
            }
            [b'\\', next, ..] => (is_word(next) || !next.is_ascii()) && !b"nrt".contains(&next),
            _ => false,
        };

        // A path from a drive may have spaces in it. Any other is taken to be one word.
        let unquoted = line
            .rsplit(|byte| b"\"'".contains(byte))
            .next()
            .unwrap_or_default();
        let is_on_drive = unquoted
            .array_windows()
            .any(|[left, right]| b":%".contains(left) && *right == b'\\');
        let word = line
            .rsplit(|byte| !is_name(byte) && *byte != b'\\')
            .next()
            .unwrap_or_default();
        let is_in_path = word
            .array_windows()
            .any(|[left, middle, right]| is_name(left) && *middle == b'\\' && is_word(*right));
        let ends_in_name = line
            .last()
            .is_some_and(|last| is_name(last) || *last == b')' && is_on_drive);
        is_dotted || is_drive || ends_in_name && (leads_on || is_on_drive || is_in_path)
    }

    /// `\\host\share`.
    pub fn starts_network_path(self) -> bool {
        let host = self
            .after
            .iter()
            .take_while(|&&byte| is_word(byte) || b".-?$".contains(&byte))
            .count();
        let has_share = match self.after[host..] {
            // A line ends here, and a command or a blank line follows.
            [b'\\', b'n', b'\\' | b' ', ..] | [b'\\', b'n'] => false,
            [b'\\', next, ..] => is_word(next),
            _ => false,
        };
        self.before
            .last()
            .is_none_or(|last| b" \n\"'=(".contains(last))
            && host > 0
            && has_share
    }

    /// `\\` at the end of a row of TeX.
    pub fn may_break_row(self) -> bool {
        self.after
            .first()
            .is_none_or(|next| b" \n\r\\[".contains(next))
    }

    /// `'\\'`, `/\\/g`, `(\\'|.)`, `\\x[0-9]` or `[^\\<]`, where a single backslash would escape a
    /// closer, or a mark that needs none.
    pub fn may_be_escaped_backslash(self) -> bool {
        let quote: &[u8] = match self.after {
            [b'/', b'g' | b',' | b')', ..] if self.before.ends_with(b"/") => return true,
            [b'\'', b'|', ..] | [b'\\', b'"', b'|', ..] => return true,
            [b'x' | b'u' | b'U', b'[' | b'(' | b'|' | b')' | b'$', ..] => return true,
            [b'\'' | b'`', ..] => &self.after[..1],
            [b'\\', b'"', ..] => &self.after[..2],
            [b'a'..=b'z' | b'A'..=b'Z' | b'.' | b'-', ..] => return false,
            _ => return self.is_in_class(),
        };
        let rest = &self.after[quote.len()..];
        let is_closed_later = Self {
            after: rest,
            ..self
        }
        .is_closed_on_line(quote[quote.len() - 1]);
        let is_whole_literal =
            self.before.ends_with(quote) && !rest.first().is_some_and(|&next| is_word(next));
        !rest.starts_with(quote) && (is_whole_literal || !is_closed_later)
    }

    /// `\\n` may be a backslash that was left single, and then a newline: after a space or `"""`,
    /// or before an indent.
    pub fn may_continue_line(self) -> bool {
        let may_end_line =
            self.starts_word() || self.before.ends_with(b"\\t") || self.follows_opener_of_lines();
        self.after
            .strip_prefix(b"n")
            .is_some_and(|next| may_end_line || unindented(next).len() < next.len())
    }

    /// Whether this `\\` spares an escape of the content: `a\\n\"` ends a literal, and ` \\\n`
    /// continues a line.
    pub fn spares_an_escape(self) -> bool {
        match self.after {
            [b'n', b'"' | b'\'', ..] | [b'n', b'\\', b'"', ..] => {
                !matches!(self.before.last(), None | Some(b'"' | b'\'' | b'\\'))
            }
            [b'\\', b'n', b' ' | b'\\', ..] | [b'\n', b' ' | b'\t', ..] => {
                self.before.ends_with(b" ")
            }
            _ => false,
        }
    }

    /// Whether a single backslash here would have started a valid escape.
    pub fn needs_doubling(self) -> bool {
        self.after
            .first()
            .is_none_or(|next| b"bfnrt/'".contains(next))
            || matches!(self.after, [b'u', digit, ..] if digit.is_ascii_hexdigit())
            || matches!(self.after, [b'\\', b'n' | b'r' | b't' | b'"', ..])
    }

    /// What stands between the last raw or written newline and the escape.
    fn line(self) -> &'a [u8] {
        let is_start = |&at: &usize| matches!(self.before[..at], [.., b'\n'] | [.., b'\\', b'n']);
        &self.before[(0..=self.before.len()).rfind(is_start).unwrap_or(0)..]
    }
}

fn unindented(mut line: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] | [b'\\', b't', rest @ ..] = line {
        line = rest;
    }
    line
}
