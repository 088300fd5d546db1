//! The MIG instances of one GPU. Their handles go stale when MIG is changed, so none is kept.

use nvml_wrapper::{Device, error::NvmlError};

use super::{calls::Calls, getters, raw};
use crate::checks::nvidia::model::MigInstance;

const MAX_INSTANCES: u32 = 64;

/// In the order of their ids.
pub(super) fn instances(gpu: &Device<'_>, calls: &mut Calls) -> Vec<MigInstance> {
    let most = calls.number("MIG instances", 0..=MAX_INSTANCES, || gpu.mig_device_count()).unwrap_or(0);
    let mut instances: Vec<MigInstance> = (0..most).filter_map(|index| instance(gpu, index, calls)).collect();
    instances.sort_by_key(|instance| (instance.gpu_instance, instance.compute_instance));
    instances.dedup_by_key(|instance| (instance.gpu_instance, instance.compute_instance));
    instances
}

fn instance(gpu: &Device<'_>, index: u32, calls: &mut Calls) -> Option<MigInstance> {
    let device = match gpu.mig_device_by_index(index) {
        Err(NvmlError::NotFound) => return None, // The indexes have gaps.
        found => calls.ask("MIG instances", || found)?,
    };
    let (gpu_instance, compute_instance) = calls.ask("MIG instances", || raw::instance_ids(&device))?;
    Some(MigInstance {
        gpu_instance,
        compute_instance,
        uuid: calls.text("MIG UUID", || device.uuid()),
        profile: calls.text("MIG profile", || device.name()).and_then(|name| profile(&name)),
        placement: calls.ask("MIG placement", || raw::placement(gpu, gpu_instance)),
        memory: getters::memory(&device, calls),
        ..MigInstance::default()
    })
}

/// `3g.20gb` from `NVIDIA A100 MIG 1c.3g.20gb`, where `1c.` is the compute instance's part.
fn profile(name: &str) -> Option<String> {
    let profile = name.rsplit_once("MIG ")?.1;
    Some(profile.split_once("c.").map_or(profile, |(_, of_gpu_instance)| of_gpu_instance).to_owned())
}
