//! Reads how busy the CPUs and disks are and how much memory is left.

use std::collections::BTreeMap;

use procfs_core::{DiskStat, FromBufRead, VmStat};

use crate::{
    checks::contention::model::{CpuTicks, Disk, Load, Memory},
    model::{Reading, text::printable},
    sources::{host::HostPath, meminfo},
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

/// Parses the `cpuN` lines of `/proc/stat`. procfs-core's `KernelStats` drops each line's N, and an offline
/// CPU has no line, so its list cannot be matched to a cpuset.
fn parse_stat(text: &str) -> Option<BTreeMap<u32, CpuTicks>> {
    let mut cpus = BTreeMap::new();
    for (number, columns) in text.lines().filter_map(|line| line.strip_prefix("cpu")?.split_once(' ')) {
        // The first line, `cpu`, is the sum of all CPUs.
        let Ok(number) = number.parse() else { continue };
        // The guest columns that follow these eight are already part of user and nice.
        let ticks: Vec<u64> =
            columns.split_whitespace().take(8).map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let total = ticks.iter().try_fold(0, |sum: u64, &ticks| sum.checked_add(ticks))?;
        let idle = ticks.get(3)? + ticks.get(4)?; // A CPU in iowait is free to run something else.
        cpus.insert(number, CpuTicks { busy: total - idle, idle });
    }
    (!cpus.is_empty()).then_some(cpus)
}

fn parse_meminfo(text: &str) -> Option<Memory> {
    let bytes = |name: &str| meminfo::bytes(text, name);
    let available_bytes = bytes("MemAvailable")?;
    Some(Memory {
        total_bytes: bytes("MemTotal").filter(|&total| total > 0)?,
        available_bytes,
        free_bytes: bytes("MemFree").unwrap_or(available_bytes),
    })
}

/// Sums the counters of node-wide reclaim. `pgscan_direct` is not one: some kernels count a cgroup's own
/// reclaim in it. `VmStat` fails at the first line that it cannot parse, so it gets one line at a time.
fn parse_vmstat(text: &str) -> Option<u64> {
    text.lines()
        .filter(|line| line.starts_with("pgscan_kswapd") || line.starts_with("allocstall"))
        .filter_map(|line| VmStat::from_buf_read(line.as_bytes()).ok())
        .flat_map(|stat| stat.0.into_values())
        .filter_map(|count| u64::try_from(count).ok())
        .reduce(u64::wrapping_add)
}

/// Parses one line of `/proc/diskstats`. `DiskStats` would lose every disk to one bad line.
fn parse_disk(line: &str) -> Option<(String, Disk)> {
    let stat = DiskStat::from_line(line).ok()?;
    if ["loop", "ram", "zram", "sr"].iter().any(|prefix| stat.name.starts_with(prefix)) {
        return None;
    }
    let disk = Disk {
        name: printable(&stat.name),
        busy: stat.time_in_progress,
        queued: stat.weighted_time_in_progress,
    };
    Some((format!("{}:{}", stat.major, stat.minor), disk))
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
    fn an_offline_cpu_0_is_left_out() {
        let cpus = parse_stat("cpu  9 0 0 9 0 0 0 0 0 0\ncpu1 1 0 0 2 0 0 0 0 0 0\n");
        assert_eq!(cpus, Some([(1, CpuTicks { busy: 1, idle: 2 })].into()));
        assert_eq!(parse_stat("cpu  9 0 0 9 0 0 0 0 0 0\n"), None);
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let vmstat = format!("\nnr_x {}\nallocstall_dma\nallocstall_normal 2\npgscan_kswapd 4\n", u64::MAX);
        assert_eq!(parse_vmstat(&vmstat), Some(6));
        let meminfo =
            format!("Odd\u{fffd} 1 kB\nHuge: {} kB\nMemTotal: 2 kB\nMemAvailable: 1 kB\n", u64::MAX);
        assert_eq!(parse_meminfo(&meminfo).map(|memory| memory.total_bytes), Some(2048));
    }

    /// Linux 4.18 added four columns for discards, and 5.5 two for flushes.
    #[test]
    fn a_disk_may_have_more_columns() {
        for more in [" 12 13 14 15", " 12 13 14 15 16 17", " 12 13 14 15 16 17 18"] {
            let disk = parse_disk(&format!("   8      16 sdb 1 2 3 4 5 6 7 8 9 10 11{more}"));
            assert_eq!(disk, Some(("8:16".to_owned(), Disk { name: "sdb".into(), busy: 10, queued: 11 })));
        }
    }

    #[test]
    fn a_bad_file_costs_one_field() {
        let overflowing = format!("cpu0 {0} {0} 0 {0} {0}", u64::MAX);
        let (_dir, host) =
            host(&[("proc/stat", &overflowing), ("proc/meminfo", "MemTotal: 1\nMemAvailable: 1")]);
        let reading = read(&host);
        let load = reading.data().unwrap();
        assert_eq!((load.cpus.is_some(), load.memory.is_some(), load.errors.len()), (false, true, 3));
    }
}
