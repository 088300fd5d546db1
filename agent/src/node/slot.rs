//! The agent's slot in the budget for hard taints. A slot is a Lease that the chart made.
//!
//! A Node has a hard taint only while it holds a slot, even though any call may time out and land later:
//! - A slot is `Held` only at a version that this process wrote. A late release is guarded by an older one.
//! - It is released only after a guarded write has left the Node without a hard taint. A late taint is
//!   guarded by a version before that write.
//! - Time frees no slot. Only the end of the holder's Node does, and its taints end with it.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::Node},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::ResourceExt;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{
    api::NodeApi,
    conditions,
    error::CallError,
    holders::{HolderChecks, holder, holding_node, is_abandoned},
    plan::{Patch, SlotState},
    retry::{Backoff, jittered},
    taints,
};
use crate::{checks, model::text::printable};

/// The pauses between searches for a slot. They grow long, since every node of a fleet may be searching at once.
const SEARCH_BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));
/// How often a holder reads its slot, to notice that the budget has shrunk.
const HOLDER_POLL: Duration = Duration::from_secs(15);
/// The longest pause while a slot may be held that should not be, or the other way round.
const MAX_PAUSE_WHILE_UNKNOWN: Duration = Duration::from_secs(30);
/// How long a request can take to land. The API server gives up on one within a minute.
const LANDS_WITHIN: Duration = Duration::from_secs(65);

pub(super) struct Slot {
    /// The agent's Node, as `name/uid`.
    identity: String,
    state: SlotState,
    /// The Lease as this process wrote it, unless it has since tried to release it.
    written: Option<Lease>,
    is_needed: bool,
    /// When to read the slots again. `None` while there is nothing to find out.
    next_poll: Option<Instant>,
    backoff: Backoff,
    /// Until when a claim that got no answer may still land.
    claim_may_land_until: Option<Instant>,
    holder_checks: HolderChecks,
    /// Which of our conditions the next fence touches.
    fence_index: usize,
    /// Whether the log has said that no slot is free.
    has_warned: bool,
    failure: Option<String>,
}

impl Slot {
    pub(super) fn new(identity: String) -> Self {
        Self {
            identity,
            state: SlotState::Unknown,
            written: None,
            is_needed: false,
            next_poll: Some(Instant::now()),
            backoff: SEARCH_BACKOFF,
            claim_may_land_until: None,
            holder_checks: HolderChecks::default(),
            fence_index: 0,
            has_warned: false,
            failure: None,
        }
    }

    /// Starts afresh if the UID has changed. A Node that has registered again has no part in the old one's slot.
    pub(super) fn set_node(&mut self, node: &Node) {
        let identity = format!("{}/{}", node.name_any(), node.uid().unwrap_or_default());
        if identity != self.identity {
            *self = Self::new(identity);
            // An agent before this one may have been killed with a claim on its way.
            let has_problem = checks::specs().any(|check| conditions::raised(node, check).is_some());
            self.claim_may_land_until = has_problem.then(|| Instant::now() + LANDS_WITHIN);
        }
    }

    /// Has a held slot read again before a hard taint is set, since someone may have freed it.
    pub(super) fn poll_now(&mut self) {
        if self.state == SlotState::Held {
            self.next_poll = Some(Instant::now());
        }
    }

    pub(super) fn state(&self) -> SlotState {
        self.state
    }

    pub(super) fn name(&self) -> Option<String> {
        self.written.as_ref().filter(|_| self.state == SlotState::Held).map(Lease::name_any)
    }

    pub(super) fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Claims, checks or releases the slot, if that is due. It may be dropped at any point.
    /// `is_fenced` says that a guarded write of ours has just changed the Node.
    pub(super) async fn reconcile(
        &mut self,
        api: &NodeApi,
        node: &mut Node,
        is_needed: bool,
        is_fenced: bool,
        now: Timestamp,
    ) {
        if is_needed != self.is_needed {
            self.is_needed = is_needed;
            self.backoff = SEARCH_BACKOFF;
            self.has_warned = false;
            let is_settled =
                !is_needed && self.state == SlotState::NotHeld && self.claim_may_land_until.is_none();
            self.next_poll = if is_settled { None } else { Some(Instant::now()) };
            self.failure = None;
            self.holder_checks = HolderChecks::default();
        }
        if self.next_poll.is_none_or(|due| Instant::now() < due) {
            return;
        }
        if self.state == SlotState::Held {
            self.state = SlotState::Unknown;
        }
        // Decided before the calls, since a list that began while a claim could land may have missed it.
        let is_claim_over = self.claim_may_land_until.is_none_or(|until| Instant::now() > until);
        let earlier_claim = self.claim_may_land_until;
        let outcome = if is_needed {
            self.keep_or_claim(api, now).await
        } else {
            self.release_all(api, node, is_fenced, now).await
        };
        if outcome.is_ok() && is_claim_over && self.claim_may_land_until == earlier_claim {
            self.claim_may_land_until = None;
        }
        self.next_poll = if self.state == SlotState::Held {
            self.backoff = SEARCH_BACKOFF;
            Some(Instant::now() + jittered(HOLDER_POLL))
        } else if is_needed && self.state == SlotState::NotHeld {
            Some(Instant::now() + self.backoff.pause())
        } else if is_needed || outcome.is_err() || self.claim_may_land_until.is_some() {
            Some(Instant::now() + self.backoff.pause().min(jittered(MAX_PAUSE_WHILE_UNKNOWN)))
        } else {
            None
        };
        self.failure = match outcome {
            // Losing a race is how the budget works.
            Ok(()) | Err(CallError::Conflict) => None,
            Err(error) => Some(format!("cannot use the slots for hard taints in {}: {error}", api.namespace)),
        };
    }

    /// The slots that this Node holds, and the others.
    async fn list(&mut self, api: &NodeApi) -> Result<(Vec<Lease>, Vec<Lease>), CallError> {
        let (own, others): (Vec<Lease>, _) =
            api.slots().await?.into_iter().partition(|lease| holder(lease) == self.identity);
        self.state = if own.is_empty() { SlotState::NotHeld } else { SlotState::Unknown };
        if let Some(lost) = self.written.take_if(|_| own.is_empty()) {
            warn!("lost the slot {}, which was removed or changed", lost.name_any());
        }
        Ok((own, others))
    }

    async fn keep_or_claim(&mut self, api: &NodeApi, now: Timestamp) -> Result<(), CallError> {
        if let Some(written) = self.written.as_ref().filter(|_| self.claim_may_land_until.is_none())
            && api.slot(&written.name_any()).await?.as_ref() == Some(written)
        {
            self.state = SlotState::Held;
            return Ok(());
        }
        let (mut own, others) = self.list(api).await?;
        let Some(kept) = own.pop() else { return self.search(api, others, now).await };
        if self.written.as_ref() == Some(&kept) {
            self.state = SlotState::Held;
        } else {
            self.claim(api, kept, now).await?;
        }
        // A claim that landed late can leave the Node with two.
        for spare in own {
            self.claim_may_land_until = self.claim_may_land_until.or(Some(Instant::now()));
            release(api, spare).await?;
        }
        Ok(())
    }

    async fn search(
        &mut self,
        api: &NodeApi,
        mut slots: Vec<Lease>,
        now: Timestamp,
    ) -> Result<(), CallError> {
        fastrand::shuffle(&mut slots);
        let free = match slots.iter().find(|lease| holder(lease).is_empty()) {
            None => self.holder_checks.find_abandoned(api, &slots).await?,
            free => free,
        };
        if let Some(free) = free {
            return self.claim(api, free.clone(), now).await;
        }
        if !self.has_warned {
            self.has_warned = true;
            let why = match slots.len() {
                0 => format!("there are no slots in the namespace {}", api.namespace),
                count => format!("all {count} slots are held"),
            };
            warn!("a hard taint is wanted and stays soft, since {why}; see the chart's taints.budget");
        }
        Ok(())
    }

    /// Writes the Lease with this Node as its holder.
    async fn claim(&mut self, api: &NodeApi, mut lease: Lease, now: Timestamp) -> Result<(), CallError> {
        let before = holder(&lease).to_owned();
        let spec = lease.spec.get_or_insert_default();
        spec.renew_time = Some(MicroTime(now));
        if before != self.identity {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(MicroTime(now));
        }
        let earlier_claim = self.claim_may_land_until.replace(Instant::now() + LANDS_WITHIN);
        let outcome = api.update_slot(&lease).await;
        if matches!(outcome, Ok(_) | Err(CallError::Conflict)) {
            self.claim_may_land_until = earlier_claim;
        }
        let written = outcome?;
        if holder(&written) != self.identity {
            return Err(CallError::undone());
        }
        match before.as_str() {
            "" => info!("claimed the slot {}", lease.name_any()),
            own if own == self.identity => info!("still holds the slot {}", lease.name_any()),
            gone => info!("took over the slot {} from {}, which is gone", lease.name_any(), printable(gone)),
        }
        self.written = Some(written);
        self.state = SlotState::Held;
        self.has_warned = false;
        Ok(())
    }

    /// Releases the slots of this Node, and those of an earlier Node of its name.
    async fn release_all(
        &mut self,
        api: &NodeApi,
        node: &mut Node,
        is_fenced: bool,
        now: Timestamp,
    ) -> Result<(), CallError> {
        self.written = None;
        let (own, others) = self.list(api).await?;
        if !own.is_empty() && !is_fenced {
            self.fence(api, node, now).await?;
        }
        for lease in own {
            release(api, lease).await?;
        }
        self.state = SlotState::NotHeld;
        for lease in others {
            if holding_node(&lease).is_some_and(|(name, _)| name == api.name)
                && is_abandoned(api, &lease).await?
            {
                release(api, lease).await?;
            }
        }
        Ok(())
    }

    /// Bumps the Node's resourceVersion, so that a taint patch still in flight fails with 409.
    ///
    /// A patch that changes nothing would not, so this touches a heartbeat. If the Node has none of our conditions,
    /// no hard taint was planned from this version, and it is enough that the version is still the latest.
    /// It touches one condition, and after a failure the next, since a policy may refuse some of them.
    async fn fence(&mut self, api: &NodeApi, node: &mut Node, now: Timestamp) -> Result<(), CallError> {
        let index = self.fence_index.checked_rem(conditions::ours(node).count()).unwrap_or(0);
        self.fence_index = index + 1;
        let heartbeat = conditions::ours(node).nth(index).map(|it| conditions::heartbeat(it, now));
        let before = node.resource_version();
        match api.patch(&Patch::new(node, &heartbeat)).await {
            Ok(patched) => *node = patched,
            Err(CallError::Conflict) => {
                api.refresh(node).await?;
                return Err(CallError::Conflict);
            }
            Err(error) => return Err(error),
        }
        let is_fenced = node.resource_version() != before || heartbeat.is_none();
        if is_fenced && !taints::has_hard(node) {
            self.fence_index = index;
            return Ok(());
        }
        Err(CallError::Conflict)
    }
}

async fn release(api: &NodeApi, mut lease: Lease) -> Result<(), CallError> {
    lease.spec = None;
    api.update_slot(&lease).await?;
    info!("released the slot {}", lease.name_any());
    Ok(())
}
