//! Repairs some JSON, and then a streamed turn whose call leaked as text.
//!
//! `cargo run --example repair_turn --no-default-features`

use corrigo::{Api, JsonRepair, Turn};
use serde_json::json;

fn main() -> Result<(), corrigo::Error> {
    let schema = json!({
        "type": "object",
        "properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}},
        "required": ["command"],
    });

    let mended = JsonRepair::new()
        .schema(&schema.to_string())?
        .repair("{'command': 'cargo test', 'timeout': '600'}")?;
    let rules: Vec<_> = mended.repairs.iter().map(|repair| &repair.rule).collect();
    println!("{} by {rules:?}\n", mended.text);

    let tools = json!([{"type": "function", "function": {"name": "bash", "parameters": schema}}]);
    let request = json!({"model": "any", "stream": true, "messages": [], "tools": tools});
    let mut turn = Turn::new(Api::Chat, &request.to_string());
    let pieces = [
        "Listing.\n<tool_",
        r#"call>{"name": "bash", "argum"#,
        r#"ents": {"command": "ls"}}</tool_call>"#,
    ];
    let choices = pieces.map(|piece| json!({"index": 0, "delta": {"content": piece}}));
    for choice in choices
        .into_iter()
        .chain([json!({"index": 0, "delta": {}, "finish_reason": "stop"})])
    {
        let event = format!(
            "data: {}\n\n",
            json!({"id": "chatcmpl-1", "model": "any", "choices": [choice]})
        );
        print!("{}", String::from_utf8_lossy(&turn.push(event.as_bytes())));
    }
    let (rest, report) = turn.finish();
    println!(
        "{}The turn was {}.",
        String::from_utf8_lossy(&rest),
        report.outcome
    );
    Ok(())
}
