//! Settings, their precedence and their mistakes.

use std::time::Duration;

use corrigo::config::{BaseUrl, Config, Environment, Form, Records, SETTINGS, Sources, Values};
use corrigo::{Api, Mode};

const TWO_UPSTREAMS: &str = r#"
idle_timeout = "5m"

[upstreams.local]
url = "http://localhost:8000/v1"
api = "chat"
first_byte_timeout = "30m"

[upstreams.cloud]
url = "https://openrouter.ai/api/v1"
key_env = "CLOUD_KEY"

[models."qwen*"]
upstreams = ["local", "cloud"]
idle_timeout = "1m"

[models.qwen-small]
upstreams = ["cloud"]
model = "qwen3-0.6b"
"#;

fn sources(toml: &str, variables: &[(&str, &str)]) -> Sources {
    let environment = Environment::default().with("CLOUD_KEY", "sk-marker\n");
    let environment = variables
        .iter()
        .fold(environment, |environment, (name, value)| {
            environment.with(name, value)
        });
    Sources {
        text: Some(toml.to_owned()),
        environment,
        ..Sources::default()
    }
}

fn problems(sources: &Sources) -> Vec<String> {
    Config::load(sources)
        .unwrap_err()
        .0
        .iter()
        .map(ToString::to_string)
        .collect()
}

fn upstream_names(config: &Config, model: &str) -> Vec<String> {
    config
        .route(model, None)
        .unwrap()
        .upstreams
        .iter()
        .map(|upstream| upstream.name.to_string())
        .collect()
}

#[test]
fn a_model_goes_by_its_name_then_by_pattern_then_to_the_first_upstream() {
    let config = Config::load(&sources(TWO_UPSTREAMS, &[])).unwrap();
    assert_eq!(
        upstream_names(&config, "Qwen/Qwen3-Coder"),
        ["local", "cloud"]
    );
    assert_eq!(upstream_names(&config, "qwen-small"), ["cloud"]);
    assert_eq!(upstream_names(&config, "llama"), ["local"]);
    assert_eq!(
        config.route("qwen-small", None).unwrap().upstreams[0]
            .model
            .as_deref(),
        Some("qwen3-0.6b")
    );
    assert_eq!(config.models, ["qwen-small".into()]);

    let route = config.route("qwen3", None).unwrap();
    let minutes = |limit: Duration| limit.as_secs() / 60;
    let limits = route
        .upstreams
        .iter()
        .map(|to| (minutes(to.timeouts.first_byte), minutes(to.timeouts.idle)));
    assert_eq!(limits.collect::<Vec<_>>(), [(30, 1), (20, 1)]);
}

#[test]
fn each_upstream_of_a_model_has_its_own_window() {
    let toml = TWO_UPSTREAMS.replace("api = \"chat\"", "context = 8192") + "max_output = 512";
    let config = Config::load(&sources(&toml, &[("CORRIGO_CONTEXT", "64000")])).unwrap();
    let limits = |model, set| {
        let route = config.route(model, set).unwrap();
        let settings = route
            .upstreams
            .iter()
            .map(|upstream| route.settings_at(upstream));
        settings
            .map(|settings| (settings.context, settings.max_output))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        limits("qwen3", Some("loops=off")),
        [(Some(8192), None), (Some(64000), None)]
    );
    assert_eq!(limits("qwen-small", None), [(Some(64000), Some(512))]);
}

#[test]
fn each_layer_beats_the_one_before() {
    let attempts = |layers: usize| {
        let line = |layer: usize| {
            if layer <= layers {
                format!("attempts = {}", 10 + layer)
            } else {
                String::new()
            }
        };
        let toml = format!(
            "{}\n[upstreams.a]\nurl = 'localhost'\n{}\n[models.m]\n{}",
            line(1),
            line(4),
            line(5)
        );
        let mut sources = sources(
            &toml,
            &[("CORRIGO_ATTEMPTS", if layers >= 2 { "12" } else { "" })],
        );
        if layers >= 3 {
            sources = sources.flag("attempts", 13);
        }
        let header = (layers >= 6).then_some("attempts=2");
        Config::load(&sources)
            .unwrap()
            .route("m", header)
            .unwrap()
            .settings
            .attempts
    };
    assert_eq!(
        [0, 1, 2, 3, 4, 5, 6].map(attempts),
        [3, 11, 12, 13, 14, 15, 2]
    );
}

#[test]
fn a_request_changes_stages_and_rules_but_raises_nothing() {
    let config = Config::load(&Sources {
        text: Some("upstream = 'localhost:8000'".into()),
        ..Sources::default()
    })
    .unwrap();
    let settings = config
        .route(
            "m",
            Some("Loops=OFF, leak = observe,inner-quote=off, attempts=9,"),
        )
        .unwrap()
        .settings;
    assert_eq!(
        (settings.loops, settings.leak, settings.attempts),
        (Mode::Off, Mode::Observe, 3)
    );
    assert_eq!(
        settings
            .rules_off
            .iter()
            .map(|rule| rule.name)
            .collect::<Vec<_>>(),
        ["inner-quote"]
    );
    assert_eq!(config.route("m", None).unwrap().settings.loops, Mode::On);

    let refusal = |header: &str| config.route("m", Some(header)).unwrap_err().to_string();
    for name in [
        "upstream",
        "upstream_key_env",
        "client_token",
        "capture",
        "max_event",
        "idle_timeout",
        "journal",
    ] {
        assert_eq!(
            refusal(&format!("{name}=1")),
            format!("x-corrigo-set: a request cannot set `{name}`")
        );
    }
    assert!(refusal("lops=off").ends_with("did you mean `loops`?"));
    assert!(
        refusal("call-id=off").contains("no setting or rule"),
        "wire repairs cannot be turned off"
    );
    assert!(refusal("loops").contains("name=value"));
}

#[test]
fn all_mistakes_are_reported_at_once_with_their_lines() {
    let toml = "idle_timout = '5m'\nloops = 'maybe'\nmax_event = '5 GB'\nkeep_alive = 30\n\
                [upstreams.local]\nurl = 'ftp://host'\nlisten = '7000'\n\
                [upstreams.cloud]\nurl = 'example.com'\nkey_env = 'ABSENT'\n\
                [models.m]\nupstreams = ['locl']\nrules_off = ['iner-quote']\n[models.qwen2.5]\n";
    let expected = [
        "corrigo.toml:1: unknown key `idle_timout`; did you mean `idle_timeout`?",
        "corrigo.toml:2: loops: `maybe` is not one of on, off, observe",
        "corrigo.toml:3: max_event: `5 GB` is not under 4 GiB",
        "corrigo.toml:4: keep_alive: `30` has no unit; for seconds, write \"30s\"",
        "corrigo.toml:6: url: the scheme is neither http nor https; a base URL looks like http://localhost:8000/v1",
        "corrigo.toml:7: unknown key `listen`; it belongs at the top of the file, above every section",
        "corrigo.toml:10: the variable ABSENT is not set; export it with the provider's key as its value",
        "corrigo.toml:12: there is no upstream `locl`; did you mean `local`?",
        "corrigo.toml:13: rules_off: `iner-quote` is not a rule that can be turned off; did you mean `inner-quote`?",
        "corrigo.toml:14: unknown key `5`; a name with a dot needs quotes, as in [models.\"qwen2.5\"]",
        "CORRIGO_LOG_FORMAT: `xml` is not one of text, json",
        "--attempts: `0` is not a number from 1 to 100",
    ];
    assert_eq!(
        problems(&sources(toml, &[("CORRIGO_LOG_FORMAT", "xml")]).flag("attempts", 0)),
        expected
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_or_typed() {
    let read = |toml: &str| {
        let mut config = Config::load(&sources(toml, &[])).unwrap();
        // The hash is that of the text.
        config.hash = None;
        format!("{config:?}")
    };
    let typed = TWO_UPSTREAMS
        .replace("idle_timeout = \"5m\"", "Idle-Timeout = '5\u{a0}minutes'")
        .replace("\"chat\"", "\"Chat\"")
        .replace("[\"cloud\"]", "\"cloud\"");
    assert_eq!(
        read(&format!("\u{feff}{}", typed.replace('\n', "  \r\n"))),
        read(TWO_UPSTREAMS)
    );
}

#[test]
fn every_default_can_be_written_as_the_reference_shows_it() {
    let settable = SETTINGS
        .iter()
        .filter(|setting| setting.default_text() != "none" || setting.form == Form::List);
    let toml: String = settable
        .map(|setting| format!("{} = '{}'\n", setting.name, setting.default_text()))
        .collect();
    assert_eq!(
        format!("{:?}", Values::load(&sources(&toml, &[])).unwrap()),
        format!("{:?}", Values::default())
    );
    let reference = corrigo::config::reference();
    assert!(
        reference.contains("| `max_request` | `128 MiB` | variable, flag |"),
        "{reference}"
    );
}

#[test]
fn a_path_in_the_file_is_relative_to_the_file() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("own.toml");
    std::fs::write(&file, "journal = 'state/j.db'\nrecords = 'stdout'").unwrap();
    let values = Values::load(&Sources {
        file: Some(file),
        ..Sources::default()
    })
    .unwrap();
    assert_eq!(
        (values.journal, values.records),
        (
            Some(directory.path().join("state/j.db")),
            Some(Records::Stdout)
        )
    );
}

#[test]
fn base_urls_work_as_people_paste_them() {
    let chat = "/v1/chat/completions";
    let azure = "https://n.openai.azure.com/openai/deployments/d";
    for (pasted, client, expected) in [
        (
            "http://localhost:8000",
            chat,
            "http://localhost:8000/v1/chat/completions",
        ),
        (
            " HTTP://LocalHost:8000/v1/ ",
            chat,
            "http://localhost:8000/v1/chat/completions",
        ),
        (
            "localhost:8000/v1",
            "/chat/completions",
            "http://localhost:8000/v1/chat/completions",
        ),
        (
            "192.168.1.9:8000",
            "/health",
            "http://192.168.1.9:8000/health",
        ),
        (
            "[::1]:8000/v1/chat/completions",
            "/v1/models",
            "http://[::1]:8000/v1/models",
        ),
        (
            "api.example.com:8443",
            chat,
            "https://api.example.com:8443/v1/chat/completions",
        ),
        (
            "https://api.example.com/chat/completions",
            chat,
            "https://api.example.com/chat/completions",
        ),
        (
            "https://api.example.com/api/paas/v4",
            chat,
            "https://api.example.com/api/paas/v4/chat/completions",
        ),
        (
            "https://api.example.com/inference",
            chat,
            "https://api.example.com/inference/chat/completions",
        ),
        (
            "https://api.example.com/coding/",
            "/v1/messages?b=1",
            "https://api.example.com/coding/v1/messages?b=1",
        ),
        (
            "https://api.example.com/v1?a=1",
            "/v1/messages?b=1",
            "https://api.example.com/v1/messages?a=1&b=1",
        ),
        (
            "openrouter.ai",
            chat,
            "https://openrouter.ai/api/v1/chat/completions",
        ),
        (
            "https://openrouter.ai/api",
            chat,
            "https://openrouter.ai/api/v1/chat/completions",
        ),
        (
            "https://n.openai.azure.com/",
            chat,
            "https://n.openai.azure.com/openai/v1/chat/completions",
        ),
        (
            &format!("{azure}?api-version=1"),
            chat,
            &format!("{azure}/chat/completions?api-version=1"),
        ),
        (
            &format!("{azure}/chat/completions?api-version=1"),
            chat,
            &format!("{azure}/chat/completions?api-version=1"),
        ),
        (
            "https://g.example/v1beta/openai/",
            chat,
            "https://g.example/v1beta/openai/chat/completions",
        ),
    ] {
        let url: BaseUrl = pasted.parse().unwrap();
        let (path, query) = client
            .split_once('?')
            .map_or((client, None), |(path, query)| (path, Some(query)));
        assert_eq!(
            url.uri(url.join(path), query).unwrap().to_string(),
            expected
        );
    }
    for wrong in [
        "",
        "8000",
        "http://",
        "http://host:80000",
        "http://host:port",
        "ws://host",
        "http:/host",
        "a b",
    ] {
        assert!(wrong.parse::<BaseUrl>().is_err(), "{wrong}");
    }
}

#[test]
fn a_key_goes_in_its_providers_header_and_to_no_other_upstream() {
    let header = |url: &str, api| {
        let config = Config::load(&sources(
            &format!("upstream = '{url}'\nupstream_key_env = 'CLOUD_KEY'"),
            &[],
        ));
        let (name, value) = config.unwrap().upstreams[0].credential(api).unwrap();
        format!("{name}: {}", value.to_str().unwrap())
    };
    assert_eq!(
        header("localhost", Api::Chat),
        "authorization: Bearer sk-marker"
    );
    assert_eq!(
        header("n.openai.azure.com", Api::Chat),
        "api-key: sk-marker"
    );
    assert_eq!(
        header("api.anthropic.com", Api::Messages),
        "x-api-key: sk-marker"
    );

    let both = sources(TWO_UPSTREAMS, &[])
        .flag("upstream", "localhost:1")
        .flag("upstream_key_env", "CLOUD_KEY");
    let held: Vec<_> = Config::load(&both)
        .unwrap()
        .upstreams
        .iter()
        .map(|to| to.holds_key())
        .collect();
    assert_eq!(held, [true, false, true]);
}

#[test]
fn no_secret_is_printed() {
    let toml = "upstream = 'http://user:marker@host/v1?key=marker'\nadmin_token = 'marker'\n\
                [upstreams.b]\nurl = 'host'\nkey_env = 'CLOUD_KEY'";
    let variables = [
        ("HTTPS_PROXY", "http://u:marker@proxy:3128"),
        ("CORRIGO_CLIENT_TOKEN", "marker"),
    ];
    let sound = sources(toml, &variables);
    let config = Config::load(&sound).unwrap();
    assert_eq!(
        config.upstreams[0].credential(Api::Chat).unwrap().1,
        "Basic dXNlcjptYXJrZXI="
    );
    let wrong = "upstream = 'http://u:marker@host:x'\nadmin_token = marker\napi_key = 'marker'\n\
                 [upstreams.a]\nurl = 'host'\nkey_env = 'sk-marker'\n[upstreams.b]\nurl = 'host'\nkey_env = 'gsk_marker'";
    let problems = problems(&sources(wrong, &[]));
    assert_eq!(problems.len(), 5, "{problems:?}");
    let printed = format!("{config:?} {:?} {problems:?}", sound.explain(None).unwrap());
    assert!(!printed.contains("marker"), "{printed}");
}

#[test]
fn a_key_off_loopback_needs_a_client_token() {
    let exposed =
        |toml, variables| Config::load(&sources(toml, variables).flag("listen", "0.0.0.0:7117"));
    assert!(
        exposed(TWO_UPSTREAMS, &[])
            .unwrap_err()
            .to_string()
            .contains("CORRIGO_CLIENT_TOKEN")
    );
    assert!(exposed("upstream = 'host/v1?api_key=k'", &[]).is_err());
    assert!(exposed("upstream = 'u:p@host'", &[]).is_err());
    assert!(exposed(TWO_UPSTREAMS, &[("CORRIGO_CLIENT_TOKEN", "t")]).is_ok());
    assert!(exposed("upstream = 'host/v1?api-version=1'", &[]).is_ok());
}

#[test]
fn an_http_proxy_is_not_used_for_loopback_or_exempt_hosts() {
    let proxied = |variables: &[_]| {
        let config = Config::load(&sources(TWO_UPSTREAMS, variables)).unwrap();
        config
            .upstreams
            .iter()
            .map(|upstream| config.proxy_for(&upstream.url.origin()).is_some())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        proxied(&[("all_proxy", "http://proxy:3128")]),
        [false, true]
    );
    assert_eq!(
        proxied(&[
            ("HTTPS_PROXY", "http://proxy:3128"),
            ("NO_PROXY", ".openrouter.ai")
        ]),
        [false, false]
    );
}

#[test]
fn a_misspelt_variable_is_a_warning_and_those_of_kubernetes_are_not() {
    let variables = [
        ("CORRIGO_LOOP", "off"),
        ("CORRIGO_PORT", "tcp://10.0.0.1:7117"),
        ("CORRIGO_ADMIN_PORT", "1"),
    ];
    let warnings = Config::load(&sources(TWO_UPSTREAMS, &variables))
        .unwrap()
        .warnings;
    let warnings: Vec<_> = warnings.iter().map(ToString::to_string).collect();
    assert_eq!(
        warnings,
        ["CORRIGO_LOOP: this is not a setting; did you mean CORRIGO_LOOPS?"]
    );
}
