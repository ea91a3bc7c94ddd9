//! Tells from the words around a block whether the model makes the call or only shows it.
//!
//! The less a block's own form proves, the more its words must. Strong markup is a call unless they
//! [announce an example](introduces_example), and is in doubt if they
//! [may be its caption](may_be_caption). A form that people write too is a call unless they
//! [present it](presents), and any sentence that leads up to it and reports no act does that.

use crate::mend::answer::phrases::{
    ACTIONS, COLONS, QUESTION_MARKS, SENTENCE_ENDS, Words, sentences_backwards,
};

/// Phrases that announce an example or ask for leave, whatever else the sentence says.
const SHOWS: &str = "for example|for instance|e g|example call|example tool|sample call|sample tool|is an example|\
    s an example|as an example|you an example|give an example|show an example|show you how|to illustrate|\
    hypothetically|you would|you d|one would|i would send|i would run|i would call|i would use|would look|\
    show the call|show you the call|here for reference|\
    do not run this|don t run this|never run|do not execute|don t execute|not run it|\
    shall i|should i|may i|do you want|would you like|if you approve|if you confirm|if you agree|\
    want me to|like me to|please confirm|please approve|reply yes|say yes|your approval|your confirmation|\
    your permission|your go-ahead|your ok|your sign-off|your decision|this once you|it once you|once you confirm|once you approve|after you agree|when you re ready|when you are ready|let me know and|\
    say the word|pending approval|dry run nothing|nothing is executed|\
    write out the call|print the call|call as text|call as plain text|you a sample|only describe|before i go ahead|\
    tried to make me|which i ignored|sieht so aus|ressemble|ressemblerait|se ve así|выглядит|请确认|\
    zum beispiel|z b|beispielsweise|ein beispiel|soll ich|par exemple|un exemple|por ejemplo|un ejemplo|por exemplo|\
    um exemplo|ad esempio|per esempio|un esempio|bijvoorbeeld|na przykład|till exempel|örneğin|misalnya|ví dụ|\
    например|к примеру|наприклад|例如|比如|举例|举个例|示例如下|格式如下|调用示例|例えば|たとえば|次のように|예를 들|예컨대|\
    على سبيل المثال|उदाहरण के लिए";

/// Words that announce an example where they lead straight to it, as in "The format is:". They do
/// not where the model says that it acts, as in "Let me read the example:".
const NAMES: &str = "example|examples|sample|format|syntax|template|illustration|usage|option|alternatively|such as|\
    like this|like so|look like|looks like|something like|calls like|looks as follows|correct form|\
    would|could|i d|i can|you can|you may|you should|if you|i recommend|i suggest|propose|proposal|proposed|\
    yourself|please run|please use|me quote|ll quote|pasted this|the equivalent|\
    it says|it reads|it contains|file says|file reads|file contains|i wrote|contains this|decodes to|\
    from the docs|according to the docs|according to the manual|documents it|in the transcript|for reference|\
    expected output|this input|in this call|a call has|incorrect call|planned call|\
    i refuse|i decline|not allowed to run|not running it|t executed|t do this|written as|not going to run|won t run|will not run|unable to run|unable to execute|not executed|not sent|never do|already ran|already executed|previous agent|\
    beispiel|beispielaufruf|würde|lautet|ich kann|je peux|puedo|我可以|exemple|syntaxe|serait|ejemplo|formato|sería|exemplo|esempio|voorbeeld|\
    przykład|exempel|örnek|contoh|пример|формат|приклад|esta forma|格式|模板|例|形式|写法|方式如下|输出如下|结构如下|你可以|您可以|예시|예제|형식|\
    مثال|उदाहरण";

/// Phrases with which a model says that it acts now.
const ACTS: &str = "let me|let s|let us|i ll|i will|i am|i m|i need|i must|i can see|we need|we ll|would like|d like|\
    ich werde|je vais|voy a|vou|давайте|我来|我先|我将|我要|我需要|让我|겠습니다";

/// Words that undo the phrase of [`ACTS`] before them, as in "I will not" and "I'll wait".
const HOLDS_BACK: &str = "not|never|unable|wait|hold|leave|know|happy|your";

/// Verbs that make the act one of showing, as in "Let me explain the format:".
const EXPLAINS: &str = "show|explain|demonstrate|illustrate|describe|me quote|ll quote|propose|zeigen|montrer|mostrar|покажу|展示|演示|说明";

/// Words with which a sentence that starts like "Reading the example:" reports no act.
const DESCRIBES: &str = "using|following|is|would|could|like|looks|warning|nothing";

/// Words that make a sentence a step of the work without a promise: "Now the tests:", "Here is the
/// corrected call:", "Ich lese die Datei:".
const STEPS: &str = "now|next|first|then|again|retry|we|the fix|corrected call|corrected code|corrected tool call|\
    corrected function call|revised function call|updated function call|\
    ich|jetzt|je|maintenant|ahora|agora|сейчас|теперь|我|现在|接下来";

/// Further words of work in progress, as in "One last check:" and "The cache is stale, so it has
/// to go:".
const WORK: &str = "so|time to|need to|have to|going to|i should|must be|step|fix|check|cleanup|approach|attempt|trying|\
    finally|also|one more|i see|i found|got it|the cause|the problem|the issue is|action|using the|here we go|here goes|\
    should do it|should help|is the function call|s the function call|is the tool call|s the tool call";

/// Words that turn an order towards the user.
const ADDRESSES: &str = "this|these|the following|you|your|yourself|like|as|with the";

/// Phrases that make an action wait for the user.
const OFFERS: &str = "let me know|tell me|if you|once you|when you|whenever you|unless you|please|say so|if so|if needed|\
    for approval|for confirmation|awaiting confirmation|awaiting approval|go-ahead|happy to run|hold off|\
    should discuss|is up to|are up to|if that is|if that s|\
    wenn sie|wenn du|bitte|bescheid|si vous|si tu|dis-moi|dites-moi|si quieres|por favor|если вы|\
    如果你|如果您|请告诉|需要的话|ください|주세요";

/// Words of a sentence that speaks about a call, unless the model says that it acts.
const TALKS: &str = "you|your|is how|means|payload|writes|emits|prints|parses|written|looks|reads as|sent|ran|\
    called|i used|i made|wrote|snippet|just say|confirm|approve|reply|on request|the following is|\
    emit|i think|\
    was not run|not been run|nothing was run|haven t run|have not run|didn t run|did not run|won t|will not";

/// Words that do so only in a sentence that leads up to the call. "The log shows:" does, and "The
/// log is missing." does not.
const SOURCES: &str =
    "json|body|shows|showed|contains|log|line|config|script|shape|signature|structure|summary";

/// Words of a remark that goes on with the work, as "Then I will report." and "One moment." do.
const GOES_ON: &str =
    "i|me|us|will|should|is being|done|result|results|output|moment|shortly|stand by";
const NEGATIONS: &str = "not|t|no|never|nothing|wait for|waiting for you";

/// Phrases with which a remark leaves the next move to the user: "Approve it and I'll go on."
const WAITS: &str = "on your|with your|after you|permission|approval|for review|and i ll|and i will|\
    once confirmed|once approved|i ll hold";

/// Words with which a sentence points back at the markup, as in "That deletes the folder."
const POINTS_BACK: &str = "this|that|these|those|it|here|note|above|the above|the call|the command|the tag|the first|\
    das|dies|cela|ceci|esto|это|这|以上|上面|これ";

/// A remark after a call has at most this many bytes.
const LONGEST_REMARK: usize = 160;

/// Last words of a lead-in that report the markup, as in "The call was:" or "The model writes".
const REPORTS: &str = "was|were|writes|wrote|emits|emitted|sends|sent|prints|printed|says|said|reads|contains|\
    holds|i ran|i called|i executed|i used";

/// Lead-ins that are no more than a label for the markup: "Incorrect:", or a speaker in a dialogue.
const LABELS: &str = "or|oder|ou|o|или|或|或者|または|incorrect|wrong|bad|invalid|malformed|broken|correct|good|valid|\
    before|after|assistant|model|input|output|expected|actual";

/// Phrases between two calls with which the second takes the place of the first.
const RETRACTS: &str = "wait no|no wait|instead|actually|on second thought|scratch that|never mind|or rather|oops|\
    correction|ignore that|cancel that|my mistake|stattdessen|plutôt|en su lugar|вместо|不对|等等|改为|代わりに";

/// Phrases with which a thought rejects the call that follows them.
const REJECTS: &str = "not send|not run|not call|not execute|not use|not do|t send|t run|t call|t execute|t use|t do|\
    never send|never run|never call|must not|mustn t|should not|shouldn t|不能|不应|不要";

/// Whether `before`, the text up to a block, shows the block to be an example.
pub(super) fn introduces_example(before: &str) -> bool {
    is_in_listing(before) || is_announced(before)
}

/// Whether the last sentence of `before` puts what follows in front of the user, in whatever words:
/// "From the README:", "It is invoked with". "Let me look:" and "The path was wrong." do not.
pub(super) fn presents(before: &str) -> bool {
    sentences_backwards(without_emphasis(before))
        .next()
        .is_some_and(|last| {
            let words = Words::of(last);
            let leads_up = last.ends_with(COLONS)
                || (last.ends_with(char::is_alphabetic) && last.contains(' '));
            let is_talk = words.has(OFFERS) || explains(last, &words);
            !says_it_acts(&words) && (is_talk || (leads_up && !words.has(STEPS)))
        })
}

/// Whether the last sentence of `before` leads up to a block with a colon, and tells of no act or
/// step. No list of phrases knows every caption, such as "The parser expects:", and a real call may
/// follow "The cache is stale:". Only the model can tell the two apart.
pub(super) fn may_be_caption(before: &str) -> bool {
    let Some(last) = sentences_backwards(without_emphasis(before)).next() else {
        return false;
    };
    // The words of acts are not known well enough in languages with other letters.
    let is_foreign = last.contains(|letter: char| letter.is_alphabetic() && !letter.is_ascii());
    if !last.ends_with(COLONS) || is_foreign {
        return false;
    }
    let words = Words::of(last);
    let is_act = |clause: &str| {
        let clause = Words::of(clause);
        says_it_acts(&clause) || is_note_to_self(&clause.skip("to"))
    };
    let goes_on = words.has_unless_before(ACTS, HOLDS_BACK)
        || (!words.has(OFFERS) && (words.has(STEPS) || words.has(WORK)))
        || words.are("tool call|function call")
        || last.split([',', ';', '—']).any(is_act);
    !goes_on || words.ends_with("is|are")
}

/// Whether `words` are an order that the model gives itself, as "Run the tests:" is. "Add this to
/// your file:" and "Call it like so:" are for the user.
fn is_note_to_self(words: &Words) -> bool {
    words.starts_with(ACTIONS) && words.has("the|up|again") && !words.has(ADDRESSES)
}

/// Whether `text`, which stands next to a block, asks, offers or explains something. This is a
/// wider test than [`introduces_example`], since all that it costs is a re-ask.
pub(super) fn speaks_to_user(text: &str) -> bool {
    sentences_backwards(text)
        .enumerate()
        .any(|(distance, sentence)| {
            let words = Words::of(sentence);
            // Of earlier sentences only one such as "It says:" reaches as far as the block.
            let is_about_block =
                (distance == 0 || sentence.ends_with(COLONS)) && !says_it_acts(&words);
            let is_talk = || explains(sentence, &words) || sentence.ends_with(" is:");
            sentence.ends_with(QUESTION_MARKS)
                || words.has(OFFERS)
                || words.has(SHOWS)
                || (is_about_block && is_talk())
        })
}

/// Whether `sentence`, which has these `words`, speaks about a call.
fn explains(sentence: &str, words: &Words) -> bool {
    words.has(NAMES)
        || words.has(TALKS)
        || (!sentence.ends_with(SENTENCE_ENDS) && words.has(SOURCES))
}

/// Whether `tail`, the text after a call, is one short statement that goes on with the work, such
/// as "Then I will report." "Hope that helps!" and "I have not run it." are for the user.
pub(super) fn is_remark(tail: &str) -> bool {
    let tail = tail.trim();
    let is_short_sentence = tail.len() <= LONGEST_REMARK
        && tail.starts_with(|first: char| first.is_alphabetic() && !first.is_lowercase())
        && !tail.contains('<')
        && sentences_backwards(tail).count() == 1;
    is_short_sentence && {
        let words = Words::of(tail);
        let goes_on = (words.has(GOES_ON) || words.has(STEPS)) && !words.starts_with(POINTS_BACK);
        (says_it_acts(&words) || goes_on)
            && !words.has_unless_before(NEGATIONS, "the|its|results")
            && (!words.has(WAITS) || words.has("let you know"))
            && !words.ends_with("wait")
            && !speaks_to_user(tail)
    }
}

/// Whether the last sentence of `before` says that the model acts now, as "Let me look." does.
pub(super) fn promises_action(before: &str) -> bool {
    sentences_backwards(before)
        .next()
        .is_some_and(|last| says_it_acts(&Words::of(last)))
}

/// Whether `between`, the text between two blocks, takes the first one back.
pub(super) fn retracts(between: &str) -> bool {
    Words::of(between).has(RETRACTS)
}

/// Whether the last sentence of `thought` rejects the block after it: "I must not send".
pub(super) fn rejects(thought: &str) -> bool {
    // "I should not use grep." is about something else, and so is "I can't run it, so I read:".
    let last = sentences_backwards(thought)
        .next()
        .filter(|last| !last.ends_with(SENTENCE_ENDS));
    last.and_then(|last| last.rsplit([',', ';', '，']).next())
        .is_some_and(|clause| Words::of(clause).has(REJECTS))
}

/// Whether the block's line is one of a diff, as in `+<tool_call>`, or a comment.
fn is_in_listing(before: &str) -> bool {
    let mut lines = before.rsplit('\n');
    let (line, previous) = (
        lines.next().unwrap_or_default(),
        lines.next().unwrap_or_default(),
    );
    let is_change = |line: &str| {
        line.starts_with('+') || (line.starts_with('-') && !line[1..].starts_with([' ', '-', '>']))
    };
    let is_in_hunk =
        line.starts_with([' ', '-']) && (is_change(previous) || before.contains("\n@@ "));
    is_change(line) || is_in_hunk || matches!(line.trim(), "#" | "//" | "<!--")
}

/// Whether the last sentence announces an example. One that ends in a colon or starts with "It" may
/// leave that to the sentence before it, as in "Here is an example. It lists the files:".
fn is_announced(before: &str) -> bool {
    let before = without_emphasis(before)
        .to_lowercase()
        .replace("e.g.", "e g")
        .replace("z. b.", "z b")
        .replace("z.b.", "z b");
    let mut sentences = sentences_backwards(&before);
    let Some(last) = sentences.next() else {
        return false;
    };
    let words = Words::of(last);
    // A question waits for the user, in any language. `FIXTURE = """` opens a string.
    if last.ends_with(QUESTION_MARKS) || last.ends_with("= \"\"\"") {
        return true;
    }
    if says_it_acts(&words) {
        // "Let me find the settings (e.g. `.env`):" has an example only in its aside.
        let outside_brackets: String = last.split(['(', ')', '（', '）']).step_by(2).collect();
        return Words::of(&outside_brackets).has(SHOWS);
    }
    let announces = |sentence: &str| {
        let words = Words::of(sentence);
        let is_heading = words.iter().count() <= 2 && !sentence.ends_with(SENTENCE_ENDS);
        words.has(SHOWS) || (is_heading && words.has(NAMES))
    };
    let is_open = !last.ends_with(SENTENCE_ENDS);
    // "The format is:", or "I could delete it with".
    let leads_up = last.ends_with(COLONS) || (is_open && words.ends_with("with|like|is|as|by"));
    // "To clean up, run:" tells the user what to do.
    let instructs = words.starts_with("to")
        && last
            .split_once(',')
            .is_some_and(|(_, clause)| Words::of(clause).starts_with("run|call|use|execute"));
    // "Here is what it looks like.", "I can do that if needed." and "It was removed with:".
    let describes = (words.starts_with("here") && words.has("look like|looks like"))
        || (words.has("i can|i could") && words.has("if needed|if you"))
        || (words.has("was|were") && words.ends_with("with|by|using"))
        || last.starts_with("warning:")
        || has_gerund_subject(&words);
    // "Now update the template:" names a thing to work on.
    let orders_step = words
        .after("now|next|first")
        .is_some_and(|rest| is_note_to_self(&rest));
    announces(last)
        || describes
        || (is_open && (instructs || words.ends_with(REPORTS) || words.are(LABELS)))
        || (leads_up && words.has(NAMES) && !orders_step)
        || ((leads_up || words.starts_with("it")) && sentences.next().is_some_and(announces))
}

/// Whether a sentence is like "Let me list them." or "Listing them."
fn says_it_acts(words: &Words) -> bool {
    let reports_act =
        starts_with_gerund(words) && !has_gerund_subject(words) && !words.has(DESCRIBES);
    (words.has_unless_before(ACTS, HOLDS_BACK) || reports_act) && !words.has(EXPLAINS)
}

fn starts_with_gerund(words: &Words) -> bool {
    words
        .iter()
        .next()
        .is_some_and(|first| first.ends_with("ing"))
}

/// Whether a sentence starts like "Running this deletes", and not like "Running this test".
fn has_gerund_subject(words: &Words) -> bool {
    let mut rest = words.iter().skip(1);
    let is_verb = |word: &str| {
        matches!(word, "will" | "would")
            || (word.len() > 3
                && word.ends_with('s')
                && !word.ends_with("ss")
                && !word.ends_with("is"))
    };
    starts_with_gerund(words)
        && matches!(rest.next(), Some("this" | "that" | "it"))
        && rest.next().is_some_and(is_verb)
}

/// `text` less the emphasis that closes at its end, as in `**Usage:**`.
fn without_emphasis(text: &str) -> &str {
    text.trim_end_matches(|character: char| character.is_whitespace() || "*_".contains(character))
}
