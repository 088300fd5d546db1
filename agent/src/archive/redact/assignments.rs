//! Finds secrets by the name that they are assigned to: `DB_PASSWORD=x`, `"token": "x"`, `--api-key x`.

use std::ops::Range;

use regex::bytes::Regex;

use super::{byte_regex, values};

/// The endings of secret names. Matching only the end leaves out `max_tokens` and `secretName`.
const NAME: &str = r"(?:(?i:
      pass(?:word|wd|phrase)(?:s|\d+|_\w{1,24})? | [_.-]pass | [_;]pwd | secret(?:string)? | token | credentials?
    | (?:api|access|secret|private|account|license|signing|encryption|master)[_.-]?key(?:[_-]?base)?
    | (?:\b|_)auth | key-data | authorization | cookie | dockerconfigjson | (?:[?&]|\\u0026)sig | signature
) | _KEY | [a-z](?:Pass|Pwd))";
const QUOTE: &str = r#"(?:\\*["'])?"#;
/// A colour code as text, in a string that has been escaped.
const COLOUR: &str = r"(?:\\+(?i:u001b|x1b|033|e)\[[\d;]*m)?";
/// The space before the next word, which may be on the next log line, after its timestamp and stream.
const TO_NEXT_WORD: &str = r"(?:\r?\n(?:\S+\x20std(?:out|err)\x20)?)?(?:[\x20\t]|\\+[rn])*";
/// GPU UUIDs, image digests and PCI addresses. Support needs these, so they are kept even after a secret
/// name.
const HARDWARE_AND_IMAGE_IDS: &str = r"(?x) (?:GPU|MIG)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
    | \bsha256:[0-9a-f]{64}\b | \b[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}\.[0-7]\b";

pub(super) struct Assignments {
    /// Matches a secret name and everything between it and its value.
    prefixes: Regex,
    names: Regex,
    ids: Regex,
}

impl Assignments {
    pub(super) fn new() -> Result<Self, regex::Error> {
        let prefixes = format!(
            r#"(?x) {NAME}{QUOTE} ,?{TO_NEXT_WORD}{QUOTE}(?i:value){QUOTE}[\x20\t]*:[\x20\t]*    # In a pod's spec
                 | {NAME}{COLOUR}{QUOTE} [\x20\t]*(?:=>|:=|[=:]|%3[Dd])[\x20\t]*
                 | (?:--[\w.-]*|[\x20\t]-){NAME} (?:[\x20\t]+ | \\*["'],{TO_NEXT_WORD} | {QUOTE}\r?\n(?:\S+\x20std(?:out|err))?\x20*-\x20+)
                 | \b(?:(?i:pass)|[Pp]wd) (?:= | \\*["']\x20*:\x20*)                       # Not in prose
                 | --[\w-]+[_-]key[=\x20]
                 | (?i:authorization)\\*["'],\x20*
                 | \b(?:aws_secret_access_key|_authToken)[\x20\t]+"#
        );
        Ok(Self {
            prefixes: byte_regex(&prefixes)?,
            names: byte_regex(&format!("(?x){NAME}$"))?,
            ids: byte_regex(HARDWARE_AND_IMAGE_IDS)?,
        })
    }

    pub(super) fn is_secret_name(&self, name: &str) -> bool {
        self.names.is_match(name.as_bytes())
    }

    pub(super) fn find(&self, text: &[u8], secrets: &mut Vec<Range<usize>>) {
        let mut from = 0;
        while let Some(prefix) = self.prefixes.find_at(text, from) {
            let value = values::after(text, prefix.range());
            // Search the end of the value too: after a false match, the real name may be inside it.
            from = prefix.end().max(value.end.saturating_sub(values::MAX_NAME_LENGTH));
            let Some(secret) = text.get(value.clone()).filter(|value| !values::is_harmless(value)) else {
                continue;
            };
            let mut start = value.start;
            for id in self.ids.find_iter(secret) {
                secrets.push(start..value.start + id.start());
                start = value.start + id.end();
            }
            secrets.push(start..value.end);
        }
    }
}
