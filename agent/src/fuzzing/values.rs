//! Parsers of one value, each held to a simpler account of it.

use std::collections::BTreeSet;

use crate::{
    checks::contention::model::CpuSet,
    metrics::{Format, accepts_gzip},
    model::quantity::thousandths,
};

/// Nothing is chosen that was not named, and neither case nor order matters.
pub(super) fn accept(input: &[u8]) -> bool {
    let choose = |header: &str| (Format::accepted_by(header) == Format::OpenMetrics, accepts_gzip(header));
    let header = String::from_utf8_lossy(input);
    let (lower, (open_metrics, gzip)) = (header.to_ascii_lowercase(), choose(&header));
    assert!((!open_metrics || lower.contains("openmetrics")) && (!gzip || lower.contains("gzip")));
    assert_eq!(choose(&lower.rsplit(',').collect::<Vec<_>>().join(",")), (open_metrics, gzip));
    open_metrics || gzip
}

pub(super) fn cpu_list(input: &[u8]) -> bool {
    let list = String::from_utf8_lossy(input);
    let Some(set) = CpuSet::parse(&list) else { return false };
    let range = |range: &str| {
        let ends: Vec<u32> = range.split('-').map(|end| end.parse().unwrap()).collect();
        ends[0]..=ends[ends.len() - 1]
    };
    let ranges: BTreeSet<&str> = list.trim().split(',').collect();
    let expected: BTreeSet<u32> = ranges.into_iter().flat_map(range).collect();
    assert_eq!([set.len(), set.overlap(&set)], [expected.len() as u32; 2]);
    assert!(set.iter().eq(expected));
    true
}

/// Floating point agrees, but for rounding up.
pub(super) fn quantity(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Some(read) = thousandths(&text) else { return false };
    let decimal = "n u m - k M G T P E".split(' ').zip(-3..).map(|(unit, step)| (unit, 1000_f64.powi(step)));
    let binary = "Ki Mi Gi Ti Pi Ei".split(' ').zip(1..).map(|(unit, step)| (unit, 1024_f64.powi(step)));
    let with_unit = decimal.chain(binary).find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)));
    let (number, scale) = with_unit.unwrap_or((&text, 1.0));
    let expected = number.parse::<f64>().unwrap() * scale * 1e3;
    assert!((expected * (1.0 - 1e-12)..=expected * (1.0 + 1e-12) + 1.0).contains(&(read as f64)), "{read}");
    true
}
