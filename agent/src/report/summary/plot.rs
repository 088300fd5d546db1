//! The geometry of a chart, which the template `plot.html` draws as SVG.

use jiff::Timestamp;

use super::charts::{Axis, Chart, Line};
use crate::model::Mark;

/// A chart, laid out in the coordinates of its SVG.
pub(super) struct PlotLayout<'a> {
    pub(super) chart: &'a Chart,
    pub(super) axis: &'a Axis,
    pub(super) marks: &'a [Mark],
}

/// A horizontal grid line and its label.
pub(super) struct ValueTick {
    pub(super) y: f32,
    pub(super) value: f32,
}

/// A label on the time axis.
pub(super) struct TimeTick {
    pub(super) x: f32,
    /// SVG's `text-anchor`.
    pub(super) anchor: &'static str,
    pub(super) time: Timestamp,
}

/// The vertical line that shows a mark.
pub(super) struct Marker<'a> {
    pub(super) mark: &'a Mark,
    pub(super) x: f32,
    /// False if its number would overlap the previous one.
    pub(super) has_label: bool,
}

impl PlotLayout<'_> {
    pub(super) const WIDTH: f32 = 520.0;
    pub(super) const HEIGHT: f32 = 170.0;
    pub(super) const LEFT: f32 = 46.0;
    pub(super) const RIGHT: f32 = 510.0;
    pub(super) const TOP: f32 = 18.0;
    pub(super) const BOTTOM: f32 = 148.0;
    /// The number of line colours in the style sheet.
    pub(super) const COLOURS: usize = 8;
    const LABEL_WIDTH: f32 = 14.0;

    fn x(place: f32) -> f32 {
        Self::LEFT + place * (Self::RIGHT - Self::LEFT)
    }

    fn y(&self, value: f32) -> f32 {
        Self::BOTTOM - (value / self.chart.top).clamp(0.0, 1.0) * (Self::BOTTOM - Self::TOP)
    }

    pub(super) fn value_ticks(&self) -> [ValueTick; 3] {
        [0.0, self.chart.top / 2.0, self.chart.top].map(|value| ValueTick { y: self.y(value), value })
    }

    pub(super) fn time_ticks(&self) -> [TimeTick; 4] {
        let Axis { start, span, .. } = *self.axis;
        [(0, "start"), (1, "middle"), (2, "middle"), (3, "end")].map(|(third, anchor)| TimeTick {
            x: Self::x(third as f32 / 3.0),
            anchor,
            time: start.checked_add(span * third / 3).unwrap_or(start),
        })
    }

    pub(super) fn markers(&self) -> Vec<Marker<'_>> {
        let mut markers = Vec::new();
        let mut last_label = f32::MIN;
        for mark in self.marks {
            let x = Self::x(self.axis.place(mark.time));
            let has_label = x - last_label >= Self::LABEL_WIDTH;
            if has_label {
                last_label = x;
            }
            markers.push(Marker { mark, x, has_label });
        }
        markers
    }

    /// The SVG path data of a line. It breaks where a value is unknown, and `h0` makes a lone value a dot.
    pub(super) fn path(&self, line: &Line) -> String {
        let mut path = String::new();
        let mut is_drawing = false;
        for (&place, value) in self.axis.places.iter().zip(&line.values) {
            match *value {
                Some(value) if is_drawing => path += &format!("L{:.0} {:.1}", Self::x(place), self.y(value)),
                Some(value) => path += &format!("M{:.0} {:.1}h0", Self::x(place), self.y(value)),
                None => {}
            }
            is_drawing = value.is_some();
        }
        path
    }
}
