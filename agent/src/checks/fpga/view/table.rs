//! An FPGA's row in the table of devices.

use crate::{
    checks::fpga::model::{FpgaCard, FpgaPort, Registers, error_masks},
    view::DeviceRow,
};

fn short(id: &str) -> String {
    id.chars().take(8).collect()
}

fn errors(registers: &Registers) -> impl Iterator<Item = String> {
    error_masks(registers).filter(|&(_, mask)| mask != 0).map(|(name, mask)| format!("{name}={mask:#x}"))
}

fn port(port: &FpgaPort) -> String {
    let contents =
        port.afu_id.as_deref().map_or(port.state.to_string(), |id| format!("function {}", short(id)));
    let throttled = port
        .throttled_ratio
        .filter(|&ratio| ratio > 0.0)
        .map(|ratio| format!("throttled {:.0}%", ratio * 100.0));
    let facts: Vec<String> = [contents].into_iter().chain(throttled).chain(errors(&port.errors)).collect();
    format!("{}: {}", port.name, facts.join(", "))
}

pub(super) fn row(card: &FpgaCard) -> DeviceRow {
    let engine = &card.engine;
    let mut model =
        format!("interface {}", engine.interface_id.as_deref().map_or("unknown".to_owned(), short));
    model.extend(engine.bitstream_id.iter().map(|id| format!("\nbitstream {id}")));
    let sensors = [(&engine.temperature_celsius, "C"), (&engine.power_watts, "W")];
    let readings =
        sensors.into_iter().filter_map(|(sensor, unit)| Some(format!("{:.0} {unit}", sensor.value?)));
    let facts = readings.chain(errors(&engine.errors)).collect::<Vec<_>>().join(", ");
    let lines: Vec<String> = Some(facts)
        .filter(|facts| !facts.is_empty())
        .into_iter()
        .chain(card.ports.iter().map(port))
        .collect();
    DeviceRow { name: "fpga".to_owned(), address: card.address, model, state: lines.join("\n") }
}
