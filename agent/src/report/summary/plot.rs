//! A chart as SVG.

use std::{fmt, fmt::Write};

use super::charts::{Axis, Chart, Line};
use crate::{archive::html::escape, model::Mark};

const WIDTH: f32 = 520.0;
const HEIGHT: f32 = 170.0;
const LEFT: f32 = 46.0;
const RIGHT: f32 = 510.0;
const TOP: f32 = 18.0;
const BOTTOM: f32 = 148.0;
/// As many as the style sheet has.
const COLOURS: usize = 8;
const LABEL_WIDTH: f32 = 14.0;

fn x(place: f32) -> f32 {
    LEFT + place * (RIGHT - LEFT)
}

pub(super) fn figure(page: &mut String, chart: &Chart, axis: &Axis, marks: &[Mark]) -> fmt::Result {
    let (title, unit) = (escape(&chart.title), chart.unit);
    let y = |value: f32| BOTTOM - (value / chart.top).clamp(0.0, 1.0) * (BOTTOM - TOP);
    write!(
        page,
        r#"<figure><figcaption>{title}</figcaption><svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">"#
    )?;
    for value in [0.0, chart.top / 2.0, chart.top] {
        let (y, x) = (y(value), LEFT - 5.0);
        write!(
            page,
            r#"<path class="grid" d="M{LEFT} {y}H{RIGHT}"/><text x="{x}" y="{y}" dy="4" text-anchor="end">{value}{unit}</text>"#
        )?;
    }
    for (third, anchor) in (0..).zip(["start", "middle", "middle", "end"]) {
        let time = axis.start.checked_add(axis.span * third / 3).unwrap_or(axis.start).strftime("%H:%M:%S");
        write!(
            page,
            r#"<text x="{:.1}" y="{}" text-anchor="{anchor}">{time}</text>"#,
            x(third as f32 / 3.0),
            HEIGHT - 6.0
        )?;
    }
    let mut last_label = f32::MIN;
    for (number, mark) in (1..).zip(marks) {
        let (x, kind, text) = (x(axis.place(mark.time)), mark.kind, escape(&mark.text));
        write!(
            page,
            r#"<g class="mark {kind}"><title>{number}: {text}</title><path d="M{x:.1} {TOP}V{BOTTOM}"/>"#
        )?;
        if x - last_label >= LABEL_WIDTH {
            write!(page, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{number}</text>"#, TOP - 5.0)?;
            last_label = x;
        }
        page.push_str("</g>");
    }
    for line in &chart.lines {
        let (colour, path, name) = (line.rank % COLOURS, path(line, axis, y)?, escape(&line.name));
        write!(page, r#"<path class="line c{colour}" d="{path}"><title>{name}</title></path>"#)?;
    }
    page.push_str("</svg><ul>");
    for Line { name, rank, peak, .. } in &chart.lines {
        write!(
            page,
            r#"<li><i class="c{}"></i>{} <small>peak {peak:.0}{unit}</small></li>"#,
            rank % COLOURS,
            escape(name)
        )?;
    }
    writeln!(page, "</ul></figure>")
}

/// It breaks where a value is unknown. `h0` makes a lone value a dot.
fn path(line: &Line, axis: &Axis, y: impl Fn(f32) -> f32) -> Result<String, fmt::Error> {
    let (mut path, mut is_drawing) = (String::new(), false);
    for (&place, value) in axis.places.iter().zip(&line.values) {
        match value {
            Some(value) if is_drawing => write!(path, "L{:.0} {:.1}", x(place), y(*value))?,
            Some(value) => write!(path, "M{:.0} {:.1}h0", x(place), y(*value))?,
            None => {}
        }
        is_drawing = value.is_some();
    }
    Ok(path)
}
