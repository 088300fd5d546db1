//! The check from procfs to its verdict, on a fake clock.

use std::{collections::BTreeMap, fs, time::Duration};

use super::{SERVICES, SPEC, model::Probe, processes::Scanner};
use crate::{
    checks::simulator::Simulator,
    engine::Event,
    model::{Mode, NODE, NodeLink, NodeMetadata, Reading, State},
    sources::host::{HostPath, fixture},
};

const NONE: [&str; 0] = [];
const HUNG: &str = "Hung RebootRequired";
const RESTARTING: &str = "Restarting InspectRequired";
const RESTARTED: &str = "Restarting none";

struct Process {
    name: &'static str,
    state: char,
    works: bool,
    started: u64,
    cpu: u64,
}

struct Node {
    agent: Simulator,
    scanner: Scanner,
    /// The children of process 1.
    processes: BTreeMap<u32, Process>,
    /// In seconds since the boot.
    uptime: u64,
    probe: Option<Probe>,
    host: HostPath,
    dir: tempfile::TempDir,
}

impl Node {
    fn booted_ago(uptime: u64) -> Self {
        let (dir, host) = fixture::host(&[("proc/1/task/1/children", "")]);
        let (agent, scanner) = (Simulator::start(&[]), Scanner::default());
        let mut node = Self { agent, scanner, processes: BTreeMap::new(), uptime: 5, probe: None, host, dir };
        ["kubelet", "containerd", "containerd-shim", "a) b (kubelet"]
            .into_iter()
            .for_each(|name| node.spawn(name));
        node.uptime = uptime;
        node.agent.see_node(&[], &[]);
        node.wait(20);
        node
    }

    fn new() -> Self {
        Self::booted_ago(86_400)
    }

    fn spawn(&mut self, name: &'static str) {
        let pid = 100 * self.uptime as u32 + self.processes.len() as u32;
        self.processes
            .insert(pid, Process { name, state: 'S', works: true, started: self.uptime * 100, cpu: 0 });
        self.write();
    }

    fn kill(&mut self, name: &str) {
        let pid = *self.processes.iter().find(|(_, it)| it.name == name).unwrap().0;
        self.processes.remove(&pid);
        fs::remove_dir_all(self.dir.path().join(format!("proc/{pid}"))).unwrap();
        self.write();
    }

    /// Two quick looks, this many seconds apart.
    fn look(&mut self, seconds: f64) {
        let start = Duration::from_secs(self.uptime);
        [0.0, seconds]
            .into_iter()
            .for_each(|at| self.scanner.look(&self.host, start + Duration::from_secs_f64(at)));
    }

    fn restart(&mut self, names: &[&'static str], away_for: f64) {
        names.iter().for_each(|name| self.kill(name));
        self.look(away_for);
        names.iter().for_each(|name| self.spawn(name));
    }

    fn set(&mut self, name: &str, state: char, works: bool) {
        let process = self.processes.values_mut().find(|it| it.name == name).unwrap();
        (process.state, process.works) = (state, works);
    }

    fn write(&self) {
        let proc = self.dir.path().join("proc");
        for (pid, Process { name, state, started, cpu, .. }) in &self.processes {
            fs::create_dir_all(proc.join(pid.to_string())).unwrap();
            let stat =
                format!("{pid} ({name}) {state} 1 7 7 0 -1 0 0 0 0 0 {cpu} 0 0 0 20 0 9 0 {started} 5 5\n");
            fs::write(proc.join(format!("{pid}/stat")), stat).unwrap();
        }
        fs::write(
            proc.join("1/task/1/children"),
            self.processes.keys().map(|pid| format!("{pid} ")).collect::<String>(),
        )
        .unwrap();
    }

    /// With a reading every ten seconds.
    fn wait(&mut self, seconds: u64) -> Vec<String> {
        for _ in 0..seconds / 10 {
            self.uptime += 10;
            self.agent.advance(10);
            self.processes.values_mut().for_each(|it| it.cpu += u64::from(it.works));
            self.write();
            let reading = self.scanner.read(&self.host, Duration::from_secs(self.uptime)).map(|services| {
                let mut services = services.clone();
                services.iter_mut().take(1).for_each(|service| service.probe.clone_from(&self.probe));
                services
            });
            self.agent.read(SERVICES, reading);
        }
        self.agent.findings()
    }

    fn replace_agent(&mut self) {
        self.agent.restart();
        self.agent.see_node(&[], &[]);
        self.scanner = Scanner::default();
    }

    fn kubelet_says(&mut self, message: Option<&str>) {
        self.agent.read(NODE, Reading::up(NodeLink { mode: Mode::Taints }));
        let unready_because = message.map(str::to_owned);
        self.agent.apply(Event::NodeMetadata(NodeMetadata { unready_because, ..NodeMetadata::default() }));
    }
}

#[test]
fn a_node_at_work_is_healthy_and_a_machine_without_the_services_has_no_device() {
    let mut node = Node::new();
    assert_eq!(node.wait(3600), NONE);
    assert_eq!(node.agent.verdict(SPEC.id).message, "no fault of containerd or kubelet");

    node.kill("kubelet");
    node.kill("containerd");
    node.replace_agent();
    node.wait(10);
    assert_eq!(node.agent.verdict(SPEC.id).reason, "NoDevice");
}

#[test]
fn restarts_are_a_fault_by_their_rate_and_not_while_the_node_is_set_up() {
    for (name, uptime, restarts, gap, is_fault) in [
        ("kubelet", 86_400, 5, 60, true),
        ("kubelet", 86_400, 4, 10, false),
        ("kubelet", 86_400, 9, 310, false),
        ("kubelet", 30, 6, 20, false),
        ("containerd", 86_400, 9, 60, false),
        ("containerd", 86_400, 10, 60, true),
    ] {
        let mut node = Node::booted_ago(uptime);
        for _ in 0..restarts {
            node.restart(&[name], 5.0);
            node.wait(gap);
        }
        assert_eq!(node.wait(0), Vec::from_iter(is_fault.then_some(RESTARTING)), "{restarts} each {gap} s");
        node.replace_agent();
        assert_eq!(node.wait(500), Vec::from_iter(is_fault.then_some(RESTARTING)));
        assert_eq!(node.wait(100), NONE);
    }
}

#[test]
fn restarts_on_purpose_only_warn() {
    for (name, away_for, expected) in [
        ("kubelet", 0.0, RESTARTED),
        ("kubelet", 1.0, RESTARTED),
        ("kubelet", 1.8, RESTARTING),
        ("kubelet", 10.0, RESTARTING),
        ("kubelet", 45.0, RESTARTED),
        ("containerd", 0.1, RESTARTED),
        ("containerd", 5.0, RESTARTING),
    ] {
        let mut node = Node::new();
        for _ in 0..10 {
            node.restart(&[name], away_for);
            node.wait(60);
        }
        assert_eq!(node.wait(0), [expected], "{name} away for {away_for} s");
        assert_eq!(node.wait(600), NONE);
    }
}

#[test]
fn a_kubelet_that_goes_with_its_runtime_has_not_failed() {
    let mut node = Node::new();
    for _ in 0..6 {
        node.restart(&["containerd", "kubelet"], 5.0);
        node.wait(60);
    }
    assert_eq!(node.wait(0), [RESTARTED], "the GPU Operator's toolkit has come and gone three times");

    let mut node = Node::new();
    node.kill("containerd");
    for _ in 0..6 {
        node.restart(&["kubelet"], 9.0);
        node.wait(10);
    }
    assert_eq!(node.wait(0), [RESTARTED], "the runtime has been stopped");
    node.spawn("containerd");
    node.wait(10);
    for _ in 0..6 {
        node.restart(&["kubelet"], 9.0);
        node.wait(10);
    }
    assert_eq!(node.wait(0), [RESTARTING], "the runtime is back, and the kubelet still fails");
}

#[test]
fn a_service_that_ends_between_two_readings_is_counted() {
    let crash = |node: &mut Node| {
        node.kill("kubelet");
        for _ in 0..5 {
            node.look(0.0);
            assert_eq!(node.wait(10), NONE);
            node.spawn("kubelet");
            node.look(0.0);
            node.kill("kubelet");
        }
    };
    let mut node = Node::booted_ago(60);
    crash(&mut node);
    assert_eq!(node.wait(10), NONE, "the node is still being set up");

    let mut node = Node::new();
    crash(&mut node);
    assert_eq!(node.wait(10), [RESTARTING]);
    assert_eq!(node.wait(3600), [RESTARTING], "it has not run since");
    node.spawn("kubelet");
    assert_eq!(node.wait(590), [RESTARTING], "it has only just come back");
    assert_eq!(node.wait(20), NONE);
}

#[test]
fn a_service_that_systemd_restarts_at_once_is_a_fault_at_a_higher_rate() {
    let mut node = Node::new();
    for restarts in 1..=20 {
        node.restart(&["kubelet"], 0.1);
        let expected = [(restarts >= 20, RESTARTING), (restarts >= 5, RESTARTED)].into_iter().find(|it| it.0);
        assert_eq!(node.wait(20), Vec::from_iter(expected.map(|it| it.1)), "after {restarts}");
    }
    node.replace_agent();
    assert_eq!(node.wait(500), [RESTARTING]);
    assert_eq!(node.wait(100), NONE);
}

#[test]
fn the_fault_of_a_service_that_was_removed_ends_after_a_reboot() {
    let mut node = Node::new();
    node.set("containerd", 'D', false);
    assert_eq!(node.wait(200), [HUNG]);
    node.kill("containerd");
    node.replace_agent();
    assert_eq!(node.wait(3600), [HUNG], "it may only be down");
    node.agent.reboot();
    node.replace_agent();
    assert_eq!(node.wait(500), [HUNG], "it may yet start");
    assert_eq!(node.wait(110), NONE);
}

#[test]
fn a_service_that_is_stopped_only_warns() {
    let mut node = Node::new();
    node.kill("containerd");
    node.kubelet_says(Some("container runtime is down"));
    assert_eq!(node.wait(170), NONE);
    assert_eq!(node.wait(3600), ["NotRunning none"]);
}

#[test]
fn a_service_is_hung_if_it_does_no_work_that_it_should_have() {
    for (name, state, works, is_hung) in [
        ("kubelet", 'S', false, true),
        ("kubelet", 'D', true, false),
        ("containerd", 'T', false, true),
        ("containerd", 'D', false, true),
        ("containerd", 'S', false, false),
        ("containerd-shim", 'T', false, false),
    ] {
        let mut node = Node::new();
        node.set(name, state, works);
        assert_eq!(node.wait(180), NONE);
        assert_eq!(node.wait(10), Vec::from_iter(is_hung.then_some(HUNG)), "{name} {state}");
        node.replace_agent();
        assert_eq!(node.wait(20), Vec::from_iter(is_hung.then_some(HUNG)), "{name} {state}");
        node.set(name, 'S', true);
        assert_eq!(node.wait(180), Vec::from_iter(is_hung.then_some(HUNG)));
        assert_eq!(node.wait(10), NONE);
    }
}

#[test]
fn a_quiet_service_heals_though_some_readings_show_no_work() {
    let mut node = Node::new();
    node.set("kubelet", 'T', false);
    assert_eq!(node.wait(200), [HUNG]);
    for works in [true, false].repeat(10) {
        node.set("kubelet", 'S', works);
        node.wait(10);
    }
    assert_eq!(node.wait(0), NONE);
}

#[test]
fn the_kubelets_word_that_the_runtime_hangs_is_a_fault_if_it_lasts() {
    for (message, is_hung) in [
        ("PLEG is not healthy: pleg was last seen active 3m5s ago; threshold is 3m0s", true),
        ("[container runtime is down, some other cause]", true),
        ("container runtime network not ready: NetworkReady=false", false),
        ("PLEG is not healthy: pleg has yet to be successful", true),
    ] {
        let mut node = Node::new();
        node.kubelet_says(Some(message));
        let expected = Vec::from_iter(is_hung.then_some("Hung InspectRequired"));
        assert_eq!(node.wait(200), expected, "{message}");
        assert!(node.agent.status().faults().all(|fault| fault.component.to_string() == "containerd"));
        for (message, seconds) in [(None, 60), (Some("Kubelet stopped posting node status."), 600)] {
            node.kubelet_says(message);
            assert_eq!(node.wait(seconds), expected);
        }
        node.kubelet_says(None);
        assert_eq!(node.wait(190), NONE);
    }
    let mut node = Node::new();
    node.kubelet_says(Some("container runtime is down"));
    node.agent.read(NODE, Reading::failed("the API server is away"));
    assert_eq!(node.wait(600), NONE);
}

#[test]
fn a_probe_that_fails_is_a_fault_and_one_that_cannot_be_made_is_unknown() {
    let mut node = Node::new();
    node.probe = Some(Probe::Unknown("cannot ask".to_owned()));
    assert!(node.wait(600).is_empty() && node.agent.verdict(SPEC.id).state == State::Unknown);
    node.probe = Some(Probe::Failed);
    assert_eq!(node.wait(190), [HUNG]);
    node.probe = Some(Probe::Passed);
    assert_eq!(node.wait(190), NONE);
}

#[test]
fn a_runtime_that_hangs_on_a_node_that_is_due_a_reboot_only_warns() {
    let mut node = Node::new();
    node.agent.read_kernel_log();
    node.agent.log("watchdog: Watchdog detected hard LOCKUP on cpu 5");
    node.set("containerd", 'D', false);
    assert_eq!(node.wait(600), ["HardLockup RebootRequired", "Hung none"]);
    node.agent.acknowledge_all();
    assert_eq!(node.wait(10), [HUNG]);
}

#[test]
fn an_older_containerd_is_not_taken_for_a_restart_of_the_busy_one() {
    let mut node = Node::new();
    node.processes.insert(7, Process { name: "containerd", state: 'S', works: false, started: 1, cpu: 1 });
    node.replace_agent();
    node.wait(10);
    let busy = *node.processes.iter().rfind(|(_, it)| it.name == "containerd").unwrap().0;
    node.processes.get_mut(&busy).unwrap().state = 'Z';
    assert_eq!(node.wait(200), ["NotRunning none"]);
}
