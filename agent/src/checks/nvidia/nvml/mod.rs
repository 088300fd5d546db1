//! NVIDIA's management library. A call into it can hang in the kernel or crash, so only a child
//! process of this same binary ever loads it.
//!
//! The parent asks for a reading by writing a line of JSON to the child's standard input. The child answers in lines
//! of JSON too. First come the Xids since the last time, which are so safe from a hang in what follows. Then come any
//! number of lists of the GPUs that it is waiting for, and last a `Reading<Gpus>`. Closing the input asks the child
//! to leave.

pub(crate) mod child;
mod fabric_manager;
pub(super) mod hold;
mod identities;
mod inforoms;
mod locate;
mod passthrough;
pub(crate) mod process;
mod query;
mod request;
mod stalls;
mod supervisor;
mod watcher;

use std::time::Duration;

pub(super) use locate::operator_root;

use super::NVML;
use crate::sources::Source;

pub(super) fn source() -> Source {
    Source::with_shutdown(NVML, "NVIDIA's library. Absent without a GPU, and off while the agent [lets go](gpus.md#letting-go-of-the-driver)", supervisor::supervise)
        .may_be_slow()
}

/// The child's first argument. The library's path follows, and then the root to enter, if any.
const CHILD_COMMAND: &str = "nvml-child";

/// How long a child has to shut NVML down. Killing a client in mid-call has frozen GPUs.
const LEAVE_WITHIN: Duration = Duration::from_secs(2);

/// The longest pause between two tries at a GPU that does not answer.
const MAX_BETWEEN_TRIES: Duration = Duration::from_secs(600);
