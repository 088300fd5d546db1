//! The settings of the GPU check.

use std::{collections::BTreeMap, time::Duration};

use humantime::format_duration;

use super::value;
use crate::model::{Action, text::printable};

const MAX_REPEATS: usize = 1000;
const MAX_WINDOW: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_CODE: u32 = 99_999;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gpu {
    pub(crate) expected: Option<usize>,
    pub(crate) missing_for: Duration,
    pub(crate) slowdown_for: Duration,
    pub(crate) xids: BTreeMap<u32, XidRule>,
}

impl Default for Gpu {
    fn default() -> Self {
        let (missing_for, slowdown_for) = (Duration::from_secs(30), Duration::from_secs(60));
        Self { expected: None, missing_for, slowdown_for, xids: BTreeMap::new() }
    }
}

/// What a code calls for once one device has had it `count` times within `window`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct XidRule {
    pub(crate) action: Action,
    pub(crate) count: usize,
    pub(crate) window: Duration,
}

/// Such as `109: none, 13: ResetRequired after 5 in 10m`.
pub(super) fn xid_rules(text: &str) -> Result<Vec<(u32, XidRule)>, String> {
    text.split(',').map(xid_rule).collect()
}

fn xid_rule(text: &str) -> Result<(u32, XidRule), String> {
    let malformed = || {
        format!(
            "\"{}\" is no rule; write one like 109: none, or 13: ResetRequired after 5 in 10m",
            printable(text)
        )
    };
    let (code, rule) = text.split_once(':').ok_or_else(malformed)?;
    let code = code.trim().parse().ok().filter(|code| (1..=MAX_CODE).contains(code)).ok_or_else(malformed)?;
    let rule = match rule.split_whitespace().collect::<Vec<_>>().as_slice() {
        [action] => XidRule { action: value::choice(action)?, count: 1, window: Duration::ZERO },
        [action, "after", count, "in", window @ ..] => XidRule {
            action: value::choice(action)?,
            count: value::whole(count, 1..=MAX_REPEATS)?,
            window: value::duration(&window.join(" "), Duration::from_secs(1)..=MAX_WINDOW)?,
        },
        _ => return Err(malformed()),
    };
    Ok((code, rule))
}

pub(super) fn show_xid_rules(rules: &BTreeMap<u32, XidRule>) -> Option<String> {
    let show = |(code, XidRule { action, count, window }): (&u32, &XidRule)| match window.is_zero() {
        true => format!("{code}: {action}"),
        false => format!("{code}: {action} after {count} in {}", format_duration(*window)),
    };
    (!rules.is_empty()).then(|| rules.iter().map(show).collect::<Vec<_>>().join(", "))
}
