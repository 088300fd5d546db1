//! The agent on the running kernel's cgroups. Runs as root, in a mount namespace of its own.
//!
//! Only `/proc` is a fixture, so that the node looks contended without any load.

use std::{fs, path::PathBuf, process::Command};

use plimsoll_suite::*;

struct Machine {
    // In the order in which they must go.
    agent: Agent,
    mount: Mount,
    cgroups: Cgroup,
    host: Host,
}

impl Machine {
    fn with_pods(count: usize) -> Self {
        Self::with_descriptors(count, "1024:")
    }

    /// `limits` are the soft and the hard one, as `prlimit` takes them.
    fn with_descriptors(count: usize, limits: &str) -> Self {
        let (host, cgroups) = (Host::plain(), Cgroup::new("unified"));
        cgroups.create("kubepods");
        (0..count).for_each(|uid| cgroups.create(&format!("kubepods/pod{uid}")));
        let mount = Mount::bind(&host, "sys/fs/cgroup", &cgroups.0);
        let (run, mut limited) = (plimsoll("run", &host), Command::new("prlimit"));
        limited.env_clear().arg(format!("--nofile={limits}")).arg(run.get_program()).args(run.get_args());
        limited.args(["--support-listen", "127.0.0.1:0"]);
        Self { agent: Agent::spawn(&mut limited, Agent::QUICK), mount, cgroups, host }
    }

    /// Below `kubepods`, and sorted.
    fn open_files(&self) -> Vec<String> {
        let pods = self.mount.0.join("kubepods");
        let of_a_pod = |path: PathBuf| Some(path.strip_prefix(&pods).ok()?.to_str()?.to_owned());
        let mut files: Vec<String> = self.agent.open_files().into_iter().filter_map(of_a_pod).collect();
        files.retain(|file| file.starts_with("pod"));
        files.sort();
        files
    }

    #[track_caller]
    fn wait_for_open_files_of(&self, pods: &[u32]) {
        let files =
            pods.iter().flat_map(|uid| ["pressure", "stat"].map(|kind| format!("pod{uid}/cpu.{kind}")));
        wait_to_equal("the open files", files.collect(), || self.open_files());
    }

    /// Two processes on one CPU, so that one waits. Gives the kernel's total for the pod, in microseconds.
    fn stall(&self, uid: u32) -> u64 {
        let pod = self.cgroups.0.join(format!("kubepods/pod{uid}"));
        let script = r#"echo $$ >cgroup.procs; taskset -pc "$(cut -d' ' -f39 /proc/$$/stat)" $$
            for _ in 1 2; do timeout 0.2 sh -c 'while :; do :; done' & done; wait"#;
        stdout(Command::new("sh").args(["-ec", script]).current_dir(&pod));
        self.total(uid)
    }

    fn total(&self, uid: u32) -> u64 {
        let text =
            fs::read_to_string(self.cgroups.0.join(format!("kubepods/pod{uid}/cpu.pressure"))).unwrap();
        text.lines().next().unwrap().rsplit_once("total=").unwrap().1.parse().unwrap()
    }

    /// By UID.
    fn seen_totals(&self) -> Vec<(u32, u64)> {
        let pods = self.agent.wait_for_source("pods", "up");
        let total = |pod: &Value| {
            let total = pod["pressure"]["cpu"]["some"]["totalMicroseconds"].as_u64().unwrap();
            (pod["uid"].as_str().unwrap().parse().unwrap(), total)
        };
        let mut totals: Vec<_> = pods["data"].as_array().unwrap().iter().map(total).collect();
        totals.sort();
        totals
    }

    #[track_caller]
    fn wait_to_see_the_kernels_totals(&self, pods: impl Iterator<Item = u32> + Clone) {
        wait_until("the kernel's totals", || {
            self.seen_totals() == pods.clone().map(|uid| (uid, self.total(uid))).collect::<Vec<_>>()
        });
    }
}

#[test]
fn pods_files_are_open_only_while_the_pod_and_the_contention_last() {
    let machine = Machine::with_pods(2);
    // With no survey due, the calm alone must close them.
    machine.agent.reload("pods.interval: 10m");
    machine.agent.let_sample(&machine.host, 2);
    machine.wait_for_open_files_of(&[]);

    let load = machine.host.contend();
    machine.wait_for_open_files_of(&[0, 1]);
    fs::remove_dir(machine.cgroups.0.join("kubepods/pod0")).unwrap();
    machine.cgroups.create("kubepods/pod2");
    machine.wait_for_open_files_of(&[1, 2]);

    drop(load);
    machine.wait_for_open_files_of(&[]);
}

#[test]
fn an_open_file_gives_fresh_figures_even_if_its_cgroup_is_made_again() {
    let machine = Machine::with_pods(1);
    let _load = machine.host.contend();
    machine.wait_for_open_files_of(&[0]);
    let first = machine.stall(0);
    machine.wait_to_see_the_kernels_totals(0..1);
    assert!(machine.stall(0) > first);
    machine.wait_to_see_the_kernels_totals(0..1);

    // So that the agent does not see the name gone in between.
    machine.agent.signal(Signal::STOP);
    let status = format!("/proc/{}/status", machine.agent.process().0);
    wait_until("the agent to stand still", || fs::read_to_string(&status).unwrap().contains("(stopped)"));
    wait_until("its removal", || fs::remove_dir(machine.cgroups.0.join("kubepods/pod0")).is_ok());
    machine.cgroups.create("kubepods/pod0");
    machine.agent.signal(Signal::CONT);
    wait_to_equal("the new cgroup's total", vec![(0, 0)], || machine.seen_totals());
    machine.wait_for_open_files_of(&[0]);
}

#[test]
fn after_a_shortage_no_file_is_kept_until_the_next_contention() {
    let machine = Machine::with_pods(2);
    let load = machine.host.contend();
    machine.wait_for_open_files_of(&[0, 1]);

    machine.agent.starve(1, &["cannot read the cgroups"]);
    assert!(machine.stall(0) > 0);
    machine.wait_to_see_the_kernels_totals(0..2);
    machine.wait_for_open_files_of(&[]);

    drop(load);
    // The pods are read for five seconds after the pressure.
    machine.agent.let_sample(&machine.host, 8);
    let _load = machine.host.contend();
    machine.wait_for_open_files_of(&[0, 1]);
}

#[test]
fn a_low_soft_limit_on_descriptors_is_raised() {
    let machine = Machine::with_descriptors(100, "128:1024");
    let _load = machine.host.contend();
    wait_to_equal("the number of open files", 200, || machine.open_files().len());
}

#[test]
fn with_few_descriptors_a_quarter_are_kept_and_every_pod_is_still_read() {
    let machine = Machine::with_descriptors(100, "128:128");
    let _load = machine.host.contend();
    wait_to_equal("the number of open files", 32, || machine.open_files().len());

    let open = machine.open_files();
    let is_closed = |uid: &u32| !open.contains(&format!("pod{uid}/cpu.pressure"));
    assert!(machine.stall((0..100).find(is_closed).unwrap()) > 0);
    machine.wait_to_see_the_kernels_totals(0..100);
    wait_to_equal("the number of open files", 32, || machine.open_files().len());
}
