//! Follows the processes of the kubelet and the runtime. Only root's children of process 1 count, so that no pod can
//! pass for one of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    ops::RangeInclusive,
    os::unix::fs::MetadataExt,
    time::Duration,
};

use rustix::io::Errno;

use super::model::{KUBELET, Process, Service};
use crate::{
    model::Reading,
    sources::host::{HostPath, is},
};

const CHILDREN: &str = "proc/1/task/1/children";
const MAX_LIST_BYTES: usize = 1 << 20;
const NAMES: [&str; 3] = [KUBELET, "containerd", "crio"];
/// Each pod has a child of process 1, so all of them are looked at in one scan of this many.
const SCANS_PER_SEARCH: u32 = 30;
/// How long a service is away after a failure. systemd waits for the unit's `RestartSec`, which is 2 to 10 s in stock
/// units, whereas `systemctl restart` does not wait. Only systemd learns the exit status.
const AWAY_AFTER_FAILURE: RangeInclusive<Duration> = Duration::from_millis(1500)..=Duration::from_secs(30);

struct Followed {
    /// The last that was seen.
    process: Process,
    is_running: bool,
    /// The first and the last look that found no process since then.
    away: Option<(Duration, Duration)>,
    restarts: u64,
    restarts_after_failure: u64,
}

#[derive(Default)]
pub(super) struct Scanner {
    scans: u32,
    followed: BTreeMap<&'static str, Followed>,
    /// The children at the last search of them all.
    searched: BTreeSet<u32>,
}

impl Scanner {
    /// `now` is the agent's uptime.
    pub(super) fn read(&mut self, host: &HostPath, now: Duration) -> Reading<Vec<Service>> {
        self.refresh(host);
        let searches_all = self.scans == 0 || self.is_any_away();
        self.scans = (self.scans + 1) % SCANS_PER_SEARCH;
        if searches_all
            && let Err(error) = self.search(host, true, now)
            && error.kind() != io::ErrorKind::NotFound
        {
            self.scans = 0;
            return Reading::failed(host.describe(CHILDREN, error));
        }
        let service = |(name, it): (&&str, &Followed)| Service {
            name: (*name).to_owned(),
            process: it.is_running.then_some(it.process),
            start_ticks: it.process.start_ticks,
            restarts: it.restarts,
            restarts_after_failure: it.restarts_after_failure,
            probe: None,
        };
        match self.followed.is_empty() {
            true => Reading::absent("no kubelet or runtime is a child of process 1"),
            false => Reading::up(self.followed.iter().map(service).collect()),
        }
    }

    /// A quick look between readings. It times how long a service is away, and finds one that ends as soon as it has started.
    pub(super) fn look(&mut self, host: &HostPath, now: Duration) {
        self.refresh(host);
        if self.is_any_away() {
            let _ = self.search(host, false, now);
        }
    }

    fn is_any_away(&self) -> bool {
        self.followed.values().any(|it| !it.is_running)
    }

    /// A kubelet does not run without a runtime, and on EKS and Bottlerocket systemd restarts it with the runtime.
    fn has_lost_runtime(&self, kubelet: Process) -> bool {
        let mut runtimes = self.followed.iter().filter(|(name, _)| **name != KUBELET).peekable();
        runtimes.peek().is_some()
            && runtimes.all(|(_, it)| !it.is_running || it.process.start_ticks > kubelet.start_ticks)
    }

    fn refresh(&mut self, host: &HostPath) {
        for followed in self.followed.values_mut().filter(|it| it.is_running) {
            match read_process(host, followed.process.pid) {
                Ok(Some((_, now))) if now.start_ticks == followed.process.start_ticks => {
                    followed.process = now
                }
                Ok(_) => followed.is_running = false,
                // Such as the agent's own lack of files, which says nothing about the service.
                Err(_) => {}
            }
        }
    }

    fn search(&mut self, host: &HostPath, is_of_all: bool, now: Duration) -> io::Result<()> {
        let list = host.read(CHILDREN, MAX_LIST_BYTES)?;
        let children: BTreeSet<u32> = list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect();
        let wanted = children.iter().filter(|pid| is_of_all || !self.searched.contains(pid));
        let mut found: Vec<(&str, Process)> =
            wanted.filter_map(|&pid| read_process(host, pid).ok()?).collect();
        // Some systems run a second containerd for their own containers, which does less.
        found.sort_by_key(|(_, process)| std::cmp::Reverse(process.cpu_ticks));
        for (name, process) in found.into_iter().filter(|(_, process)| is_the_nodes(host, process.pid)) {
            self.follow(name, process);
        }
        for followed in self.followed.values_mut().filter(|it| !it.is_running) {
            followed.away = Some((followed.away.map_or(now, |(first, _)| first), now));
        }
        if is_of_all {
            self.searched = children;
        }
        Ok(())
    }

    fn follow(&mut self, name: &'static str, process: Process) {
        let (restarts, restarts_after_failure) = match self.followed.get(name) {
            None => (0, 0),
            Some(last) if last.is_running || process.start_ticks <= last.process.start_ticks => return,
            Some(last) => {
                let away_for = last.away.map_or(Duration::ZERO, |(first, last)| last.saturating_sub(first));
                let has_failed = AWAY_AFTER_FAILURE.contains(&away_for)
                    && !(name == KUBELET && self.has_lost_runtime(last.process));
                (last.restarts + 1, last.restarts_after_failure + u64::from(has_failed))
            }
        };
        self.followed.insert(
            name,
            Followed { process, is_running: true, away: None, restarts, restarts_after_failure },
        );
    }
}

/// Process 1 is root's. Bottlerocket's `host-containerd` has the same name as the runtime.
fn is_the_nodes(host: &HostPath, pid: u32) -> bool {
    let owner = |pid: u32| Some(fs::metadata(host.join(format!("proc/{pid}")).ok()?.real()).ok()?.uid());
    owner(pid).is_some_and(|user| Some(user) == owner(1))
        && !host
            .attribute(&format!("proc/{pid}/cgroup"))
            .is_ok_and(|cgroups| cgroups.contains("/host-containerd"))
}

/// `None` if it has ended, or is none of the services. procfs-core's `Stat` panics on some input.
fn read_process(host: &HostPath, pid: u32) -> io::Result<Option<(&'static str, Process)>> {
    let stat = match host.attribute(&format!("proc/{pid}/stat")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound || is(&error, Errno::SRCH) => {
            return Ok(None);
        }
        read => read?,
    };
    let parse = || {
        let (name, rest) = stat.split_once(" (")?.1.rsplit_once(") ")?;
        let name = NAMES.into_iter().find(|known| *known == name)?;
        let number = |field: usize| rest.split(' ').nth(field)?.parse::<u64>().ok();
        let state = rest.chars().next().filter(|&state| state != 'Z' && state != 'X')?;
        Some((
            name,
            Process {
                pid,
                state,
                start_ticks: number(19)?,
                cpu_ticks: number(11)?.saturating_add(number(12)?),
            },
        ))
    };
    Ok(parse())
}
