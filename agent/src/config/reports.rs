//! The settings of reports and captures.

use std::time::Duration;

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::value::{As, Count, DAY, Format, MINUTE, ObjectName, SECOND, Size, Span, Switch};
use crate::model::text::printable;

const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;
const EMPTY_LIST: &str = "[]";

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reports {
    /// For each collector of a [report](reports.md)
    #[serde(with = "As::<Span<SECOND, MINUTE>>")]
    pub(crate) timeout: Duration,
    pub(crate) logs: PodLogs,
    pub(crate) redaction: Redaction,
}

impl Default for Reports {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(10), logs: PodLogs::default(), redaction: Redaction::default() }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodLogs {
    /// Whose pods' logs a report has: a list, which may be `[]`, or as a variable `a,b`. Unless it is set,
    /// those of the agent and of [the devices' operators](reports.md#contents)
    #[serde(with = "As::<Namespaces>")]
    pub(crate) namespaces: Option<Vec<String>>,
    /// The most of one log
    #[serde(with = "As::<Size<{ 4 << 10 }, { 2 << 20 }>>")]
    pub(crate) tail: u64,
}

impl Default for PodLogs {
    fn default() -> Self {
        Self { namespaces: None, tail: 256 << 10 }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Redaction {
    /// Whether secrets are [taken out](redaction.md) of reports
    #[serde(with = "As::<Switch>")]
    pub(crate) enabled: bool,
    /// A list of [your own patterns](redaction.md)
    #[serde(with = "As::<Patterns>")]
    pub(crate) patterns: Option<String>,
}

impl Default for Redaction {
    fn default() -> Self {
        Self { enabled: true, patterns: None }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Captures {
    /// Whether the agent [stores reports by itself](reports.md#captures)
    #[serde(with = "As::<Switch>")]
    pub(crate) enabled: bool,
    /// Between two for one trigger
    #[serde(with = "As::<Span<SECOND, DAY>>")]
    pub(crate) interval: Duration,
    /// How many are kept
    #[serde(with = "As::<Count<1, 200>>")]
    pub(crate) max_count: usize,
    /// Of all together
    #[serde(with = "As::<Size<{ 1 << 20 }, { 64 << 30 }>>")]
    pub(crate) max_size: u64,
}

impl Default for Captures {
    fn default() -> Self {
        Self { enabled: true, interval: Duration::from_secs(600), max_count: 20, max_size: 256 << 20 }
    }
}

struct Namespaces;

impl Format for Namespaces {
    type Value = Vec<String>;

    fn parse(text: &str) -> Result<Vec<String>, String> {
        let names = text.split([',', ' ']).filter(|name| !name.is_empty() && text != EMPTY_LIST);
        names.map(ObjectName::parse).collect()
    }

    fn parse_list(items: &[String]) -> Result<Vec<String>, String> {
        Self::parse(&items.join(","))
    }

    fn show(names: &Vec<String>) -> String {
        if names.is_empty() { EMPTY_LIST.to_owned() } else { names.join(",") }
    }
}

/// Regular expressions, kept as the alternatives of one.
struct Patterns;

impl Format for Patterns {
    type Value = Option<String>;

    fn parse(text: &str) -> Result<Option<String>, String> {
        if text == EMPTY_LIST { Ok(None) } else { compile(text).map(|_| Some(text.to_owned())) }
    }

    fn parse_list(items: &[String]) -> Result<Option<String>, String> {
        // Each alone first, since a stray bracket could pair up with those around it.
        let group = |item: &String| compile(item).map(|_| format!("(?:{item})"));
        let groups: Vec<String> = items.iter().map(group).collect::<Result<_, _>>()?;
        if groups.is_empty() { Ok(None) } else { Self::parse(&groups.join("|")) }
    }

    fn show(patterns: &Option<String>) -> String {
        patterns.clone().unwrap_or_default()
    }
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
