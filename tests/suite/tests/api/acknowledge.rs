//! `plimsoll acknowledge` and the printed next steps, with a real agent.

use std::process::Command;

use plimsoll_suite::*;

fn faulty(name: &'static str) -> (Node, Agent, Host, FakeNvml) {
    let (node, (host, nvml)) = (Node::create(name), Host::accelerated());
    let agent = crate::start(node, &host, crate::STICKY);
    agent.wait_for_source("nvml", "up");
    ["2a", "3a", "4a"].iter().for_each(|bus| host.log(&format!("NVRM: Xid (PCI:0000:{bus}:00): 48, x")));
    wait_until("three faults", || node.gpu_faults().len() == 3);
    (node, agent, host, nvml)
}

#[test]
fn it_ends_the_faults_that_it_is_given_or_all_and_waits_for_that() {
    let (node, agent, host, _nvml) = faulty("acknowledged");
    let (ids, run) = (node.gpu_faults(), |words: &str| outcome(&mut laptop(&format!("acknowledge {words}"))));
    for (words, cause) in [
        ("acknowledged f-00000000", ids[0].as_str()),
        ("acknowledged all", "an id is like"),
        ("nowhere", "no Node"),
    ] {
        let (code, _, error) = run(words);
        assert!(code == 2 && error.contains(cause), "{error}");
    }
    assert_eq!(run(&format!("acknowledged [{}]", ids[0])).0, 0);
    assert_eq!(node.gpu_faults(), ids[1..]);

    // Neither is lost while no agent runs.
    agent.stop();
    for id in &ids[1..] {
        let (code, said, _) = run(&format!("acknowledged {id} --timeout 0s"));
        assert!(code == 1 && said.contains(&format!("still shows {id}")), "{said}");
    }
    let _agent = crate::start(node, &host, crate::STICKY);
    node.wait_for_condition("GPUFault", "False");
    assert_eq!(run("acknowledged").1, "acknowledged has no fault\n");

    host.log("NVRM: Xid (PCI:0000:5a:00): 48, x");
    node.wait_for_condition("GPUFault", "True");
    assert_eq!((run("acknowledged").0, &node.condition("GPUFault")["status"]), (0, &json!("False")));
}

#[test]
fn the_commands_in_a_summary_work() {
    let (node, agent, host, _nvml) = faulty("stepped");
    let containers = json!([{"name": "job", "image": "localhost/job"}]);
    let spec = json!({"nodeName": node.0, "containers": containers, "volumes": [{"name": "shm", "emptyDir": {}}], "terminationGracePeriodSeconds": 0});
    let metadata = json!({"name": "stepped-job", "namespace": "plimsoll", "labels": {"stepped": "job"}});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    pod["spec"]["serviceAccountName"] = json!("plimsoll");
    apply(&pod);

    let steps = agent.report().steps();
    let commands: Vec<&str> = steps.iter().filter_map(|step| Some(step.split_once(": ")?.1)).collect();
    assert_eq!(commands[0], "plimsoll gather --node stepped --nvidia-script all");
    let mut check = plimsoll("check", &host);
    check.env("PLIMSOLL_SUPPORT_LISTEN", &agent.support_address);
    let elsewhere = [laptop("nodes stepped"), check].map(|mut command| outcome(&mut command).1);
    for (page, command) in
        elsewhere.iter().flat_map(|page| commands.iter().map(move |command| (page, command)))
    {
        assert!(page.lines().any(|line| line.ends_with(command)), "{command} is not in {page}");
    }
    assert!(outcome(&mut laptop("status")).1.contains("Faults on "));
    let shell = |command: &str| {
        // The lab's agent has a pod, but no DaemonSet.
        let command = command.replace("kubectl drain", "kubectl drain --pod-selector=stepped=job");
        let path = format!("{}:{}", built("").display(), std::env::var("PATH").unwrap());
        outcome(Command::new("sh").args(["-c", &command]).env("PATH", path))
    };
    let (code, _, error) = shell(commands[1]);
    assert!(
        code != 0 && error.contains("plimsoll/stepped-job"),
        "a pod without a controller is kept: {error}"
    );
    let owner =
        json!({"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "1", "controller": true});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    apply(&pod);
    let is_cordoned_after = |command: &&str| {
        let (code, _, error) = shell(command);
        assert_eq!(code, 0, "{command}: {error}");
        kubectl("get node stepped -o jsonpath={.spec.unschedulable}") == "true"
    };
    let from_here = commands[1..].iter().filter(|command| !command.starts_with("nvidia-smi"));
    assert_eq!(from_here.map(is_cordoned_after).collect::<Vec<_>>(), [true, true, false]);
    assert_eq!(kubectl("get pods -n plimsoll -l stepped -o name"), "");
    assert!(agent.status()["findings"].get(0).is_none());
}

#[test]
fn a_node_whose_agent_is_down_is_not_called_ok() {
    let (node, (host, _nvml)) = (Node::create("deserted"), Host::accelerated());
    let _agent = crate::start(node, &host, crate::STICKY);
    crate::SHIPPED.place_pod(node, 9797);
    node.version_with_every_condition();
    let stale = |words: &str| stdout(&mut laptop(words)).contains("stale");
    assert!(!stale("nodes deserted") && !stale("nodes --pool deserted"));
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    kubectl(&format!("patch pod agent-deserted -n plimsoll --subresource status -p {unready}"));
    assert!(stale("nodes deserted") && stale("nodes --pool deserted"));
}
