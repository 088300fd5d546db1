//! The same measures on a node with ten times the pods, PCI devices and logs.

use std::{fs, time::Instant};

use plimsoll_suite::*;

use crate::{
    machine::Machine,
    meter::{Scraper, heading, mebibytes, millicores, percentile, target, time},
};

const REPORTS: usize = 9;

struct Work {
    millicores: f64,
    reads_each_second: f64,
    /// The machine's, in percent. The agent reads more of a node that has some.
    cpu_pressure: f64,
}

fn work(process: Process, scraper: &Scraper, scrapes: u32) -> Work {
    let (start, reads, stall) = (Instant::now(), process.reads(), stall_time("cpu"));
    let [millicores] = millicores([process], &[scraper], scrapes);
    Work {
        millicores,
        reads_each_second: (process.reads() - reads) as f64 / start.elapsed().as_secs_f64(),
        cpu_pressure: 100.0 * (stall_time("cpu") - stall).div_duration_f64(start.elapsed()),
    }
}

/// The measures, and the CPU pressure while the node was meant to be quiet.
fn measure(installation: Installation, name: &'static str, times: usize) -> ([(&'static str, f64); 10], f64) {
    let mut machine = Machine::new(installation, name, 110 * times);
    let host = &machine.host;
    for index in fs::read_dir(host.path("sys/bus/pci/devices")).unwrap().count()..100 * times {
        let address = format!("0001:{:02x}:{:02x}.0", index / 32, index % 32);
        host.add_pci(&address, "15b3:1021", "020700", Some("mlx5_core"));
    }
    host.log_all(
        (0..10_000 * times).map(|pid| format!("NVRM: Xid (PCI:0000:1a:00): 31, pid={pid}, name=a, Ch 8")),
    );
    let log = cri_log(&"I0101 main.go:7 status=ok: step finished on device 3\n".repeat(400));
    for pod in fs::read_dir(host.path("var/log/pods")).unwrap() {
        fs::write(pod.unwrap().path().join("app/0.log"), &log).unwrap();
    }

    // Without asking for the status, whose cost grows with both the node and the wait.
    let start = percentile(50, 9, || {
        let agent = Agent::spawn(&mut machine.command(), "");
        let used = agent.process().cpu_time();
        agent.stop();
        fs::remove_dir_all(host.path("var/lib/plimsoll")).unwrap();
        used
    });

    let agent = machine.start_agent();
    let (process, scraper) = (agent.process(), Scraper::of(&agent.metrics_address));
    millicores([process], &[&scraper], 1);
    let quiet = work(process, &scraper, 4);
    let (resident, (_, scrape)) = (mebibytes(process, "VmRSS"), scraper.cost(process));
    let ask_for_report = || assert_eq!(agent.support("POST", "/v1/reports", &[]).status, 200);
    let before = process.cpu_time();
    let report = percentile(50, REPORTS, || time(ask_for_report));
    let report_cost = (process.cpu_time() - before) / REPORTS as u32;
    machine.pods.contend(110);
    machine.node.wait_for_taints(&[CPU_TAINT]);
    agent.wait_for_capture();
    let contended = work(process, &scraper, 2);
    let measures = [
        ("CPU ms until ready", start.as_secs_f64() * 1000.0),
        ("Millicores, quiet", quiet.millicores),
        ("Reads each second, quiet", quiet.reads_each_second),
        ("Millicores, contended", contended.millicores),
        ("Reads each second, contended", contended.reads_each_second),
        ("CPU ms for a scrape", scrape.as_secs_f64() * 1000.0),
        ("CPU ms for a report", report_cost.as_secs_f64() * 1000.0),
        ("A report's ms", report.as_secs_f64() * 1000.0),
        ("Resident MiB", resident),
        ("Resident MiB at most", mebibytes(process, "VmHWM")),
    ];
    (measures, quiet.cpu_pressure)
}

pub fn tenfold(installation: Installation) {
    let (usual, usual_pressure) = measure(installation, "once", 1);
    let (large, large_pressure) = measure(installation, "ten-times", 10);
    heading(&["Measure", "Once", "Ten times", "Ratio", "Target"]);
    for ((measure, usual), (_, large)) in usual.into_iter().zip(large) {
        let ratio = large / usual;
        println!("| {measure} | {usual:.1} | {large:.1} | {ratio:.1} | {} |", target(10.0, ratio));
    }
    println!("| The node's CPU pressure in percent, quiet | {usual_pressure:.1} | {large_pressure:.1} | | |");
}
