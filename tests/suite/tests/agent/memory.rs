//! The check `memory-fault` in the agent's own outputs. The support tier has those of the cluster.

use plimsoll_suite::*;

const FAULT: &str = "DIMM B1 (mc0/dimm1): it had an uncorrected error; replace it";

#[test]
fn memory_errors_show_in_the_metrics_the_status_the_check_command_and_the_report() {
    let host = Host::plain();
    host.count_memory_errors(0, 0);
    let agent = Agent::start(&host, Agent::QUICK, &[]);
    agent.wait_for_metrics(r#"plimsoll_verdict{check="memory-fault",state="ok"} 1"#);

    host.count_memory_errors(12, 0);
    let warning = r#"plimsoll_warning{check="memory-fault",component="mc0/dimm1",reason="CorrectedErrors""#;
    assert!(agent.wait_for_metrics(warning).contains(r#"{check="memory-fault",state="ok"} 1"#));
    assert!(!agent.log().contains("would taint this"));

    host.count_memory_errors(12, 1);
    agent.wait_for_log("would taint this node with plimsoll/memory-fault:NoSchedule");
    let metrics = agent.wait_for_metrics(
        r#"plimsoll_memory_controller_errors_total{controller="mc0",type="uncorrected"} 1"#,
    );
    for series in [
        r#"plimsoll_memory_dimm_errors_total{controller="mc0",dimm="dimm1",label="B1",type="corrected"} 12"#,
        r#"plimsoll_fault{check="memory-fault",component="mc0/dimm1",reason="UncorrectedError",action="ReplaceRequired"} 1"#,
    ] {
        assert!(metrics.contains(series), "{metrics}");
    }
    assert_promtool_is_content(&metrics);
    assert_metrics_are_documented(&metrics, &["docs/metrics.md", "docs/checks.md"]);
    assert!(agent.status()["findings"][0]["message"].as_str().unwrap().starts_with(FAULT));

    let capture = agent.capture(agent.wait_for_capture()["id"].as_str().unwrap());
    assert_eq!(capture.json("manifest.json")["trigger"], "memory-fault");
    assert_eq!(capture.json("edac.json")["data"]["controllers"][0]["dimms"][1]["errors"]["uncorrected"], 1);
    assert!(capture.files["summary.html"].contains("it had an uncorrected error"));
    assert!(capture.files["summary.txt"].contains("Have the vendor replace the faulty DIMM at mc0/dimm1"));
    agent.stop();

    // The state file has the fault, whatever the counters say now.
    host.count_memory_errors(12, 0);
    let (code, table, _) = outcome(&mut plimsoll("check", &host));
    assert!(code == 1 && table.contains("PROBLEM: memory-fault") && table.contains(FAULT), "{table}");
    assert!(table.lines().any(|line| line.split_whitespace().eq(["mc0/dimm1", "B1", "12", "0"])), "{table}");
    host.reboot();
    assert!(stdout(&mut plimsoll("check", &host)).contains("no fault on 2 DIMM(s)"));
}
