//! The errors that NVIDIA's driver announces.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Recovery;
use crate::model::PciAddress;

/// One announcement, from the kernel log or from NVML.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Xid {
    pub(crate) address: PciAddress,
    pub(crate) code: u32,
    /// An SXid, from an NVSwitch.
    pub(crate) is_of_switch: bool,
    /// False for a line that says the same as an Xid without being one.
    pub(crate) is_counted: bool,
    /// For the codes whose text gives a severity.
    pub(crate) is_fatal: bool,
    pub(crate) gpu_instance: Option<u32>,
    /// The new value that an Xid 154 announces.
    pub(crate) recovery: Option<Recovery>,
}

impl Xid {
    pub(crate) const OFF_THE_BUS: u32 = 79;
    pub(crate) const RECOVERY_CHANGED: u32 = 154;

    pub(crate) fn new(address: PciAddress, code: u32) -> Self {
        let (gpu_instance, recovery) = (None, None);
        Self { address, code, is_of_switch: false, is_counted: true, is_fatal: false, gpu_instance, recovery }
    }
}

/// What a line of the driver's in the kernel log tells.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DriverMessage {
    Xid(Xid),
    /// The driver names a GPU before its first Xid, which helps if NVML never saw it.
    Identity {
        address: PciAddress,
        uuid: Option<String>,
        serial: Option<String>,
    },
}

/// How often a code has come from a device in this boot.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct XidCount {
    pub(crate) address: PciAddress,
    pub(crate) code: u32,
    pub(crate) of_switch: bool,
    pub(crate) count: u64,
    /// When the agent last heard of one.
    #[serde(default)]
    pub(crate) last_seen: Timestamp,
}
