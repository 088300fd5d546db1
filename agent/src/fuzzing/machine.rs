//! The files that contention is judged from. A line `==> later` starts the changes of the next second.

use std::{sync::LazyLock, time::Duration};

use super::{
    outputs,
    tree::{Tree, sections},
    watcher::blank_status,
};
use crate::{
    config::{Inputs, Settings},
    model::{Reading, Resource, Snapshot, Status},
    source::{self, cgroup, load, schedstat},
    verdict::{Rules, Sample},
};

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    Inputs { flags: vec![("contention.sustain", "1s".to_owned())], ..Inputs::default() }.load().unwrap()
});

pub(super) fn pressure(input: &[u8]) -> bool {
    let tree = Tree::new();
    tree.write("proc/pressure/io", input);
    let reading = source::pressure::read(&tree.host);
    let Some(stalls) = reading.data().map(|pressure| pressure.resources[&Resource::Io]) else { return false };
    let mut printed = String::new();
    for (kind, stall) in stalls.lines() {
        let ([a, b, c], total) = ([stall.avg10, stall.avg60, stall.avg300], stall.total_microseconds);
        assert!([a, b, c].into_iter().all(f64::is_finite), "{stall:?}");
        printed += &format!("{kind} avg10={a:?} avg60={b:?} avg300={c:?} total={total}\n");
    }
    tree.write("proc/pressure/io", printed.as_bytes());
    assert_eq!(source::pressure::read(&tree.host), reading);
    true
}

pub(super) fn procfs(input: &[u8]) -> bool {
    let status = judge(&Tree::new(), input);
    status.sources.schedstat.data().is_some() && status.has_problem()
}

pub(super) fn cgroups(input: &[u8]) -> bool {
    let tree = Tree::new();
    let status = judge(&tree, input);
    let log_dir = &SETTINGS.pods.log_dir;
    cgroup::raw(&tree.host, log_dir).into_iter().flatten().flatten().for_each(drop);
    let owner = cgroup::ProcessOwners::new(&tree.host, log_dir).pod_of(1);
    owner.is_some() && !status.self_limited.is_empty()
}

/// No links, since a cgroup file system has none and its reader would follow them.
fn judge(tree: &Tree, input: &[u8]) -> Status {
    let (host, mut status, settings) = (&tree.host, blank_status(), &*SETTINGS);
    let (mut rules, mut previous, mut surveyed) = (Rules::new(status.time), None, None);
    for (files, second) in sections(input).split(|(title, _)| title == "later").zip(1..=4) {
        files.iter().for_each(|(path, contents)| tree.write(path, contents));
        let (at, is_survey) = (Duration::from_secs(second), second != 3);
        let groups = cgroup::read(
            &cgroup::Request {
                host,
                log_dir: &settings.pods.log_dir,
                resources: Resource::JUDGED,
                survey: is_survey.then_some(cgroup::Survey { last: surveyed.as_deref() }),
                previous: previous.as_deref(),
                clock: &|| at,
            },
            &mut cgroup::KeptFiles::default(),
        );
        previous = groups.shared();
        let sources = &mut status.sources;
        (sources.pressure, sources.load) = (source::pressure::read(host), load::read(host));
        (sources.pods, sources.schedstat) = (groups.map(cgroup::pods), schedstat::read(host));
        if is_survey {
            surveyed = groups.shared();
            rules.survey(&groups);
        }
        let sample = Sample {
            at,
            pressure: sources.pressure.clone(),
            load: sources.load.clone(),
            groups: Some(groups),
        };
        rules.wanted(&sample);
        rules.step(sample, &settings.contention, status.time);
    }
    (status.verdicts, status.self_limited) = (rules.verdicts(), rules.self_limited());
    for line in outputs::check(&status).lines().filter(|line| line.starts_with("plimsoll_contention_ratio")) {
        let share: f64 = line.rsplit(' ').next().unwrap().parse().unwrap();
        assert!((0.0..=1.0).contains(&share), "{line}");
    }
    // Unlike the node's files, the names of pods are anyone's choice.
    let of_pods = Status {
        sources: Snapshot { schedstat: Reading::Pending, ..status.sources.clone() },
        ..status.clone()
    };
    outputs::assert_unique(&outputs::scrape(&of_pods));
    status
}
