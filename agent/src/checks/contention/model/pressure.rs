//! Pressure stall information (PSI).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::Resource;

/// One line of a pressure file. The averages are percent.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stall {
    pub(crate) avg10: f64,
    pub(crate) avg60: f64,
    pub(crate) avg300: f64,
    pub(crate) total_microseconds: u64,
}

/// One pressure file. Which lines it has depends on the resource and the kernel.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Stalls {
    pub(crate) some: Option<Stall>,
    pub(crate) full: Option<Stall>,
}

impl Stalls {
    pub(crate) fn lines(&self) -> impl Iterator<Item = (&'static str, Stall)> {
        [("some", self.some), ("full", self.full)].into_iter().filter_map(|(kind, line)| Some((kind, line?)))
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Pressure {
    pub(crate) resources: BTreeMap<Resource, Stalls>,
    /// Why a resource that every PSI kernel has is missing from `resources`.
    pub(crate) errors: BTreeMap<Resource, String>,
}

/// It reaches the Node's conditions, where `plimsoll status` looks for the part before the colon.
pub(crate) const PSI_OFF: &str = "PSI is off: add psi=1 to the kernel command line and reboot \
                                  (it needs Linux 4.20 or later, built with CONFIG_PSI)";
