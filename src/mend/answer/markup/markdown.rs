//! Tells code and quotation from prose, a character at a time. Where Markdown is unclear, it says
//! code.

const CODE_INDENT: usize = 4;
const FENCE: usize = 3;

/// What a position lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Within {
    /// The white space that starts a line of prose.
    LineStart,
    Prose,
    /// A quotation or an indented block.
    SetOff,
    /// Backticks that opened on this line.
    Span,
    /// A fence of this character.
    Fence(char),
}

impl Within {
    pub fn is_prose(self) -> bool {
        matches!(self, Self::LineStart | Self::Prose)
    }

    pub fn is_code(self) -> bool {
        matches!(self, Self::Span | Self::Fence(_))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Markdown {
    fence: Option<Fence>,
    line: Line,
    indent: usize,
    /// The width of the list markers after the indent.
    bullet: usize,
    /// Backticks or tildes whose end has not come yet.
    run: Option<Run>,
}

#[derive(Clone, Copy, Debug)]
struct Fence {
    run: Run,
    indent: usize,
}

#[derive(Clone, Copy, Debug)]
struct Run {
    mark: char,
    length: usize,
}

#[derive(Clone, Copy, Debug, Default)]
enum Line {
    /// Only white space has come on this line.
    #[default]
    Lead,
    /// Only what may be the markers of list items, and whether a space has followed them.
    Bullet {
        is_spaced: bool,
    },
    Prose,
    /// Nothing more on this line matters.
    Skipped,
    /// Inside a span that this many backticks opened.
    Span(usize),
    /// A run that opens a fence unless the line shows otherwise. After prose, only one word may
    /// follow it.
    Opening {
        run: Run,
        after_prose: bool,
    },
    /// A run that closes the fence if nothing follows it.
    Closing,
}

impl Markdown {
    /// The state in the middle of a line of prose.
    pub const PROSE: Self = Self {
        fence: None,
        line: Line::Prose,
        indent: 0,
        bullet: 0,
        run: None,
    };

    /// Takes over the fence that the earlier text `answer` left open, and tells whether there is
    /// one.
    pub fn continue_fence(&mut self, answer: &str) -> bool {
        let mut earlier = Self::default();
        for character in answer.chars().chain(['\n']) {
            earlier.before(character);
            earlier.step(character);
        }
        self.fence = self.fence.or(earlier.fence);
        earlier.fence.is_some()
    }

    /// Whether only a newline or a backtick can change the state.
    pub fn is_steady(&self) -> bool {
        self.run.is_none() && matches!(self.line, Line::Prose | Line::Skipped | Line::Span(_))
    }

    /// What `next`, the character that comes now, lies in.
    pub fn before(&mut self, next: char) -> Within {
        if let Some(run) = self.run.take_if(|run| run.mark != next) {
            self.end_run(run);
        }
        match (self.fence, self.line) {
            (Some(fence), _) => Within::Fence(fence.run.mark),
            (_, Line::Span(_) | Line::Opening { .. }) => Within::Span,
            _ if self.run.is_some() => Within::Span,
            _ if self.indent >= CODE_INDENT => Within::SetOff,
            (_, Line::Lead) => Within::LineStart,
            (_, Line::Prose | Line::Bullet { .. }) => Within::Prose,
            _ => Within::SetOff,
        }
    }

    /// Reads the character that [`before`](Self::before) was last asked about.
    pub fn step(&mut self, character: char) {
        if let Some(run) = &mut self.run {
            run.length += 1;
            return;
        }
        match (self.line, character) {
            (_, '\n') => self.end_line(),
            (Line::Lead, ' ') => self.indent += 1,
            (Line::Lead, '\t') => self.indent += CODE_INDENT,
            (_, '\r') | (Line::Closing, ' ' | '\t') => {}
            (Line::Lead | Line::Bullet { is_spaced: true }, '`' | '~')
            | (Line::Prose | Line::Span(_) | Line::Bullet { .. }, '`') => {
                self.run = Some(Run {
                    mark: character,
                    length: 1,
                });
            }
            // "```ls```" on one line is a span, and opens no fence.
            (
                Line::Opening {
                    run: Run { mark: '`', length },
                    ..
                },
                '`',
            ) => {
                (self.line, self.run) = (
                    Line::Span(length),
                    Some(Run {
                        mark: '`',
                        length: 1,
                    }),
                );
            }
            // "Here: ```json" opens a fence, and "Use ``` to open one" does not.
            (
                Line::Opening {
                    run,
                    after_prose: true,
                },
                _,
            ) if !character.is_ascii_alphanumeric() => {
                self.line = Line::Span(run.length);
            }
            (Line::Closing, _) | (Line::Lead | Line::Bullet { is_spaced: true }, '>') => {
                self.line = Line::Skipped
            }
            (Line::Lead, _) if self.fence.is_some() => self.line = Line::Skipped,
            // After "1. " or "- ", a fence or a quotation may still open.
            (Line::Lead | Line::Bullet { .. }, '-' | '*' | '+' | '0'..='9' | '.' | ')' | ' ') => {
                self.line = Line::Bullet {
                    is_spaced: character == ' ',
                };
                self.bullet += 1;
            }
            (Line::Lead | Line::Bullet { .. }, _) => self.line = Line::Prose,
            _ => {}
        }
    }

    fn end_run(&mut self, run: Run) {
        let closes = |fence: Fence| {
            fence.run.mark == run.mark
                && fence.run.length <= run.length
                && self.indent < fence.indent + CODE_INDENT
        };
        self.line = match (self.fence, self.line) {
            (Some(fence), _) if closes(fence) => Line::Closing,
            (Some(_), _) => Line::Skipped,
            (_, Line::Span(length)) if length == run.length => Line::Prose,
            (_, Line::Span(length)) => Line::Span(length),
            (_, line) if run.length >= FENCE => Line::Opening {
                run,
                after_prose: matches!(line, Line::Prose),
            },
            _ if run.mark == '`' => Line::Span(run.length),
            _ => Line::Prose,
        };
    }

    fn end_line(&mut self) {
        match self.line {
            Line::Opening { run, .. } => {
                self.fence = Some(Fence {
                    run,
                    indent: self.indent + self.bullet,
                })
            }
            Line::Closing => self.fence = None,
            _ => {}
        }
        (self.line, self.indent, self.bullet) = (Line::Lead, 0, 0);
    }
}
