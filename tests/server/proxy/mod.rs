//! What passes through the proxy, and how.

mod clients;
mod headers;
mod memory;
mod paths;
mod turns;
