//! Events, as the commands read and show them.

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    Cluster,
    call::{ApiError, Call},
    columns,
    objects::Metadata,
};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Event {
    pub(super) metadata: Metadata,
    pub(super) involved_object: InvolvedObject,
    #[serde(rename = "type")]
    severity: String,
    pub(super) reason: String,
    pub(super) message: String,
    count: Option<u32>,
    series: Option<EventSeries>,
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
}

#[derive(Clone, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
#[serde(default)]
pub(super) struct InvolvedObject {
    pub(super) kind: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

/// How the events.k8s.io API counts repeats.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EventSeries {
    count: u32,
    last_observed_time: Option<Timestamp>,
}

impl Event {
    pub(super) fn time(&self) -> Option<Timestamp> {
        self.series
            .as_ref()
            .and_then(|series| series.last_observed_time)
            .or(self.last_timestamp)
            .or(self.event_time)
    }
}

impl Cluster {
    /// Lists the Events that the field selector matches, oldest first.
    pub(super) async fn events(&self, namespace: Option<&str>, fields: &str) -> Result<Vec<Event>, ApiError> {
        let mut events: Vec<Event> =
            self.list(Call::list("api/v1", namespace, "events").with("fieldSelector", fields)).await?;
        events.sort_by_key(Event::time);
        Ok(events)
    }
}

pub(super) fn table<'a>(indent: &str, events: impl IntoIterator<Item = &'a Event>) -> String {
    let row = |event: &Event| {
        let InvolvedObject { kind, name, .. } = &event.involved_object;
        let count = event.series.as_ref().map(|series| series.count).or(event.count).unwrap_or(1);
        let time = event.time().map(|time| format!("{time:.0}")).unwrap_or_default();
        let object = format!("{}/{name}", kind.to_lowercase());
        vec![
            time,
            event.severity.clone(),
            event.reason.clone(),
            object,
            count.to_string(),
            event.message.clone(),
        ]
    };
    let header = columns::header("LAST SEEN,TYPE,REASON,OBJECT,COUNT,MESSAGE");
    columns::table(indent, &[header].into_iter().chain(events.into_iter().map(row)).collect::<Vec<_>>())
}
