//! The agent's slot in the budget for hard taints. A slot is a Lease that the chart made.
//!
//! A Node has a hard taint only while it holds a slot, even though any call may time out and land later:
//! - A slot is `Held` only at a version that this process wrote. A late release is guarded by an older one.
//! - It is released only after a guarded write has left the Node without a hard taint. A late taint is
//!   guarded by a version before that write.
//! - Time frees no slot. Only the end of the holder's Node does, and its taints end with it.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::Node},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::ResourceExt;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{
    api::{CallError, NodeApi},
    conditions,
    plan::{Grant, Subresource},
    retry::{Backoff, jittered},
    taints,
};
use crate::{
    checks,
    model::text::{is_object_name, printable},
};

/// Every node of a fleet may be searching at once.
const SEARCHING: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));
/// Only holders look this often, to notice that the budget has shrunk.
const HOLDING: Duration = Duration::from_secs(15);
/// While a slot may be held that should not be, or the other way round.
const MAX_IN_DOUBT: Duration = Duration::from_secs(30);
/// The API server gives up on a request within a minute.
const LANDS_WITHIN: Duration = Duration::from_secs(65);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(240);
const MAX_HOLDERS_ASKED: usize = 5;

pub(super) struct Slot {
    /// The Node that all this is about, as `name/uid`.
    identity: String,
    grant: Grant,
    /// The Lease as this process wrote it, unless it has since tried to release it.
    written: Option<Lease>,
    is_needed: bool,
    /// `None` while there is nothing to find out.
    next_look: Option<Instant>,
    backoff: Backoff,
    /// Until when a claim that got no answer may still land.
    doubt_until: Option<Instant>,
    /// When each holder was last seen to exist.
    asked: BTreeMap<String, Instant>,
    has_warned: bool,
    failure: Option<String>,
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

/// The name and UID of the holder's Node. A holder in any other form is a person's, and keeps its slot.
fn holding_node(lease: &Lease) -> Option<(&str, &str)> {
    holder(lease).split_once('/').filter(|(name, _)| is_object_name(name))
}

impl Slot {
    pub(super) fn new(identity: String) -> Self {
        Self {
            identity,
            grant: Grant::Unsure,
            written: None,
            is_needed: false,
            next_look: Some(Instant::now()),
            backoff: SEARCHING,
            doubt_until: None,
            asked: BTreeMap::new(),
            has_warned: false,
            failure: None,
        }
    }

    /// A Node that has registered again is another Node, and has no part in the old one's slot.
    pub(super) fn follow(&mut self, node: &Node) {
        let identity = format!("{}/{}", node.name_any(), node.uid().unwrap_or_default());
        if identity != self.identity {
            *self = Self::new(identity);
            // An agent before this one may have been killed with a claim on its way.
            let has_problem = checks::specs().any(|check| conditions::raised(node, check).is_some());
            self.doubt_until = has_problem.then(|| Instant::now() + LANDS_WITHIN);
        }
    }

    /// For just before a hard taint is set: someone may have freed the slot since the last look.
    pub(super) fn check_soon(&mut self) {
        if self.grant == Grant::Held {
            self.next_look = Some(Instant::now());
        }
    }

    pub(super) fn grant(&self) -> Grant {
        self.grant
    }

    pub(super) fn name(&self) -> Option<String> {
        self.written.as_ref().filter(|_| self.grant == Grant::Held).map(Lease::name_any)
    }

    pub(super) fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Claims, checks or releases the slot, if that is due. It may be dropped at any point.
    /// `is_confirmed` says that a guarded write of ours has just changed the Node.
    pub(super) async fn tend(&mut self, api: &NodeApi, node: &mut Node, is_needed: bool, is_confirmed: bool) {
        if is_needed != self.is_needed {
            (self.is_needed, self.backoff, self.has_warned) = (is_needed, SEARCHING, false);
            let is_settled = !is_needed && self.grant == Grant::Lacking && self.doubt_until.is_none();
            (self.next_look, self.failure) = ((!is_settled).then(Instant::now), None);
            self.asked.clear();
        }
        if self.next_look.is_none_or(|due| Instant::now() < due) {
            return;
        }
        if self.grant == Grant::Held {
            self.grant = Grant::Unsure;
        }
        // Taken first: a list that began before then may have missed the claim.
        let is_doubt_over = self.doubt_until.is_none_or(|until| Instant::now() > until);
        let was_in_doubt = self.doubt_until;
        let outcome = if is_needed {
            self.keep_or_claim(api).await
        } else {
            self.let_go(api, node, is_confirmed).await
        };
        if outcome.is_ok() && is_doubt_over && self.doubt_until == was_in_doubt {
            self.doubt_until = None;
        }
        self.next_look = if self.grant == Grant::Held {
            self.backoff = SEARCHING;
            Some(Instant::now() + jittered(HOLDING))
        } else if is_needed && self.grant == Grant::Lacking {
            Some(Instant::now() + self.backoff.pause())
        } else if is_needed || outcome.is_err() || self.doubt_until.is_some() {
            Some(Instant::now() + self.backoff.pause().min(jittered(MAX_IN_DOUBT)))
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
        self.grant = if own.is_empty() { Grant::Lacking } else { Grant::Unsure };
        if let Some(lost) = self.written.take_if(|_| own.is_empty()) {
            warn!("lost the slot {}, which was removed or changed", lost.name_any());
        }
        Ok((own, others))
    }

    async fn keep_or_claim(&mut self, api: &NodeApi) -> Result<(), CallError> {
        if let Some(written) = self.written.as_ref().filter(|_| self.doubt_until.is_none())
            && api.slot(&written.name_any()).await?.as_ref() == Some(written)
        {
            self.grant = Grant::Held;
            return Ok(());
        }
        let (mut own, others) = self.list(api).await?;
        let Some(kept) = own.pop() else { return self.search(api, others).await };
        if self.written.as_ref() == Some(&kept) {
            self.grant = Grant::Held;
        } else {
            self.claim(api, kept).await?;
        }
        // A claim that landed late can leave the Node with two.
        for spare in own {
            self.doubt_until = self.doubt_until.or(Some(Instant::now()));
            release(api, spare).await?;
        }
        Ok(())
    }

    async fn search(&mut self, api: &NodeApi, mut slots: Vec<Lease>) -> Result<(), CallError> {
        fastrand::shuffle(&mut slots);
        let free = match slots.iter().find(|lease| holder(lease).is_empty()) {
            None => self.abandoned(api, &slots).await?,
            free => free,
        };
        if let Some(free) = free {
            return self.claim(api, free.clone()).await;
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            let why = match slots.len() {
                0 => format!("there are no slots in the namespace {}", api.namespace),
                count => format!("all {count} slots are held"),
            };
            warn!("a hard taint is wanted and stays soft, since {why}; see the chart's taints.budget");
        }
        Ok(())
    }

    /// A slot whose holder's Node is gone. Looks that follow each other closely ask about only one holder each.
    async fn abandoned<'a>(
        &mut self,
        api: &NodeApi,
        slots: &'a [Lease],
    ) -> Result<Option<&'a Lease>, CallError> {
        self.asked.retain(|known, _| slots.iter().any(|lease| holder(lease) == known));
        let mut held: Vec<(Option<Instant>, &Lease)> = slots
            .iter()
            .filter(|lease| holding_node(lease).is_some())
            .map(|lease| (self.asked.get(holder(lease)).copied(), lease))
            .collect();
        held.sort_by_key(|&(asked, _)| asked);
        let due =
            held.iter().filter(|(asked, _)| asked.is_none_or(|at| at.elapsed() > ASK_AGAIN_AFTER)).count();
        for (_, lease) in held.into_iter().take(due.clamp(1, MAX_HOLDERS_ASKED)) {
            if is_abandoned(api, lease).await? {
                return Ok(Some(lease));
            }
            self.asked.insert(holder(lease).to_owned(), Instant::now());
        }
        Ok(None)
    }

    async fn claim(&mut self, api: &NodeApi, mut lease: Lease) -> Result<(), CallError> {
        let before = holder(&lease).to_owned();
        let spec = lease.spec.get_or_insert_default();
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        if before != self.identity {
            (spec.holder_identity, spec.acquire_time) =
                (Some(self.identity.clone()), spec.renew_time.clone());
        }
        let earlier_doubt = self.doubt_until.replace(Instant::now() + LANDS_WITHIN);
        let outcome = api.update_slot(&lease).await;
        if matches!(outcome, Ok(_) | Err(CallError::Conflict)) {
            self.doubt_until = earlier_doubt;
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
        (self.written, self.grant, self.has_warned) = (Some(written), Grant::Held, false);
        Ok(())
    }

    async fn let_go(&mut self, api: &NodeApi, node: &mut Node, is_confirmed: bool) -> Result<(), CallError> {
        self.written = None;
        let (own, others) = self.list(api).await?;
        if !own.is_empty() && !is_confirmed {
            confirm_untainted(api, node).await?;
        }
        for lease in own {
            release(api, lease).await?;
        }
        self.grant = Grant::Lacking;
        // Left by an earlier Node of this name.
        for lease in others {
            if holding_node(&lease).is_some_and(|(name, _)| name == api.name)
                && is_abandoned(api, &lease).await?
            {
                release(api, lease).await?;
            }
        }
        Ok(())
    }
}

async fn is_abandoned(api: &NodeApi, lease: &Lease) -> Result<bool, CallError> {
    let Some((name, uid)) = holding_node(lease) else { return Ok(false) };
    Ok(api.uid_of(name).await?.as_deref() != Some(uid))
}

/// A patch that changes nothing keeps the Node's version, and so stops no taint that is still on its way.
/// But none can be unless that version has one of our conditions, and then there is a heartbeat to change.
async fn confirm_untainted(api: &NodeApi, node: &mut Node) -> Result<(), CallError> {
    let before = node.resource_version();
    match api.patch(Subresource::Status, &conditions::heartbeat(node, Timestamp::now())).await {
        Ok(patched) => *node = patched,
        Err(CallError::Conflict) => {
            api.refresh(node).await?;
            return Err(CallError::Conflict);
        }
        Err(error) => return Err(error),
    }
    let is_fenced = node.resource_version() != before || conditions::ours(node).next().is_none();
    if is_fenced && !taints::has_hard(node) { Ok(()) } else { Err(CallError::Conflict) }
}

async fn release(api: &NodeApi, mut lease: Lease) -> Result<(), CallError> {
    lease.spec = None;
    api.update_slot(&lease).await?;
    info!("released the slot {}", lease.name_any());
    Ok(())
}
