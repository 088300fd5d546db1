//! When a call may be made again.

use std::time::Duration;

use tokio::time::Instant;

/// From half of `pause` to all of it, so that a fleet does not call in step.
pub(super) fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// A pause that doubles up to a limit.
pub(super) struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub(super) const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    pub(super) fn pause(&mut self) -> Duration {
        let pause = jittered(self.next);
        self.next = (self.next * 2).min(self.longest);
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
        if self.last.as_ref().is_some_and(|(due, _)| due.elapsed() > 2 * self.backoff.longest) {
            self.backoff = AFTER_FAILURE;
        }
        let pause = self.backoff.pause();
        self.last = Some((Instant::now() + pause, why));
        pause
    }
}

const WRITES_IN_A_BURST: u32 = 10;

/// Allows a burst of writes and then a trickle, so that a fight with another writer stays cheap.
pub(super) struct RateLimiter {
    one_every: Duration,
    /// When the bucket of tokens will be full again.
    full_at: Instant,
}

impl RateLimiter {
    pub(super) fn new(one_every: Duration) -> Self {
        Self { one_every, full_at: Instant::now() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.full_at > Instant::now() + self.one_every * (WRITES_IN_A_BURST - 1)
    }

    pub(super) fn take_token(&mut self) {
        self.full_at = self.full_at.max(Instant::now()) + self.one_every;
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
