//! Parsers for single values. Each error quotes the value and says what would do.

use std::{net::SocketAddr, ops::RangeInclusive, path::PathBuf, time::Duration};

use humantime::format_duration;

use super::hint;
use crate::model::{
    Effect, Named,
    text::{is_object_name, printable},
};

pub(super) const MAX_VALUE_LENGTH: usize = 4096;

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text))
}

pub(super) fn clean(text: &str) -> Result<&str, String> {
    let text = text.trim();
    if text.is_empty() {
        Err("the value is empty; give one, or leave the setting out".to_owned())
    } else if text.len() > MAX_VALUE_LENGTH {
        Err(format!("the value is longer than the limit of {MAX_VALUE_LENGTH} bytes"))
    } else if text.contains(char::REPLACEMENT_CHARACTER) {
        Err(format!("{} is not valid UTF-8; write it in that encoding", quoted(text)))
    } else if text.starts_with(['“', '”', '‘', '’', '„']) {
        Err(format!("{} has curly quotes; use straight ones, or none", printable(text)))
    } else if text.contains(char::is_control) {
        Err(format!("{} has a line break or control character; write it on one line", quoted(text)))
    } else {
        Ok(text)
    }
}

pub(super) fn choice<T: Named>(text: &str) -> Result<T, String> {
    T::from_name(text).ok_or_else(|| {
        let names: Vec<&str> = T::ALL.iter().map(|value| value.name()).collect();
        let guess = hint::closest(text, names.iter().copied());
        let guess = guess.map(|guess| format!("; did you mean {guess}?")).unwrap_or_default();
        format!("{} is not one of {}{guess}", quoted(text), names.join(", "))
    })
}

pub(super) fn effect(text: &str) -> Result<Effect, String> {
    if text.eq_ignore_ascii_case("NoExecute") {
        return Err(
            "NoExecute is refused, since it evicts pods; use NoSchedule, PreferNoSchedule or none".to_owned()
        );
    }
    choice(text)
}

pub(super) fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("{} is neither on nor off; write true or false", quoted(text))),
    }
}

pub(super) fn whole(text: &str, allowed: RangeInclusive<usize>) -> Result<usize, String> {
    let (least, most) = (allowed.start(), allowed.end());
    let number = text.parse().ok().filter(|number| allowed.contains(number));
    number.ok_or_else(|| format!("{} is not a whole number from {least} to {most}", quoted(text)))
}

/// A bare number is seconds.
pub(super) fn duration(text: &str, allowed: RangeInclusive<Duration>) -> Result<Duration, String> {
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // In lower case, "30S" works and "1M" is a minute. No setting allows a month.
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    let duration =
        parsed.ok_or_else(|| format!("{} is not a duration; write one like 30s or 1m30s", quoted(text)))?;
    if allowed.contains(&duration) {
        return Ok(duration);
    }
    let (least, most) = (format_duration(*allowed.start()), format_duration(*allowed.end()));
    Err(format!("{} is out of range; give from {least} to {most}", quoted(text)))
}

pub(super) fn size(text: &str, allowed: RangeInclusive<u64>) -> Result<u64, String> {
    let (least, most) = (show_size(*allowed.start()), show_size(*allowed.end()));
    let bytes =
        text.parse().ok().map(|size: bytesize::ByteSize| size.0).filter(|bytes| allowed.contains(bytes));
    bytes.ok_or_else(|| {
        format!("{} is not a size from {least} to {most}; write one like 512Ki or 1Mi", quoted(text))
    })
}

/// Exact, so that it reads back the same.
pub(super) fn show_size(bytes: u64) -> String {
    let whole =
        [(30, "Gi"), (20, "Mi"), (10, "Ki")].into_iter().find(|&(shift, _)| bytes.trailing_zeros() >= shift);
    whole.map_or_else(|| bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}

/// `40%` or `0.4`. A bare `40` could be meant as either.
pub(super) fn share(text: &str) -> Result<f64, String> {
    let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |number| (number.trim_end(), 100.0));
    let share =
        number.parse::<f64>().ok().map(|number| number / scale).filter(|share| (0.01..=1.0).contains(share));
    share.ok_or_else(|| format!("{} is not a share from 1% to 100%; write one like 40% or 0.4", quoted(text)))
}

pub(super) fn show_percent(share: f64) -> String {
    format!("{}%", (share * 1e6).round() / 1e4)
}

pub(super) fn path(text: &str) -> Result<PathBuf, String> {
    if text.starts_with("~/") {
        return Err(format!(
            "{} starts with ~, which only a shell expands; write the whole path",
            quoted(text)
        ));
    }
    std::path::absolute(text).map_err(|error| format!("{} is not a usable path: {error}", quoted(text)))
}

pub(super) fn existing(text: &str, is_directory: bool) -> Result<PathBuf, String> {
    let (path, kind) = (path(text)?, if is_directory { "directory" } else { "file" });
    match path.metadata() {
        Ok(found) if found.is_dir() == is_directory => Ok(path),
        Ok(_) => Err(format!("{} is no {kind}; give one", quoted(text))),
        Err(error) => Err(format!("cannot use {}: {error}; give a {kind} that exists", quoted(text))),
    }
}

pub(super) fn object_name(text: &str) -> Result<String, String> {
    if is_object_name(text) {
        return Ok(text.to_owned());
    }
    Err(format!(
        "{} is not a Kubernetes name; use at most 253 lower-case letters, digits, '-' and '.'",
        quoted(text)
    ))
}

/// `:PORT` is every address, as in Prometheus exporters.
pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let spelt_out = match text.rsplit_once(':') {
        Some(("", port)) => format!("[::]:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    spelt_out.parse().map_err(|_| {
        format!(
            "{} is not an address with a port; write one like 127.0.0.1:9797, [::1]:9797 or :9797",
            quoted(text)
        )
    })
}
