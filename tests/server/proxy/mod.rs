//! What passes through the proxy, and how.

mod headers;
mod memory;
mod paths;
mod turns;
