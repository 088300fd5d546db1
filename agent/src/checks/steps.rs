//! What to do about a node's problems, in order, with the commands.

use crate::{
    checks,
    model::{Action, Finding, Status, text::is_object_name},
    view::{NextStep, StepInputs, Table, table::COMMAND},
};

pub(crate) fn next_steps(status: &Status, inputs: &StepInputs<'_>) -> Table {
    let first = checks::views().flat_map(|view| view.first_steps(status, inputs));
    let rows = (1..).zip(first.chain(for_faults(status, inputs))).map(|(number, step): (u32, NextStep)| {
        [format!("{number}. {}", step.what), step.command.unwrap_or_default()]
    });
    Table::new("Next steps", ["NEXT STEP", COMMAND], rows)
}

fn for_faults(status: &Status, inputs: &StepInputs<'_>) -> Vec<NextStep> {
    let faults: Vec<&Finding> = status.real_faults().collect();
    if faults.is_empty() {
        return Vec::new();
    }
    let on_node = |what: &str, command: &str, flags: &str| {
        let node = inputs.node?;
        Some(NextStep { what: what.to_owned(), command: Some(format!("{command} {node}{flags}")) })
    };
    let view = |fault: &Finding| checks::module_of(&fault.check).map(|module| module.view());
    let name = |fault: &Finding| match inputs.names.iter().find(|(id, _)| *id == fault.id) {
        Some((_, name)) => name.clone(),
        None => view(fault).map_or(fault.component.to_string(), |view| view.part_name(fault)),
    };
    let needing = |action: Action| faults.iter().filter(move |fault| fault.action == action);

    // Without --force, kubectl names the pods that no controller would start again, and leaves them.
    let mut steps = Vec::from_iter(on_node(
        "Move the work off; emptyDirs are lost",
        "kubectl drain",
        " --ignore-daemonsets --delete-emptydir-data",
    ));
    for fault in needing(Action::Replace) {
        steps.push(NextStep { what: format!("Have the vendor replace {}", name(fault)), command: None });
    }
    for fault in needing(Action::Inspect) {
        let what = format!("Inspect {}, as its fault's message says", name(fault));
        steps.push(NextStep { what, command: None });
    }
    if needing(Action::Reboot).next().is_some() {
        steps.push(NextStep { what: "Reboot the node".to_owned(), command: None });
    } else {
        for fault in needing(Action::Reset) {
            let command = view(fault).and_then(|view| view.reset_command(fault));
            steps.push(NextStep { what: format!("Reset {}", name(fault)), command });
        }
    }
    let ids: Vec<&str> =
        faults.iter().map(|fault| fault.id.as_str()).filter(|id| is_object_name(id)).collect();
    let ids = format!(" {}", ids.join(" "));
    steps.extend(on_node("Only if the fault stays after the repair", "plimsoll acknowledge", &ids));
    steps.extend(on_node("Let the work back", "kubectl uncordon", ""));
    steps
}
