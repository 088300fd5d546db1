//! The real kernel's counters for the whole machine, since it started.

use std::{fs, time::Duration};

/// For how long some task has waited for `resource`.
pub fn stall_time(resource: &str) -> Duration {
    let pressure = fs::read_to_string(format!("/proc/pressure/{resource}")).unwrap();
    let total = pressure.split_whitespace().find_map(|word| word.strip_prefix("total="));
    Duration::from_micros(total.unwrap().parse().unwrap())
}

/// The clock ticks for which the CPUs ran, were idle, and were kept waiting by a hypervisor.
pub fn busy_idle_and_stolen_ticks() -> [f64; 3] {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(|it| it.parse().unwrap()).collect();
    let [user, nice, system, idle, iowait, irq, softirq, stolen] = ticks.try_into().unwrap();
    [user + nice + system + irq + softirq, idle + iowait, stolen]
}
