//! The manual's table of settings.

use strum::IntoEnumIterator;

use super::{Group, SETTINGS, Scope, Setting};

/// Every setting in Markdown: a heading and a table for each group.
pub fn reference() -> String {
    let table = |group: Group| {
        let rows: String = SETTINGS
            .iter()
            .filter(|setting| setting.group == group)
            .map(row)
            .collect();
        format!(
            "## {group}\n\n| Setting | Default | Also set by | Meaning |\n| --- | --- | --- | --- |\n{rows}"
        )
    };
    Group::iter().map(table).collect::<Vec<_>>().join("\n")
}

fn row(setting: &Setting) -> String {
    let places = match setting.scope {
        Scope::Private => "variable",
        Scope::Process => "variable, flag",
        Scope::Section => "variable, flag, section",
        Scope::Request => "variable, flag, section, request",
    };
    format!(
        "| `{}` | `{}` | {places} | {} |\n",
        setting.name,
        setting.default_text(),
        setting.help()
    )
}
