//! Tells when a pass over a sound Node would find nothing to write. The status changes every second, mostly in its figures.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::labels;
use crate::{
    checks,
    config::Settings,
    model::{CUSTOM_CONDITIONS, CUSTOM_EVENTS, NODE, Status},
};

/// For what only time brings, such as a heartbeat.
const PASS_AT_LEAST_EVERY: Duration = Duration::from_secs(10);

type Labels = BTreeMap<String, String>;

pub(super) struct IdlePasses {
    /// The sources that labels are made from.
    label_sources: Vec<&'static str>,
    last: Option<(Instant, Arc<Status>, Arc<Settings>)>,
}

/// Whether the Node has nothing of the agent's but its labels and conditions, and those are written.
fn is_sound(status: &Status) -> bool {
    !status.has_problem()
        && status.findings.is_empty()
        && status.sections.items(CUSTOM_CONDITIONS).is_empty()
        && status.sections.items(CUSTOM_EVENTS).is_empty()
        && status.sources.get(NODE).data().is_some()
        && status
            .taints
            .as_ref()
            .is_some_and(|it| it.slot.is_none() && it.set.is_empty() && it.devices.is_empty())
}

impl IdlePasses {
    pub(super) fn new() -> Self {
        Self { label_sources: checks::label_sources(), last: None }
    }

    /// The next pass is not idle, since the Node itself has changed.
    pub(super) fn reset(&mut self) {
        self.last = None;
    }

    /// If this returns false, the caller makes the pass. `labels` are the Node's.
    pub(super) fn can_skip(
        &mut self,
        status: Arc<Status>,
        settings: &Arc<Settings>,
        labels: &Labels,
    ) -> bool {
        let is_idle = self.last.as_ref().is_some_and(|(at, before, settings_before)| {
            let [then, now] = [before, &status].map(|it| it.verdicts.iter().map(|it| (it.state, &it.reason)));
            at.elapsed() < PASS_AT_LEAST_EVERY
                && Arc::ptr_eq(settings, settings_before)
                && is_sound(before)
                && is_sound(&status)
                && then.eq(now)
                && before.captures == status.captures
                && self.has_same_labels(before, &status, labels)
        });
        if !is_idle {
            self.last = Some((Instant::now(), status, settings.clone()));
        }
        is_idle
    }

    fn has_same_labels(&self, before: &Status, now: &Status, current: &Labels) -> bool {
        let wanted = |status: &Status| labels::of_devices(current, &status.sources).wanted;
        self.label_sources.iter().all(|source| before.sources.has_same_reading(&now.sources, source))
            || wanted(before) == wanted(now)
    }
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn only_a_pass_after_nothing_but_new_figures_is_skipped() {
    use crate::{
        checks::{contention::LOAD, simulator::Simulator},
        engine::Event,
        model::{Mode, NodeLink, PCI, Reading, Taints},
    };
    let (mut agent, mut passes, settings) = (Simulator::start(&[]), IdlePasses::new(), Arc::default());
    let taints = Taints { slot: None, set: Vec::new(), devices: Vec::new(), repair: None };
    agent.apply(Event::NodeLink(Reading::up(NodeLink { mode: Mode::Taints }), Some(taints)));
    agent.read_kernel_log();
    let mut skips_after = |change: fn(&mut Simulator)| {
        agent.advance(1);
        change(&mut agent);
        passes.can_skip(Arc::new(agent.status().clone()), &settings, &Labels::new())
    };
    assert!(!skips_after(|_| {}));
    assert!(skips_after(|agent| agent.read(LOAD, Reading::failed("no file"))));
    assert!(!skips_after(|agent| agent.read(PCI, Reading::up(Vec::new()))));
    assert!(skips_after(|agent| agent.read(PCI, Reading::up(Vec::new()))));
    tokio::time::sleep(PASS_AT_LEAST_EVERY).await;
    assert!(!skips_after(|_| {}));
    assert!(!skips_after(|agent| agent.log("NVRM: Xid (PCI:0000:1a:00): 79, x")));
    assert!(!skips_after(|_| {}));
}

#[test]
fn a_new_reading_counts_only_if_it_changes_a_label() {
    use crate::{
        checks::simulator::Simulator,
        model::{PCI, Reading, keys::LabelKey},
    };
    let label = |(LabelKey::Exact(key) | LabelKey::WithId(key))| (key.to_owned(), "1".to_owned());
    let labels: Labels = checks::label_keys().map(label).collect();
    for (bus, is_same) in [(Reading::failed("no file"), true), (Reading::up(Vec::new()), false)] {
        let mut agent = Simulator::start(&[]);
        let before = agent.status().clone();
        agent.advance(1);
        agent.read(PCI, bus);
        assert_eq!(IdlePasses::new().has_same_labels(&before, agent.status(), &labels), is_same);
    }
}
