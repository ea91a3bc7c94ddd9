//! The call that was announced and never made.
//!
//! **The problem.** A model writes "Let me run the tests:" and stops. The harness takes that for
//! the answer, and an unattended run ends with its work undone.
//!
//! **The decision.** Such a turn gets one re-ask, the *nudge*, which tells the model to make the
//! call or to answer with a fixed word. If calls come, they follow the first turn's text. Otherwise
//! that turn ends as it came. The worst case is a nudge that talks the model into an action which
//! the user wanted to approve. So a question, an offer or a condition rules a nudge out, and the
//! nudge names no tool.
//!
//! **The cost.** A false alarm costs one short request. A promise is known only in English and
//! Chinese, and only as a paragraph of its own: "That failed. Let me try again." is missed.

use std::borrow::Cow;

use super::phrases::{ACTIONS, COLONS, QUESTION_MARKS, Words, sentences_backwards};
use super::{Context, Judgement};
use crate::basics::{Channel, Completion};
use crate::mend::request::Correction;
use crate::record::{End, Repair, Stage};
use crate::settings::Mode;
use crate::turn::{Event, Finish, Request, ToolChoice};

crate::rules! {
    /// Each is a note whenever it fires, and also a repair if the next attempt brings a call.
    RULES: Unfinished {
        ANNOUNCED_CALL = "announced-call", "The text ends by announcing a call, and the turn has none. The model is asked for it once.";
        MISSING_CALL = "missing-call", "The finish reason says that the turn has a call, and it has none. The model is asked for it once.";
    }
}

const NUDGE: &str = "No tool call came with your last message. If you meant to make one, make it now. If you have \
                     finished, or need an answer or an approval from the user first, reply with only the word DONE.";
const FIXED_WORD: &str = "DONE";

/// A longer sentence, in bytes, explains more than it promises.
const LONGEST_PROMISE: usize = 200;

/// What may stand before a promise, as in "Okay, now let me look."
const LEAD_INS: &str = "ok|okay|alright|sure|good|great|perfect|so|now|next|first|then|finally";
const PROMISES: &str = "let me|let s|i ll|i will|i m going to|i am going to|i need to";
/// What may stand between a promise and its verb, as in "I'll go ahead and run it."
const ADVERBS: &str = "now|first|next|just|also|then|quickly|go ahead and";
/// An action only if a tool follows: "I'll use the search tool." and not "I'll use the new name."
const USES: [&str; 2] = ["use the", "tool|function|command|api"];
/// Turns of speech in which such a verb is no action, as in "I'll look forward to it."
const IDIOMS: &str = "look forward|move on|call it|call you|save you|update you|count that|write in|in mind|\
    what i can do|back to you|from you|with you|my answers|my replies|my responses";
/// What puts a promise off, as in "I'll run it when you are ready."
const NOT_NOW: &str = "when|whenever|after|until|as soon as|later|tomorrow|next time|from now on|going forward|\
    future|follow-up|next pr|approval|permission|go-ahead";
const CONDITIONS: &str = "if|once|unless|如果|如需|一旦|若|是否|请|吗|告诉我|让我知道|之后|以后|稍后|下次|确认后|可以|建议";
/// What hands the turn to the user, as in "Please paste the log below:".
const OFFERS: &str = "let me know|would you|do you want|shall i|should i|want me to|tell me|please|say the word|\
    bitte|veuillez|s il vous plaît|s il te plaît|por favor|per favore|пожалуйста|ください|주세요";
/// Orders that only the user can carry out, as in "Paste the log here:".
const ORDERS: &str = "paste|choose|pick|provide|reply|share|enter|type in|fill in|specify|attach|send me|give me|show me|\
    indica|introduce el|inserisci|geben sie|введите|укажите";

const CHINESE_PROMISES: &str = "让我|接下来|现在我|现在让我|我现在|我来|我先|我将|下面我";
const CHINESE_ACTIONS: &str =
    "运行|执行|查|看|读|搜索|创建|写|修|更新|调用|安装|删除|添加|测试|打开|获取|列出|编译|验证";

/// If the finished turn lacks a call that it announced, notes that, and sets `judgement` up for a
/// nudge. `content` gives the text as the client gets it, and is called only if that matters.
pub fn judge<'a>(
    judgement: &mut Judgement,
    content: impl FnOnce() -> Cow<'a, str>,
    context: &mut Context<'_>,
) {
    let Context {
        request, settings, ..
    } = *context;
    let ending = &judgement.ending;
    // With a hosted tool the call was made: "Here is the picture:" is followed by that picture.
    let has_no_call =
        ending.calls.is_empty() && !ending.ran_hosted_tool && context.log.refusals.is_empty();
    let has_stopped =
        ending.finish == Finish::Stop && ending.completion(request.token_limit) != Completion::Cut;
    if settings.mode(Stage::Unfinished) == Mode::Off
        || !has_no_call
        || !has_stopped
        || !leaves_calls_open(request)
    {
        return;
    }
    let rule = match judgement.end {
        End::Complete | End::Empty if judgement.claims_call => MISSING_CALL,
        // A stop sequence such as "Observation" cuts a text that its client goes on with.
        End::Complete if !request.has_stop_sequence && is_announcement(&content()) => {
            ANNOUNCED_CALL
        }
        _ => return,
    };
    if settings.rules_off.contains(&rule) || request.history.is_signed() {
        return;
    }
    context.log.notes.push(Repair::new(rule));
    if settings.allows(rule) {
        judgement.unfinished = Some(rule);
        // An empty turn has no text for a nudge to follow, so its request is sent again as it was.
        if judgement.end == End::Complete {
            (judgement.end, judgement.correction) =
                (End::Unfinished, Some(Correction::OfTurn(NUDGE.to_owned())));
        }
    }
}

/// Whether the model was free to call a tool or to answer in words.
fn leaves_calls_open(request: &Request) -> bool {
    request.choice == ToolChoice::Auto
        && !request.tools.is_empty()
        && request.format.is_none()
        && !request.several_choices
}

/// Whether `event`, in the answer to a nudge, starts with the fixed word, as `DONE.` and `**DONE**`
/// do.
pub fn is_fixed_word(event: Event<'_>) -> bool {
    let Event::Text(Channel::Content, text) = event else {
        return false;
    };
    let start = &text[..text.floor_char_boundary(32)];
    start
        .trim_start_matches(|letter: char| !letter.is_alphanumeric())
        .starts_with(FIXED_WORD)
}

/// Whether `content` ends by announcing an action, and asks nothing of the user.
pub fn is_announcement(content: &str) -> bool {
    let content = content.trim_end();
    let (before, last_line) = content.rsplit_once('\n').unwrap_or(("", content));
    let starts_paragraph = before
        .rsplit('\n')
        .next()
        .is_none_or(|line| line.trim().is_empty());
    // Emphasis may close after the colon, as in "**Running the tests:**".
    let announces = match last_line.trim_end_matches('*').strip_suffix(COLONS) {
        // Lines that all end in a colon are a form to fill in, as "Full name:\nDate of birth:" is.
        Some(line) => leads_to_action(line) && !before.ends_with(':'),
        None => starts_paragraph && is_promise(last_line),
    };
    announces && !is_code(last_line) && !is_conditional(content) && !waits_for_user(content)
}

/// Whether `line`, which a colon ends, leads up to something that the model does.
fn leads_to_action(line: &str) -> bool {
    let sentence = sentences_backwards(line).next().unwrap_or_default();
    let words = Words::of(sentence);
    // Code and settings start in lower case, as `for row in rows:` does.
    let is_sentence = !line
        .trim_start_matches('*')
        .starts_with(|letter: char| letter.is_ascii_lowercase());
    // A single word is a label, such as "Answer:", and a single letter a drive, as in "It is on
    // C:".
    let is_one_word = words.iter().nth(1).is_none();
    let is_label = sentence.is_ascii()
        && (is_one_word
            || sentence
                .rsplit(' ')
                .next()
                .is_some_and(|word| word.len() == 1));
    (is_sentence || words.has(PROMISES)) && !is_label && !is_for_user(&words)
}

/// Whether a sentence is for the user to act on. "Enter your name:" and "接下来你运行测试" are, and
/// "Let me check your calendar:" is not.
fn is_for_user(words: &Words) -> bool {
    (words.has("you|your|你|您") || words.starts_with(ORDERS))
        && !words.has(PROMISES)
        && !words.has("我")
}

/// Whether `line` is one short sentence in which the model says that it acts now, such as "I'll run
/// the tests."
fn is_promise(line: &str) -> bool {
    if line.len() > LONGEST_PROMISE || !may_open_promise(line) {
        return false;
    }
    let mut sentences = sentences_backwards(line).map(Words::of);
    // Only a lead-in may be a sentence of its own, as in "Sure! Let me look."
    let (Some(words), true) = (
        sentences.find(|words| words.iter().next().is_some()),
        sentences.all(|earlier| earlier.skip(LEAD_INS).iter().next().is_none()),
    ) else {
        return false;
    };
    if words.starts_with(CHINESE_PROMISES) {
        return words.has(CHINESE_ACTIONS) && !is_for_user(&words);
    }
    let acts = words.skip(LEAD_INS).after(PROMISES).is_some_and(|rest| {
        let rest = rest.skip(ADVERBS);
        rest.starts_with(ACTIONS) || (rest.starts_with(USES[0]) && rest.has(USES[1]))
    });
    // "I need to verify your identity." waits for the user.
    let needs_user = words.has("i need to") && words.has("you|your");
    acts && !needs_user && !words.has(NOT_NOW) && !words.has(IDIOMS)
}

/// Whether the first word of `line` leaves a promise possible. That of "The tests pass." does not,
/// and so the last line of most answers is not taken apart.
fn may_open_promise(line: &str) -> bool {
    let line = line.trim_start().as_bytes();
    let first = &line[..line
        .iter()
        .take_while(|byte| byte.is_ascii_alphabetic())
        .count()];
    let is_first_word = |phrase: &[u8]| {
        let word = phrase.split(|&byte| byte == b' ').next();
        word.is_some_and(|word| word.eq_ignore_ascii_case(first))
    };
    first.is_empty()
        || [LEAD_INS, PROMISES].iter().any(|list| {
            list.as_bytes()
                .split(|&byte| byte == b'|')
                .any(is_first_word)
        })
}

/// Whether `line` is indented code, a comment, a heading, a quotation or a table's row, as
/// `# vim: set ft=sh:` is; or a statement, as `Point = namedtuple("P"); try:` is.
fn is_code(line: &str) -> bool {
    let mut outside_backticks = line.split('`').step_by(2);
    line.starts_with(['\t', '#', '/', ';', '%', '>', '|', '<', '.', '-'])
        || line.starts_with("  ")
        || line.starts_with("* ")
        || outside_backticks.any(|text| text.contains(['=', '{', '}']))
}

/// Whether the last paragraph has a condition, as "If that suits you, the next step is this:" has.
fn is_conditional(content: &str) -> bool {
    let mut paragraph = content
        .lines()
        .rev()
        .take_while(|line| !line.trim().is_empty());
    paragraph.any(|line| Words::of(line).has(CONDITIONS))
}

/// Whether the prose has a question or an offer anywhere, as "Delete it?\n\nI'll remove the
/// folder." has; or the text ends inside a fence, and so in code.
fn waits_for_user(content: &str) -> bool {
    let mut is_fenced = false;
    let mut prose = content.lines().filter(|line| {
        is_fenced ^= line.trim_start().starts_with("```") || line.trim_start().starts_with("~~~");
        !is_fenced
    });
    // The mark in `parse(text)?` asks nothing.
    let is_question = |line: &str| {
        line.split('`')
            .step_by(2)
            .any(|text| text.contains(QUESTION_MARKS))
    };
    prose.any(|line| is_question(line) || Words::of(line).has(OFFERS)) || is_fenced
}
