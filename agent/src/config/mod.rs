//! Validated settings. Flags beat `PLIMSOLL_*` variables, which beat the file.

mod checks;
mod contention;
mod file;
mod gpu;
mod hint;
mod reports;
mod support;
mod table;
#[cfg(test)]
mod tests;
mod value;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fmt,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use crate::model::{Mode, named_enum, text::printable};
pub(crate) use checks::Checks;
pub(crate) use contention::{Contention, Thresholds};
pub(crate) use gpu::Gpu;
pub(crate) use reports::{Captures, ScriptPolicy, compile};
use reports::{Reports, Tls};
pub(crate) use support::SupportAddress;
pub(crate) use table::PATTERNS;
use table::{SETTINGS, Setting};
pub(crate) use value::address;

pub(crate) const MAX_GPUS: usize = 256;

named_enum! {
    /// Another exporter, whose series are served beside our own.
    Compat {
        None = "none",
        DcgmExporter = "dcgm-exporter",
    }
}

named_enum! {
    LogFormat {
        Text = "text",
        Json = "json",
    }
}

named_enum! {
    LogLevel {
        Error = "error",
        Warn = "warn",
        Info = "info",
        Debug = "debug",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pods {
    pub(crate) metrics: bool,
    pub(crate) interval: Duration,
    /// These two are on the host.
    pub(crate) log_dir: PathBuf,
    pub(crate) resources_socket: PathBuf,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Nvml {
    pub(crate) enabled: bool,
    pub(crate) library: Option<PathBuf>,
    pub(crate) interval: Duration,
    pub(crate) timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) mode: Mode,
    pub(crate) host_root: PathBuf,
    pub(crate) node_name: Option<String>,
    pub(crate) namespace: Option<String>,
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) listen: SocketAddr,
    support_listen: Vec<SupportAddress>,
    pub(crate) tls: Tls,
    /// `None` for a user who has no home.
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) log_format: LogFormat,
    pub(crate) log_level: LogLevel,
    /// The value of the label that picks this installation's slots.
    pub(crate) slots: String,
    pub(crate) checks: Checks,
    pub(crate) contention: Contention,
    pub(crate) pods: Pods,
    pub(crate) device_interval: Duration,
    pub(crate) nvml: Nvml,
    pub(crate) kmsg: Option<PathBuf>,
    pub(crate) gpu: Gpu,
    pub(crate) compat: Compat,
    pub(crate) reports: Reports,
    pub(crate) captures: Captures,
}

impl Default for Settings {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            mode: Mode::Taints,
            host_root: "/".into(),
            node_name: None,
            namespace: None,
            kubeconfig: None,
            listen: (Ipv4Addr::LOCALHOST, 9797).into(),
            support_listen: Vec::new(),
            tls: Tls::default(),
            state_dir: None,
            log_format: LogFormat::Text,
            log_level: LogLevel::Info,
            slots: "plimsoll".to_owned(),
            checks: Checks::default(),
            contention: Contention::default(),
            pods: Pods {
                metrics: true,
                interval: seconds(10),
                log_dir: "/var/log/pods".into(),
                resources_socket: "/var/lib/kubelet/pod-resources/kubelet.sock".into(),
            },
            device_interval: seconds(10),
            nvml: Nvml { enabled: true, library: None, interval: seconds(5), timeout: seconds(20) },
            kmsg: None,
            gpu: Gpu::default(),
            compat: Compat::None,
            reports: Reports::default(),
            captures: Captures::default(),
        }
    }
}

impl Settings {
    pub(crate) fn needed_state_dir(&self) -> Result<&Path, Mistakes> {
        let why = "stateDir: there is no default, since HOME is not set; give --state-dir";
        self.state_dir.as_deref().ok_or_else(|| Mistakes::one(why.to_owned()))
    }

    /// Every setting in force, by key. As YAML, this is a valid settings file.
    pub(crate) fn effective(&self) -> BTreeMap<&'static str, Option<String>> {
        SETTINGS.iter().map(|setting| (setting.key, (setting.show)(self))).collect()
    }

    /// Takes from `fresh` what can change while running, and names the changes that need a restart.
    pub(crate) fn reloaded(&self, fresh: &Self) -> (Self, Vec<&'static str>) {
        let next = Self {
            mode: fresh.mode,
            checks: fresh.checks,
            contention: fresh.contention,
            pods: fresh.pods.clone(),
            device_interval: fresh.device_interval,
            nvml: fresh.nvml.clone(),
            gpu: fresh.gpu.clone(),
            compat: fresh.compat,
            reports: fresh.reports.clone(),
            captures: fresh.captures,
            ..self.clone()
        };
        let held_back = SETTINGS.iter().filter(|setting| (setting.show)(&next) != (setting.show)(fresh));
        let held_back = held_back.map(|setting| setting.key).collect();
        (next, held_back)
    }
}

/// Everything that settings are made from, kept so that they can be loaded again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs {
    pub(crate) file: Option<PathBuf>,
    pub(crate) environment: BTreeMap<String, OsString>,
    /// By the key of the setting.
    pub(crate) flags: Vec<(&'static str, String)>,
    pub(crate) is_root: bool,
}

/// Every mistake found in one load, each as "where: what; how to fix it".
#[derive(Debug, thiserror::Error)]
pub(crate) struct Mistakes(Vec<String>);

impl Mistakes {
    /// For a setting that turns out to be wrong only when it is used.
    pub(crate) fn one(mistake: String) -> Self {
        Self(vec![mistake])
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            1 => write!(f, "1 mistake in the settings:")?,
            count => write!(f, "{count} mistakes in the settings:")?,
        }
        self.0.iter().try_for_each(|mistake| write!(f, "\n  {mistake}"))
    }
}

const PREFIX: &str = "PLIMSOLL_";
const CONFIG_VARIABLE: &str = "PLIMSOLL_CONFIG";

impl Inputs {
    pub(crate) fn load(&self) -> Result<Settings, Mistakes> {
        let mut settings = Settings { state_dir: self.default_state_dir(), ..Settings::default() };
        let mut mistakes = Vec::new();

        if let Some(path) = self.file.clone().or_else(|| self.variable(CONFIG_VARIABLE).map(PathBuf::from)) {
            mistakes.extend(file::apply(&path, &mut settings));
        }
        let mut apply = |setting: &Setting, origin: &str, text: &str| {
            mistakes.extend(setting.apply(&mut settings, text).err().map(|why| format!("{origin}: {why}")));
        };
        for setting in SETTINGS {
            for name in setting.variables() {
                if let Some(text) = self.variable(&name) {
                    apply(setting, &name, &text.to_string_lossy());
                }
            }
            for (_, text) in self.flags.iter().filter(|(key, _)| *key == setting.key) {
                apply(setting, &setting.flag(), text);
            }
        }
        mistakes.extend(settings.contention.mistakes());
        mistakes.extend(settings.support_mistakes());
        if mistakes.is_empty() { Ok(settings) } else { Err(Mistakes(mistakes)) }
    }

    /// Unknown `PLIMSOLL_*` variables only warn, because the platform sets variables too.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut known: Vec<String> = SETTINGS.iter().flat_map(Setting::variables).collect();
        known.push(CONFIG_VARIABLE.to_owned());
        let is_service_link = |name: &str| name.contains("_PORT") || name.ends_with("_SERVICE_HOST");
        self.environment
            .keys()
            .filter(|name| name.starts_with(PREFIX) && !known.contains(name) && !is_service_link(name))
            .map(|name| {
                let guess = hint::closest(name, known.iter().map(String::as_str));
                let guess = guess.map(|guess| format!("; did you mean {guess}?")).unwrap_or_default();
                format!("{} is not a setting and is ignored{guess}", printable(name))
            })
            .collect()
    }

    /// An empty variable counts as unset, as templates and shells often leave one.
    fn variable(&self, name: &str) -> Option<&OsString> {
        self.environment.get(name).filter(|value| !value.is_empty())
    }

    fn default_state_dir(&self) -> Option<PathBuf> {
        if self.is_root {
            return Some("/var/lib/plimsoll".into());
        }
        let absolute = |name| self.variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let base = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")))?;
        Some(base.join("plimsoll"))
    }
}
