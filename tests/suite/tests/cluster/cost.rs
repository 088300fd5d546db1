//! A benchmark: gathering the reports of 100 agents.
//!
//! One kubelet runs them all, as static pods. Each also has a Pod of the same name on a Node of its own,
//! whose address is that kubelet's, so the API server forwards to it as it would to a hundred.

use std::{fs, time::Instant};

use plimsoll_suite::*;

const AGENTS: usize = 100;

#[test]
#[ignore = "a benchmark; run tests/run gather-cost"]
fn cost_of_gathering_100_reports() {
    let (host, nvml) = Host::crowded();
    let image =
        rendered(&json!({}), "DaemonSet")[0]["spec"]["template"]["spec"]["containers"][0]["image"].take();
    let library = format!("/host/{}", nvml.library().strip_prefix(host.root()).unwrap().display());
    let flags = ["--host-root=/host", "--support-listen=127.0.0.1:9798", "--nvml-library", &library];
    let container = json!({"name": "agent", "image": image, "args": ([&["run"], &flags[..]].concat()), "volumeMounts": [{"name": "host", "mountPath": "/host"}]});
    let spec =
        json!({"containers": [container], "volumes": [{"name": "host", "hostPath": {"path": host.root()}}]});
    let labels = json!({"app.kubernetes.io/name": "plimsoll", "app.kubernetes.io/component": "agent"});
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "10.99.0.1"}], "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    let (mut nodes, mut pods) = (Vec::new(), Vec::new());
    for index in 0..AGENTS {
        let metadata = json!({"name": format!("gpu-{index}"), "labels": {"plimsoll/gpu.present": "true"}});
        nodes.push(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}));
        let spec = json!({"nodeName": format!("gpu-{index}"), "containers": [{"name": "agent", "image": image}], "tolerations": [{"operator": "Exists"}]});
        pods.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("agent-{index}-node-a"), "labels": labels}, "spec": spec}));
    }
    apply(&json!({"apiVersion": "v1", "kind": "List", "items": ([nodes, pods].concat())}));
    fs::create_dir_all("/run/static").unwrap();
    for index in 0..AGENTS {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("agent-{index}")}, "spec": spec});
        fs::write(format!("/run/static/{index}.json"), pod.to_string()).unwrap();
    }
    let running = || {
        outcome(std::process::Command::new("pgrep").args(["-cx", "plimsoll-nvml"])).1.trim()
            == AGENTS.to_string()
    };
    wait_within(MAX_SEARCH, "the agents", || running().then_some(()));

    for _ in 0..5 {
        // No kubelet renews these Nodes' heartbeats.
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": format!("{}-01-01T00:00:00Z", fastrand::u32(2100..9000))}]}});
        let proxy = Proxy::start(&[]);
        (0..AGENTS).for_each(|index| drop(proxy.patch_node(&format!("gpu-{index}/status"), &ready)));
        let started = Instant::now();
        let gathered = Gathered::with(" --nvidia-script never");
        let took = started.elapsed();
        assert_eq!(gathered.gaps(), ["the GPU Operator: no pod has the label app=gpu-operator"]);
        let reports: Vec<_> =
            gathered.files().into_iter().filter(|file| file.ends_with("report.tar.gz")).collect();
        assert_eq!(reports.len(), AGENTS);
        println!("{AGENTS} reports of {} KiB each in {took:.2?}", gathered.bytes(&reports[0]).len() / 1024);
    }
}
