//! Keeps open the files that are read each second. Opening and closing one costs more than reading it.

use std::{collections::HashMap, fs::File, mem};

use rustix::{
    param::page_size,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

use super::tree::{self, Tree};

/// The kernel holds a page for each file, which counts against the agent's memory limit.
const MAX_BYTES: usize = 16 * 1024 * 1024;
/// The rest of the process's descriptors are left to its clients and reports.
const ONE_DESCRIPTOR_IN: u64 = 4;

fn most_files() -> u64 {
    (MAX_BYTES / page_size()) as u64
}

fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// A container often starts with a soft limit of 1,024, far below its hard one. If this fails, fewer files are kept.
pub(crate) fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let wanted = (most_files() * ONE_DESCRIPTOR_IN).min(maximum.unwrap_or(u64::MAX));
    if descriptor_limit() < wanted {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

struct Kept {
    file: File,
    was_read: bool,
}

/// Dropping it closes them all.
#[derive(Default)]
pub(crate) struct KeptFiles {
    by_path: HashMap<String, Kept>,
    most: usize,
    has_given_up: bool,
}

impl KeptFiles {
    pub(super) fn make_room(&mut self, tree: &Tree) {
        let allowed = descriptor_limit() / ONE_DESCRIPTOR_IN;
        // In a copy of the hierarchy, an open file would not show that another has taken its place.
        let may_keep = !self.has_given_up && tree.is_the_kernels();
        self.most = if may_keep { allowed.min(most_files()) as usize } else { 0 };
    }

    /// A file of the v2 hierarchy. The kernel writes its text anew for each read from the start.
    pub(super) fn read(&mut self, tree: &Tree, cgroup: &str, name: &str) -> Option<String> {
        let path = tree::within(cgroup, name);
        if let Some(kept) = self.by_path.get_mut(&path) {
            kept.was_read = true;
            if let Some(text) = tree.contents(&kept.file) {
                return Some(text);
            }
            // Its cgroup has been removed, and there may be a new one of that name.
            self.by_path.remove(&path);
        }
        let file = tree.open_unified(cgroup, name)?;
        let text = tree.contents(&file)?;
        if self.by_path.len() < self.most {
            self.by_path.insert(path, Kept { file, was_read: true });
        }
        Some(text)
    }

    /// After a shortage, which keeping them again might bring back.
    pub(super) fn give_up(&mut self) {
        *self = Self { has_given_up: true, ..Self::default() };
    }

    /// Those that have not been read since the last call.
    pub(super) fn close_unread(&mut self) {
        self.by_path.retain(|_, kept| mem::take(&mut kept.was_read));
    }
}
