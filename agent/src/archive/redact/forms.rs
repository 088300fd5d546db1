//! Finds secrets by their format, or by their place in a URL or a command.

use std::ops::Range;

use regex::bytes::Regex;

use super::byte_regex;

/// The start of a word, also after an escape such as `\n` or `%3D`.
const START: &str = r"(?:\b|\\[nrt]|\\u[[:xdigit:]]{4}|%[[:xdigit:]]{2})";

/// Credentials with a vendor's well-known format.
const TOKENS: &str = r"(?x:
      (?:eyJ|LS0tLS1CRUdJTi)[\w+/=-]{16,}(?:\.[\w+/=-]*){0,4}    # A JWT, or JSON or PEM in base64
    | (?:AKIA|ASIA)[A-Z0-9]{16}\b                                # AWS
    | (?:AIza|ya29\.|GOCSPX-)[\w.-]{20,}                         # Google
    | (?:gh[pousr]_|github_pat_|glpat-|dckr_pat_|nvapi-|xox[abprs]-|sk-(?:ant|proj)-|hvs\.)[\w-]{20,}
    | (?:hf_|sk-|npm_)[A-Za-z0-9]{30,}
    | sha256~[\w-]{40,}                                          # OpenShift
    | K10[0-9a-f]{64}::\S+                                       # k3s
    | [a-z0-9]{6}\.[a-z0-9]{16}\b                                # kubeadm, and so some Events' names
)";
const WORD: &str = r#"(?:'([^'\n]*)'|"([^"\n]*)"|([^\s"]+))"#;

/// Patterns in which each capture group is a secret, and the rest is context.
pub(super) struct KnownFormats(Vec<Regex>);

impl KnownFormats {
    pub(super) fn new() -> Result<Self, regex::Error> {
        let logs_in = r#"(?:docker|podman|buildah|skopeo|nerdctl|oras|registry|oc|az)[ ",]+login"#;
        let rules = [
            format!("{START}({TOKENS})"),
            format!(r"{START}(?i:bearer)(?:[ \t]|%20)+([\w.~+/=-]{{8,}})"),
            // Digits and a slash are a port, and a digest follows a tag, as in registry:5000/image:1@sha256:...
            r#":(?:\\?/){2}(?:[^\s/:"]+:[\w.-]+@sha256:|(?:[^\s/:"\[]*:(?:([^\s/"]+)|((?:\d*[^\d\s/"]|/)[^\s"@]*))|([\w-]{20,}))@)"#
                .to_owned(),
            r#"(?:[ \t"]-u|--(?:proxy-)?user|-creds)(?:[ \t=]+|",\s*")['"]?[^\s:'"]+:([^\s'"]*[^\d\s'"][^\s'"]*)"#
                .to_owned(),
            r#"\bcurl\b[^\n]*? (?:-u ?|--user[ =])(?:'[^':\n]*:([^'\n]*)|"[^":\n]*:([^"\n]*)|[^\s:]+:([^\s'"]+))"#
                .to_owned(),
            format!(r#"\b(?:mysql\w*|sshpass|{logs_in})\b[^\n]*?[ "]-p(?:", ?|[ =])?{WORD}"#),
            format!(r"\bredis-cli\b[^\n]*? -a {WORD}"),
            r"\w:([^\s:@/]+)@tcp\(|\blogin \S+ password (\S+)|(?i:<password>)([^<\n]+)</".to_owned(),
        ];
        rules.iter().map(|rule| byte_regex(rule)).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn find(&self, text: &[u8], secrets: &mut Vec<Range<usize>>) {
        // `is_match` does not allocate, which matters for the many short strings of a JSON file.
        for rule in self.0.iter().filter(|rule| rule.is_match(text)) {
            for found in rule.captures_iter(text) {
                secrets.extend(found.iter().skip(1).flatten().map(|secret| secret.range()));
            }
        }
    }
}
