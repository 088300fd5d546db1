//! What a fault leaves behind. Records are stored in the state file and in the cluster, so their format may only grow.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Action, Component, Named, UnknownFields, named_enum, text::digest};

named_enum! {
    /// What a cause points at.
    Suspect {
        Unclear = "unclear",
        Driver = "driver",
        Hardware = "hardware",
    }
}

named_enum! {
    /// How a record ended.
    Ending {
        Recovered = "Recovered",
        Reset = "Reset",
        Rebooted = "Rebooted",
        Replaced = "Replaced",
        Acknowledged = "Acknowledged",
        /// Its cause was seen again in a later boot, which has a record of its own.
        OutlastedReboot = "OutlastedReboot",
        CheckDisabled = "CheckDisabled",
        /// No agent is left to store this one, so `plimsoll faults` works it out.
        NodeDeleted = "NodeDeleted",
        /// It ended while no agent knew of it.
        Unknown = "Unknown",
    }
}

/// One fault of one part, in one boot.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FaultRecord {
    /// That of its object in the cluster.
    pub(crate) name: String,
    pub(crate) node: String,
    /// The Node's `systemUUID`, by which the machine is known if it comes back under a new Node of that name.
    pub(crate) system_uuid: Option<String>,
    pub(crate) boot_id: String,
    pub(crate) check: String,
    #[serde(flatten)]
    pub(crate) component: Component,
    /// As messages name it.
    pub(crate) part: String,
    pub(crate) uuid: Option<String>,
    pub(crate) serial: Option<String>,
    /// The worst of its causes, as one word.
    pub(crate) reason: String,
    /// Each cause's text.
    pub(crate) causes: Vec<String>,
    /// The most that it has called for.
    pub(crate) action: Action,
    /// The name of a [`Suspect`].
    pub(crate) suspect: String,
    /// Whether the part is to be replaced for its repeated faults.
    #[serde(default)]
    pub(crate) repeated: bool,
    #[serde(default)]
    pub(crate) kernel_log: Vec<String>,
    #[serde(default)]
    pub(crate) pods: Vec<HitPod>,
    #[serde(default)]
    pub(crate) captures: Vec<CaptureLink>,
    pub(crate) began: Timestamp,
    /// When the fault was last known to stand. Once it has an ending, this is when it ended.
    pub(crate) last_seen: Timestamp,
    /// The name of an [`Ending`]. `None` while it stands.
    pub(crate) ending: Option<String>,
    /// How many the node has.
    #[serde(default)]
    pub(crate) accelerators: usize,
    /// How many of those could not be used. Each entry holds until the next, and the last until the end.
    #[serde(default)]
    pub(crate) out_of_use: Vec<OutOfUse>,
    #[serde(flatten)]
    pub(crate) unknown: UnknownFields,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct HitPod {
    pub(crate) namespace: String,
    pub(crate) pod: String,
    /// Its controller, as in `Job/train`.
    pub(crate) owner: Option<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct CaptureLink {
    pub(crate) id: String,
    /// `None` unless it has been uploaded.
    pub(crate) url: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct OutOfUse {
    pub(crate) from: Timestamp,
    pub(crate) count: usize,
}

impl FaultRecord {
    pub(crate) const API_VERSION: &str = "history.plimsoll/v1";
    pub(crate) const KIND: &str = "FaultRecord";
    pub(crate) const PATH: &str = "/apis/history.plimsoll/v1/faultrecords";
    /// Since it was last seen. The chart's admission policy has this too.
    pub(crate) const MAX_AGE: SignedDuration = SignedDuration::from_hours(90 * 24);
    /// For each check of one node.
    pub(crate) const MAX_COUNT: usize = 32;
    /// How long `last_seen` can be behind while the fault stands.
    pub(crate) const HEARTBEAT: SignedDuration = SignedDuration::from_mins(10);

    pub(crate) fn is_open(&self) -> bool {
        self.ending.is_none()
    }

    pub(crate) fn has_ended_as(&self, ending: Ending) -> bool {
        self.ending.as_deref() == Some(ending.name())
    }

    pub(crate) fn points_at(&self, suspect: Suspect) -> bool {
        self.suspect == suspect.name()
    }

    pub(crate) fn is_expired(&self, now: Timestamp) -> bool {
        now.duration_since(self.last_seen) > Self::MAX_AGE
    }

    pub(crate) fn part_id(&self) -> Option<&str> {
        part_id(self.uuid.as_deref(), self.serial.as_deref())
    }

    /// A part that cannot be told from others is known by its place.
    pub(crate) fn is_of_same_part(&self, other: &Self) -> bool {
        self.check == other.check
            && self.part_id() == other.part_id()
            && (self.part_id().is_some() || (self.node == other.node && self.component == other.component))
    }
}

/// What a part is known by on any node. Virtual and cheap devices share serial numbers such as `0000000000` or
/// `deadbeef`, so only one that looks like a maker's counts.
pub(crate) fn part_id<'a>(uuid: Option<&'a str>, serial: Option<&'a str>) -> Option<&'a str> {
    let is_plausible = |serial: &&str| {
        let digits = || serial.chars().filter(char::is_ascii_digit);
        serial.len() >= 8
            && digits().count() >= 3
            && digits().any(|digit| Some(digit) != digits().next())
            && !serial.contains("1234567")
    };
    uuid.or(serial.filter(is_plausible))
}

/// A label's value that stands for a Node's name or a part's id, which may be too long for one.
pub(crate) fn label_value(text: &str) -> String {
    digest(text, 10)
}

/// How many separate faults these records show. Those of one boot that follow each other closely are one, since a part
/// that is reset and fails again at once has told nothing new.
pub(crate) fn separate_faults<'a>(records: impl Iterator<Item = &'a FaultRecord>) -> usize {
    const APART: SignedDuration = SignedDuration::from_hours(1);
    let mut records: Vec<&FaultRecord> = records.collect();
    records.sort_by_key(|record| record.began);
    records.dedup_by(|next, counted| {
        next.boot_id == counted.boot_id && next.began.duration_since(counted.began) < APART
    });
    records.len()
}

#[test]
fn a_serial_number_that_many_devices_share_names_no_part() {
    for serial in
        ["0", "0000000000000", "deadbeef", "123456789012", "N/A", "nvme_card", "nvme_card0", "local-ssd-1"]
    {
        assert_eq!(part_id(None, Some(serial)), None, "{serial}");
    }
    assert_eq!(part_id(None, Some("S64HNE0T512345")), Some("S64HNE0T512345"));
    assert_eq!(part_id(Some("a-uuid"), Some("1650000000003")), Some("a-uuid"));
}
