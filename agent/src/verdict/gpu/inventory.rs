//! Which GPUs there are or have been, and who uses them. It outlasts NVML and the kubelet being away.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    model::{
        Allocation, Check, Gpu, GpuIdentity, GpuUser, Gpus, KnownDevice, Ledger, PciAddress, PciKind,
        PodName, Snapshot,
    },
    verdict::ledger::Subject,
};

const MAX_DEVICES: usize = 256;

#[derive(Default)]
pub(super) struct Inventory {
    /// Each GPU as it last answered.
    last_good: BTreeMap<PciAddress, Gpu>,
    taken_from: Option<Arc<Gpus>>,
    allocations: Vec<Allocation>,
    users: Vec<GpuUser>,
}

pub(super) fn known(devices: &mut Vec<KnownDevice>, address: PciAddress) -> Option<&mut KnownDevice> {
    if devices.len() < MAX_DEVICES && !devices.iter().any(|device| device.address == address) {
        devices.push(KnownDevice {
            address,
            uuid: None,
            serial: None,
            was_on_bus: false,
            index: None,
            odometer: None,
        });
    }
    devices.iter_mut().find(|device| device.address == address)
}

pub(super) fn subject(ledger: &Ledger, address: Option<PciAddress>) -> Subject {
    let device = ledger.boot.devices.iter().find(|device| Some(device.address) == address);
    let (uuid, serial) =
        device.map(|device| (device.uuid.clone(), device.serial.clone())).unwrap_or_default();
    let name = match (address, device.and_then(|device| device.index)) {
        (None, _) => "the node".to_owned(),
        (Some(address), None) => format!("the GPU at {address}"),
        (Some(address), Some(index)) => format!("GPU {index} at {address}"),
    };
    let name = uuid.as_ref().map_or(name.clone(), |uuid| format!("{name} ({uuid})"));
    let peers = ledger.boot.devices.iter().filter(|device| device.was_seen()).count();
    let odometer = device.and_then(|device| device.odometer);
    Subject { check: Check::GpuFault, address, uuid, serial, name, peers, odometer }
}

impl Inventory {
    pub(super) fn allocate(&mut self, allocations: &[Allocation]) {
        self.allocations = allocations.to_vec();
    }

    pub(super) fn update(&mut self, devices: &mut Vec<KnownDevice>, sources: &Snapshot) {
        for gpu in sources.pci_devices(PciKind::Gpu) {
            known(devices, gpu.address).into_iter().for_each(|device| device.was_on_bus = true);
        }
        let is_taken =
            |read: &Arc<Gpus>| self.taken_from.as_ref().is_some_and(|taken| Arc::ptr_eq(taken, read));
        if let Some(read) = sources.nvml.shared().filter(|read| !is_taken(read)) {
            for gpu in &read.gpus {
                let Some(device) = gpu.identity.address.and_then(|address| known(devices, address)) else {
                    continue;
                };
                device.uuid = gpu.identity.uuid.clone().or(device.uuid.take());
                device.serial = gpu.identity.serial.clone().or(device.serial.take());
                device.index = Some(gpu.index);
                let is_far =
                    |now: &f64| device.odometer.is_none_or(|kept| !(kept..=2.0 * kept).contains(now));
                device.odometer = gpu.readings.energy_joules.filter(is_far).or(device.odometer);
                if gpu.error.is_none() {
                    self.last_good.insert(device.address, gpu.clone());
                }
            }
            self.taken_from = Some(read);
        }
        self.users.clear();
        for KnownDevice { address, uuid, .. } in devices.iter().filter(|_| !self.allocations.is_empty()) {
            let identity =
                GpuIdentity { address: Some(*address), uuid: uuid.clone(), ..GpuIdentity::default() };
            let remembered = Gpu { identity, ..Gpu::default() };
            let gpu = self.last_good.get(address).unwrap_or(&remembered);
            self.users.extend(self.allocations.iter().filter_map(|allocation| allocation.user_of(gpu)));
        }
        self.users.sort();
        self.users.dedup();
    }

    pub(super) fn users(&self) -> &[GpuUser] {
        &self.users
    }

    pub(super) fn last_good(&self) -> impl Iterator<Item = &Gpu> {
        self.last_good.values()
    }

    /// Those that were given the GPU, or only `gpu_instance` of it, and those that had a process there.
    pub(super) fn pods(&self, address: PciAddress, gpu_instance: Option<u32>) -> Vec<PodName> {
        let given = self
            .users
            .iter()
            .filter(|user| user.address == address)
            .map(|user| (user.gpu_instance, &user.pod));
        let processes = self.last_good.get(&address).into_iter().flat_map(|gpu| &gpu.readings.processes);
        let running = processes.filter_map(|process| Some((process.gpu_instance, process.pod.as_ref()?)));
        let is_there = |(theirs, _): &(Option<u32>, _)| {
            theirs.zip(gpu_instance).is_none_or(|(theirs, hit)| theirs == hit)
        };
        let mut pods: Vec<PodName> =
            given.chain(running).filter(is_there).map(|(_, pod)| pod.clone()).collect();
        pods.sort();
        pods.dedup();
        pods
    }
}
