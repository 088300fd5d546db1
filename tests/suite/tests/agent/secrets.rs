//! What a report must not hold.

use std::{fs, os::unix::fs::symlink};

use plimsoll_suite::*;

const POD: &str = "var/log/pods/gpu-operator_nvidia-driver_1";
/// In every planted secret.
const PLANTED: &str = "Planted";

fn report_of(host: &Host, settings: &str) -> Report {
    Agent::start(host, settings, &[]).report()
}

#[test]
fn planted_secrets_go_and_what_a_vendor_needs_stays() {
    let (host, _nvml) = Host::accelerated();
    let kept =
        format!("GPU-00000000-0000-4000-8000-000000000003 0000:4a:00.0 driver@sha256:{}", "ab".repeat(32));
    let log = [
        "Authorization: Bearer PlantedBearer",
        "jwt eyJhbGciOiJSUzI1NiJ9Planted.ePlanted.Planted",
        "-----BEGIN PRIVATE KEY-----\nPlanted\n-----END PRIVATE KEY-----",
        "AWS_SECRET_ACCESS_KEY=Planted/x",
        r#"{"auths":{"nvcr.io":{"auth":"Planted=="}}}"#,
        "fetching https://me:Planted@example.com/",
        "level=info \x1b[36mtoken\x1b[0m=Planted",
        "customer Planted-4711",
        &kept,
    ];
    host.write(&format!("{POD}/c/0.log"), &cri_log(&log.join("\n")));
    host.write("proc/cmdline", "psi=1 iscsi_password=Planted\n");
    host.write("proc/1/mountinfo", "1 0 0:1 / /a rw - cifs //a rw,password=Planted\n");
    host.write("sys/fs/pstore/dmesg-1", "token=Planted\n");
    host.log(r"init: api_key=\x5c'Planted\x5c'");
    host.write("proc/77/cmdline", "app\0--password\0a Planted phrase\0--secret=b Planted\0");
    fs::create_dir_all(host.path("proc/77/fd")).unwrap();
    symlink("/dev/nvidia0", host.path("proc/77/fd/3")).unwrap();
    host.add_pod("gpu-operator", "Planted-1", "2");
    let _load = host.queue("2");

    let patterns = r"reports.redaction.patterns: ['Planted-\d+', '^never$']";
    let agent = Agent::start(&host, &format!("{}{patterns}", Agent::QUICK), &[]);
    agent.wait_for_source("nvml", "up");
    agent.let_sample(&host, 4);
    assert_eq!(agent.support("GET", "/v1/reports?token=Planted", &[]).status, 200);
    let report = agent.report();
    assert_eq!(report.mentions(PLANTED), [""; 0]);
    assert_eq!(report.mentions(&kept), ["logs/gpu-operator_nvidia-driver_1/c/0.log"]);
    assert_eq!(report.files["proc/cmdline"], "psi=1 iscsi_password=[REDACTED]\n");
    assert_eq!(report.json("gpu.json"), agent.status()["sources"]["nvml"]);
    assert!(report.listed().iter().all(|file| file["redacted"] == true));

    agent.reload(&format!("{}reports.redaction.enabled: false", Agent::QUICK));
    agent.wait_for_log("reloaded");
    let report = agent.report();
    for file in ["proc/cmdline", "kernel.log", "agent.log", "sys/fs/pstore/dmesg-1", "summary.html"] {
        assert!(report.mentions(PLANTED).contains(&file), "nothing was planted in {file}");
    }
    assert!(report.listed().iter().all(|file| file["redacted"] == false));
    assert_eq!(report.mentions("Redaction is off"), ["summary.html", "summary.txt"]);
}

/// With redaction off, so that no pattern can be what hides them.
#[test]
fn what_is_not_needed_is_not_collected() {
    let (host, _nvml) = Host::accelerated();
    let commands = [
        "/bin/wandb\0login\0Planted\0",
        "vllm\0--api-key\0a\0Planted\0-pPlanted\0--a=Planted\0",
        "ray::a Planted",
    ];
    for (pid, command) in (77..).zip(commands) {
        host.write(&format!("proc/{pid}/cmdline"), command);
        host.write(&format!("proc/{pid}/cgroup"), "0::/kubepods/pod0a1b2c3d/c\n");
        fs::create_dir_all(host.path(&format!("proc/{pid}/fd"))).unwrap();
        symlink("/dev/nvidia0", host.path(&format!("proc/{pid}/fd/3"))).unwrap();
    }
    host.write("proc/1/mountinfo", "1 0 0:1 / /a rw - cifs //a rw,vers=3.0,user=\"a,Planted\",nosharesock\n");
    host.write("sys/fs/pstore/dmesg-1", "Panic#1\n<14>[1.0] + a Planted\n<4>[1.1] Oops\n");
    host.log_as(14, "dracut: + a Planted");
    host.log("audit: type=1309 audit(1.0:1): argc=2 a0=\"a\" a1=\"Planted\"");
    host.log("kept");
    host.write("var/log/pods/kube-system_other-1_1/c/0.log", &cri_log(PLANTED));
    host.write("var/log/pods/kube-system_plimsoll-1_1/c/0.log", &cri_log("kept"));

    let report = report_of(&host, "reports.redaction.enabled: false\nnamespace: kube-system");
    assert_eq!(report.mentions(PLANTED), [""; 0]);
    assert_eq!(
        report.files["gpu-holders-commands.txt"],
        "77 (train/llm-0): wandb ...\n78 (train/llm-0): vllm --api-key ... -p... --a=...\n79 (train/llm-0): ray::a ...\n"
    );
    assert_eq!(report.files["proc/1/mountinfo"], "1 0 0:1 / /a rw - cifs //a rw,vers=3.0,user,nosharesock\n");
    assert_eq!(report.files["sys/fs/pstore/dmesg-1"], "Panic#1\n<4>[1.1] Oops\n");
    assert_eq!(report.mentions(" kept\n"), ["kernel.log", "logs/kube-system_plimsoll-1_1/c/0.log"]);
}

#[test]
fn no_split_or_cut_of_a_line_lets_one_through() {
    let host = Host::plain();
    let secret = " password=Planted";
    // A record of the log ends at each place within it.
    let split = (1..secret.len())
        .map(|at| format!("{}{secret} end\n", "x".repeat((16 << 10) - at)))
        .collect::<String>();
    host.write(&format!("{POD}/split/0.log"), &cri_log(&split));
    host.write(&format!("{POD}/long/0.log"), &cri_log(&format!("{}{secret} end", "x ".repeat(200_000))));
    // The tail begins after the name, in lines of both kinds.
    let endless = format!("password={}\nthe end\n", PLANTED.repeat(300_000));
    host.write(&format!("{POD}/cut/0.log"), &cri_log(&endless));
    host.write(&format!("{POD}/plain/0.log"), &endless);
    let key = format!("{}-----END PRIVATE KEY-----\n", format!("{}\n", PLANTED.repeat(9)).repeat(25));
    host.write(&format!("{POD}/key/0.log"), &cri_log(&key));
    host.write(&format!("{POD}/rotated/0.log.20260101-120000"), "1 stdout P password=\n");
    host.write(&format!("{POD}/rotated/0.log"), "2 stdout F Planted\n");

    let report = report_of(&host, "reports.logs.tail: 512Ki");
    // The word "tainted" ends alike, and is in other files.
    assert_eq!(report.mentions(&PLANTED[2..]), [""; 0]);
    assert!(!report.mentions(&PLANTED[3..]).iter().any(|file| file.starts_with("logs/")));
    let log =
        |container: &str| &report.files[&format!("logs/gpu-operator_nvidia-driver_1/{container}/0.log")];
    assert_eq!(log("split").matches(" password=[REDACTED] end\n").count(), secret.len() - 1);
    assert!(log("long").len() > 400_000 && log("long").ends_with("x  password=[REDACTED] end\n"));
    assert_eq!([log("cut"), log("plain")], ["2026-01-01T12:00:00.000000000Z stdout the end\n", "the end\n"]);
}

#[test]
fn nothing_that_is_planted_in_a_log_folder_leads_to_another_file() {
    let host = Host::plain();
    let (id, forged) = ("a".repeat(64), "b".repeat(64));
    let docker = |id: &str| format!("/var/lib/docker/containers/{id}/{id}-json.log");
    let secrets = ["var/lib/kubelet/pki/0.log", "var/lib/kubelet/pods/1/secret/0.log", "proc/1/environ"];
    secrets.iter().for_each(|path| host.write(path, PLANTED));
    host.write(&docker(&id)[1..], "{\"log\":\"from Docker\\n\",\"stream\":\"stdout\",\"time\":\"T\"}\n");
    let links = [
        (format!("{POD}/docker/0.log"), docker(&id)),
        (format!("{POD}/absolute/0.log"), "/proc/1/environ".to_owned()),
        (format!("{POD}/relative/0.log"), "../../../../lib/kubelet/pki/0.log".to_owned()),
        (format!("{POD}/outside/0.log"), host.path(secrets[0]).display().to_string()),
        (format!("{POD}/folder"), "/var/lib/kubelet/pki".to_owned()),
        ("var/log/pods/gpu-operator_nvidia-linked_2".to_owned(), "/var/lib/kubelet/pods/1".to_owned()),
        (format!("{POD}/forged/0.log"), docker(&forged)),
        (docker(&forged)[1..].to_owned(), "/proc/1/environ".to_owned()),
        ("sys/fs/pstore/dmesg".to_owned(), "/proc/1/environ".to_owned()),
        ("var/lib/systemd/pstore".to_owned(), "/var/lib/kubelet/pki".to_owned()),
    ];
    for (link, target) in links {
        fs::create_dir_all(host.path(&link).parent().unwrap()).unwrap();
        symlink(target, host.path(&link)).unwrap();
    }
    fs::hard_link(host.path(secrets[1]), host.path(&format!("{POD}/docker/1.log"))).unwrap();
    rustix::fs::mkfifoat(
        rustix::fs::CWD,
        host.path(&format!("{POD}/absolute/1.log")),
        rustix::fs::Mode::RUSR,
    )
    .unwrap();
    host.write("var/log/pods/gpu-operator_nvidia-<b>$(x)\n_3/-rf/0.log", "odd\n");

    let report = report_of(&host, "reports.redaction.enabled: false");
    assert_eq!(report.mentions(PLANTED), [""; 0]);
    assert_eq!(report.files["logs/gpu-operator_nvidia-driver_1/docker/0.log"], "T stdout from Docker\n");
    assert_eq!(report.files["logs/gpu-operator_nvidia-_b___x___3/_rf/0.log"], "odd\n");
    let logs = report.collector("pod-logs");
    assert_eq!((&logs["outcome"], logs["gaps"].as_array().unwrap().len()), (&json!("partial"), 8), "{logs}");
}
