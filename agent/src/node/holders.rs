//! Who holds a slot, and whether that Node still exists.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::Instant;

use super::{api::NodeApi, error::CallError};
use crate::model::text::is_object_name;

const CHECK_AGAIN_AFTER: Duration = Duration::from_secs(240);
const MAX_CHECKS_IN_A_SEARCH: usize = 5;

/// The Lease's `holderIdentity`. It is empty for a free slot.
pub(super) fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

/// The name and UID of the holder's Node. A holder in any other form is a person's, and keeps its slot.
pub(super) fn holding_node(lease: &Lease) -> Option<(&str, &str)> {
    holder(lease).split_once('/').filter(|(name, _)| is_object_name(name))
}

/// Whether the holder is a Node that has been deleted, or has registered again.
pub(super) async fn is_abandoned(api: &NodeApi, lease: &Lease) -> Result<bool, CallError> {
    let Some((name, uid)) = holding_node(lease) else { return Ok(false) };
    Ok(api.uid_of(name).await?.as_deref() != Some(uid))
}

/// When each holder was last seen to exist.
#[derive(Default)]
pub(super) struct HolderChecks(BTreeMap<String, Instant>);

impl HolderChecks {
    /// A slot whose holder's Node is gone. It asks first about the holders that were checked longest ago, and
    /// about only one if all were checked lately, since a whole fleet may be searching.
    pub(super) async fn find_abandoned<'a>(
        &mut self,
        api: &NodeApi,
        slots: &'a [Lease],
    ) -> Result<Option<&'a Lease>, CallError> {
        self.0.retain(|known, _| slots.iter().any(|lease| holder(lease) == known));
        let mut held: Vec<(Option<Instant>, &Lease)> = slots
            .iter()
            .filter(|lease| holding_node(lease).is_some())
            .map(|lease| (self.0.get(holder(lease)).copied(), lease))
            .collect();
        held.sort_by_key(|&(checked, _)| checked);
        let due =
            held.iter().filter(|(checked, _)| checked.is_none_or(|at| at.elapsed() > CHECK_AGAIN_AFTER));
        let count = due.count().clamp(1, MAX_CHECKS_IN_A_SEARCH);
        for (_, lease) in held.into_iter().take(count) {
            if is_abandoned(api, lease).await? {
                return Ok(Some(lease));
            }
            self.0.insert(holder(lease).to_owned(), Instant::now());
        }
        Ok(None)
    }
}
