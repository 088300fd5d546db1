//! The files that contention is judged from. A line `==> later` starts the changes of the next second.

use std::{path::Path, time::Duration};

use super::{
    outputs,
    tree::{Tree, sections},
};
use crate::{
    checks::{
        contention::{
            LOAD, PODS, PRESSURE, SCHEDSTAT, SELF_LIMITED,
            model::GroupsSample,
            read::{self, cgroup, load, schedstat},
        },
        simulator::Simulator,
    },
    engine::{Event, Update},
    model::{Reading, Resource, Status},
    sources::pod_names::PodNames,
};

const LOG_DIR: &str = "/var/log/pods";

pub(super) fn pressure(input: &[u8]) -> bool {
    let tree = Tree::new();
    tree.write("proc/pressure/io", input);
    let reading = read::pressure::read(&tree.host);
    let Some(stalls) = reading.data().map(|pressure| pressure.resources[&Resource::Io]) else { return false };
    let mut printed = String::new();
    for (kind, stall) in stalls.lines() {
        let ([a, b, c], total) = ([stall.avg10, stall.avg60, stall.avg300], stall.total_microseconds);
        assert!([a, b, c].into_iter().all(f64::is_finite), "{stall:?}");
        printed += &format!("{kind} avg10={a:?} avg60={b:?} avg300={c:?} total={total}\n");
    }
    tree.write("proc/pressure/io", printed.as_bytes());
    assert_eq!(read::pressure::read(&tree.host), reading);
    true
}

pub(super) fn procfs(input: &[u8]) -> bool {
    let status = judge(&Tree::new(), input);
    status.sources.get(SCHEDSTAT).data().is_some() && status.has_problem()
}

pub(super) fn cgroups(input: &[u8]) -> bool {
    let tree = Tree::new();
    let status = judge(&tree, input);
    let names = PodNames::default();
    let pods = || names.lookup(&tree.host, Path::new(LOG_DIR));
    cgroup::raw(&tree.host, pods()).into_iter().flatten().flatten().for_each(drop);
    pods().pod_of(1).is_some() && !status.sections.items(SELF_LIMITED).is_empty()
}

/// No links, since a cgroup file system has none and its reader would follow them.
fn judge(tree: &Tree, input: &[u8]) -> Status {
    let (host, names) = (&tree.host, PodNames::default());
    let (mut agent, mut previous, mut surveyed) =
        (Simulator::start(&[("contention.sustain", "1s")]), None, None);
    for (files, second) in sections(input).split(|(title, _)| title == "later").zip(1..=4) {
        files.iter().for_each(|(path, contents)| tree.write(path, contents));
        let (at, is_survey) = (Duration::from_secs(second), second != 3);
        let groups = cgroup::read(
            &cgroup::Request {
                host,
                resources: Resource::JUDGED,
                survey: is_survey.then_some(cgroup::Survey { last: surveyed.as_deref() }),
                previous: previous.as_deref(),
                clock: &|| at,
            },
            &mut names.lookup(host, Path::new(LOG_DIR)),
        );
        previous = groups.shared();
        if is_survey {
            surveyed = groups.shared();
        }
        let update = Update::default()
            .with(PRESSURE, read::pressure::read(host), at)
            .with(LOAD, load::read(host), at)
            .with(PODS, groups.map(cgroup::pods), at)
            .with(SCHEDSTAT, schedstat::read(host), at);
        agent.apply(Event::Source(update.with_message(PODS, GroupsSample { groups, is_survey })));
    }
    let status = agent.status().clone();
    for line in outputs::check(&status).lines().filter(|line| line.starts_with("plimsoll_contention_ratio")) {
        let share: f64 = line.rsplit(' ').next().unwrap().parse().unwrap();
        assert!((0.0..=1.0).contains(&share), "{line}");
    }
    // Unlike the node's files, the names of pods are anyone's choice.
    let mut of_pods = status.clone();
    of_pods.sources.set(SCHEDSTAT, Reading::Pending, Duration::ZERO);
    outputs::assert_unique(&outputs::scrape(&of_pods));
    status
}
