//! `index.html`: the nodes, the worst first, with what sets each apart from its like.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use askama::Template;

use super::{Gather, node::Visit, outcome::Outcome, tasks::Gap};
use crate::{
    archive::html::Header,
    model::{
        State, is_fault_check,
        text::{counted, printable_within},
    },
    support::nodes::NodeView,
};

const MAX_TEXT_LENGTH: usize = 2048;

type Trait = (&'static str, fn(&NodeView) -> Option<String>);
const TRAITS: [Trait; 3] = [
    ("driver", |node| node.gpus.as_ref()?.driver_version.clone()),
    ("kernel", |node| Some(node.kernel.clone()).filter(|kernel| !kernel.is_empty())),
    ("GPU count", |node| Some(node.gpus.as_ref()?.count?.to_string())),
];

/// How many GPU nodes have each value of a trait: by their product, and under `None` all together.
#[derive(Default)]
struct Census<'a>(BTreeMap<(Option<&'a str>, &'static str), BTreeMap<String, usize>>);

fn product(node: &NodeView) -> Option<&str> {
    node.gpus.as_ref()?.product.as_deref()
}

impl<'a> Census<'a> {
    fn of(nodes: impl Iterator<Item = &'a NodeView>) -> Self {
        let mut census = Self::default();
        for node in nodes.filter(|node| node.gpus.is_some()) {
            for group in product(node).map(Some).into_iter().chain([None]) {
                for (name, value) in TRAITS.iter().filter_map(|(name, of)| Some((*name, of(node)?))) {
                    *census.0.entry((group, name)).or_default().entry(value).or_default() += 1;
                }
            }
        }
        census
    }

    /// Where no value is the most common, each is pointed out.
    fn oddities(&self, node: &'a NodeView) -> Vec<String> {
        let oddity = |(name, of): &Trait| {
            let (own, counts) = (of(node)?, self.0.get(&(product(node), *name))?);
            let (usual, &count) =
                counts.iter().filter(|(value, _)| **value != own).max_by_key(|(_, count)| **count)?;
            (count >= *counts.get(&own)?)
                .then(|| format!("its {name} is {own}, and is {usual} on {} like it", counted(count, "node")))
        };
        TRAITS.iter().filter(|_| node.gpus.is_some()).filter_map(oddity).collect()
    }
}

#[derive(Template)]
#[template(path = "index.html")]
struct IndexPage<'a> {
    header: Header<'a>,
    nodes: Vec<NodeRow>,
    /// Redacted when they were recorded.
    gaps: &'a [Gap],
    not_redacted: &'a BTreeSet<String>,
    cluster_files: Vec<&'a String>,
}

/// A row of the table of nodes, redacted.
struct NodeRow {
    /// Compared in order: a fault, NotReady, and the numbers of problems, warnings and differences.
    rank: (bool, bool, usize, usize, usize),
    is_alarm: bool,
    /// Name, status, GPUs, driver and kernel.
    cells: [String; 5],
    /// The label and the path of each of the node's files.
    links: Vec<(String, String)>,
    findings: Vec<String>,
}

impl Gather<'_> {
    fn shown(&self, text: &str) -> String {
        printable_within(&self.redactor.text(text), MAX_TEXT_LENGTH)
    }

    fn node_row<'a>(&self, visit: &Visit, node: &'a NodeView, census: &Census<'a>) -> NodeRow {
        let standing = || node.verdicts.iter().filter(|verdict| verdict.state == State::Problem);
        let (has_fault, problems, mut warnings) = match &*visit.told.borrow() {
            Some(told) => (told.has_fault, told.problems.clone(), told.warnings.clone()),
            None => (
                standing().any(|verdict| is_fault_check(verdict.check)),
                standing()
                    .map(|verdict| format!("{}, as last written: {}", verdict.check, verdict.message))
                    .collect(),
                vec!["there is no word from its agent".to_owned()],
            ),
        };
        warnings.extend(node.taints.iter().map(|taint| format!("it has the taint {taint}")));
        let oddities = census.oddities(node);
        let [driver, kernel, count] = TRAITS.map(|(_, of)| of(node).unwrap_or_default());
        let gpus = format!("{count} {}", product(node).unwrap_or_default());
        let mut links = visit.links.borrow().clone();
        links.sort_by_key(|(label, _)| label != "summary");
        NodeRow {
            rank: (has_fault, !node.ready, problems.len(), warnings.len(), oddities.len()),
            is_alarm: visit.has_problem() || !node.ready,
            cells: [&node.name, &node.status, &gpus, &driver, &kernel].map(|text| self.shown(text)),
            links,
            findings: [problems, warnings, oddities].iter().flatten().map(|text| self.shown(text)).collect(),
        }
    }

    pub(super) fn index(&self, visits: &[Visit], outcome: &Outcome) -> askama::Result<String> {
        let mut nodes = self.fleet.nodes.clone();
        for visit in visits {
            // An agent that only observes has put no label on its Node.
            let gpus = nodes.get_mut(&visit.node.name).and_then(|node| node.gpus.as_mut());
            if let Some((gpus, told)) = gpus.zip(visit.told.borrow().as_ref()) {
                gpus.driver_version = told.driver.clone().or(gpus.driver_version.take());
            }
        }
        let census = Census::of(nodes.values());
        let row = |visit: &Visit| Some(self.node_row(visit, nodes.get(&visit.node.name)?, &census));
        let mut rows: Vec<NodeRow> = visits.iter().filter_map(row).collect();
        rows.sort_by_key(|row| Reverse(row.rank));
        let with_problem = visits.iter().filter(|visit| visit.has_problem()).count();
        let title = format!("{with_problem} of {} with a problem", counted(visits.len(), "node"));
        let subtitle = format!(
            "Gathered by Plimsoll {} at {:.0}, with {}",
            outcome.version,
            outcome.time,
            counted(outcome.gaps.len(), "gap")
        );
        let page = IndexPage {
            header: Header { title: &title, subtitle: &subtitle, is_alarm: with_problem > 0 },
            nodes: rows,
            gaps: &outcome.gaps,
            not_redacted: &outcome.not_redacted,
            cluster_files: outcome.files.iter().filter(|path| !path.contains('/')).collect(),
        };
        page.render()
    }
}
