//! The metrics, and the dashboard and alerts under a real Prometheus.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::journal::{SOUND, TRAILING_COMMA, ask, echo, played, request};
use crate::support::{Client, Launch, Mock, chat, eventually, get};

fn deploy(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("deploy")
        .join(file)
}

#[track_caller]
fn promtool(command: impl FnOnce(&mut Command) -> &mut Command) {
    let output = command(&mut Command::new("promtool"))
        .output()
        .expect("promtool comes with Debian's prometheus");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

/// A process that is killed with the test.
struct Running {
    child: Child,
    output: PathBuf,
}

impl Running {
    fn start(command: &mut Command, output: PathBuf) -> Self {
        let file = File::create(&output).unwrap();
        Self {
            child: command
                .stdout(file.try_clone().unwrap())
                .stderr(file)
                .spawn()
                .unwrap(),
            output,
        }
    }

    /// The address on the first line of its output that has `label`.
    fn address(&self, label: &str) -> SocketAddr {
        let find = || {
            let output = fs::read_to_string(&self.output).unwrap();
            let line = output
                .split_inclusive('\n')
                .find(|line| line.contains(label) && line.ends_with('\n'))?;
            line.split([' ', '/', '=', '\n'])
                .find_map(|word| word.parse().ok())
        };
        eventually(label, || find().is_some());
        find().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _already_gone = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn every_metric_of_the_reference_is_there_before_any_turn() {
    let mock = echo();
    let proxy = Launch::before(&mock).start();
    let page = get(proxy.admin, "/metrics", &[]).text();
    let mut exported: Vec<_> = page
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();
    let reference = corrigo::metrics::reference().unwrap();
    let mut listed: Vec<_> = reference
        .lines()
        .filter_map(|line| line.split('`').nth(1))
        .collect();
    exported.sort_unstable();
    listed.sort_unstable();
    assert_eq!(exported, listed);
    assert!(page.contains(
        "corrigo_repairs_total{model=\"other\",rule=\"trailing-comma\",stage=\"json\"} 0"
    ));
}

#[test]
fn a_turn_is_counted_under_each_of_its_labels() {
    let usage = "data: {\"choices\": [], \"usage\": {\"prompt_tokens\": 100, \"completion_tokens\": 7}}\n\ndata: [DONE]";
    let looping = chat::role() + &chat::reasoning("Let me think about that again. ").repeat(2000);
    let [invalid, broken] =
        ["{}", TRAILING_COMMA].map(|call| chat::call_turn(call).replace("data: [DONE]", usage));
    let mock = Mock::streaming([looping, invalid, broken]);
    let proxy = Launch::before(&mock).start();
    ask(&proxy, "a\"b\\\nc", "");
    for (name, label, count) in [
        ("turns_total", r#"model="a\"b\\\nc",outcome="repaired""#, 1),
        ("repairs_total", r#"rule="trailing-comma",stage="json""#, 1),
        ("refusals_total", r#"stage="coerce""#, 1),
        ("loops_total", r#"channel="reasoning""#, 1),
        ("retries_total", r#"reason="loop""#, 1),
        ("retries_total", r#"reason="invalid-call""#, 1),
        ("tokens_total", r#"direction="input""#, 200),
        ("tokens_total", r#"direction="output""#, 14),
        ("turn_duration_seconds_count", r#"api="chat""#, 1),
        ("first_chunk_seconds_count", r#"api="chat""#, 1),
        ("hold_seconds_count", r#"api="chat""#, 1),
        ("streams_active", "", 0),
    ] {
        assert_eq!(
            proxy.metric(&format!("corrigo_{name}"), label),
            f64::from(count),
            "{name} {label}"
        );
    }
    let page = proxy.journal().with_file_name("metrics");
    fs::write(&page, get(proxy.admin, "/metrics", &[]).body).unwrap();
    promtool(|tool| {
        tool.args(["check", "metrics"])
            .stdin(File::open(&page).unwrap())
    });
}

#[test]
fn models_tools_and_paths_add_no_series_after_the_first_hundred() {
    let mock = Mock::start(|peer| match peer.request.target() {
        chat::PATH => {
            let tool = peer.request.json()["model"].as_str().unwrap().to_owned();
            peer.stream(&chat::call_turn(SOUND).replace("bash", &tool))
        }
        _ => peer.whole(404, &[], "{}"),
    });
    let proxy = Launch::before(&mock).start();
    let (mut client, mut series) = (Client::connect(proxy.address), Vec::new());
    for number in 0..400 {
        let name = format!("name{number}");
        let body = request(&name, "").to_string().replace("bash", &name);
        client = client
            .send("POST", chat::PATH, &[], body)
            .reply()
            .finish_and_keep()
            .1;
        client = client
            .send("GET", &format!("/v1/{name}"), &[], "")
            .reply()
            .finish_and_keep()
            .1;
        if [200, 399].contains(&number) {
            series.push(get(proxy.admin, "/metrics", &[]).text().lines().count());
        }
    }
    assert_eq!(series[0], series[1]);
    assert_eq!(
        proxy.metric("corrigo_turns_total", "model=\"other\""),
        300.0
    );
}

#[test]
fn ten_thousand_models_add_no_series_to_those_of_the_first_hundred() {
    let metrics = corrigo::metrics::Metrics::new().unwrap();
    metrics.start_at_zero(["replay"]);
    let mut report = played(&request("m", ""), &[chat::call_turn(TRAILING_COMMA)]).report;
    let mut series_after = |numbers: std::ops::Range<usize>| {
        for number in numbers {
            report.model = format!("model-{number}");
            metrics.observe(&report, std::time::Duration::ZERO);
        }
        metrics.render().unwrap().lines().count()
    };
    assert_eq!(series_after(0..100), series_after(100..10_000));
}

#[test]
fn promtool_passes_the_configuration_and_the_tests_of_the_alerts() {
    promtool(|tool| {
        tool.args(["check", "config"])
            .arg(deploy("prometheus/prometheus.yml"))
    });
    promtool(|tool| {
        tool.args(["test", "rules"])
            .arg(deploy("prometheus/alerts_test.yml"))
    });
}

#[test]
fn every_query_of_the_dashboard_returns_data_from_the_demo() {
    let directory = TempDir::new().unwrap();
    let file = |name: &str| directory.path().join(name);
    let mut demo = Command::new(env!("CARGO_BIN_EXE_corrigo"));
    let demo = Running::start(
        demo.args(["demo", "--serve", "--journal"])
            .arg(file("journal.db")),
        file("demo.log"),
    );
    let config = fs::read_to_string(deploy("prometheus/prometheus.yml")).unwrap();
    let config = config
        .replace("15s", "500ms")
        .replace("127.0.0.1:7118", &demo.address("Inspector").to_string());
    fs::write(file("prometheus.yml"), config).unwrap();
    fs::copy(deploy("prometheus/alerts.yml"), file("alerts.yml")).unwrap();
    let flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ];
    let prometheus = Running::start(
        Command::new("prometheus")
            .current_dir(&directory)
            .args(flags),
        file("prometheus.log"),
    );
    let address = prometheus.address("Listening on");

    let dashboard: Value =
        serde_json::from_slice(&fs::read(deploy("grafana/dashboard.json")).unwrap()).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        for query in panel["targets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|target| target["expr"].as_str().unwrap())
        {
            let query = query
                .replace("$model", ".*")
                .replace("$__rate_interval", "1m")
                .replace("$__range", "5m");
            let target = format!(
                "/api/v1/query?query={}",
                form_urlencoded::byte_serialize(query.as_bytes()).collect::<String>()
            );
            eventually(&query, || {
                let reply = get(address, &target, &[]);
                let is_number = |series: &Value| series["value"][1] != "NaN";
                reply.status() == 200
                    && reply.json()["data"]["result"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .any(is_number)
            });
        }
    }
}
