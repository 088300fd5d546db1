//! The reports that an agent stores by itself.

use std::{fs, os::unix::fs::PermissionsExt};

use plimsoll_suite::*;

const FOLDER: &str = "var/lib/plimsoll/captures";

fn fail(host: &Host, gpu: u32) {
    host.log(&format!("NVRM: Xid (PCI:{}): 48, x", gpu_address(gpu).trim_end_matches(".0")));
}

fn start(host: &Host, settings: &str) -> Agent {
    let agent = Agent::start(host, &format!("{}{settings}", Agent::QUICK), &[]);
    agent.wait_for_source("nvml", "up");
    agent
}

#[test]
fn a_fault_is_captured_once_and_kept_across_restarts() {
    let (host, _nvml) = Host::accelerated();
    let agent = start(&host, "captures.interval: 1s");
    assert_eq!(agent.captures(), [""; 0]);
    fail(&host, 2);
    let id = agent.wait_for_capture()["id"].as_str().unwrap().to_owned();
    agent.wait_for_log(&format!("get it with: plimsoll report --capture {id} --file {id}.tar.gz"));
    let capture = agent.capture(&id);
    assert_eq!(capture.json("manifest.json")["trigger"], "gpu-fault");
    assert_eq!(capture.json("findings.json")[0]["reason"], "Xid48");
    assert!(capture.files["kernel.log"].contains("Xid (PCI:0000:3a:00): 48"));
    let file = format!("{FOLDER}/{id}.tar.gz");
    assert_eq!(
        [FOLDER, &file].map(|path| fs::metadata(host.path(path)).unwrap().permissions().mode() & 0o777),
        [0o700, 0o600]
    );
    agent.stop();

    assert!(stdout(plimsoll("report", &host).arg("--list")).starts_with(&format!("{id} ")));
    let fetched = plimsoll("report", &host).args(["--capture", &id, "-f-"]).output().unwrap().stdout;
    assert!(fetched == fs::read(host.path(&file)).unwrap());

    host.write(&format!("{FOLDER}/.draft"), "left by a kill");
    let agent = start(&host, "captures.interval: 1s");
    agent.wait_for_metrics(r#"plimsoll_verdict{check="gpu-fault",state="problem"} 1"#);
    agent.let_sample(&host, 4);
    assert_eq!((agent.captures(), fs::read_dir(host.path(FOLDER)).unwrap().count()), (vec![id], 1));
}

#[test]
fn a_new_fault_is_captured_at_once_and_the_first_of_a_run_is_kept() {
    let (host, _nvml) = Host::accelerated();
    let agent = start(&host, "captures.maxCount: 2");
    let mut ids = Vec::new();
    for gpu in 0..3 {
        fail(&host, gpu);
        let id = wait_for("its capture", || agent.captures().pop().filter(|id| !ids.contains(id)));
        assert_eq!(agent.capture(&id).json("findings.json")[gpu as usize]["address"], gpu_address(gpu));
        ids.push(id);
    }
    ids.remove(1);
    wait_until("the second to go", || agent.captures() == ids);
}

#[test]
fn a_fault_that_an_agent_had_no_time_for_is_captured_by_the_next() {
    let (host, _nvml) = Host::accelerated();
    let agent = start(&host, "");
    fail(&host, 0);
    agent.wait_for_capture();
    agent.let_sample(&host, 2);
    agent.reload(&format!("{}captures.enabled: false", Agent::QUICK));
    agent.wait_for_log("reloaded");
    fail(&host, 1);
    wait_until("the second fault", || agent.status()["findings"].get(1).is_some());
    agent.stop();

    let agent = start(&host, "");
    let id = agent.wait_for_capture()["id"].as_str().unwrap().to_owned();
    assert_eq!(agent.capture(&id).json("findings.json").as_array().unwrap().len(), 2);
}

#[test]
fn a_fault_that_comes_back_is_put_off_until_the_agent_stops() {
    let (host, nvml) = Host::accelerated();
    let agent = start(&host, "");
    let set_pending = |is_pending: bool| {
        let mut scenario = h100s(8);
        scenario["gpus"][0]["fields"]["144"] = json!([u8::from(is_pending)]);
        nvml.play(&scenario);
        wait_until("the verdict", || agent.status()["findings"].get(0).is_some() == is_pending);
    };
    set_pending(true);
    agent.wait_for_capture();
    set_pending(false);
    set_pending(true);
    agent.let_sample(&host, 3);
    assert_eq!(agent.captures().len(), 1);
    agent.stop();
    assert_eq!(stdout(plimsoll("report", &host).arg("--list")).lines().count(), 2);
}

#[test]
fn it_has_its_faults_line_and_counts_however_much_is_logged_afterwards() {
    let (host, _nvml) = Host::accelerated();
    let agent = start(&host, "");
    let line = "NVRM: Xid (PCI:0000:3a:00): 48, pid=7, name=app, An uncorrectable double bit error (DBE) has been \
                detected on GPU in the framebuffer at partition 6, subpartition 1.";
    let later = (0..12_000).map(|number| format!("eth0: {number} {}", "dropped a frame ".repeat(6)));
    host.log_all([line.to_owned()].into_iter().chain(later));
    let capture = agent.capture(agent.wait_for_capture()["id"].as_str().unwrap());
    assert_eq!(capture.mentions(line), ["findings.json", "snapshot.json", "summary.html", "summary.txt"]);
    for fact in
        ["aggregate ECC errors, correctable: 1111", "remapped rows, uncorrectable: 1", "number 1650000000002"]
    {
        assert_eq!(capture.mentions(fact), ["summary.html", "summary.txt"], "{fact}");
    }
}

#[test]
fn one_that_is_too_large_is_stored_without_the_logs() {
    let (host, _nvml) = Host::accelerated();
    let mut random = fastrand::Rng::with_seed(1876);
    // In short words, since a long random one is taken for a secret.
    let character = |at| match at % 80 {
        0 => '\n',
        at if at % 8 == 0 => ' ',
        _ => random.alphanumeric(),
    };
    let noise: String = (0..1_900_000).map(character).collect();
    host.write("var/log/pods/gpu-operator_nvidia-a_1/c/0.log", &noise);
    let agent = start(&host, "captures.maxSize: 1Mi\nreports.logs.tail: 2Mi");
    fail(&host, 0);
    let capture = agent.capture(agent.wait_for_capture()["id"].as_str().unwrap());
    assert_eq!(capture.collector("pod-logs")["reason"], "there was no room for it");
}

#[test]
fn a_node_that_is_short_of_memory_gets_a_lean_one() {
    let (host, _nvml) = Host::accelerated();
    host.write("var/log/pods/gpu-operator_nvidia-a_1/c/0.log", "a line\n");
    host.write("proc/meminfo", "MemTotal: 1000000 kB\nMemAvailable: 50000 kB\n");
    let agent = start(&host, "reports.nvidiaScript.run: on-fault");
    fail(&host, 0);
    let capture = agent.capture(agent.wait_for_capture()["id"].as_str().unwrap());
    assert_eq!(capture.collector("pod-logs")["reason"], "the node was short of memory");
    assert_eq!(capture.collector("cgroups")["outcome"], "collected");
    assert_eq!(agent.report().collector("pod-logs")["outcome"], "collected");
}

/// The file is one that the first release stored, and must never be written anew.
#[test]
fn a_capture_of_format_1_is_served_whole_and_nothing_else_is() {
    let host = Host::plain();
    let id = "20261225T120000Z-gpu-fault";
    host.write(&format!("{FOLDER}/notes.tar.gz"), "not ours");
    host.write("var/lib/plimsoll/20261225T120000Z-a.tar.gz", "not in the folder");
    fs::copy(
        in_repository("tests/suite/golden/capture-v1.tar.gz"),
        host.path(&format!("{FOLDER}/{id}.tar.gz")),
    )
    .unwrap();
    std::os::unix::fs::symlink("notes.tar.gz", host.path(&format!("{FOLDER}/20261225T120000Z-link.tar.gz")))
        .unwrap();
    let agent = Agent::start(&host, "", &[]);
    let listed = agent.support("GET", "/v1/reports", &[]).json()["reports"].take();
    let bytes = fs::metadata(host.path(&format!("{FOLDER}/{id}.tar.gz"))).unwrap().len();
    assert_eq!(
        listed,
        json!([{"id": id, "trigger": "gpu-fault", "time": "2026-12-25T12:00:00Z", "bytes": bytes}])
    );
    assert_eq!(agent.capture(id).json("manifest.json")["formatVersion"], 1);
    for other in ["notes", "..%2F20261225T120000Z-a", "20261225T120000Z-link"] {
        assert_eq!(agent.support("GET", &format!("/v1/reports/{other}"), &[]).status, 404, "{other}");
    }
    let (code, _, error) = outcome(plimsoll("report", &host).args(["--capture", "notes", "-f-"]));
    assert!(code == 3 && error.contains("see plimsoll report --list"), "{error}");
}
