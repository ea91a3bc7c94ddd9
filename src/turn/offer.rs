//! The tools that corrigo adds to a request and answers itself.

use std::sync::Arc;

use super::Tools;
use crate::record::OwnTool;

/// What one attempt offers the model beside the client's tools, or in the place of some.
#[derive(Debug)]
pub struct Offer {
    /// corrigo's own tools.
    pub own: Vec<OwnTool>,
    /// The client's tools that the model reaches through `use_tool`.
    pub hidden: Vec<HiddenTool>,
    /// The tools that the attempt would have had with no offer.
    pub clients_tools: Arc<Tools>,
}

/// A tool whose declaration was left out of the request.
#[derive(Debug)]
pub struct HiddenTool {
    /// Its name, as `NAMESPACE__NAME` if it is the member of a namespace.
    pub name: String,
    /// What the client says of it.
    pub description: String,
}

impl Offer {
    /// The own tool with exactly this name.
    pub fn own_tool(&self, name: &str) -> Option<OwnTool> {
        self.own.iter().copied().find(|tool| tool.name() == name)
    }

    /// The hidden tool with exactly this name.
    pub fn hidden_tool(&self, name: &str) -> Option<&HiddenTool> {
        self.hidden.iter().find(|tool| tool.name == name)
    }

    /// The own tool that a call to `name` is aimed at, however badly: `functions.Read_Result` is no
    /// call for the client either.
    pub fn aimed_at(&self, name: &str) -> Option<OwnTool> {
        if self.clients_tools.get(name).is_some() {
            return None;
        }
        self.named_in(&name.to_ascii_lowercase().replace('-', "_"))
    }

    /// An own tool whose name stands in `text`.
    pub fn named_in(&self, text: &str) -> Option<OwnTool> {
        self.own
            .iter()
            .copied()
            .find(|tool| text.contains(tool.name()))
    }
}
