use std::{fs, process::Command};

use plimsoll_suite::*;

use crate::{create_nodes, faulty, gpu_node};

/// As an agent leaves a Node when it dies.
fn mark(node: Node) {
    kubectl(&format!("taint node {} plimsoll/gpu-fault=ResetRequired:NoSchedule {CPU_TAINT}", node.0));
    kubectl(&format!("label node {} plimsoll/hard-taint=true plimsoll/fpga.interface.ab12=true", node.0));
    let status = json!({"status": {"conditions": [{"type": "GPUFault", "status": "True"}]}});
    kubectl(&format!("patch node {} --subresource status -p {status}", node.0));
}

#[test]
fn the_conditions_of_users_rules_go_too_unless_another_program_keeps_them() {
    in_own_cluster(|| {
        let node = Node::create("a");
        for (name, writer) in [("Jammed", "plimsoll"), ("Smoking", "plimsoll"), ("Smoking", "their-detector")]
        {
            let time = format!("2026-01-01T00:00:{:02}Z", writer.len());
            let status = json!({"status": {"conditions": [{"type": name, "status": "True", "lastHeartbeatTime": time}]}});
            kubectl(&format!("patch node a --subresource status --field-manager {writer} -p {status}"));
        }
        let table = outcome(&mut laptop("nodes")).1;
        assert!(table.contains("Jammed") && !table.contains("Smoking"), "{table}");
        stdout(&mut laptop("cleanup"));
        assert!(node.condition("Jammed").is_null() && node.condition("Smoking")["status"] == "True");
    });
}

#[test]
fn it_names_the_faulty_nodes_that_it_makes_schedulable() {
    in_own_cluster(|| {
        let mut cordoned = faulty(gpu_node("cordoned"));
        cordoned["spec"]["unschedulable"] = json!(true);
        create_nodes([faulty(gpu_node("sick")), cordoned, gpu_node("sound")]);
        for (command, when) in [("cleanup --dry-run", "would be"), ("cleanup", "can now be")] {
            let said = stdout(&mut laptop(command));
            let warnings: Vec<&str> = said.lines().filter(|line| line.starts_with("warning")).collect();
            let expected = format!(
                "warning: sick has a fault, and {when} given pods; to stop that: kubectl cordon sick"
            );
            assert_eq!(warnings, [expected]);
        }
    });
}

#[test]
fn an_agent_that_outlives_its_pod_cannot_put_anything_back() {
    in_own_cluster(|| {
        let (installation, node, host) =
            (Installation::with_budget("plimsoll", 2), Node::create("a"), Host::plain());
        kubectl("taint node a theirs:NoSchedule plimsoll/by-a-user:NoSchedule");
        kubectl("label node a plimsoll/mode=taints");
        let before = node.marks();
        host.add_gpu(0);
        let agent = installation.start(node, &host, &format!("{}{HARD}", Agent::QUICK));
        kubectl(
            "label pod a -n plimsoll app.kubernetes.io/name=plimsoll app.kubernetes.io/component=agent app.kubernetes.io/instance=plimsoll",
        );
        let _load = host.contend();
        wait_until("the taint", || {
            node.taints().contains(&HARD_TAINT.to_owned()) && !node.events().is_empty()
        });
        let free = usize::from(installation.holders().contains_key("plimsoll-slot-0"));
        installation.give_slot(free, "kept-by-a-person");

        // No controller deletes the pod, as if something kept bringing it back.
        let (code, said, _) = outcome(&mut laptop("cleanup --timeout 1s"));
        assert!(code == 1 && said.contains("1 agent did not stop, such as plimsoll/a, so no Node"), "{said}");
        assert_eq!(kubectl("get daemonsets -A -o name"), "");
        assert!(node.taints().contains(&HARD_TAINT.to_owned()));

        // No kubelet ends it either, as on a node that is cut off.
        kubectl("delete pod a -n plimsoll --grace-period 1 --wait=false");
        let said = stdout(&mut laptop("cleanup"));
        let removed = format!("removed from a: 1 taint, 4 labels, {} conditions\n", condition_types().len());
        assert!(said.contains(&removed), "{said}");
        agent.wait_for_log("does not accept the agent's credentials");
        assert_eq!((node.marks(), node.events()), (before, vec![]));
        installation.wait_for_holders(&["kept-by-a-person"]);
    });
}

#[test]
fn it_removes_only_what_was_asked_for_and_says_what_it_cannot() {
    in_own_cluster(|| {
        let [one, two] = ["plimsoll-one", "plimsoll-two"].map(|name| Installation::with_budget(name, 1));
        let [ours, theirs, guarded] = ["ours", "theirs", "guarded"].map(Node::create);
        let clean = ours.marks();
        [ours, theirs, guarded].into_iter().for_each(mark);
        let marked = ours.marks();
        two.place_pod(theirs, 9797);
        // Its agent is between two versions.
        let rolling = Node::create("rolling");
        mark(rolling);
        two.give_slot(0, &rolling.identity());
        // The same, and it has found no slot.
        let waiting = Node::create("waiting");
        kubectl("label node waiting plimsoll/awaits-repair-slot=plimsoll-two");
        let labels = json!({"app.kubernetes.io/name": "plimsoll", "app.kubernetes.io/component": "agent"});
        let spec = json!({"nodeName": "ours", "serviceAccountName": two.0, "containers": [{"name": "a", "image": "a"}]});
        let metadata = json!({"name": "look-alike", "namespace": two.0, "labels": labels});
        apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        one.give_slot(0, &guarded.identity());

        let (code, _, error) = outcome(&mut laptop("cleanup"));
        assert!(code == 2 && error.contains("\n  -n plimsoll-two --release plimsoll-two"), "{error}");
        let (code, _, error) = outcome(&mut laptop("cleanup -n plimsol"));
        assert!(code == 2 && error.contains("no installation matches"), "{error}");
        let said = stdout(&mut laptop("cleanup -n plimsoll-one --dry-run"));
        assert!(said.contains("would remove from ours: 2 taints, 2 labels, 1 condition\n"), "{said}");
        assert!(stdout(&mut laptop("cleanup -n plimsoll-one --after-uninstall")).contains("still installed"));
        assert_eq!((ours.marks(), kubectl("get daemonsets -A -o name").lines().count()), (marked.clone(), 2));

        kubectl("create clusterrole some --verb=list,delete,patch --resource=pods,daemonsets,leases,events");
        kubectl(
            "create clusterrole one-node --verb=get,patch --resource=nodes,nodes/status --resource-name=ours",
        );
        kubectl("create clusterrole node-list --verb=list --resource=nodes");
        for role in ["some", "one-node", "node-list"] {
            kubectl(&format!("create clusterrolebinding {role} --clusterrole {role} --user limited"));
        }
        wait_until("the rights", || {
            outcome(Command::new("kubectl").args(["get", "nodes", "--as", "limited"])).0 == 0
        });
        let (code, said, _) =
            outcome(laptop("cleanup -n plimsoll-one --kubeconfig").arg(kubeconfig_as("limited").path()));
        assert!(
            code == 1 && said.contains("cannot clear the Node guarded: nodes \"guarded\" is forbidden"),
            "{said}"
        );
        assert_eq!([ours, theirs, guarded].map(Node::marks), [clean.clone(), marked.clone(), marked.clone()]);
        one.wait_for_holders(&["guarded"]);

        stdout(&mut laptop("cleanup --release plimsoll-one --after-uninstall"));
        assert_eq!([theirs, rolling, guarded].map(Node::marks), [marked.clone(), marked, clean]);
        assert!(waiting.labels().contains_key("plimsoll/awaits-repair-slot"));
        one.wait_for_holders(&[]);
        assert_eq!(kubectl("get daemonsets -A -o name"), "daemonset.apps/plimsoll-two\n");

        let (code, _, error) = outcome(&mut laptop("cleanup --context other"));
        assert!(code == 2 && error.contains("other") && error.contains("--context"), "{error}");
        let broken = tempfile::NamedTempFile::new().unwrap();
        fs::write(&broken, "clusters: 5").unwrap();
        assert_eq!(outcome(laptop("cleanup --kubeconfig").arg(broken.path())).0, 2);
    });
}
