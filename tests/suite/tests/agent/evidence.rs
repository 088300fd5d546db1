//! What a report holds.

use std::{fs, os::unix::fs::symlink};

use plimsoll_suite::*;

#[test]
fn the_machine_is_in_it() {
    let (host, _nvml) = Host::accelerated();
    let copied = [
        "usr/lib/os-release",
        "proc/version",
        "proc/cmdline",
        "proc/modules",
        "proc/1/mountinfo",
        "sys/class/dmi/id/product_name",
        "sys/devices/system/node/node1/meminfo",
        "sys/fs/pstore/dmesg-erst-1",
        "var/lib/systemd/pstore/176/001/dmesg.txt",
        "proc/driver/nvidia/params",
        "proc/driver/nvidia/gpus/0000:1a:00.0/information",
    ];
    copied.iter().for_each(|path| host.write(path, &format!("the text of {path}\n")));
    fs::create_dir(host.path("etc")).unwrap();
    symlink("/usr/lib/os-release", host.path("etc/os-release")).unwrap();
    host.write("proc/driver/nvidia/gpus/0000:2a:00.0/information", "woken");
    host.write_of(&gpu_address(1), "power_state", b"D3cold\n");
    host.write_of(&gpu_address(0), "current_link_speed", b"32.0 GT/s PCIe\n");
    host.write("proc/77/status", "Name:\tray::IDLE\nState:\tD (disk sleep)\n");
    host.write("proc/77/cmdline", "python\0train.py\0--note\0two words\0");
    host.write("proc/77/cgroup", "0::/kubepods/pod0a1b2c3d/c\n");
    for (process, target) in [("77", "/dev/nvidia3"), ("78", "/dev/null")] {
        fs::create_dir_all(host.path(&format!("proc/{process}/fd"))).unwrap();
        symlink(target, host.path(&format!("proc/{process}/fd/5"))).unwrap();
    }
    host.log(r"one\x0atwo");
    let agent = Agent::start(&host, Agent::QUICK, &[]);
    let report = agent.report();

    for path in copied {
        let stored = path.replace("usr/lib", "etc").replace(':', "_");
        assert_eq!(report.files[&stored], format!("the text of {path}\n"));
    }
    assert_eq!(report.files["kernel.log"], "[    0.000000] one\ntwo\n");
    assert!(report.files["agent.log"].contains("asked for POST /v1/reports from=\"127.0.0.1:"));
    assert!(
        report.files["cgroups/pods/train_llm-0.txt"]
            .contains("pod0a1b2c3d.slice/cpu.stat <==\nusage_usec 0\n")
    );
    let tree = &report.files["pci-tree.txt"];
    let facts = "driver nvidia\n      link: x16 at 32.0 GT/s PCIe, of x16\n      AER correctable: RxErr 1, Bad TLP 1\n";
    assert!(tree.contains("\n    0000:1a:00.0 3D controller: NVIDIA") && tree.contains(facts), "{tree}");
    assert!(tree.contains("link: not read, since it is asleep") && report.mentions("woken").is_empty());
    let pod = json!({"namespace": "train", "pod": "llm-0", "vm": null});
    assert_eq!(
        report.json("gpu-holders.json"),
        json!([{"pid": 77, "name": "ray::IDLE", "state": "D (disk sleep)", "pod": pod, "devices": ["/dev/nvidia3"]}])
    );
    assert_eq!(report.files["gpu-holders-commands.txt"], "77 (train/llm-0): python train.py --note ...\n");
}

#[test]
fn only_the_chosen_namespaces_have_their_logs_in_it() {
    let host = Host::plain();
    let logs = [
        "gpu-operator_nvidia-a_1/c/2.log",
        "gpu-operator_nvidia-a_1/c/9.log",
        "gpu-operator_nvidia-a_1/c/10.log",
        "gpu-operator_nvidia-a_1/c/10.log.20260101-100000",
        "gpu-operator_nvidia-a_1/c/10.log.20260101-110000",
        "gpu-operator_nvidia-a_1/c/10.log.20260101-120000.gz",
        "gpu-operator-x_b_2/c/0.log",
        "ours_plimsoll-c_3/c/0.log",
        "train_d_4/c/0.log",
    ];
    logs.iter().for_each(|log| host.write(&format!("var/log/pods/{log}"), &cri_log(&format!("hello {log}"))));
    let agent = Agent::start(&host, "namespace: ours", &[]);
    let collected = || {
        agent.report().mentions("Z stdout hello").iter().map(|path| path[5..].to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(collected(), [logs[2], logs[1], logs[7]]);
    let present = &agent.report().files[&format!("logs/{}", logs[2])];
    assert_eq!(
        present.lines().filter_map(|line| line.rsplit(' ').next()).collect::<Vec<_>>(),
        [logs[4], logs[2]]
    );

    for wish in ["namespaces=train", "redact=false", "nvidiaScript=yes"] {
        assert_eq!(agent.support("POST", &format!("/v1/reports?{wish}"), &[]).status, 400, "{wish}");
    }
    agent.reload("namespace: ours\nreports: {logs.namespaces: [train], nvidiaScript.run: never}");
    agent.wait_for_log("reloaded");
    assert_eq!(collected(), [logs[8]]);
    assert_eq!(agent.support("POST", "/v1/reports?nvidiaScript=safe", &[]).status, 403);
    // Nor does the command run it in the agent's place.
    wait_until("verdicts", || !agent.status().to_string().contains("Measuring"));
    let mut command = plimsoll("report", &host);
    let (code, _, error) =
        outcome(command.args(["--nvidia-script", "-f-", "--support-listen", &agent.support_address]));
    assert!(code == 3 && error.contains("reports.nvidiaScript.run is never"), "{error}");
}

#[test]
fn the_history_has_what_came_before_and_when() {
    let (host, nvml) = Host::accelerated();
    let agent = Agent::start(
        &host,
        &format!("{}captures.enabled: false\ncontention.cpu.clear: 1h", Agent::QUICK),
        &[],
    );
    let values = |quantity: &str, name: &str| -> Vec<f64> {
        let history = agent.report().json("history.json");
        let is_it = |series: &&Value| {
            series["quantity"] == quantity && (series["name"] == name || series["resource"] == name)
        };
        let series = history["series"].as_array().unwrap().iter().find(is_it);
        series
            .into_iter()
            .flat_map(|series| series["values"].as_array().unwrap())
            .filter_map(Value::as_f64)
            .collect()
    };
    wait_until("a first temperature", || values("gpuTemperatureCelsius", "0000:2a:00.0").contains(&31.0));
    let mut hot = h100s(8);
    hot["gpus"][1]["celsius"] = json!(88);
    nvml.play(&hot);
    host.log_all((0..3).map(|_| "NVRM: Xid (PCI:0000:2a:00): 31, x".to_owned()));
    let _loads = [host.contend(), host.queue("0a1b2c3d")];
    agent.wait_for_log("would taint this node");
    wait_until("both temperatures", || values("gpuTemperatureCelsius", "0000:2a:00.0").last() == Some(&88.0));
    wait_until("the pressure", || {
        values("pressureRatio", "cpu").iter().any(|ratio| (0.8..0.99).contains(ratio))
    });
    wait_until("the pod's", || {
        values("podPressureRatio", "train/llm-0").iter().any(|ratio| (0.8..0.99).contains(ratio))
    });

    let report = agent.report();
    let marks = report.json("history.json")["marks"].take();
    assert_eq!([&marks[0]["text"], &marks[0]["count"]], [&json!("Xid 31 at 0000:2a:00.0"), &json!(3)]);
    assert_eq!(marks[1]["text"], "cpu-contention: problem");
    for summary in ["summary.txt", "summary.html"] {
        let order = [
            "PROBLEM",
            "GPU temperature",
            "88 C",
            "Xid 31 at 0000:2a:00.0, 3 times",
            "NVSwitch",
            "1650000000007",
        ];
        assert!(
            order.map(|text| report.files[summary].find(text).expect(text)).is_sorted(),
            "{}",
            report.files[summary]
        );
    }
}

#[test]
fn what_is_cut_or_unreadable_is_named_and_the_rest_arrives() {
    let host = Host::plain();
    fs::remove_file(host.path("proc/pressure/irq")).unwrap();
    host.write("proc/modules", &"a line\n".repeat(200_000));
    fs::create_dir(host.path("proc/cmdline")).unwrap();
    (0..6).for_each(|record| host.write(&format!("sys/fs/pstore/dmesg-{record}"), &"oops\n".repeat(200_000)));
    let report = Agent::start(&host, "", &[]).report();

    let (system, pstore) = (report.collector("system"), report.collector("pstore"));
    assert_eq!(report.collector("pressure")["outcome"], "collected");
    assert_eq!(report.collector("nvidia-driver")["outcome"], "absent");
    assert_eq!(
        (&system["outcome"], &system["gaps"]),
        (&json!("partial"), &json!(["/proc/cmdline: not a regular file"]))
    );
    assert_eq!(
        (&system["files"][0]["path"], &system["files"][0]["truncated"]),
        (&json!("proc/modules"), &json!(true))
    );
    assert_eq!((&pstore["bytes"], &pstore["truncated"]), (&json!(4_000_000), &json!(true)));
    assert!(report.files.contains_key("sys/fs/pstore/dmesg-5") && report.files.contains_key("proc/meminfo"));
    assert_eq!(report.mentions("/proc/cmdline: not"), ["manifest.json", "summary.html", "summary.txt"]);
}

#[test]
fn a_gibibyte_of_logs_takes_no_more_memory_than_a_few() {
    let (host, _nvml) = Host::crowded();
    let peak_with = |bytes| {
        host.fill_logs(bytes);
        let agent = Agent::start(&host, "reports.timeout: 1m", &[]);
        agent.wait_for_source("nvml", "up");
        let logs = agent.report().collector("pod-logs");
        assert_eq!((logs["files"].as_array().unwrap().len(), &logs["truncated"]), (109, &json!(true)));
        assert!(logs["bytes"].as_u64().unwrap() > 7 << 20, "{}", logs["bytes"]);
        agent.memory_kib("VmHWM")
    };
    let (few, many) = (peak_with(0), peak_with(1 << 30));
    assert!(many < few + 4096, "{few} KiB, and then {many}");
}

#[test]
fn the_next_steps_fit_the_problem_and_take_no_odd_name_into_a_command() {
    let (host, _nvml) = Host::accelerated();
    host.add_pod("a", "$(reboot)", "1");
    let agent = Agent::start(&host, Agent::QUICK, &[]);
    agent.wait_for_source("nvml", "up");
    assert_eq!(agent.report().steps(), [""; 0]);
    let comes_to = |steps: &[&str]| wait_until("the steps", || agent.report().steps() == steps);

    let dump = "Save the driver's dump: plimsoll report --nvidia-script=safe --file report.tar.gz";
    host.log("NVRM: Xid (PCI:0000:2a:00): 48, x");
    comes_to(&[dump, "Reset the GPU at 0000:2a:00.0: nvidia-smi --gpu-reset -i 0000:2a:00.0"]);
    host.log("NVRM: Xid (PCI:0000:3a:00): 79, x");
    comes_to(&[dump, "Reboot the node"]);

    let _loads = [host.contend(), host.queue("0a1b2c3d"), host.queue("1")];
    let steps = wait_for("both causes", || Some(agent.report().steps()).filter(|steps| steps.len() == 4));
    for step in [
        "Limit or move a/$(reboot), a cause of cpu-contention",
        "Limit or move train/llm-0, a cause of cpu-contention: kubectl describe pod -n train llm-0",
    ] {
        assert!(steps.contains(&step.to_owned()), "{steps:?}");
    }
}
