//! `plimsoll drill`, with a real agent. The cluster tier adds the alert.

use plimsoll_suite::*;

use crate::{SHIPPED, STICKY};

const TAINT: &str = "plimsoll/gpu-fault:PreferNoSchedule";

fn sound(installation: Installation, name: &'static str) -> (Node, Agent, Host, FakeNvml) {
    let (node, (host, nvml)) = (Node::create(name), Host::accelerated());
    let agent = installation.start(node, &host, STICKY);
    node.wait_for_condition("GPUFault", "False");
    (node, agent, host, nvml)
}

#[test]
fn each_step_is_shown_and_nothing_is_left_but_marked_events_and_a_capture() {
    let (node, agent, host, _nvml) = sound(*SHIPPED, "drilled");
    let (code, _, error) = outcome(&mut laptop("drill drilled"));
    assert!(code == 2 && error.contains("the alert cannot be seen"), "{error}");
    let log = host.path("drill.log");
    let mut drill = Background::logging_to(&log, &mut laptop("drill drilled --for 1h --skip alert"));
    let said = || std::fs::read_to_string(&log).unwrap();
    wait_until("the steps", || {
        ["condition", "taint", "event", "capture"].iter().all(|it| said().contains(&format!("s  {it}")))
    });
    assert_eq!((node.taints(), node.repairs()), (vec![TAINT.to_owned()], vec![]));
    assert!(!node.labels().contains_key("plimsoll/slots"));
    assert!(
        agent.metrics().contains(
            r#"plimsoll_fault{check="gpu-fault",component="drill",reason="Drill",action="Drill"} 1"#
        )
    );
    let page = outcome(&mut laptop("nodes drilled")).1;
    assert!(
        page.contains("gpu-fault=Drill") && !page.contains("not fenced") && !page.contains("Next steps"),
        "{page}"
    );
    let (code, _, error) = outcome(&mut laptop("drill drilled"));
    assert!(code == 2 && error.contains("has a drill until"), "{error}");

    drill.signal(Signal::INT);
    assert_eq!(drill.exit_code(), Some(0), "{}", said());
    assert!(node.taints().is_empty() && node.get()["metadata"]["annotations"]["plimsoll/drill"].is_null());
    wait_until("the Event", || node.events() == ["Normal GPUFaultCleared", "Warning GPUFault"]);
    let messages = kubectl(
        "get events --field-selector involvedObject.name=drilled -o custom-columns=:message --no-headers",
    );
    assert!(messages.lines().all(|message| message.starts_with("DRILL: ")), "{messages}");
    assert_eq!(agent.support("GET", "/v1/reports", &[]).json()["reports"][0]["trigger"], "drill");
    assert!(
        node.records().is_empty() && agent.metrics().contains("plimsoll_faults_total{check=\"gpu-fault\"} 0")
    );
}

#[test]
fn it_ends_by_itself_if_the_command_is_killed_and_at_once_for_a_real_fault() {
    let installation = Installation::with_budget("plimsoll-drills", 1);
    let (node, _agent, host, _nvml) = sound(installation, "abandoned");
    let drill = Background::start(&mut laptop("drill abandoned --for 15s --skip alert"));
    node.wait_for_taints(&[TAINT]);
    drop(drill);
    node.wait_for_taints(&[]);

    let log = host.path("drill.log");
    let mut drill = wait_for("the next to begin", || {
        let drill =
            Background::logging_to(&log, &mut laptop("drill abandoned --for 1h --skip capture --skip alert"));
        let said = wait_for("a word", || {
            std::fs::read_to_string(&log).ok().filter(|it| it.contains("begun") || it.contains("error"))
        });
        said.contains("begun").then_some(drill)
    });
    wait_until("its Event", || std::fs::read_to_string(&log).unwrap().contains("s  event"));
    host.log("NVRM: Xid (PCI:0000:1a:00): 79, GPU has fallen off the bus.");
    node.wait_for_taints(&["plimsoll/gpu-fault:NoSchedule"]);
    drill.exit_code();
    assert!(std::fs::read_to_string(&log).unwrap().contains("abandoned has a real fault"));
    wait_until("an Event of its own", || {
        node.events().iter().filter(|it| *it == "Warning GPUFault").count() == 2
    });
    let (code, _, error) = outcome(&mut laptop("drill abandoned --check kernel-fault"));
    assert!(code == 2 && error.contains("has a real fault"), "{error}");
}

#[test]
fn it_is_refused_where_it_would_start_a_repair_and_fails_if_a_step_is_not_seen() {
    in_own_cluster(|| {
        let (node, _agent, _host, _nvml) = sound(Installation::from_chart("plimsoll"), "watched");
        define_kind("remediation.medik8s.io", "v1alpha1", "NodeHealthCheck", "nodehealthchecks", "Cluster");
        let mut check = yaml_file("deploy/repair/nodehealthcheck.yaml");
        apply(&check);
        kubectl("label node watched plimsoll/mode=conditions");
        let (code, said, _) = outcome(&mut laptop("drill watched --for 10s --prometheus no/such:80"));
        assert!(code == 1 && said.contains("NOT SEEN  taint") && said.contains("NOT SEEN  alert"), "{said}");

        check["spec"]["unhealthyConditions"][0]["type"] = json!("GPUFault");
        apply(&check);
        let (code, _, error) = outcome(&mut laptop("drill watched"));
        assert!(code == 2 && error.contains("NodeHealthCheck workers repairs"), "{error}");
        assert!(node.get()["metadata"]["annotations"]["plimsoll/drill"].is_null());
    });
}
