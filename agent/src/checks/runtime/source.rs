//! The source `services`.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    SERVICES,
    model::{self, KUBELET, Service},
    probes,
    processes::Scanner,
    settings::RuntimeSettings,
};
use crate::{
    model::Reading,
    sources::{Absence, Handle, Source, Worker},
};

/// A service that fails as it starts lives for less than a second. So once one has ended, the services are looked at this often.
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) fn source() -> Source {
    let summary = "The processes of the kubelet and the runtime, and the probes that the settings ask for";
    Source::with_loop(SERVICES, summary, follow).when_absent(Absence::Unlisted).may_be_slow()
}

async fn follow(agent: Handle) {
    let (mut scanner, mut prober) = (Worker::<Scanner>::new(SERVICES.name), Worker::new("probes"));
    let (mut restarts, mut last_change) = ((0, 0), None);
    loop {
        let (host, began) = (agent.host.clone(), agent.uptime());
        let mut reading = scanner.read(move |scanner| scanner.read(&host, began)).await;
        let away = reading.items().iter().filter(|service| service.process.is_none()).count();
        let now = (away, reading.items().iter().map(|service| service.restarts).sum::<u64>());
        if std::mem::replace(&mut restarts, now) != now {
            last_change = Some(began);
        }
        if let Some(services) = reading.data() {
            reading = Reading::up(with_probes(services.clone(), &agent, &mut prober).await);
        }
        agent.record(SERVICES, reading, began).await;

        // After a whole window without a change, each has settled or been stopped.
        let settings = agent.settings();
        if last_change.is_none_or(|at| began > at + settings.group::<RuntimeSettings>().runtime.window) {
            agent.sleep(|settings| settings.devices.interval).await;
            continue;
        }
        let end = agent.uptime() + settings.devices.interval;
        while agent.uptime() < end {
            sleep(LOOK_EVERY).await;
            let (host, now) = (agent.host.clone(), agent.uptime());
            let _ = scanner.call(move |scanner| scanner.look(&host, now)).await;
        }
    }
}

async fn with_probes(mut services: Vec<Service>, agent: &Handle, worker: &mut Worker) -> Vec<Service> {
    let limits = agent.settings().group::<RuntimeSettings>().runtime.clone();
    let port = limits.kubelet_healthz_port.and_then(|port| u16::try_from(port).ok());
    let runtime = model::runtime(&services).map(str::to_owned);
    for service in services.iter_mut().filter(|service| service.process.is_some()) {
        let host = agent.host.clone();
        service.probe = match (port, &limits.socket) {
            (Some(port), _) if service.name == KUBELET => Some(probes::kubelet(worker, host, port).await),
            (_, Some(socket)) if Some(&service.name) == runtime.as_ref() => {
                Some(probes::runtime(worker, host, socket.clone()).await)
            }
            _ => None,
        };
    }
    services
}
