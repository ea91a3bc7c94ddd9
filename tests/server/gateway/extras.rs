//! Headers, members of the body, keys and names for single upstreams and models.

use serde_json::{Value, json};

use super::{named, upstream};
use crate::commands::basics::{Home, finish};
use crate::support::journal::run;
use crate::support::{Launch, Mock, chat, get, post};

const HISTORY: &str = r#"[ {"role":"user",  "content":"caf\u00e9", "n": 1.50} ]"#;

#[test]
fn each_attempt_gets_its_own_upstreams_extras_and_then_the_models() {
    let (a, b) = (Mock::answering(503, "{}"), named("b"));
    let proxy = Launch::default()
        .env("ORG", "org-marker")
        .config(&upstream("a", &a.url(), "headers_env.X-Org = 'ORG'\nbody.set = { only_a = 1, top_k = 1, kw.a = 1 }"))
        .config(&upstream(
            "b",
            &b.url(),
            "headers = { X-Title = 'own' }\nbody.drop = ['kw.old', 'seed']\nmax_output = 64",
        ))
        .config("[models.m]\nupstreams = ['a', 'b']\nmodel = { b = 'org/m' }\nheaders.X-Model = 'yes'")
        .config(
            "body.default = { temperature = 0.7, top_p = 0.8, top_k = 20 }\nbody.set = { stop = ['x'], kw.m = true }",
        )
        .start();
    let own = r#""temperature":0,"seed":1,"stop":["y"],"kw":{"old":1,"kept":2},"max_completion_tokens":900"#;
    let body = format!(r#"{{"model":"m","stream":true,"messages":{HISTORY},{own}}}"#);
    let reply = post(
        proxy.address,
        chat::PATH,
        &[("x-title", "client"), ("authorization", "Bearer k")],
        body,
    );
    assert_eq!(chat::assemble(&reply).content, "b");

    let (at_a, at_b) = (&a.requests()[0], &b.requests()[0]);
    let members = |mut body: Value| {
        ["messages", "stream"]
            .map(|key| body.as_object_mut().unwrap().remove(key))
            .into_iter()
            .all(|had| had.is_some())
            .then_some(body)
    };
    let for_a = json!({"model": "m", "temperature": 0, "seed": 1, "stop": ["x"], "max_completion_tokens": 900,
        "kw": {"old": 1, "kept": 2, "a": 1, "m": true}, "only_a": 1, "top_k": 1, "top_p": 0.8});
    let for_b = json!({"model": "org/m", "temperature": 0, "stop": ["x"], "max_completion_tokens": 64,
        "kw": {"kept": 2, "m": true}, "top_k": 20, "top_p": 0.8});
    assert_eq!(
        [members(at_a.json()), members(at_b.json())],
        [Some(for_a), Some(for_b)]
    );
    assert!(at_a.text().contains(HISTORY) && at_b.text().contains(HISTORY));
    let names = ["x-org", "x-title", "x-model", "authorization"];
    assert_eq!(
        names.map(|name| at_a.header(name)),
        [
            Some("org-marker"),
            Some("client"),
            Some("yes"),
            Some("Bearer k")
        ]
    );
    assert_eq!(
        names.map(|name| at_b.header(name)),
        [None, Some("own"), Some("yes"), None]
    );
}

#[test]
fn the_edits_follow_a_bridge_and_make_no_record() {
    let mock = named("a");
    let edits = "api = 'chat'\nbody.drop = ['stream_options']\nbody.set = { top_k = 5, tool_choice = 'none' }";
    let proxy = Launch::default()
        .config(&upstream("a", &mock.url(), edits))
        .start();
    let request = json!({"model": "m", "stream": true, "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}],
        "tools": [{"name": "t", "input_schema": {"type": "object"}}], "tool_choice": {"type": "auto"}});
    assert_eq!(
        post(proxy.address, "/v1/messages", &[], request.to_string()).status(),
        200
    );
    let sent = &mock.requests()[0];
    assert_eq!(
        [&sent.json()["top_k"], &sent.json()["tool_choice"]],
        [&json!(5), &json!("none")]
    );
    assert_eq!(
        (
            sent.text().matches("tool_choice").count(),
            sent.text().contains("stream_options")
        ),
        (1, false)
    );
    assert_eq!(proxy.records(), [] as [Value; 0]);
}

#[test]
fn the_sampling_after_a_loop_beats_a_set_temperature() {
    let looping = chat::role() + &chat::reasoning("Let me think about that again. ").repeat(2000);
    let mock = Mock::streaming([looping, chat::text_turn("Done.")]);
    let proxy = Launch::default()
        .config(&upstream(
            "a",
            &mock.url(),
            "body.set = { temperature = 0, seed = 1 }",
        ))
        .start();
    assert_eq!(chat::assemble(&proxy.turn(true)).content, "Done.");
    let sampling = |number: usize| {
        ["temperature", "seed"].map(|key| mock.requests()[number].json()[key].as_f64())
    };
    assert_eq!(
        [sampling(0), sampling(1)],
        [[Some(0.0), Some(1.0)], [Some(0.7), None]]
    );
}

#[test]
fn betas_add_to_the_clients_and_thinking_stays_under_a_lowered_limit() {
    let mock = Mock::answering(400, "{}");
    let more = "headers.anthropic-beta = 'ours'\nmax_output = 4000";
    let proxy = Launch::default()
        .config(&upstream("a", &mock.url(), more))
        .start();
    let request = |limit| {
        json!({"model": "m", "max_tokens": limit, "thinking": {"budget_tokens": limit - 1}})
            .to_string()
    };
    for limit in [32_000, 3000] {
        post(
            proxy.address,
            "/v1/messages",
            &[("anthropic-beta", "one,two")],
            request(limit),
        );
    }
    let sent = mock.requests();
    assert_eq!(sent[0].header("anthropic-beta"), Some("one,two,ours"));
    assert_eq!(
        sent[0].json(),
        json!({"model": "m", "max_tokens": 4000, "thinking": {"budget_tokens": 2000}})
    );
    assert_eq!(sent[1].text(), request(3000));
}

#[test]
fn a_call_that_the_lowered_limit_cut_is_not_completed() {
    let usage = "data: {\"choices\": [], \"usage\": {\"prompt_tokens\": 9, \"completion_tokens\": 64}}\n\ndata: [DONE]";
    let mock = Mock::streaming([
        chat::call_turn(r#"{"command": "rm -r build""#).replace("data: [DONE]", usage)
    ]);
    let proxy = Launch::before(&mock).args(["--max-output", "64"]).start();
    let mut request = chat::request(true);
    request["max_tokens"] = 9000.into();
    assert_eq!(
        chat::assemble(&proxy.send(&request).reply().finish()).arguments,
        r#"{"command": "rm -r build""#
    );
}

#[test]
fn no_value_of_a_header_is_printed_or_kept() {
    let mock = Mock::start(|peer| {
        let echo = json!({"error": {"message": format!("refused {:?}", peer.request.headers)}});
        peer.whole(401, &[], echo.to_string())
    });
    let config = upstream("a", &mock.url(), "headers.X-Plain = 'first-marker'")
        + "[models.m]\nheaders_env.Authorization = 'SECRET'";
    let launch = Launch::default()
        .config(&config)
        .env("SECRET", "Bearer second-marker");
    let proxy = launch
        .args(["--capture", "--log", "trace", "--records", "stdout"])
        .start();
    let mut seen = proxy.turn(true).text()
        + &post(proxy.address, "/v1/embeddings", &[], r#"{"model":"m"}"#).text();
    assert_eq!(seen.matches("[key]").count(), 4, "{seen}");
    assert!(!proxy.reload(&format!(
        "{config}\nheaders.X-Bad = \"third-marker\\nline\"\nheaders.X-Open = 'fourth-marker"
    )));

    let home = Home::new();
    home.write("corrigo.toml", &config);
    let env = ["run", "--config", "corrigo.toml", "--", "env"];
    for args in [
        &["check"][..],
        &["config", "explain", "--model", "m"],
        &["doctor", "--model", "m"],
        &env,
    ] {
        let ended = finish(home.corrigo(args).env("SECRET", "Bearer second-marker"));
        seen += &(ended.stdout + &ended.stderr);
    }
    seen += &(proxy.log() + &get(proxy.admin, "/metrics", &[]).text());
    for file in [proxy.journal(), proxy.journal().with_extension("db-wal")] {
        seen += &String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default());
    }
    assert!(seen.contains("header x-plain (hidden)") && seen.contains("refused"));
    assert!(!seen.contains("-marker"));
}

#[test]
fn no_spelling_of_a_key_in_any_kind_of_error_is_kept() {
    const KEY: &str = "sk/the-marker+1";
    let said = |words: &str| json!({"error": {"message": format!("{words} {KEY}")}}).to_string();
    let escaped = said("Bad key").replace('/', r"\/").replace('+', r"\u002B");
    let routed = json!({"error": {"message": "Provider error", "metadata": {"raw": escaped}}});
    let call = r#"<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>"#;
    let with_call = json!({"error": {"message": format!("Failed to call a function. {KEY}"),
        "code": "tool_use_failed", "failed_generation": call}});
    let event = |error: &str| format!("{}data: {error}\n\n", chat::role());
    for (status, answer) in [
        (401, escaped.clone()),
        (401, routed.to_string()),
        (400, with_call.to_string()),
        (
            500,
            said("error parsing tool call: raw='{', err=unexpected end"),
        ),
        (200, event(&escaped)),
        (200, event(&with_call.to_string())),
    ] {
        let mock = match status {
            200 => Mock::streaming([answer.clone()]),
            _ => Mock::answering(status, answer.clone()),
        };
        let config = upstream("a", &mock.url(), "key_env = 'KEY'");
        let launch = Launch::default().config(&config).args(["--capture"]);
        let proxy = (launch.env("KEY", KEY).env("CORRIGO_ADMIN_TOKEN", "admin")).start();
        let reply = proxy.turn(true);
        let id = reply.header("x-corrigo-id").unwrap();
        let (path, token) = (
            format!("/api/turns/{id}"),
            [("authorization", "Bearer admin")],
        );
        let seen = [
            get(proxy.admin, &path, &token).text(),
            get(proxy.admin, &format!("{path}/case"), &token).text(),
            post(proxy.admin, &format!("{path}/replay"), &token, "").text(),
            run(&proxy.journal(), &["show", "--json", id]),
            reply.text(),
            proxy.log(),
        ];
        assert!(
            seen[0].contains("[key]") && seen[3].contains("[key]"),
            "{answer}"
        );
        for text in seen {
            assert!(!text.contains("marker"), "{answer}\n{text}");
        }
    }
}

#[test]
fn check_refuses_what_would_break_a_turn_or_give_a_key_away() {
    for (lines, words) in [
        ("body.set = { stream = false }", "cannot change `stream`"),
        ("body.default.n = 2", "cannot change `n`"),
        ("body.drop = ['tools']", "cannot change `tools`"),
        ("body.set.model = 'x'", "in the model's section"),
        ("body.sett = {}", "there is no `body.sett`"),
        ("body.set.top_p = nan", "JSON has no form"),
        ("headers.Host = 'x'", "`host` belongs to the connection"),
        (
            "headers.Transfer-Encoding = 'x'",
            "belongs to the connection",
        ),
        ("headers_env.X-Org = 'UNSET'", "is not set"),
        ("headers.X-Org-Token = 'x'", "could spend the key"),
        (
            "[models.m]\nheaders.Authorization = 'x'",
            "could spend the key",
        ),
        ("key_file = 'absent'", "the key's file"),
        ("weight = 0", "is not a number from"),
        ("[models.m]\nupstreams = [[], 'a']", "a pool needs"),
        (
            "[models.m]\nmodel = { b = 'x' }",
            "`b` is not an upstream of this model",
        ),
    ] {
        let home = Home::new();
        home.write(
            "corrigo.toml",
            &format!(
                "listen = '0.0.0.0:7117'\n{}",
                upstream("a", "localhost", lines)
            ),
        );
        let ended = finish(&mut home.corrigo(&["check"]));
        assert!(
            ended.status == 2 && ended.stderr.contains(words),
            "{lines}: {}",
            ended.stderr
        );
    }
}

#[test]
fn the_list_of_models_has_their_windows() {
    let mock = Mock::answering(
        200,
        r#"{"data": [{"id": "qwen3", "max_model_len": 9}, {"id": "other"}]}"#,
    );
    let proxy = Launch::before(&mock)
        .config("[models.'qwen*']\ncontext = 4096\n[models.own]\ncontext = 512")
        .start();
    let list = get(proxy.address, "/v1/models", &[]).json();
    let windows: Vec<_> = list["data"]
        .as_array()
        .unwrap()
        .iter()
        .map(|model| model["max_model_len"].as_u64())
        .collect();
    assert_eq!(windows, [Some(512), Some(4096), None]);
}

#[test]
fn the_file_in_the_manual_of_0_1_0_still_works() {
    let (local, cloud) = (Mock::answering(503, "{}"), named("cloud"));
    let file = include_str!("../../fixtures/corrigo-0.1.0.toml")
        .replace("http://localhost:8000/v1", &local.url())
        .replace("https://openrouter.ai/api/v1", &cloud.url());
    let proxy = Launch::default()
        .env("OPENROUTER_API_KEY", "made-up")
        .config(&file)
        .start();
    let status = |model: &str| {
        let mut request = chat::request(true);
        request["model"] = model.into();
        proxy.send(&request).reply().finish().status()
    };
    assert_eq!(["qwen3", "utility"].map(status), [200, 503]);
    assert_eq!(
        cloud.requests()[0].header("authorization"),
        Some("Bearer made-up")
    );
    assert_eq!(local.requests()[1].json()["model"], "qwen3-0.6b");
}
