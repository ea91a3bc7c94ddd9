//! The journal's file, and the commands that read it.

mod commands;
mod faults;
mod report;
mod sessions;
