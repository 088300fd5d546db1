//! Rehearses a fault on one node, and watches it pass through the cluster.

mod alert;
mod hazards;

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub(crate) use self::alert::Service;
use super::{
    Cluster, Misuse,
    nodes::{self, NodeView},
    objects::{Node, format_taint},
};
use crate::{
    checks,
    model::{
        Drill, Named, Spec, State, Verdict, check_of_taint, is_fault_check, keys::DRILL_ANNOTATION,
        named_enum, text::digest,
    },
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// For the agent to take it all back.
const END_WITHIN: Duration = Duration::from_secs(60);

named_enum! {
    /// What is seen of a drill.
    Step {
        Condition = "condition",
        Taint = "taint",
        Event = "event",
        Capture = "capture",
        Alert = "alert",
        End = "end",
    }
}

impl Step {
    fn advice(self) -> &'static str {
        match self {
            Self::Condition => {
                "see plimsoll status; the agent must run this release, and its clock must be right"
            }
            Self::Taint => "the node's mode must be taints, and the check must have an effect",
            Self::Event => "see the agent's log",
            Self::Capture => "captures.enabled must be on, and the state directory must have room",
            Self::Alert => {
                "Prometheus must scrape the agents and have Plimsoll's rules, within the drill's length"
            }
            Self::End => "the Node still shows the drill; see plimsoll status",
        }
    }
}

pub(crate) struct DrillOptions {
    pub(crate) node: String,
    pub(crate) check: Option<&'static Spec>,
    pub(crate) length: Duration,
    pub(crate) skipped: Vec<Step>,
    pub(crate) prometheus: Option<Service>,
    /// Whether to go on though something may evict pods or repair the node.
    pub(crate) is_forced: bool,
}

struct Rehearsal<'a> {
    cluster: &'a Cluster,
    node: &'a str,
    check: &'static Spec,
    drill: Drill,
    prometheus: Vec<Service>,
    awaited: Vec<Step>,
    /// Why the last look at Prometheus failed.
    alert_error: Option<String>,
    started: Instant,
    say: &'a dyn Fn(&str),
}

/// Returns whether every step was seen.
pub(crate) async fn run(
    cluster: &Cluster,
    options: &DrillOptions,
    interrupted: &CancellationToken,
    say: &dyn Fn(&str),
) -> anyhow::Result<bool> {
    let name = options.node.as_str();
    let check = choose_check(&nodes::get(cluster, name).await?, options)?;
    if let Some(hazard) = hazards::find(cluster, check).await.filter(|_| !options.is_forced) {
        return Err(Misuse(format!("{hazard}; to hold the drill anyway, give --force")).into());
    }
    let awaited: Vec<Step> =
        Step::ALL.iter().copied().filter(|step| !options.skipped.contains(step)).collect();
    let mut prometheus = Vec::from_iter(options.prometheus.clone());
    if awaited.contains(&Step::Alert) && prometheus.is_empty() {
        prometheus = alert::find(cluster)
            .await
            .context("cannot look for Prometheus; give --prometheus or --skip alert")?;
        if prometheus.is_empty() {
            let why = "no Prometheus Operator runs a Prometheus here, so the alert cannot be seen";
            return Err(Misuse(format!("{why}; name yours with --prometheus, or give --skip alert")).into());
        }
    }
    let from = Timestamp::now();
    let id = format!("f-{}", digest(&format!("{name} {from}"), 4));
    let drill = Drill { id, check: check.id.to_owned(), from, until: from.checked_add(options.length)? };
    let mut rehearsal = Rehearsal {
        cluster,
        node: name,
        check,
        drill,
        prometheus,
        awaited,
        alert_error: None,
        started: Instant::now(),
        say,
    };
    let request = json!({DRILL_ANNOTATION: json!(rehearsal.drill).to_string()});
    nodes::annotate(cluster, name, |node| choose_check(node, options).map(|_| Some(request.clone()))).await?;
    say(&format!(
        "A drill of {} has begun on {name}. It ends by itself at {:.0}.",
        check.id, rehearsal.drill.until
    ));

    let cut_short = match interrupted.run_until_cancelled(rehearsal.watch(options.length)).await {
        Some(cut_short) => cut_short,
        None => Some("it was interrupted".to_owned()),
    };
    cut_short.iter().for_each(|why| say(&format!("The drill ends early: {why}.")));
    let is_ours = |node: &Node| {
        Drill::parse(&node.metadata.annotations.drill).is_some_and(|it| it.id == rehearsal.drill.id)
    };
    nodes::annotate(cluster, name, |node| Ok(is_ours(node).then(|| json!({DRILL_ANNOTATION: null})))).await?;
    rehearsal.await_end().await;
    for step in &rehearsal.awaited {
        let error = rehearsal.alert_error.as_deref().filter(|_| *step == Step::Alert);
        say(&format!("NOT SEEN  {:<9}  {}", step.name(), error.unwrap_or(step.advice())));
    }
    Ok(rehearsal.awaited.is_empty())
}

/// It refuses a node on which a drill could be taken for something real, or hide it.
fn choose_check(node: &Node, options: &DrillOptions) -> Result<&'static Spec, Misuse> {
    let (now, name) = (Timestamp::now(), &options.node);
    let view = NodeView::of(node, now);
    let refuse = |why: String| Err(Misuse(format!("{why}; see plimsoll nodes {name}")));
    if let Some(other) = Drill::parse(&node.metadata.annotations.drill).filter(|other| other.until > now) {
        return refuse(format!("{name} has a drill until {:.0}", other.until));
    }
    if view.verdicts.is_empty() || view.is_stale() {
        return refuse(format!("{name} has no agent that writes its conditions"));
    }
    if view.has_real_fault() {
        return refuse(format!("{name} has a real fault, so choose another node"));
    }
    let sound = view.verdicts.iter().filter(|it| is_fault_check(it.check) && it.state == State::Ok);
    let chosen = sound.filter(|it| options.check.is_none_or(|check| check.id == it.check));
    match chosen.min_by_key(|it| it.reason == Verdict::NO_DEVICE).and_then(|it| checks::spec(it.check)) {
        Some(check) => Ok(check),
        None => refuse(format!(
            "{} is not ok on {name}",
            options.check.map_or("every check of faults", |it| it.id)
        )),
    }
}

impl Rehearsal<'_> {
    fn seen(&mut self, step: Step, what: &str) {
        if self.awaited.contains(&step) {
            self.awaited.retain(|&other| other != step);
            (self.say)(&format!("{:>7}s  {:<9}  {what}", self.started.elapsed().as_secs(), step.name()));
        }
    }

    /// The check's taint, while it is the drill's.
    fn taint(&self, node: &Node) -> Option<String> {
        let mut ours =
            node.spec.taints.iter().filter(|taint| check_of_taint(&taint.key) == Some(self.check.id));
        ours.find(|taint| taint.value.as_deref() == Some(Drill::REASON)).map(format_taint)
    }

    /// The check's condition, while it is True: whether it is this drill's, and its reason.
    fn raised(&self, node: &Node) -> Option<(bool, String)> {
        let condition = node
            .status
            .conditions
            .iter()
            .find(|it| it.name == self.check.condition && it.status == "True")?;
        Some((condition.message.contains(&self.drill.id), condition.reason.clone()))
    }

    /// Returns why the drill is over, if that is before its time. A call that fails is made again at the next look.
    async fn watch(&mut self, length: Duration) -> Option<String> {
        let mut has_begun = false;
        while self.started.elapsed() + LOOK_EVERY < length {
            if let Ok(node) = nodes::get(self.cluster, self.node).await {
                match self.raised(&node) {
                    Some((true, _)) => {
                        has_begun = true;
                        self.seen(
                            Step::Condition,
                            &format!("{} is True, with the reason {}", self.check.condition, Drill::REASON),
                        );
                        self.taint(&node).into_iter().for_each(|taint| self.seen(Step::Taint, &taint));
                    }
                    Some((false, reason)) if reason != Drill::REASON => {
                        return Some(format!("{} has a real fault; see plimsoll nodes {0}", self.node));
                    }
                    _ if node.metadata.annotations.acknowledged.contains(&self.drill.id) => {
                        return Some("it was acknowledged".to_owned());
                    }
                    _ => {}
                }
            }
            if has_begun {
                self.look_for_event().await;
                self.look_for_alert().await;
            }
            sleep(LOOK_EVERY).await;
        }
        sleep(length.saturating_sub(self.started.elapsed())).await;
        None
    }

    async fn look_for_event(&mut self) {
        if !self.awaited.contains(&Step::Event) && !self.awaited.contains(&Step::Capture) {
            return;
        }
        let fields =
            format!("source=plimsoll,involvedObject.name={},reason={}", self.node, self.check.condition);
        let events = self.cluster.events(Some("default"), &fields).await.unwrap_or_default();
        if let Some(event) = events.iter().find(|event| event.message.contains(&self.drill.id)) {
            self.seen(Step::Event, &format!("Warning {}", event.reason));
            if let Some((_, how)) = event.message.split_once("A report is stored; ") {
                self.seen(Step::Capture, how);
            }
        }
    }

    async fn look_for_alert(&mut self) {
        for service in self.prometheus.clone() {
            if !self.awaited.contains(&Step::Alert) {
                return;
            }
            match alert::firing(self.cluster, &service, self.node, self.check).await {
                Ok(Some(alert)) => self.seen(Step::Alert, &format!("{alert} is firing in {service}")),
                Ok(None) => self.alert_error = None,
                Err(error) => self.alert_error = Some(format!("cannot ask {service}: {error}")),
            }
        }
    }

    async fn await_end(&mut self) {
        let deadline = Instant::now() + END_WITHIN;
        while self.awaited.contains(&Step::End) && Instant::now() < deadline {
            match nodes::get(self.cluster, self.node).await {
                Ok(node) if self.taint(&node).is_none() && !matches!(self.raised(&node), Some((true, _))) => {
                    self.seen(Step::End, "the Node shows no drill");
                }
                _ => sleep(LOOK_EVERY).await,
            }
        }
    }
}
