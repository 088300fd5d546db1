//! The PCI bus, with the kinds of device that the checks know.

use std::fs;

use super::{
    fpga::FPGA,
    nvidia::{GPU, NVSWITCH},
    pci_classes,
};
use crate::{
    model::{PciDevice, PciKind, Reading},
    sources::{
        host::{HostPath, fixture::host},
        pci::Scanner,
    },
};

fn read(host: &HostPath) -> Reading<Vec<PciDevice>> {
    Scanner::default().read(host, &pci_classes())
}

#[test]
fn ids_are_read_again_for_a_new_device_and_the_driver_every_time() {
    let files = ["vendor", "device", "class", "subsystem_vendor", "subsystem_device"];
    let entries = [("old", "0x10de"), ("new", "0x8086")]
        .map(|(folder, id)| files.map(|file| (format!("{folder}/{file}"), id)))
        .concat();
    let mut entries: Vec<(&str, &str)> = entries.iter().map(|(path, id)| (path.as_str(), *id)).collect();
    entries.push(("sys/bus/pci/devices/0000:01:00.0", "-> /old"));
    let ((dir, host), mut scanner) = (host(&entries), Scanner::default());
    let mut scan = || {
        let device = scanner.read(&host, &pci_classes()).items()[0].clone();
        (device.vendor_id.unwrap(), device.driver)
    };
    let path = |name: &str| dir.path().join(name);
    assert_eq!(scan(), ("10de".to_owned(), None));
    fs::write(path("old/vendor"), "0x1111").unwrap();
    assert_eq!(scan(), ("10de".to_owned(), None));
    fs::rename(path("old"), path("gone")).unwrap();
    fs::rename(path("new"), path("old")).unwrap();
    assert_eq!(scan(), ("8086".to_owned(), None));
    std::os::unix::fs::symlink("../vfio-pci", path("old/driver")).unwrap();
    assert_eq!(scan(), ("8086".to_owned(), Some("vfio-pci".to_owned())));
}

fn device(files: &[(&str, &str)]) -> PciDevice {
    let paths: Vec<String> = files.iter().map(|(name, _)| format!("sys/devices/d/{name}")).collect();
    let mut entries: Vec<_> = paths.iter().zip(files).map(|(path, file)| (path.as_str(), file.1)).collect();
    entries.push(("sys/bus/pci/devices/10001:80:05.0", "-> ../../../devices/d"));
    entries.push(("sys/bus/pci/devices/0000:01:00.0", "-> ../../../devices/removed"));
    let (_dir, host) = host(&entries);
    let [device] = read(&host).items().to_vec().try_into().unwrap();
    device
}

#[test]
fn the_vendor_alone_makes_no_accelerator() {
    for (vendor, id, class, kind) in [
        ("0x10de", "0x2330", "0x030200", GPU),
        ("0x10de", "0x2684", "0x030000", GPU),
        ("0x10de", "0x22a3", "0x068000", NVSWITCH),
        ("0x10de", "0x22ba", "0x040300", PciKind::AUDIO),
        ("0x10de", "0x1ad6", "0x0c0330", PciKind::OTHER),
        ("0x10de", "0x22b1", "0x060400", PciKind::OTHER),
        ("0x1a03", "0x2000", "0x030000", PciKind::OTHER),
        ("0x8086", "0x09c4", "0x120000", FPGA),
        ("0x8086", "0x7d1d", "0x120000", PciKind::OTHER),
        ("0x10de", "0x2330", "garbage", PciKind::UNKNOWN),
        ("", "0x2330", "0x030200", PciKind::UNKNOWN),
        ("0x15b3", "0x1021", "", PciKind::OTHER),
    ] {
        let found = device(&[("vendor", vendor), ("device", id), ("class", class)]);
        assert_eq!(found.kind, kind, "{vendor}:{id} {class}");
    }
}

#[test]
fn a_virtual_function_is_no_gpu() {
    let found = device(&[("vendor", "0x10de"), ("class", "0x030200"), ("physfn", "-> ../0000:3b:00.0")]);
    assert_eq!(found.kind, PciKind::VIRTUAL_FUNCTION);
    assert_eq!(found.physical_function.unwrap().to_string(), "0000:3b:00.0");
}

#[test]
fn one_bad_file_costs_one_field() {
    let found = device(&[
        ("vendor", "0x10de\n"),
        ("device", "0x2330\n"),
        ("class", "0x030200\n"),
        ("subsystem_vendor/is-a-folder", ""),
        ("subsystem_device", "0x123456\n"),
        ("numa_node", "-1\n"),
        ("sriov_vf_device", "101e\n"),
        ("driver", "-> ../../bus/pci/drivers/nvidia"),
    ]);
    assert_eq!(found.address.to_string(), "10001:80:05.0");
    assert_eq!(found.device_name.unwrap(), "GH100 [H100 SXM5 80GB]");
    assert_eq!(found.vendor_name.unwrap(), "NVIDIA Corporation");
    assert_eq!(found.class_name.unwrap(), "3D controller");
    assert_eq!(found.driver.unwrap(), "nvidia");
    assert_eq!(found.virtual_function_device_id.unwrap(), "101e");
    assert_eq!((found.subsystem_vendor_id, found.subsystem_device_id, found.numa_node), (None, None, None));
}

#[test]
fn a_gpu_newer_than_the_id_list_is_still_a_gpu() {
    let found = device(&[("vendor", "0x10de"), ("device", "0xfffe"), ("class", "0x030200")]);
    assert_eq!((found.kind, found.device_name), (GPU, None));
}

#[test]
fn no_bus_is_normal_but_no_sysfs_is_not() {
    assert!(matches!(read(&host(&[("sys/kernel/x", "")]).1), Reading::Absent { .. }));
    assert!(matches!(read(&host(&[]).1), Reading::Failed { .. }));
}
