//! The names of JSON repair's edits and refusals.

crate::rules! {
    /// The repairs of text that does not parse as JSON.
    RULES: Json {
        FENCE = "fence", "Drops a code fence around the JSON.";
        TRAILING_TOKEN = "trailing-token", "Drops a special token or a closing tag after the JSON.";
        PROSE = "prose", "Drops the prose around the one object that fits the requested format.";
        ENCODED_TWICE = "encoded-twice", "Decodes JSON that was written as the text of a JSON string.";
        EXTRA_OBJECT = "extra-object", "Drops an empty object, or a repeat of the same one.";
        BLANK_TEXT = "blank-text", "Reads text with no JSON in it as `{}`, where nothing is required.";
        TRAILING_COMMA = "trailing-comma", "Drops a comma after the last member or item.";
        MISSING_COMMA = "missing-comma", "Adds a comma between members, or between objects in an array.";
        COMMENT = "comment", "Drops a comment between tokens that stands for no value.";
        STRAY_SPACE = "stray-space", "Drops a written `\\n`, a byte order mark or a no-break space between tokens.";
        BARE_KEY = "bare-key", "Puts quotes around a key.";
        PYTHON_LITERAL = "python-literal", "Rewrites `True`, `False`, `None` and tuples outside strings.";
        CURLY_QUOTE = "curly-quote", "Rewrites a string that curly quotes delimit.";
        SINGLE_QUOTE = "single-quote", "Rewrites a string that single quotes delimit.";
        PYTHON_ESCAPE = "python-escape", "Rewrites an escape of Python's, such as `\\x1b`, in single-quoted JSON.";
        CONTROL_CHARACTER = "control-character", "Escapes a raw newline, tab or other control character in a string.";
        INNER_QUOTE = "inner-quote", "Escapes a raw quote that belongs to the text of a string.";
        LONE_BACKSLASH = "lone-backslash", "Keeps a backslash that starts no escape, as in `\\d`.";
        WINDOWS_PATH = "windows-path", "Keeps every backslash of a drive path, as in `C:\\Users\\new`.";
        ESCAPED_APOSTROPHE = "escaped-apostrophe", "Drops the backslash of `\\'`, where every apostrophe has one.";
        ABANDONED_ESCAPE = "abandoned-escape", "Drops a backslash before the one character that is not written as `\\u` and its code.";
        SURPLUS_CLOSER = "surplus-closer", "Drops closing brackets after the end of the JSON.";
        MISSING_BRACE = "missing-brace", "Adds the outer brace, if the model ended its turn and nothing else is amiss.";
    }
}

crate::rules! {
    /// The reasons to leave such text as it is.
    REFUSALS: Json {
        CUT_TURN = "cut-turn", "The model did not end the turn itself, so the text may not be whole.";
        UNFINISHED = "unfinished", "The text ends inside a token, an object or an array.";
        OPEN_STRING = "open-string", "With its raw quotes read as text, a string may run past the end.";
        SYNTAX = "syntax", "No rule that is on reads this text.";
        NO_OBJECT = "no-object", "The text holds no JSON object or array.";
        REPEATED_KEY = "repeated-key", "A key is given twice.";
        KEY_WITHOUT_VALUE = "key-without-value", "A key has no value.";
        UNKNOWN_BARE_KEY = "unknown-bare-key", "A word without quotes stands for a key that the schema does not list.";
        LEADING_ZERO = "leading-zero", "A number starts with a zero, so it may be octal or a code.";
        LONE_SURROGATE = "lone-surrogate", "An escape names half a surrogate pair.";
        NESTED_TOO_DEEP = "nested-too-deep", "Objects and arrays are nested more than 64 deep.";
        DIFFERENT_OBJECTS = "different-objects", "The text holds two objects that differ.";
        UNSETTLED_STRING = "unsettled-string", "The brackets do not add up, and the last string looks broken off.";
        MISPLACED_NEWLINE = "misplaced-newline", "A lone `\\n` before a closing bracket may belong to the value.";
        WRONG_KEYS = "wrong-keys", "With its raw quotes read as text, an object lacks a key or has a forbidden one.";
        TWO_READINGS = "two-readings", "A string with raw quotes can end in two places.";
        TOO_MANY_READINGS = "too-many-readings", "Too many raw quotes could each end a string.";
        SWALLOWED_KEY = "swallowed-key", "A string with raw quotes seems to hold the member after it.";
        JOINED_STRINGS = "joined-strings", "A raw quote seems to end its string, and what follows is not JSON.";
        DOUBLED_DELIMITER = "doubled-delimiter", "A raw quote at the edge of a string may be a doubled delimiter.";
        NESTED_ESCAPE = "nested-escape", "An escaped quote stands between raw ones, so its backslash may be text.";
        VERBATIM_TEXT = "verbatim-text", "Quotes and newlines are all raw, so an escape among them may be text.";
        AMBIGUOUS_ESCAPE = "ambiguous-escape", "A backslash may start an escape, or be text.";
        NEEDLESS_ESCAPE = "needless-escape", "Every backtick, underscore or like mark has a backslash, which may be no part of the text.";
        PLACEHOLDER_COMMENT = "placeholder-comment", "A comment may stand for values that the model left out.";
        EXAMPLE_OBJECT = "example-object", "The prose around an object asks a question, or shows it as an example.";
        FORMAT_MISMATCH = "format-mismatch", "No JSON in the content fits the schema of the requested format.";
    }
}
