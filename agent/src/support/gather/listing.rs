//! What `kubectl get` would print: tables, YAML and Events.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::{Gather, describe};
use crate::{
    archive::omit::{self, Owner},
    checks::nvidia::operator::is_component_name,
    support::{
        call::Call,
        columns,
        events::{self, Event, InvolvedObject},
        objects::{Ignored, Object, Pod},
        pager::ListMeta,
    },
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Width {
    Normal,
    WithNamespace,
    Wide,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServerTable {
    metadata: ListMeta,
    column_definitions: Vec<ColumnDefinition>,
    rows: Option<Vec<TableRow>>,
}

#[derive(Deserialize)]
struct ColumnDefinition {
    name: String,
    priority: u32,
}

#[derive(Deserialize)]
struct TableRow {
    cells: Vec<Value>,
    object: Object<Ignored, Ignored>,
}

#[derive(Default)]
pub(super) struct EventsByObject(BTreeMap<InvolvedObject, Vec<Event>>);

impl EventsByObject {
    pub(super) fn of(&self, kind: &str, namespace: &str, name: &str) -> &[Event] {
        let [kind, namespace, name] = [kind, namespace, name].map(str::to_owned);
        self.0.get(&InvolvedObject { kind, namespace, name }).map_or(&[], Vec::as_slice)
    }
}

/// Wraps YAML sequence items in a `List`.
pub(super) fn yaml_list(items: &str) -> String {
    format!("apiVersion: v1\nkind: List\nitems:{}\n{items}", if items.is_empty() { " []" } else { "" })
}

impl Gather<'_> {
    /// Leaves out what is not needed, and redacts the rest.
    pub(super) fn clean(&self, object: &mut Value, owner: Owner) {
        omit::object(object, owner);
        self.redactor.object(object);
    }

    pub(super) fn yaml(&self, mut object: Value) -> anyhow::Result<String> {
        self.clean(&mut object, Owner::Platform);
        Ok(serde_saphyr::to_string(&object)?)
    }

    /// Writes a table of the rows whose names `keep` accepts.
    pub(super) async fn save_table(&self, file: &str, call: Call, width: Width, keep: &dyn Fn(&str) -> bool) {
        let work = async || {
            let call = call.accept_table();
            let mut rows = Vec::new();
            let mut next = String::new();
            loop {
                let page: ServerTable = self.cluster.json(&call.page(&next)).await?;
                let line = |namespace: &str, cells: Vec<String>| -> Vec<String> {
                    let cells = cells.into_iter().zip(&page.column_definitions);
                    let shown = cells.filter(|(_, column)| column.priority == 0 || width == Width::Wide);
                    let first = (width == Width::WithNamespace).then(|| namespace.to_owned());
                    first.into_iter().chain(shown.map(|(cell, _)| cell)).collect()
                };
                if rows.is_empty() {
                    rows.push(line(
                        "NAMESPACE",
                        page.column_definitions.iter().map(|it| it.name.to_uppercase()).collect(),
                    ));
                }
                let kept = page.rows.iter().flatten().filter(|row| keep(&row.object.metadata.name));
                rows.extend(kept.map(|row| {
                    line(&row.object.metadata.namespace, row.cells.iter().map(describe::plain).collect())
                }));
                next = page.metadata.next;
                if next.is_empty() {
                    return self.save(file, columns::table("", &rows)).await;
                }
            }
        };
        self.tasks.run(file, work).await;
    }

    /// Writes `events.txt` and returns its Events: those of the Nodes, of the GPU Operator and of Plimsoll. Those of
    /// other pods in the same namespaces can quote a user's command.
    pub(super) async fn events(&self, operators: Option<&str>, agents: &[Pod]) -> EventsByObject {
        let namespaces: BTreeSet<&str> =
            agents.iter().map(|pod| pod.metadata.namespace.as_str()).chain(operators).collect();
        let list = async |namespace: Option<&str>| {
            let (what, fields) = match namespace {
                Some(namespace) => (format!("the Events in {namespace}"), "involvedObject.kind!=Node"),
                None => ("the Nodes' Events".to_owned(), "involvedObject.kind=Node"),
            };
            self.tasks.run(&what, async || Ok(self.cluster.events(namespace, fields).await?)).await
        };
        let lists = join_all(namespaces.into_iter().map(Some).chain([None]).map(list)).await;
        let mut all: Vec<Event> = lists.into_iter().flatten().flatten().collect();
        let owners = agents.iter().flat_map(|pod| &pod.metadata.owner_references);
        let installations: BTreeSet<&str> = owners.map(|owner| owner.name.as_str()).collect();
        let is_needed = |InvolvedObject { kind, namespace, name }: &InvolvedObject| {
            kind == "Node"
                || (Some(namespace.as_str()) == operators && (kind != "Pod" || is_component_name(name)))
                || installations.iter().any(|own| name.starts_with(own))
        };
        all.retain(|event| self.options.is_recent(event.time()) && is_needed(&event.involved_object));
        all.sort_by_key(Event::time);
        // Redact first, because the table joins the lines of each message.
        all.iter_mut().for_each(|event| event.message = self.redactor.text(&event.message));
        self.tasks.run("events.txt", async || self.save("events.txt", events::table("", &all)).await).await;
        let mut events = EventsByObject::default();
        all.into_iter()
            .for_each(|event| events.0.entry(event.involved_object.clone()).or_default().push(event));
        events
    }
}
