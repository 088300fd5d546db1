//! Pods that are partly held by limits of their own, and disks on a large node.

use std::{sync::Arc, time::Duration};

use super::machine::{Machine, Work, work};
use crate::{
    checks::contention::{model::*, rule::Sample},
    model::*,
};

fn data<T: Clone>(reading: &mut Reading<T>) -> &mut T {
    let Reading::Up { data } = reading else { panic!("no data") };
    Arc::make_mut(data)
}

fn group<'a>(sample: &'a mut Sample, name: &str) -> &'a mut Group {
    data(sample.groups.as_mut().unwrap()).groups.iter_mut().find(|group| group.path == name).unwrap()
}

fn in_pool() -> Vec<Work> {
    (0..3).map(|cpu| Work { cpuset: CpuSet::parse("0-2"), ..work(cpu, [cpu]) }).collect()
}

#[test]
fn the_throttled_sidecar_of_a_pinned_pod_is_no_queue() {
    let pinned =
        Work { is_guaranteed: true, cpuset: CpuSet::parse("3"), limit: Some(0.1), ..work("pinned", 0..3) };
    assert_eq!(Machine::new(4).live(40, &[in_pool(), vec![pinned]].concat())[0], State::Ok);
}

#[test]
fn each_pinned_container_of_a_pod_counts() {
    let threads = (3..7).flat_map(|cpu| [cpu; 2]);
    let pinned = Work { is_guaranteed: true, cpuset: CpuSet::parse("3-4"), ..work("pinned", threads) };
    let with_second = |sample: &mut Sample| {
        group(sample, "pinned").cpu.as_mut().unwrap().other_cpusets.extend(CpuSet::parse("5-6"));
    };
    assert_eq!(Machine::new(7).live_with(40, &[in_pool(), vec![pinned]].concat(), with_second)[0], State::Ok);
}

#[test]
fn a_throttled_sidecar_does_not_shield_a_hog_from_blame() {
    let mut machine = Machine::new(4);
    machine.live_with(40, &[work("hog", [0, 1, 2, 3, 0, 1, 2, 3]), work("web", [0])], |sample| {
        let (at, period) = (sample.at, Duration::from_millis(100));
        let (used, throttled, throttled_periods) = (at / 20, at / 2, at.as_secs() * 10);
        let sidecar = CpuLimit {
            quota: period / 20,
            period,
            used,
            throttled,
            throttled_periods,
            ..CpuLimit::default()
        };
        group(sample, "hog").cpu.as_mut().unwrap().limits.push(sidecar);
    });
    let message = machine.rules.verdicts().remove(0).message;
    assert!(message.contains("beyond their share: ns/hog; waiting most: ns/web;"), "{message}");
}

/// On 192 busy CPUs, each of these makes that many requests a second of one saturated disk, and waits all the time.
fn on_a_disk(users: &[(&str, u64)]) -> State {
    let works: Vec<Work> =
        users.iter().map(|(name, _)| work(name, [])).chain([work("busy", 0..192)]).collect();
    Machine::new(192).live_with(40, &works, |sample| {
        let seconds = sample.at.as_secs();
        let stall = Stall { total_microseconds: seconds * 950_000, ..Stall::default() };
        let stalls = Stalls { some: Some(stall), full: Some(stall) };
        data(&mut sample.pressure).resources.insert(Resource::Io, stalls);
        let disk = Disk { name: "sda".into(), busy: seconds * 1000, queued: seconds * 8000 };
        data(&mut sample.load).disks = Some([("8:0".to_owned(), disk)].into());
        for &(name, requests) in users {
            let done = [(("8:0".to_owned(), Traffic::Reads), seconds * requests)].into();
            group(sample, name).io = Some(GroupIo { done, limits: ByDisk::new() });
            group(sample, name).pressure.insert(Resource::Io, stalls);
        }
    })[2]
}

#[test]
fn work_on_other_cpus_hides_no_saturated_disk() {
    assert_eq!(on_a_disk(&[("a", 900), ("b", 800), ("system.slice", 200)]), State::Problem);
}

#[test]
fn a_pod_that_barely_touches_the_disk_is_waiting_for_something_else() {
    assert_eq!(on_a_disk(&[("reader", 1000), ("uring", 1)]), State::Ok);
}

#[test]
fn pods_that_cannot_be_read_give_no_verdict_and_not_the_weaker_one() {
    let works = [work("a", [0]), Work { limit: Some(0.1), ..work("b", [0]) }];
    let unreadable = |sample: &mut Sample| sample.groups = Some(Reading::failed("too many"));
    assert_eq!(Machine::new(1).live_with(40, &works, unreadable)[0], State::Unknown);
}
