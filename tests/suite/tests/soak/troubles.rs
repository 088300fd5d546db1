//! What befalls the agents. Each ends once the agent has met it, and leaves the machine as it was.

use std::{io::Write, net::TcpStream};

use fastrand::Rng;
use plimsoll_suite::*;

use crate::member::{Member, SETTINGS};

type Trouble = (&'static str, fn(&mut Member, &mut Rng));

/// Those that are listed twice begin at the first and end at the second, so others fall in between.
pub const OF_A_NODE: [Trouble; 13] = [
    ("pods", churn_pods),
    ("devices", churn_devices),
    ("storm", storm),
    ("parts", strain_parts),
    ("hang", |member, _| break_nvml(member, "hang")),
    ("crash", |member, _| break_nvml(member, "crash")),
    ("reloads", reload),
    ("reports", |member, _| (0..3).for_each(|_| report(member))),
    ("clients", slow_clients),
    ("disk", |member, _| member.fill_or_free_disk()),
    ("disk", |member, _| member.fill_or_free_disk()),
    ("fault", |member, _| member.raise_or_acknowledge_fault()),
    ("fault", |member, _| member.raise_or_acknowledge_fault()),
];

fn wait_for_absence(agent: &Agent, text: &str) {
    wait_until(&format!("{text} to go"), || !agent.metrics().contains(text));
}

fn churn_pods(Member { host, agent, .. }: &mut Member, random: &mut Rng) {
    let uids: Vec<String> = (0..100).map(|_| format!("{:032x}", random.u128(..))).collect();
    uids.iter().for_each(|uid| host.add_pod("churn", &format!("job-{uid}"), uid));
    agent.wait_for_metrics(&uids[99]);
    for uid in uids {
        host.remove_pod(&uid);
        std::fs::remove_dir_all(host.path(&format!("var/log/pods/churn_job-{uid}_{uid}"))).unwrap();
    }
    wait_for_absence(agent, "namespace=\"churn\"");
}

/// Network cards come and go, and a GPU is lent to a VM.
fn churn_devices(Member { host, agent, .. }: &mut Member, random: &mut Rng) {
    let (domain, gpu) = (random.u16(1..), gpu_address(random.u32(1..8)));
    let cards: Vec<String> = (0..32).map(|slot| format!("{domain:04x}:01:{slot:02x}.0")).collect();
    host.bind(&gpu, Some("vfio-pci"));
    cards.iter().for_each(|card| host.add_pci(card, "15b3:1021", "020700", Some("mlx5_core")));
    agent.wait_for_metrics(&cards[31]);
    host.bind(&gpu, Some("nvidia"));
    cards.iter().for_each(|card| host.unplug(card));
    wait_for_absence(agent, &format!("\"{domain:04x}:01:"));
}

/// Of jobs' own faults.
fn storm(Member { host, job_faults, .. }: &mut Member, random: &mut Rng) {
    const RECORDS: u32 = 4800;
    host.log_all((0..RECORDS).map(|record| {
        let (gpu, code) = (gpu_address(record % 8), [13, 31, 43][record as usize % 3]);
        format!("NVRM: Xid (PCI:{}): {code}, pid={}, name=python", gpu.trim_end_matches(".0"), random.u16(..))
    }));
    *job_faults += u64::from(RECORDS);
}

/// A DIMM corrects errors, a drive is reset, and the kernel complains. None of that is a fault.
fn strain_parts(Member { host, agent, corrected_errors, .. }: &mut Member, random: &mut Rng) {
    host.log_all((0..600).map(|record| {
        match (record % 3, random.u16(..)) {
            (0, pid) => format!("INFO: task python:{pid} blocked for more than 120 seconds."),
            (1, _) => {
                "nvme 0000:c1:00.0: PCIe Bus Error: severity=Corrected, type=Physical Layer, (Receiver ID)"
                    .to_owned()
            }
            (_, tag) => format!("nvme nvme0: I/O {tag} QID 7 timeout, aborting"),
        }
    }));
    // Enough for the warning in the first round, whose series the later ones are compared with.
    *corrected_errors += 10;
    host.count_memory_errors(*corrected_errors, 0);
    for state in ["resetting", "live"] {
        host.write_of("0000:c1:00.0", "nvme/nvme0/state", state.as_bytes());
        wait_until(state, || agent.status()["sources"]["drives"]["data"][0]["state"] == state);
    }
}

fn break_nvml(Member { nvml, agent, .. }: &mut Member, how: &str) {
    nvml.play(&json!({"faults": {"*": how}}));
    agent.wait_for_source("nvml", "failed");
    nvml.play(&h100s(8));
}

fn reload(Member { agent, .. }: &mut Member, _: &mut Rng) {
    let quieter = format!("{SETTINGS}pods.metrics: false\ncompat: dcgm-exporter");
    for (settings, answer) in
        [(&*quieter, "reloaded the"), ("mode: [", "kept the old"), (SETTINGS, "reloaded the")]
    {
        let before = agent.log().matches(answer).count();
        agent.reload(settings);
        wait_until(answer, || agent.log().matches(answer).count() > before);
    }
}

fn report(Member { agent, .. }: &Member) {
    let answer = wait_for("its turn", || {
        Some(agent.support("POST", "/v1/reports", &[])).filter(|it| it.status != 429)
    });
    assert_eq!(Report::open(&answer.body).collector("status")["outcome"], "collected");
}

/// More than the agent keeps open. Some never finish asking, and the others never read.
fn slow_clients(Member { agent, .. }: &mut Member, random: &mut Rng) {
    let send = |address: &str, request: &str| {
        let mut client = TcpStream::connect(address).unwrap();
        client.write_all(request.as_bytes()).unwrap();
        client
    };
    let scrape = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let cut = |client: usize| {
        if client.is_multiple_of(4) { scrape } else { &scrape[..random.usize(..scrape.len())] }
    };
    let _scrapers: Vec<_> = (0..160).map(cut).map(|request| send(&agent.metrics_address, request)).collect();
    let _reader = send(&agent.support_address, "POST /v1/reports HTTP/1.1\r\nHost: localhost\r\n\r\n");
    assert_eq!(agent.get("/healthz", &[]).status, 200);
}
