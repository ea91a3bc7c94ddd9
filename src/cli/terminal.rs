//! Colours, and text that is safe to print.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};

pub use crate::printable::{safe, safe_json, safe_lines};

/// Headings and names.
pub const STRONG: Style = Style::new().bold();
/// What matters less.
pub const DIM: Style = Style::new().dimmed();
/// Rules, URLs and commands.
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
/// What went well, and inserted text.
pub const GOOD: Style = AnsiColor::Green.on_default();
/// What needs a look.
pub const WARN: Style = AnsiColor::Yellow.on_default();
/// What failed, and removed text.
pub const BAD: Style = AnsiColor::Red.on_default();

pub(super) const HELP: clap::builder::Styles = clap::builder::Styles::styled()
    .header(STRONG)
    .usage(STRONG)
    .literal(ACCENT)
    .placeholder(DIM);

/// Standard output, without colours unless it is a terminal that wants them. Escape sequences are
/// stripped then, so data that must keep its bytes goes to [`std::io::stdout`].
pub fn stdout() -> AutoStream<std::io::StdoutLock<'static>> {
    anstream::stdout().lock()
}

/// Writes one JSON value and a line feed to standard output, in a form that is safe to print.
pub fn print_json(json: impl Display) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{}", safe_json(&json.to_string()))
}

/// `text` after `lead`. In a terminal it is broken at spaces, and its further lines start under its
/// first.
pub fn hanging(lead: &str, text: &str) -> String {
    if !std::io::stdout().is_terminal() {
        return format!("{lead}{text}");
    }
    let indent = " ".repeat(textwrap::core::display_width(lead));
    let options =
        textwrap::Options::with_termwidth().word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(
        text,
        options.initial_indent(lead).subsequent_indent(&indent),
    )
}

/// `number` and `noun`, which is plural unless there is one.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Writes a message to stderr. If that is closed, there is nobody left to tell.
pub fn say(message: impl Display) {
    let _ = writeln!(anstream::stderr(), "{message}");
}

/// Reports on stderr why a command could not run.
pub fn error(message: impl Display) {
    labelled("error", BAD, message);
}

/// Reports on stderr what looks like a mistake.
pub fn warning(message: impl Display) {
    labelled("warning", WARN, message);
}

fn labelled(label: &str, style: Style, message: impl Display) {
    let style = style.bold();
    say(format_args!(
        "{style}{label}:{style:#} {}",
        safe_lines(&message.to_string())
    ));
}
