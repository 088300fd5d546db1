use plimsoll_suite::*;

use crate::gpu::xid;

#[path = "../../cluster/grpc.rs"]
mod grpc;

/// A kubelet that has given the first GPU to a pod.
fn serve_kubelet(host: &Host) {
    use grpc::field;
    let uuid = h100s(1)["gpus"][0]["uuid"].take();
    let devices = [field(1, "nvidia.com/gpu"), field(2, uuid.as_str().unwrap())].concat();
    let container = [field(1, "job"), field(2, devices)].concat();
    let listing = field(1, [field(1, "llm-0"), field(2, "train"), field(3, container)].concat());
    grpc::serve(host.path("kubelet.sock").to_str().unwrap(), move |_| listing.clone());
}

/// The series that a healthy node lacks.
fn scrape_of_trouble() -> String {
    let (host, nvml) = Host::accelerated();
    let mut scenario = h100s(8);
    scenario["gpus"][1]["celsius"] = json!(82_505);
    // Retired pages, and the recovery action.
    for field in ["29", "30", "31", "230"] {
        scenario["gpus"][1]["fields"][field] = json!([0]);
    }
    nvml.play(&scenario);
    host.write(&format!("{DFL_ENGINE}/errors/catfatal_errors"), "0x200\n");
    host.add_pod("batch", "hog", "2222");
    serve_kubelet(&host);
    let _loads = [host.contend(), host.queue("2222")];
    let settings = format!("{}pods.resourcesSocket: /kubelet.sock\ncaptures.enabled: false\n", Agent::QUICK);
    let agent = Agent::start(&host, &settings, &[]);
    host.log(&xid(31, "MMU Fault"));
    host.log(&xid(79, "GPU has fallen off the bus."));
    host.log("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32");
    let awaited =
        ["contention_pod_info", "gpu_pod_info", "gpu_fault", "nvswitch_sxid_events_total", "fpga_fault"];
    awaited.map(|name| agent.wait_for_metrics(&format!("\nplimsoll_{name}{{"))).concat()
}

fn scrape_of_a_self_limited_pod() -> String {
    let host = Host::plain();
    host.add_pod("web", "api", "2222");
    let _load = host.throttle("2222");
    Agent::start(&host, Agent::QUICK, &[]).wait_for_metrics("plimsoll_pod_self_limited{")
}

#[test]
fn every_metric_is_in_the_manual() {
    let scrapes = [
        page("tests/suite/golden/scrape.txt"),
        page("tests/suite/golden/shared-gpus.txt"),
        scrape_of_trouble(),
        scrape_of_a_self_limited_pod(),
    ]
    .concat();
    assert_metrics_are_documented(&scrapes, &["docs/metrics.md", "docs/checks.md"]);
}
