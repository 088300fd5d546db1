//! Reads the run queues' waiting times from `/proc/schedstat`.
//!
//! procfs-core has no parser for this file. Its `Schedstat` is for `/proc/PID/schedstat`.

use std::io;

use crate::{checks::contention::model::RunQueue, model::Reading, sources::host::HostPath};

const PATH: &str = "proc/schedstat";
const MAX_FILE_BYTES: usize = 4 << 20;

pub(crate) fn read(host: &HostPath) -> Reading<Vec<RunQueue>> {
    match host.read(PATH, MAX_FILE_BYTES).map(|text| text.lines().filter_map(parse_line).collect::<Vec<_>>())
    {
        Ok(queues) if queues.is_empty() => Reading::failed(host.describe(PATH, "not in the kernel's format")),
        Ok(queues) => Reading::up(queues),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Reading::absent("the kernel lacks CONFIG_SCHEDSTATS; no verdict needs it")
        }
        Err(error) => Reading::failed(host.describe(PATH, error)),
    }
}

/// The CPU lines have had these nine columns since version 15 of the file, which is older than PSI.
fn parse_line(line: &str) -> Option<RunQueue> {
    let mut words = line.strip_prefix("cpu")?.split_whitespace();
    Some(RunQueue { cpu: words.next()?.parse().ok()?, waited_nanoseconds: words.nth(7)?.parse().ok()? })
}
