use std::sync::{LazyLock, OnceLock};

use jiff::Timestamp;

use super::*;
use crate::{
    config::Settings,
    model::{Status, Timeline},
    report::collect,
    sources::{excerpt::Excerpt, host::fixture::host},
    view::Lasts,
};

type Collect = fn(&Subject, &mut Sink) -> Result<(), Halt>;

fn collector(name: &'static str, collect: Collect) -> Collector {
    Collector { max_bytes: 100, extra_time: Duration::from_secs(600), ..Collector::new(name, collect, 0) }
}

fn one_file(_: &Subject, sink: &mut Sink) -> Result<(), Halt> {
    sink.text("file", Excerpt::whole(String::new()))
}

fn hang(_: &Subject, sink: &mut Sink) -> Result<(), Halt> {
    while sink.is_wanted() {
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

fn subject(is_stopping: bool) -> Subject {
    let (_dir, host) = host(&[]);
    let mut settings = Settings::default();
    settings.reports.timeout = Duration::ZERO;
    let no_timeline = || -> Timeline { unreachable!() };
    Subject {
        status: Arc::new(Status::new(String::new(), String::new(), Timestamp::UNIX_EPOCH)),
        timeline: Arc::new(LazyLock::new(Box::new(no_timeline))),
        node: None,
        settings: Arc::new(settings),
        host,
        trigger: None,
        script: None,
        lean_because: None,
        pod_names: Default::default(),
        latest_status: Arc::new(|| unreachable!()),
        is_stopping: Arc::new(move || is_stopping),
        is_abandoned: Arc::new(|| false),
    }
}

/// Each collector's reason, or else its outcome.
fn endings(collectors: &[Collector], is_stopping: bool) -> Vec<String> {
    let mut store = |Piece { path, .. }| {
        Ok(StoredFile { path, bytes: 0, sha256: String::new(), truncated: false, redacted: false })
    };
    let collected = run(collectors, &Arc::new(subject(is_stopping)), &mut store).unwrap();
    collected.into_iter().map(|it| it.reason.unwrap_or(it.outcome.to_string())).collect()
}

#[test]
fn the_next_collector_starts_when_the_turn_is_over_and_not_before() {
    static NEXT_STARTED: OnceLock<Instant> = OnceLock::new();
    let slow = collector("slow", |subject, sink| {
        NEXT_STARTED.wait();
        one_file(subject, sink)
    });
    let next = collector("next", |subject, sink| {
        NEXT_STARTED.get_or_init(Instant::now);
        one_file(subject, sink)
    });
    let start = Instant::now();
    assert_eq!(endings(&[slow, next], false), ["collected"; 2]);
    assert!(*NEXT_STARTED.wait() >= start + TURN);
}

#[test]
fn what_goes_soonest_has_the_first_turn_and_keeps_its_place_in_the_manifest() {
    static BULK_STARTED: OnceLock<Instant> = OnceLock::new();
    let bulk = collector("bulk", |subject, sink| {
        BULK_STARTED.get_or_init(Instant::now);
        one_file(subject, sink)
    });
    let fleeting = collector("fleeting", |_, _| {
        BULK_STARTED.wait();
        Ok(())
    });
    let start = Instant::now();
    let endings = endings(&[bulk, Collector { lasts: Lasts::Moments, ..fleeting }], false);
    assert_eq!(endings, ["collected", "absent"]);
    assert!(*BULK_STARTED.wait() >= start + TURN);
}

#[test]
fn a_failing_job_is_looked_for_before_anything_large_is_stored() {
    let turns: Vec<_> = in_turn(&collect::all(&subject(false))).iter().map(|it| it.name).collect();
    assert_eq!(turns[..5], ["pressure", "gpu-holders", "gpu-holders-commands", "kernel-log", "status"]);
}

#[test]
fn a_deadline_counts_from_the_collectors_own_start() {
    let late = |name| Collector { extra_time: TURN * 3, ..collector(name, hang) };
    let start = Instant::now();
    let endings = endings(&[late("first"), late("second"), late("third")], false);
    assert_eq!(endings, ["it did not finish within 300ms"; 3]);
    assert!(start.elapsed() >= TURN * 5);
}

#[test]
fn a_crash_costs_one_collector() {
    let collectors = [collector("crashing", |_, _| panic!("a bug")), collector("sound", one_file)];
    assert_eq!(endings(&collectors, false), ["it crashed; please report this bug", "collected"]);
}

#[test]
fn in_a_hurry_no_collector_waits_for_its_turn() {
    let mut collectors =
        ["a", "b", "c", "d", "e", "f", "g", "h", "i"].map(|name| collector(name, hang)).to_vec();
    assert!(TURN * collectors.len() as u32 > HURRY_WITHIN);
    collectors.push(collector("last", one_file));
    let endings = endings(&collectors, true);
    assert_eq!(endings[..9], ["it had not finished when the agent stopped"; 9]);
    assert_eq!(endings[9], "collected");
}
