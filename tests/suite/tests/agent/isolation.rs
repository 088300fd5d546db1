//! One part that fails costs no other. Folders that hang need root, and so are in the reports tier.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
    process::{Child, Stdio},
};

use plimsoll_suite::*;
use rustix::process::{Pid, kill_process};

struct KilledOnDrop(Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_log_that_nobody_reads_drops_lines_counts_them_and_holds_nothing_up() {
    let (host, _nvml) = Host::accelerated();
    host.write("settings.yaml", Agent::QUICK);
    let mut command = plimsoll("run", &host);
    command.args(["--listen", "127.0.0.1:0", "--config"]).arg(host.path("settings.yaml"));
    let mut agent = KilledOnDrop(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut log = BufReader::new(agent.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let url = log.find_map(|line| Some(line.split_once("serving metrics on ")?.1.to_owned())).unwrap();
    let get = |path: &str| request("GET", &url.replace("/metrics", path), &[]).unwrap();
    wait_until("NVML", || get("/metrics").text().contains(r#"plimsoll_source_up{source="nvml"} 1"#));

    // Each reload logs its mistakes.
    let mistakes: String = (0..200).map(|number| format!("{number}{}: 1\n", "x".repeat(200))).collect();
    host.write("settings.yaml", &mistakes);
    let metrics = wait_for("lines to be dropped", || {
        kill_process(Pid::from_child(&agent.0), Signal::HUP).unwrap();
        Some(get("/metrics").text()).filter(|metrics| metrics.contains("plimsoll_log_dropped_lines_total "))
    });
    assert_promtool_is_content(&metrics);
    assert!(page("docs/metrics.md").contains("`plimsoll_log_dropped_lines_total`"));

    host.log("NVRM: Xid (PCI:0000:1a:00): 79, x");
    wait_until("the fault to be saved", || {
        fs::read_to_string(host.path("var/lib/plimsoll/state.json")).is_ok_and(|it| it.contains("fell off"))
    });
    assert_eq!(get("/healthz").status, 200);
    assert!(log.any(|line| line.contains("dropped")));
}

#[test]
fn a_kubelet_folder_that_cannot_be_read_is_a_failure_with_its_cause() {
    let (host, _nvml) = Host::accelerated();
    let agent = Agent::start(&host, Agent::QUICK, &[]);
    agent.wait_for_source("kubelet", "absent");
    // Root may read any folder, but nobody can follow this link.
    symlink("kubelet", host.path("var/lib/kubelet")).unwrap();
    let reason = agent.wait_for_source("kubelet", "failed")["reason"].to_string();
    assert!(reason.contains("/var/lib/kubelet/") && reason.contains("links"), "{reason}");
}
