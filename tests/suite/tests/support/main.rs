//! The commands that ask a cluster, and the webhook. Each test has an API server of its own, with no controllers.

mod budget;
mod cleanup;
mod cost;
mod descheduler;
mod gather;
mod large_fleet;
mod memory;
mod nodes;
mod repair;
mod status;
mod under_load;
mod webhook;

use std::process::Command;

use plimsoll_suite::*;

const AUTOSCALER_KEY: &str = "status-taint.cluster-autoscaler.kubernetes.io/plimsoll-gpu-fault";

fn minutes_ago(minutes: u32) -> String {
    stdout(Command::new("date").args(["-u", "+%FT%TZ", "-d", &format!("{minutes} minutes ago")]))
        .trim()
        .to_owned()
}

/// A Ready Node with eight H100s, whose agent finds nothing wrong.
fn gpu_node(name: &str) -> Value {
    let labels = json!({
        "plimsoll/gpu.present": "true", "plimsoll/gpu.count": "8", "plimsoll/gpu.product": "H100",
        "plimsoll/gpu.driver-version": "570.86.15",
    });
    let now = minutes_ago(0);
    let conditions = [("Ready", "True"), ("CPUContention", "False"), ("GPUFault", "False")].map(|(name, status)| {
        json!({"type": name, "status": status, "lastHeartbeatTime": now, "lastTransitionTime": "2020-01-01T00:00:00Z"})
    });
    let info = json!({"kubeletVersion": "v1.34.3", "osImage": "Ubuntu 24.04", "kernelVersion": "6.8.0"});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "status": {"conditions": conditions, "nodeInfo": info},
    })
}

fn faulty(mut node: Value) -> Value {
    node["spec"] =
        json!({"taints": [{"key": "plimsoll/gpu-fault", "value": "RebootRequired", "effect": "NoSchedule"}]});
    let fault = &mut node["status"]["conditions"][2];
    (fault["status"], fault["reason"]) = (json!("True"), json!("RebootRequired"));
    fault["message"] = json!("GPU 3: Xid 79 \u{1b}[2J\u{202e}<b>token=planted");
    node
}

/// With a fault that cannot wait, and only a soft taint.
fn softened(name: &str) -> Value {
    let mut node = faulty(gpu_node(name));
    node["spec"]["taints"][0]["effect"] = json!("PreferNoSchedule");
    node
}

/// Much sooner than kubectl would. `path` is below `/api/v1`.
fn create_all(path: &str, objects: impl IntoIterator<Item = Value>) {
    let proxy = Proxy::start(&[]);
    let url = format!("http://{}/api/v1/{path}", proxy.address);
    for object in objects {
        let answer = send("POST", &url, &[("Content-Type", "application/json")], object.to_string()).unwrap();
        assert_eq!(answer.status, 201, "{}", answer.text());
    }
}

fn create_nodes(nodes: impl IntoIterator<Item = Value>) {
    create_all("nodes", nodes);
}

fn copies(node: Value, count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(move |index| {
        let mut copy = node.clone();
        copy["metadata"]["name"] =
            json!(format!("{}-{index:04}", node["metadata"]["name"].as_str().unwrap()));
        copy
    })
}

fn set_status(object: &str, status: Value) {
    let mut patch = Command::new("kubectl");
    patch.arg("patch").args(object.split(' ')).args(["--subresource", "status", "-p"]);
    stdout(patch.arg(json!({"status": status}).to_string()));
}
