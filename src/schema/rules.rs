//! The names of what coercion does, declines to do, and takes note of.

crate::rules! {
    /// The coercions.
    RULES: Coerce {
        NUMBER = "number", "A quoted number loses its quotes, and a whole number is written as an integer.";
        BOOLEAN = "boolean", "`1`, `0`, or a quoted `true`, `false`, `yes` or `no` becomes a boolean.";
        STRING = "string", "A number, or a boolean in a list or a map, becomes its own text.";
        ENUM = "enum", "A string that differs from one member only in case, separators or padding becomes that member.";
        NULL_WORD = "null-word", "A quoted `null` or `None` becomes null, where no string is allowed.";
        ABSENT = "absent", "An optional parameter is dropped if its value is invalid and can only say that there is none.";
        DECODE = "decode", "A string that holds a whole list, object or quoted member is parsed.";
        WRAP = "wrap", "A value that can only be one item becomes a list of one.";
        UNWRAP = "unwrap", "A list of one becomes its item, where no list is allowed.";
        SPLIT = "split", "Numbers, enum members or paths between commas become a list.";
        INDEXED = "indexed", "An object whose keys count up from `0` becomes a list.";
        ITEM = "item", "An object whose only key is `item` becomes a list.";
        JSON_TEXT = "json-text", "An object or a list given as the content of a JSON file or request becomes its text.";
        KEY_SPELLING = "key-spelling", "A key that differs from a declared one only in case, separators or markup is renamed.";
        KEY_ALIAS = "key-alias", "A well-known other name of a missing required key is renamed.";
        KEY_PATH = "key-path", "Keys such as `edits[0].old` become the nested value that they spell.";
        KEY_NULL = "key-null", "A forbidden parameter whose value is null is dropped.";
        ENVELOPE = "envelope", "Arguments inside a wrapper such as `arguments` are taken out of it.";
        BARE_VALUE = "bare-value", "A string inside such a wrapper becomes the tool's one required string.";
        NO_ARGUMENTS = "no-arguments", "Blank arguments, `null` or `[]` become `{}`, if the tool requires nothing.";
    }
}

crate::rules! {
    /// The reasons to refuse one.
    REFUSALS: Coerce {
        INVALID_VALUE = "invalid-value", "A value fails the schema, and no rule that is on makes it fit.";
        MISSING_KEY = "missing-key", "A required key is missing, and a value is never made up.";
        UNKNOWN_KEY = "unknown-key", "The schema does not name a key, and dropping or ignoring it could change what the call does.";
        RIVAL_KEYS = "rival-keys", "Two keys of one object claim the same name.";
        RIVAL_VALUES = "rival-values", "A value fits the schema in two different ways.";
        TOO_COMPLEX = "too-complex", "The value is nested too deeply, or has too many readings to try.";
        CUT_ARGUMENTS = "cut-arguments", "The turn was cut before the call had arguments.";
    }
}

crate::rules! {
    /// What is recorded of a call that passes unchanged.
    NOTES: Coerce {
        MISCASED_KEY = "miscased-key", "A valid call has a key that is spelled almost like a declared one.";
        FOREIGN_KEY = "foreign-key", "A valid call has a key that its schema does not name.";
        MARKUP_IN_STRING = "markup-in-string", "A string of a valid call holds the markup of a tool call.";
    }
}
