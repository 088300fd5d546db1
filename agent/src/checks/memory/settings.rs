//! The settings of the memory check.

use serde::{Deserialize, Serialize};

use crate::config::{
    SettingsGroup,
    value::{As, Count},
};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct MemorySettings {
    pub(super) memory: Thresholds,
}

impl SettingsGroup for MemorySettings {}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Thresholds {
    /// How many corrected errors of one DIMM within a day make [a warning](checks.md#memory-fault)
    #[serde(with = "As::<Count<1, 1000>>")]
    pub(super) corrected_errors_per_day: usize,
}

impl Default for Thresholds {
    fn default() -> Self {
        // This is mcelog's default for a DIMM.
        Self { corrected_errors_per_day: 10 }
    }
}
