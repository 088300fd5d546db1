//! Computes the patch that gives a pod the device plugin's resources, or the reason to refuse it. It does no
//! I/O.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::catalogue::{NamespaceCatalogue, Program, region_resource};
use crate::model::{quantity, text::printable};

const DOMAIN: &str = "fpga.intel.com/";
/// The most FPGAs in one pod. Each adds two environment variables.
pub(super) const MAX_UNITS: u64 = 256;
const REGION_VARIABLE: &str = "FPGA_REGION";
const AFU_VARIABLE: &str = "FPGA_AFU";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    init_containers: Option<Vec<Container>>,
    containers: Option<Vec<Container>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    env: Option<Vec<EnvVar>>,
    resources: Option<Resources>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EnvVar {
    name: String,
    value: Option<String>,
    value_from: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    limits: Option<ResourceList>,
    requests: Option<ResourceList>,
}

type ResourceList = BTreeMap<String, Quantity>;

/// A resource quantity. The API server always sends a string.
#[derive(Deserialize)]
#[serde(untagged)]
enum Quantity {
    Text(String),
    Number(f64),
}

/// Units by name, without the domain. It is sorted, which fixes the numbering.
type Units = BTreeMap<String, u64>;

fn units(amounts: Option<&ResourceList>) -> Result<Units, String> {
    let count = |(key, amount): (&String, &Quantity)| {
        let text = match amount {
            Quantity::Text(text) => text.clone(),
            Quantity::Number(number) => number.to_string(),
        };
        let whole = quantity::thousandths(&text)
            .filter(|it| it % 1000 == 0)
            .and_then(|it| u64::try_from(it / 1000).ok());
        let rule = || {
            format!("{} is {}; ask for a whole number up to {MAX_UNITS}", printable(key), printable(&text))
        };
        let name = key.strip_prefix(DOMAIN)?.to_owned();
        Some(whole.filter(|&units| units <= MAX_UNITS).map(|units| (name, units)).ok_or_else(rule))
    };
    amounts.into_iter().flatten().filter(|(key, _)| key.starts_with(DOMAIN)).filter_map(count).collect()
}

/// The operations of a JSON Patch, or the reason to refuse.
pub(super) fn patch(pod: &PodSpec, names: &NamespaceCatalogue<'_>) -> Result<Vec<Value>, String> {
    let mut translation =
        Translation { names, programs: names.programs(), units_left: MAX_UNITS, operations: Vec::new() };
    for (field, containers) in [("initContainers", &pod.init_containers), ("containers", &pod.containers)] {
        for (index, container) in containers.iter().flatten().enumerate() {
            let translated = translation.container(&format!("/spec/{field}/{index}"), container);
            translated.map_err(|why| format!("container {}: {why}", printable(&container.name)))?;
        }
    }
    Ok(translation.operations)
}

struct Translation<'a> {
    names: &'a NamespaceCatalogue<'a>,
    programs: Vec<Program>,
    units_left: u64,
    operations: Vec<Value>,
}

impl Translation<'_> {
    fn container(&mut self, path: &str, container: &Container) -> Result<(), String> {
        let resources = container.resources.as_ref();
        let limits = units(resources.and_then(|it| it.limits.as_ref()))?;
        let requests = units(resources.and_then(|it| it.requests.as_ref()))?;
        // The API server fills in a missing request before it calls.
        if let Some(name) =
            limits.keys().chain(requests.keys()).find(|name| limits.get(*name) != requests.get(*name))
        {
            return Err(format!("its request and its limit of {DOMAIN}{} must be equal", printable(name)));
        }
        let mut translated = Units::new();
        let mut programs = Vec::new();
        for (name, &count) in &limits {
            self.units_left = self
                .units_left
                .checked_sub(count.max(1))
                .ok_or_else(|| format!("the pod asks for more than {MAX_UNITS} FPGAs"))?;
            let target = self.names.resolve(name)?;
            *translated.entry(target.resource).or_default() += count;
            programs.extend((0..count).filter_map(|_| target.program.clone()));
        }
        self.check_variables(container, &translated, !programs.is_empty())?;
        for field in ["limits", "requests"] {
            let at = |name: &str| {
                format!(
                    "{path}/resources/{field}/{}",
                    format!("{DOMAIN}{name}").replace('~', "~0").replace('/', "~1")
                )
            };
            let gone = limits.keys().filter(|name| !translated.contains_key(*name));
            self.operations.extend(gone.map(|name| json!({"op": "remove", "path": at(name)})));
            let changed = translated.iter().filter(|&(name, count)| limits.get(name) != Some(count));
            self.operations.extend(
                changed
                    .map(|(name, count)| json!({"op": "add", "path": at(name), "value": count.to_string()})),
            );
        }
        if !programs.is_empty() && container.env.is_none() {
            self.operations.push(json!({"op": "add", "path": format!("{path}/env"), "value": []}));
        }
        let append = |(name, value)| json!({"op": "add", "path": format!("{path}/env/-"), "value": {"name": name, "value": value}});
        self.operations.extend(variables(&programs).map(append));
        Ok(())
    }

    /// Checks the `FPGA_REGION` and `FPGA_AFU` variables that a container already has. The hook programs
    /// whatever they name, so they are allowed only if an earlier invocation could have written them.
    fn check_variables(
        &self,
        container: &Container,
        resources: &Units,
        adds_more: bool,
    ) -> Result<(), String> {
        let is_reserved =
            |it: &&EnvVar| it.name.starts_with(REGION_VARIABLE) || it.name.starts_with(AFU_VARIABLE);
        let set: Vec<&EnvVar> = container.env.iter().flatten().filter(is_reserved).collect();
        let Some(first) = set.first().filter(|_| self.names.is_orchestrated()) else { return Ok(()) };
        let value = |variable: &EnvVar| {
            variable.value.clone().filter(|_| variable.value_from.is_none()).unwrap_or_default()
        };
        let (pairs, _) = set.as_chunks::<2>();
        let declared: Vec<Program> = pairs
            .iter()
            .map(|[region, afu]| Program { interface_id: value(region), afu_id: value(afu) })
            .collect();
        let mut left = resources.clone();
        let mut takes_a_unit = |program: &Program| {
            let units = left.get_mut(&region_resource(&program.interface_id)).filter(|units| **units > 0);
            units.map(|units| *units -= 1).is_some()
        };
        let is_ours = !adds_more
            && variables(&declared)
                .map(|(name, _)| name)
                .eq(set.iter().map(|variable| variable.name.clone()))
            && declared.iter().all(|program| takes_a_unit(program) && self.programs.contains(program));
        if is_ours {
            return Ok(());
        }
        Err(format!(
            "it sets {} itself; remove that, and ask for a function by its name",
            printable(&first.name)
        ))
    }
}

fn variables(programs: &[Program]) -> impl Iterator<Item = (String, &String)> {
    programs.iter().zip(1_u64..).flat_map(|(program, number)| {
        [
            (format!("{REGION_VARIABLE}_{number}"), &program.interface_id),
            (format!("{AFU_VARIABLE}_{number}"), &program.afu_id),
        ]
    })
}
