//! A thread for reads that can hang in the kernel.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
    thread,
    time::Duration,
};

use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use crate::model::Reading;

/// How long one read may take. It is generous, since the agent is starved with the rest of a contended node.
pub(crate) const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub(crate) enum WorkerError {
    #[error("reading it hangs; look for stuck devices or file systems in the kernel log")]
    TimedOut,
    #[error("reading it crashed; please report this bug")]
    Panicked,
    #[error("cannot start a thread to read it: {0}; raise the agent's limit on processes")]
    NoThread(std::io::Error),
}

impl<T> From<WorkerError> for Reading<T> {
    fn from(error: WorkerError) -> Self {
        Self::failed(error.to_string())
    }
}

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// Runs one job at a time on a thread of its own, with a state `S` that is kept between jobs.
///
/// Nothing can interrupt a read that hangs. The thread is left to it, and later calls fail at once until it
/// returns. So a hang costs one thread, however long it lasts.
pub(crate) struct Worker<S = ()> {
    name: &'static str,
    jobs: Option<mpsc::Sender<Job<S>>>,
    /// The deadline of the last job, and a channel that closes when that job ends.
    last_job: Option<(Instant, oneshot::Receiver<()>)>,
}

impl<S: Default + 'static> Worker<S> {
    /// The thread starts with the first call, and ends when the worker is dropped.
    pub(crate) fn new(name: &'static str) -> Self {
        Self { name, jobs: None, last_job: None }
    }

    /// The result of a job that misses the deadline is dropped. A job that panics resets the state.
    /// The future may be dropped at any point.
    pub(crate) async fn call<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Result<T, WorkerError> {
        if let Some((deadline, ended)) = &mut self.last_job {
            let _ = timeout_at(*deadline, ended).await.map_err(|_| WorkerError::TimedOut)?;
            self.last_job = None;
        }
        let jobs = match self.jobs.take() {
            Some(jobs) => jobs,
            None => self.start().map_err(WorkerError::NoThread)?,
        };
        let ((answer, answered), (running, ended)) = (oneshot::channel(), oneshot::channel());
        let job: Job<S> = Box::new(move |state| {
            let result = job(state);
            drop(running);
            let _ = answer.send(result);
        });
        jobs.send(job).map_err(|_| WorkerError::Panicked)?;
        let deadline = Instant::now() + DEADLINE;
        self.jobs = Some(jobs);
        self.last_job = Some((deadline, ended));
        timeout_at(deadline, answered)
            .await
            .map_err(|_| WorkerError::TimedOut)?
            .map_err(|_| WorkerError::Panicked)
    }

    /// As `call`, for a job that gives a reading.
    pub(crate) async fn read<T: Send + Sync + 'static>(
        &mut self,
        job: impl FnOnce(&mut S) -> Reading<T> + Send + 'static,
    ) -> Reading<T> {
        self.call(job).await.unwrap_or_else(Reading::from)
    }

    fn start(&self) -> std::io::Result<mpsc::Sender<Job<S>>> {
        let (jobs, queue) = mpsc::channel::<Job<S>>();
        thread::Builder::new().name(self.name.to_owned()).spawn(move || {
            let mut state = S::default();
            for job in queue {
                if catch_unwind(AssertUnwindSafe(|| job(&mut state))).is_err() {
                    state = S::default();
                }
            }
        })?;
        Ok(jobs)
    }
}
