//! The manual's pages.

use std::{collections::BTreeSet, fs};

use crate::in_repository;

pub fn page(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

/// Every metric of a scrape in the text format is named on one of the pages.
#[track_caller]
pub fn assert_metrics_are_documented(scrape: &str, pages: &[&str]) {
    let text: String = pages.iter().map(|path| page(path)).collect();
    let series = scrape.lines().filter(|line| line.starts_with("plimsoll_"));
    let mut names: BTreeSet<&str> = series.map(|line| line.split(['{', ' ']).next().unwrap()).collect();
    assert!(!names.is_empty(), "{scrape}");
    names.retain(|name| !text.contains(&format!("`{name}`")));
    assert!(names.is_empty(), "{pages:?} lack {names:?}");
}
