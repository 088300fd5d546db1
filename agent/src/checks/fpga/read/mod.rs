//! Finds Intel FPGA regions and ports in sysfs. It never opens `/dev`: the last close of a port resets it.

mod health;

use std::io;

use rustix::io::Errno;

use crate::{
    checks::fpga::model::{FpgaCard, FpgaEngine, FpgaLayout, FpgaPort, PortState},
    model::{PciAddress, Reading},
    sources::{host, host::HostPath},
};

/// Where a driver puts things. An engine is the FPGA management engine (FME).
struct Tree {
    layout: FpgaLayout,
    class: &'static str,
    region: &'static str,
    engine: &'static str,
    port: &'static str,
    interface_id: fn(&HostPath) -> Option<String>,
}

const TREES: [Tree; 2] = [
    Tree {
        layout: FpgaLayout::Dfl,
        class: "sys/class/fpga_region",
        region: "region",
        engine: "dfl-fme.",
        port: "dfl-port.",
        interface_id: dfl_interface_id,
    },
    Tree {
        layout: FpgaLayout::Opae,
        class: "sys/class/fpga",
        region: "intel-fpga-dev.",
        engine: "intel-fpga-fme.",
        port: "intel-fpga-port.",
        interface_id: |engine| engine.attribute("pr/interface_id").ok(),
    },
];

pub(crate) fn read(host: &HostPath) -> Reading<Vec<FpgaCard>> {
    let mut regions = Vec::new();
    for tree in &TREES {
        match host.list_sysfs(tree.class) {
            Ok(Some((class, names))) => {
                let found = numbered(&class, &names, tree.region);
                regions.extend(found.iter().filter_map(|(name, dir)| read_region(tree, name, dir)));
            }
            Ok(None) => {}
            Err(why) => return Reading::failed(why),
        }
    }
    Reading::up(merge_functions(regions))
}

struct Region {
    card: FpgaCard,
    /// For a region with no engine, the function that should have it.
    parent: Option<PciAddress>,
}

fn read_region(tree: &Tree, name: &str, dir: &HostPath) -> Option<Region> {
    let names = dir.list().ok()?;
    let (engines, ports) = (numbered(dir, &names, tree.engine), numbered(dir, &names, tree.port));
    if engines.is_empty() && ports.is_empty() {
        return None; // An engine's inner region, which the class lists too, or another maker's FPGA.
    }
    let function = dir.join("device").or_else(|_| dir.join("../..")).ok();
    let address = function.as_ref().and_then(|function| function.names().find_map(|name| name.parse().ok()));
    let physical_function = function.and_then(|function| function.link_name("physfn")?.parse().ok());
    let read_port = |(name, port): (String, HostPath)| {
        let (state, afu_id) = port_contents(port.attribute("afu_id"));
        FpgaPort {
            name,
            address,
            state,
            afu_id,
            throttled_ratio: health::throttled_ratio(&port),
            errors: health::port_errors(&port),
        }
    };
    Some(Region {
        card: FpgaCard {
            region: name.to_owned(),
            address,
            layout: tree.layout,
            engine: engines.first().map(|(_, engine)| read_engine(tree, engine)).unwrap_or_default(),
            ports: ports.into_iter().map(read_port).collect(),
        },
        parent: physical_function.or(address).map(PciAddress::slot).filter(|_| engines.is_empty()),
    })
}

fn read_engine(tree: &Tree, engine: &HostPath) -> FpgaEngine {
    let id = (tree.interface_id)(engine).and_then(|id| normalise(&id));
    FpgaEngine {
        has_crashed: id.as_deref().is_some_and(is_all_ones),
        interface_id: id.filter(|id| !is_all_ones(id)),
        bitstream_id: health::bitstream(engine, "bitstream_id"),
        bitstream_metadata: health::bitstream(engine, "bitstream_metadata"),
        temperature_celsius: health::sensor(engine, &health::TEMPERATURE),
        power_watts: health::sensor(engine, &health::POWER),
        errors: health::engine_errors(engine),
    }
}

/// A virtual function, or a card's second physical one, has a port and no engine of its own.
fn merge_functions(mut regions: Vec<Region>) -> Vec<FpgaCard> {
    regions.sort_by_key(|region| region.parent.is_some());
    let mut cards: Vec<FpgaCard> = Vec::new();
    for Region { card, parent } in regions {
        match cards.iter_mut().find(|known| parent.is_some() && known.address.map(PciAddress::slot) == parent)
        {
            Some(parent) => parent.ports.extend(card.ports),
            None => cards.push(card),
        }
    }
    cards.sort_by_key(|card| card.address);
    cards
}

/// The children named `prefix` and a number. The numbers do not line up between levels.
fn numbered(dir: &HostPath, names: &[String], prefix: &str) -> Vec<(String, HostPath)> {
    let matching =
        names.iter().filter(|name| name.strip_prefix(prefix).is_some_and(|n| n.parse::<u32>().is_ok()));
    matching.filter_map(|name| Some((name.clone(), dir.join(name).ok()?))).collect()
}

fn dfl_interface_id(engine: &HostPath) -> Option<String> {
    numbered(engine, &engine.list().ok()?, "dfl-fme-region.").iter().find_map(|(_, platform_device)| {
        let class = platform_device.join("fpga_region").ok()?;
        let regions = numbered(&class, &class.list().ok()?, "region");
        regions.iter().find_map(|(_, region)| region.attribute("compat_id").ok())
    })
}

fn port_contents(afu_id: io::Result<String>) -> (PortState, Option<String>) {
    match afu_id.map(|id| normalise(&id)) {
        Ok(Some(id)) if is_all_ones(&id) => (PortState::Crashed, None),
        Ok(Some(id)) => (PortState::Loaded, Some(id)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => (PortState::Empty, None),
        Err(error) if host::is(&error, Errno::BUSY) => (PortState::Reprogramming, None),
        _ => (PortState::Unknown, None),
    }
}

/// All `f` is what a card with crashed firmware answers, not an id.
fn is_all_ones(id: &str) -> bool {
    id.bytes().all(|digit| digit == b'f')
}

fn normalise(id: &str) -> Option<String> {
    let id = id.replace('-', "").to_ascii_lowercase();
    let is_hex = (8..=40).contains(&id.len()) && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_hex.then_some(id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::host::fixture::host;

    const INTERFACE: &str = "69528db6eb31577a8c3668f9faa081f6";
    const AFU: &str = "d8424dc4a4a3c413f89e433683f9040b";

    fn port(name: &str, address: &str) -> FpgaPort {
        FpgaPort {
            name: name.into(),
            address: address.parse().ok(),
            state: PortState::Loaded,
            afu_id: Some(AFU.into()),
            throttled_ratio: None,
            errors: Default::default(),
        }
    }

    #[test]
    fn the_inner_dfl_region_is_no_second_card() {
        let outer = "sys/devices/0000:5e:00.0/fpga_region/region0";
        let inner = format!("{outer}/dfl-fme.1/dfl-fme-region.2/fpga_region/region3");
        let (_dir, host) = host(&[
            (&format!("{inner}/compat_id"), "69528DB6-EB31-577A-8C36-68F9FAA081F6\n"),
            (&format!("{outer}/dfl-port.4/afu_id"), AFU),
            ("sys/class/fpga_region/region0", &format!("-> /{outer}")),
            ("sys/class/fpga_region/region3", &format!("-> /{inner}")),
        ]);
        let card = FpgaCard {
            region: "region0".into(),
            address: "0000:5e:00.0".parse().ok(),
            layout: FpgaLayout::Dfl,
            engine: FpgaEngine { interface_id: Some(INTERFACE.into()), ..FpgaEngine::default() },
            ports: vec![port("dfl-port.4", "0000:5e:00.0")],
        };
        assert_eq!(read(&host).items(), [card]);
    }

    #[test]
    fn a_virtual_function_adds_a_port_to_its_parents_card() {
        let (_dir, host) = host(&[
            ("sys/devices/0000:5e:00.1/physfn", "-> ../0000:5e:00.0"),
            ("sys/devices/0000:5e:00.0/vendor", "0x8086"),
            ("sys/class/fpga/intel-fpga-dev.0/device", "-> /sys/devices/0000:5e:00.1"),
            ("sys/class/fpga/intel-fpga-dev.0/intel-fpga-port.1/afu_id", AFU),
            ("sys/class/fpga/intel-fpga-dev.1/device", "-> /sys/devices/0000:5e:00.0"),
            ("sys/class/fpga/intel-fpga-dev.1/intel-fpga-fme.0/pr/interface_id", INTERFACE),
        ]);
        let [card] = read(&host).items().to_vec().try_into().unwrap();
        assert_eq!((card.layout, card.engine.interface_id.as_deref()), (FpgaLayout::Opae, Some(INTERFACE)));
        assert_eq!(card.ports, [port("intel-fpga-port.1", "0000:5e:00.1")]);
    }

    #[test]
    fn a_port_without_an_id_says_why() {
        assert_eq!(port_contents(Err(Errno::BUSY.into())), (PortState::Reprogramming, None));
        assert_eq!(port_contents(Err(Errno::NOENT.into())), (PortState::Empty, None));
        assert_eq!(port_contents(Err(Errno::INVAL.into())), (PortState::Unknown, None));
        assert_eq!(port_contents(Ok("f".repeat(32))), (PortState::Crashed, None));
        assert_eq!(port_contents(Ok("not an id".into())), (PortState::Unknown, None));
    }
}
