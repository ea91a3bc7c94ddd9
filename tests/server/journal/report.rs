//! `corrigo report`, on journals whose history is known.

use std::time::Duration;

use corrigo::Outcome;
use corrigo::basics::Usage;
use corrigo::journal::Journal;
use corrigo::relay::Finished;
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::journal::{
    SOUND, TRAILING_COMMA, ask, echo, id_of, lines, played, request, run, store,
};
use crate::support::{Launch, Mock, chat, dead_port, eventually};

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

#[test]
fn it_counts_the_turns_that_would_have_failed_and_blames_the_model_only_for_its_own() {
    let request = request("m", "");
    let mut asked_again = played(&request, &["{}", SOUND].map(chat::call_turn));
    for (attempt, end_ms) in asked_again.report.attempts.iter_mut().zip([400, 1000]) {
        attempt.timing.end_ms = end_ms;
        attempt.usage = Some(Usage {
            input: 90,
            output: 10,
            ..Usage::default()
        });
    }
    let resent = played(&request, &[chat::role(), chat::call_turn(SOUND)]);
    let tidied = played(&request, &[chat::text_turn("<think>Hm.</think>Done.")]);
    let (mended, mut interrupted) = (call(&request, TRAILING_COMMA), call(&request, SOUND));
    interrupted.report.outcome = Outcome::Cancelled;
    let history = [
        (0, 2, &asked_again),
        (0, 1, &mended),
        (0, 4, &resent),
        (0, 1, &tidied),
        (0, 12, &interrupted),
    ];
    let (json, text) = report(history, &[]);
    let kinds =
        json!({"answer": 3, "request": 0, "upstream": 4, "tools": 0, "policy": 0, "tidying": 1});
    assert_eq!(
        (&json["help"]["kinds"], &json["models"][0]["rate"]),
        (&kinds, &json!(0.2))
    );
    for line in [
        "7 turns (35.0%) would have failed without corrigo",
        "added 1.2 s and 200 tokens, 50.0% of all",
    ] {
        assert!(text.contains(line), "{text}");
    }
}

#[test]
fn its_advice_fits_the_server_and_the_cause() {
    let from = |fingerprint: &str, turn: String| {
        let marked = turn.replace(
            r#""choices""#,
            &format!(r#""system_fingerprint":"{fingerprint}","choices""#),
        );
        played(&request("qwen3", ""), &[marked])
    };
    let advice = |turn: &Finished| report([(0, 5, turn)], &[]).0["advice"].to_string();
    for (turn, right, wrong) in [
        (from("fp_ollama", chat::text_turn(LEAKED)), "Ollama", "vLLM"),
        (
            from("b7010-1a2b3c4", chat::text_turn(LEAKED)),
            "--jinja",
            "vLLM",
        ),
        (
            from(
                "vllm-0.36.0-a3b21f94",
                chat::text_turn("<think>Hm.</think>Done."),
            ),
            "parser qwen3",
            "deepseek",
        ),
        (
            from("", chat::call_turn(TRAILING_COMMA)),
            "quantised",
            "strict",
        ),
        (
            played(
                &request("m", ""),
                &[chat::text_turn(""), chat::call_turn(SOUND)],
            ),
            "template",
            "token limit",
        ),
    ] {
        let advice = advice(&turn);
        assert!(
            advice.contains(right) && !advice.contains(wrong),
            "{advice}"
        );
    }
}

#[test]
fn a_name_with_and_without_the_tag_latest_is_one_model() {
    let [bare, tagged] =
        ["granite", "granite:latest"].map(|model| call(&request(model, ""), SOUND));
    for name in ["granite", "granite:latest"] {
        let (json, _) = report([(0, 2, &bare), (0, 3, &tagged)], &["--model", name]);
        assert_eq!(json["models"][0]["turns"], 5, "{name}");
    }
}

#[test]
fn a_dead_first_upstream_is_named_though_no_turn_failed() {
    let (mock, (_socket, dead)) = (echo(), dead_port());
    let upstreams = format!(
        "[upstreams.near]\nurl = '{dead}'\n[upstreams.far]\nurl = '{}'",
        mock.url()
    );
    let proxy = Launch::default()
        .config(&upstreams)
        .config("[models.m]\nupstreams = ['near', 'far']")
        .start();
    let id = id_of(&ask(&proxy, "m", SOUND));
    let report = || run(&proxy.journal(), &["report"]);
    eventually("it is counted", || {
        report().contains("1 attempt of m failed at the upstream `near`")
    });
    assert!(report().contains("Start that server") && !report().contains("Nothing has gone wrong"));
    let shown = run(&proxy.journal(), &["show", &id]);
    assert!(
        shown.contains("no-connection") && shown.contains("would have failed on an upstream"),
        "{shown}"
    );
}

#[test]
fn a_failure_has_its_cause_on_record_and_its_message_only_under_capture() {
    let failures = [
        (401, "Incorrect API key provided", "key"),
        (429, "You exceeded your plan (insufficient_quota)", "quota"),
        (429, "Slow down", "rate-limit"),
        (404, "model 'm' not found", "unknown-model"),
        (
            400,
            "This model's maximum context length is 4096 tokens",
            "prompt-too-long",
        ),
        (500, "CUDA error: out of memory", "out-of-memory"),
        (503, "Loading model", "overloaded"),
        (500, "Oops", "server-error"),
    ];
    let mock = Mock::start(move |peer| {
        let (status, message, _) = failures[peer.number / 2];
        peer.whole(
            status,
            &[],
            json!({"error": {"message": message}}).to_string(),
        )
    });
    let proxy = Launch::before(&mock)
        .config("[models.kept]\ncapture = true")
        .start();
    for (_, message, cause) in failures {
        for model in ["m", "kept"] {
            let id = id_of(&ask(&proxy, model, SOUND));
            eventually("it is on record", || {
                run(&proxy.journal(), &["log"]).contains(&id)
            });
            let whole = lines(&run(&proxy.journal(), &["show", &id, "--json"])).remove(0);
            assert_eq!(
                [&whole["cause"], &whole["attempts"][0]["cause"]],
                [cause; 2]
            );
            let shown = run(&proxy.journal(), &["show", &id]);
            assert!(
                shown.contains(cause) && shown.contains(message) == (model == "kept"),
                "{shown}"
            );
        }
    }
}

#[test]
fn a_shaken_turn_was_helped_and_is_estimated_by_what_was_sent() {
    let mut asked = request("m", "Go.");
    for id in ["a", "b", "c", "d"] {
        let call =
            json!({"id": id, "type": "function", "function": {"name": "bash", "arguments": SOUND}});
        asked["messages"].as_array_mut().unwrap().extend([
            json!({"role": "assistant", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": id, "content": "word ".repeat(1000)}),
        ]);
    }
    let mock = Mock::streaming([
        chat::call_turn("{}"),
        chat::call_turn(SOUND),
        chat::text_turn("Done."),
    ]);
    let flags = ["--overflow=shake", "--context=2048"];
    let mut proxy = Launch::before(&mock).args(flags).start();
    for _ in 0..2 {
        proxy.send(&asked).reply().finish();
    }
    proxy.signal("TERM");
    proxy.wait();
    let sent = mock.requests()[0].body.len();
    assert!(sent < asked.to_string().len() / 2);
    let records = proxy.records();
    let reasked = records
        .iter()
        .find(|record| record["outcome"] == "repaired")
        .unwrap();
    assert_eq!(
        reasked["attempts"][0]["estimate"]["input"],
        sent.div_ceil(4)
    );
    let text = run(&proxy.journal(), &["report"]);
    assert!(
        text.contains("1 on a request that the server rejects"),
        "{text}"
    );
}

/// A turn that calls the tool `name`.
fn turn_calling(name: &str, arguments: Value) -> String {
    let named = |name| format!(r#""name":"{name}""#);
    chat::call_turn(&arguments.to_string()).replace(&named("bash"), &named(name))
}

#[test]
fn reports_of_problems_and_denials_are_counted_and_shown() {
    let complaint = json!({"tool": "bash", "problem": "Which shell?"});
    let complaint = turn_calling("report_problem", complaint);
    let mock = Mock::start(
        move |peer| match peer.request.json()["messages"][1].is_null() {
            true => peer.stream(&complaint),
            false => peer.stream(&chat::call_turn(SOUND)),
        },
    );
    let config = "feedback = true\n[[policy]]\nname = 'no-shell'\ntool = 'bash'\naction = 'deny'";
    let mut proxy = Launch::before(&mock)
        .config(config)
        .args(["--capture"])
        .start();
    let ids = [(); 3].map(|()| id_of(&proxy.turn(true)));
    proxy.signal("TERM");
    proxy.wait();
    let print = |args: &[&str]| run(&proxy.journal(), args);

    let json = lines(&print(&["report", "--json"])).remove(0);
    let (tool, rule) = (&json["tools"][0], &json["rules"][0]);
    assert_eq!(
        json!([tool["tool"], tool["reported"], tool["turns"], tool["rate"]]),
        json!(["bash", 3, 0, 0.0])
    );
    assert_eq!(
        json!([rule["stage"], rule["rule"], rule["count"]]),
        json!(["policy", "no-shell", 6])
    );
    assert!(print(&["report"]).contains("reported a problem with bash 3 times"));
    assert_eq!(
        lines(&print(&["log", "--json", "--tool", "report_problem"])).len(),
        3
    );
    let shown = print(&["show", &ids[0]]);
    for words in [
        "answered report_problem about bash, in attempt 1",
        "nothing vouches for it: \"Which shell?\"",
        "corrigo answered  Noted.",
        "denied policy/no-shell in bash\n  attempt 3",
    ] {
        assert!(shown.contains(words), "{words}\n{shown}");
    }
}

#[test]
fn a_shake_after_an_overflow_counts_as_a_mended_request() {
    let mock = Mock::start(|peer| match peer.request.body.len() {
        ..4000 => peer.stream(&chat::text_turn("Done.")),
        _ => {
            let message = "This model's maximum context length is 1024 tokens.";
            peer.whole(400, &[], json!({"error": {"message": message}}).to_string())
        }
    });
    let mut request = request("m", "Go on.");
    for id in ["a", "b", "c"] {
        let call =
            json!({"id": id, "type": "function", "function": {"name": "bash", "arguments": SOUND}});
        request["messages"].as_array_mut().unwrap().extend([
            json!({"role": "assistant", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": id, "content": "word ".repeat(300)}),
        ]);
    }
    let proxy = Launch::before(&mock).config("overflow = 'shake'").start();
    let shown = run(
        &proxy.journal(),
        &["show", &id_of(&proxy.send(&request).reply().finish())],
    );
    assert!(
        shown.contains("failed on a request that the server rejects"),
        "{shown}"
    );
}
