//! Plimsoll is a Kubernetes node agent. It reads Linux pressure, finds GPUs and FPGAs, exports
//! Prometheus metrics, taints its own node under contention, and writes bug reports.
//!
//! The product is the `plimsoll` binary; this library exports only its entry point.

// Elsewhere the commands that look at a node are left out, and with them most users of the rest.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

// Each group imports only from the groups below it.
#[cfg(test)]
#[cfg(target_os = "linux")]
mod generated;

mod cli;
#[cfg(all(target_os = "linux", any(test, fuzzing)))]
#[doc(hidden)]
pub mod fuzzing;

#[cfg(target_os = "linux")]
mod daemon;
mod support;
#[cfg(target_os = "linux")]
mod webhook;

#[cfg(target_os = "linux")]
mod metrics;
#[cfg(target_os = "linux")]
mod node;
#[cfg(target_os = "linux")]
mod report;
#[cfg(target_os = "linux")]
mod serve;

mod checks;
#[cfg(target_os = "linux")]
mod store;

mod view;

mod sources;

mod engine;

mod archive;
mod config;

mod model;

/// Runs the command named by the process's arguments and returns its exit code.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
