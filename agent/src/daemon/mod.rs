//! The agent's wiring: sources feed the monitor, and the outputs read its status.

mod access;
mod capturer;
pub(crate) mod client;
mod gpu;
mod journal;
mod memory;
mod monitor;
mod occasions;
#[cfg(test)]
mod replay;
mod routes;
mod sampler;
mod saver;
mod sources;
mod support;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use crate::{
    config::{Inputs, Mistakes, Settings, SupportAddress},
    model::{Directives, Health, Reading, VERSION},
    node::{self, NodeApi, Observer, Reviewer},
    report::Subject,
    serve::{
        http::{self, until},
        listen, signals,
        tls::Certificate,
    },
    source::{cgroup, host::HostPath},
    store::{
        CaptureFolder,
        state::{self, StateFile},
    },
};
pub(crate) use access::ACCESS_LOG;
use access::Gate;
use monitor::Monitor;

/// Longer than the NVML child is given, and shorter than the deadline in `signals`.
const STOP_WITHIN: Duration = Duration::from_secs(3);
const ALONE: &str = "no --node-name was given, so the agent runs alone and only logs what it would taint";

/// Runs `work` on this thread, and does not wait afterwards for a read that hangs.
pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

pub(crate) fn open_host(settings: &Settings) -> Result<HostPath, Mistakes> {
    HostPath::root(&settings.host_root).map_err(|error| {
        let path = settings.host_root.display();
        Mistakes::one(format!(
            "hostRoot: cannot use {path}: {error}; give the directory that holds the host's /proc and /sys"
        ))
    })
}

/// The agent, until a signal stops it.
pub(crate) async fn run(inputs: Inputs, settings: Settings) -> anyhow::Result<()> {
    memory::keep_one_heap();
    cgroup::raise_descriptor_limit();
    let host = open_host(&settings)?;
    let (state_file, ledger) = settings.state_dir.as_deref().map(StateFile::open).unzip();
    let monitor = Arc::new(Monitor::new(settings.clone(), host, ledger.unwrap_or_default()));
    let stop = CancellationToken::new();
    let reloading = monitor.clone();
    signals::handle(stop.clone(), move || reload(&inputs, &reloading)).context("cannot handle signals")?;

    let api = match &settings.node_name {
        Some(name) => Some(NodeApi::new(name, &settings).await.map_err(no_credentials)?),
        None => None,
    };
    let metrics = listen::tcp_for(settings.listen, "--listen")?;
    let mut tasks = JoinSet::new();
    let support = serve_support(&monitor, &stop, &mut tasks).await?;
    info!("plimsoll {VERSION} started in {} mode", settings.mode);
    info!("serving metrics on http://{metrics}/metrics");
    support.iter().for_each(|address| info!("serving reports on {address}"));

    tasks.spawn(until(stop.clone(), journal::keep(monitor.subscribe())));
    tasks.spawn(until(stop.clone(), memory::keep_trimming()));
    sources::start(&monitor, &stop, &mut tasks)?;
    if let Some(file) = state_file {
        tasks.spawn(saver::keep_state(file, monitor.clone(), stop.clone()));
    }
    if let Some(folder) = settings.state_dir.as_deref().map(CaptureFolder::in_state_dir) {
        tasks.spawn(capturer::keep_capturing(folder, monitor.clone(), stop.clone()));
    }
    tasks.spawn(http::serve(metrics, None, routes::metrics(monitor.clone()), stop.clone()));
    if let Some(api) = api {
        tasks.spawn(until(stop.clone(), async move { node::keep_in_step(&api, &*monitor).await }));
    } else {
        leave_alone(&monitor);
        tasks.spawn(until(stop.clone(), async move { node::rehearse(&*monitor).await }));
    }

    // No task ends unasked. If one does, a restart is better than an agent that only seems to work.
    let first = tasks.join_next().await;
    let was_asked = stop.is_cancelled();
    info!("stopping");
    wind_down(&stop, tasks).await;
    anyhow::ensure!(was_asked, "a part of the agent ended unasked ({first:?}); please report this bug");
    info!("stopped");
    Ok(())
}

fn no_credentials(error: anyhow::Error) -> Mistakes {
    Mistakes::one(format!("kubeconfig: {error}; set --kubeconfig, or leave out --node-name to run alone"))
}

/// Returns where it listens.
async fn serve_support(
    monitor: &Arc<Monitor>,
    stop: &CancellationToken,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Vec<String>> {
    let settings = monitor.settings();
    if settings.support_addresses().is_empty() {
        settings.needed_state_dir()?;
    }
    let (desk, mut bound) = (support::Desk::new(monitor.clone(), stop.clone()), Vec::new());
    for address in settings.support_addresses() {
        let (mut tls, mut reviewer) = (None, None);
        if let SupportAddress::Network(_) = address {
            let needed =
                settings.tls.cert.as_ref().zip(settings.tls.key.as_ref()).zip(settings.node_name.as_ref());
            let ((cert, key), node) = needed.context("a listener on the network needs TLS and a Node")?;
            let certificate = Certificate::load(cert, key).map_err(Mistakes::one)?;
            tls = Some(certificate.acceptor()?);
            reviewer = Some(Reviewer::new(node, &settings).await.map_err(no_credentials)?);
            tasks.spawn(until(stop.clone(), certificate.keep_fresh()));
        }
        let listener = listen::support(&address)?;
        bound.push(format!("{}{listener}", if tls.is_some() { "https://" } else { "" }));
        tasks.spawn(http::serve(
            listener,
            tls,
            support::routes(desk.clone(), Gate::new(reviewer)),
            stop.clone(),
        ));
    }
    Ok(bound)
}

/// For a command that has something to tidy up when a signal ends it.
pub(crate) fn on_interrupt() -> anyhow::Result<CancellationToken> {
    let interrupted = CancellationToken::new();
    let hung_up = interrupted.clone();
    signals::handle(interrupted.clone(), move || hung_up.cancel()).context("cannot handle signals")?;
    Ok(interrupted)
}

/// One look at this machine, with the agent's own sources and rules but a shorter `contention.sustain`.
pub(crate) async fn look(mut settings: Settings, host: HostPath) -> anyhow::Result<Subject> {
    const STEPS: u32 = 3;
    // Halfway between two samples, so that their jitter does not matter.
    let interval = sources::PRESSURE_INTERVAL;
    settings.contention = settings.contention.sustained_for(interval * STEPS - interval / 2);
    (settings.pods.interval, settings.device_interval) =
        (Duration::ZERO, settings.device_interval.min(interval));
    // The faults that an agent has found still stand. Only an agent writes the file.
    let ledger = settings.state_dir.as_deref().and_then(|directory| state::read(directory).ok());
    let monitor = Arc::new(Monitor::new(settings, host, ledger.unwrap_or_default()));
    leave_alone(&monitor);
    let (stop, mut tasks) = (CancellationToken::new(), JoinSet::new());
    sources::start(&monitor, &stop, &mut tasks)?;

    // This ends, because the monitor fails a source that stays silent.
    let mut updates = monitor.subscribe();
    let status = loop {
        // Counted first, so that the status is at least as new as the count.
        let samples = monitor.samples();
        let status = updates.borrow_and_update().clone();
        let has_sampled = samples > STEPS || status.sources.pressure.data().is_none();
        if has_sampled && status.sources.health().iter().all(|(_, health)| *health != Health::Pending) {
            break status;
        }
        updates.changed().await?;
    };
    let subject = Subject { status, ..monitor.subject(&CancellationToken::new()) };
    wind_down(&stop, tasks).await;
    Ok(subject)
}

fn leave_alone(monitor: &Monitor) {
    monitor.linked(Reading::absent(ALONE), None);
    monitor.direct(Directives { is_known: true, ..Directives::default() });
}

async fn wind_down(stop: &CancellationToken, mut tasks: JoinSet<()>) {
    stop.cancel();
    if timeout(STOP_WITHIN, async { while tasks.join_next().await.is_some() {} }).await.is_err() {
        warn!("not waiting any longer for the NVML process or the disk, which is stuck in the kernel");
    }
}

fn reload(inputs: &Inputs, monitor: &Monitor) {
    match inputs.load() {
        Ok(fresh) => {
            let (next, held_back) = monitor.settings().reloaded(&fresh);
            monitor.replace_settings(next);
            for key in held_back {
                warn!("the new value of {key} needs a restart");
            }
            info!("reloaded the settings");
        }
        Err(mistakes) => error!("kept the old settings; {mistakes}"),
    }
}
