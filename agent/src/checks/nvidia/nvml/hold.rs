//! How far the agent may hold on to NVIDIA's driver.

use std::time::Duration;

use crate::{
    checks::nvidia::{SPEC, directives},
    model::{Action, KMSG, Status},
};

/// How long a new agent waits to hear from its Node whether it may attach to the driver.
pub(super) const UNDECIDED_FOR: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hold {
    Steady,
    /// Only for one reading at a time, so that a GPU can be reset in between.
    Brief,
    /// Not at all, for this reason.
    Released(String),
}

impl Hold {
    pub(crate) fn of(status: &Status) -> Self {
        match status.node_metadata.as_deref().and_then(directives::release_reason) {
            Some(why) => Self::Released(why),
            None if status.faults().any(|it| it.check == SPEC.id && it.action == Action::Reset) => {
                Self::Brief
            }
            None => Self::Steady,
        }
    }

    /// Whether a new agent knows enough to start on NVML. It waits for its Node, which may forbid attaching. If it
    /// may attach, it also waits for the kernel log, so that the Xids there are judged by the readings before them.
    pub(crate) fn is_decided(status: &Status) -> bool {
        let Some(node) = status.node_metadata.as_deref() else { return false };
        directives::release_reason(node).is_some() || !status.sources.get(KMSG).is_pending()
    }
}
