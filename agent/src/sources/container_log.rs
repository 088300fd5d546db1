//! The end of a container's log, in CRI's format or Docker's, as lines of `TIME STREAM TEXT`.
//!
//! Runtimes split a long line into records, and so can split a secret. Here they are joined again.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

use serde::Deserialize;

use super::excerpt::Excerpt;
use crate::archive::plain::push_line;

/// Read before the tail, to learn whether its first records continue a line. A record has 16 KiB.
const LEAD_IN: u64 = 64 << 10;
const STREAMS: [&str; 2] = ["stdout", "stderr"];

struct Record<'a> {
    time: Cow<'a, [u8]>,
    stream: &'static str,
    text: Cow<'a, [u8]>,
    ends_line: bool,
}

impl Record<'_> {
    fn has_plain_time(&self) -> bool {
        self.time.iter().all(u8::is_ascii_graphic)
    }
}

/// `rotated` is what the log was before the kubelet last rotated it. A line can go on from one to the other.
pub(crate) fn tail(rotated: Option<File>, log: File, limit: u64) -> io::Result<Excerpt> {
    let lengths = rotated.into_iter().chain([log]).map(|file| Ok((file.metadata()?.len(), file)));
    let files = lengths.collect::<io::Result<Vec<(u64, File)>>>()?;
    let total = files.iter().fold(0, |sum: u64, (length, _)| sum.saturating_add(*length));
    let start = total.saturating_sub(limit + LEAD_IN);
    let (mut raw, mut to_skip) = (Vec::with_capacity((total - start) as usize), start);
    for (length, mut file) in files {
        let skipped = file.seek(SeekFrom::Start(to_skip.min(length)))?;
        to_skip -= skipped;
        file.take(length - skipped).read_to_end(&mut raw)?;
    }
    let lead_in = if start > 0 { LEAD_IN as usize } else { 0 };
    let mut log = Excerpt { bytes: lines(&raw, lead_in), is_cut: start > 0 };
    log.keep_tail(limit as usize);
    Ok(log)
}

struct Line {
    /// Its time and stream.
    head: Vec<u8>,
    text: Vec<u8>,
    is_whole: bool,
}

impl Line {
    /// Of a progress bar that began long ago, what a terminal would show. Nothing of any other such line.
    fn push_to(self, log: &mut Vec<u8>) {
        let text = self.text.trim_ascii_end();
        let redrawn = || text.get(text.iter().rposition(|&byte| byte == b'\r')? + 1..);
        if let Some(text) = if self.is_whole { Some(self.text.as_slice()) } else { redrawn() } {
            log.extend_from_slice(&self.head);
            push_line(log, text);
        }
    }
}

/// Leaves out every line that starts, or may start, before the offset `from`.
fn lines(raw: &[u8], from: usize) -> Vec<u8> {
    let mut log = Vec::with_capacity(raw.len());
    let mut open_by_stream: [Option<Line>; 2] = [None, None];
    let mut offset = 0;
    for line in raw.split_inclusive(|&byte| byte == b'\n') {
        let is_wanted = offset >= from;
        offset += line.len();
        let Some(record) = cri(line).or_else(|| docker(line)).filter(Record::has_plain_time) else {
            if is_wanted {
                push_line(&mut log, line.strip_suffix(b"\n").unwrap_or(line));
            }
            continue;
        };
        let [stdout, stderr] = &mut open_by_stream;
        let open = if record.stream == "stdout" { stdout } else { stderr };
        let head = || [&record.time, &b" "[..], record.stream.as_bytes(), b" "].concat();
        let start = || Line { head: head(), text: Vec::new(), is_whole: is_wanted };
        open.get_or_insert_with(start).text.extend_from_slice(&record.text);
        if let Some(line) = open.take_if(|_| record.ends_line).filter(|_| is_wanted) {
            line.push_to(&mut log);
        }
    }
    open_by_stream.into_iter().flatten().for_each(|line| line.push_to(&mut log));
    log
}

fn cri(line: &[u8]) -> Option<Record<'_>> {
    let mut fields = line.strip_suffix(b"\n").unwrap_or(line).splitn(4, |&byte| byte == b' ');
    let time = fields.next().filter(|time| time.first().is_some_and(u8::is_ascii_digit))?;
    let stream =
        fields.next().and_then(|name| STREAMS.into_iter().find(|stream| stream.as_bytes() == name))?;
    let ends_line = match fields.next()? {
        b"F" | [b'F', b':', ..] => true,
        b"P" | [b'P', b':', ..] => false,
        _ => return None,
    };
    Some(Record { time: time.into(), stream, text: fields.next().unwrap_or_default().into(), ends_line })
}

fn docker(line: &[u8]) -> Option<Record<'static>> {
    #[derive(Deserialize)]
    struct Json {
        log: String,
        stream: String,
        time: String,
    }
    let Json { mut log, stream, time } =
        serde_json::from_slice(line.starts_with(b"{").then_some(line)?).ok()?;
    let ends_line = log.ends_with('\n');
    log.truncate(log.len() - usize::from(ends_line));
    let stream = STREAMS.into_iter().find(|name| *name == stream)?;
    Some(Record { time: time.into_bytes().into(), stream, text: log.into_bytes().into(), ends_line })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn split_lines_are_joined_and_one_that_began_too_early_goes_whole() {
        let cri = "1 stdout P pass\n2 stderr F \x1b[1;31mred\x1b[0m\n3 stdout F word=a\nstray\n4 stdout F\n5 stdout P open";
        let read = |raw: &str, from| String::from_utf8(lines(raw.as_bytes(), from)).unwrap();
        assert_eq!(read(cri, 0), "2 stderr red\n1 stdout password=a\nstray\n4 stdout \n5 stdout open\n");
        assert_eq!(read(cri, 1), "2 stderr red\nstray\n4 stdout \n5 stdout open\n");
        assert_eq!(read("1 stderr P 1%\r2\n2 stderr P %\r3%\r\n", 1), "1 stderr 3%\n");
        let docker = r#"{"log":"a \"b","stream":"stdout","time":"1"}
{"log":"\"\n","stream":"stdout","time":"2"}"#;
        assert_eq!(read(docker, 0), "1 stdout a \"b\"\n");
    }

    #[test]
    fn a_time_cannot_steer_a_terminal() {
        assert_eq!(lines(b"1\x1b[2J stdout F a\n", 0), b"1 stdout F a\n");
        let docker = br#"{"log":"a","stream":"stdout","time":"\u001b[2J\n"}"#;
        assert_eq!(lines(docker, 0), [&docker[..], b"\n"].concat());
    }
}
