//! Which plots a timeline gives, and where in them each moment lies.

use jiff::{SignedDuration, Timestamp};

use crate::{
    archive::Redactor,
    checks,
    model::{Series, Status, Timeline},
    view::Plot,
};

const MIN_SPAN: SignedDuration = SignedDuration::from_mins(1);

pub(super) struct Chart {
    pub(super) title: String,
    pub(super) unit: &'static str,
    /// The value at the upper edge. The lower is zero.
    pub(super) top: f32,
    pub(super) lines: Vec<Line>,
}

pub(super) struct Line {
    pub(super) name: String,
    /// Its place among its kind, so that a device has the same colour in each plot.
    pub(super) rank: usize,
    /// In the chart's unit, one for each time.
    pub(super) values: Vec<Option<f32>>,
    pub(super) peak: f32,
}

/// From the first moment recorded to the report's own.
pub(super) struct Axis {
    pub(super) start: Timestamp,
    pub(super) span: SignedDuration,
    /// Of each time, from 0 to 1.
    pub(super) places: Vec<f32>,
}

impl Axis {
    pub(super) fn new(timeline: &Timeline, end: Timestamp) -> Self {
        let recorded = timeline.times.first().map(|&first| end.duration_since(first)).unwrap_or_default();
        let span = recorded.clamp(MIN_SPAN, Timeline::SPAN);
        let mut axis = Self { start: end.checked_sub(span).unwrap_or(end), span, places: Vec::new() };
        axis.places = timeline.times.iter().map(|&time| axis.place(time)).collect();
        axis
    }

    pub(super) fn place(&self, time: Timestamp) -> f32 {
        time.duration_since(self.start).div_duration_f32(self.span).clamp(0.0, 1.0)
    }

    pub(super) fn title(&self) -> String {
        match (self.span.as_secs() + 30) / 60 {
            1 => "The last minute".to_owned(),
            minutes => format!("The last {minutes} minutes"),
        }
    }
}

pub(super) fn of(timeline: &Timeline, status: &Status, redactor: &Redactor) -> Vec<Chart> {
    let mut devices: Vec<&Option<String>> = Vec::new();
    for series in timeline.series.iter().filter(|series| series.resource.is_none()) {
        if !devices.contains(&&series.name) {
            devices.push(&series.name);
        }
    }
    let chart = |plot: Plot| {
        let scale = if plot.unit == "%" { 100.0 } else { 1.0 };
        let name = |series: &Series| match &series.name {
            Some(name) => (plot.legend)(name, status),
            None => series.resource.map(|resource| resource.to_string()).unwrap_or_default(),
        };
        let line = |(index, series): (usize, &Series)| Line {
            name: redactor.text(&name(series)),
            rank: devices.iter().position(|&device| *device == series.name).unwrap_or(index),
            values: series.values.iter().map(|value| value.map(|value| value * scale)).collect(),
            peak: series.peak() * scale,
        };
        let is_wanted = |series: &&Series| {
            series.quantity == plot.quantity && (plot.resource.is_none() || series.resource == plot.resource)
        };
        let lines: Vec<Line> = timeline.series.iter().filter(is_wanted).enumerate().map(line).collect();
        let peak = lines.iter().map(|line| line.peak).reduce(f32::max)?;
        Some(Chart { title: plot.title, unit: plot.unit, top: (peak / 100.0).ceil().max(1.0) * 100.0, lines })
    };
    checks::views().flat_map(|view| view.plots()).filter_map(chart).collect()
}
