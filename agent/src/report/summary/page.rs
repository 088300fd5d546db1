//! A summary as one page, which runs no script and loads nothing.

use std::{fmt, fmt::Write};

use super::{
    Summary,
    charts::Axis,
    plot,
    tables::{self, ALARMS, Table},
};
use crate::archive::{html, html::escape};

pub(super) fn render(summary: &Summary, axis: &Axis) -> String {
    let mut page = String::new();
    // Writing to a string cannot fail.
    let _ = write(&mut page, summary, axis);
    page
}

fn write(page: &mut String, summary: &Summary, axis: &Axis) -> fmt::Result {
    page.push_str(&html::top(&summary.headline, &summary.occasion, summary.has_problem));
    summary.findings.iter().try_for_each(|findings| table(page, findings))?;
    if !summary.charts.is_empty() {
        writeln!(page, r#"<h2>{} <small>UTC</small></h2><div class="plots">"#, axis.title())?;
        summary.charts.iter().try_for_each(|chart| plot::figure(page, chart, axis, &summary.marks))?;
        page.push_str("</div>\n");
    }
    table(page, &tables::marks(&summary.marks))?;
    summary.details.iter().try_for_each(|details| table(page, details))?;
    page.write_str(html::END)
}

fn table(page: &mut String, table: &Table) -> fmt::Result {
    if table.rows.is_empty() && table.note.is_none() {
        return Ok(());
    }
    writeln!(page, "<h2>{}</h2>", table.title)?;
    if !table.rows.is_empty() {
        page.push_str(r#"<div class="wide"><table><tr>"#);
        table.header.iter().try_for_each(|name| write!(page, "<th>{}</th>", escape(name)))?;
        for row in &table.rows {
            let is_alarm = row.iter().any(|cell| ALARMS.iter().any(|alarm| cell.starts_with(alarm)));
            page.push_str(if is_alarm { "</tr>\n<tr class=\"alarm\">" } else { "</tr>\n<tr>" });
            row.iter().try_for_each(|cell| write!(page, "<td>{}</td>", escape(cell)))?;
        }
        page.push_str("</tr></table></div>\n");
    }
    table.note.iter().try_for_each(|note| writeln!(page, "<p>{}</p>", escape(note)))
}
