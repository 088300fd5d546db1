//! Kubernetes' quantities, such as `2`, `500m`, `1.5Gi` and `1e3`.

const MAX_LENGTH: usize = 64;

/// In thousandths, rounded up as Kubernetes does. `None` if it is negative, no quantity, or beyond counting.
pub(crate) fn thousandths(text: &str) -> Option<u128> {
    let text = Some(text.strip_prefix('+').unwrap_or(text)).filter(|text| text.len() <= MAX_LENGTH)?;
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().zip(1..).find(|(name, _)| **name == suffix);
    let decimal =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().zip(-3..).find(|(name, _)| **name == suffix);
    let (twos, tens): (u32, i32) = match (binary, decimal) {
        (Some((_, step)), _) => (10 * step, 0),
        (_, Some((_, step))) => (0, 3 * step),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
    };
    let (digits, tens) = (digits.checked_mul(1 << twos)?, tens + 3 - i32::try_from(fraction.len()).ok()?);
    match 10_u128.checked_pow(tens.unsigned_abs()) {
        scale if tens >= 0 => digits.checked_mul(scale?),
        scale => Some(digits.div_ceil(scale.unwrap_or(u128::MAX))),
    }
}

#[test]
fn every_spelling_is_read_and_nonsense_is_not() {
    let read = ["2", "+2.", "500m", ".5", "1.5Ki", "1e3", "1E", "1n", "0", "1e-999"]
        .map(|text| thousandths(text).unwrap());
    assert_eq!(read, [2000, 2000, 500, 500, 1_536_000, 1_000_000, 10_u128.pow(21), 1, 0, 1]);
    assert_eq!(["", ".", "-1", "1.2.3", "1x", "1e", "1e999", "é", "Ki"].map(thousandths), [None; 9]);
}
