//! Plays every case of `corpus/`, whole and at several chunkings.

mod requests;
mod routes;
mod wordings;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use corrigo::case::{Case, Toolbox};
use corrigo::catalog;
use corrigo::record::Report;
use corrigo::settings::Settings;
use serde::de::DeserializeOwned;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus")
}

/// Each line of the corpus's `file`.
fn lines_of<T: DeserializeOwned>(file: impl AsRef<Path>) -> Vec<T> {
    let file = folder().join(file);
    let parse = |line| {
        serde_json::from_str(line).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
    };
    std::fs::read_to_string(&file)
        .unwrap()
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(parse)
        .collect()
}

pub static TOOLBOX: LazyLock<Toolbox> = LazyLock::new(|| {
    Toolbox::parse(&std::fs::read_to_string(folder().join("tools.json")).unwrap()).unwrap()
});

pub static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let mut files: Vec<_> = folder()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.retain(|file| {
        file.extension()
            .is_some_and(|extension| extension == "jsonl")
    });
    files.sort();
    files.iter().flat_map(lines_of).collect()
});

/// The variable `CASE`, which limits the tests to the ids that contain it.
static FILTER: LazyLock<String> = LazyLock::new(|| std::env::var("CASE").unwrap_or_default());

fn chosen_cases() -> impl Iterator<Item = &'static Case> {
    CASES.iter().filter(|case| case.id.contains(&*FILTER))
}

struct Results {
    failures: Vec<String>,
    reports: Vec<Report>,
}

static RESULTS: LazyLock<Results> = LazyLock::new(|| {
    let settings = Arc::new(Settings::default());
    let mut results = Results {
        failures: Vec::new(),
        reports: Vec::new(),
    };
    for case in chosen_cases() {
        let trials = case.play(&TOOLBOX, &settings).unwrap();
        let failure = trials
            .iter()
            .find_map(|trial| Some((trial.form, trial.difference.as_ref()?)));
        results.failures.extend(
            failure.map(|(form, difference)| format!("{} [{form}]\n{difference:.600}", case.id)),
        );
        results
            .reports
            .extend(trials.into_iter().map(|trial| trial.played.finished.report));
    }
    for result in requests::results() {
        match result {
            Ok(report) => results.reports.push(report),
            Err(failure) => results.failures.push(failure),
        }
    }
    results
});

#[test]
fn every_case_gets_what_it_expects() {
    assert!(!RESULTS.reports.is_empty(), "no id contains {:?}", *FILTER);
    let failures = &RESULTS.failures;
    assert!(
        failures.is_empty(),
        "{}\n\n{} of {} cases differ",
        failures.join("\n\n"),
        failures.len(),
        CASES.len()
    );
}

#[test]
fn every_rule_refusal_and_dialect_has_a_case() {
    let mut used = HashSet::new();
    for Report { log, loops, .. } in &RESULTS.reports {
        used.extend(
            log.repairs
                .iter()
                .map(|repair| (true, repair.stage, &*repair.rule)),
        );
        used.extend(
            loops
                .iter()
                .map(|found| (true, corrigo::record::Stage::Loops, &*found.rule)),
        );
        used.extend(
            log.refusals
                .iter()
                .map(|refusal| (false, refusal.stage, &*refusal.reason)),
        );
    }
    let listed: HashSet<_> = (catalog::repairs().map(|rule| (true, rule.stage, rule.0.name)))
        .chain(catalog::refusals().map(|rule| (false, rule.stage, rule.0.name)))
        .collect();
    let names = |rules: Vec<&(bool, _, &str)>| -> Vec<_> {
        rules
            .iter()
            .map(|(_, stage, name)| format!("{stage}/{name}"))
            .collect()
    };
    if FILTER.is_empty() {
        assert_eq!(
            names(listed.difference(&used).collect()),
            [""; 0],
            "these have no case"
        );
    }
    assert_eq!(
        names(used.difference(&listed).collect()),
        [""; 0],
        "these are missing from the catalog"
    );
}

#[test]
fn ids_and_rule_names_are_unique() {
    let mut ids = HashSet::new();
    CASES
        .iter()
        .for_each(|case| assert!(ids.insert(&case.id), "two cases are called {}", case.id));
    let mut names = HashSet::new();
    catalog::repairs().for_each(|rule| {
        assert!(
            names.insert(rule.0.name),
            "two rules are called {}",
            rule.name
        )
    });
}

#[test]
fn a_turn_becomes_a_case_that_holds() {
    /// The frame that shows their defect is not among those that a repair replaces.
    const NEED_A_CAPTURE: [&str; 2] = ["quirk/no-index-two-open", "wire/usage-ends-the-text"];
    let settings = Arc::new(Settings::default());
    let is_sampled = |(number, case): &(usize, &Case)| {
        case.request.is_none() && (number % 7 == 0 || case.upstream.frames.is_some())
    };
    let mut failures = Vec::new();
    for (_, case) in chosen_cases().enumerate().filter(is_sampled) {
        let finished = case
            .play(&TOOLBOX, &settings)
            .unwrap()
            .remove(0)
            .played
            .finished;
        let line =
            serde_json::to_string(&Case::from_trace(&finished.trace, &finished.report)).unwrap();
        let copy: Case = serde_json::from_str(&line).unwrap();
        let trials = copy.play(&TOOLBOX, &settings).unwrap();
        let admits_doubt = copy.about.contains("plays otherwise");
        let holds = trials.iter().all(|trial| trial.difference.is_none());
        if admits_doubt != NEED_A_CAPTURE.contains(&&*case.id) || !(holds || admits_doubt) {
            failures.push(format!("{}: {line:.900}", case.id));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
