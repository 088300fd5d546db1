//! Agents that each have a Node and a fixture host, and that want a hard taint when that is contended.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use plimsoll_suite::*;

pub const BUDGET: usize = 5;

pub struct Member {
    agent: Option<Agent>,
    load: Option<Load>,
    pub node: Node,
    host: Host,
    kubeconfig: Value,
}

pub struct Fleet {
    pub installation: Installation,
    pub members: Vec<Member>,
    settings: String,
    /// The version of the API server's data before any agent ran.
    origin: String,
}

fn has_taint(node: &Value, effect: &str) -> bool {
    let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
    taints.any(|taint| taint["key"] == "plimsoll/cpu-contention" && taint["effect"] == effect)
}

fn name(node: &Value) -> String {
    node["metadata"]["name"].as_str().unwrap().to_owned()
}

fn nodes() -> Value {
    serde_json::from_str(&kubectl("get --raw /api/v1/nodes")).unwrap()
}

impl Member {
    pub fn set_contended(&mut self, is_contended: bool) {
        self.load = self.load.take().filter(|_| is_contended);
        if is_contended && self.load.is_none() {
            self.load = Some(self.host.contend());
        }
    }
}

impl Fleet {
    /// `FLEET_SIZE` says how many.
    pub fn start(name: &'static str, settings: &str) -> Self {
        let size = std::env::var("FLEET_SIZE").map_or(20, |size| size.parse().unwrap());
        let installation = Installation::with_budget(name, BUDGET);
        let member = |index: usize| {
            let node = Node::create(format!("{name}-{index}").leak());
            Member {
                agent: None,
                load: None,
                node,
                host: Host::plain(),
                kubeconfig: installation.kubeconfig(node),
            }
        };
        let members = (0..size).map(member).collect();
        let origin = nodes()["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
        let mut fleet = Self { installation, members, settings: format!("{settings}\n{HARD}"), origin };
        (0..size).for_each(|index| fleet.kill_and_start(index));
        fleet.settle();
        fleet
    }

    pub fn kill_and_start(&mut self, index: usize) {
        let Member { agent, node, host, kubeconfig, .. } = &mut self.members[index];
        *agent = None;
        *agent = Some(self.installation.start_with(kubeconfig, *node, host, &self.settings));
    }

    pub fn set_all_contended(&mut self, is_contended: bool) {
        self.members.iter_mut().for_each(|member| member.set_contended(is_contended));
    }

    /// Waits until every Node tells the truth and the budget is used in full. Returns the holders.
    pub fn settle(&self) -> Vec<usize> {
        wait_within(MAX_SEARCH, "the fleet to settle", || {
            let nodes = nodes();
            let nodes: BTreeMap<_, _> =
                nodes["items"].as_array().unwrap().iter().map(|n| (name(n), n)).collect();
            let mut hard = Vec::new();
            for (index, member) in self.members.iter().enumerate() {
                let (node, is_contended) = (nodes[member.node.0], member.load.is_some());
                let condition =
                    node["status"]["conditions"].as_array()?.iter().find(|c| c["type"] == "CPUContention")?;
                let taints =
                    ["NoSchedule", "PreferNoSchedule"].map(|effect| usize::from(has_taint(node, effect)));
                if condition["status"] != if is_contended { "True" } else { "False" }
                    || taints[0] + taints[1] != usize::from(is_contended)
                {
                    return None;
                }
                hard.extend((taints[0] == 1).then_some(index));
            }
            let contended = self.members.iter().filter(|member| member.load.is_some()).count();
            let mut holders: Vec<String> = self.installation.holders().into_values().collect();
            holders.sort_by_key(|holder| self.members.iter().position(|member| member.node.0 == holder));
            let tainted = hard.iter().map(|&index| self.members[index].node.0);
            (hard.len() == contended.min(BUDGET) && holders.iter().eq(tainted)).then_some(hard)
        })
    }

    /// The most Nodes that had a hard taint at once, and how many ever had one.
    /// Without its cache, the API server lets one watch see every version since the start, restarts or not.
    pub fn finish(mut self) -> (usize, usize) {
        self.members.clear();
        let last = Node::create(format!("{}-last", self.installation.0).leak());
        restart_api_server("KILL", &["--watch-cache=false"]);
        let path = format!("/api/v1/nodes?watch=true&resourceVersion={}", self.origin);
        let mut watch =
            Command::new("kubectl").args(["get", "--raw", &path]).stdout(Stdio::piped()).spawn().unwrap();
        let mut events = BufReader::new(watch.stdout.take().unwrap()).lines();
        let watch = Background::from(watch);
        let (mut hard, mut ever, mut most) = (BTreeSet::new(), BTreeSet::new(), 0);
        loop {
            let event: Value = serde_json::from_str(&events.next().unwrap().unwrap()).unwrap();
            assert_ne!(event["type"], "ERROR", "{event}");
            let node = name(&event["object"]);
            if node == last.0 {
                break;
            } else if has_taint(&event["object"], "NoSchedule") {
                ever.insert(node.clone());
                hard.insert(node);
            } else {
                hard.remove(&node);
            }
            most = most.max(hard.len());
        }
        drop(watch);
        restart_api_server("KILL", &[]);
        (most, ever.len())
    }
}
