//! `index.html`: the nodes, the worst first, with what sets each apart from its like.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{Gather, node::Visit, outcome::Outcome};
use crate::{
    archive::html,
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

struct Row<'a> {
    visit: &'a Visit,
    node: &'a NodeView,
    /// Compared in order: a fault, being down, problems, warnings, oddities.
    rank: (bool, bool, usize, usize, usize),
    findings: Vec<String>,
}

impl<'a> Row<'a> {
    fn of(visit: &'a Visit, node: &'a NodeView, census: &Census<'a>) -> Self {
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
        let rank = (has_fault, !node.ready, problems.len(), warnings.len(), oddities.len());
        Self { visit, node, rank, findings: [problems, warnings, oddities].concat() }
    }
}

/// Paths are plain, so they need no encoding.
fn link(label: &str, path: &str) -> String {
    format!(r#"<a href="{}">{}</a>"#, html::escape(path), html::escape(label))
}

fn table(title: &str, header: &[&str], rows: &str) -> String {
    let header: String = header.iter().map(|name| format!("<th>{name}</th>")).collect();
    if rows.is_empty() {
        return String::new();
    }
    format!("<h2>{title}</h2>\n<div class=\"wide\"><table><tr>{header}</tr>\n{rows}</table></div>\n")
}

fn row(is_alarm: bool, cells: &[String]) -> String {
    let cells: String = cells.iter().map(|cell| format!("<td>{cell}</td>")).collect();
    format!("<tr{}>{cells}</tr>\n", if is_alarm { " class=\"alarm\"" } else { "" })
}

impl Gather<'_> {
    fn shown(&self, text: &str) -> String {
        html::escape(&printable_within(&self.redactor.text(text), MAX_TEXT_LENGTH))
    }

    pub(super) fn index(&self, visits: &[Visit], outcome: &Outcome) -> String {
        let mut nodes = self.fleet.nodes.clone();
        for visit in visits {
            // An agent that only observes has put no label on its Node.
            let gpus = nodes.get_mut(&visit.node.name).and_then(|node| node.gpus.as_mut());
            if let Some((gpus, told)) = gpus.zip(visit.told.borrow().as_ref()) {
                gpus.driver_version = told.driver.clone().or(gpus.driver_version.take());
            }
        }
        let census = Census::of(nodes.values());
        let rows =
            visits.iter().filter_map(|visit| Some(Row::of(visit, nodes.get(&visit.node.name)?, &census)));
        let mut rows: Vec<Row<'_>> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.rank));
        let of_node = |Row { visit, node, findings, .. }: &Row<'_>| {
            let [driver, kernel, count] = TRAITS.map(|(_, of)| of(node).unwrap_or_default());
            let gpus = format!("{count} {}", product(node).unwrap_or_default());
            let mut cells =
                [&node.name, &node.status, &gpus, &driver, &kernel].map(|text| self.shown(text)).to_vec();
            let mut links = visit.links.borrow().clone();
            links.sort_by_key(|(label, _)| label != "summary");
            cells.push(links.iter().map(|(label, path)| link(label, path)).collect::<Vec<_>>().join("<br>"));
            cells.push(findings.iter().map(|finding| self.shown(finding)).collect::<Vec<_>>().join("\n"));
            row(visit.has_problem() || !node.ready, &cells)
        };
        let troubled = visits.iter().filter(|visit| visit.has_problem()).count();
        let headline = format!("{troubled} of {} with a problem", counted(visits.len(), "node"));
        let occasion = format!(
            "Gathered by Plimsoll {} at {:.0}, with {}",
            outcome.version,
            outcome.time,
            counted(outcome.gaps.len(), "gap")
        );
        let gaps = outcome.gaps.iter().map(|gap| row(false, &[self.shown(&gap.what), self.shown(&gap.why)]));
        let plain = outcome.not_redacted.iter().map(|path| row(true, &[link(path, path)]));
        let files = outcome
            .files
            .iter()
            .filter(|path| !path.contains('/'))
            .map(|path| row(false, &[link(path, path)]));
        [
            html::top(&headline, &occasion, troubled > 0),
            table(
                "Nodes",
                &["NODE", "STATUS", "GPUS", "DRIVER", "KERNEL", "FILES", "FINDINGS"],
                &rows.iter().map(of_node).collect::<String>(),
            ),
            table("Gaps", &["WHAT", "WHY"], &gaps.collect::<String>()),
            table("Not redacted", &["FILE"], &plain.collect::<String>()),
            table("The cluster", &["FILE"], &files.collect::<String>()),
            html::END.to_owned(),
        ]
        .concat()
    }
}
