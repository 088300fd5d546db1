//! The settings of the GPU check, of NVML, and of NVIDIA's script.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use humantime::format_duration;
use serde::{Deserialize, Serialize};

use super::{
    dcgm::{self, Counters, CountersFile, Prefix},
    model::MAX_GPUS,
};
use crate::{
    config::{
        SettingsGroup,
        value::{AnyPath, As, Choice, Count, DAY, Format, HOUR, Interval, SECOND, Span, Switch},
    },
    model::{Action, named_enum, text::printable},
};

const MAX_CODE: u32 = 99_999;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NvidiaSettings {
    /// Another exporter whose series to serve too; see [dcgm-exporter](dcgm-exporter.md)
    #[serde(with = "As::<Choice<Compat>>")]
    pub(crate) compat: Compat,
    pub(super) dcgm: DcgmSettings,
    pub(super) gpu: GpuSettings,
    pub(super) nvml: NvmlSettings,
    pub(super) reports: ReportSettings,
}

impl Default for NvidiaSettings {
    fn default() -> Self {
        let (dcgm, gpu, nvml, reports) = Default::default();
        Self { compat: Compat::None, dcgm, gpu, nvml, reports }
    }
}

impl SettingsGroup for NvidiaSettings {
    fn notes(&self) -> Vec<String> {
        self.dcgm.counters.iter().filter_map(|counters| counters.note()).collect()
    }
}

impl NvidiaSettings {
    /// `None` unless dcgm-exporter's series are served.
    pub(super) fn dcgm_counters(&self) -> Option<&Counters> {
        self.dcgm
            .counters
            .as_deref()
            .or_else(|| (self.compat == Compat::DcgmExporter).then(|| &**dcgm::DEFAULT))
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct DcgmSettings {
    /// [dcgm-exporter's file of counters](dcgm-exporter.md), as the agent sees it. Its fields are served in place of the default ones
    #[serde(with = "As::<CountersFile>")]
    pub(super) counters: Option<Arc<Counters>>,
    /// Goes before the name of each of those series, so that they can be compared with the original's
    #[serde(with = "As::<Prefix>")]
    pub(super) prefix: String,
}

named_enum! {
    /// Another exporter, whose series are served beside our own.
    Compat {
        None = "none",
        DcgmExporter = "dcgm-exporter",
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(super) struct GpuSettings {
    /// How many GPUs a node that has any must have. The label `plimsoll/expected-gpus` overrides it
    #[serde(with = "As::<Count<0, MAX_GPUS>>")]
    pub(super) expected: Option<usize>,
    /// How long a GPU may be away before that is a fault. One that gives an unexplained error gets four times as long
    #[serde(with = "As::<Span<SECOND, DAY>>")]
    pub(super) missing_for: Duration,
    /// How long the NVLink fabric may be unready or unhealthy before that is a fault
    #[serde(with = "As::<Span<SECOND, DAY>>")]
    pub(super) fabric_down_for: Duration,
    /// How long a hardware slowdown or a slow PCIe link lasts before a warning
    #[serde(with = "As::<Span<SECOND, DAY>>")]
    pub(super) slowdown_for: Duration,
    /// For how long each step of the GPU Operator's work may [keep hard taints soft](gpus.md#the-gpu-operator). `0s` never softens
    #[serde(with = "As::<Span<0, DAY>>")]
    pub(super) soften_for: Duration,
    /// [Rules by Xid or SXid](gpus.md#xids). As a variable, `74: none, 109: ResetRequired`
    #[serde(with = "As::<XidRules>")]
    pub(super) xids: BTreeMap<u32, XidRule>,
}

impl Default for GpuSettings {
    fn default() -> Self {
        let (missing_for, slowdown_for) = (Duration::from_secs(30), Duration::from_secs(60));
        let fabric_down_for = Duration::from_secs(300);
        let soften_for = Duration::from_secs(30 * 60);
        Self { expected: None, missing_for, fabric_down_for, slowdown_for, soften_for, xids: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NvmlSettings {
    /// `false` lets go of the GPU driver
    #[serde(with = "As::<Switch>")]
    pub(super) enabled: bool,
    /// The path as the agent sees it, not relative to `hostRoot`. Unless it is set, the library is
    /// [searched for](gpus.md#finding-nvml)
    #[serde(with = "As::<AnyPath>")]
    pub(super) library: Option<PathBuf>,
    /// Between readings of the GPUs
    #[serde(with = "As::<Interval>")]
    pub(super) interval: Duration,
    /// For one reading of all GPUs. [Attaching](gpus.md#the-nvml-process) gets this much for each GPU, up to six
    #[serde(with = "As::<Span<SECOND, HOUR>>")]
    pub(super) timeout: Duration,
}

impl Default for NvmlSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            library: None,
            interval: Duration::from_secs(5),
            timeout: Duration::from_secs(20),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ReportSettings {
    pub(super) nvidia_script: ScriptSettings,
}

named_enum! {
    /// When NVIDIA's script may run, from least to most.
    ScriptPolicy {
        Never = "never",
        OnRequest = "on-request",
        OnFault = "on-fault",
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ScriptSettings {
    /// When [NVIDIA's script](reports.md#nvidias-script) may run
    #[serde(with = "As::<Choice<ScriptPolicy>>")]
    pub(super) run: ScriptPolicy,
    /// After this it is ended
    #[serde(with = "As::<Span<SECOND, HOUR>>")]
    pub(super) timeout: Duration,
}

impl Default for ScriptSettings {
    fn default() -> Self {
        Self { run: ScriptPolicy::OnRequest, timeout: Duration::from_secs(300) }
    }
}

/// What a code calls for once one device has had it `count` times within `window`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct XidRule {
    pub(crate) action: Action,
    pub(crate) count: usize,
    pub(crate) window: Duration,
}

/// Such as `109: none, 13: ResetRequired after 5 in 10m`. Of two rules for one code, the later wins.
struct XidRules;

impl Format for XidRules {
    type Value = BTreeMap<u32, XidRule>;
    const IS_MAP: bool = true;

    fn parse(text: &str) -> Result<Self::Value, String> {
        text.split(',').filter(|_| !text.is_empty()).map(xid_rule).collect()
    }

    fn show(rules: &Self::Value) -> String {
        let show = |(code, XidRule { action, count, window }): (&u32, &XidRule)| match window.is_zero() {
            true => format!("{code}: {action}"),
            false => format!("{code}: {action} after {count} in {}", format_duration(*window)),
        };
        rules.iter().map(show).collect::<Vec<_>>().join(", ")
    }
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
        [action] => XidRule { action: Choice::parse(action)?, count: 1, window: Duration::ZERO },
        [action, "after", count, "in", window @ ..] => XidRule {
            action: Choice::parse(action)?,
            count: Count::<1, 1000>::parse(count)?,
            window: Span::<SECOND, { 7 * DAY }>::parse(&window.join(" "))?,
        },
        _ => return Err(malformed()),
    };
    Ok((code, rule))
}
