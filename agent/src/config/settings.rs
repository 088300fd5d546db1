//! The settings that belong to no one check. A field's comment is its row in the manual.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    Captures, Mistakes, SettingsGroup, SupportAddress,
    reports::Reports,
    schema::{check_prefix, flatten},
    support::SupportAddresses,
    upload::Upload,
    value::{
        Address, AnyPath, As, Choice, Directory, File, HOUR, Interval, ObjectName, SECOND, Span, Switch,
        TaintEffect,
    },
};
use crate::model::{Effect, Mode, Section, Spec, named_enum};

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

#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Settings {
    /// What the agent writes to its Node; see [modes](node.md#modes)
    #[serde(with = "As::<Choice<Mode>>")]
    pub(crate) mode: Mode,
    /// Where the host's file system is
    #[serde(with = "As::<Directory>")]
    pub(crate) host_root: PathBuf,
    /// The agent's Node, also from the variable `NODE_NAME`. Without one it runs alone
    #[serde(with = "As::<ObjectName>")]
    pub(crate) node_name: Option<String>,
    /// Where the [slots](safety.md#the-budget-for-hard-taints) for hard taints are. Unless it is set, that of
    /// the credentials
    #[serde(with = "As::<ObjectName>")]
    pub(crate) namespace: Option<String>,
    /// Credentials for the cluster. Unless it is set, `KUBECONFIG`, `~/.kube/config`, or the pod's token
    #[serde(with = "As::<File>")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// Metrics and probes. `:9797` is every address, IPv4 and IPv6
    #[serde(with = "As::<Address>")]
    pub(crate) listen: SocketAddr,
    /// [Reports and status](access.md): addresses with commas between them, and last any `unix:PATH`. If none
    /// is local, `support.sock` in `stateDir` is added
    #[serde(with = "As::<SupportAddresses>")]
    pub(super) support_listen: Vec<SupportAddress>,
    pub(crate) tls: Tls,
    /// Holds [the state file](faults.md#the-state-file) and [captures](reports.md#captures). Unless it is set,
    /// `/var/lib/plimsoll` for root, and else `plimsoll` in the XDG state directory
    #[serde(with = "As::<AnyPath>")]
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) log: Log,
    pub(crate) taints: TaintSettings,
    pub(crate) pods: Pods,
    pub(crate) devices: Devices,
    /// A file in the format of the kernel log, which is followed in place of the host's `/dev/kmsg`. The path
    /// as the agent sees it
    #[serde(with = "As::<AnyPath>")]
    pub(crate) kmsg: Option<PathBuf>,
    pub(crate) reports: Reports,
    pub(crate) captures: Captures,
    pub(crate) upload: Upload,
    pub(crate) history: History,
    /// Whether this is `check` or `report` looking at the machine for a few seconds, and not the agent.
    #[serde(skip)]
    pub(crate) is_single_look: bool,
    /// The checks' settings, each with the prefix of its keys.
    #[serde(skip)]
    pub(super) groups: Vec<(String, Section)>,
}

/// The keys, or the starts of keys, whose values are used only when the agent starts.
pub(super) const NEED_RESTART: [&str; 13] = [
    "hostRoot",
    "nodeName",
    "namespace",
    "kubeconfig",
    "listen",
    "supportListen",
    "tls.",
    "stateDir",
    "log.",
    "taints.",
    "kmsg",
    "upload.",
    "history.records",
];

impl Default for Settings {
    fn default() -> Self {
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
            log: Log::default(),
            taints: TaintSettings::default(),
            pods: Pods::default(),
            devices: Devices::default(),
            kmsg: None,
            reports: Reports::default(),
            captures: Captures::default(),
            upload: Upload::default(),
            history: History::default(),
            is_single_look: false,
            groups: Vec::new(),
        }
    }
}

impl SettingsGroup for Settings {
    fn mistakes(&self) -> Vec<String> {
        [self.support_mistakes(), self.upload.mistakes()].concat()
    }
}

impl Settings {
    /// The settings that a check has declared.
    pub(crate) fn group<T: SettingsGroup>(&self) -> Cow<'_, T> {
        let loaded = self.groups.iter().find_map(|(_, section)| section.get());
        loaded.map_or_else(|| Cow::Owned(T::default()), Cow::Borrowed)
    }

    /// The two settings that every check has.
    pub(crate) fn check(&self, spec: &Spec) -> CheckSettings {
        let prefix = check_prefix(spec);
        let loaded =
            self.groups.iter().find(|(own, _)| *own == prefix).and_then(|(_, section)| section.get());
        loaded.copied().unwrap_or(CheckSettings::of(spec))
    }

    pub(crate) fn needed_state_dir(&self) -> Result<&Path, Mistakes> {
        let why = "stateDir: there is no default, since HOME is not set; give --state-dir";
        self.state_dir.as_deref().ok_or_else(|| Mistakes::one(why.to_owned()))
    }

    /// Every setting in force, by key. As YAML, this is a valid settings file.
    pub(crate) fn effective(&self) -> BTreeMap<String, Option<String>> {
        let mut all = flatten("", &Self { support_listen: self.support_addresses(), ..self.clone() });
        all.extend(self.groups.iter().flat_map(|(prefix, section)| flatten(prefix, section)));
        all
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct CheckSettings {
    /// `false` also removes what [the check](checks.md) wrote
    #[serde(with = "As::<Switch>")]
    pub(crate) enabled: bool,
    /// Of its taint. `NoExecute` is refused
    #[serde(with = "As::<TaintEffect>")]
    pub(crate) effect: Effect,
}

impl CheckSettings {
    pub(super) fn of(spec: &Spec) -> Self {
        Self { enabled: true, effect: spec.default_effect }
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Tls {
    /// The certificate (PEM) for a support address [on the network](access.md#on-the-network)
    #[serde(with = "As::<AnyPath>")]
    pub(crate) cert: Option<PathBuf>,
    /// Its private key (PEM)
    #[serde(with = "As::<AnyPath>")]
    pub(crate) key: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Log {
    /// `json` is one object a line
    #[serde(with = "As::<Choice<LogFormat>>")]
    pub(crate) format: LogFormat,
    /// `debug` also lets vendors' libraries write to stderr
    #[serde(with = "As::<Choice<LogLevel>>")]
    pub(crate) level: LogLevel,
}

impl Default for Log {
    fn default() -> Self {
        Self { format: LogFormat::Text, level: LogLevel::Info }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TaintSettings {
    /// Names [the budget](safety.md#the-budget-for-hard-taints): its ConfigMap is this and `-budget`, and its slots are
    /// the Leases whose label `plimsoll/slots` has this value
    #[serde(with = "As::<ObjectName>")]
    pub(crate) slots: String,
    /// Whether a fault that is confined to one DRA device [taints only that](safety.md#one-device-at-a-time)
    #[serde(with = "As::<Switch>")]
    pub(crate) devices: bool,
}

impl Default for TaintSettings {
    fn default() -> Self {
        Self { slots: "plimsoll".to_owned(), devices: false }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct History {
    /// Whether each fault leaves [a record in the cluster](faults.md#fault-history)
    #[serde(with = "As::<Switch>")]
    pub(crate) records: bool,
    /// Whether a part's third fault in seven days counts as [a repeat](faults.md#repeated-faults)
    #[serde(with = "As::<Switch>")]
    pub(crate) repeats: bool,
}

impl Default for History {
    fn default() -> Self {
        Self { records: true, repeats: true }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Pods {
    /// Between readings of the pods on a calm node
    #[serde(with = "As::<Span<SECOND, HOUR>>")]
    pub(crate) interval: Duration,
    /// The kubelet's `podLogsDir` on the host. Its folders give pods their names
    #[serde(with = "As::<AnyPath>")]
    pub(crate) log_dir: PathBuf,
    /// The kubelet's pod-resources socket, on the host
    #[serde(with = "As::<AnyPath>")]
    pub(crate) resources_socket: PathBuf,
}

impl Default for Pods {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(10),
            log_dir: "/var/log/pods".into(),
            resources_socket: "/var/lib/kubelet/pod-resources/kubelet.sock".into(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Devices {
    /// Between readings of the PCI bus and of other devices in sysfs
    #[serde(with = "As::<Interval>")]
    pub(crate) interval: Duration,
}

impl Default for Devices {
    fn default() -> Self {
        Self { interval: Duration::from_secs(10) }
    }
}
