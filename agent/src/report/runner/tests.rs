use std::sync::{LazyLock, OnceLock};

use jiff::Timestamp;

use super::*;
use crate::{
    model::{Status, Timeline},
    source::{excerpt::Excerpt, host::fixture::host},
};

type Collect = fn(&Subject, &mut Sink) -> Result<(), Halt>;

fn collector(name: &'static str, collect: Collect) -> Collector {
    Collector { name, collect, most_bytes: 100, deadline: Duration::from_secs(600) }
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

/// Each collector's reason, or else its outcome.
fn endings(collectors: &[Collector], is_hurried: bool) -> Vec<String> {
    let (_dir, host) = host(&[]);
    let no_timeline = || -> Timeline { unreachable!() };
    let subject = Subject {
        status: Arc::new(Status::new(String::new(), String::new(), Timestamp::UNIX_EPOCH)),
        timeline: Arc::new(LazyLock::new(Box::new(no_timeline))),
        node: None,
        settings: Arc::default(),
        host,
        trigger: None,
        script: None,
        lean_because: None,
        keep_off_driver: Arc::new(|| None),
        is_hurried: Arc::new(move || is_hurried),
        is_abandoned: Arc::new(|| false),
    };
    let mut store = |Piece { path, .. }| {
        Ok(StoredFile { path, bytes: 0, sha256: String::new(), truncated: false, redacted: false })
    };
    let collected = run(collectors, &Arc::new(subject), &mut store).unwrap();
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
fn a_deadline_counts_from_the_collectors_own_start() {
    let late = |name| Collector { deadline: TURN * 3, ..collector(name, hang) };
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
