//! Which plots a timeline gives, and where in them each moment lies.

use jiff::{SignedDuration, Timestamp};

use crate::{
    archive::Redactor,
    model::{Quantity, Resource, Series, Status, Timeline},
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
    /// Its place among its kind, so that a GPU has the same colour in each plot.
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
    let of_pods = |resource, name| {
        (Quantity::PodPressure, Some(resource), format!("Pods that waited most for {name}"), "%")
    };
    let of_node = |quantity, title: &str, unit| (quantity, None, title.to_owned(), unit);
    let wanted = [
        of_node(Quantity::Pressure, "Pressure: time in which some task waited", "%"),
        of_node(Quantity::Contention, "Contention: waiting that the node is to blame for", "%"),
        of_pods(Resource::Cpu, "CPU"),
        of_pods(Resource::Memory, "memory"),
        of_pods(Resource::Io, "I/O"),
        of_node(Quantity::GpuTemperature, "GPU temperature", " C"),
        of_node(Quantity::GpuPower, "GPU power", " W"),
        of_node(Quantity::GpuUtilization, "GPU utilisation", "%"),
    ];
    let gpus: Vec<&Option<String>> = timeline
        .series
        .iter()
        .filter(|series| series.resource.is_none())
        .map(|series| &series.name)
        .collect();
    let chart = |(quantity, resource, title, unit): (Quantity, Option<Resource>, String, &'static str)| {
        let scale = if unit == "%" { 100.0 } else { 1.0 };
        let line = |(index, series): (usize, &Series)| Line {
            name: redactor.text(&name(series, status)),
            rank: gpus.iter().position(|&gpu| *gpu == series.name).unwrap_or(index),
            values: series.values.iter().map(|value| value.map(|value| value * scale)).collect(),
            peak: series.peak() * scale,
        };
        let is_wanted = |series: &&Series| {
            series.quantity == quantity && (resource.is_none() || series.resource == resource)
        };
        let lines: Vec<Line> = timeline.series.iter().filter(is_wanted).enumerate().map(line).collect();
        let peak = lines.iter().map(|line| line.peak).reduce(f32::max)?;
        Some(Chart { title, unit, top: (peak / 100.0).ceil().max(1.0) * 100.0, lines })
    };
    wanted.into_iter().filter_map(chart).collect()
}

fn name(series: &Series, status: &Status) -> String {
    let Some(name) = &series.name else {
        return series.resource.map(|resource| resource.to_string()).unwrap_or_default();
    };
    let gpu = status
        .sources
        .gpus()
        .iter()
        .find(|gpu| gpu.identity.address.is_some_and(|at| at.to_string() == *name));
    gpu.map_or_else(|| name.clone(), |gpu| format!("GPU {}", gpu.index))
}
