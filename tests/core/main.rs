//! Tests of the synchronous core, by subject. What they share with other tests is in `tests/kit`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod apis;
mod coercion;
mod corpus;
mod dialects;
mod json;
mod layers;
mod loops;
mod relay;
