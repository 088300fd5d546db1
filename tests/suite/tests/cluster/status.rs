use plimsoll_suite::*;

fn deploy(kind: &str, namespace: &str, name: &str, mut spec: Value) {
    spec["terminationGracePeriodSeconds"] = json!(if name == "slow" { 600 } else { 0 });
    let labels = json!({"broken": name});
    let selector = json!({"matchExpressions": [{"key": "broken", "operator": "In", "values": [name]}]});
    let spec = json!({"selector": selector, "template": {"metadata": {"labels": labels}, "spec": spec}});
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    apply(&json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}));
}

#[test]
fn each_way_to_be_broken_is_named() {
    let run = |name: &str, script: &str| json!({"name": name, "image": "localhost/busybox:1", "command": ["sh", "-c", script]});
    let idle = run("idle", "sleep 900");
    let mut huge = idle.clone();
    huge["resources"] = json!({"requests": {"cpu": "9999"}});
    // Without a probe, it would be ready for the moment that it runs.
    let mut crash = run("app", "exit 7");
    crash["readinessProbe"] = json!({"exec": {"command": ["false"]}});
    kubectl("create namespace strict");
    kubectl("label namespace strict pod-security.kubernetes.io/enforce=baseline");
    let cases: [(_, _, _, _, &[&str]); 5] = [
        (
            "Deployment",
            "default",
            "pull",
            json!({"containers": [idle, {"name": "lost", "image": "localhost/missing:1"}]}),
            &[
                "Available is False (MinimumReplicasUnavailable",
                "on node-a: ContainersReady is False",
                "container lost is waiting (",
                "ImagePull",
                "localhost/missing:1",
            ],
        ),
        (
            "DaemonSet",
            "default",
            "crash",
            json!({"containers": [crash]}),
            &[
                "0 of 1 pod available",
                "container app is waiting (CrashLoopBackOff",
                "and last exited with code 7",
            ],
        ),
        (
            "Deployment",
            "default",
            "huge",
            json!({"containers": [huge]}),
            &["PodScheduled is False (Unschedulable: 0/1 nodes are available: 1 Insufficient cpu"],
        ),
        (
            "Deployment",
            "default",
            "init",
            json!({"initContainers": [run("good", "true"), run("bad", "exit 9")], "containers": [idle]}),
            &["Initialized is False", "; init container bad ", "exited with code 9"],
        ),
        (
            "DaemonSet",
            "strict",
            "refused",
            json!({"hostPID": true, "containers": [idle]}),
            &["violates PodSecurity"],
        ),
    ];
    cases.iter().for_each(|(kind, namespace, name, spec, _)| deploy(kind, namespace, name, spec.clone()));
    let headline = |name: &str| {
        let (code, page, error) = outcome(&mut laptop(&format!("status -l broken={name}")));
        assert_eq!(code, 1, "{page}{error}");
        page.lines().next().unwrap().to_owned()
    };
    for (kind, namespace, name, _, parts) in cases {
        let start = format!("Not ready (ComponentNotHealthy): {kind} {namespace}/{name} is not ready: ");
        wait_to_equal(name, Ok(()), || {
            let said = headline(name);
            (said.starts_with(&start) && parts.iter().all(|part| said.contains(part)))
                .then_some(())
                .ok_or(said)
        });
    }

    // As a container's first process, it ignores SIGTERM.
    let gate = tempfile::TempDir::new().unwrap();
    let mut slow = run("slow", "until [ -e /gate/open ]; do sleep 0.2; done");
    slow["volumeMounts"] = json!([{"name": "gate", "mountPath": "/gate"}]);
    let volumes = json!([{"name": "gate", "hostPath": {"path": gate.path()}}]);
    deploy("Deployment", "default", "slow", json!({"containers": [slow], "volumes": volumes}));
    stdout(&mut laptop("status -l broken=slow --wait --timeout 2m"));
    kubectl("scale deployment slow --replicas 0");
    assert!(headline("slow").starts_with("Not ready (Stopping): \"broken=slow\" is stopping: "));
    wait_until("the pod's deletion", || kubectl("get pods -l broken=slow").contains("Terminating"));
    std::fs::write(gate.path().join("open"), "").unwrap();
    wait_until("it to stop", || {
        headline("slow").starts_with("Not ready (Stopped): \"broken=slow\" is stopped: ")
    });
    kubectl("delete deployments,daemonsets -A -l broken");
    kubectl("delete pods -A -l broken");
}
