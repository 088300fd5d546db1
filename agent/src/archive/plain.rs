//! Strips terminal escape sequences from container logs.

/// Appends a line without its escape sequences. A colour code could come between a secret and its name, and
/// other sequences control the reader's terminal.
pub(crate) fn push_line(log: &mut Vec<u8>, line: &[u8]) {
    let mut pieces = line.split(|&byte| byte == 0x1b);
    log.extend_from_slice(pieces.next().unwrap_or_default());
    for piece in pieces {
        let last = piece
            .strip_prefix(b"[")
            .and_then(|codes| codes.iter().position(|byte| !(0x20..0x40).contains(byte)));
        log.extend_from_slice(piece.get(last.map_or(0, |last| last + 2)..).unwrap_or_default());
    }
    log.push(b'\n');
}
