//! When a call may be made again.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

/// From half of `pause` to all of it, so that a fleet does not call in step.
pub(super) fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// A pause that doubles up to a limit.
pub(super) struct Backoff {
    next: Duration,
    max: Duration,
}

impl Backoff {
    pub(super) const fn new(first: Duration, max: Duration) -> Self {
        Self { next: first, max }
    }

    pub(super) fn pause(&mut self) -> Duration {
        let pause = jittered(self.next);
        self.next = (self.next * 2).min(self.max);
        pause
    }
}

const AFTER_FAILURE: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

/// The last failure of a call, and when to try again.
pub(super) struct Retry {
    backoff: Backoff,
    last: Option<(Instant, String)>,
}

impl Default for Retry {
    fn default() -> Self {
        Self { backoff: AFTER_FAILURE, last: None }
    }
}

impl Retry {
    pub(super) fn is_due(&self) -> bool {
        self.last.as_ref().is_none_or(|(due, _)| Instant::now() >= *due)
    }

    pub(super) fn failure(&self) -> Option<&str> {
        self.last.as_ref().map(|(_, why)| why.as_str())
    }

    pub(super) fn succeeded(&mut self) {
        *self = Self::default();
    }

    /// Returns the pause before the next try.
    pub(super) fn failed(&mut self, why: String) -> Duration {
        // A failure long after the last retry begins a new run of them.
        if self.last.as_ref().is_some_and(|(due, _)| due.elapsed() > 2 * self.backoff.max) {
            self.backoff = AFTER_FAILURE;
        }
        let pause = self.backoff.pause();
        self.last = Some((Instant::now() + pause, why));
        pause
    }
}

const MAX_KEYS_NAMED: usize = 8;

/// The keys, such as checks, whose writes the API server has refused.
///
/// They are retried one at a time, in turn, under one back-off. So many refused keys cost no more requests than one.
#[derive(Default)]
pub(super) struct Refusals {
    /// Each key with the reason for its last failure. The next to be retried is first.
    queue: VecDeque<(String, String)>,
    retry: Retry,
}

impl Refusals {
    pub(super) fn contains(&self, key: &str) -> bool {
        self.queue.iter().any(|(refused, _)| refused == key)
    }

    pub(super) fn is_due(&self) -> bool {
        self.retry.is_due()
    }

    /// The key to retry now, if any.
    pub(super) fn next_due(&self) -> Option<String> {
        self.queue.front().filter(|_| self.is_due()).map(|(key, _)| key.clone())
    }

    /// Puts the key last in the queue, and begins a pause unless one is running.
    pub(super) fn failed(&mut self, key: &str, why: String) {
        if self.is_due() {
            self.retry.failed(why.clone());
        }
        self.queue.retain(|(refused, _)| refused != key);
        self.queue.push_back((key.to_owned(), why));
    }

    /// Forgets the key. If it had been refused the pause ends too, since the cause may be gone for all of them.
    pub(super) fn succeeded(&mut self, key: &str) {
        if self.contains(key) {
            self.queue.retain(|(refused, _)| refused != key);
            self.retry.succeeded();
        }
    }

    /// Forgets the keys that have nothing left to write.
    pub(super) fn retain(&mut self, is_pending: impl Fn(&str) -> bool) {
        self.queue.retain(|(key, _)| is_pending(key));
        if self.queue.is_empty() {
            self.retry.succeeded();
        }
    }

    /// The keys and the first one's reason, as `a, b: why`. Sorted, so that a retry does not change the text.
    pub(super) fn describe(&self) -> Option<String> {
        let sorted: BTreeMap<&str, &str> = self.queue.iter().map(|(key, why)| (&**key, &**why)).collect();
        let why = sorted.values().next()?;
        let mut keys = sorted.keys().copied().take(MAX_KEYS_NAMED).collect::<Vec<_>>().join(", ");
        if sorted.len() > MAX_KEYS_NAMED {
            keys = format!("{keys} and {} more", sorted.len() - MAX_KEYS_NAMED);
        }
        Some(format!("{keys}: {why}"))
    }
}

const WRITES_IN_A_BURST: u32 = 10;

/// A bucket of tokens for each key, which allows a burst of writes and then a trickle.
///
/// This keeps a fight with another writer cheap, and one check from using up what another needs.
pub(super) struct RateLimiter<K> {
    one_every: Duration,
    /// When each bucket will be full again.
    full_at: BTreeMap<K, Instant>,
}

impl<K: Ord> RateLimiter<K> {
    pub(super) fn new(one_every: Duration) -> Self {
        Self { one_every, full_at: BTreeMap::new() }
    }

    pub(super) fn has_token(&self, key: K) -> bool {
        let limit = Instant::now() + self.one_every * (WRITES_IN_A_BURST - 1);
        self.full_at.get(&key).is_none_or(|&full_at| full_at <= limit)
    }

    pub(super) fn take_token(&mut self, key: K) {
        let now = Instant::now();
        let full_at = self.full_at.entry(key).or_insert(now);
        *full_at = now.max(*full_at) + self.one_every;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_their_limit_and_differ() {
        let mut backoff = AFTER_FAILURE;
        let pauses = [1, 2, 4, 8, 16, 30, 30, 30].map(|most| (Duration::from_secs(most), backoff.pause()));
        assert!(pauses.iter().all(|&(most, pause)| (most / 2..=most).contains(&pause)), "{pauses:?}");
        assert!(pauses[5] != pauses[6] || pauses[6] != pauses[7]);
    }
}
