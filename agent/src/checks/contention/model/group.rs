//! The counters of the node's cgroups, for the rules. None of this is public; `pod` has what is.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use super::{CpuSet, Stalls};
use crate::model::{PodName, Reading, Resource};

/// The sampler's message to the rule, with a sample in which it has read the cgroups.
pub(crate) struct GroupsSample {
    pub(crate) groups: Reading<Groups>,
    /// Whether every pod's pressure was read for every resource, as it is once in each `pods.interval`.
    pub(crate) is_survey: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Groups {
    /// The resources whose details were read.
    pub(crate) resources: Vec<Resource>,
    /// Sorted by path.
    pub(crate) groups: Vec<Group>,
    /// The memory limits that all pods share, such as the kubelet's on allocatable memory.
    pub(crate) shared_memory: Vec<MemoryLimit>,
    /// The CPU weight of all pods together, which the kubelet sets from the allocatable CPUs.
    pub(crate) pods_weight: Option<u64>,
}

impl Groups {
    pub(crate) fn get(&self, path: &str) -> Option<&Group> {
        self.groups.get(self.groups.binary_search_by(|group| group.path.as_str().cmp(path)).ok()?)
    }
}

/// A pod, or a cgroup beside the pods, with everything below it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Group {
    pub(crate) path: String,
    pub(crate) owner: Arc<Owner>,
    /// When it was read, on the monotonic clock. On a starved node, reading all groups takes a while.
    pub(crate) at: Duration,
    pub(crate) cpu_used: Duration,
    pub(crate) pressure: BTreeMap<Resource, Stalls>,
    pub(crate) cpu: Option<GroupCpu>,
    pub(crate) memory: Option<GroupMemory>,
    pub(crate) io: Option<GroupIo>,
    /// Since those three were read, if they are from an earlier reading.
    pub(crate) since_details: Activity,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Activity {
    pub(crate) used: Duration,
    pub(crate) waited: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Owner {
    Pod {
        uid: String,
        is_guaranteed: bool,
        name: Option<PodName>,
    },
    /// Where the kubelet and the container runtime live.
    Daemons(String),
    /// Anything else, such as `user.slice`.
    Other(String),
}

impl Owner {
    pub(crate) fn pod_name(&self) -> Option<&PodName> {
        match self {
            Self::Pod { name, .. } => name.as_ref(),
            _ => None,
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod { name: Some(name), .. } => name.fmt(f),
            Self::Pod { uid, .. } => write!(f, "pod {uid}"),
            Self::Daemons(name) => write!(f, "system daemons ({name})"),
            Self::Other(name) => write!(f, "cgroup {name}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GroupCpu {
    pub(crate) weight: Option<u64>,
    /// Of its busiest container, since a pod's idle sandbox may run anywhere.
    pub(crate) cpuset: Option<CpuSet>,
    /// Those of its other containers that have worked, where they differ.
    pub(crate) other_cpusets: Vec<CpuSet>,
    /// The CPUs that its runnable threads have bound themselves to, if they outnumber those.
    pub(crate) affinity: Option<CpuSet>,
    pub(crate) limits: Vec<CpuLimit>,
}

/// A CFS quota, on the group or on a cgroup below it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CpuLimit {
    pub(crate) path: String,
    pub(crate) quota: Duration,
    pub(crate) period: Duration,
    pub(crate) used: Duration,
    pub(crate) throttled_periods: u64,
    /// Summed over CPUs.
    pub(crate) throttled: Duration,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GroupMemory {
    pub(crate) used_bytes: u64,
    pub(crate) limits: Vec<MemoryLimit>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct MemoryLimit {
    pub(crate) path: String,
    pub(crate) bytes: u64,
    pub(crate) used_bytes: u64,
    /// How often an allocation has run into it.
    pub(crate) hits: u64,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Traffic {
    ReadBytes,
    WrittenBytes,
    Reads,
    Writes,
}

/// Keyed by a disk's `major:minor` and what is counted.
pub(crate) type ByDisk = BTreeMap<(String, Traffic), u64>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GroupIo {
    pub(crate) done: ByDisk,
    /// Per second: the lowest of its own and those below it.
    pub(crate) limits: ByDisk,
}
