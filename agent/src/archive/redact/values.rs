//! Finds where a value ends, in shell commands, JSON, YAML, headers and URLs.

use std::ops::Range;

pub(super) const MAX_NAME_LENGTH: usize = 128;
/// Values that are never secret, and are often what an error is about.
const HARMLESS: [&str; 8] = ["true", "false", "null", "nil", "<nil>", "none", "{}", "[]"];
/// What may come before a quote. The first three begin a list.
const OPENERS: [&str; 10] = ["[]string{", "[", "[ ", "b", "u", "$", "Some(", "Secret(", "SecretStr(", ""];
const STREAMS: [&[u8]; 2] = [b" stdout", b" stderr"];

/// The range of the value after `prefix`, which covers the end of a name and its separator.
pub(super) fn after(text: &[u8], prefix: Range<usize>) -> Range<usize> {
    let Some((before, rest)) = text.split_at_checked(prefix.end) else { return 0..0 };
    let Some((ahead, prefix_text)) = before.split_at_checked(prefix.start) else { return 0..0 };
    let value = quoted(rest)
        .or_else(|| block(before, rest))
        .unwrap_or_else(|| 0..bare(rest, ValueStyle::of(ahead, prefix_text)));
    prefix.end + value.start..prefix.end + value.end
}

pub(super) fn is_harmless(value: &[u8]) -> bool {
    let is_punctuation = |rest: &[u8]| rest.iter().all(|byte| b",}])".contains(byte));
    HARMLESS.iter().any(|word| {
        value
            .split_at_checked(word.len())
            .is_some_and(|(start, rest)| start.eq_ignore_ascii_case(word.as_bytes()) && is_punctuation(rest))
    })
}

/// The range inside the quotes. In JSON nested in JSON the quotes are escaped, and a quote in the value has
/// more backslashes.
fn quoted(rest: &[u8]) -> Option<Range<usize>> {
    let inside = |opener: &str| {
        let rest = rest.strip_prefix(opener.as_bytes())?;
        let depth = rest.iter().take_while(|&&byte| byte == b'\\').count();
        let mark = rest.get(..=depth).filter(|mark| matches!(mark.last(), Some(b'"' | b'\'' | b'`')))?;
        Some((opener.len() + mark.len(), mark, opener.starts_with('[')))
    };
    let (start, mark, is_list) = OPENERS.into_iter().find_map(inside)?;
    // What can join two quoted parts: a list's separator, or a shell's escaped quote.
    let joints: &[&[u8]] = if is_list { &[b",", b", ", b" "] } else { &[br"\'", br#""'""#] };
    let depth = mark.len() - 1;
    let mut backslashes = 0;
    let mut at = start;
    while let Some(&byte) = rest.get(at).filter(|&&byte| byte != b'\n') {
        if mark.last() == Some(&byte) && backslashes % (2 * depth + 2) == depth {
            let next = rest.get(at + 1..)?;
            let is_next =
                |joint: &&&[u8]| next.strip_prefix(**joint).is_some_and(|next| next.starts_with(mark));
            let Some(joint) = joints.iter().find(is_next) else { return Some(start..at - depth) };
            at += joint.len() + mark.len();
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
        at += 1;
    }
    Some(start..at)
}

/// The range of a YAML block scalar: `|` or `>`, and the lines below it that are indented further.
fn block(before: &[u8], rest: &[u8]) -> Option<Range<usize>> {
    let ([b'|' | b'>', b'-' | b'+', behind @ ..] | [b'|' | b'>', behind @ ..]) = rest else { return None };
    // Check this first. The line may be long and hold many names, and finding its end for each would be slow.
    if behind.iter().take_while(|&&byte| byte != b'\n').any(|byte| !byte.is_ascii_whitespace()) {
        return None;
    }
    let mut lines = rest.split(|&byte| byte == b'\n');
    let first = lines.next()?;
    let own = indent(before.rsplit(|&byte| byte == b'\n').next()?)?;
    let within = lines.take_while(|line| indent(line).is_none_or(|indent| indent > own));
    let end = first.len() + within.map(|line| line.len() + 1).sum::<usize>();
    Some(0..rest.get(..end)?.trim_ascii_end().len())
}

/// A line's indentation, after the timestamp and stream if it is a log line. `None` for an empty line.
fn indent(line: &[u8]) -> Option<usize> {
    let behind_time = line.get(line.iter().position(|&byte| byte == b' ').unwrap_or(0)..)?;
    let text = STREAMS.iter().find_map(|stream| behind_time.strip_prefix(*stream)).unwrap_or(line);
    text.iter().position(|byte| !byte.is_ascii_whitespace())
}

#[derive(Clone, Copy, PartialEq)]
enum ValueStyle {
    Word,
    InQuery,
    /// A value that may hold spaces: in a header, or where the name is first on its line or in its string.
    Phrase,
    InSingleQuotes,
    Cookies,
}

impl ValueStyle {
    fn of(ahead: &[u8], prefix: &[u8]) -> Self {
        let starts =
            |name: &[u8]| prefix.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
        let name = ahead.iter().rev().take(MAX_NAME_LENGTH).take_while(is_in_name).count();
        let (ahead, name) = ahead.split_at(ahead.len() - name);
        let indent = ahead.iter().rev().take_while(|byte| b" \t".contains(byte)).count();
        let words = ahead.get(..ahead.len() - indent).unwrap_or_default();
        let is_first = words.is_empty()
            || [b"\n".as_slice(), b"export"].iter().chain(&STREAMS).any(|start| words.ends_with(start));
        let is_flag = prefix.trim_ascii_start().starts_with(b"-") && name.is_empty();
        match (ahead.last(), prefix.first()) {
            _ if starts(b"cookie") => Self::Cookies,
            (Some(b'?' | b'&'), _) | (_, Some(b'?' | b'&' | b'\\')) => Self::InQuery,
            (Some(b'\\'), _) if name.starts_with(b"u0026") => Self::InQuery,
            (Some(b'\''), _) if prefix.ends_with(b"=") || starts(b"authorization") => Self::InSingleQuotes,
            (Some(b'"'), _) if prefix.ends_with(b"=") => Self::Phrase,
            _ if starts(b"authorization") || prefix.contains(&b'\n') || (is_first && !is_flag) => {
                Self::Phrase
            }
            _ => Self::Word,
        }
    }
}

/// The length of an unquoted value. If it is inside a string, it ends where the string does.
fn bare(rest: &[u8], style: ValueStyle) -> usize {
    // Nothing, an object, or the next flag.
    if rest.starts_with(b"--")
        || (rest.starts_with(b"{") && matches!(rest.get(1), Some(b'"' | b'\\' | b'\n')))
    {
        return 0;
    }
    let ends_here = |at: usize| match rest.get(at..).unwrap_or_default() {
        [] | [b'\n' | b'\r' | 0, ..] => true,
        [b'"'] | [b'"', b',' | b'}' | b']' | b' ' | b'\n', ..] | [b',', b'"' | b'\n', ..] => true,
        [b'\\', b'"', b',' | b'}' | b']' | b'"', ..] => true,
        [b'\''] | [b'\'', b',' | b']' | b')' | b' ' | b'\n', ..] => style == ValueStyle::InSingleQuotes,
        [b',', next @ ..] => next.starts_with(b"ValueFrom:"),
        [b'&', ..] | [b'\\', b'u', b'0', b'0', b'2', b'6', ..] => style == ValueStyle::InQuery,
        [b' ' | b'\t', next @ ..] => match style {
            ValueStyle::Word | ValueStyle::InQuery => true,
            ValueStyle::Phrase | ValueStyle::InSingleQuotes => is_assignment(next),
            ValueStyle::Cookies => false,
        },
        _ => false,
    };
    (0..rest.len()).find(|&at| ends_here(at)).unwrap_or(rest.len())
}

/// Whether a word starts with `NAME=value`. Base64 can end in `=` too, but then nothing follows.
fn is_assignment(word: &[u8]) -> bool {
    let name =
        word.iter().take(MAX_NAME_LENGTH).take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_');
    matches!(word.get(name.count()..), Some([b'=', next, ..]) if next.is_ascii_alphanumeric() || *next == b'/')
}
