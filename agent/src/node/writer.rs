//! Writes to the Node where it differs from the status, in an order that is safe to stop at any point.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{
    api::{CallError, NodeApi},
    conditions,
    events::Events,
    labels,
    plan::{self, Change, Goal, Notice, Subresource},
    retry::{RateLimiter, Retry},
    slot::Slot,
    taints,
};
use crate::{
    checks,
    engine::Event,
    model::{Effect, Mode, NodeLink, Reading, Spec, Status, Taints},
    sources::Handle,
};

const TRIES_ON_CONFLICT: usize = 5;
const MAX_QUEUE_LENGTH: usize = 16;
const WRITE_EVERY: Duration = Duration::from_secs(10);
/// Faster than the agent can set taints, so that only another writer's can use it up.
const LIFT_EVERY: Duration = Duration::from_secs(1);
const MIN_HEARTBEAT: Duration = Duration::from_secs(300);

type Planner = fn(&Node, &Goal<'_>) -> Option<Change>;

/// One kind of write. Each has its own retries, so that one that is refused delays no other.
struct Lane {
    what: &'static str,
    plan: Planner,
    retry: Retry,
    limiter: RateLimiter,
}

pub(super) struct Writer<'a> {
    lifting: Lane,
    conditions: Lane,
    setting: Lane,
    labels: Lane,
    patcher: Patcher<'a>,
    slot: Slot,
    /// Apart from the checks' Events, so that jobs' own faults cannot use up what a real one needs.
    warnings: Events,
    /// The ids of the findings that those have told of.
    warned_of: Vec<String>,
    mode_complaint: Option<String>,
}

/// Sends the lanes' patches, and keeps what follows from them.
struct Patcher<'a> {
    api: &'a NodeApi,
    /// From patches that are not known to have landed, though they may have.
    unconfirmed: VecDeque<Notice>,
    events: Events,
    /// The last few resourceVersions that our own patches replaced.
    overwritten: VecDeque<Option<String>>,
    /// Whether a patch has changed the Node in this pass.
    has_changed_node: bool,
    heartbeat: Duration,
    conditions_written: Option<Instant>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(api: &'a NodeApi) -> Self {
        let lane = |what: &'static str, plan: Planner| Lane {
            what,
            plan,
            retry: Retry::default(),
            limiter: RateLimiter::new(WRITE_EVERY),
        };
        Self {
            lifting: Lane { limiter: RateLimiter::new(LIFT_EVERY), ..lane("taints", taints::plan_lifting) },
            conditions: lane("conditions", conditions::plan),
            setting: lane("taints", taints::plan_setting),
            labels: lane("labels", labels::plan),
            patcher: Patcher {
                api,
                unconfirmed: VecDeque::new(),
                events: Events::new(),
                overwritten: VecDeque::new(),
                has_changed_node: false,
                heartbeat: next_heartbeat(),
                conditions_written: None,
            },
            slot: Slot::new(String::new()),
            warnings: Events::new(),
            warned_of: Vec::new(),
            mode_complaint: None,
        }
    }

    /// The watch echoes each of our patches, by when we may have made the next.
    pub(super) fn has_overwritten(&self, seen: &Node) -> bool {
        self.patcher.overwritten.contains(&seen.metadata.resource_version)
    }

    pub(super) async fn synchronise(&mut self, node: &mut Node, status: &Status, agent: &Handle) {
        let settings = agent.settings();
        self.slot.follow(node);
        self.patcher.has_changed_node = false;
        let is_rested =
            self.patcher.conditions_written.is_none_or(|at| at.elapsed() >= self.patcher.heartbeat);
        let heartbeat = is_rested.then_some(self.patcher.heartbeat);
        let goal =
            Goal { status, settings: &settings, grant: self.slot.grant(), heartbeat, now: Timestamp::now() };
        self.patcher.run(&mut self.lifting, node, &goal).await;

        // Lifting a taint waits for no other call, so the end of its problem cuts the rest short.
        let is_standing =
            |check: &&Spec| status.is_problem(check.id) && taints::present(node, check) != Effect::None;
        let standing: Vec<&Spec> = checks::specs().filter(is_standing).collect();
        let mut updates = agent.status.clone();
        tokio::select! {
            biased;
            _ = updates.wait_for(|status| standing.iter().any(|check| !status.is_problem(check.id))) => {}
            () = self.write_the_rest(node, goal) => {}
        }

        let (mode, complaint) = plan::mode(node, settings.mode);
        if complaint != self.mode_complaint {
            complaint.iter().for_each(|complaint| warn!("{complaint}"));
            self.mode_complaint = complaint;
        }
        let lanes = [&self.lifting, &self.conditions, &self.setting, &self.labels];
        let failure = lanes.into_iter().find_map(|lane| lane.retry.failure());
        let failure =
            failure.or(self.slot.failure()).or(self.patcher.events.failure()).or(self.warnings.failure());
        let link = failure.map_or_else(|| Reading::up(NodeLink { mode }), Reading::failed);
        let taints = Taints { slot: self.slot.name(), set: taints::describe(node, &goal) };
        agent.send(Event::NodeLink(link, Some(taints))).await;
    }

    /// The condition comes before the slot and the taint, so that a tainted Node says why.
    async fn write_the_rest(&mut self, node: &mut Node, goal: Goal<'_>) {
        let api = self.patcher.api;
        self.patcher.run(&mut self.conditions, node, &goal).await;

        self.slot.follow(node);
        if self.setting.retry.is_due() && taints::would_harden(node, &goal) {
            self.slot.check_soon();
        }
        let is_needed = taints::needs_slot(node, &goal);
        self.slot.tend(api, node, is_needed, self.patcher.has_changed_node).await;
        let goal = Goal { grant: self.slot.grant(), ..goal };
        self.patcher.run(&mut self.lifting, node, &goal).await;
        // The label that guards the slot comes before the taint that needs it. No other label delays a taint.
        if taints::would_harden(node, &goal) {
            self.patcher.run(&mut self.labels, node, &goal).await;
        }
        self.patcher.run(&mut self.setting, node, &goal).await;
        self.patcher.run(&mut self.labels, node, &goal).await;

        self.patcher.tell_of_what_landed(node);
        goal.status
            .captures
            .iter()
            .for_each(|capture| self.patcher.events.refer_to(node, capture, goal.status));
        self.tell_of_warnings(node, goal.status);
        for events in [&mut self.patcher.events, &mut self.warnings] {
            if goal.mode(node) == Mode::Observe {
                events.discard();
            }
            events.send(api).await;
        }
    }

    fn tell_of_warnings(&mut self, node: &Node, status: &Status) {
        for finding in status.warnings().filter(|finding| !self.warned_of.contains(&finding.id)) {
            let Some(check) = checks::spec(&finding.check) else { continue };
            let (reason, message) =
                (format!("{}{}", check.event_prefix(), finding.reason), finding.message.clone());
            self.warnings.add(node, Notice { check, is_warning: true, reason, message }, finding.since);
        }
        self.warned_of = status.warnings().map(|finding| finding.id.clone()).collect();
    }
}

impl Patcher<'_> {
    async fn run(&mut self, lane: &mut Lane, node: &mut Node, goal: &Goal<'_>) {
        let what = lane.what;
        if (lane.plan)(node, goal).is_none() {
            lane.retry.succeeded();
        } else if lane.retry.is_due() && lane.limiter.is_empty() {
            lane.retry.failed(format!(
                "the Node's {what} keep changing; is a second agent or a controller undoing them?"
            ));
        } else if lane.retry.is_due() {
            match self.write(node, lane.plan, goal).await {
                Ok(()) => {
                    lane.limiter.take_token();
                    lane.retry.succeeded();
                }
                Err(error) => _ = lane.retry.failed(format!("cannot write the Node's {what}: {error}")),
            }
        }
    }

    /// Planned afresh on every try, since the Node's mode label may be what changed.
    async fn write(&mut self, node: &mut Node, plan: Planner, goal: &Goal<'_>) -> Result<(), CallError> {
        for _ in 0..TRIES_ON_CONFLICT {
            self.tell_of_what_landed(node);
            let Some(change) = plan(node, goal) else { return Ok(()) };
            for notice in change.notices {
                self.unconfirmed.retain(|known| *known != notice);
                push_bounded(&mut self.unconfirmed, notice);
            }
            let patched = match self.api.patch(change.subresource, &change.patch).await {
                Err(CallError::Conflict) => {
                    self.api.refresh(node).await?;
                    continue;
                }
                outcome => outcome?,
            };
            if patched.resource_version() != node.resource_version() {
                push_bounded(&mut self.overwritten, node.resource_version());
                self.has_changed_node = true;
            }
            *node = patched;
            if plan(node, goal).is_some() {
                return Err(CallError::undone());
            }
            change.log.iter().for_each(|line| info!("{line}"));
            if change.subresource == Subresource::Status {
                self.tell_of_what_landed(node);
                self.unconfirmed.clear();
                (self.conditions_written, self.heartbeat) = (Some(Instant::now()), next_heartbeat());
            }
            return Ok(());
        }
        Err(CallError::Conflict)
    }

    fn tell_of_what_landed(&mut self, node: &Node) {
        let (landed, rest) = self.unconfirmed.drain(..).partition(|notice| conditions::shows(node, notice));
        self.unconfirmed = rest;
        landed.into_iter().for_each(|notice| self.events.add(node, notice, Timestamp::now()));
    }
}

fn next_heartbeat() -> Duration {
    MIN_HEARTBEAT.mul_f64(1.0 + fastrand::f64())
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() == MAX_QUEUE_LENGTH {
        queue.pop_front();
    }
    queue.push_back(item);
}
