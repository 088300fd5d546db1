//! What a rule makes of one step.

use std::sync::Arc;

use super::step::GroupStep;
use crate::checks::contention::model::Owner;

/// Below this, node-wide figures settle the matter and the pods need not be read.
pub(super) const NEGLIGIBLE: f64 = 0.02;
/// More than are ever named, so that a ranking over many steps is still right.
const MAX_RANKED: usize = 8;

/// Groups with a score each, highest first.
pub(super) type Ranking = Vec<(Arc<Owner>, f64)>;

#[derive(Clone, Debug, Default)]
pub(super) struct Estimate {
    /// From 0 to 1: the share of time lost because the node has run short.
    pub(super) contention: f64,
    /// Node-wide pressure, whatever its cause.
    pub(super) pressure: f64,
    /// Whether there was no per-pod data to judge by.
    pub(super) is_weak: bool,
    /// Whether the figure is that of the system daemons.
    pub(super) is_of_daemons: bool,
    /// How much the node had left, as the end of a sentence: "with 2 of 2 CPUs busy".
    pub(super) circumstance: String,
    /// Those that use more than their share. Only CPU has shares.
    pub(super) beyond_share: Ranking,
    pub(super) users: Ranking,
    pub(super) victims: Ranking,
}

impl Estimate {
    /// Without its daemons a node stops working, however well the pods fare.
    pub(super) fn set_contention(&mut self, of_pods: f64, of_daemons: f64, shortage: f64) {
        self.contention = of_pods.max(of_daemons).clamp(0.0, 1.0) * shortage;
        self.is_of_daemons = of_daemons > of_pods && self.contention >= NEGLIGIBLE;
    }
}

pub(super) fn rank<'a>(scores: impl Iterator<Item = (GroupStep<'a>, f64)>) -> Ranking {
    let mut ranking: Ranking = scores
        .filter(|&(_, score)| score > 0.0)
        .map(|(group, score)| (group.after.owner.clone(), score))
        .collect();
    ranking.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    ranking.truncate(MAX_RANKED);
    ranking
}

/// The highest score among the system daemons.
pub(super) fn worst_for_daemons<'a>(scores: impl Iterator<Item = (GroupStep<'a>, f64)>) -> f64 {
    let daemons = scores.filter(|(group, _)| matches!(*group.after.owner, Owner::Daemons(_)));
    daemons.map(|(_, score)| score).fold(0.0, f64::max)
}

/// Time lost, in CPUs, as a share of all working time. One stalled task on an idle node is a share of one CPU.
pub(super) fn share_lost(lost: f64, busy_cpus: f64) -> f64 {
    lost / (lost + busy_cpus).max(1.0)
}
