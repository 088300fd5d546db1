use std::{fs, path::Path, process::Command};

use plimsoll_suite::*;

use crate::NODE;

/// Three pods that each could fill the machine. They end by themselves after five minutes.
/// Starts three pods, each with this many spinners for every CPU.
pub fn load_the_cpus(per_cpu: usize) {
    let cpus =
        fs::read_to_string("/proc/stat").unwrap().lines().filter(|line| line.starts_with("cpu")).count() - 1;
    let script = format!("for i in $(seq {}); do while :; do :; done & done; sleep 300", per_cpu * cpus);
    for name in ["busy-a", "busy-b", "busy-c"] {
        let container =
            json!({"name": "spin", "image": "localhost/busybox:1", "command": ["sh", "-c", script]});
        let spec =
            json!({"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 1});
        apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
    }
}

#[test]
fn the_main_job_runs_end_to_end() {
    let settings = json!({"contention": {"sustain": "5s", "clear": "10s"}, "captures": {"interval": "1s"}});
    let release = Release::install(&json!({"settings": settings}));
    let pod = release.ready_pod("");
    let of_pod = |path: &str| kubectl(&format!("get pod -n plimsoll {pod} -o jsonpath={{{path}}}"));
    let address = of_pod(".status.podIP");
    let annotated_port = of_pod(r".metadata.annotations.prometheus\.io/port");
    let prometheus = Prometheus::scraping(&format!("{address}:{annotated_port}"));
    let series =
        Prometheus::discovering().wait_for(r#"plimsoll_pressure_stall_seconds_total{resource="cpu"} > 0"#);
    assert_eq!((&series["node"], &series["job"]), (&json!("node-a"), &json!("plimsoll")));
    prometheus.wait_for(r#"plimsoll_source_up{source="node"} == 1"#);
    NODE.wait_for_condition("CPUContention", "False");
    let has_cpu_taint = || NODE.taints().contains(&CPU_TAINT.to_owned());
    assert!(!has_cpu_taint());

    load_the_cpus(1);
    wait_until("the taint", has_cpu_taint);
    assert_eq!(NODE.condition("CPUContention")["status"], "True");
    prometheus.wait_for(r#"plimsoll_verdict{check="cpu-contention",state="problem"} == 1"#);
    let (code, table, _) =
        outcome(Command::new("kubectl").args(["exec", "-n", "plimsoll", &pod, "--", "plimsoll", "check"]));
    assert!(code == 1 && table.starts_with("node-a: PROBLEM: cpu-contention"), "{table}");
    // The agent itself is asked, since the condition's figures are those of its last write.
    let (code, page, _) = outcome(&mut laptop("nodes node-a"));
    assert!(
        code == 1 && page.contains(" CPUs, requests little or nothing)") && !page.contains("as of"),
        "{page}"
    );

    let _forward = Background::start(Command::new("kubectl").args([
        "port-forward",
        "-n",
        "plimsoll",
        &pod,
        "19798:9798",
    ]));
    let report = Report::open(
        &wait_for("a report", || request("POST", "http://127.0.0.1:19798/v1/reports", &[]).ok()).body,
    );
    assert!(report.folder.starts_with("plimsoll-report-node-a-"));
    assert!(report.files["proc/pressure/cpu"].starts_with("some avg10="));
    assert_eq!(report.json("verdicts.json")[0]["reason"], NODE.condition("CPUContention")["reason"]);
    let devices = fs::read_dir("/sys/bus/pci/devices").map_or(0, Iterator::count);
    assert_eq!(report.json("pci.json")["data"].as_array().map_or(0, Vec::len), devices);

    let own_log =
        report.files.iter().find(|(path, _)| path.starts_with(&format!("logs/plimsoll_{pod}_"))).unwrap().1;
    assert!(own_log.contains("Z stderr ") && own_log.contains("started in taints mode"), "{own_log}");
    assert!(report.files["cgroups/pods/default_busy-a.txt"].contains("cpu.pressure <==\nsome avg10="));
    assert!(
        report.files["kernel.log"].starts_with('[') && report.files["proc/1/mountinfo"].contains(" / / ")
    );
    let ended_well = ["collected", "absent", "skipped"].map(Value::from);
    assert!(
        report.collectors().iter().all(|it| ended_well.contains(&it["outcome"])),
        "{}",
        report.files["summary.txt"]
    );

    // The command in the Event works as it stands, and names no pod that a rollout would remove.
    let capture = wait_for("the Event to name a capture", || {
        let messages =
            kubectl("get events --field-selector reason=CPUContention -o jsonpath={.items[*].message}");
        let mut commands =
            messages.split("get it with: ").skip(1).filter_map(|rest| Some(rest.split_once(" >")?.0));
        commands.find_map(|command| {
            assert!(!command.contains(&pod), "{command}");
            let output = Command::new("sh").args(["-c", command]).output().unwrap();
            output.status.success().then(|| Report::open(&output.stdout))
        })
    });
    assert_eq!(capture.json("manifest.json")["trigger"], "cpu-contention");

    assert!(
        request("POST", &format!("http://{address}:9798/v1/reports"), &[]).is_err(),
        "reports reach the pod network"
    );

    kubectl("delete pods busy-a busy-b busy-c");
    NODE.wait_for_condition("CPUContention", "False");
    assert!(!has_cpu_taint());
    for event in ["Warning CPUContention", "Normal CPUContentionCleared"] {
        wait_until(event, || NODE.events().contains(&event.to_owned()));
    }
}

#[test]
fn a_hard_taint_stands_through_a_rolling_update_and_the_pods_token_is_confined() {
    let values = |level: &str| {
        // The machine's own disk and memory could change those verdicts at any time.
        let off = json!({"enabled": false});
        let checks = json!({"cpu-contention": {"effect": "NoSchedule"}, "io-contention": off, "memory-contention": off});
        let contention = json!({"sustain": "3s", "clear": "10s"});
        json!({"settings": {"checks": checks, "contention": contention, "log": {"level": level}}})
    };
    let release = Release::install(&values("info"));
    let (first, slots) = (release.ready_pod(""), Installation("plimsoll"));
    load_the_cpus(1);
    wait_until("the hard taint", || NODE.taints().contains(&HARD_TAINT.to_owned()));
    // Its message follows the causes.
    let standing =
        || ["status", "reason", "lastTransitionTime"].map(|it| NODE.condition("CPUContention")[it].take());
    let before = (NODE.taints(), standing(), slots.holders());

    release.upgrade(&values("debug"));
    let second = release.ready_pod(&first);
    let log = || kubectl(&format!("logs -n plimsoll {second}"));
    wait_until("the new pod to hold the slot", || log().contains("still holds the slot"));
    assert_eq!((NODE.taints(), standing(), slots.holders()), before);
    assert!(!log().contains("the taint plimsoll/"), "{}", log());

    let uid = kubectl(&format!("get pod -n plimsoll {second} -o jsonpath={{.metadata.uid}}"));
    let volumes = format!("/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~projected");
    let volume = fs::read_dir(volumes).unwrap().next().unwrap().unwrap().path();
    let mut config: Value = serde_json::from_str(&kubectl("config view --raw -o json")).unwrap();
    config["users"][0]["user"] = json!({"tokenFile": volume.join("token")});
    let mut cordon = Command::new("kubectl");
    cordon.args(["--kubeconfig", "/dev/stdin", "cordon", "node-a", "--dry-run=server"]);
    let (_, said, error) = outcome(cordon.stdin(input(&config.to_string())));
    assert!(format!("{said}{error}").contains("nothing in a Node's spec but taints"), "{said}{error}");

    kubectl("delete pods busy-a busy-b busy-c");
    slots.wait_for_holders(&[]);
    assert!(!NODE.taints().contains(&HARD_TAINT.to_owned()));
}

/// The driver's devices are only under its own root, which the pod does not have in its `/dev`.
#[test]
fn the_pod_uses_a_driver_that_the_gpu_operator_brings_later() {
    let release = Release::install(&json!({"settings": {"nvml": {"interval": "1s"}}}));
    release.ready_pod("");

    // The lab's /run is its own.
    let root = Path::new("/run/nvidia/driver");
    fs::create_dir_all(root).unwrap();
    stdout(Command::new("mount").args(["-t", "tmpfs", "driver"]).arg(root));
    let mut scenario = h100s(2);
    scenario["needs_path"] = json!("/dev/nvidiactl");
    FakeNvml::install(&root.join("usr/lib64"), &scenario);
    for file in [root.join("dev/nvidiactl"), "/run/nvidia/validations/driver-ready".into()] {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    // What the kernel module would add. This mount, too, is seen only in the lab.
    stdout(Command::new("mount").args(["-t", "tmpfs", "module", "/proc/driver"]));
    fs::create_dir("/proc/driver/nvidia").unwrap();

    wait_until("the GPUs' labels", || {
        NODE.labels().get("plimsoll/gpu.count").is_some_and(|count| count == "2")
    });
    assert_eq!(NODE.labels()["plimsoll/gpu.product"], "NVIDIA-H100-80GB-HBM3");

    // The pod has no shell, and the host's root is read-only there.
    let script = root.join("usr/bin/nvidia-bug-report.sh");
    for folder in ["usr/bin", "bin", "tmp"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    fs::copy("/bin/busybox", root.join("bin/sh")).unwrap();
    fs::write(&script, "#!/bin/sh\necho /dev/nvidia* token=planted >nvidia-bug-report.log\n").unwrap();
    fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut report = Command::new("kubectl");
    report.args("exec -n plimsoll daemonset/plimsoll -- plimsoll report --nvidia-script --file -".split(' '));
    let report = Report::open(&report.output().unwrap().stdout);
    assert_eq!(report.files["nvidia-bug-report.log.gz"], "/dev/nvidiactl token=[REDACTED]\n");

    let gathered = Gathered::with(" --node node-a --nvidia-script --redact nvidiactl");
    assert_eq!(gathered.text("nvidia-bug-report_node-a.log.gz"), "/dev/[REDACTED] token=[REDACTED]\n");
    assert_eq!(gathered.manifest()["notRedacted"], json!([]));

    // The way to remove every trace where no hook runs.
    release.upgrade(&json!({"mode": "observe"}));
    wait_until("no label", || !NODE.labels().keys().any(|key| key.starts_with("plimsoll/")));
    assert_eq!(NODE.condition("CPUContention"), Value::Null);
    stdout(Command::new("umount").args(["--lazy", "/proc/driver"]).arg(root));
}

#[test]
fn a_dead_node_does_not_stall_a_rollout_and_no_taint_keeps_the_agent_off() {
    let labels = json!({"kubernetes.io/os": "linux"});
    apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "dead", "labels": labels}}));
    kubectl("taint node node-a anything:NoExecute");
    let release = Release::install(&json!({}));
    let first = release.ready_pod("");
    wait_until("a pod for the dead node", || kubectl("get pods -n plimsoll -o name").lines().count() == 2);

    release.upgrade(&json!({"settings": {"log": {"format": "json"}}}));
    let second = release.ready_pod(&first);
    assert!(kubectl(&format!("logs -n plimsoll {second}")).starts_with('{'));
    kubectl("taint node node-a anything:NoExecute-");
    kubectl("delete node dead");
    kubectl("delete pods -n plimsoll --field-selector spec.nodeName=dead --force");
}

#[test]
fn the_manifests_work_without_helm() {
    let manifests = in_repository("deploy/manifests");
    kubectl(&format!("apply -k {}", manifests.display()));
    kubectl("rollout status -n plimsoll daemonset/plimsoll --timeout 120s");
    let status = wait_for("the agent to hold its Node", || {
        let mut check = Command::new("kubectl");
        let json =
            outcome(check.args("exec -n plimsoll daemonset/plimsoll -- plimsoll check -o json".split(' '))).1;
        serde_json::from_str(&json).ok().filter(|status: &Value| status["sources"]["node"]["state"] == "up")
    });
    assert_eq!(status["sources"]["node"]["data"]["mode"], "taints");
    kubectl(&format!("apply -f {}", in_repository("deploy/helm/plimsoll/crds").display()));
    kubectl(&format!("delete -k {}", manifests.display()));
    assert!(kubectl("get crds -o name").contains("faultrecords"), "the history outlasts the manifests");
}
