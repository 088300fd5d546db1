//! Names pods from their log folders, `<namespace>_<pod>_<UID>`, so that the agent needs no right to read Pods.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use procfs_core::{FromBufRead, ProcessCGroups};
use tracing::{info, warn};

use super::{DEADLINE, host::HostPath};
use crate::model::PodName;

/// How long a reader of pods waits for their names. A listing that takes longer serves the next reader.
const WAIT: Duration = Duration::from_millis(500);

/// Names by the pods' UIDs.
type Listing = Arc<BTreeMap<String, PodName>>;

/// Lists the log folders for all who need names. Cloning one is cheap.
///
/// Unlike the cgroups, that folder is on a disk, which may be saturated or hang. So it is listed on a thread of
/// its own, one at a time, and a hang costs only the names of new pods.
#[derive(Clone, Default)]
pub(crate) struct PodNames(Arc<(Mutex<Shared>, Condvar)>);

#[derive(Default)]
struct Shared {
    latest: Listing,
    /// When the listing that is under way began.
    began: Option<Instant>,
    has_warned: bool,
}

impl PodNames {
    /// For one pass over pods or processes.
    pub(crate) fn lookup<'a>(&'a self, host: &'a HostPath, log_dir: &'a Path) -> Lookup<'a> {
        Lookup { names: self, host, log_dir, listing: None }
    }

    /// A fresh listing, or the last one if the folder is slow.
    fn list(&self, host: &HostPath, log_dir: &Path) -> Listing {
        let (shared, finished) = &*self.0;
        let mut state = shared.lock().unwrap_or_else(PoisonError::into_inner);
        if state.began.is_none() {
            let (names, host, log_dir) = (self.clone(), host.clone(), log_dir.to_owned());
            let work = move || names.finish(read(&host, &log_dir));
            state.began =
                thread::Builder::new().name("pod-names".to_owned()).spawn(work).ok().map(|_| Instant::now());
        }
        let waited = state.began.map(|began| began.elapsed()).unwrap_or_default();
        if waited > DEADLINE && !state.has_warned {
            state.has_warned = true;
            warn!("listing {} hangs, so new pods have no names", log_dir.display());
        }
        let outcome =
            finished.wait_timeout_while(state, WAIT.saturating_sub(waited), |it| it.began.is_some());
        outcome.unwrap_or_else(PoisonError::into_inner).0.latest.clone()
    }

    fn finish(&self, latest: Listing) {
        let (shared, finished) = &*self.0;
        let mut state = shared.lock().unwrap_or_else(PoisonError::into_inner);
        if state.has_warned {
            info!("pods have names again");
        }
        *state = Shared { latest, ..Shared::default() };
        finished.notify_all();
    }
}

fn read(host: &HostPath, log_dir: &Path) -> Listing {
    let folders = host.join(log_dir).and_then(|dir| dir.list()).unwrap_or_default();
    // Of two folders with one UID, the first wins.
    Arc::new(folders.iter().rev().filter_map(|folder| parse(folder)).collect())
}

fn parse(folder: &str) -> Option<(String, PodName)> {
    let (rest, uid) = folder.rsplit_once('_')?;
    let (namespace, pod) = rest.split_once('_')?;
    Some((uid.to_owned(), PodName::new(namespace, pod)))
}

/// Finds pods' names. It lists the folder at most once, and only when a name is needed.
pub(crate) struct Lookup<'a> {
    names: &'a PodNames,
    host: &'a HostPath,
    log_dir: &'a Path,
    listing: Option<Listing>,
}

impl Lookup<'_> {
    pub(crate) fn find(&mut self, uid: &str) -> Option<PodName> {
        self.listing.get_or_insert_with(|| self.names.list(self.host, self.log_dir)).get(uid).cloned()
    }

    /// The pod that a process runs in. From inside a cgroup namespace its path starts with `..`, and need not
    /// name the kubelet's root.
    pub(crate) fn pod_of(&mut self, pid: u32) -> Option<PodName> {
        let text = self.host.attribute(&format!("proc/{pid}/cgroup")).ok()?;
        let cgroups = ProcessCGroups::from_buf_read(text.as_bytes()).ok()?;
        // containerd can name a cgroup `<slice>:cri-containerd:<id>`.
        cgroups.0.iter().flat_map(|cgroup| cgroup.pathname.split(['/', ':'])).find_map(|name| {
            let uid = name
                .strip_prefix("pod")
                .or_else(|| name.strip_suffix(".slice")?.split_once("-pod").map(|(_, uid)| uid))?;
            self.find(&uid.replace('_', "-"))
        })
    }
}
