//! A file that the agent has no descriptor for must not pass for one that is not there.

use std::path::Path;

use plimsoll_suite::*;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

/// Leaves the agent `spare` descriptors until it has logged each of `complaints`.
fn starve(agent: &Agent, spare: u64, complaints: &[&str]) {
    let (pid, usual) = (agent.process().0, getrlimit(Resource::Nofile));
    let set = |limit| prlimit(Pid::from_raw(pid as i32), Resource::Nofile, limit).unwrap();
    wait_until("the cause to be named", || {
        let first_free = (0..).find(|number| !Path::new(&format!("/proc/{pid}/fd/{number}")).is_symlink());
        set(Rlimit { current: Some(first_free.unwrap() + spare), ..usual });
        complaints.iter().all(|complaint| agent.log().contains(&format!("{complaint}: Too many open files")))
    });
    set(usual);
}

#[test]
fn a_shortage_is_not_taken_for_a_node_without_pods_or_limits() {
    let host = Host::plain();
    host.add_pod("web", "api", "2222");
    let _load = host.throttle("2222");
    let agent = Agent::start(&host, Agent::QUICK, &[]);
    let self_limited = r#"plimsoll_pod_self_limited{resource="cpu",namespace="web",pod="api"} 1"#;
    agent.wait_for_metrics(self_limited);

    // One is enough for the node's pressure, and too few for the cgroups.
    starve(&agent, 1, &["cannot read the cgroups"]);
    agent.wait_for_metrics(self_limited);
    assert!(!agent.log().contains("node-wide figures alone"), "{}", agent.log());
    assert!(!agent.log().contains("problem"), "{}", agent.log());
}

#[test]
fn a_shortage_is_not_taken_for_missing_devices() {
    let (host, _nvml) = Host::accelerated();
    let agent = Agent::start(&host, Agent::QUICK, &[]);
    agent.wait_for_source("nvml", "up");

    // Pressure is read once a second, so the devices are scanned several times meanwhile.
    starve(&agent, 0, &["sys/bus/pci/devices", "proc/pressure/cpu"]);
    ["pressure", "pci", "fpga", "nvml"].iter().for_each(|source| _ = agent.wait_for_source(source, "up"));
    agent.let_sample(&host, 2);
    assert!(!agent.log().contains("problem"), "{}", agent.log());
}
