//! One agent with its machine, and what should be true of it.

use std::fs;

use plimsoll_suite::*;

/// Its work of an hour in a minute.
pub const SETTINGS: &str = "\
pods.interval: 1s
devices.interval: 200ms
nvml: {interval: 200ms, timeout: 2s}
contention: {sustain: 10s, clear: 10s}
captures: {interval: 1s, maxCount: 3}
runtime.hungFor: 1h
";
pub const FAULT: &str = "plimsoll/gpu-fault";

pub struct Member {
    // In the order in which they must go.
    pub agent: Agent,
    _decoy: Load,
    disk: Mount,
    pub host: Host,
    pub nvml: FakeNvml,
    pub node: Node,
    installation: Installation,
    kubeconfig: Value,
    pub has_fault: bool,
    /// How many Xids of jobs have been logged.
    pub job_faults: u64,
    pub corrected_errors: u64,
}

impl Member {
    /// A pod at its own limit keeps the node's pressure at 90% throughout, which is no reason for a taint.
    pub fn start(installation: Installation, name: &'static str) -> Self {
        let ((host, nvml), node) = (Host::accelerated(), Node::create(name));
        let (disk, _decoy) =
            (Mount::new(&host, "var/lib/plimsoll", "tmpfs", "size=8m"), host.throttle("0a1b2c3d"));
        let log = cri_log(&"I0101 main.go:7 token=abc123: registered 8 devices\n".repeat(400));
        host.write("var/log/pods/gpu-operator_nvidia-plugin_4e5f6a7b/app/0.log", &log);
        host.add_rdma_adapter("mlx5_0", "0000:9b:00.0");
        host.add_drive(0, "0000:c1:00.0");
        host.add_dimms(8);
        host.add_kernel_and_services();
        let kubeconfig = installation.kubeconfig(node);
        let agent = installation.start_with(&kubeconfig, node, &host, SETTINGS);
        node.wait_for_condition("GPUFault", "False");
        Self {
            agent,
            _decoy,
            disk,
            host,
            nvml,
            node,
            installation,
            kubeconfig,
            has_fault: false,
            job_faults: 0,
            corrected_errors: 0,
        }
    }

    pub fn kill_and_restart(&mut self) {
        let children = self.agent.children();
        self.agent.signal(Signal::KILL);
        assert_eq!(self.agent.exit_code(), None);
        self.agent = self.installation.start_with(&self.kubeconfig, self.node, &self.host, SETTINGS);
        // Whether an orphan is reaped is up to the machine, so one without open files counts as gone.
        wait_until("its child to leave", || children.iter().all(|child| !child.join("fd/0").exists()));
    }

    pub fn fill_or_free_disk(&self) {
        let ballast = self.disk.0.join("ballast");
        if fs::remove_file(&ballast).is_err() {
            let full = fs::write(ballast, vec![0; 8 << 20]).unwrap_err();
            assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
        }
    }

    pub fn raise_or_acknowledge_fault(&mut self) {
        self.has_fault ^= true;
        if self.has_fault {
            self.host.log("NVRM: Xid (PCI:0000:1a:00): 79, GPU has fallen off the bus.");
            self.node.wait_for_taints(&[&format!("{FAULT}:NoSchedule")]);
        } else {
            // A kill before the state was saved gives the fault a new id.
            wait_until("the acknowledgement to be obeyed", || {
                self.node.acknowledge(&self.node.gpu_faults());
                self.node.taints().is_empty()
            });
        }
    }

    /// Once it has recovered from a trouble.
    #[track_caller]
    pub fn assert_it_is_right(&self) {
        ["nvml", "node"].iter().for_each(|source| drop(self.agent.wait_for_source(source, "up")));
        wait_to_equal("each Xid to count once", self.job_faults, || {
            let status = self.agent.status();
            let of_jobs = status["xids"].as_array().unwrap().iter().filter(|xid| xid["code"] != 79);
            of_jobs.map(|xid| xid["count"].as_u64().unwrap()).sum()
        });
        let as_prometheus = [("Accept", "application/openmetrics-text"), ("Accept-Encoding", "gzip")];
        assert_eq!(self.agent.get("/metrics", &as_prometheus).header("content-encoding"), Some("gzip"));
        let status = self.agent.status();
        let problems = status["verdicts"].as_array().unwrap().iter().filter(|it| it["state"] == "problem");
        let problems: Vec<_> = problems.map(|verdict| verdict["check"].as_str().unwrap()).collect();
        assert_eq!(
            problems,
            ["gpu-fault"][..usize::from(self.has_fault)],
            "{}: {}",
            self.node.0,
            status["findings"]
        );
    }
}
