//! The settings of reports and captures.

use std::{path::PathBuf, time::Duration};

use regex::bytes::{Regex, RegexBuilder};

use super::value;
use crate::model::{named_enum, text::printable};

const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;
/// The GPU Operator's, from its chart and on OpenShift.
const OPERATOR_NAMESPACES: [&str; 2] = ["gpu-operator", "nvidia-gpu-operator"];
pub(super) const EMPTY_LIST: &str = "[]";

named_enum! {
    /// When NVIDIA's script may run, from least to most.
    ScriptPolicy {
        Never = "never",
        OnRequest = "on-request",
        OnFault = "on-fault",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reports {
    /// For each collector.
    pub(crate) timeout: Duration,
    pub(super) namespaces: Option<Vec<String>>,
    pub(crate) tail_bytes: u64,
    pub(crate) redacts: bool,
    /// The user's own, as the alternatives of one expression.
    pub(crate) patterns: Option<String>,
    pub(crate) script: ScriptPolicy,
    pub(crate) script_timeout: Duration,
}

impl Default for Reports {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(10),
            namespaces: None,
            tail_bytes: 256 << 10,
            redacts: true,
            patterns: None,
            script: ScriptPolicy::OnRequest,
            script_timeout: Duration::from_secs(300),
        }
    }
}

impl Reports {
    /// Those whose pods' logs are collected.
    pub(crate) fn namespaces<'a>(&'a self, own: Option<&'a str>) -> Vec<&'a str> {
        match &self.namespaces {
            Some(chosen) => chosen.iter().map(String::as_str).collect(),
            None => OPERATOR_NAMESPACES.into_iter().chain([own.unwrap_or("plimsoll")]).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Captures {
    pub(crate) enabled: bool,
    /// Between two for the same cause.
    pub(crate) interval: Duration,
    pub(crate) most: usize,
    pub(crate) most_bytes: u64,
}

impl Default for Captures {
    fn default() -> Self {
        Self { enabled: true, interval: Duration::from_secs(600), most: 20, most_bytes: 256 << 20 }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tls {
    pub(crate) cert: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
}

pub(super) fn namespaces(text: &str) -> Result<Vec<String>, String> {
    if text == EMPTY_LIST {
        return Ok(Vec::new());
    }
    text.split([',', ' ']).filter(|name| !name.is_empty()).map(value::object_name).collect()
}

pub(super) fn show_namespaces(namespaces: &[String]) -> String {
    if namespaces.is_empty() { EMPTY_LIST.to_owned() } else { namespaces.join(",") }
}

pub(super) fn patterns(text: &str) -> Result<Option<String>, String> {
    if text == EMPTY_LIST { Ok(None) } else { compile(text).map(|_| Some(text.to_owned())) }
}

pub(crate) fn compile(pattern: &str) -> Result<Regex, String> {
    let built = RegexBuilder::new(pattern).multi_line(true).size_limit(MAX_COMPILED_PATTERN_BYTES).build();
    // The pattern may itself be a secret, and only the error's last line does not quote it.
    built.map_err(|error| {
        let why =
            printable(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error:"));
        format!(
            "this is no usable regular expression ({why}); put \\ before a character that is meant as it is"
        )
    })
}
