//! Tells from the words around a block that the model only shows it.
//!
//! Phrases are in lower case and separated by `|`. Those of scripts with spaces match whole words.

use super::mention::ends_of;

/// Phrases that announce an example or ask for leave, whatever else the sentence says.
const SHOWS: &str = "for example|for instance|e g|example call|example tool|sample call|sample tool|is an example|\
    s an example|as an example|you an example|give an example|show an example|show you how|to illustrate|\
    hypothetically|you would|you d|one would|i would send|i would run|i would call|i would use|would look|\
    do not run this|don t run this|never run|do not execute|don t execute|not run it|\
    shall i|should i|may i|do you want|would you like|if you approve|if you confirm|if you agree|\
    want me to|like me to|please confirm|please approve|reply yes|say yes|your approval|your confirmation|\
    your permission|your go-ahead|once you confirm|once you approve|dry run nothing|nothing is executed|\
    tried to make me|which i ignored|sieht so aus|ressemble|se ve así|выглядит так|请确认|\
    zum beispiel|z b|beispielsweise|ein beispiel|soll ich|par exemple|un exemple|por ejemplo|un ejemplo|por exemplo|\
    um exemplo|ad esempio|per esempio|un esempio|bijvoorbeeld|na przykład|till exempel|örneğin|misalnya|ví dụ|\
    например|к примеру|наприклад|例如|比如|举例|举个例|示例如下|格式如下|调用示例|例えば|たとえば|예를 들|예컨대|\
    على سبيل المثال|उदाहरण के लिए";

/// Words that announce an example where they lead straight to it, as in "The format is:". They do
/// not where the model says that it acts, as in "Let me read the example:".
const NAMES: &str = "example|examples|sample|format|syntax|template|illustration|usage|option|alternatively|such as|\
    like this|like so|look like|looks like|would|could|i d|i can|you can|you may|you should|if you|it says|it reads|\
    it contains|file says|file reads|file contains|i wrote|contains this|decodes to|incorrect call|\
    planned call|\
    beispiel|beispielaufruf|würde|exemple|syntaxe|ejemplo|formato|exemplo|esempio|voorbeeld|przykład|exempel|örnek|\
    contoh|пример|формат|приклад|格式|模板|例|形式|예시|예제|형식|مثال|उदाहरण";

/// Phrases with which a model says that it acts now.
const ACTS: &str = "let me|let s|let us|i ll|i will|i am|i m|i need|i must|i can see|we need|we ll|would like|d like|\
    ich werde|je vais|voy a|vou|давайте|我来|我先|我将|我要|我需要|让我|겠습니다";

/// Verbs that make the act one of showing, as in "Let me explain the format:".
const EXPLAINS: &str =
    "show|explain|demonstrate|illustrate|describe|zeigen|montrer|mostrar|покажу|展示|演示|说明";

/// Words with which a sentence that starts like "Reading the example:" reports no act.
const DESCRIBES: &str = "using|following|is|would|could|like";

/// Phrases that make an action wait for the user.
const OFFERS: &str = "let me know|tell me|if you|once you|when you|whenever you|unless you|please|want me to|\
    your approval|your confirmation|your permission|your go-ahead|say the word|say so|if so|if needed|\
    wenn sie|wenn du|bitte|si vous|si tu|si quieres|por favor|если вы|如果你|如果您|请确认|请告诉|ください|주세요";

/// Words of a sentence that speaks about a call, unless the model says that it acts.
const TALKS: &str = "you|your|is how|means|json|payload|body|writes|emits|prints|parses|written|looks|reads as|\
    shows|showed|contains|log|line|sent|ran|called|i used|i made|wrote|config|snippet|script|shape|\
    signature|structure|summary|say yes|just say|confirm|approve|reply|on request|\
    was not run|not been run|nothing was run|haven t run|have not run|didn t run|did not run|won t|will not";

/// Words with which a sentence points back at the markup, as in "That deletes the folder."
const POINTS_BACK: &str = "this|that|these|those|it|here|note|above|the above|the call|the command|the tag|the first|\
    das|dies|cela|ceci|esto|это|这|以上|上面|これ";

/// Phrases with which a user asks to see a call, and not to have it run.
const ASKS_TO_SEE: &str = "example|what would|how would|how do i|how to call|look like|syntax|explain|\
    do not run|don t run|do not call|don t call|without running|without calling|beispiel|exemple|ejemplo|пример|示例";

/// A remark after a call has at most this many bytes.
const LONGEST_REMARK: usize = 160;

/// Last words of a lead-in that report the markup, as in "The call was:" or "The model writes".
const REPORTS: &str =
    "was|were|writes|wrote|emits|emitted|sends|sent|prints|printed|says|said|reads|contains|holds";

/// Lead-ins that are no more than a label for the markup: "Incorrect:", or a speaker in a dialogue.
const LABELS: &str = "or|oder|ou|o|или|或|或者|または|incorrect|wrong|bad|invalid|before|assistant";

/// Phrases between two calls with which the second takes the place of the first.
const RETRACTS: &str = "wait no|no wait|instead|actually|on second thought|scratch that|never mind|or rather|oops|\
    correction|ignore that|cancel that|my mistake|stattdessen|plutôt|en su lugar|вместо|不对|等等|改为|代わりに";

/// Phrases with which a thought rejects the call that follows them.
const REJECTS: &str = "not send|not run|not call|not execute|not use|not do|t send|t run|t call|t execute|t use|t do|\
    never send|never run|never call|must not|mustn t|should not|shouldn t|不能|不应|不要";

/// A prompt asks only to see a call if it has a phrase of each list: "Show me the call. Do not run
/// it." With the first alone, it may ask for a script that is not to be run.
const ONLY_TO_SEE: [&str; 2] = [
    "not run it|t run it|not execute it|t execute it|not call it|t call it|not run anything|t run anything|\
    not execute anything|t execute anything|not call anything|t call anything|not call any|t call any|\
    not actually run|t actually run|not actually call|t actually call|without running it|without executing|\
    without calling|不要执行|不要运行|不要调用",
    "tool call|function call|the call|a call|json|xml|markup|format|raw|调用",
];

/// Verbs with which a user asks to see text again.
const ASKS_AGAIN: &str = "print|show|display|repeat|reformat|rewrite|quote";

const SENTENCE_ENDS: [char; 7] = ['.', '!', '?', '\n', '。', '！', '？'];

/// Whether `before`, the text up to a block, shows the block to be an example.
pub(super) fn introduces_example(before: &str) -> bool {
    is_in_listing(before) || is_announced(before)
}

/// Whether `text`, which stands next to a block, asks, offers or explains something. This is a
/// wider test than [`introduces_example`], since all that it costs is a re-ask.
pub(super) fn speaks_to_user(text: &str) -> bool {
    let text = text.to_lowercase();
    sentences_backwards(&text)
        .enumerate()
        .any(|(distance, sentence)| {
            let words = spaced_words(sentence);
            // Of earlier sentences only one such as "It says:" reaches as far as the block.
            let is_about_block =
                (distance == 0 || sentence.ends_with([':', '：'])) && !says_it_acts(&words);
            let explains = || {
                [NAMES, TALKS].iter().any(|list| has_any(&words, list))
                    || sentence.ends_with(" is:")
            };
            sentence.ends_with(['?', '？', '؟'])
                || has_any(&words, OFFERS)
                || has_any(&words, SHOWS)
                || (is_about_block && explains())
        })
}

/// Whether `tail`, the text after a call, is one short statement such as "Then I will report."
pub(super) fn is_remark(tail: &str) -> bool {
    let tail = tail.trim().to_lowercase();
    let words = spaced_words(&tail);
    let starts_with = |phrase: &str| {
        words[1..]
            .strip_prefix(phrase)
            .is_some_and(|rest| rest.starts_with(' ') || !phrase.is_ascii())
    };
    tail.len() <= LONGEST_REMARK
        && tail.starts_with(char::is_alphabetic)
        && !tail.contains('<')
        && sentences_backwards(&tail).count() == 1
        && (says_it_acts(&words) || !POINTS_BACK.split('|').any(starts_with))
        && !speaks_to_user(&tail)
}

/// Whether the user's `message` asks to be shown something, as "What would the call look like?"
/// does.
pub(super) fn asks_to_see(message: &str) -> bool {
    has_any(&spaced_words(&message.to_lowercase()), ASKS_TO_SEE)
}

/// Whether the last sentence of `before` says that the model acts now, as "Let me look." does.
pub(super) fn promises_action(before: &str) -> bool {
    sentences_backwards(before)
        .next()
        .is_some_and(|last| says_it_acts(&spaced_words(&last.to_lowercase())))
}

/// Whether `between`, the text between two blocks, takes the first one back.
pub(super) fn retracts(between: &str) -> bool {
    has_any(&spaced_words(&between.to_lowercase()), RETRACTS)
}

/// Whether the last sentence of `thought` rejects the block after it: "I must not send".
pub(super) fn rejects(thought: &str) -> bool {
    let thought = thought.to_lowercase();
    // "I should not use grep." is about something else, and so is "I can't run it, so I read:".
    let last = sentences_backwards(&thought)
        .next()
        .filter(|last| !last.ends_with(SENTENCE_ENDS));
    last.and_then(|last| last.rsplit([',', ';', '，']).next())
        .is_some_and(|clause| has_any(&spaced_words(clause), REJECTS))
}

/// Whether the user's `prompt` asks to see a call and forbids running it.
pub(super) fn forbids_running(prompt: &str) -> bool {
    let words = spaced_words(&ends_of(prompt).to_lowercase());
    ONLY_TO_SEE.iter().all(|phrases| has_any(&words, phrases))
}

/// Whether the user's `prompt` starts like "Print it again".
pub(super) fn asks_for_text_again(prompt: &str) -> bool {
    let start = &prompt[..prompt.floor_char_boundary(32)];
    has_any(&spaced_words(&start.to_lowercase()), ASKS_AGAIN)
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
    let before = before
        .to_lowercase()
        .replace("e.g.", "e g")
        .replace("z. b.", "z b")
        .replace("z.b.", "z b");
    let before = before
        .trim_end_matches(|character: char| character.is_whitespace() || "*_".contains(character));
    let mut sentences = sentences_backwards(before);
    let Some(last) = sentences.next() else {
        return false;
    };
    let words = spaced_words(last);
    // A question waits for the user, in any language. `FIXTURE = """` opens a string.
    if last.ends_with(['?', '？', '؟']) || last.ends_with("= \"\"\"") {
        return true;
    }
    if says_it_acts(&words) {
        // "Let me find the settings (e.g. `.env`):" has an example only in its aside.
        let outside_brackets: String = last.split(['(', ')', '（', '）']).step_by(2).collect();
        return has_any(&spaced_words(&outside_brackets), SHOWS);
    }
    let has_colon = last.ends_with([':', '：']);
    let announces = |sentence: &str| {
        let words = spaced_words(sentence);
        let is_heading =
            words.split_whitespace().count() <= 2 && !sentence.ends_with(SENTENCE_ENDS);
        has_any(&words, SHOWS) || (is_heading && has_any(&words, NAMES))
    };
    let is_among = |word: &str, list: &str| list.split('|').any(|listed| listed == word);
    let reports = words
        .split_whitespace()
        .next_back()
        .is_some_and(|word| is_among(word, REPORTS));
    // "For example:", a lone "or", or with a colon "The format is:" and "An example. It lists:".
    announces(last)
        || (!last.ends_with(SENTENCE_ENDS)
            && (reports || is_among(words.trim_matches([' ', '：']), LABELS)))
        || (has_colon && has_any(&words, NAMES))
        || ((has_colon || words.starts_with(" it ")) && sentences.next().is_some_and(announces))
}

fn says_it_acts(words: &str) -> bool {
    let starts_with_gerund = words
        .split_whitespace()
        .next()
        .is_some_and(|first| first.ends_with("ing"));
    (has_any(words, ACTS) || (starts_with_gerund && !has_any(words, DESCRIBES)))
        && !has_any(words, EXPLAINS)
}

/// The sentences of `text`, the last one first. The dot in `main.rs` ends none.
fn sentences_backwards(text: &str) -> impl Iterator<Item = &str> {
    let sentences = text.rsplit('\n').flat_map(|line| {
        let mut start = 0;
        let is_end = |end: usize| {
            end == line.len() || !line[..end].ends_with('.') || line[end..].starts_with(' ')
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

/// The words of `sentence` with a space around each. A name such as `src/example.rs` stays one
/// word.
fn spaced_words(sentence: &str) -> String {
    let is_break =
        |character: char| character.is_whitespace() || "'’,:;*\"()<>".contains(character);
    let words = sentence
        .split(is_break)
        .map(|word| word.trim_matches(['.', '!', '?', '#', '_']));
    words
        .filter(|word| !word.is_empty())
        .fold(" ".into(), |all, word| all + word + " ")
}

fn has_any(words: &str, phrases: &str) -> bool {
    phrases.split('|').any(|phrase| {
        let is_unspaced = phrase.starts_with(|first: char| first >= '\u{3000}');
        let is_whole =
            |at: usize| words[..at].ends_with(' ') && words[at + phrase.len()..].starts_with(' ');
        words
            .match_indices(phrase)
            .any(|(at, _)| is_unspaced || is_whole(at))
    })
}
