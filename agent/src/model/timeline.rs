//! The last minutes, as `history.json` has them and the summaries plot them.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::Resource;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Timeline {
    pub(crate) times: Vec<Timestamp>,
    pub(crate) series: Vec<Series>,
    /// The oldest first.
    pub(crate) marks: Vec<Mark>,
}

impl Timeline {
    pub(crate) const SPAN: SignedDuration = SignedDuration::from_mins(15);
}

/// What a series measures.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(into = "&str")]
pub(crate) struct Quantity {
    /// It ends in its unit, as in `pressureRatio`.
    pub(crate) name: &'static str,
    /// Of the series for one resource, only this many with the highest totals are shown.
    pub(crate) max_series: usize,
}

impl Quantity {
    pub(crate) const fn new(name: &'static str) -> Self {
        Self { name, max_series: usize::MAX }
    }
}

impl From<Quantity> for &str {
    fn from(quantity: Quantity) -> Self {
        quantity.name
    }
}

/// The first three fields of a [`Series`], which tell it from the others.
pub(crate) type SeriesKey = (Quantity, Option<Resource>, Option<String>);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Series {
    pub(crate) quantity: Quantity,
    pub(crate) resource: Option<Resource>,
    /// The pod or the device.
    pub(crate) name: Option<String>,
    /// One for each of the times.
    pub(crate) values: Vec<Option<f32>>,
}

impl Series {
    pub(crate) fn peak(&self) -> f32 {
        self.values.iter().flatten().copied().fold(0.0, f32::max)
    }
}

/// Something that happened at one moment.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Mark {
    pub(crate) time: Timestamp,
    /// The state that a verdict changed to, or a check's own word for a kind of event.
    pub(crate) kind: &'static str,
    pub(crate) text: String,
    /// How many alike followed closely, itself included.
    pub(crate) count: u64,
}
