//! A file that the agent has no descriptor for must not pass for one that is not there.

use plimsoll_suite::*;

fn leaves_a_self_limited_pod_blameless(spare: u64) {
    let host = Host::plain();
    host.add_pod("web", "api", "2222");
    let _load = host.throttle("2222");
    let agent = Agent::start(&host, Agent::QUICK, &[]);
    let self_limited = r#"plimsoll_pod_self_limited{resource="cpu",namespace="web",pod="api"} 1"#;
    agent.wait_for_metrics(self_limited);

    agent.starve(spare, &["cannot read the cgroups"]);
    agent.wait_for_metrics(self_limited);
    assert!(!agent.log().contains("node-wide figures alone"), "{}", agent.log());
    assert!(!agent.log().contains("problem"), "{}", agent.log());
}

#[test]
fn a_folder_that_cannot_be_listed_is_not_taken_for_a_node_without_pods() {
    // One is enough for the node's pressure and the hierarchy's root.
    leaves_a_self_limited_pod_blameless(1);
}

#[test]
fn a_file_that_cannot_be_opened_is_not_taken_for_a_missing_one() {
    // Two are enough to find the pods, whose parent then takes the second.
    leaves_a_self_limited_pod_blameless(2);
}

#[test]
fn a_shortage_is_not_taken_for_missing_devices() {
    let (host, _nvml) = Host::accelerated();
    let agent = Agent::start(&host, Agent::QUICK, &[]);
    agent.wait_for_source("nvml", "up");

    agent.starve(0, &["sys/bus/pci/devices", "proc/pressure/cpu"]);
    ["pressure", "pci", "fpga", "nvml"].iter().for_each(|source| _ = agent.wait_for_source(source, "up"));
    agent.let_sample(&host, 2);
    assert!(!agent.log().contains("problem"), "{}", agent.log());
}
