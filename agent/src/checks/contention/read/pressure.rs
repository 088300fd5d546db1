//! Reads `/proc/pressure`.
//!
//! procfs-core is not used. Its types need both the `some` and the `full` line, but `cpu` has no `full`
//! before Linux 5.13 and `irq` has no `some`. Its `parse_pressure_record` panics on a line that is only
//! `some`.

use std::io;

use crate::{
    checks::contention::model::{PSI_OFF, Pressure, Stall, Stalls},
    model::{Named, Reading, Resource},
    sources::host::{HostPath, is_unsupported},
};

const MAX_FILE_BYTES: usize = 4096;

pub(crate) fn path(resource: Resource) -> String {
    format!("proc/pressure/{resource}")
}

pub(crate) fn read_raw(host: &HostPath, resource: Resource) -> io::Result<String> {
    host.read(&path(resource), MAX_FILE_BYTES)
}

pub(crate) fn read(host: &HostPath) -> Reading<Pressure> {
    assemble(host, |resource| read_raw(host, resource))
}

fn assemble(host: &HostPath, read: impl Fn(Resource) -> io::Result<String>) -> Reading<Pressure> {
    let mut pressure = Pressure::default();
    let mut first_fault = None;
    for &resource in Resource::ALL {
        match read(resource).and_then(|text| parse(&text).map_err(io::Error::other)) {
            Ok(mut stalls) => {
                if resource == Resource::Cpu {
                    stalls.full = None; // Printed since 5.13, but undefined for the whole system.
                }
                pressure.resources.insert(resource, stalls);
            }
            Err(error) if resource == Resource::Irq && is_unsupported(&error) => {}
            Err(error) => {
                let why = host.describe(&path(resource), &error);
                if !is_unsupported(&error) {
                    first_fault.get_or_insert_with(|| why.clone());
                }
                pressure.errors.insert(resource, why);
            }
        }
    }
    match first_fault {
        _ if !pressure.resources.is_empty() => Reading::up(pressure),
        Some(why) => Reading::failed(why),
        None if host.has("proc") => Reading::absent(PSI_OFF),
        None => Reading::failed(host.describe("proc", "procfs is not there; check --host-root")),
    }
}

pub(super) fn parse(text: &str) -> Result<Stalls, &'static str> {
    let mut stalls = Stalls::default();
    for line in text.lines() {
        let slot = match line.split_whitespace().next() {
            Some("some") => &mut stalls.some,
            Some("full") => &mut stalls.full,
            _ => continue,
        };
        *slot = Some(parse_line(line).ok_or("a line lacks a valid avg10, avg60, avg300 or total")?);
    }
    if stalls == Stalls::default() { Err("it has no \"some\" or \"full\" line") } else { Ok(stalls) }
}

fn parse_line(line: &str) -> Option<Stall> {
    let (mut avg10, mut avg60, mut avg300, mut total) = (None, None, None, None);
    for (name, value) in line.split_ascii_whitespace().filter_map(|word| word.split_once('=')) {
        match name {
            "avg10" => avg10 = avg10.or(Some(value)),
            "avg60" => avg60 = avg60.or(Some(value)),
            "avg300" => avg300 = avg300.or(Some(value)),
            "total" => total = total.or(Some(value)),
            _ => {}
        }
    }
    let average = |value: Option<&str>| value?.parse().ok().filter(|percent: &f64| percent.is_finite());
    Some(Stall {
        avg10: average(avg10)?,
        avg60: average(avg60)?,
        avg300: average(avg300)?,
        total_microseconds: total?.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::*;
    use crate::sources::host::fixture::host;

    const SOME: &str = "some avg10=2.65 avg60=2.78 avg300=2.92 total=111749368752\n";
    const FULL: &str = "full avg10=1.00 avg60=0.50 avg300=0.25 total=7\n";

    fn kinds(reading: &Reading<Pressure>) -> Vec<String> {
        let resources = reading.data().unwrap().resources.iter();
        resources
            .flat_map(|(name, stalls)| stalls.lines().map(move |(kind, _)| format!("{name} {kind}")))
            .collect()
    }

    #[test]
    fn linux_5_10_has_one_cpu_line_and_no_irq() {
        let both = format!("{SOME}{FULL}");
        let (_dir, host) = host(&[
            ("proc/pressure/cpu", SOME),
            ("proc/pressure/memory", &both),
            ("proc/pressure/io", &both),
        ]);
        let reading = read(&host);
        assert_eq!(kinds(&reading), ["cpu some", "memory some", "memory full", "io some", "io full"]);
        let pressure = reading.data().unwrap();
        let expected = Stall { avg10: 2.65, avg60: 2.78, avg300: 2.92, total_microseconds: 111_749_368_752 };
        assert_eq!(pressure.resources[&Resource::Cpu].some, Some(expected));
        assert!(pressure.errors.is_empty());
    }

    #[test]
    fn linux_6_1_has_irq_and_a_meaningless_cpu_line() {
        let (_dir, host) =
            host(&[("proc/pressure/cpu", &format!("{FULL}{SOME}")), ("proc/pressure/irq", FULL)]);
        assert_eq!(kinds(&read(&host)), ["cpu some", "irq full"]);
    }

    #[test]
    fn both_ways_of_being_off_name_the_boot_option() {
        let (_dir, host) = host(&[("proc/stat", "")]);
        assert_eq!(read(&host), Reading::absent(PSI_OFF));
        assert_eq!(assemble(&host, |_| Err(Errno::OPNOTSUPP.into())), Reading::absent(PSI_OFF));
        assert!(PSI_OFF.contains("psi=1"));
    }

    #[test]
    fn an_irq_file_that_refuses_is_no_error() {
        let (_dir, host) = host(&[]);
        let read =
            |resource| if resource == Resource::Irq { Err(Errno::OPNOTSUPP.into()) } else { Ok(SOME.into()) };
        assert!(assemble(&host, read).data().unwrap().errors.is_empty());
    }

    #[test]
    fn a_bad_file_costs_only_its_resource() {
        for bad in ["", "some avg10=1", &SOME.replace("2.65", "NaN"), &SOME.replace("total=", "total=-")] {
            let (_dir, host) = host(&[("proc/pressure/cpu", bad), ("proc/pressure/io", SOME)]);
            let reading = read(&host);
            assert_eq!(kinds(&reading), ["io some"]);
            assert!(reading.data().unwrap().errors[&Resource::Cpu].contains("proc/pressure/cpu"));
        }
    }

    #[test]
    fn a_wrong_root_or_a_denied_read_is_not_blamed_on_the_kernel() {
        let (_dir, host) = host(&[]);
        assert!(matches!(read(&host), Reading::Failed { reason } if reason.contains("--host-root")));
        let denied = assemble(&host, |_| Err(Errno::ACCESS.into()));
        assert!(matches!(denied, Reading::Failed { reason } if reason.contains("Permission denied")));
    }
}
