//! That control characters and direction overrides in users' text are shown as escapes, wherever a person reads it.

use std::fs;

use plimsoll_suite::*;

const RAW: &str = "é節ع\x1b]0\x01\r\u{9b}\u{202e}\u{2066}z";
const SHOWN: &str = r"é節ع\x1b]0\x01\x0d\u{9b}\u{202e}\u{2066}z";

#[track_caller]
fn assert_shown(text: &str) {
    let is_raw = |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{202e}' | '\u{2066}');
    assert!(text.contains(SHOWN) && !text.contains(is_raw), "{text:?}");
}

#[test]
fn a_pods_name_is_escaped_in_tables_pages_and_the_log() {
    let host = Host::plain();
    host.add_pod("web", RAW, "2222");
    let _loads = [host.contend(), host.queue("2222")];
    let agent = Agent::start(&host, Agent::QUICK, &[]);
    agent.wait_for_log("using most beyond their share: web/é");
    assert_shown(&agent.log());
    assert_promtool_is_content(&agent.metrics());
    assert_shown(&outcome(&mut plimsoll("check", &host)).1);
    let report = agent.report();
    for file in ["summary.txt", "summary.html", "agent.log"] {
        assert_shown(&report.files[file]);
    }
}

#[test]
fn a_path_is_escaped_in_both_formats_of_the_log() {
    let host = Host::plain();
    let file = host.path(&format!("{RAW}\nforged"));
    let log = |format: &str| {
        let (code, _, log) =
            outcome(plimsoll("report", &host).args(["--log-format", format, "-f"]).arg(&file));
        assert_eq!(code, 0, "{log}");
        log.lines().last().unwrap().to_owned()
    };
    let text = log("text");
    fs::remove_file(&file).unwrap();
    let record: Value = serde_json::from_str(&log("json")).unwrap();
    for line in [&text, record["message"].as_str().unwrap()] {
        assert_shown(line);
        assert!(line.ends_with(r"z\x0aforged"), "{line}");
    }
}

#[test]
fn arguments_are_escaped_in_errors() {
    let host = Host::plain();
    let missing = format!("/missing/{RAW}");
    assert_shown(&outcome(plimsoll("report", &host).arg("-f").arg(&missing)).2);
    for words in [["check", "--config", &missing], ["nodes", "-o", RAW], ["nodes", "-w", &format!("--{RAW}")]]
    {
        assert_shown(&outcome(std::process::Command::new(built("plimsoll")).args(words)).2);
    }
}

#[test]
fn a_containers_log_is_escaped_and_still_redacted() {
    let host = Host::plain();
    let log = format!("{RAW}\n1%\rpass=Planted\n\x07ghp_Planted0123456789abcdefghij\n");
    host.write("var/log/pods/gpu-operator_nvidia-driver_1/c/0.log", &cri_log(&log));
    let report = Agent::start(&host, "", &[]).report();
    assert_shown(&report.files["logs/gpu-operator_nvidia-driver_1/c/0.log"]);
    assert_eq!(report.mentions("Planted"), [""; 0]);
}
