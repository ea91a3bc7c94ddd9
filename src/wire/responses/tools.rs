//! The tools of a request, with its namespaces opened.

use std::borrow::Cow;

use crate::json::{Raw, array};
use crate::turn::read_members;

/// One tool.
#[derive(Debug)]
pub struct Declared<'a> {
    pub kind: Cow<'a, str>,
    /// Its own name. A built-in tool is named by its type.
    pub name: Cow<'a, str>,
    /// The namespace that it is in, or `null`.
    pub namespace: Raw<'a>,
    pub source: Raw<'a>,
}

impl Declared<'_> {
    pub fn is_built_in(&self) -> bool {
        !matches!(&*self.kind, "function" | "custom")
    }

    pub fn full_name(&self) -> String {
        full_name(&self.namespace.get("name").text(), &self.name)
    }
}

/// The name of a tool in events and in Chat Completions.
pub fn full_name(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { [namespace, name].join("__") }
}

/// The full name of the tool that a call or a `tool_choice` names.
pub fn named_by(value: Raw<'_>) -> String {
    let [namespace, name] = value.fields(["namespace", "name"]);
    full_name(&namespace.text(), &name.text())
}

/// Each tool in the list `tools`.
pub fn declared(tools: Raw<'_>) -> impl Iterator<Item = Declared<'_>> {
    tools.items().flat_map(|tool| {
        let is_namespace = tool.get("type").text() == "namespace";
        let (namespace, members) = if is_namespace { (tool, tool.get("tools")) } else { (Raw::NULL, Raw::NULL) };
        members.items().chain((!is_namespace).then_some(tool)).map(move |source| {
            let kind = source.get("type").text();
            let name = source.get("name").as_str().unwrap_or_else(|| kind.clone());
            Declared { kind, name, namespace, source }
        })
    })
}

/// The tools that items of `input` have loaded since, as one list, if there are any.
pub fn loaded<'a>(input: impl IntoIterator<Item = Raw<'a>>) -> Option<String> {
    // The search for the key is quicker than a pass over the members of every item.
    let key = memchr::memmem::Finder::new("\"tools\"");
    let loads = |item: &Raw<'_>| {
        key.find(item.source().as_bytes()).is_some()
            && matches!(&*item.get("type").text(), "tool_search_output" | "additional_tools")
    };
    let tools: Vec<_> = input.into_iter().filter(loads).flat_map(|item| item.get("tools").items()).collect();
    (!tools.is_empty()).then(|| array(tools))
}

/// The type, namespace and own name of the tool that the request `body` declares as `full_name`.
pub fn find(body: &str, full_name: &str) -> Option<[String; 3]> {
    let ([tools], input) = read_members(body, ["tools"], "input");
    let loaded = loaded(input).unwrap_or_default();
    let mut all = declared(tools).chain(declared(Raw::new(&loaded)));
    let tool =
        all.find(|tool| !tool.is_built_in() && full_name.ends_with(&*tool.name) && tool.full_name() == full_name)?;
    Some([tool.kind, tool.namespace.get("name").text(), tool.name].map(Cow::into_owned))
}
