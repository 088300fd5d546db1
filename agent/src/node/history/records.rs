//! Keeps the cluster's FaultRecords in step with the node's own, and fetches those of its parts from other nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::pods::HitPods;
use crate::{
    archive::Redactor,
    config::{self, Settings},
    engine::Event,
    model::{
        FaultRecord, Reading, Status, StoredRecords,
        keys::NODE_LABEL,
        record::label_value,
        text::{is_object_name, printable_within},
    },
    node::{api::NodeApi, error::CallError, retry::jittered},
    sources::Handle,
};

const PART_LABEL: &str = "plimsoll/part";
/// The date as a number, which a selector can compare.
const LAST_SEEN_LABEL: &str = "plimsoll/last-seen";
/// The admission policy lets any agent set this on an expired record, and then delete it.
const EXPIRED_LABEL: &str = "plimsoll/expired";

const MAX_IN_CLUSTER: i64 = 10_000;
const MAX_LISTED: &str = "500";
const MAX_PRUNED_AT_ONCE: &str = "4";
const MAX_TEXT_LENGTH: usize = 512;
const PRUNE_EVERY: Duration = Duration::from_secs(24 * 3600);
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_secs(3600);
const LOOK_FOR_KIND_EVERY: Duration = Duration::from_secs(600);
const NO_KIND: &str =
    "the cluster has no FaultRecords, so the history stays on the node; apply the chart's crds folder";

/// What there is to do, in this order.
pub(super) enum Task {
    ListOwn,
    ListOfParts(PartQuery),
    Delete(String),
    Write(Arc<FaultRecord>),
    Prune,
}

/// What other nodes' records were fetched for. They are fetched again when either set gains a member.
#[derive(Default)]
pub(super) struct PartQuery {
    part_ids: BTreeSet<String>,
    open_records: BTreeSet<String>,
}

pub(super) struct Records<'a> {
    api: &'a NodeApi,
    /// The node's own as the cluster has them, by name. `None` until they have been listed.
    stored: Option<BTreeMap<String, Arc<FaultRecord>>>,
    of_parts: Vec<Arc<FaultRecord>>,
    queried: PartQuery,
    /// The version of each record that has been dealt with.
    written: BTreeMap<String, Arc<FaultRecord>>,
    /// Set while the cluster does not have the kind.
    next_look: Option<Instant>,
    next_prune: Instant,
    /// Set while the cluster has no room for a new record.
    next_count: Option<Instant>,
    /// The record whose write failed last. The others go first.
    failed: Option<String>,
}

fn path(name: &str) -> String {
    format!("{}/{name}", FaultRecord::PATH)
}

fn day(time: Timestamp) -> String {
    time.strftime("%Y%m%d").to_string()
}

impl<'a> Records<'a> {
    pub(super) fn new(api: &'a NodeApi) -> Self {
        Self {
            api,
            stored: None,
            of_parts: Vec::new(),
            queried: PartQuery::default(),
            written: BTreeMap::new(),
            next_look: None,
            next_prune: Instant::now() + jittered(PRUNE_EVERY),
            next_count: None,
            failed: None,
        }
    }

    fn is_full(&self) -> bool {
        self.next_count.is_some_and(|due| Instant::now() < due)
    }

    pub(super) fn reading(&self) -> Reading<StoredRecords> {
        match &self.stored {
            Some(_) if self.is_full() => Reading::failed(format!(
                "the cluster has its limit of {MAX_IN_CLUSTER} FaultRecords, so no more are made; delete some"
            )),
            Some(stored) => Reading::up(StoredRecords { records: stored.len() }),
            None if self.next_look.is_some() => Reading::absent(NO_KIND),
            None => Reading::Pending,
        }
    }

    pub(super) fn next(&self, status: &Status, may_write: bool) -> Option<Task> {
        let Some(stored) = &self.stored else {
            return self.next_look.is_none_or(|due| Instant::now() >= due).then_some(Task::ListOwn);
        };
        let open = || status.records.iter().filter(|record| record.is_open());
        let ids = || {
            status.accelerators.iter().flatten().map(|id| &**id).chain(open().filter_map(|it| it.part_id()))
        };
        if ids().any(|id| !self.queried.part_ids.contains(id))
            || open().any(|it| !self.queried.open_records.contains(&it.name))
        {
            return Some(Task::ListOfParts(PartQuery {
                part_ids: ids().map(str::to_owned).collect(),
                open_records: open().map(|it| it.name.clone()).collect(),
            }));
        }
        let is_written =
            |it: &&Arc<FaultRecord>| self.written.get(&it.name).is_some_and(|known| Arc::ptr_eq(known, it));
        let unwritten = status
            .records
            .iter()
            .filter(|it| !is_written(it) && (!self.is_full() || stored.contains_key(&it.name)));
        let unwritten = unwritten.min_by_key(|it| (self.failed.as_ref() == Some(&it.name), !it.is_open()));
        let is_dropped = |record: &&Arc<FaultRecord>| {
            let of_check = || status.records.iter().filter(|it| it.check == record.check);
            record.is_expired(status.time)
                || (of_check().count() >= FaultRecord::MAX_COUNT
                    && of_check().all(|it| it.name != record.name))
        };
        // Room is made first.
        let dropped = stored.values().find(is_dropped).map(|record| Task::Delete(record.name.clone()));
        let prune = (Instant::now() >= self.next_prune).then_some(Task::Prune);
        dropped.or(unwritten.cloned().map(Task::Write)).or(prune).filter(|_| may_write)
    }

    pub(super) async fn run(
        &mut self,
        task: Task,
        pods: &mut HitPods,
        agent: &Handle,
    ) -> Result<(), CallError> {
        match task {
            Task::ListOwn => {
                let own = self.list(&format!("{NODE_LABEL}={}", label_value(&self.api.name))).await?;
                self.next_look = own.is_none().then(|| Instant::now() + jittered(LOOK_FOR_KIND_EVERY));
                let own = own.map(|own| own.into_iter().filter(|record| record.node == self.api.name));
                self.stored = own.map(|own| own.map(|record| (record.name.clone(), record)).collect());
                self.publish(agent).await;
            }
            Task::ListOfParts(query) => {
                if !query.part_ids.is_empty() {
                    let parts: Vec<String> = query.part_ids.iter().map(|id| label_value(id)).collect();
                    let selector = format!(
                        "{PART_LABEL} in ({}),{NODE_LABEL}!={}",
                        parts.join(","),
                        label_value(&self.api.name)
                    );
                    self.of_parts = self.list(&selector).await?.unwrap_or_default();
                    self.of_parts.retain(|record| record.node != self.api.name);
                    self.publish(agent).await;
                }
                self.queried = query;
            }
            Task::Write(record) => {
                self.failed = Some(record.name.clone());
                self.write(&record, pods, &agent.settings()).await?;
                self.failed = None;
                if !self.stored.as_ref().is_some_and(|stored| stored.contains_key(&record.name)) {
                    return Ok(());
                }
                let status = agent.status();
                self.written.retain(|name, _| status.records.iter().any(|it| it.name == *name));
                self.written.insert(record.name.clone(), record);
            }
            Task::Delete(name) => {
                self.api.delete(&path(&name)).await?;
                self.stored.iter_mut().for_each(|stored| _ = stored.remove(&name));
            }
            Task::Prune => {
                self.next_prune = Instant::now() + jittered(PRUNE_EVERY);
                self.prune().await?;
            }
        }
        Ok(())
    }

    /// `None` if the cluster does not have the kind. An object that is no record of a known form is left out.
    async fn list(&self, selector: &str) -> Result<Option<Vec<Arc<FaultRecord>>>, CallError> {
        let query = [("labelSelector", selector), ("limit", MAX_LISTED)];
        let parse = |object: &Value| {
            let record = FaultRecord::deserialize(object.get("spec")?).ok()?;
            (object.pointer("/metadata/name")? == &record.name && is_object_name(&record.name))
                .then(|| Arc::new(record))
        };
        let list = self.api.list::<Value>(FaultRecord::PATH, &query).await?;
        Ok(list.map(|list| list.items.iter().filter_map(parse).collect()))
    }

    async fn publish(&self, agent: &Handle) {
        let own = self.stored.iter().flat_map(BTreeMap::values);
        agent.send(Event::StoredRecords(own.chain(&self.of_parts).cloned().collect())).await;
    }

    async fn write(
        &mut self,
        ours: &Arc<FaultRecord>,
        pods: &mut HitPods,
        settings: &Settings,
    ) -> Result<(), CallError> {
        let before = self.stored.as_ref().and_then(|stored| stored.get(&ours.name));
        if before.is_some_and(|before| {
            before.last_seen == ours.last_seen
                && before.captures == ours.captures
                && before.ending == ours.ending
        }) {
            return Ok(());
        }
        if before.is_none() {
            self.prune().await?;
            if !self.has_room().await? {
                self.next_count = Some(Instant::now() + jittered(LOOK_FOR_ROOM_EVERY));
                return Ok(());
            }
        }
        let mut record = redacted(FaultRecord::clone(ours), settings).await?;
        for hit in &mut record.pods {
            let known = before
                .iter()
                .flat_map(|it| &it.pods)
                .find(|it| (&it.namespace, &it.pod) == (&hit.namespace, &hit.pod));
            hit.owner = match known.and_then(|it| it.owner.clone()) {
                None => pods.owner(self.api, hit, record.last_seen).await,
                owner => owner,
            };
        }
        let mut labels = BTreeMap::from([
            (NODE_LABEL, label_value(&record.node)),
            (LAST_SEEN_LABEL, day(record.last_seen)),
        ]);
        labels.extend(record.part_id().map(|id| (PART_LABEL, label_value(id))));
        let object = json!({
            "apiVersion": FaultRecord::API_VERSION,
            "kind": FaultRecord::KIND,
            "metadata": {"name": record.name, "labels": labels},
            "spec": record,
        });
        // Most are stored as they are, and need no second copy.
        let record = if record == **ours { ours.clone() } else { Arc::new(record) };
        match self.api.apply(&path(&record.name), &object).await? {
            Some(_) => _ = self.stored.get_or_insert_default().insert(record.name.clone(), record),
            // The kind has been deleted, with every record.
            None => *self = Self::new(self.api),
        }
        Ok(())
    }

    async fn has_room(&self) -> Result<bool, CallError> {
        let first = self.api.list::<Value>(FaultRecord::PATH, &[("limit", "1")]).await?;
        Ok(first
            .and_then(|list| list.metadata.remaining_item_count)
            .is_none_or(|rest| rest + 1 < MAX_IN_CLUSTER))
    }

    /// Deletes a few expired records of any node, since a Node that is gone has no agent to do that.
    async fn prune(&self) -> Result<(), CallError> {
        let Ok(limit) = Timestamp::now().checked_sub(FaultRecord::MAX_AGE) else { return Ok(()) };
        let selector = format!("{LAST_SEEN_LABEL}<{}", day(limit));
        let query = [("labelSelector", selector.as_str()), ("limit", MAX_PRUNED_AT_ONCE)];
        for mut object in
            self.api.list::<Value>(FaultRecord::PATH, &query).await?.into_iter().flat_map(|it| it.items)
        {
            let name =
                object.pointer("/metadata/name").and_then(Value::as_str).unwrap_or_default().to_owned();
            if let Some(Value::Object(labels)) = object.pointer_mut("/metadata/labels") {
                labels.insert(EXPIRED_LABEL.to_owned(), "true".into());
            }
            // Another agent may be at the same record, or this node's clock may be ahead.
            if self.api.replace(&path(&name), &object).await.is_ok() {
                let _ = self.api.delete(&path(&name)).await;
            }
        }
        Ok(())
    }
}

/// Records are redacted whatever the settings of reports say, since more people can read them. Compiling the rules takes
/// long enough to delay a taint, so it is done on another thread.
async fn redacted(mut record: FaultRecord, settings: &Settings) -> Result<FaultRecord, CallError> {
    let patterns = settings.reports.redaction.patterns.clone();
    let redact = move || {
        let users_own = patterns.as_deref().map(config::compile).transpose()?;
        let redactor = Redactor::new(users_own).map_err(|error| error.to_string())?;
        for text in record.kernel_log.iter_mut().chain(&mut record.causes) {
            *text = printable_within(&redactor.text(text), MAX_TEXT_LENGTH);
        }
        Ok(record)
    };
    let outcome = tokio::task::spawn_blocking(redact).await.map_err(|error| error.to_string());
    outcome.and_then(|redacted| redacted).map_err(CallError::Other)
}
