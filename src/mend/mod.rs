//! What corrigo changes in a turn.

pub mod answer;
