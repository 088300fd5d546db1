//! `docs/checks.md`

use super::{NOTICE, assert_current, table};
use crate::{
    checks::{self, Module, Need},
    model::{Spec, check_of_taint, is_fault_check},
};

fn codes<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn ids(module: &dyn Module) -> impl Iterator<Item = &'static str> {
    module.specs().iter().map(|spec| spec.id)
}

#[test]
fn the_catalogue_of_checks_is_current() {
    let of_check = |spec: &Spec| {
        let taint = format!("`{}:{}`", spec.taint_key(), spec.default_effect);
        [format!("`{}`", spec.id), spec.summary.to_owned(), format!("`{}`", spec.condition), taint]
    };
    let of_source = |source: &crate::sources::Source| {
        let reads_it =
            |module: &&dyn Module| module.needs().iter().map(Need::source_name).any(|it| it == source.name);
        let readers = codes(checks::modules().filter(reads_it).flat_map(ids));
        [format!("`{}`", source.name), source.summary.to_owned(), readers]
    };
    let mut page = format!(
        "# Checks\n\n<!-- {NOTICE} -->\n\n\
         Each check has a verdict, a [condition and a taint](node.md), and the [settings](settings.md) \
         `checks.<check>.enabled` and `.effect`.\n[Faults](faults.md) says what all checks of faults have in common.\n\n\
         {}\n## Sources\n\n\
         A source that [hangs or crashes](architecture.md#a-source-fails-alone) fails alone. \
         The [status](access.md#the-status) and `plimsoll_source_up` give the state of each.\n\n{}",
        table(["Check", "A problem when", "Condition", "Default taint"], checks::specs().map(of_check)),
        table(["Source", "What it reads", "For"], checks::sources().unwrap().iter().map(of_source)),
    );
    for module in checks::modules() {
        page += &format!("\n## {}\n\n{}", ids(module).collect::<Vec<_>>().join(", "), module.manual());
    }
    assert_current("docs/checks.md", &page);
}

/// Other releases tell a check's taint, and whether it is of faults, by its id alone.
#[test]
fn every_check_has_names_of_its_own_in_the_usual_form() {
    for spec in checks::specs() {
        assert_eq!(check_of_taint(&spec.taint_key()), Some(spec.id));
        assert_eq!(is_fault_check(spec.id), spec.has_faults(), "{}", spec.id);
        // A capture's name has the id in it.
        assert!(spec.id.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-'), "{}", spec.id);
        assert!(spec.condition.eq_ignore_ascii_case(&spec.id.replace('-', "")), "{}", spec.condition);
        assert_eq!(checks::specs().filter(|other| other.id == spec.id).count(), 1, "{}", spec.id);
    }
    let own: Vec<_> =
        checks::modules().flat_map(Module::needs).filter(|it| matches!(it, Need::Own(_))).collect();
    for name in own.iter().map(Need::source_name) {
        assert_eq!(own.iter().filter(|need| need.source_name() == name).count(), 1, "two sources are {name}");
    }
}
