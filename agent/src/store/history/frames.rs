//! The figures over time, in two rings.
//!
//! A block of memory for each frame would keep its whole page resident for as long as the frame is kept.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use crate::model::{Series, SeriesKey, Timeline};

pub(super) const SPAN: Duration = Timeline::SPAN.unsigned_abs();

type Id = u32;

#[derive(Clone, Default)]
pub(super) struct Frames {
    /// When each was taken, and how many of `points` are its own.
    frames: VecDeque<(Duration, usize)>,
    points: VecDeque<(Id, f32)>,
    /// With when each last had a point.
    keys: BTreeMap<SeriesKey, (Id, Duration)>,
    last_id: Id,
}

impl Frames {
    pub(super) fn latest(&self) -> Option<Duration> {
        self.frames.back().map(|&(at, _)| at)
    }

    pub(super) fn push(&mut self, at: Duration, points: impl Iterator<Item = (SeriesKey, f32)>) {
        let is_old = |then: Duration| at.saturating_sub(then) > SPAN;
        while let Some((_, count)) = self.frames.pop_front_if(|(then, _)| is_old(*then)) {
            self.points.drain(..count);
        }
        self.keys.retain(|_, (_, last_used)| !is_old(*last_used));
        let earlier = self.points.len();
        for (key, value) in points {
            let (id, last_used) = self.keys.entry(key).or_insert_with(|| {
                self.last_id = self.last_id.wrapping_add(1);
                (self.last_id, at)
            });
            *last_used = at;
            self.points.push_back((*id, value));
        }
        self.frames.push_back((at, self.points.len() - earlier));
        // A ring goes round all of its capacity, which would double as it grows and stay once a busy spell is over.
        let length = self.points.len();
        if self.points.capacity() > length + length / 4 {
            self.points.shrink_to(length + length / 8);
        }
    }

    /// The frames that `time_of` gives a time. Of a quantity with many series, only those with the highest totals.
    pub(super) fn export<T>(&self, time_of: impl Fn(Duration) -> Option<T>) -> (Vec<T>, Vec<Series>) {
        let mut end = 0;
        let with_points = |&(at, count): &(Duration, usize)| {
            end += count;
            Some((time_of(at)?, self.points.range(end - count..end)))
        };
        let (times, frames): (Vec<T>, Vec<_>) = self.frames.iter().filter_map(with_points).unzip();
        let shown = self.shown(frames.iter().cloned().flatten());
        let mut columns: BTreeMap<Id, Vec<Option<f32>>> =
            shown.values().map(|&id| (id, vec![None; times.len()])).collect();
        for (index, points) in frames.into_iter().enumerate() {
            for (id, value) in points {
                if let Some(cell) = columns.get_mut(id).and_then(|column| column.get_mut(index)) {
                    *cell = Some((value * 1000.0).round() / 1000.0);
                }
            }
        }
        let series = |((quantity, resource, name), id): (&SeriesKey, Id)| {
            let values = columns.remove(&id)?;
            Some(Series { quantity: *quantity, resource: *resource, name: name.clone(), values })
        };
        (times, shown.into_iter().filter_map(series).collect())
    }

    fn shown<'a>(&self, points: impl Iterator<Item = &'a (Id, f32)>) -> BTreeMap<&SeriesKey, Id> {
        let mut totals: BTreeMap<Id, f32> = BTreeMap::new();
        points.for_each(|&(id, value)| *totals.entry(id).or_default() += value);
        let mut used: Vec<(&SeriesKey, Id, f32)> =
            self.keys.iter().filter_map(|(key, &(id, _))| Some((key, id, *totals.get(&id)?))).collect();
        let mut shown = BTreeMap::new();
        for alike in used.chunk_by_mut(|(a, ..), (b, ..)| (a.0, a.1) == (b.0, b.1)) {
            alike.sort_by(|(.., a), (.., b)| b.total_cmp(a));
            let kept = alike.iter().enumerate();
            let kept = kept.filter(|(rank, (key, ..))| *rank < key.0.max_series);
            shown.extend(kept.map(|(_, &(key, id, _))| (key, id)));
        }
        shown
    }

    /// How many frames, points and keys it holds.
    #[cfg(test)]
    pub(super) fn sizes(&self) -> [usize; 3] {
        [self.frames.len(), self.points.len(), self.keys.len()]
    }
}

#[test]
fn the_room_for_points_follows_their_number_up_and_down() {
    let key = |pod: u32| (crate::model::Quantity::new("ratio"), None, Some(pod.to_string()));
    let mut frames = Frames::default();
    for step in 0..1000 {
        let pods = if step < 500 { 110 } else { 4 };
        frames.push(Duration::from_secs(2 * step), (0..pods).map(|pod| (key(pod), 0.5)));
        assert!(4 * frames.points.capacity() <= 5 * frames.points.len(), "at step {step}");
    }
    assert_eq!(frames.points.len(), 4 * 451);
}
