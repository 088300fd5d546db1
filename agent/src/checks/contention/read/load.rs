//! Reads how busy the CPUs and disks are and how much memory is left.
//!
//! This runs every second and needs few fields of each file, so it does not build the procfs
//! crate's whole records, which also fail as a whole when a line is missing.

use std::collections::BTreeMap;

use crate::{
    checks::contention::model::{CpuTicks, Disk, Load, Memory},
    model::{Reading, text::printable},
    sources::host::HostPath,
};

const MAX_FILE_BYTES: usize = 4 << 20;

pub(crate) fn read(host: &HostPath) -> Reading<Load> {
    let mut errors = Vec::new();
    let cpus = field(host, "proc/stat", parse_stat, &mut errors);
    let memory = field(host, "proc/meminfo", parse_meminfo, &mut errors);
    let reclaims = field(host, "proc/vmstat", parse_vmstat, &mut errors);
    let disks = field(
        host,
        "proc/diskstats",
        |text| Some(text.lines().filter_map(parse_disk).collect()),
        &mut errors,
    );
    if cpus.is_none() && memory.is_none() && disks.is_none() {
        return Reading::failed(errors.into_iter().next().unwrap_or_default());
    }
    Reading::up(Load { cpus, memory, reclaims, disks, errors })
}

fn field<T>(
    host: &HostPath,
    path: &str,
    parse: fn(&str) -> Option<T>,
    errors: &mut Vec<String>,
) -> Option<T> {
    let text = host.read(path, MAX_FILE_BYTES).map_err(|error| error.to_string());
    let value = text.and_then(|text| parse(&text).ok_or_else(|| "not in the kernel's format".to_owned()));
    value.map_err(|why| errors.push(host.describe(path, why))).ok()
}

fn parse_stat(text: &str) -> Option<BTreeMap<u32, CpuTicks>> {
    let mut cpus = BTreeMap::new();
    for (number, columns) in text.lines().filter_map(|line| line.strip_prefix("cpu")?.split_once(' ')) {
        // The guest columns that follow these eight are already part of user and nice.
        let ticks: Vec<u64> =
            columns.split_whitespace().take(8).map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let total = ticks.iter().try_fold(0, |sum: u64, &ticks| sum.checked_add(ticks))?;
        let idle = ticks.get(3)? + ticks.get(4)?; // A CPU in iowait is free to run something else.
        // The line of sums has no number. It stands for CPU 0 only until that one's own line comes.
        cpus.insert(number.parse().unwrap_or(0), CpuTicks { busy: total - idle, idle });
    }
    (!cpus.is_empty()).then_some(cpus)
}

fn parse_meminfo(text: &str) -> Option<Memory> {
    let bytes = |name: &str| -> Option<u64> {
        let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
    };
    let available_bytes = bytes("MemAvailable:")?;
    Some(Memory {
        total_bytes: bytes("MemTotal:").filter(|&total| total > 0)?,
        available_bytes,
        free_bytes: bytes("MemFree:").unwrap_or(available_bytes),
    })
}

/// `pgscan_direct` would not do: some kernels count a cgroup's own reclaim in it.
fn parse_vmstat(text: &str) -> Option<u64> {
    let counters =
        text.lines().filter(|line| line.starts_with("pgscan_kswapd") || line.starts_with("allocstall"));
    counters.filter_map(|line| line.split_once(' ')?.1.parse().ok()).reduce(u64::wrapping_add)
}

fn parse_disk(line: &str) -> Option<(String, Disk)> {
    let mut words = line.split_whitespace();
    let (major, minor, name) = (words.next()?, words.next()?, words.next()?);
    if ["loop", "ram", "zram", "sr"].iter().any(|prefix| name.starts_with(prefix)) {
        return None;
    }
    let disk = Disk {
        name: printable(name),
        busy: words.nth(9)?.parse().ok()?,
        queued: words.next()?.parse().ok()?,
    };
    Some((format!("{major}:{minor}"), disk))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::host::fixture::host;

    #[test]
    fn each_file_gives_its_figures() {
        let (_dir, host) = host(&[
            (
                "proc/stat",
                "cpu  9 9 9 9 9 9 9 9 9 9\ncpu0 1 2 4 8 16 32 64 128 256 512\ncpu2 1 0 0 2 0\nctxt 5\n",
            ),
            ("proc/meminfo", "MemTotal:  100 kB\nMemFree:  1 kB\nMemAvailable:  25 kB\n"),
            ("proc/vmstat", "allocstall_dma 1\nallocstall_normal 2\npgscan_kswapd 4\npgscan_direct 8\n"),
            (
                "proc/diskstats",
                "7 0 loop0 1 2 3 4 5 6 7 8 9 10 11\nshort\n259 0 nvme0n1 1 2 3 4 5 6 7 8 9 10 11\n",
            ),
        ]);
        let expected = Load {
            cpus: Some([(0, CpuTicks { busy: 231, idle: 24 }), (2, CpuTicks { busy: 1, idle: 2 })].into()),
            memory: Some(Memory { total_bytes: 102_400, available_bytes: 25_600, free_bytes: 1024 }),
            reclaims: Some(7),
            disks: Some([("259:0".to_owned(), Disk { name: "nvme0n1".into(), busy: 10, queued: 11 })].into()),
            errors: vec![],
        };
        assert_eq!(read(&host), Reading::up(expected));
    }

    #[test]
    fn a_bad_file_costs_one_field() {
        let overflowing = format!("cpu  {0} {0} 0 {0} {0}", u64::MAX);
        let (_dir, host) =
            host(&[("proc/stat", &overflowing), ("proc/meminfo", "MemTotal: 1\nMemAvailable: 1")]);
        let reading = read(&host);
        let load = reading.data().unwrap();
        assert_eq!((load.cpus.is_some(), load.memory.is_some(), load.errors.len()), (false, true, 3));
    }
}
