//! What can be wrong with a GPU, and what ends each.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::table;
use crate::{
    engine::{Ends, Reason},
    model::{Action, ErrorCode, named_enum},
};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum GpuReason {
    /// A state, which is over when a reading says so.
    #[serde(rename = "sign")]
    Symptom(Symptom),
    /// An event that the built-in table judged.
    Xid(u32),
    /// An event that the settings judged.
    ChosenXid(u32),
    SwitchXid(u32),
}

named_enum! {
    Symptom {
        Lost = "GPULost",
        Missing = "GPUMissing",
        TooFew = "TooFewGPUs",
        NeedsReset = "GPUNeedsReset",
        DriverRequest = "DriverRequest",
        RemapFailed = "RowRemapFailed",
        RemapPending = "RowRemapPending",
        RetirementPending = "PageRetirementPending",
    }
}

pub(super) const DRIVER_REQUEST: GpuReason = GpuReason::Symptom(Symptom::DriverRequest);

impl fmt::Display for GpuReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Symptom(symptom) => symptom.fmt(f),
            Self::Xid(code) | Self::ChosenXid(code) => write!(f, "Xid{code}"),
            Self::SwitchXid(code) => write!(f, "SXid{code}"),
        }
    }
}

impl Reason for GpuReason {
    fn is_event(self) -> bool {
        !matches!(self, Self::Symptom(_))
    }

    fn ends(self, action: Action) -> Ends {
        match self {
            // No reboot mends this, and MIG can hide it.
            Self::Symptom(Symptom::RemapFailed) => Ends::NewPart,
            DRIVER_REQUEST if action <= Action::Reset => Ends::Reset,
            Self::Symptom(_) => Ends::Reboot,
            _ if action == Action::Replace => Ends::Reboot,
            _ => Ends::Reset,
        }
    }

    /// The driver knows better than the table what an Xid calls for.
    fn overrides(self, other: Self) -> bool {
        self == DRIVER_REQUEST && matches!(other, Self::Xid(_))
    }

    fn error_code(self) -> Option<ErrorCode> {
        let (Self::Xid(code) | Self::ChosenXid(code)) = self else { return None };
        Some(ErrorCode { code, meaning: table::meaning(code).to_owned() })
    }
}
