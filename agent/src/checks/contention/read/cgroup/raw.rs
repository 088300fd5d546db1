//! The cgroups' files as they are, for a report.

use std::{fmt::Write, path::Path};

use super::{layout, tree::Tree};
use crate::{
    checks::contention::model::Owner,
    sources::{excerpt::Excerpt, host::HostPath, pod_names::Lookup},
};

const UNIFIED: &str = "cpu.pressure memory.pressure io.pressure cpu.stat cpu.max cpu.weight cpuset.cpus.effective \
                       memory.current memory.high memory.max memory.events memory.stat io.stat io.max";
const LEGACY: [(&str, &str); 4] = [
    ("cpu", "cpu.stat cpu.cfs_quota_us cpu.cfs_period_us cpu.shares"),
    ("cpuset", "cpuset.effective_cpus"),
    ("memory", "memory.usage_in_bytes memory.limit_in_bytes memory.failcnt memory.oom_control memory.stat"),
    ("blkio", "blkio.throttle.io_service_bytes_recursive"),
];
const MAX_TEXT_BYTES: usize = 256 << 10;

/// A group's name and text, or the shortage that kept some of it from being read.
type Listing = Result<(String, Excerpt), String>;

/// Each group is read as it is asked for. `None` without a cgroup v2 hierarchy.
pub(crate) fn raw<'a>(
    host: &'a HostPath,
    mut names: Lookup<'a>,
) -> Result<Option<impl Iterator<Item = Listing> + 'a>, String> {
    let Some(tree) = Tree::open(host)? else { return Ok(None) };
    let (shared, groups) = match layout::discover(&tree)? {
        Some(layout) => {
            (layout.shared, layout.groups.into_iter().map(|found| (found.path, Some(found.owner))).collect())
        }
        None => {
            (vec![String::new()], tree.children("")?.into_iter().map(|path| (path, None)).collect::<Vec<_>>())
        }
    };
    let above = listing(&tree, "above-the-pods".to_owned(), &shared);
    let below = groups.into_iter().map(move |(path, owner)| {
        let name = match owner {
            Some(Owner::Pod { uid, .. }) => {
                format!(
                    "pods/{}",
                    names.find(&uid).map_or(uid, |name| format!("{}_{}", name.namespace, name.pod))
                )
            }
            _ => format!("others/{}", path.replace('/', "_")),
        };
        listing(&tree, name, &tree.with_descendants(&path))
    });
    Ok(Some([above].into_iter().chain(below)))
}

fn listing(tree: &Tree, name: String, cgroups: &[String]) -> Listing {
    let text = files(tree, cgroups);
    tree.shortage.check().map(|()| (name, text))
}

fn files(tree: &Tree, cgroups: &[String]) -> Excerpt {
    let mut text = String::new();
    for cgroup in cgroups {
        if text.len() > MAX_TEXT_BYTES {
            return Excerpt { bytes: text.into(), is_cut: true };
        }
        let mut add = |file: &str, contents: Option<String>| {
            if let Some(contents) = contents {
                let _ = writeln!(
                    text,
                    "==> {} <==\n{contents}",
                    Path::new("/").join(cgroup).join(file).display()
                );
            }
        };
        UNIFIED.split_whitespace().for_each(|file| add(file, tree.unified(cgroup, file)));
        for (read, files) in
            LEGACY.iter().filter_map(|(controller, files)| Some((tree.legacy(controller)?, files)))
        {
            files.split_whitespace().for_each(|file| add(file, read(cgroup, file)));
        }
    }
    Excerpt::whole(text)
}
