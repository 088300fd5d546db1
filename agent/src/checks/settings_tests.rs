//! The settings file, variables and flags, with the checks' own settings.

use std::time::Duration;

use proptest::prelude::*;

use super::{
    contention::{Contention, Thresholds},
    schema, spec,
};
use crate::config::{Inputs, Settings};

/// Settings are the same if all their values are.
impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        self.effective() == other.effective()
    }
}

fn load_with(file: &[u8], inputs: Inputs) -> Result<Settings, Vec<String>> {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("s.yaml");
    std::fs::write(&path, file).unwrap();
    let folder = format!("{}/", dir.path().display());
    let loaded = Inputs { file: Some(path), ..inputs }.load(&schema());
    loaded.map_err(|mistakes| {
        mistakes
            .to_string()
            .lines()
            .skip(1)
            .map(|mistake| mistake.trim_start().replace(&folder, ""))
            .collect()
    })
}

fn load(file: impl AsRef<[u8]>) -> Result<Settings, Vec<String>> {
    load_with(file.as_ref(), Inputs::default())
}

fn environment(pairs: &[(&str, &str)]) -> Inputs {
    Inputs { environment: pairs.iter().map(|&(k, v)| (k.into(), v.into())).collect(), ..Inputs::default() }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "mode: observe\ncontention:\n  sustain: 90s\n";
    let expected = load(clean).unwrap();
    assert_eq!(
        ["mode", "contention.sustain"].map(|key| expected.effective()[key].clone().unwrap()),
        ["observe", "1m 30s"]
    );
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(bytes).collect();
    let mut saved: Vec<Vec<u8>> = vec![
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        [b"# caf\xe9\n", clean.as_bytes()].concat(),
        format!("\u{feff}{clean}").into(),
        format!("---\n# why\n{clean}...\n").into(),
        format!("{clean}---\n").into(),
        clean.trim_end().into(),
        "mode: Observe # for now\ncontention.sustain: 90\nnvml:\nlisten: ~\n".into(),
        r#"{"mode": "observe", "contention": {"sustain": 90}}"#.into(),
    ];
    saved.extend(["\r\n", "\r", "  \n\n"].map(|end| clean.replace('\n', end).into()));
    saved.push(clean.replace(' ', "\u{a0}").into());
    saved.extend(
        ["\"90\"", "'90s'", "1m30s", "1m 30s", "1.5m", "90.0", "90S"].map(|v| clean.replace("90s", v).into()),
    );
    for file in saved {
        assert_eq!(load(&file).as_ref(), Ok(&expected), "{:?}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn a_file_with_nothing_in_it_gives_the_defaults() {
    for file in ["", "\n", "# nothing\n", "---\n", "{}", "\u{feff}", "null"] {
        assert_eq!(load(file), Ok(Inputs::default().load(&schema()).unwrap()), "{file:?}");
    }
}

#[test]
fn an_alias_repeats_a_value() {
    let settings = load("contention:\n  sustain: &t 7s\n  clear: *t\n").unwrap();
    assert_eq!(Contention::in_force(&settings).of(crate::model::Resource::Io).clear, Duration::from_secs(7));
}

#[test]
fn every_mistake_is_reported_at_once_with_key_line_and_fix() {
    let file = "\
mode: taint
contention:
  sustian: 30s
  clear: soon
host_root: /host
sustain: 10s
listen: [1, [2]]
supportListen: 0.0.0.0:9798
nvml: off
mode: observe
devices:
  interval: 2h
  colour: {a: b}
nodeName: “a”
";
    let inputs =
        Inputs { flags: vec![("listen", "9797".into())], ..environment(&[("PLIMSOLL_LOG_FORMAT", "xml")]) };
    assert_eq!(
        load_with(file.as_bytes(), inputs).unwrap_err(),
        [
            r#"s.yaml:1: mode: "taint" is not one of observe, conditions, taints; did you mean taints?"#,
            "s.yaml:3: contention.sustian: no such setting; did you mean contention.sustain?",
            r#"s.yaml:4: contention.clear: "soon" is not a duration; write one like 30s or 1m30s"#,
            "s.yaml:5: host_root: no such setting; did you mean hostRoot?",
            "s.yaml:6: sustain: no such setting; did you mean contention.sustain?",
            "s.yaml:7: listen: takes one value, not a list or a section; put it in quotes if it has brackets",
            "s.yaml:9: nvml: this is a section; under it, indented, set any of enabled, interval, library, timeout",
            "s.yaml:10: mode: already set on line 1; remove one of the two",
            r#"s.yaml:12: devices.interval: "2h" is out of range; give from 100ms to 1h"#,
            "s.yaml:13: devices.colour: no such setting; this level takes interval",
            "s.yaml:14: nodeName: “a” has curly quotes; use straight ones, or none",
            r#"--listen: "9797" is not an address with a port; write one like 127.0.0.1:9797, [::1]:9797 or :9797"#,
            r#"PLIMSOLL_LOG_FORMAT: "xml" is not one of text, json"#,
            "supportListen: 0.0.0.0:9798 is open to the network, so it needs TLS; give --tls-cert and --tls-key, or use a loopback address",
            "supportListen: 0.0.0.0:9798 is open to the network, so it needs a cluster to check its callers; give --node-name, or use a loopback address",
        ]
    );
}

#[test]
fn a_syntax_error_keeps_the_mistakes_before_it() {
    let mistakes = load("mod: observe\ncontention:\n\tsustain: 5s\n").unwrap_err();
    assert_eq!(mistakes.len(), 2, "{mistakes:?}");
    assert_eq!(mistakes[0], "s.yaml:1: mod: no such setting; did you mean mode?");
    assert!(mistakes[1].starts_with("s.yaml:3: not valid YAML"), "{mistakes:?}");
    assert!(mistakes[1].ends_with("indent with spaces, not tabs"), "{mistakes:?}");
}

#[test]
fn files_that_are_no_settings_are_refused_with_the_cause() {
    for (file, cause) in [
        ("#".repeat(300_000), "larger than the limit of 256 KiB"),
        ("m\0o\0".into(), "not text in UTF-8"),
        ("mode:observe".into(), "with a space after the colon"),
        ("- mode: observe".into(), "expected settings such as"),
        ("[".repeat(100_000), "not valid YAML"),
        ("nodeName: a/../b".into(), "not a Kubernetes name"),
        ("stateDir: ~/x".into(), "only a shell expands"),
        ("contention: {clear: -1}".into(), "not a duration"),
        ("contention: {clear: 1e99}".into(), "not a duration"),
    ] {
        let mistakes = load(&file).unwrap_err().join("\n");
        assert!(mistakes.contains(cause), "{cause}: {mistakes}");
    }
}

#[test]
fn each_resource_has_its_own_thresholds_and_times() {
    use crate::model::Resource::{Cpu, Io, Memory};
    let file = "contention:\n  sustain: 9\n  cpu: {threshold: 60%, clear: 5s}\n  io: {clearThreshold: '0.25', sustain: 2m}";
    let contention = Contention::in_force(&load(file).unwrap());
    let of = |resource| {
        let Thresholds { set_at, clear_below, sustain, clear } = contention.of(resource);
        (set_at, clear_below, sustain.as_secs(), clear.as_secs())
    };
    assert_eq!([Cpu, Memory, Io].map(of), [(0.6, 0.3, 9, 5), (0.2, 0.1, 9, 60), (0.3, 0.25, 120, 60)]);
    assert_eq!(
        load("contention.cpu.threshold: 40\ncontention.io.clearThreshold: 30 %").unwrap_err(),
        [
            r#"s.yaml:1: contention.cpu.threshold: "40" is not a share from 1% to 100%; write one like 40% or 0.4"#,
            "contention.io.clearThreshold: 30% is not below the threshold of 30%; lower it, or the taint would flap",
        ]
    );
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let variables = [("PLIMSOLL_MODE", "conditions"), ("NODE_NAME", "variable"), ("PLIMSOLL_NAMESPACE", "")];
    let inputs = Inputs { flags: vec![("mode", "observe".into())], ..environment(&variables) };
    let settings = load_with(b"mode: taints\nnodeName: file\nnamespace: file\n", inputs).unwrap();
    assert_eq!(settings.mode, crate::model::Mode::Observe);
    assert_eq!(settings.node_name.unwrap(), "variable");
    assert_eq!(settings.namespace.unwrap(), "file");
}

#[test]
fn a_misspelt_variable_warns_and_a_service_link_does_not() {
    let names =
        ["PLIMSOLL_HOSTROOT", "PLIMSOLL_PORT_9797_TCP", "PLIMSOLL_SERVICE_HOST", "PLIMSOLL_SUPPORT_LISTEN"];
    assert_eq!(
        environment(&names.map(|name| (name, "x"))).warnings(&schema()),
        ["PLIMSOLL_HOSTROOT is not a setting and is ignored; did you mean PLIMSOLL_HOST_ROOT?"]
    );
}

#[test]
fn the_state_directory_follows_the_user() {
    let dir = |inputs: Inputs| inputs.load(&schema()).unwrap().state_dir.map(|dir| dir.display().to_string());
    let home = ("HOME", "/home/u");
    assert_eq!(dir(Inputs { is_root: true, ..environment(&[home]) }).unwrap(), "/var/lib/plimsoll");
    assert_eq!(dir(environment(&[home, ("XDG_STATE_HOME", "x")])).unwrap(), "/home/u/.local/state/plimsoll");
    assert_eq!(dir(environment(&[home, ("XDG_STATE_HOME", "/s")])).unwrap(), "/s/plimsoll");
    assert_eq!(dir(environment(&[])), None);
}

#[test]
fn an_effect_may_be_none_and_never_evicts() {
    use crate::model::Effect;
    let effect = |text: &str| load(format!("checks: {{io-contention: {{effect: {text}}}}}"));
    for (text, expected) in [("none", Effect::None), ("None", Effect::None), ("NoSchedule", Effect::Hard)] {
        let settings = effect(text).unwrap();
        assert_eq!(settings.check(spec("io-contention").unwrap()).effect, expected);
        assert_eq!(settings.check(spec("cpu-contention").unwrap()).effect, Effect::Soft);
    }
    assert!(format!("{:?}", effect("NoExecute")).contains("refused, since it evicts"));
    assert!(format!("{:?}", load("taints: {budget: 3}")).contains("Helm chart"));
    let by_variable =
        environment(&[("PLIMSOLL_CHECKS_IO_CONTENTION_EFFECT", "none")]).load(&schema()).unwrap();
    assert_eq!(by_variable.check(spec("io-contention").unwrap()).effect, Effect::None);
}

#[test]
fn xid_rules_are_a_section_or_a_line_and_load_again() {
    let section = load("gpu:\n  xids:\n    109: None\n    13: ResetRequired after 5 in 1m 30s").unwrap();
    assert_eq!(
        section.effective()["gpu.xids"].as_deref(),
        Some("13: ResetRequired after 5 in 1m 30s, 109: none")
    );
    assert_eq!(load(serde_saphyr::to_string(&section.effective()).unwrap()), Ok(section));
    for (rules, cause) in [
        ("{13: reset}", "is not one of none, RestartJob"),
        ("{13: none, 13: none}", "already set"),
        ("{x: none}", "is no rule"),
        ("{13: {action: none}}", "give each key under it one value"),
        ("{13: RestartJob after 0 in 1m}", "from 1 to 1000"),
    ] {
        assert!(format!("{:?}", load(format!("gpu.xids: {rules}"))).contains(cause), "{rules}");
    }
}

#[test]
fn a_variable_adds_to_the_files_xid_rules_and_beats_them() {
    let inputs = environment(&[("PLIMSOLL_GPU_XIDS", "13: none, 74: none")]);
    let settings = load_with(b"gpu.xids: {13: RestartJob, 109: ResetRequired}", inputs).unwrap();
    assert_eq!(settings.effective()["gpu.xids"].as_deref(), Some("13: none, 74: none, 109: ResetRequired"));
}

#[test]
fn a_reload_names_what_needs_a_restart() {
    let flags = [("mode", "observe"), ("listen", ":1"), ("log.level", "warn"), ("contention.clear", "5s")];
    let inputs = Inputs { flags: flags.map(|(key, value)| (key, value.into())).into(), ..Inputs::default() };
    let (next, held_back) = inputs.reload(&schema(), &load("").unwrap()).unwrap();
    assert_eq!(next, load("mode: observe\ncontention: {clear: 5s}").unwrap());
    assert_eq!(held_back, ["listen", "log.level"]);
}

#[test]
fn the_effective_settings_load_again() {
    let file = "listen: :1\nsupportListen: '[::1]:2, unix:/a, b'\nnvml: {enabled: no, timeout: 90}\n\
                reports: {logs: {namespaces: [], tail: 100kB}, redaction.patterns: ['a,b', '(?i)c']}";
    let settings = load(file).unwrap();
    assert_eq!((settings.support_addresses().len(), settings.reports.logs.tail), (2, 100_000));
    assert_eq!(load(serde_saphyr::to_string(&settings.effective()).unwrap()), Ok(settings));
}

#[test]
fn a_list_names_its_wrong_items_and_quotes_no_pattern() {
    let namespaces = |file: &str| load(file).unwrap().reports.logs.namespaces.unwrap().join(" ");
    assert_eq!(namespaces("reports.logs.namespaces: []"), "");
    assert_eq!(namespaces("reports.logs.namespaces: a, b"), "a b");
    assert_eq!(namespaces("reports.logs.namespaces:\n- a\n- b"), "a b");
    assert_eq!(
        load("reports.redaction.patterns:\n- fine\n- hunter2(\nreports.logs.namespaces: [a, ../b]")
            .unwrap_err(),
        [
            r"s.yaml:3: reports.redaction.patterns: this is no usable regular expression (unclosed group); put \ before a character that is meant as it is",
            r#"s.yaml:4: reports.logs.namespaces: "../b" is not a Kubernetes name; use at most 253 lower-case letters, digits, '-' and '.'"#,
        ]
    );
}

#[test]
fn a_list_is_refused_at_the_item_that_makes_it_too_long() {
    let names = |count| format!("reports.logs.namespaces:\n{}", "- abcdefghijklmnop\n".repeat(count));
    assert_eq!(load(names(241)).unwrap().reports.logs.namespaces.unwrap().len(), 241);
    assert_eq!(
        load(names(999) + "- (\nmode: observe").unwrap_err(),
        ["s.yaml:243: reports.logs.namespaces: the list is longer than the limit of 4096 bytes"]
    );
}

#[test]
fn an_alias_does_not_copy_what_is_too_long() {
    let mistakes = load(format!("nodeName: &a {}\nnamespace: *a", "a".repeat(4097))).unwrap_err();
    assert_eq!(mistakes[0], "s.yaml:1: nodeName: the value is longer than the limit of 4096 bytes");
    assert!(mistakes[1].starts_with("s.yaml:2: namespace: takes one value"), "{mistakes:?}");
}

proptest! {
    #![proptest_config(crate::model::seeded())]
    #[test]
    fn any_file_loads_or_names_a_line(file in r"(mode|nvml|log|level|on|[-:,#&*!|>?'\[\]{}]|: | |\n|\t|é){0,40}") {
        for mistake in load(&file).err().unwrap_or_default() {
            prop_assert!(mistake.split(':').nth(1).unwrap().parse::<usize>().is_ok(), "{}", mistake);
        }
    }
}
