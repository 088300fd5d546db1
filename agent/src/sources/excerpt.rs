//! Part of a file, in whole lines: half of one could be a secret without the name that gives it away.

use std::{io, io::Read};

#[derive(Debug, Default)]
pub(crate) struct Excerpt {
    pub(crate) bytes: Vec<u8>,
    pub(crate) is_cut: bool,
}

impl Excerpt {
    pub(crate) fn whole(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), is_cut: false }
    }

    pub(crate) fn head(file: impl Read, limit: usize) -> io::Result<Self> {
        let mut bytes = Vec::new();
        let is_cut = file.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit;
        if is_cut {
            bytes
                .truncate(bytes.iter().take(limit).rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        }
        Ok(Self { bytes, is_cut })
    }

    pub(crate) fn keep_tail(&mut self, limit: usize) {
        if let Some(excess) = self.bytes.len().checked_sub(limit + 1) {
            let rest_of_line = self.bytes.iter().skip(excess).position(|&byte| byte == b'\n');
            self.bytes.drain(..rest_of_line.map_or(self.bytes.len(), |length| excess + length + 1));
            self.is_cut = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_falls_between_lines() {
        let text = b"ab\ncd\nef\n";
        for (limit, head, tail) in [
            (9, "ab\ncd\nef\n", "ab\ncd\nef\n"),
            (8, "ab\ncd\n", "cd\nef\n"),
            (3, "ab\n", "ef\n"),
            (2, "", ""),
        ] {
            let (start, mut end) = (Excerpt::head(&text[..], limit).unwrap(), Excerpt::whole(text));
            end.keep_tail(limit);
            assert_eq!((&start.bytes[..], &end.bytes[..]), (head.as_bytes(), tail.as_bytes()));
            assert_eq!([start.is_cut, end.is_cut], [limit < 9; 2]);
        }
    }
}
