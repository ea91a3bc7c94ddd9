//! Sentences, words and phrases: what the rules that read prose have in common.
//!
//! A list of phrases is in lower case, with `|` between them, and a space for an apostrophe, as in
//! `let me|i ll`. Phrases of scripts that have spaces match whole words. The others match anywhere.

pub(super) const SENTENCE_ENDS: [char; 7] = ['.', '!', '?', '\n', '。', '！', '？'];
pub(super) const QUESTION_MARKS: [char; 3] = ['?', '？', '؟'];
pub(super) const COLONS: [char; 2] = [':', '：'];

/// What a tool does. With any other verb, as in "I'll stop here.", a promise may well end an
/// answer.
pub(super) const ACTIONS: &str = "add|analyse|analyze|apply|begin by|book|browse|build|calculate|call|cancel|change|check|clean|clear|\
    clone|commit|compare|compile|compute|configure|continue by|continue with|convert|copy|correct|count|create|debug|delete|deploy|\
    dig|do that|double-check|download|edit|examine|execute|explore|extract|fetch|find|fix|format|generate|get the|\
    grab|grep|implement|inspect|install|investigate|launch|list|load|locate|look|make the|make these|make this|\
    make that|make those|make sure|merge|modify|move|open|patch|proceed|pull|push|query|re-run|read|rebuild|refactor|remove|\
    rename|replace|rerun|restart|retrieve|retry|revert|review|rewrite|run|save|scan|search|see what|send|set up|\
    start by|start the|take a look|take a closer look|test|try a|try again|try another|try running|\
    try the|update|validate|verify|view|write";

/// The sentences of `text`, the last one first. The dots in `main.rs` and `e.g.` end none.
pub(super) fn sentences_backwards(text: &str) -> impl Iterator<Item = &str> {
    let sentences = text.rsplit('\n').flat_map(|line| {
        let mut start = 0;
        let is_end = |end: usize| {
            let (sentence, rest) = line.split_at(end);
            rest.is_empty()
                || !sentence.ends_with('.')
                || (rest.starts_with(' ') && !sentence.ends_with("e.g."))
        };
        let ends = line
            .match_indices(SENTENCE_ENDS)
            .map(|(at, mark)| at + mark.len())
            .filter(|&end| is_end(end));
        let sentences: Vec<_> = ends
            .chain([line.len()])
            .map(|end| &line[std::mem::replace(&mut start, end)..end])
            .collect();
        sentences.into_iter().rev()
    });
    sentences
        .map(str::trim)
        .filter(|sentence| !sentence.is_empty())
}

/// The words of a text in lower case, each with a space after it. A name such as `src/example.rs`
/// is one word.
#[derive(Clone, Debug)]
pub(super) struct Words(String);

impl Words {
    pub fn of(text: &str) -> Self {
        const BREAKS: [char; 14] = [
            '\'', '’', ',', ':', '：', ';', '*', '"', '(', ')', '<', '>', '—', '…',
        ];
        let is_break = |character: char| character.is_whitespace() || BREAKS.contains(&character);
        let text = text.to_lowercase();
        let words = text
            .split(is_break)
            .map(|word| word.trim_matches(['.', '!', '?', '#', '_']))
            .filter(|word| !word.is_empty());
        Self(words.flat_map(|word| [word, " "]).collect())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split_terminator(' ')
    }

    pub fn has(&self, phrases: &str) -> bool {
        self.after_each(phrases).next().is_some()
    }

    /// Whether one of `phrases` occurs that none of `exceptions` follows.
    pub fn has_unless_before(&self, phrases: &str, exceptions: &str) -> bool {
        self.after_each(phrases)
            .any(|rest| strip(rest, exceptions).is_none())
    }

    pub fn starts_with(&self, phrases: &str) -> bool {
        strip(&self.0, phrases).is_some()
    }

    pub fn ends_with(&self, phrases: &str) -> bool {
        self.after_each(phrases).any(str::is_empty)
    }

    /// Whether the words are one of `phrases` and no more.
    pub fn are(&self, phrases: &str) -> bool {
        phrases.split('|').any(|phrase| phrase == self.0.trim_end())
    }

    /// The words after the one of `phrases` that they start with.
    pub fn after(&self, phrases: &str) -> Option<Self> {
        strip(&self.0, phrases).map(|rest| Self(rest.into()))
    }

    /// The words after any number of `phrases`.
    pub fn skip(&self, phrases: &str) -> Self {
        let rests = std::iter::successors(Some(&*self.0), |rest| strip(rest, phrases));
        Self(rests.last().unwrap_or_default().into())
    }

    /// What follows each place where one of `phrases` stands.
    fn after_each<'a>(&'a self, phrases: &'a str) -> impl Iterator<Item = &'a str> {
        // Few phrases occur at all, and `contains` shows that without building a searcher.
        let places = phrases
            .split('|')
            .filter(|phrase| self.0.contains(phrase))
            .flat_map(|phrase| self.0.match_indices(phrase));
        places
            .filter(|&(at, phrase)| at == 0 || self.0[..at].ends_with(' ') || is_unspaced(phrase))
            .filter_map(|(at, phrase)| strip(&self.0[at..], phrase))
    }
}

/// `words` after the one of `phrases` that they start with.
fn strip<'a>(words: &'a str, phrases: &str) -> Option<&'a str> {
    phrases.split('|').find_map(|phrase| {
        let rest = words.strip_prefix(phrase)?;
        rest.strip_prefix(' ')
            .or(is_unspaced(phrase).then_some(rest))
    })
}

/// Whether `phrase` is Chinese, Japanese or Korean.
fn is_unspaced(phrase: &str) -> bool {
    phrase.starts_with(|first: char| first >= '\u{3000}')
}
