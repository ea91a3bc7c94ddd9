//! The command line.

pub mod basics;
mod demo;
mod doctor;
mod local;
mod repair;
mod run;
