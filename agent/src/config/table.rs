//! The list of settings. A setting's variable and flag follow from its key.

use std::{path::PathBuf, time::Duration};

use super::{MAX_GPUS, PREFIX, Settings, gpu, reports, support, value};

pub(super) struct Setting {
    /// Its path in the file, with dots between levels.
    pub(super) key: &'static str,
    set: fn(&mut Settings, &str) -> Result<(), String>,
    pub(super) show: fn(&Settings) -> Option<String>,
}

impl Setting {
    pub(super) fn apply(&self, settings: &mut Settings, text: &str) -> Result<(), String> {
        (self.set)(settings, value::clean(text)?)
    }

    /// The variables that set it, weakest first.
    pub(super) fn variables(&self) -> impl Iterator<Item = String> {
        let conventional = (self.key == "nodeName").then(|| "NODE_NAME".to_owned());
        conventional.into_iter().chain([format!("{PREFIX}{}", self.words('_').to_uppercase())])
    }

    pub(super) fn flag(&self) -> String {
        format!("--{}", self.words('-'))
    }

    fn words(&self, separator: char) -> String {
        let mut words = String::new();
        for c in self.key.chars() {
            let is_break = matches!(c, '.' | '-');
            if is_break || c.is_ascii_uppercase() {
                words.push(separator);
            }
            if !is_break {
                words.push(c.to_ascii_lowercase());
            }
        }
        words
    }
}

/// In the file, this one setting may also be a section whose keys are the user's.
pub(super) const XID_RULES: &str = "gpu.xids";
/// And these two may be lists.
pub(super) const NAMESPACES: &str = "reports.logs.namespaces";
pub(crate) const PATTERNS: &str = "reports.redaction.patterns";

const SECOND: Duration = Duration::from_secs(1);
const TENTH: Duration = Duration::from_millis(100);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

fn show_path(path: &Option<PathBuf>) -> Option<String> {
    path.as_ref().map(|path| path.display().to_string())
}

fn show_duration(duration: Duration) -> Option<String> {
    Some(humantime::format_duration(duration).to_string())
}

/// One of the four settings that each resource has.
macro_rules! per_resource {
    ($resource:ident, "threshold") => {
        Setting {
            key: concat!("contention.", stringify!($resource), ".threshold"),
            set: |s, text| value::share(text).map(|v| s.contention.$resource.threshold = v),
            show: |s| Some(value::show_percent(s.contention.$resource.threshold)),
        }
    };
    ($resource:ident, "clearThreshold") => {
        Setting {
            key: concat!("contention.", stringify!($resource), ".clearThreshold"),
            set: |s, text| value::share(text).map(|v| s.contention.$resource.clear_threshold = Some(v)),
            show: |s| s.contention.$resource.clear_threshold.map(value::show_percent),
        }
    };
    ($resource:ident, $time:ident) => {
        Setting {
            key: concat!("contention.", stringify!($resource), ".", stringify!($time)),
            set: |s, text| {
                value::duration(text, SECOND..=DAY).map(|v| s.contention.$resource.$time = Some(v))
            },
            show: |s| s.contention.$resource.$time.and_then(show_duration),
        }
    };
}

/// One of the two settings that each check has.
macro_rules! per_check {
    ($name:literal, $check:ident . $field:ident, $parse:ident) => {
        Setting {
            key: concat!("checks.", $name, ".", stringify!($field)),
            set: |s, text| value::$parse(text).map(|v| s.checks.$check.$field = v),
            show: |s| Some(s.checks.$check.$field.to_string()),
        }
    };
}

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "mode",
        set: |s, text| value::choice(text).map(|v| s.mode = v),
        show: |s| Some(s.mode.to_string()),
    },
    Setting {
        key: "hostRoot",
        set: |s, text| value::existing(text, true).map(|v| s.host_root = v),
        show: |s| Some(s.host_root.display().to_string()),
    },
    Setting {
        key: "nodeName",
        set: |s, text| value::object_name(text).map(|v| s.node_name = Some(v)),
        show: |s| s.node_name.clone(),
    },
    Setting {
        key: "namespace",
        set: |s, text| value::object_name(text).map(|v| s.namespace = Some(v)),
        show: |s| s.namespace.clone(),
    },
    Setting {
        key: "kubeconfig",
        set: |s, text| value::existing(text, false).map(|v| s.kubeconfig = Some(v)),
        show: |s| show_path(&s.kubeconfig),
    },
    Setting {
        key: "listen",
        set: |s, text| value::address(text).map(|v| s.listen = v),
        show: |s| Some(s.listen.to_string()),
    },
    Setting {
        key: "supportListen",
        set: |s, text| support::addresses(text).map(|v| s.support_listen = v),
        show: |s| {
            let addresses: Vec<String> = s.support_addresses().iter().map(ToString::to_string).collect();
            (!addresses.is_empty()).then(|| addresses.join(","))
        },
    },
    Setting {
        key: "tls.cert",
        set: |s, text| value::path(text).map(|v| s.tls.cert = Some(v)),
        show: |s| show_path(&s.tls.cert),
    },
    Setting {
        key: "tls.key",
        set: |s, text| value::path(text).map(|v| s.tls.key = Some(v)),
        show: |s| show_path(&s.tls.key),
    },
    Setting {
        key: "stateDir",
        set: |s, text| value::path(text).map(|v| s.state_dir = Some(v)),
        show: |s| show_path(&s.state_dir),
    },
    Setting {
        key: "log.format",
        set: |s, text| value::choice(text).map(|v| s.log_format = v),
        show: |s| Some(s.log_format.to_string()),
    },
    Setting {
        key: "log.level",
        set: |s, text| value::choice(text).map(|v| s.log_level = v),
        show: |s| Some(s.log_level.to_string()),
    },
    Setting {
        key: "taints.slots",
        set: |s, text| value::object_name(text).map(|v| s.slots = v),
        show: |s| Some(s.slots.clone()),
    },
    per_check!("cpu-contention", cpu.enabled, switch),
    per_check!("cpu-contention", cpu.effect, effect),
    per_check!("memory-contention", memory.enabled, switch),
    per_check!("memory-contention", memory.effect, effect),
    per_check!("io-contention", io.enabled, switch),
    per_check!("io-contention", io.effect, effect),
    per_check!("gpu-fault", gpu.enabled, switch),
    per_check!("gpu-fault", gpu.effect, effect),
    per_check!("fpga-fault", fpga.enabled, switch),
    per_check!("fpga-fault", fpga.effect, effect),
    Setting {
        key: "contention.sustain",
        set: |s, text| value::duration(text, SECOND..=DAY).map(|v| s.contention.sustain = v),
        show: |s| show_duration(s.contention.sustain),
    },
    Setting {
        key: "contention.clear",
        set: |s, text| value::duration(text, SECOND..=DAY).map(|v| s.contention.clear = v),
        show: |s| show_duration(s.contention.clear),
    },
    per_resource!(cpu, "threshold"),
    per_resource!(cpu, "clearThreshold"),
    per_resource!(cpu, sustain),
    per_resource!(cpu, clear),
    per_resource!(memory, "threshold"),
    per_resource!(memory, "clearThreshold"),
    per_resource!(memory, sustain),
    per_resource!(memory, clear),
    per_resource!(io, "threshold"),
    per_resource!(io, "clearThreshold"),
    per_resource!(io, sustain),
    per_resource!(io, clear),
    Setting {
        key: "pods.metrics",
        set: |s, text| value::switch(text).map(|v| s.pods.metrics = v),
        show: |s| Some(s.pods.metrics.to_string()),
    },
    Setting {
        key: "pods.interval",
        set: |s, text| value::duration(text, SECOND..=HOUR).map(|v| s.pods.interval = v),
        show: |s| show_duration(s.pods.interval),
    },
    Setting {
        key: "pods.logDir",
        set: |s, text| value::path(text).map(|v| s.pods.log_dir = v),
        show: |s| Some(s.pods.log_dir.display().to_string()),
    },
    Setting {
        key: "pods.resourcesSocket",
        set: |s, text| value::path(text).map(|v| s.pods.resources_socket = v),
        show: |s| Some(s.pods.resources_socket.display().to_string()),
    },
    Setting {
        key: "kmsg",
        set: |s, text| value::path(text).map(|v| s.kmsg = Some(v)),
        show: |s| show_path(&s.kmsg),
    },
    Setting {
        key: "compat",
        set: |s, text| value::choice(text).map(|v| s.compat = v),
        show: |s| Some(s.compat.to_string()),
    },
    Setting {
        key: "gpu.expected",
        set: |s, text| value::whole(text, 0..=MAX_GPUS).map(|v| s.gpu.expected = Some(v)),
        show: |s| s.gpu.expected.map(|count| count.to_string()),
    },
    Setting {
        key: "gpu.missingFor",
        set: |s, text| value::duration(text, SECOND..=DAY).map(|v| s.gpu.missing_for = v),
        show: |s| show_duration(s.gpu.missing_for),
    },
    Setting {
        key: "gpu.slowdownFor",
        set: |s, text| value::duration(text, SECOND..=DAY).map(|v| s.gpu.slowdown_for = v),
        show: |s| show_duration(s.gpu.slowdown_for),
    },
    Setting {
        key: XID_RULES,
        set: |s, text| gpu::xid_rules(text).map(|rules| s.gpu.xids.extend(rules)),
        show: |s| gpu::show_xid_rules(&s.gpu.xids),
    },
    Setting {
        key: "devices.interval",
        set: |s, text| value::duration(text, TENTH..=HOUR).map(|v| s.device_interval = v),
        show: |s| show_duration(s.device_interval),
    },
    Setting {
        key: "nvml.enabled",
        set: |s, text| value::switch(text).map(|v| s.nvml.enabled = v),
        show: |s| Some(s.nvml.enabled.to_string()),
    },
    Setting {
        key: "nvml.library",
        set: |s, text| value::path(text).map(|v| s.nvml.library = Some(v)),
        show: |s| show_path(&s.nvml.library),
    },
    Setting {
        key: "nvml.interval",
        set: |s, text| value::duration(text, TENTH..=HOUR).map(|v| s.nvml.interval = v),
        show: |s| show_duration(s.nvml.interval),
    },
    Setting {
        key: "nvml.timeout",
        set: |s, text| value::duration(text, SECOND..=HOUR).map(|v| s.nvml.timeout = v),
        show: |s| show_duration(s.nvml.timeout),
    },
    Setting {
        key: "reports.timeout",
        set: |s, text| value::duration(text, SECOND..=MINUTE).map(|v| s.reports.timeout = v),
        show: |s| show_duration(s.reports.timeout),
    },
    Setting {
        key: NAMESPACES,
        set: |s, text| reports::namespaces(text).map(|v| s.reports.namespaces = Some(v)),
        show: |s| s.reports.namespaces.as_deref().map(reports::show_namespaces),
    },
    Setting {
        key: "reports.logs.tail",
        set: |s, text| value::size(text, 4 << 10..=2 << 20).map(|v| s.reports.tail_bytes = v),
        show: |s| Some(value::show_size(s.reports.tail_bytes)),
    },
    Setting {
        key: "reports.redaction.enabled",
        set: |s, text| value::switch(text).map(|v| s.reports.redacts = v),
        show: |s| Some(s.reports.redacts.to_string()),
    },
    Setting {
        key: PATTERNS,
        set: |s, text| reports::patterns(text).map(|v| s.reports.patterns = v),
        show: |s| s.reports.patterns.clone(),
    },
    Setting {
        key: "reports.nvidiaScript.run",
        set: |s, text| value::choice(text).map(|v| s.reports.script = v),
        show: |s| Some(s.reports.script.to_string()),
    },
    Setting {
        key: "reports.nvidiaScript.timeout",
        set: |s, text| value::duration(text, SECOND..=HOUR).map(|v| s.reports.script_timeout = v),
        show: |s| show_duration(s.reports.script_timeout),
    },
    Setting {
        key: "captures.enabled",
        set: |s, text| value::switch(text).map(|v| s.captures.enabled = v),
        show: |s| Some(s.captures.enabled.to_string()),
    },
    Setting {
        key: "captures.interval",
        set: |s, text| value::duration(text, SECOND..=DAY).map(|v| s.captures.interval = v),
        show: |s| show_duration(s.captures.interval),
    },
    Setting {
        key: "captures.maxCount",
        set: |s, text| value::whole(text, 1..=200).map(|v| s.captures.most = v),
        show: |s| Some(s.captures.most.to_string()),
    },
    Setting {
        key: "captures.maxSize",
        set: |s, text| value::size(text, 1 << 20..=64 << 30).map(|v| s.captures.most_bytes = v),
        show: |s| Some(value::show_size(s.captures.most_bytes)),
    },
];
