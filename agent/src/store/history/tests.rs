use std::collections::BTreeMap;

use super::*;
use crate::{
    checks::{
        self,
        contention::{
            PODS, PRESSURE,
            model::{Pod, Pressure, Stall, Stalls},
        },
        nvidia::{XIDS, model::XidCount},
    },
    model::{KMSG, KernelLog, PodName, Reading, Resource, State, Verdict},
};

fn waiting(total_microseconds: u64) -> BTreeMap<Resource, Stalls> {
    let some = Some(Stall { total_microseconds, ..Stall::default() });
    [(Resource::Cpu, Stalls { some, full: None })].into()
}

/// A quarter of the time stalled, with a new pod every ten seconds and a new code of Xid in each.
fn status_at(second: u64) -> Status {
    let time = Timestamp::from_second(second as i64).unwrap();
    let mut status = Status::new("a".to_owned(), "/".to_owned(), time);
    let pod = |name: &str, percent: u64| Pod {
        uid: name.to_owned(),
        name: Some(PodName::new("a", name)),
        pressure: waiting(second * percent * 10_000),
    };
    let at = Duration::from_secs(second);
    let pressure = Pressure { resources: waiting(second * 250_000), ..Default::default() };
    status.sources.set(PRESSURE, Reading::up(pressure), at);
    let pods = vec![pod("lasting", 30), pod(&(second / 10).to_string(), 90), pod("idle", 0)];
    status.sources.set(PODS, Reading::up(pods), at);
    status.sources.set(KMSG, Reading::up(KernelLog::default()), at);
    let address = "0000:1a:00.0".parse().unwrap();
    let xid = XidCount { address, code: second as u32, of_switch: false, count: 2, last_seen: status.time };
    status.sections.set(XIDS, vec![xid]);
    let state = if second < 7000 { State::Ok } else { State::Problem };
    status.verdicts =
        vec![Verdict { state, reason: String::new(), ..Verdict::measuring("cpu-contention", time) }];
    status
}

fn after(seconds: u64) -> (History, Timeline) {
    let mut recorder = Recorder::new(checks::views().filter_map(|view| view.tracker()).collect());
    for second in 0..=seconds {
        recorder.observe(&status_at(second), Duration::from_secs(second));
    }
    let history = recorder.history;
    let timeline = history.timeline(Duration::from_secs(seconds), status_at(seconds).time);
    (history, timeline)
}

#[test]
fn two_hours_leave_fifteen_minutes_and_the_worst_pods() {
    let (history, timeline) = after(7200);
    // The node and the lasting pod in each frame. Each of 90 others in four, since it needs two readings.
    assert_eq!(history.frames.sizes(), [451, 2 * 451 + 90 * 4, 2 + 90]);
    assert_eq!(timeline.marks.len(), marks::MAX_MARKS + 1);
    assert_eq!([timeline.times[0], timeline.times[450]].map(Timestamp::as_second), [6300, 7200]);
    assert_eq!(timeline.series[5].values, [Some(0.25); 451]);
    let pods = &timeline.series[..5];
    assert_eq!((pods.len(), pods[4].name.as_deref(), pods[4].peak()), (5, Some("a/lasting"), 0.3));
    let first = &timeline.marks[0];
    assert_eq!((first.time.as_second(), first.text.as_str()), (7000, "cpu-contention: problem"));
}

#[test]
fn an_xid_from_before_the_start_has_no_mark() {
    let marks = after(1).1.marks;
    assert_eq!(
        marks.iter().map(|mark| (mark.text.as_str(), mark.count)).collect::<Vec<_>>(),
        [("Xid 1 at 0000:1a:00.0", 2)]
    );
}
