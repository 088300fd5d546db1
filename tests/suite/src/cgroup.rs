//! Cgroups of the running kernel, below the one that the tests are in.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
};

/// Removed with all below it when it is dropped, which must be after its processes have ended.
pub struct Cgroup(pub PathBuf);

impl Cgroup {
    /// `hierarchy` is a v1 controller, or `unified`.
    pub fn new(hierarchy: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let (memberships, wanted) =
            (fs::read_to_string("/proc/self/cgroup").unwrap(), hierarchy.replace("unified", ""));
        let own = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == wanted).then_some(path)
        });
        let name = format!("plimsoll-test-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let cgroup = Self(format!("/sys/fs/cgroup/{hierarchy}{}/{name}", own.unwrap()).into());
        cgroup.create("");
        cgroup
    }

    pub fn create(&self, below: &str) {
        let folder = self.0.join(below);
        fs::create_dir(&folder).unwrap();
        // No process can join a v1 cpuset that is still empty.
        for file in
            ["cpuset.cpus", "cpuset.mems"].iter().filter(|_| folder.starts_with("/sys/fs/cgroup/cpuset"))
        {
            fs::write(folder.join(file), fs::read(folder.join("..").join(file)).unwrap()).unwrap();
        }
    }
}

fn remove(cgroup: &Path) {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    entries.filter(|entry| entry.path().is_dir()).for_each(|entry| remove(&entry.path()));
    let _ = fs::remove_dir(cgroup);
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        remove(&self.0);
    }
}
