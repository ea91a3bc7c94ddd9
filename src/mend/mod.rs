//! What corrigo changes in a turn: the request on its way out, and the answer on its way back.

pub mod answer;
pub mod request;
