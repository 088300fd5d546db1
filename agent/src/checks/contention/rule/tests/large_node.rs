//! 192 CPUs and 250 pods: no constant in the rules may assume a small machine.

use super::machine::{Machine, Work, work};
use crate::{
    checks::contention::{
        model::{CpuSet, Groups},
        rule::Sample,
    },
    model::{Reading, Resource, State, Verdict},
};

const CPUS: u32 = 192;

fn pods(prefix: &str, numbers: std::ops::Range<u32>, make: impl Fn(String, u32) -> Work) -> Vec<Work> {
    numbers.map(|n| make(format!("{prefix}-{n}"), n)).collect()
}

/// One pod of one thread on each of these CPUs.
fn one_each(prefix: &str, cpus: std::ops::Range<u32>) -> Vec<Work> {
    pods(prefix, cpus, |name, cpu| work(name, [cpu]))
}

/// Each has two threads, on CPUs of its own choosing, and a limit of 100m.
fn throttled(count: u32) -> Vec<Work> {
    pods("tight", 0..count, |name, n| Work {
        limit: Some(0.1),
        ..work(name, [2 * n % CPUS, (2 * n + 1) % CPUS])
    })
}

fn verdicts(mut works: Vec<Work>, is_short_of_memory: bool) -> Vec<Verdict> {
    assert!(works.len() <= 250);
    works.extend(pods("idle", works.len() as u32..250, |name, _| work(name, [])));
    let mut machine = Machine::new(CPUS);
    machine.is_short_of_memory = is_short_of_memory;
    machine.live(32, &works);
    machine.rules.verdicts()
}

#[track_caller]
fn assert_cpu(works: Vec<Work>, state: State, ratio: f64) -> String {
    let verdict = verdicts(works, false).remove(0);
    assert_eq!(verdict.state, state, "{}", verdict.message);
    assert!((verdict.contention.unwrap().ratio - ratio).abs() < 0.03, "{}", verdict.message);
    verdict.message
}

#[test]
fn throttled_pods_are_no_problem_on_an_idle_node_or_a_full_one() {
    assert_cpu(throttled(250), State::Ok, 0.0);
    assert_cpu([throttled(58), one_each("busy", 0..CPUS)].concat(), State::Ok, 0.03);
    let everywhere = Work { limit: Some(4.0), ..work("wide", 0..CPUS) };
    assert_cpu([vec![everywhere], one_each("busy", 0..CPUS)].concat(), State::Ok, 0.02);
}

#[test]
fn contention_is_the_share_of_cpus_with_a_queue() {
    let with_queues_on = |cpus: u32| [one_each("busy", 0..CPUS), vec![work("extra", 0..cpus)]].concat();
    assert_cpu(with_queues_on(0), State::Ok, 0.0);
    assert_cpu(with_queues_on(48), State::Ok, 0.25);
    let message = assert_cpu(with_queues_on(144), State::Problem, 0.75);
    let expected = "pods waited for CPU 75% of the last 30s with 192 of 192 CPUs busy; using most beyond their share: ns/extra; waiting most: ns/busy-";
    assert!(message.starts_with(expected), "{message}");
}

#[test]
fn pods_that_hop_between_cpus_cannot_hide_a_queue() {
    let hopping =
        pods("hop", 0..250, |name, n| Work { hops: 20, ..work(name, [2 * n % CPUS, (2 * n + 1) % CPUS]) });
    assert_cpu(hopping, State::Problem, 1.0);
}

#[test]
fn throttled_pods_cannot_hide_a_queue_and_are_not_blamed() {
    let hogs = pods("hog", 0..2, |name, _| work(name, 0..CPUS));
    assert!(!assert_cpu([throttled(200), hogs].concat(), State::Problem, 1.0).contains("tight"));
}

/// 176 CPUs are held by 11 Guaranteed pods, each with this many threads on each, and 16 are shared.
fn with_exclusive_cpus(threads_each: usize, pods_in_pool: u32) -> Vec<Work> {
    let exclusive = pods("exclusive", 1..12, |name, n| {
        let cpus = 16 * n..16 * (n + 1);
        let threads = cpus.clone().flat_map(|cpu| vec![cpu; threads_each]);
        Work { is_guaranteed: true, cpuset: Some(cpus.collect()), ..work(name, threads) }
    });
    let shared = pods("shared", 0..pods_in_pool, |name, n| Work {
        cpuset: CpuSet::parse("0-15"),
        ..work(name, [n % 16])
    });
    [exclusive, shared].concat()
}

#[test]
fn a_saturated_shared_pool_is_a_problem_whatever_the_exclusive_cpus_do() {
    for threads_each in [0, 1, 4] {
        let message = assert_cpu(with_exclusive_cpus(threads_each, 48), State::Problem, 1.0);
        assert!(
            message.contains("with 16 of 16 shared CPUs busy") && !message.contains("exclusive"),
            "{message}"
        );
    }
}

#[test]
fn a_saturated_shared_pool_does_not_pass_for_calm_while_the_pods_cannot_be_read() {
    let (mut machine, works) = (Machine::new(CPUS), with_exclusive_cpus(0, 48));
    assert_eq!(machine.live(40, &works)[0], State::Problem);
    let fail = |sample: &mut Sample| sample.groups = Some(Reading::failed("too many open files"));
    assert_eq!(machine.live_with(10, &works, fail)[0], State::Problem);
    assert_eq!(machine.live_with(120, &works, fail)[0], State::Unknown);
}

#[test]
fn a_queue_has_the_pool_read_again_if_the_last_survey_failed() {
    let mut machine = Machine::new(CPUS);
    machine.live(2, &[]);
    machine.demand.survey(&Reading::failed("too many open files"));
    assert_eq!(
        machine.wanted_next(&[one_each("busy", 0..16), one_each("more", 0..16)].concat()),
        [Resource::Cpu]
    );
}

#[test]
fn queues_on_exclusive_cpus_are_no_problem() {
    assert_cpu(with_exclusive_cpus(4, 16), State::Ok, 0.0);
    assert_cpu(with_exclusive_cpus(4, 4), State::Ok, 0.0);
}

#[test]
fn starved_daemons_are_a_problem_though_few_cpus_have_a_queue() {
    let works = [one_each("busy", 0..CPUS), vec![work("system.slice", [0, 1])]].concat();
    assert!(assert_cpu(works, State::Problem, 0.5).starts_with("system daemons waited for CPU 50%"));
}

#[test]
fn memory_stalls_count_when_the_node_is_short_and_they_cost_much_of_its_work() {
    let memory = |stalling: u32, by_own_limit: bool, is_short: bool| {
        let stalled = pods("stalled", 0..stalling, |name, _| Work {
            memory_stall: (0.7, by_own_limit),
            ..work(name, [])
        });
        verdicts([stalled, one_each("busy", 0..100)].concat(), is_short)[1].state
    };
    assert_eq!(memory(100, false, true), State::Problem);
    assert_eq!(memory(100, true, true), State::Ok);
    assert_eq!(memory(100, false, false), State::Ok);
    assert_eq!(memory(1, false, true), State::Ok);
}

#[test]
fn a_queue_has_the_pool_read_again_if_the_last_survey_left_it_out() {
    let mut machine = Machine::new(CPUS);
    machine.live(2, &[]);
    let mut wanted_next = |works: &[Work]| {
        machine.demand.survey(&Reading::up(Groups::default()));
        machine.wanted_next(works)
    };
    assert_eq!(wanted_next(&one_each("calm", 0..16)), []);
    let crowd = [one_each("busy", 0..16), one_each("more", 0..16)].concat();
    assert_eq!(wanted_next(&crowd), [Resource::Cpu]);
    // It has been read, and shows that the node has CPUs to spare.
    assert_eq!(machine.wanted_next(&crowd), []);
}
