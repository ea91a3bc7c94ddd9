//! Plays errors in the words of many servers: real ones that call for a mend, and ordinary ones
//! that call for none.

use serde::Deserialize;
use serde_json::{Value, json};

use super::lines_of;
use super::requests::{Exchange, exchanges};

/// An error that takes the place of the first one in the exchange that it is `like`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wording {
    like: String,
    /// The public thread that reports it.
    #[serde(default)]
    source: String,
    status: u16,
    body: Value,
}

fn check(file: &str) {
    let (exchanges, wordings): (Vec<_>, Vec<Wording>) = (exchanges().collect(), lines_of(file));
    let difference = |Wording {
                          like,
                          source,
                          status,
                          body,
                      }: &Wording| {
        let model = exchanges.iter().find(|exchange| exchange.id == *like);
        let mut exchange: Exchange = model.expect(like).clone();
        exchange.answers[0] = json!({"status": status, "body": body});
        let difference = exchange.check(exchange.routes().next()?).err()?;
        Some(format!("{like} {source}: {body}\n{difference:.300}"))
    };
    let differences: Vec<_> = wordings.iter().filter_map(difference).collect();
    assert!(
        differences.is_empty(),
        "{}\n\n{} of {} wordings differ",
        differences.join("\n\n"),
        differences.len(),
        wordings.len()
    );
}

#[test]
fn each_real_wording_gets_its_mend_at_once() {
    check("requests/wordings.jsonl");
}

#[test]
fn an_ordinary_error_passes_after_one_request() {
    check("requests/ordinary-errors.jsonl");
}
