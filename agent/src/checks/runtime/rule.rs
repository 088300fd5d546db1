//! A service that keeps failing is a fault, and so is one that stays hung. One that is stopped or restarted on purpose is
//! none, since someone may be at work on the node.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::{
    SERVICES, SPEC,
    model::{self, KUBELET, Probe, Process, Service},
    restarts::{Rate, Restarts},
    settings::{Limits, RuntimeSettings},
};
use crate::{
    checks::overlap,
    engine::{
        Assessment, Cause, Conclusion, Context, Ends, FaultRule, Ledger, LogLine, Observation, Part, Reason,
        Timers, Warning,
    },
    model::{Action, Component, Health, NODE, Named, Reading, Spec, named_enum},
};

/// What the kubelet puts in the condition Ready when its calls to the runtime do not return.
const COMPLAINTS: [&str; 2] = ["PLEG is not healthy", "container runtime is down"];
const TICK: Duration = Duration::from_millis(10);

named_enum! {
    Symptom {
        Restarting = "Restarting",
        Hung = "Hung",
    }
}

impl Reason for Symptom {
    fn is_event(self) -> bool {
        false
    }

    fn ends(self, _: Action) -> Ends {
        Ends::Reboot
    }
}

/// What is timed of a service.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Spell {
    Hung,
    Away,
    /// It has a fault, and works again.
    Working,
}

#[derive(Default)]
pub(super) struct RuntimeRule {
    restarts: Restarts,
    /// By name: each service as last read, and whether it had done any work since the reading before.
    last: BTreeMap<String, (Service, Option<bool>)>,
    /// By name, the uptime at which each was last seen to have worked. A quiet one does not in every reading.
    worked_at: BTreeMap<String, Duration>,
    timers: Timers<(String, Spell)>,
}

impl FaultRule for RuntimeRule {
    type Reason = Symptom;
    type Memory = Restarts;

    const SPEC: &'static Spec = &SPEC;

    fn new(restarts: Restarts) -> Self {
        Self { restarts, ..Self::default() }
    }

    fn memory(&self) -> &Restarts {
        &self.restarts
    }

    fn assess(
        &mut self,
        ledger: &mut Ledger<Symptom>,
        _: &[LogLine<'_>],
        context: &Context<'_>,
    ) -> Assessment {
        let limits = context.settings.group::<RuntimeSettings>().runtime.clone();
        let (reading, mut warnings) = (context.sources.get(SERVICES), Vec::new());
        if reading.data().is_none() {
            self.timers = Timers::default();
        }
        for service in reading.items() {
            if context.is_fresh(SERVICES) {
                self.take(service, &limits, context.now.time);
            }
            let part = Part::new(service.name.clone().into(), service.name.clone());
            let mut seen = Observation::default();
            let restarts_warning = self.judge_restarts(service, &limits, context.now.time, &mut seen);
            let has_fault = ledger.fault(&part.component).is_some();
            self.judge_progress(service, has_fault, &limits, context, &mut seen);
            if !has_fault && overlap::is_node_due_for_repair(&SPEC, context) {
                warnings.extend(
                    seen.present.drain(..).map(|cause| Warning::new(part.clone(), cause.name(), cause.text)),
                );
            }
            ledger.observe(&part, &seen, &[], context.now.time);
            let (timer, is_away) = ((service.name.clone(), Spell::Away), service.process.is_none());
            let is_stopped =
                self.timers.has_lasted(timer, is_away, limits.hung_for, context.sources.read_at(SERVICES));
            if ledger.fault(&part.component).is_some() {
                continue;
            }
            warnings.extend(
                restarts_warning.map(|text| Warning::new(part.clone(), Symptom::Restarting.name(), text)),
            );
            if is_stopped {
                warnings.push(Warning::new(part, "NotRunning", "it is not running"));
            }
        }
        end_faults_of_removed(ledger, &limits, context);
        Assessment { warnings, ..conclude(reading).into() }
    }

    fn acknowledged(&mut self, component: &Component) {
        self.restarts.forget(&component.to_string());
    }

    /// It takes two readings to see a service work.
    fn disproves(&self, _: &str, _: &Context<'_>) -> bool {
        self.last.values().any(|&(_, has_worked)| has_worked == Some(true)) && self.timers.is_empty()
    }
}

impl RuntimeRule {
    fn take(&mut self, service: &Service, limits: &Limits, now: Timestamp) {
        let before = self.last.remove(&service.name).map(|(before, _)| before);
        // Installers restart both while a node is set up.
        let is_setup =
            TICK.saturating_mul(service.start_ticks.try_into().unwrap_or(u32::MAX)) < limits.window / 4;
        if let Some(before) = before.as_ref().filter(|_| !is_setup) {
            self.restarts.add(before, service, limits, now);
        }
        let work = |process: Process| (process.start_ticks, process.cpu_ticks);
        let has_worked =
            before.and_then(|it| it.process).zip(service.process).map(|(then, now)| work(then) != work(now));
        self.last.insert(service.name.clone(), (service.clone(), has_worked));
    }

    /// Returns the text of a warning, if there is one.
    fn judge_restarts(
        &self,
        service: &Service,
        limits: &Limits,
        now: Timestamp,
        seen: &mut Observation<Symptom>,
    ) -> Option<String> {
        let text = |count: usize| {
            format!("it has restarted {count} times in {}", humantime::format_duration(limits.window))
        };
        match self.restarts.rate(service, limits, now) {
            Rate::Failing(count) => {
                let text = format!("{}, so read its journal", text(count));
                seen.present.push(Cause::new(Symptom::Restarting, Action::Inspect, text));
            }
            Rate::High(count) => return Some(format!("{}, perhaps on purpose", text(count))),
            Rate::Settled if service.process.is_some() => seen.absent.push(Symptom::Restarting),
            Rate::Settled | Rate::Low => {}
        }
        None
    }

    fn judge_progress(
        &mut self,
        service: &Service,
        has_fault: bool,
        limits: &Limits,
        context: &Context<'_>,
        seen: &mut Observation<Symptom>,
    ) {
        let (sources, is_kubelet) = (context.sources, service.name == KUBELET);
        let has_worked = self.last.get(&service.name).and_then(|&(_, has_worked)| has_worked);
        if has_worked == Some(true) {
            self.worked_at.insert(service.name.clone(), sources.read_at(SERVICES));
        }
        let worked_at = self.worked_at.get(&service.name).copied();
        // A kubelet always has work. A runtime that no kubelet uses sleeps.
        let may_sleep = !is_kubelet && service.process.is_some_and(|it| matches!(it.state, 'S' | 'R'));
        let is_runtime = model::runtime(sources.get(SERVICES).items()) == Some(&service.name);
        let unready_because =
            context.node.and_then(|node| node.unready_because.as_ref()).filter(|_| is_runtime);
        // The Node's condition may be stale while the agent cannot see it.
        let has_complaint = sources.get(NODE).data().is_some()
            && unready_because
                .is_some_and(|message| COMPLAINTS.iter().any(|complaint| message.contains(complaint)));
        let sign = match (has_worked, &service.probe) {
            (Some(false), _) if !may_sleep => Some(("it has used no CPU time", Action::Reboot)),
            (_, Some(Probe::Failed)) => Some(("it has failed its probe", Action::Reboot)),
            // A few containers that hang on a file server are enough for this, and a reboot may not be their cure.
            _ => has_complaint.then_some(("the kubelet has got no answer from it", Action::Inspect)),
        };
        let mut lasts = |spell: Spell, holds: bool| {
            self.timers.has_lasted(
                (service.name.clone(), spell),
                holds,
                limits.hung_for,
                sources.read_at(SERVICES),
            )
        };
        if let (true, Some((sign, action))) = (lasts(Spell::Hung, sign.is_some()), sign) {
            let text = format!(
                "{sign} for {}, so restart its service first",
                humantime::format_duration(limits.hung_for)
            );
            seen.present.push(Cause::new(Symptom::Hung, action, text));
        }
        let is_in_doubt = unready_because.is_some()
            || context.node.is_none()
            || matches!(service.probe, Some(Probe::Unknown(_)));
        let has_worked_lately = worked_at.is_some_and(|at| sources.read_at(SERVICES) < at + limits.hung_for);
        let has_failed_probe = service.probe == Some(Probe::Failed);
        let works = (has_worked_lately || may_sleep)
            && service.process.is_some()
            && !has_failed_probe
            && !is_in_doubt;
        // A runtime that is all but hung answers now and then.
        if lasts(Spell::Working, works && has_fault) || (works && !has_fault) {
            seen.absent.push(Symptom::Hung);
        }
    }
}

/// A service that has not come back after a reboot has been removed, since the agent's own pod runs without it.
fn end_faults_of_removed(ledger: &mut Ledger<Symptom>, limits: &Limits, context: &Context<'_>) {
    let reading = context.sources.get(SERVICES);
    if matches!(reading.health(), Health::Pending | Health::Failed(_))
        || context.sources.read_at(SERVICES) < limits.window / 2
    {
        return;
    }
    let is_seen = |component: &Component| reading.items().iter().any(|it| it.name == component.to_string());
    let of_earlier_boots = ledger.faults().iter().filter(|fault| ledger.is_of_earlier_boot(fault));
    let removed: Vec<Component> =
        of_earlier_boots.map(|fault| fault.component.clone()).filter(|it| !is_seen(it)).collect();
    for component in removed {
        ledger.heal(&component, &Observation { works: true, ..Observation::default() });
    }
}

fn conclude(reading: &Reading<Vec<Service>>) -> Conclusion {
    let unasked = reading.items().iter().find_map(|service| match &service.probe {
        Some(Probe::Unknown(why)) => {
            Some(format!("{}: {why}; check the settings under runtime", service.name))
        }
        _ => None,
    });
    let names: Vec<&str> = reading.items().iter().map(|service| service.name.as_str()).collect();
    match (reading.health(), unasked) {
        (Health::Pending, _) => Conclusion::Pending,
        (Health::Absent(why), _) => Conclusion::NoDevice(why.to_owned()),
        (Health::Failed(why), _) => Conclusion::Unknown(why.to_owned()),
        (Health::Up, Some(why)) => Conclusion::Unknown(why),
        (Health::Up, None) => Conclusion::Healthy(format!("no fault of {}", names.join(" or "))),
    }
}
