//! `corrigo report`, on journals whose history is known.

use std::time::Duration;

use corrigo::journal::Journal;
use corrigo::relay::Finished;
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::chat;
use crate::support::journal::{SOUND, TRAILING_COMMA, lines, played, request, run, store};

const LEAKED: &str =
    "<tool_call>\n{\"name\": \"bash\", \"arguments\": {\"command\": \"ls\"}}\n</tool_call>";

fn hour(number: u64) -> Timestamp {
    "2026-05-01T00:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_hours(number)
}

fn call(request: &Value, arguments: &str) -> Finished {
    played(request, &[chat::call_turn(arguments)])
}

/// The report, as JSON and as text, on `(hour, count, turn)`.
fn report<'a>(
    history: impl IntoIterator<Item = (u64, usize, &'a Finished)>,
    args: &[&str],
) -> (Value, String) {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("journal.db");
    let mut journal = Journal::create(&path).unwrap();
    history
        .into_iter()
        .for_each(|(number, count, turn)| store(&mut journal, hour(number), count, turn, None));
    (
        lines(&run(&path, &[&["report", "--json"], args].concat())).remove(0),
        run(&path, &[&["report"], args].concat()),
    )
}

#[test]
fn it_names_the_hour_at_which_a_model_began_to_leak_and_the_flag_that_stops_it() {
    let request = request("qwen", "");
    let (clean, leaked) = (
        call(&request, SOUND),
        played(&request, &[chat::text_turn(LEAKED)]),
    );
    let leaks = |number| if number < 6 { 1 } else { 20 };
    let history = (0..10).flat_map(|number| {
        [
            (number, 50 - leaks(number), &clean),
            (number, leaks(number), &leaked),
        ]
    });
    let (json, text) = report(history.clone(), &[]);
    let change = json!({"at": hour(6), "before": 0.02, "after": 0.4});
    assert_eq!(
        (&json["turns"], &json["models"][0]["rate"]),
        (&json!(500), &json!(0.172))
    );
    for table in ["models", "tools", "rules"] {
        assert_eq!(json[table][0]["change"], change, "{table}");
    }
    assert!(
        text.contains("from 2.0% to 40.0% at 2026-05-01 06:00")
            && text.contains("--tool-call-parser hermes"),
        "{text}"
    );

    assert_eq!(
        report(history.clone(), &["--since", "2026-05-01T08:30Z"]).0["turns"],
        100
    );
    assert_eq!(report(history, &["--model", "glm*"]).0["turns"], 0);
}

#[test]
fn it_sees_no_change_in_noise() {
    let (clean, broken) = (
        call(&request("m", ""), SOUND),
        call(&request("m", ""), TRAILING_COMMA),
    );
    let mut random = fastrand::Rng::with_seed(7);
    let history = (0..200).flat_map(|number| {
        let hits = (0..30).filter(|_| random.u8(..10) == 0).count();
        [(number, 30 - hits, &clean), (number, hits, &broken)]
    });
    assert_eq!(report(history, &[]).0["models"][0]["change"], Value::Null);
}

#[test]
fn it_blames_a_new_schema_and_its_confusing_parameter() {
    let (old, mut new) = (request("m", ""), request("m", ""));
    new["tools"][0]["function"]["parameters"]["properties"]["timeout"] = json!({"type": "integer"});
    let (clean, mistyped) = (
        call(&old, SOUND),
        call(&new, r#"{"command": "ls", "timeout": "30"}"#),
    );
    let (json, text) = report([(0, 40, &clean), (1, 30, &mistyped)], &[]);
    assert_eq!(
        (&json["tools"][0]["rate"], &json["tools"][1]["rate"]),
        (&json!(1.0), &json!(0.0))
    );
    assert_eq!(
        (
            &json["parameters"][0]["parameter"],
            &json["parameters"][0]["count"]
        ),
        (&json!("timeout"), &json!(30))
    );
    assert!(
        text.contains("Compare the two schemas of bash")
            && text.contains("`timeout` of bash was wrong 30 times"),
        "{text}"
    );
}

#[test]
fn it_prices_failed_attempts_and_unused_tools_and_marks_estimates() {
    let mut request = request("m", "");
    let unused = json!({"type": "function", "function": {"name": "browse", "description": "word ".repeat(200)}});
    request["tools"]
        .as_array_mut()
        .unwrap()
        .push(unused.clone());
    let usage = "data: {\"choices\": [], \"usage\": {\"prompt_tokens\": 100, \"completion_tokens\": 7}}\n\ndata: [DONE]";
    let asked_again = played(
        &request,
        &["{}", SOUND].map(|call| chat::call_turn(call).replace("data: [DONE]", usage)),
    );
    let thoughts = chat::reasoning("Let me think about that again. ").repeat(2000);
    let looped = played(
        &request,
        &[chat::role() + &thoughts, chat::call_turn(SOUND)],
    );
    let (json, text) = report([(0, 20, &asked_again), (0, 4, &looped)], &[]);

    let failed = |end: &str| {
        json["failed_attempts"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["end"] == end)
            .unwrap()
    };
    assert_eq!(
        (
            &failed("invalid-call")["tokens"],
            &failed("invalid-call")["estimated_tokens"]
        ),
        (&json!(2140), &json!(0))
    );
    assert_eq!(
        failed("loop")["estimated_tokens"],
        looped.report.attempts[0].output_bytes
    );
    let tokens = unused.to_string().len() / 4;
    let declared = json!({"tool": "browse", "requests": 24, "calls": 0, "estimated_tokens_per_request": tokens});
    assert_eq!(json["declared_tools"]["tools"][0], declared);
    assert!(
        text.contains(&format!(
            "an estimated {tokens} tokens to each request: browse."
        )),
        "{text}"
    );
}
