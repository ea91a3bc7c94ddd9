//! Mends a request that a server has rejected.
//!
//! **The problem.** A harness sends its whole history on every turn, so one message that a server
//! dislikes ends the session for good. Say that the token limit cut a call, and the harness stored
//! it. llama.cpp then answers every later turn with "Failed to parse tool call arguments as JSON".
//!
//! **The decision.** The first time, the request goes out untouched. If the error has the signs of
//! an [`Objection`], and that objection's edit really changes the request, the edited request is
//! sent, and later turns within its [`Reach`] start with that edit. Each edit depends only on the
//! message or tool that it changes, so later turns repeat the same bytes and prompt caches hold.
//!
//! **The cost.** A rejected round trip for each objection, whenever a process has forgotten the
//! mend.
//!
//! **To add a mend**, add its `Objection` and a row of `REJECTIONS` in `quirks/rejections.rs`,
//! where the order of rows matters. Then add a rule below, and its arms in `definition`, `scope`
//! and `reach`. List it in `is_harmless` if the model loses nothing by it. If the edit needs a
//! detail from the error, such as a member's name, [`called_for`] extracts that.

use serde::{Deserialize, Serialize};

use super::shake::ASSUMED;
use super::{calls, content, order, parameters, prompted, schemas, tools};
use crate::basics::Api;
use crate::quirks::rejections::{
    NO_PLACE_FOR_RESULTS, ORDINARY, Objection, REJECTING_STATUSES, REJECTIONS, has_signs,
};
use crate::record::Rule;
use crate::settings::{Settings, ToolMode};
use crate::turn::Request;
use crate::turn::conversation::{Conversation, Role};
use crate::wire::{Fault, Overflow, ollama};

crate::rules! {
    /// The mends of a rejected request.
    RULES: Request {
        HALF_CHARACTER = "half-character", "Half a surrogate pair in a text, as where a harness cut an emoji in two, becomes U+FFFD.";
        STALE_SIGNATURE = "stale-signature", "Reasoning whose signature the provider cannot verify is left out.";
        ITEM_IDS = "item-ids", "Past items of Responses lose the ids that the provider cannot find, and with them their reasoning.";
        EMPTY_TOOLS = "empty-tools", "An empty list of tools is left out, with the members that mean nothing without tools.";
        TOOL_TYPES = "tool-types", "Custom tools and the members of a namespace are declared as functions.";
        BUILT_IN_TOOLS = "built-in-tools", "A built-in tool that the server cannot run is left out.";
        SCHEMA_SHAPE = "schema-shape", "Schemas get the plain form that strict providers want: a type for each value, items for each list, a bare `$ref`, and no union at the root.";
        SCHEMA_KEYWORDS = "schema-keywords", "Keywords that the provider does not know leave the schemas that are sent. `const` becomes `enum`.";
        SCHEMA_BOUNDS = "schema-bounds", "Patterns and bounds on length leave the schemas that are sent, since a grammar cannot hold them.";
        SCHEMA_REFERENCES = "schema-references", "Each `$ref` in the schemas that are sent is written out.";
        PAST_ARGUMENTS = "past-arguments", "Past arguments that are no JSON object become `{\"_invalid_arguments\": TEXT}`.";
        PAST_NAMES = "past-names", "A past call to an undeclared tool gets a name that the provider accepts.";
        IMAGES = "images", "An image in the history becomes a notice, unless the newest user message has one.";
        FILES = "files", "A file in the history becomes a notice, unless the newest user message has one.";
        EMPTY_MESSAGE = "empty-message", "Empty messages and empty texts are left out, and an empty result says that it is empty.";
        UNPAIRED_CALLS = "unpaired-calls", "Each call is followed by its result, or by a notice that none was recorded. A result with no call becomes user text.";
        PLAIN_HISTORY = "plain-history", "The error blames the history and names no cause, so it gets the edits of `past-arguments`, `empty-message`, `unpaired-calls` and `late-system` at once.";
        HISTORY_AS_TEXT = "history-as-text", "In a request with no tools, past calls and results become text.";
        PARALLEL_CALLS = "parallel-calls", "Several calls in one past message get a message each.";
        CALL_IDS = "call-ids", "Past calls and their results get unique ids of nine letters and digits.";
        DEVELOPER_ROLE = "developer-role", "A developer message becomes a system message.";
        LATE_SYSTEM = "late-system", "Leading system messages are joined, and a later one becomes user text where it stands.";
        SYSTEM_ROLE = "system-role", "For a model with no system role, all system text becomes user text.";
        USER_AFTER_RESULT = "user-after-result", "A short assistant message goes between a result and the user's next words.";
        ALTERNATION = "alternation", "Neighbours of one role are joined, and a short message goes where roles would not alternate.";
        LAST_MESSAGE = "last-message", "A history that ends in a finished answer gets a user message that says to continue.";
        PLAIN_CONTENT = "plain-content", "Content that is `null`, or a list of texts, becomes one string.";
        REASONING_REQUIRED = "reasoning-required", "Past turns get their reasoning under the name that the provider wants, or empty reasoning.";
        SIGNATURE_REQUIRED = "signature-required", "A past call that lost Gemini's signature gets the documented stand-in.";
        LIMIT_NAME = "limit-name", "`max_tokens` becomes `max_completion_tokens`, or the reverse.";
        OUTPUT_LIMIT = "output-limit", "An output limit that does not fit is lowered, if at least 4,096 tokens remain.";
        EFFORT_LEVEL = "effort-level", "A level of effort becomes the nearest that the error names, or is left out.";
        HINT = "hint", "A member that only advises the server, such as `store` or `temperature`, is left out.";
        OVERFLOW_WORDS = "overflow-words", "A prompt that is too long is reported in the words on which the client's API compacts.";
    }
}

crate::rules! {
    /// What is recorded of edits that last for a whole session.
    NOTES: Request {
        PROMPTED_TOOLS = "prompted-tools", "The tools were declared in the prompt, and calls read from the model's text.";
        SHAKEN = "shaken", "The oldest tool results were left out, so that the history fits the model's window.";
    }
}

/// An edit that gets a request past one objection.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mend {
    /// What it is for.
    #[serde(rename = "cause")]
    pub objection: Objection,
    /// What the error said that the edit needs, such as the member to leave out. Never the error's
    /// own text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

/// The later requests to one upstream and model that a mend is remembered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// All that its objection is true of.
    Model,
    /// Those with the same tools and parameters.
    SameToolsAndParameters,
    /// Those of the same session, whose history still holds what was rejected.
    Session,
}

/// What part of a request a mend edits.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// Tools and parameters, or what must change even in a signed history.
    Anywhere,
    /// Messages. A signature can be bound to all the messages before it, so a signed history is
    /// left alone.
    Messages,
    /// The same, going by the ids of calls, which Ollama's clients may leave out.
    CallsById,
}

type Edit = fn(&mut Conversation<'_>, &Mend, &Settings);

impl Mend {
    /// The mend for an objection that needs no detail.
    pub fn new(objection: Objection) -> Self {
        Self {
            objection,
            detail: String::new(),
        }
    }

    fn definition(&self) -> (Rule, Edit) {
        use Objection::*;
        match self.objection {
            HalfCharacter => (HALF_CHARACTER, |it, _, _| {
                content::replace_half_characters(it)
            }),
            StaleSignature => (STALE_SIGNATURE, |it, _, _| {
                content::remove_signed_reasoning(it)
            }),
            ItemIds => (ITEM_IDS, |it, _, _| content::remove_item_ids(it)),
            EmptyTools => (EMPTY_TOOLS, |it, _, _| tools::remove_empty_list(it)),
            ToolTypes => (TOOL_TYPES, |it, _, _| tools::as_functions(it)),
            BuiltInTools => (BUILT_IN_TOOLS, |it, mend, _| {
                tools::remove_built_in(it, &mend.detail)
            }),
            SchemaShape => (SCHEMA_SHAPE, |it, _, _| schemas::make_plain(it)),
            SchemaKeywords => (SCHEMA_KEYWORDS, |it, mend, _| {
                schemas::remove_keywords(it, &mend.detail)
            }),
            SchemaBounds => (SCHEMA_BOUNDS, |it, _, _| schemas::remove_bounds(it)),
            SchemaReferences => (SCHEMA_REFERENCES, |it, _, _| {
                schemas::write_out_references(it)
            }),
            PastArguments => (PAST_ARGUMENTS, |it, _, _| calls::wrap_broken_arguments(it)),
            PastNames => (PAST_NAMES, |it, _, _| calls::make_names_plain(it)),
            Images => (IMAGES, |it, _, _| content::remove_images(it)),
            Files => (FILES, |it, _, _| content::remove_files(it)),
            EmptyMessage => (EMPTY_MESSAGE, |it, _, _| content::remove_empty(it)),
            UnpairedCalls => (UNPAIRED_CALLS, |it, _, _| calls::pair(it)),
            PlainHistory => (PLAIN_HISTORY, |it, _, _| {
                calls::wrap_broken_arguments(it);
                content::remove_empty(it);
                calls::pair(it);
                order::system_first(it.messages());
            }),
            HistoryAsText => (HISTORY_AS_TEXT, |it, _, settings| {
                if it.asked().tools.is_empty() {
                    prompted::declare(it, settings.tool_format);
                }
            }),
            ParallelCalls => (PARALLEL_CALLS, |it, _, _| calls::one_in_each_message(it)),
            CallIds => (CALL_IDS, |it, _, _| calls::shorten_ids(it)),
            PromptedTools => (PROMPTED_TOOLS, |it, _, settings| {
                prompted::declare(it, settings.tool_format)
            }),
            DeveloperRole => (DEVELOPER_ROLE, |it, _, _| {
                order::developer_as_system(it.messages())
            }),
            LateSystem => (LATE_SYSTEM, |it, _, _| order::system_first(it.messages())),
            SystemRole => (SYSTEM_ROLE, |it, _, _| order::system_as_user(it.messages())),
            UserAfterResult => (USER_AFTER_RESULT, |it, _, _| {
                order::answer_results(it.messages())
            }),
            Alternation => (ALTERNATION, |it, _, _| order::alternate(it.messages())),
            LastMessage => (LAST_MESSAGE, |it, _, _| order::end_with_user(it.messages())),
            PlainContent => (PLAIN_CONTENT, |it, _, _| content::as_strings(it)),
            ReasoningRequired => (REASONING_REQUIRED, |it, _, _| content::add_reasoning(it)),
            SignatureRequired => (SIGNATURE_REQUIRED, |it, _, _| {
                calls::add_stand_in_signatures(it.messages())
            }),
            LimitName => (LIMIT_NAME, |it, mend, _| {
                parameters::rename_limit(it, &mend.detail)
            }),
            OutputLimit => (OUTPUT_LIMIT, |it, mend, _| {
                parameters::set_limit(it, &mend.detail)
            }),
            EffortLevel => (EFFORT_LEVEL, |it, mend, _| {
                parameters::change_effort(it, &mend.detail)
            }),
            UnsignedTurn => (HINT, |it, _, _| parameters::remove_hint(it, "thinking")),
            Hint => (HINT, |it, mend, _| {
                parameters::remove_hint(it, &mend.detail)
            }),
            // `prepare` makes this edit early, while the results still have the client's ids.
            Objection::Overflow => (SHAKEN, |_, _, _| {}),
        }
    }

    fn scope(&self) -> Scope {
        use Objection::*;
        match self.objection {
            UnpairedCalls | PlainHistory | ParallelCalls | CallIds | HistoryAsText
            | PromptedTools => Scope::CallsById,
            PastArguments | PastNames | Images | Files | EmptyMessage | DeveloperRole
            | LateSystem | SystemRole | UserAfterResult | Alternation | LastMessage
            | PlainContent | ReasoningRequired => Scope::Messages,
            Hint if self.detail.starts_with("messages.") => Scope::Messages,
            HalfCharacter
            | StaleSignature
            | ItemIds
            | EmptyTools
            | ToolTypes
            | BuiltInTools
            | SchemaShape
            | SchemaKeywords
            | SchemaBounds
            | SchemaReferences
            | SignatureRequired
            | LimitName
            | OutputLimit
            | EffortLevel
            | UnsignedTurn
            | Hint
            | Objection::Overflow => Scope::Anywhere,
        }
    }

    /// The rule under which it is recorded.
    pub fn rule(&self) -> Rule {
        self.definition().0
    }

    /// The later requests that the server would reject with the same objection, if that can be
    /// known. Only those may be mended before they are rejected.
    pub fn reach(&self) -> Option<Reach> {
        use Objection::*;
        match self.objection {
            // A limit depends on the prompt's length. Only the provider can tell a stale signature
            // from a good one, or an image that it cannot decode from the next screenshot.
            OutputLimit | StaleSignature | UnsignedTurn | Images | Files => None,
            // These edit more than the error named: every id, where one was too long.
            ItemIds | CallIds | PastNames | EmptyMessage | PlainHistory | Alternation
            | PlainContent => Some(Reach::Session),
            Hint if self.detail.starts_with("messages.") => Some(Reach::Session),
            Objection::Overflow if self.detail.starts_with(ASSUMED) => Some(Reach::Session),
            // The error may be about one value, or one pair, such as `temperature` with `top_p`.
            Hint | EffortLevel | SchemaShape | SchemaKeywords | SchemaBounds | SchemaReferences => {
                Some(Reach::SameToolsAndParameters)
            }
            HalfCharacter
            | EmptyTools
            | ToolTypes
            | BuiltInTools
            | PastArguments
            | UnpairedCalls
            | ParallelCalls
            | HistoryAsText
            | PromptedTools
            | DeveloperRole
            | LateSystem
            | SystemRole
            | UserAfterResult
            | LastMessage
            | ReasoningRequired
            | SignatureRequired
            | LimitName
            | Objection::Overflow => Some(Reach::Model),
        }
    }

    /// Whether the model loses nothing by it, so that it may stay though it did not help alone.
    pub fn is_harmless(&self) -> bool {
        use Objection::*;
        matches!(
            self.objection,
            ToolTypes
                | SchemaShape
                | SchemaKeywords
                | SchemaReferences
                | PastArguments
                | EmptyMessage
                | UnpairedCalls
                | PlainHistory
                | CallIds
                | DeveloperRole
                | LateSystem
                | UserAfterResult
                | Alternation
        )
    }

    /// Makes the edit, and returns the paths of what it changed: none if the request lacks the
    /// objection.
    pub(super) fn apply(
        &self,
        conversation: &mut Conversation<'_>,
        settings: &Settings,
    ) -> Vec<String> {
        let scope = self.scope();
        if scope != Scope::Anywhere && conversation.is_signed() {
            return Vec::new();
        }
        if scope == Scope::CallsById && conversation.api() == Api::Ollama {
            ollama::pair_by_id(conversation);
        }
        conversation
            .paths_edited_by(|conversation| self.definition().1(conversation, self, settings))
    }
}

/// Whether another request could fare better than the one that met `fault`.
pub fn may_be_caused_by_request(fault: &Fault) -> bool {
    // The rest of an error may quote the request, whose words say nothing of the objection.
    let start = &fault.message[..fault.message.floor_char_boundary(160)];
    let start = format!("{start} {}", fault.code.as_deref().unwrap_or_default());
    REJECTING_STATUSES.contains(&fault.status) && !has_signs(&start.to_lowercase(), ORDINARY)
}

/// `error` without its links and the quoted name of a model, whose words name no cause: those of
/// `https://developers.example.com` and "model 'vision-large' is not supported".
fn without_names(error: &str) -> String {
    let mut kept = error.to_owned();
    for start in ["://", "model '", "model `", "model \""] {
        let mut pieces = kept.split(start);
        let first = pieces.next().unwrap_or_default().to_owned();
        kept = pieces.fold(first, |kept, piece| {
            kept + start + piece.trim_start_matches(|next| !" \n'`\"".contains(next))
        });
    }
    kept
}

/// What the error `fault` calls for, the likeliest first. The mends of one group are made together.
/// Whether their objections are true of the request is not known yet.
pub fn called_for(fault: &Fault, asked: &Request, settings: &Settings) -> Vec<Vec<Mend>> {
    if !may_be_caused_by_request(fault) {
        return Vec::new();
    }
    let error = without_names(&fault.words());
    let is_overflow = Overflow::find(fault).is_some();
    let has_results = || {
        asked
            .history
            .newest_first()
            .any(|(role, _)| role == Role::Tool)
    };
    let last_resort = (has_signs(&error, NO_PLACE_FOR_RESULTS) && has_results())
        .then_some(Objection::PromptedTools);
    let objections = REJECTIONS
        .iter()
        .filter(|(_, terms)| has_signs(&error, terms))
        .map(|(objection, _)| *objection);
    // It follows `Alternation` at once, or the guesses at other objections would use up the tries.
    let objections = objections
        .flat_map(|objection| {
            [
                Some(objection),
                last_resort.filter(|_| objection == Objection::Alternation),
            ]
        })
        .chain([last_resort])
        .flatten();
    let objections = objections.filter(|&objection| match objection {
        Objection::OutputLimit => true,
        Objection::PromptedTools if settings.tool_mode == ToolMode::Native => false,
        _ => !is_overflow,
    });
    let group = |objection| {
        let details = match objection {
            Objection::BuiltInTools => tools::named_built_in(&error, asked),
            Objection::SchemaKeywords => vec![schemas::named_keywords(&error)],
            Objection::LimitName => vec![parameters::rejected_limit_name(&error)],
            Objection::OutputLimit => Vec::from_iter(parameters::limit_that_fits(fault, asked)),
            Objection::EffortLevel => vec![parameters::named_efforts(&error)],
            Objection::Hint => parameters::named_hints(&error, asked),
            _ => vec![String::new()],
        };
        let mends = details.into_iter().map(|detail| Mend { objection, detail });
        mends
            .filter(|mend| !settings.rules_off.contains(&mend.rule()))
            .collect()
    };
    objections.map(group).collect()
}
