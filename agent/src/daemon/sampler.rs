//! Takes the samples that the rules judge: the node's files every time, and the pods' when needed.

use std::{sync::Arc, time::Duration};

use crate::{
    config::Settings,
    model::{Groups, Pod, Reading, Resource, RunQueue},
    source::{cgroup, host::HostPath, load, pressure, schedstat},
    verdict::Sample,
};

/// What is read only every `pods.interval`.
pub(super) struct Survey {
    pub(super) pods: Reading<Vec<Pod>>,
    pub(super) schedstat: Reading<Vec<RunQueue>>,
}

#[derive(Default)]
pub(super) struct Sampler {
    previous: Option<Arc<Groups>>,
    last_survey: Option<Arc<Groups>>,
    surveyed_at: Option<Duration>,
    kept: cgroup::KeptFiles,
}

impl Sampler {
    /// `wanted` is asked, once the node's files are read, which of the pods' it needs too.
    pub(super) fn take(
        &mut self,
        host: &HostPath,
        settings: &Settings,
        clock: &dyn Fn() -> Duration,
        wanted: impl FnOnce(&Sample) -> Vec<Resource>,
    ) -> (Sample, Option<Survey>) {
        let pressure = pressure::read(host);
        let mut sample = Sample { at: clock(), pressure, load: load::read(host), groups: None };
        let wanted = wanted(&sample);
        let is_survey =
            self.surveyed_at.is_none_or(|at| sample.at.saturating_sub(at) >= settings.pods.interval);
        if wanted.is_empty() {
            self.kept = cgroup::KeptFiles::default();
            if !is_survey {
                return (sample, None);
            }
        }
        let groups = cgroup::read(
            &cgroup::Request {
                host,
                log_dir: &settings.pods.log_dir,
                resources: &wanted,
                survey: is_survey.then_some(cgroup::Survey { last: self.last_survey.as_deref() }),
                previous: self.previous.as_deref(),
                clock,
            },
            &mut self.kept,
        );
        self.previous = groups.shared();
        let survey = is_survey.then(|| {
            (self.surveyed_at, self.last_survey) = (Some(sample.at), groups.shared());
            Survey { pods: groups.map(cgroup::pods), schedstat: schedstat::read(host) }
        });
        sample.groups = Some(groups);
        (sample, survey)
    }
}
