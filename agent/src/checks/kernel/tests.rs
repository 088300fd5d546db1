//! The check from its files and the log to its verdict, on a fake clock.

use std::{fs, time::SystemTime};

use super::{
    KERNEL, SPEC,
    kernel_log::{Said, parse},
    model::Kernel,
    read::Scanner,
};
use crate::{
    checks::simulator::Simulator,
    engine::Event,
    model::{Reading, State},
    sources::host::{HostPath, fixture},
};

const NONE: [&str; 0] = [];
const TAINTED: &str = "proc/sys/kernel/tainted";
/// Proprietary, out-of-tree and unsigned modules, and a warning.
const AS_ON_A_GPU_NODE: u64 = 1 + 4096 + 8192 + 512;
const SOFT_LOCKUP: &str = "watchdog: BUG: soft lockup - CPU#17 stuck for 22s! [python3:4711]";
const HARD_LOCKUP: &str = "NMI watchdog: Watchdog detected hard LOCKUP on cpu 5";
const OOPS: &str = "BUG: kernel NULL pointer dereference, address: 0000000000000008";

struct Node {
    agent: Simulator,
    host: HostPath,
    dir: tempfile::TempDir,
}

impl Node {
    /// Its agent has read nothing.
    fn new() -> Self {
        let (dir, host) = fixture::host(&[
            ("proc/loadavg", "0.20 0.18 0.12 1/800 11206\n"),
            ("proc/sys/kernel/pid_max", "4194304\n"),
            ("proc/sys/kernel/threads-max", "1000000\n"),
            ("proc/sys/fs/file-nr", "9000\t0\t9223372036854775807\n"),
            ("proc/sys/net/netfilter/nf_conntrack_count", "10\n"),
            ("proc/sys/net/netfilter/nf_conntrack_max", "1000\n"),
        ]);
        let node = Self { agent: Simulator::start(&[]), host, dir };
        node.taint(0);
        node
    }

    fn running() -> Self {
        let mut node = Self::new();
        node.start();
        node
    }

    fn start(&mut self) -> Vec<String> {
        self.agent.read_kernel_log();
        self.wait(0)
    }

    fn write(&self, path: &str, contents: &str) {
        let path = self.dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn taint(&self, flags: u64) {
        self.write(TAINTED, &format!("{}\n", AS_ON_A_GPU_NODE | flags));
    }

    fn wait(&mut self, seconds: u64) -> Vec<String> {
        self.agent.advance(seconds);
        self.agent.read(KERNEL, Scanner::default().read(&self.host));
        self.agent.findings()
    }

    /// With no shutdown unless `is_orderly`.
    fn reboot(&mut self, is_orderly: bool) -> Vec<String> {
        if is_orderly {
            self.agent.apply(Event::Stopping);
        }
        self.agent.advance(60);
        self.agent.reboot();
        self.taint(0);
        self.start()
    }

    fn message(&self) -> &str {
        &self.agent.status().findings[0].message
    }
}

#[test]
fn each_line_is_known_by_its_whole_form() {
    let killed = "Killed process 812 (a (b) c) total-vm:1kB, anon-rss:1kB";
    for (line, said) in [
        (HARD_LOCKUP, Some(Said::HardLockup)),
        ("watchdog: CPU2: Watchdog detected hard LOCKUP on cpu 5", Some(Said::HardLockup)),
        ("NMI watchdog: Enabled. Permanently consumes one hw-PMU counter.", None),
        ("watchdog: CPU[7]: segfault at 0 in x: Watchdog detected hard LOCKUP on cpu 5", None),
        (SOFT_LOCKUP, Some(Said::SoftLockup)),
        (
            "INFO: task kworker/u8:2:99 blocked for more than 120 seconds.",
            Some(Said::HungTask("kworker/u8:2".into())),
        ),
        (&format!("Out of memory: {killed}"), Some(Said::OutOfMemory("a (b) c".into()))),
        (&format!("Memory cgroup out of memory: {killed}"), None),
        ("nf_conntrack: nf_conntrack: table full, dropping packet", Some(Said::TableFull("conntrack"))),
        ("nf_conntrack: expectation table full", None),
        ("VFS: file-max limit 8192 reached", Some(Said::TableFull("files"))),
        ("Internal error: Oops: 0000000096000004 [#1] SMP", Some(Said::Oops)),
    ] {
        assert!(
            said.is_none()
                || crate::checks::kernel_log_patterns().unwrap().iter().any(|it| it.is_match(line)),
            "{line}"
        );
        assert_eq!(parse(line), said, "{line}");
    }
}

#[test]
fn an_oops_is_a_fault_by_the_kernels_flag_until_a_reboot() {
    let mut node = Node::running();
    node.agent.log("Oops: 0000 [#1][4711]: segfault at 0 ip 0 sp 0 error 4");
    assert_eq!(node.wait(10), NONE, "a pod can give its program any name");

    let mut node = Node::running();
    node.agent.log(OOPS);
    node.taint(Kernel::OOPS);
    assert_eq!(node.wait(10), ["Oops RebootRequired"]);
    assert!(node.agent.status().findings[0].evidence.as_ref().unwrap().kernel_log[0].ends_with(OOPS));
    node.write(TAINTED, "what");
    assert_eq!(node.wait(10), ["Oops RebootRequired"]);
    assert_eq!(node.reboot(true), NONE);
}

#[test]
fn a_hard_lockup_stands_until_a_reboot_even_without_the_state_file() {
    let mut node = Node::running();
    node.agent.log(HARD_LOCKUP);
    assert_eq!(node.wait(86_400), ["HardLockup RebootRequired"]);
    let standing = node.agent.verdict(SPEC.id).clone();
    node.agent.overwrite_kernel_log();
    node.agent.replace_agent(Default::default());
    node.agent.adopt(&standing);
    assert_eq!(node.start(), ["HardLockup RebootRequired"]);
    assert_eq!(node.agent.verdict(SPEC.id).message, standing.message);
    assert_eq!(node.reboot(true), NONE);
}

#[test]
fn soft_lockups_are_a_fault_only_if_they_recur() {
    // The seconds before each line.
    for (gaps, is_fault) in [
        (&[0][..], false),
        // A paused VM, and one long stall.
        (&[0; 192], false),
        (&[0, 28, 28, 28, 28, 28], false),
        (&[0, 1900, 1900, 1900], false),
        (&[0, 600, 600], true),
        (&[28; 12], true),
    ] {
        let mut node = Node::running();
        node.taint(Kernel::SOFT_LOCKUP);
        for &gap in gaps {
            node.wait(gap);
            node.agent.log(SOFT_LOCKUP);
        }
        let expected = if is_fault { "SoftLockups RebootRequired" } else { "SoftLockup none" };
        assert_eq!(node.wait(1), [expected], "{gaps:?}");
        node.agent.restart();
        node.start();
        assert_eq!(node.wait(3000), [expected], "{gaps:?}");
        assert_eq!(node.wait(700), NONE, "{gaps:?}");
    }
}

#[test]
fn a_new_agent_dates_the_backlog_by_the_log() {
    for (age, expected) in [(60, &["SoftLockups RebootRequired", "HungTask none"][..]), (4000, &[])] {
        let mut node = Node::new();
        node.taint(Kernel::SOFT_LOCKUP);
        for line in
            [SOFT_LOCKUP, SOFT_LOCKUP, SOFT_LOCKUP, "INFO: task a:1 blocked for more than 120 seconds."]
        {
            node.agent.advance(300);
            node.agent.log(line);
        }
        node.agent.advance(age);
        assert_eq!(node.start(), expected);
    }
}

#[test]
fn hung_tasks_and_a_node_wide_oom_kill_warn_for_an_hour() {
    let mut node = Node::running();
    node.agent.log("INFO: task jbd2/sda1-8:300 blocked for more than 120 seconds.");
    node.agent.log("Out of memory: Killed process 7 (python3) total-vm:9kB, anon-rss:1kB");
    assert_eq!(node.wait(3500), ["HungTask none", "OutOfMemory none"]);
    assert!(node.message().contains("jbd2/sda1-8") && node.agent.verdict(SPEC.id).state == State::Ok);
    assert_eq!(node.wait(100), NONE);
}

#[test]
fn a_job_that_fills_its_own_numa_node_is_no_warning() {
    let mut node = Node::running();
    node.agent
        .log("oom-kill:constraint=CONSTRAINT_MEMORY_POLICY,nodemask=0,cpuset=x,task=python3,pid=7,uid=0");
    node.agent.log("Out of memory: Killed process 7 (python3) total-vm:9kB, anon-rss:1kB");
    assert_eq!(node.wait(10), NONE);
}

#[test]
fn the_soft_lockups_of_a_gpu_that_has_failed_are_no_second_fault() {
    let mut node = Node::running();
    node.agent.read(crate::model::PCI, Reading::up(Vec::new()));
    node.agent.read(crate::checks::nvidia::NVML, Reading::absent("there is no library"));
    node.agent.log("NVRM: Xid (PCI:0000:03:00): 79, GPU has fallen off the bus.");
    node.taint(Kernel::SOFT_LOCKUP);
    for _ in 0..4 {
        node.agent.log(SOFT_LOCKUP);
        node.wait(200);
    }
    assert!(node.agent.status().faults().map(|fault| &fault.check).eq(["gpu-fault"]));
}

#[test]
fn a_table_that_is_nearly_full_warns() {
    for (path, contents, message) in [
        ("proc/sys/net/netfilter/nf_conntrack_count", "900", Some("conntrack: 900 of 1000 are in use")),
        ("proc/sys/net/netfilter/nf_conntrack_count", "899", None),
        ("proc/sys/net/netfilter/nf_conntrack_max", "0", None),
        ("proc/loadavg", "1 1 1 5/950000 9", Some("pids: 950000 of 1000000 are in use")),
        ("proc/sys/kernel/pid_max", "850", Some("pids: 800 of 850 are in use")),
        ("proc/sys/fs/file-nr", "9000\t0\t9001", Some("files: 9000 of 9001 are in use")),
        ("proc/sys/fs/file-nr", "many", None),
    ] {
        let mut node = Node::running();
        let before = fs::read_to_string(node.dir.path().join(path)).unwrap();
        node.write(path, contents);
        assert_eq!(node.wait(10), Vec::from_iter(message.map(|_| "TableFull none")), "{contents}");
        assert!(message.is_none_or(|message| node.message().contains(message)), "{}", node.message());
        assert_eq!(node.agent.verdict(SPEC.id).state, State::Ok);
        node.write(path, &before);
        assert_eq!(node.wait(300), NONE);
    }
}

#[test]
fn throttling_warns_by_its_share_of_the_time_and_once_for_a_package() {
    let mut node = Node::new();
    let throttle = |node: &Node, milliseconds: u64| {
        for cpu in ["cpu0", "cpu1"].map(|cpu| format!("sys/devices/system/cpu/{cpu}")) {
            node.write(&format!("{cpu}/topology/physical_package_id"), "1\n");
            node.write(
                &format!("{cpu}/thermal_throttle/package_throttle_total_time_ms"),
                &milliseconds.to_string(),
            );
        }
    };
    throttle(&node, 9_000_000);
    assert_eq!(node.start(), NONE);
    throttle(&node, 9_059_000);
    assert_eq!(node.wait(60), NONE);
    throttle(&node, 9_060_000);
    assert!(node.wait(60) == ["CPUThrottled none"] && node.message().starts_with("the CPU package 1:"));
    assert_eq!(node.wait(600), NONE);
}

#[test]
fn a_clock_warns_once_it_has_been_unsynchronised_for_half_an_hour() {
    let mut agent = Simulator::start(&[]);
    for (seconds, is_synchronised, warns) in
        [(0, false, false), (1799, false, false), (1, false, true), (1, true, false)]
    {
        agent.advance(seconds);
        let kernel =
            Kernel { tainted: Some(0), is_clock_synchronised: Some(is_synchronised), ..Kernel::default() };
        agent.read(KERNEL, Reading::up(kernel));
        assert_eq!(agent.findings(), Vec::from_iter(warns.then_some("ClockUnsynchronised none")));
    }
}

#[test]
fn a_reboot_without_a_shutdown_warns_with_what_pstore_kept() {
    let mut node = Node::running();
    assert_eq!(node.reboot(true), NONE);
    let crash = |node: &Node, path: &str, why: &str| {
        node.write(
            path,
            &format!("Panic#1 Part1\n<4>[ 9.1] RIP: 0010:x\n<0>[ 9.2] Kernel panic - not syncing: {why}\n"),
        );
        let time = SystemTime::from(node.agent.status().time + std::time::Duration::from_secs(5));
        fs::File::open(node.dir.path().join(path)).unwrap().set_modified(time).unwrap();
    };
    for (path, why) in [
        ("var/lib/systemd/pstore/1700/001/dmesg.txt", "Fatal exception"),
        ("sys/fs/pstore/dmesg-erst-7", "Fatal machine check"),
    ] {
        crash(&node, path, why);
        assert_eq!(node.reboot(false), ["UnexpectedReboot none"]);
        assert!(
            node.message().contains(&format!("pstore kept \"Kernel panic - not syncing: {why}\"")),
            "{}",
            node.message()
        );
    }
    node.reboot(false);
    assert!(node.message().contains("pstore kept no panic"), "{}", node.message());
    node.agent.restart();
    assert_eq!(node.start(), ["UnexpectedReboot none"]);
    assert_eq!(node.wait(3600), NONE);
}

#[test]
fn flags_that_cannot_be_read_are_unknown() {
    let mut node = Node::running();
    node.write(TAINTED, "");
    node.wait(1);
    assert_eq!(node.agent.verdict(SPEC.id).state, State::Unknown);
    fs::remove_file(node.dir.path().join(TAINTED)).unwrap();
    node.wait(1);
    assert_eq!(node.agent.verdict(SPEC.id).reason, "NoDevice");
}
