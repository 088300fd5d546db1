//! The poller and its workers, on a paused clock.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::SeqCst},
        mpsc as blocking,
    },
    time::Duration,
};

use jiff::Timestamp;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::yield_now,
    time::{Instant, advance},
};

use super::{host::fixture::host, *};
use crate::{
    config::Settings,
    engine::Event,
    model::{Key, Reading, Status},
};

const NUMBER: Key<u32> = Key::new("number");
const OTHER: Key<u32> = Key::new("other");
const INTERVAL: Duration = Duration::from_secs(10);

/// Stands in for the engine.
struct Rig {
    events: mpsc::UnboundedReceiver<(Event, oneshot::Sender<()>)>,
    settings: watch::Sender<Arc<Settings>>,
    /// While this is open, a blocking task keeps tokio from moving the clock when it has nothing to do.
    /// It ends after a minute, so that a test that waits in vain does not hang.
    _clock_held: blocking::Sender<()>,
}

impl Rig {
    fn start(sources: &[Source]) -> Self {
        let (clock_held, released) = blocking::channel();
        tokio::task::spawn_blocking(move || released.recv_timeout(Duration::from_secs(60)));
        let (settings, (events, queue)) = (watch::Sender::default(), mpsc::unbounded_channel());
        let status = Status::new(String::new(), String::new(), Timestamp::UNIX_EPOCH);
        let agent = Handle {
            host: host(&[]).1,
            pod_names: Default::default(),
            settings: settings.subscribe(),
            status: watch::channel(Arc::new(status)).1,
            stop: Default::default(),
            started: Instant::now(),
            events,
        };
        poll(sources, &agent).into_iter().for_each(|source| drop(tokio::spawn(source)));
        Self { events: queue, settings, _clock_held: clock_held }
    }

    /// The next update, as each source's name and its number or failure.
    async fn next(&mut self) -> String {
        let Some((Event::Source(update), applied)) = self.events.recv().await else { panic!("no update") };
        drop(applied);
        // Lets the source begin its sleep.
        yield_now().await;
        let told = [NUMBER, OTHER].into_iter().filter_map(|key| match update.readings.get(key) {
            Reading::Up { data } => Some(format!("{} {data}", key.name)),
            Reading::Failed { reason } => {
                Some(format!("{}: {}", key.name, reason.split(';').next().unwrap()))
            }
            _ => None,
        });
        told.collect::<Vec<_>>().join(", ")
    }

    async fn after(&mut self, time: Duration) -> String {
        advance(time).await;
        self.next().await
    }
}

/// Counts its readings in its own state, and first calls `before` with the count.
fn counter(key: Key<u32>, before: impl Fn(u32) + Clone + Send + Sync + 'static) -> Source {
    let read = move |count: &mut u32, _: &host::HostPath| {
        *count += 1;
        before(*count);
        Reading::up(*count)
    };
    Source::polled(key, "", |settings| settings.devices.interval, read)
}

#[tokio::test(start_paused = true)]
async fn a_read_that_hangs_fails_at_its_deadline_costs_one_thread_and_recovers() {
    let (release, released) = blocking::channel::<()>();
    let (released, reads) = (Arc::new(Mutex::new(released)), Arc::new(AtomicU32::new(0)));
    let begun = reads.clone();
    let mut rig = Rig::start(&[counter(NUMBER, move |count| {
        begun.fetch_add(1, SeqCst);
        if count == 2 {
            let _ = released.lock().unwrap().recv();
        }
    })]);
    assert_eq!(rig.next().await, "number 1");
    advance(INTERVAL).await;
    while reads.load(SeqCst) < 2 {
        yield_now().await;
    }
    advance(DEADLINE - Duration::from_secs(1)).await;
    assert!(rig.events.is_empty());
    assert_eq!(rig.after(Duration::from_secs(1)).await, "number: reading it hangs");
    for _ in 0..20 {
        assert_eq!(rig.after(INTERVAL).await, "number: reading it hangs");
    }
    assert_eq!(reads.load(SeqCst), 2);

    // The late result, which is 2, is never shown.
    drop(release);
    let mut next = "number: reading it hangs".to_owned();
    while next == "number: reading it hangs" {
        // The worker's thread runs in real time, so nothing says which step of the clock brings the next reading.
        advance(INTERVAL).await;
        std::thread::sleep(Duration::from_millis(1));
        yield_now().await;
        if !rig.events.is_empty() {
            next = rig.next().await;
        }
    }
    assert!(next.strip_prefix("number ").unwrap().parse::<u32>().unwrap() > 2, "{next}");
}

#[tokio::test(start_paused = true)]
async fn a_read_that_panics_fails_and_starts_afresh() {
    let mut rig = Rig::start(&[counter(NUMBER, |count| assert!(count < 2))]);
    assert_eq!(rig.next().await, "number 1");
    assert_eq!(rig.after(INTERVAL).await, "number: reading it crashed");
    assert_eq!(rig.after(INTERVAL).await, "number 1");
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_panics_fails_all_that_it_reads_and_is_started_again() {
    let starts = Arc::new(AtomicU32::new(0));
    let run = move |agent: Handle| {
        let start = starts.fetch_add(1, SeqCst);
        async move {
            assert!(start > 0);
            agent.record(NUMBER, Reading::up(start), Duration::ZERO).await;
        }
    };
    let mut rig =
        Rig::start(&[Source::with_loop(NUMBER, "", run), Source::read_with(OTHER, "", NUMBER.name)]);
    assert_eq!(rig.next().await, "number: reading it crashed, other: reading it crashed");
    assert_eq!(rig.after(Duration::from_secs(1)).await, "number 1");
}

#[tokio::test(start_paused = true)]
async fn a_longer_interval_is_no_hang_and_a_shorter_one_applies_at_once() {
    let mut rig = Rig::start(&[counter(NUMBER, |_| {})]);
    let reload = |rig: &Rig, seconds| {
        let mut settings = Settings::default();
        settings.devices.interval = Duration::from_secs(seconds);
        rig.settings.send_replace(Arc::new(settings));
    };
    assert_eq!(rig.next().await, "number 1");
    reload(&rig, 3600);
    for _ in 0..50 {
        yield_now().await;
        advance(Duration::from_secs(60)).await;
    }
    assert!(rig.events.is_empty());
    reload(&rig, 10);
    assert_eq!(rig.next().await, "number 2");
}
