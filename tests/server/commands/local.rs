//! Finding a local server, reading its window, and noticing a prompt that it has cut. Each test
//! points the search at ports of its own.
#![cfg(unix)]

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::basics::{Home, finish};
use super::run::{script_as, started};
use crate::support::{Launch, Mock, chat, dead_port, eventually, post};

/// A reply whose usage counts four bytes of the request as a token, up to `window`.
fn counted_reply(request: &[u8], window: usize) -> String {
    let choices = json!([{"index": 0, "message": {"role": "assistant", "content": "OK"}, "finish_reason": "stop"}]);
    let usage = json!({"prompt_tokens": (request.len() / 4).min(window), "completion_tokens": 1});
    json!({"object": "chat.completion", "choices": choices, "usage": usage}).to_string()
}

/// A server with these answers at these paths, which reads at most 4,096 tokens of a turn.
fn server(pages: Value) -> Mock {
    Mock::start(move |peer| match pages.get(peer.request.target()) {
        Some(page) => peer.whole(200, &[], page.to_string()),
        None if peer.request.target() == chat::PATH => {
            peer.whole(200, &[], counted_reply(&peer.request.body, 4096))
        }
        None => peer.whole(404, &[], "{}"),
    })
}

fn llama_cpp() -> Mock {
    server(json!({
        "/v1/models": {"data": [{"id": "a.gguf", "owned_by": "llamacpp"}]},
        "/props": {
            "default_generation_settings": {"n_ctx": 50_000},
            "modalities": {"vision": false},
            "chat_template_caps": {"supports_tools": true},
        },
    }))
}

/// An Ollama with one model that chats and one for embeddings. It tells a window once it has
/// loaded.
fn ollama() -> Mock {
    let is_loaded = AtomicBool::new(false);
    Mock::start(move |peer| {
        let answer = match peer.request.target() {
            "/api/version" => json!({"version": "0.24.0"}),
            "/v1/models" => {
                json!({"object": "list", "data": [{"id": "embed:latest"}, {"id": "small:latest"}]})
            }
            "/api/show" if peer.request.text().contains("embed") => {
                json!({"capabilities": ["embedding"]})
            }
            "/api/show" => json!({"capabilities": ["completion", "tools", "vision"]}),
            "/api/generate" => json!({"done": !is_loaded.swap(true, Ordering::SeqCst)}),
            "/api/ps" if is_loaded.load(Ordering::SeqCst) => {
                json!({"models": [{"name": "small:latest", "context_length": 4096}]})
            }
            "/api/ps" => json!({"models": []}),
            // Old versions know no `truncate`, and cut the prompt here too.
            "/api/chat" => json!({
                "message": {"role": "assistant", "content": "OK"},
                "done": true,
                "prompt_eval_count": (peer.request.body.len() / 4).min(4096),
                "eval_count": 1,
            }),
            _ => return peer.whole(200, &[], counted_reply(&peer.request.body, 4096)),
        };
        peer.whole(200, &[], answer.to_string())
    })
}

fn ports(mocks: &[&Mock]) -> String {
    mocks
        .iter()
        .map(|mock| mock.address.port().to_string())
        .collect::<Vec<_>>()
        .join(",")
}

fn saying(words: usize) -> Value {
    json!({"model": "m", "messages": [{"role": "user", "content": "many small words ".repeat(words / 3)}]})
}

#[test]
fn serve_takes_the_one_real_server_and_gives_it_no_key() {
    let (real, shop) = (
        llama_cpp(),
        server(json!({"/v1/models": {"data": [{"price": 3}]}})),
    );
    let (page, silent) = (
        Mock::answering(200, "<html>"),
        Mock::start(|peer| peer.hang()),
    );
    let proxy = Launch::default()
        .env(
            "CORRIGO_LOCAL_PORTS",
            &ports(&[&shop, &real, &page, &silent]),
        )
        .start();
    assert!(
        proxy
            .log()
            .contains("found llama.cpp (a.gguf: 50000 tokens, tools, no images)"),
        "{}",
        proxy.log()
    );

    let keys = [
        ("authorization", "Bearer marker"),
        ("x-portkey-api-key", "marker"),
        ("cookie", "marker"),
    ];
    assert_eq!(
        post(
            proxy.address,
            "/v1/chat/completions?key=marker",
            &keys,
            saying(3).to_string()
        )
        .status(),
        200
    );
    assert_eq!(
        post(proxy.address, "/v1/embeddings", &keys, "{}").status(),
        404
    );
    assert!(!format!("{:?}", real.requests()).contains("marker"));
}

#[test]
fn several_servers_or_none_are_listed_and_nothing_starts() {
    let (one, other, locked) = (llama_cpp(), ollama(), Mock::answering(401, "{}"));
    for command in [&["serve"][..], &["doctor"], &["run", "--", "true"]] {
        let several = finish(
            Home::new()
                .corrigo(command)
                .env("CORRIGO_LOCAL_PORTS", ports(&[&one, &other])),
        );
        assert_eq!(several.status, 2);
        for line in [
            format!("--upstream {}   llama.cpp", one.url()),
            format!("--upstream {}   Ollama", other.url()),
        ] {
            assert!(several.stderr.contains(&line), "{}", several.stderr);
        }
        let none = finish(
            Home::new()
                .corrigo(command)
                .env("CORRIGO_LOCAL_PORTS", ports(&[&locked])),
        );
        assert!(
            none.status == 2
                && none.stderr.contains("pass --upstream URL")
                && none.stderr.contains("wants a key")
        );
    }
}

#[test]
fn a_named_upstream_is_not_searched_for_and_a_dead_one_is_named_at_once() {
    let (local, (_held, dead)) = (llama_cpp(), dead_port());
    let launch = Launch::default()
        .env("CORRIGO_LOCAL_PORTS", &ports(&[&local]))
        .env("CORRIGO_LISTEN", "127.0.0.1:1");
    let proxy = launch.args([&dead, "--port", "0"]).start();
    eventually("the warning comes", || {
        proxy.log().contains(&format!("({dead}) does not answer"))
    });
    assert_ne!(proxy.address.port(), 1);
    assert!(local.requests().is_empty());
}

#[test]
fn run_passes_on_each_servers_only_model_with_its_window_and_inputs() {
    let listing =
        |owner| json!({"data": [{"id": "m", "owned_by": owner, "max_model_len": 40_000}]});
    let sglang = json!({"/v1/models": listing("sglang"), "/get_model_info": {"has_image_understanding": false}});
    let studio = json!({
        "/v1/models": {"data": [{"id": "m", "owned_by": "organization_owner"}, {"id": "e"}]},
        "/api/v0/models": {"data": [
            {"id": "m", "type": "vlm", "max_context_length": 99_000, "loaded_context_length": 20_000},
            {"id": "e", "type": "embeddings"},
        ]},
    });
    for (mock, name, window, takes_images) in [
        (llama_cpp(), "a.gguf", 50_000, false),
        (ollama(), "small:latest", 4096, true),
        (
            server(json!({"/v1/models": listing("vllm")})),
            "m",
            40_000,
            true,
        ),
        (server(sglang), "m", 40_000, false),
        (server(studio), "m", 20_000, true),
    ] {
        let home = Home::new();
        let mut command = script_as(&home, "opencode", r#"echo "$OPENCODE_CONFIG_CONTENT""#, &[]);
        let ended = finish(command.env("CORRIGO_LOCAL_PORTS", ports(&[&mock])));
        let settings: Value = serde_json::from_str(&ended.stdout).expect(&ended.stderr);
        let model = &settings["provider"]["corrigo"]["models"][name];
        assert_eq!(
            (&model["limit"]["context"], &model["attachment"]),
            (&json!(window), &json!(takes_images))
        );
        assert_eq!(
            ended.stderr.contains("OLLAMA_CONTEXT_LENGTH"),
            window == 4096,
            "{}",
            ended.stderr
        );
    }
}

#[test]
fn the_setting_beats_the_window_of_a_named_upstream() {
    let (home, mock) = (Home::new(), llama_cpp());
    for (flags, window, is_warned) in [
        (&[][..], 50_000, false),
        (&["--context", "90000"], 90_000, true),
    ] {
        let ended = finish(
            script_as(&home, "codex", r#"echo "$@""#, flags).env("CORRIGO_UPSTREAM", mock.url()),
        );
        assert!(
            ended
                .stdout
                .contains(&format!("model_context_window={window} ")),
            "{}",
            ended.stdout
        );
        assert!(ended.stdout.ends_with("-m a.gguf\n"), "{}", ended.stdout);
        assert_eq!(
            ended.stderr.contains("--ctx-size"),
            is_warned,
            "{}",
            ended.stderr
        );
    }
}

#[test]
fn a_cut_prompt_is_recorded_and_a_whole_one_is_not() {
    let mock = server(json!({}));
    let proxy = Launch::before(&mock).start();
    let send = |request: Value| post(proxy.address, chat::PATH, &[], request.to_string());
    let bulk = "many small words ".repeat(9000);
    let image = json!([{"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{bulk}")}}]);
    for message in [
        json!({"role": "user", "content": image}),
        json!({"role": "assistant", "content": "Yes.", "reasoning_content": bulk}),
        json!({"role": "user", "content": " ".repeat(200_000)}),
    ] {
        send(json!({"model": "m", "messages": [message, {"role": "user", "content": "Go on."}]}));
    }
    send(saying(3000));
    assert_eq!(proxy.records(), [] as [Value; 0]);

    let request = saying(9000).to_string();
    assert_eq!(
        send(saying(9000)).text(),
        counted_reply(request.as_bytes(), 4096)
    );
    let record = &proxy.records()[0];
    assert_eq!(
        [&record["notes"][0]["rule"], &record["outcome"]],
        ["cut-prompt", "refused"]
    );
    assert_eq!(proxy.metric("corrigo_cut_prompts_total", ""), 1.0);
}

#[test]
fn run_says_what_to_change_after_a_cut_prompt() {
    let (home, mock) = (Home::new(), ollama());
    let mut command = script_as(
        &home,
        "agent",
        "echo $OPENAI_BASE_URL $OPENAI_MODEL; read line",
        &[],
    );
    let (mut child, line) = started(command.env("CORRIGO_LOCAL_PORTS", ports(&[&mock])));
    assert!(line.ends_with(" small:latest"), "{line}");
    post(
        line.split('/').nth(2).unwrap().parse().unwrap(),
        chat::PATH,
        &[],
        saying(9000).to_string(),
    );
    writeln!(child.stdin.take().unwrap()).unwrap();
    let said = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(
        said.contains("only part of the prompt. Start Ollama with OLLAMA_CONTEXT_LENGTH"),
        "{said}"
    );
}

#[test]
fn doctor_names_a_small_window_whether_or_not_the_server_tells_it() {
    let (told, untold) = (
        ollama(),
        server(json!({"/v1/models": {"data": [{"id": "small"}]}})),
    );
    for (mock, context, advice) in [
        (told, json!(4096), "Its window is 4096 tokens"),
        (
            untold,
            Value::Null,
            "read 4096 tokens of a prompt of 12000 words",
        ),
    ] {
        let ended = finish(&mut Home::new().corrigo(&[
            "doctor",
            &mock.url(),
            "--json",
            "--model",
            "small",
        ]));
        let manifest: Value = serde_json::from_str(&ended.stdout).expect(&ended.stderr);
        assert_eq!(manifest["declared"]["context"], context);
        assert!(
            manifest["advice"].to_string().contains(advice),
            "{manifest}"
        );
    }
}
