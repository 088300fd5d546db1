//! Finds PEM private keys, even if only the BEGIN or the END line is in the text.

use std::ops::Range;

use regex::bytes::Regex;

use super::byte_regex;

/// The length of a 16,384-bit RSA key, with a long prefix on each line.
const MAX_KEY_LENGTH: usize = 48 << 10;

pub(super) struct PrivateKeys {
    boundary: Regex,
    base64: Regex,
}

impl PrivateKeys {
    pub(super) fn new() -> Result<Self, regex::Error> {
        Ok(Self {
            boundary: byte_regex("-----(?:BEGIN|END) [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----")?,
            base64: byte_regex("[A-Za-z0-9+/]{20,}=*")?,
        })
    }

    pub(super) fn find(&self, text: &[u8], secrets: &mut Vec<Range<usize>>) {
        let is_start = |boundary: &[u8]| boundary.starts_with(b"-----BEGIN");
        let mut marks = self.boundary.find_iter(text).peekable();
        let mut last_end = 0;
        while let Some(mark) = marks.next() {
            if !is_start(mark.as_bytes()) {
                self.find_base64(
                    text,
                    mark.start().saturating_sub(MAX_KEY_LENGTH).max(last_end)..mark.start(),
                    secrets,
                );
                last_end = mark.end();
                continue;
            }
            let reach = mark.end() + MAX_KEY_LENGTH;
            if let Some(end) = marks.next_if(|next| !is_start(next.as_bytes()) && next.start() <= reach) {
                secrets.push(mark.end()..end.start());
                last_end = end.end();
            } else {
                let next = marks.peek().map_or(text.len(), |next| next.start());
                self.find_base64(text, mark.end()..reach.min(next), secrets);
            }
        }
    }

    /// Finds the base64 in `within`, which may also hold ordinary lines. Only mixed-case runs count, so that
    /// hex digests are kept.
    fn find_base64(&self, text: &[u8], within: Range<usize>, secrets: &mut Vec<Range<usize>>) {
        let is_mixed =
            |run: &[u8]| run.iter().any(u8::is_ascii_uppercase) && run.iter().any(u8::is_ascii_lowercase);
        let runs = self.base64.find_iter(text.get(within.clone()).unwrap_or_default());
        let mixed = runs.filter(|run| is_mixed(run.as_bytes()));
        secrets.extend(mixed.map(|run| within.start + run.start()..within.start + run.end()));
    }
}
