//! Names pods from their log folders, `<namespace>_<pod>_<UID>`, so that the agent needs no right to read Pods.

use std::{collections::BTreeMap, path::Path};

use crate::{model::PodName, source::host::HostPath};

pub(super) struct Names<'a> {
    host: &'a HostPath,
    log_dir: &'a Path,
    /// By UID. Listed only once a name is needed: unlike the cgroups, this is on a disk that may be saturated.
    listing: Option<BTreeMap<String, PodName>>,
}

impl<'a> Names<'a> {
    pub(super) fn new(host: &'a HostPath, log_dir: &'a Path) -> Self {
        Self { host, log_dir, listing: None }
    }

    pub(super) fn find(&mut self, uid: &str) -> Option<PodName> {
        let list = || {
            let folders = self.host.join(self.log_dir).and_then(|dir| dir.list()).unwrap_or_default();
            // Of two folders with one UID, the first wins.
            folders.iter().rev().filter_map(|folder| parse(folder)).collect()
        };
        self.listing.get_or_insert_with(list).get(uid).cloned()
    }
}

fn parse(folder: &str) -> Option<(String, PodName)> {
    let (rest, uid) = folder.rsplit_once('_')?;
    let (namespace, pod) = rest.split_once('_')?;
    Some((uid.to_owned(), PodName::new(namespace, pod)))
}

/// Finds the pods that processes run in.
pub(crate) struct ProcessOwners<'a>(Names<'a>);

impl<'a> ProcessOwners<'a> {
    pub(crate) fn new(host: &'a HostPath, log_dir: &'a Path) -> Self {
        Self(Names::new(host, log_dir))
    }

    /// From inside a cgroup namespace the path starts with `..`, and need not name the kubelet's root.
    pub(crate) fn pod_of(&mut self, pid: u32) -> Option<PodName> {
        let cgroups = self.0.host.attribute(&format!("proc/{pid}/cgroup")).ok()?;
        cgroups.split(['/', ':', '\n']).find_map(|name| {
            let uid = name
                .strip_prefix("pod")
                .or_else(|| name.strip_suffix(".slice")?.split_once("-pod").map(|(_, uid)| uid))?;
            self.0.find(&uid.replace('_', "-"))
        })
    }
}
