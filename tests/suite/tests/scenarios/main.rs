//! Runs real workloads beside the real agent, and prints its verdicts beside those of simpler rules.
//!
//!     scenarios [--guest] [--timing] [--record] [NAME...]
//!
//! `tests/run` starts it in a lab. It fails if a verdict is wrong.

mod catalogue;
mod stage;
mod timing;
mod trace;

use std::{
    collections::BTreeMap,
    fs,
    os::fd::AsRawFd,
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

use catalogue::Scenario;
use plimsoll_suite::*;
use stage::{GATE, Stage};

/// Twice the `sustain` below, so that a wrong problem has time to show.
const WATCH_FOR: Duration = Duration::from_secs(20);
const WAIT_AT_MOST: Duration = Duration::from_secs(90);

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    if has("--wait-on-io-uring") {
        wait_on_io_uring();
    }
    let is_guest = has("--guest");
    let mut scenarios = if is_guest { catalogue::for_guest() } else { catalogue::for_cluster() };
    if arguments.iter().any(|argument| !argument.starts_with("--")) {
        scenarios.retain(|scenario| has(scenario.name));
    }
    if has("--timing") {
        return ExitCode::from(u8::from(!timing::measure(&scenarios)));
    }

    let settings = json!({"contention": {"sustain": "10s", "clear": "5s"}, "pods": {"interval": "4s"}});
    let stage = if is_guest { Stage::guest(&settings) } else { Stage::cluster(&settings) };
    println!(
        "| Scenario | Workload | CPU busy | Raw pressure | Right | Plimsoll | Contention | ≥ 25% | > 50% | > 50% and busy |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    let mut failed = 0;
    for scenario in &scenarios {
        let name = format!("{}{}", if is_guest { "v2-" } else { "" }, scenario.name);
        let _cast = stage.prepare(&scenario.pods);
        let wait_for_calm = || {
            wait_until("calm", || {
                stage.status()["verdicts"].as_array().unwrap().iter().all(|v| v["state"] == "ok")
            })
        };
        wait_for_calm();
        let recorder = has("--record").then(trace::Recorder::start);
        let seen = watch(&stage, scenario);
        wait_for_calm();
        if let Some(recorder) = recorder {
            sleep(Duration::from_secs(3)); // The replay's samples fall at other moments than the agent's.
            let folder = if is_guest { "/traces".into() } else { in_repository("tests/traces") };
            recorder.save(scenario, &settings, &folder.join(format!("{name}.jsonl.gz")));
        }
        println!("{}", seen.row(&name, scenario));
        seen.problems.values().for_each(|message| println!("    {message}"));
        let faults = seen.faults(scenario);
        faults.iter().for_each(|fault| println!("    WRONG: {fault}"));
        failed += usize::from(!faults.is_empty());
    }
    println!("scenarios: {} passed, {failed} failed", scenarios.len() - failed);
    ExitCode::from(u8::from(failed > 0))
}

fn set_gate(open: bool) {
    let go = format!("{GATE}/go");
    if open { fs::write(go, "").unwrap() } else { _ = fs::remove_file(go) }
}

/// The kernel counts this as waiting for I/O, though nothing will ever come.
fn wait_on_io_uring() -> ! {
    let mut ring = io_uring::IoUring::new(1).unwrap();
    let (reader, _writer) = std::io::pipe().unwrap();
    let poll = io_uring::opcode::PollAdd::new(io_uring::types::Fd(reader.as_raw_fd()), 1).build();
    // SAFETY: the request refers to no memory, and the pipe outlives it.
    unsafe { ring.submission().push(&poll) }.unwrap();
    loop {
        let _ = ring.submit_and_wait(1);
    }
}

#[derive(Default)]
struct Seen {
    /// The message of each check that was ever a problem.
    problems: BTreeMap<String, String>,
    self_limited: Vec<Value>,
    highest_contention: f64,
    pressure: f64,
    busy: f64,
}

/// Stalled seconds, and busy and total CPU ticks.
fn counters(resource: &str) -> [f64; 3] {
    let [busy, idle, stolen] = busy_idle_and_stolen_ticks();
    [stall_time(resource).as_secs_f64(), busy + stolen, busy + idle + stolen]
}

fn watch(stage: &Stage, scenario: &Scenario) -> Seen {
    let mut seen = Seen::default();
    set_gate(true);
    let (start, before) = (Instant::now(), counters(scenario.resource));
    while start.elapsed() < WATCH_FOR || (start.elapsed() < WAIT_AT_MOST && seen.lacks(scenario)) {
        sleep(Duration::from_secs(1));
        if scenario.burst_seconds.is_some_and(|seconds| start.elapsed().as_secs() >= seconds) {
            set_gate(false);
        }
        let status = stage.status();
        for verdict in status["verdicts"].as_array().unwrap() {
            let check = verdict["check"].as_str().unwrap();
            if verdict["state"] == "problem" {
                assert_eq!(verdict["contention"]["basis"], "pods");
                seen.problems.insert(check.to_owned(), verdict["message"].as_str().unwrap().to_owned());
            }
            if check.starts_with(scenario.resource) {
                seen.highest_contention =
                    seen.highest_contention.max(verdict["contention"]["ratio"].as_f64().unwrap_or(0.0));
            }
        }
        seen.self_limited.extend(status["selfLimited"].as_array().unwrap().clone());
    }
    let after = counters(scenario.resource);
    seen.pressure = (after[0] - before[0]) / start.elapsed().as_secs_f64();
    seen.busy = (after[1] - before[1]) / (after[2] - before[2]);
    set_gate(false);
    seen
}

impl Seen {
    fn is_held(&self, (pod, limit): &(&str, &str)) -> bool {
        self.self_limited
            .iter()
            .any(|held| held["pod"] == *pod && held["limit"].as_str().unwrap().contains(limit))
    }

    /// Whether something that must happen has yet to.
    fn lacks(&self, scenario: &Scenario) -> bool {
        !scenario.problems.iter().all(|&check| self.problems.contains_key(check))
            || !scenario.self_limited.iter().all(|held| self.is_held(held))
    }

    fn faults(&self, scenario: &Scenario) -> Vec<String> {
        let mut faults = Vec::new();
        if !self.problems.keys().eq(scenario.problems) {
            faults.push(format!("the problems should be {:?}", scenario.problems));
        }
        let said: String = self.problems.values().map(String::as_str).collect();
        faults.extend(
            scenario
                .says
                .iter()
                .filter(|text| !said.contains(**text))
                .map(|text| format!("it does not say {text}")),
        );
        for held in scenario.self_limited {
            if !self.is_held(held) || said.contains(&format!("/{}", held.0)) {
                faults.push(format!("{held:?} should be self-limited, and have no part in a problem"));
            }
        }
        faults
    }

    fn row(&self, name: &str, scenario: &Scenario) -> String {
        let right = !scenario.problems.is_empty();
        let word = |is_problem: bool| if is_problem { "problem" } else { "ok" };
        let marked = |is_problem: bool| {
            if is_problem == right { word(right).to_owned() } else { format!("**{}** ✗", word(is_problem)) }
        };
        let percent = |share: f64| format!("{:.0}%", share * 100.0);
        let gated = if scenario.resource == "cpu" {
            marked(self.pressure > 0.5 && self.busy > 0.7)
        } else {
            "-".to_owned()
        };
        let cells = [
            name.to_owned(),
            scenario.what.to_owned(),
            percent(self.busy),
            format!("{} {}", scenario.resource, percent(self.pressure)),
            word(right).to_owned(),
            match self.problems.is_empty() || !right || self.problems.keys().eq(scenario.problems) {
                true => marked(!self.problems.is_empty()),
                false => "**another problem** ✗".to_owned(),
            },
            percent(self.highest_contention),
            marked(self.pressure >= 0.25),
            marked(self.pressure > 0.5),
            gated,
        ];
        format!("| {} |", cells.join(" | "))
    }
}
