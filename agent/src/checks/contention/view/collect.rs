//! The pressure and cgroup files of a report.

use crate::{
    checks::contention::read::{cgroup, pressure},
    model::{Named, Resource},
    view::{Collector, Halt, Lasts, Sink, Subject},
};

pub(super) fn all() -> Vec<Collector> {
    vec![
        Collector { lasts: Lasts::Moments, ..Collector::new("pressure", pressure, 1) },
        Collector::new("cgroups", cgroups, 16),
    ]
}

fn pressure(subject: &Subject, sink: &mut Sink) -> Result<(), Halt> {
    Resource::ALL.iter().try_for_each(|&resource| sink.copy(&subject.host, &pressure::path(resource)))
}

fn cgroups(subject: &Subject, sink: &mut Sink) -> Result<(), Halt> {
    let groups = cgroup::raw(&subject.host, subject.pods()).map_err(Halt::Failed)?;
    let mut groups = groups.ok_or_else(|| Halt::Absent("there is no cgroup v2 hierarchy".to_owned()))?;
    groups.try_for_each(|group| {
        let (name, text) = group.map_err(Halt::Failed)?;
        sink.text(&format!("cgroups/{name}.txt"), text)
    })
}
