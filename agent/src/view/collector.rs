//! The collectors of a report, and what they work from.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use serde_json::Value;

use super::{Halt, Sink};
use crate::{
    config::Settings,
    model::{Status, Timeline, named_enum},
    sources::{
        host::HostPath,
        pod_names::{Lookup, PodNames},
    },
};

named_enum! {
    /// How a vendor's script is run.
    ScriptMode {
        Full = "full",
        /// Without the parts that can hang a machine whose device has failed.
        Safe = "safe",
    }
}

/// What the settings allow of a vendor's own bug-report script, which a report can include.
pub(crate) struct VendorScript {
    /// The setting that forbids it, as a message. `None` if it may be asked for.
    pub(crate) refusal: Option<&'static str>,
    pub(crate) timeout: Duration,
    /// The check whose captures run it without being asked.
    pub(crate) trigger: Option<&'static str>,
}

/// A question that is asked again and again while a report is built.
pub(crate) type Watch<T> = Arc<dyn Fn() -> T + Send + Sync>;

/// All that a report is made from, beside the host's files.
#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) status: Arc<Status>,
    /// Made on the report's thread, since it would hold up scrapes.
    pub(crate) timeline: Arc<LazyLock<Timeline, Box<dyn FnOnce() -> Timeline + Send>>>,
    pub(crate) node: Option<Arc<Value>>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) host: HostPath,
    pub(crate) pod_names: PodNames,
    /// `None` if someone asked for it.
    pub(crate) trigger: Option<String>,
    pub(crate) script: Option<ScriptMode>,
    /// Why it leaves out what takes most memory and room.
    pub(crate) lean_because: Option<&'static str>,
    /// The status now, which may forbid what the report's own still allowed.
    pub(crate) latest_status: Watch<Arc<Status>>,
    /// The process is about to end, so a collector that hangs must not cost all the rest.
    pub(crate) is_stopping: Watch<bool>,
    pub(crate) is_abandoned: Watch<bool>,
}

impl Subject {
    pub(crate) fn pods(&self) -> Lookup<'_> {
        self.pod_names.lookup(&self.host, &self.settings.pods.log_dir)
    }
}

/// How long evidence can be counted on to stay. What goes soonest is collected first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lasts {
    Moments,
    UntilOverwritten,
    Long,
}

pub(crate) type Collect = fn(&Subject, &mut Sink) -> Result<(), Halt>;

/// Gives some of a report's files. It has a thread of its own, so what can hang apart from the rest should
/// have a collector of its own.
#[derive(Clone, Copy)]
pub(crate) struct Collector {
    pub(crate) name: &'static str,
    pub(crate) lasts: Lasts,
    pub(crate) collect: Collect,
    pub(crate) max_bytes: u64,
    /// Beyond `reports.timeout`.
    pub(crate) extra_time: Duration,
}

impl Collector {
    pub(crate) fn new(name: &'static str, collect: Collect, max_mebibytes: u64) -> Self {
        Self { name, lasts: Lasts::Long, collect, max_bytes: max_mebibytes << 20, extra_time: Duration::ZERO }
    }
}
