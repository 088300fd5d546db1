//! The chart on an API server that has no kubelet. Its agents are local processes with real pods' tokens.

use std::{collections::BTreeMap, fs, process::Command};

use serde_json::{Value, json};

use crate::{
    Agent, Host, Node, apply, helm_install, in_repository, input, kubectl, outcome, stdout, wait_until,
};

/// The name of the release, which is also its namespace's and must have "plimsoll" in it.
#[derive(Clone, Copy)]
pub struct Installation(pub &'static str);

impl Installation {
    pub fn from_manifests() -> Self {
        kubectl(&format!("apply -f {}", in_repository("deploy/helm/plimsoll/crds").display()));
        kubectl(&format!("apply -k {}", in_repository("deploy/manifests").display()));
        Self("plimsoll").once_in_force()
    }

    pub fn with_budget(name: &'static str, budget: usize) -> Self {
        Self(name).set_budget(budget);
        Self(name).once_in_force()
    }

    /// With no values.
    pub fn from_chart(name: &'static str) -> Self {
        Self::with_values(name, &json!({}))
    }

    pub fn with_values(name: &'static str, values: &Value) -> Self {
        helm_install(name, values);
        Self(name).once_in_force()
    }

    pub fn set_budget(self, budget: usize) {
        helm_install(self.0, &json!({"taints": {"budget": budget}}));
    }

    /// The API server loads rights and policies a moment after they are stored.
    fn once_in_force(self) -> Self {
        let probe = Node::create(format!("{}-probe", self.0).leak());
        let mut command = Command::new("kubectl");
        command.args(["label", "node", probe.0, "a=b", "--dry-run=server", "--as"]);
        command.arg(format!("system:serviceaccount:{0}:{0}", self.0));
        wait_until("the policy", || outcome(&mut command).2.contains("only the Node that its pod runs on"));
        kubectl(&format!("delete node {}", probe.0));
        self
    }

    /// What the DaemonSet's controller and a kubelet would make of the pod on `node`, for an agent on this port.
    pub fn place_pod(self, node: Node, metrics_port: u16) {
        let set: Value =
            serde_json::from_str(&kubectl(&format!("get ds {0} -n {0} -o json", self.0))).unwrap();
        let mut pod = set["spec"]["template"].clone();
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
        (pod["metadata"]["name"], pod["metadata"]["namespace"]) =
            (json!(format!("agent-{}", node.0)), json!(self.0));
        pod["spec"]["nodeName"] = json!(node.0);
        pod["spec"]["priorityClassName"].take(); // Its quota has no controller here.
        pod["spec"]["containers"][0]["ports"][0]["containerPort"] = json!(metrics_port);
        apply(&pod);
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let status = json!({"status": {"phase": "Running", "podIP": "127.0.0.1", "conditions": conditions}});
        kubectl(&format!("patch pod agent-{} -n {} --subresource status -p {status}", node.0, self.0));
    }

    /// The token of a pod on `node`. It lasts while the pod named `pod` does.
    pub fn token(self, node: Node, pod: &str) -> String {
        let containers = json!([{"name": "agent", "image": "localhost/plimsoll"}]);
        let spec = json!({"nodeName": node.0, "serviceAccountName": self.0, "containers": containers});
        let metadata = json!({"name": pod, "namespace": self.0});
        apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        let bound = format!("--bound-object-kind Pod --bound-object-name {pod} --duration 3h");
        kubectl(&format!("create token {0} -n {0} {bound}", self.0)).trim().to_owned()
    }

    pub fn kubeconfig(self, node: Node) -> Value {
        let mut config: Value = serde_json::from_str(&kubectl("config view --raw -o json")).unwrap();
        config["users"][0]["user"] = json!({"token": self.token(node, node.0)});
        config
    }

    pub fn command(self, kubeconfig: &Value, node: Node, host: &Host) -> Command {
        let path = host.path("kubeconfig");
        fs::write(&path, kubeconfig.to_string()).unwrap();
        let mut command = crate::plimsoll("run", host);
        command.args(["--node-name", node.0, "--namespace", self.0]);
        command.arg("--kubeconfig").arg(path).env("PLIMSOLL_TAINTS_SLOTS", self.0);
        // The fixtures' GPUs have the same UUIDs on every node.
        command.env("PLIMSOLL_HISTORY_REPEATS", "false");
        // As in a pod, it has the image's variables.
        let image = crate::page("Dockerfile");
        command.envs(image.lines().filter_map(|line| line.strip_prefix("ENV ")?.split_once('=')));
        command
    }

    pub fn start_with(self, kubeconfig: &Value, node: Node, host: &Host, settings: &str) -> Agent {
        Agent::spawn(self.command(kubeconfig, node, host).args(["--support-listen", "127.0.0.1:0"]), settings)
    }

    pub fn start(self, node: Node, host: &Host, settings: &str) -> Agent {
        self.start_with(&self.kubeconfig(node), node, host, settings)
    }

    /// The name of the Node that holds each slot for hard taints that is not free.
    pub fn holders(self) -> BTreeMap<String, String> {
        self.holders_of("plimsoll/slots")
    }

    pub fn repair_holders(self) -> BTreeMap<String, String> {
        self.holders_of("plimsoll/repair-slots")
    }

    fn holders_of(self, label: &str) -> BTreeMap<String, String> {
        let list: Value =
            serde_json::from_str(&kubectl(&format!("get leases -n {} -l {label} -o json", self.0))).unwrap();
        let held = list["items"].as_array().unwrap().iter().filter_map(|slot| {
            let holder = slot["spec"]["holderIdentity"].as_str()?.split('/').next()?;
            Some((slot["metadata"]["name"].as_str()?.to_owned(), holder.to_owned()))
        });
        held.collect()
    }

    #[track_caller]
    pub fn wait_for_holders(self, expected: &[&str]) {
        wait_until(&format!("the holders {expected:?}"), || self.holders().values().eq(expected));
    }

    /// Writes a slot as an administrator, and makes it if it is missing.
    pub fn give_slot(self, index: usize, holder: &str) {
        let labels = json!({
            "plimsoll/slots": self.0, "app.kubernetes.io/name": "plimsoll",
            "app.kubernetes.io/instance": self.0, "app.kubernetes.io/component": "agent",
        });
        let slot = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": format!("{}-slot-{index}", self.0), "namespace": self.0, "labels": labels},
            "spec": {"holderIdentity": holder, "renewTime": "2001-01-01T00:00:00.000000Z"},
        });
        let mut write = Command::new("kubectl");
        write.args("--context lab apply --server-side --force-conflicts -f -".split(' '));
        stdout(write.stdin(input(&slot.to_string())));
    }
}
