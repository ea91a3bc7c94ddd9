//! Each API by itself, and the bridges between them.

mod bridge;
mod conversation;
mod keep_alive;
mod native;
mod ollama;
mod providers;
mod references;
