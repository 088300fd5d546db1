//! Text for people: from outside, made safe to show, and amounts.

const MAX_LENGTH: usize = 256;

/// One bounded line with no control characters, so that it cannot steer a terminal or forge a log line.
pub(crate) fn printable(text: &str) -> String {
    printable_within(text, MAX_LENGTH)
}

pub(crate) fn printable_within(text: &str, longest: usize) -> String {
    let mut chars = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = chars.by_ref().take(longest).collect();
    if chars.next().is_some() {
        line.push_str("...");
    }
    line
}

/// Words of letters, digits, `-`, `_` and `.`, joined by `-`: at most 63 characters with
/// alphanumeric ends. That is a valid label value and a harmless file name.
pub(crate) fn slug(text: &str) -> String {
    let kept: String =
        text.chars().filter(|&c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | ' ')).collect();
    let joined = kept.split_whitespace().collect::<Vec<_>>().join("-");
    let is_filler = |c: char| !c.is_ascii_alphanumeric();
    let bounded: String = joined.trim_start_matches(is_filler).chars().take(63).collect();
    bounded.trim_end_matches(is_filler).to_owned()
}

/// Such a name can go into API paths and selectors as it is.
pub(crate) fn is_object_name(text: &str) -> bool {
    let is_label = |part: &str| {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !part.is_empty() && part.chars().all(allowed) && part.trim_matches('-') == part
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

/// `1 node`, `2 nodes`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few, and how many more there are.
pub(crate) fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

/// As Kubernetes writes amounts of memory: `32Mi`, `1.1Gi`.
pub(crate) fn binary_size(bytes: u64) -> String {
    let units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
    let (shift, unit) = units.into_iter().find(|&(shift, _)| bytes >> shift > 0).unwrap_or((0, ""));
    let amount = format!("{:.1}", bytes as f64 / (1_u64 << shift) as f64);
    format!("{}{unit}", amount.trim_end_matches(".0"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_product_name_with_brackets_becomes_a_label_value() {
        assert_eq!(slug("NVIDIA TITAN X (Pascal)"), "NVIDIA-TITAN-X-Pascal");
        assert_eq!(slug("../../etc/passwd"), "etcpasswd");
    }

    #[test]
    fn escape_sequences_and_newlines_do_not_survive() {
        assert_eq!(printable("a\x1b[2J\nb\n"), "a [2J b");
        assert_eq!(printable(&"é".repeat(999)).chars().count(), MAX_LENGTH + 3);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn every_slug_is_a_valid_label_value(text in "[ -~é\n]{0,120}") {
            let value = slug(&text);
            prop_assert!(value.len() <= 63);
            prop_assert!(value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)));
            prop_assert_eq!(value.trim_matches(['-', '_', '.']), &value);
        }
    }
}
