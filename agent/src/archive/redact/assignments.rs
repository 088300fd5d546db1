//! Values that their name gives away: `DB_PASSWORD=x`, `"token": "x"`, `--api-key x`.

use std::ops::Range;

use regex::bytes::Regex;

use super::{of_bytes, values};

/// How such a name ends, so that `max_tokens` and `secretName` are not among them.
const NAME: &str = r"(?:(?i:
      pass(?:word|wd|phrase)(?:s|\d+|_\w{1,24})? | [_.-]pass | [_;]pwd | secret(?:string)? | token | credentials?
    | (?:api|access|secret|private|account|license|signing|encryption|master)[_.-]?key(?:[_-]?base)?
    | (?:\b|_)auth | key-data | authorization | cookie | dockerconfigjson | (?:[?&]|\\u0026)sig | signature
) | _KEY | [a-z](?:Pass|Pwd))";
const QUOTE: &str = r#"(?:\\*["'])?"#;
/// A colour code as text, in a string that has been escaped.
const COLOUR: &str = r"(?:\\+(?i:u001b|x1b|033|e)\[[\d;]*m)?";
/// To the next word, on this line or behind the time and stream of a log's next.
const ONWARD: &str = r"(?:\r?\n(?:\S+\x20std(?:out|err)\x20)?)?(?:[\x20\t]|\\+[rn])*";
/// What a vendor needs. No name makes it a secret.
const FOR_VENDORS: &str = r"(?x) (?:GPU|MIG)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
    | \bsha256:[0-9a-f]{64}\b | \b[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}\.[0-7]\b";

pub(super) struct Assignments {
    /// A name, and all that stands between it and its value.
    leads: Regex,
    names: Regex,
    for_vendors: Regex,
}

impl Assignments {
    pub(super) fn new() -> Result<Self, regex::Error> {
        let leads = format!(
            r#"(?x) {NAME}{QUOTE} ,?{ONWARD}{QUOTE}(?i:value){QUOTE}[\x20\t]*:[\x20\t]*    # In a pod's spec
                 | {NAME}{COLOUR}{QUOTE} [\x20\t]*(?:=>|:=|[=:]|%3[Dd])[\x20\t]*
                 | (?:--[\w.-]*|[\x20\t]-){NAME} (?:[\x20\t]+ | \\*["'],{ONWARD} | {QUOTE}\r?\n(?:\S+\x20std(?:out|err))?\x20*-\x20+)
                 | \b(?:(?i:pass)|[Pp]wd) (?:= | \\*["']\x20*:\x20*)                       # Not in prose
                 | --[\w-]+[_-]key[=\x20]
                 | (?i:authorization)\\*["'],\x20*
                 | \b(?:aws_secret_access_key|_authToken)[\x20\t]+"#
        );
        Ok(Self {
            leads: of_bytes(&leads)?,
            names: of_bytes(&format!("(?x){NAME}$"))?,
            for_vendors: of_bytes(FOR_VENDORS)?,
        })
    }

    pub(super) fn is_secret_name(&self, name: &str) -> bool {
        self.names.is_match(name.as_bytes())
    }

    pub(super) fn find(&self, text: &[u8], secrets: &mut Vec<Range<usize>>) {
        let mut from = 0;
        while let Some(lead) = self.leads.find_at(text, from) {
            let value = values::after(text, lead.range());
            // Also from within a value, since that may be what an unlucky name took for its own.
            from = lead.end().max(value.end.saturating_sub(values::MAX_NAME_LENGTH));
            let Some(secret) = text.get(value.clone()).filter(|value| !values::is_harmless(value)) else {
                continue;
            };
            let mut start = value.start;
            for spared in self.for_vendors.find_iter(secret) {
                secrets.push(start..value.start + spared.start());
                start = value.start + spared.end();
            }
            secrets.push(start..value.end);
        }
    }
}
