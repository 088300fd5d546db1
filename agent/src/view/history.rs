//! What a check adds to the last minutes that a report plots.

use crate::model::{Quantity, Resource, SeriesKey, Status};

/// Takes a check's figures from each status. It has state, since a rate needs the reading before.
pub(crate) trait Tracker: Send {
    /// The value of each series now. It is asked about every two seconds.
    fn points(&mut self, status: &Status) -> Vec<(SeriesKey, f32)>;

    /// What has happened since the last call. It is asked for every status.
    fn events(&mut self, _status: &Status) -> Vec<Occurrence> {
        Vec::new()
    }
}

/// An event, which the plots mark.
#[derive(Clone)]
pub(crate) struct Occurrence {
    pub(crate) kind: &'static str,
    pub(crate) text: String,
    pub(crate) count: u64,
}

/// One plot, with a line for each series of a quantity.
pub(crate) struct Plot {
    pub(crate) title: String,
    pub(crate) quantity: Quantity,
    /// `None` takes the series of every resource.
    pub(crate) resource: Option<Resource>,
    /// As it follows a number. With `%`, the values are ratios.
    pub(crate) unit: &'static str,
    /// The name of a series' line, from the series' own name.
    pub(crate) legend: fn(&str, &Status) -> String,
}

impl Plot {
    pub(crate) fn new(title: impl Into<String>, quantity: Quantity, unit: &'static str) -> Self {
        Self { title: title.into(), quantity, resource: None, unit, legend: |name, _| name.to_owned() }
    }
}
