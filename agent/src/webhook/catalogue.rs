//! The friendly names of each namespace, and the resources of Intel's device plugin that they stand for.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;

use crate::model::{named_enum, text::printable};

const MAX_NAMES_SHOWN: usize = 50;

named_enum! {
    /// The default mode, for an AcceleratorFunction that sets none.
    FpgaMode {
        Preprogrammed = "preprogrammed",
        Orchestrated = "orchestrated",
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MappingKind {
    Function,
    Region,
}

/// The spec of an AcceleratorFunction or an FpgaRegion, in either API version.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MappingSpec {
    pub(super) afu_id: String,
    pub(super) interface_id: String,
    pub(super) mode: String,
}

/// Specs by namespace, and then by name.
pub(crate) type Specs = BTreeMap<String, BTreeMap<String, MappingSpec>>;

/// The cluster's AcceleratorFunctions and FpgaRegions. Each is `None` until its first list is complete.
#[derive(Default)]
pub(crate) struct Catalogue {
    pub(crate) functions: Option<Specs>,
    pub(crate) regions: Option<Specs>,
}

/// The part of the catalogue for one namespace.
pub(super) struct NamespaceCatalogue<'a> {
    namespace: &'a str,
    functions: &'a BTreeMap<String, MappingSpec>,
    regions: &'a BTreeMap<String, MappingSpec>,
    mode: FpgaMode,
}

/// The function that the container runtime's hook loads into a region.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Program {
    pub(super) interface_id: String,
    pub(super) afu_id: String,
}

/// The device plugin's resource that a friendly name resolves to.
pub(super) struct DeviceResource {
    /// The resource name, without `fpga.intel.com/`.
    pub(super) resource: String,
    pub(super) program: Option<Program>,
}

impl Catalogue {
    pub(super) fn of(&mut self, kind: MappingKind) -> &mut Option<Specs> {
        match kind {
            MappingKind::Function => &mut self.functions,
            MappingKind::Region => &mut self.regions,
        }
    }

    pub(super) fn names<'a>(&'a self, namespace: &'a str, mode: FpgaMode) -> Option<NamespaceCatalogue<'a>> {
        static NONE: BTreeMap<String, MappingSpec> = BTreeMap::new();
        let part = |specs: &'a Option<Specs>| Some(specs.as_ref()?.get(namespace).unwrap_or(&NONE));
        Some(NamespaceCatalogue {
            namespace,
            functions: part(&self.functions)?,
            regions: part(&self.regions)?,
            mode,
        })
    }
}

fn is_id(text: &str) -> bool {
    (8..=40).contains(&text.len()) && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

fn id(field: &str, text: &str) -> Result<String, String> {
    let id = text.trim().replace('-', "").to_ascii_lowercase();
    if is_id(&id) {
        Ok(id)
    } else {
        Err(format!("its {field} \"{}\" is not 8 to 40 hex digits", printable(text)))
    }
}

pub(super) fn region_resource(interface_id: &str) -> String {
    format!("region-{interface_id}")
}

fn encoded_resource(interface_id: &str, afu_id: &str) -> Result<String, String> {
    let digits = [interface_id, afu_id].concat();
    let pairs =
        digits.as_bytes().chunks(2).map(|pair| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok());
    let bytes: Option<Vec<u8>> = pairs.collect();
    let bytes =
        bytes.filter(|_| digits.len().is_multiple_of(2)).ok_or("its ids have an odd number of digits")?;
    Ok(format!("af-{interface_id:.3}.{afu_id:.3}.{}", BASE64_URL_SAFE_NO_PAD.encode(bytes)))
}

/// Whether a name is in one of the device plugin's own forms.
fn is_translated(name: &str) -> bool {
    let is_encoded = |rest: &str| {
        let bytes = rest.rsplit('.').next().and_then(|tail| BASE64_URL_SAFE_NO_PAD.decode(tail).ok());
        let digits: String = bytes.iter().flatten().map(|byte| format!("{byte:02x}")).collect();
        let is_split_at = |at| {
            let ids = digits.split_at_checked(at).filter(|(interface, afu)| is_id(interface) && is_id(afu));
            ids.is_some_and(|(interface, afu)| {
                encoded_resource(interface, afu).is_ok_and(|encoded| encoded == name)
            })
        };
        (8..=40).any(is_split_at)
    };
    name.strip_prefix("region-").is_some_and(is_id)
        || name.strip_prefix("af-").is_some_and(|rest| is_id(rest) || is_encoded(rest))
}

impl NamespaceCatalogue<'_> {
    pub(super) fn resolve(&self, name: &str) -> Result<DeviceResource, String> {
        // Checked first, so that a second invocation never changes what the first wrote, whatever the objects
        // are named.
        if is_translated(name) {
            return Ok(DeviceResource { resource: name.to_owned(), program: None });
        }
        let key = name.to_ascii_lowercase();
        let namespace = printable(self.namespace);
        let unusable = |kind: &str, why: String| {
            format!("the {kind} {key} in the namespace {namespace} cannot be used: {why}")
        };
        if let Some(function) = self.functions.get(&key) {
            return self.function(&key, function).map_err(|why| unusable("AcceleratorFunction", why));
        }
        if let Some(region) = self.regions.get(&key) {
            let interface_id =
                id("interfaceId", &region.interface_id).map_err(|why| unusable("FpgaRegion", why))?;
            return Ok(DeviceResource { resource: region_resource(&interface_id), program: None });
        }
        let mut known: Vec<&str> =
            self.functions.keys().chain(self.regions.keys()).map(String::as_str).collect();
        known.sort_unstable();
        let more = known.len().checked_sub(MAX_NAMES_SHOWN + 1).map(|more| format!(" and {} more", more + 1));
        known.truncate(MAX_NAMES_SHOWN);
        let known =
            if known.is_empty() { "none".to_owned() } else { known.join(", ") + &more.unwrap_or_default() };
        Err(format!(
            "there is no AcceleratorFunction or FpgaRegion named {} in the namespace {namespace}; it has: {known}",
            printable(name)
        ))
    }

    fn function(&self, name: &str, spec: &MappingSpec) -> Result<DeviceResource, String> {
        let afu_id = id("afuId", &spec.afu_id)?;
        let own_interface =
            (!spec.interface_id.is_empty()).then(|| id("interfaceId", &spec.interface_id)).transpose()?;
        let mode = match spec.mode.as_str() {
            "" => self.mode,
            "af" => FpgaMode::Preprogrammed,
            "region" => FpgaMode::Orchestrated,
            other => return Err(format!("its mode \"{}\" is neither af nor region", printable(other))),
        };
        let interface_id = match (mode, own_interface) {
            (FpgaMode::Preprogrammed, None) => {
                return Ok(DeviceResource { resource: format!("af-{afu_id}"), program: None });
            }
            (FpgaMode::Preprogrammed, Some(own)) => {
                return Ok(DeviceResource { resource: encoded_resource(&own, &afu_id)?, program: None });
            }
            (FpgaMode::Orchestrated, Some(own)) => own,
            (FpgaMode::Orchestrated, None) => {
                // Either name may have dashes of its own, so the longest region wins.
                let region = name.rmatch_indices('-').find_map(|(at, _)| self.regions.get(name.get(..at)?));
                let region = region.ok_or(
                    "it has no interfaceId, and its name is not <region>-<function> for any FpgaRegion",
                )?;
                id("region's interfaceId", &region.interface_id)?
            }
        };
        Ok(DeviceResource {
            resource: region_resource(&interface_id),
            program: Some(Program { interface_id, afu_id }),
        })
    }

    /// Every program that a pod in this namespace may load into a region.
    pub(super) fn programs(&self) -> Vec<Program> {
        self.functions.iter().filter_map(|(name, spec)| self.function(name, spec).ok()?.program).collect()
    }

    pub(super) fn is_orchestrated(&self) -> bool {
        self.mode == FpgaMode::Orchestrated || self.functions.values().any(|spec| spec.mode == "region")
    }
}
