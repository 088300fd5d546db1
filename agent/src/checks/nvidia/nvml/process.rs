//! The parent's handle on one child process.

use std::{io, process::Stdio, time::Duration};

use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use super::{CHILD_COMMAND, LEAVE_WITHIN, locate::Location};
use crate::{
    checks::nvidia::model::{Gpus, Xid},
    model::{PciAddress, Reading},
};

const MAX_ANSWER_BYTES: u64 = 16 << 20;

pub(super) struct Process {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Process {
    pub(super) fn start(location: &Location) -> io::Result<Self> {
        // This path is the running binary even after an upgrade has replaced the file.
        let mut child = Command::new("/proc/self/exe")
            .arg0("plimsoll")
            .arg(CHILD_COMMAND)
            .arg(&location.library)
            .args(&location.device_root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // The library's chatter would break JSON logs.
            .stderr(if tracing::enabled!(tracing::Level::DEBUG) { Stdio::inherit() } else { Stdio::null() })
            // Ctrl-C is for the parent, which then lets the child leave cleanly.
            .process_group(0)
            .spawn()?;
        let (requests, answers) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { child, requests, answers: BufReader::new(answers) })
    }

    pub(super) async fn sample(
        &mut self,
        deadline: Duration,
        on_xids: impl FnOnce(Vec<Xid>),
    ) -> Reading<Gpus> {
        let why = match timeout(deadline, self.exchange(on_xids)).await {
            Ok(Ok(reading)) => return reading,
            Ok(Err(error)) => match timeout(LEAVE_WITHIN, self.child.wait()).await {
                Ok(Ok(status)) => format!("NVML crashed ({status})"),
                _ => format!("NVML's process gave no valid answer ({error})"),
            },
            Err(_) => format!("NVML gave no answer within {}", humantime::format_duration(deadline)),
        };
        Reading::failed(format!("{why}; look for NVRM lines in the kernel log"))
    }

    async fn exchange(&mut self, on_xids: impl FnOnce(Vec<Xid>)) -> io::Result<Reading<Gpus>> {
        self.requests.write_all(b"\n").await?;
        read_answers(&mut self.answers, on_xids).await
    }

    /// Returns once the child is gone. One that is stuck in the kernel outlives SIGKILL, so that may be never.
    pub(super) async fn stop(self) {
        let Self { mut child, requests, answers } = self;
        // Both ends, or a child in mid-answer would wait for a reader.
        drop((requests, answers));
        if timeout(LEAVE_WITHIN, child.wait()).await.is_err() {
            let _ = child.kill().await;
        }
    }
}

/// The two lines that answer one request.
pub(crate) async fn read_answers(
    answers: &mut (impl AsyncBufRead + Unpin),
    on_xids: impl FnOnce(Vec<Xid>),
) -> io::Result<Reading<Gpus>> {
    let xids: Vec<(PciAddress, u32)> = answer(answers).await?;
    if !xids.is_empty() {
        on_xids(xids.into_iter().map(|(address, code)| Xid::new(address, code)).collect());
    }
    answer(answers).await
}

async fn answer<T: DeserializeOwned>(answers: &mut (impl AsyncBufRead + Unpin)) -> io::Result<T> {
    let mut line = Vec::new();
    if answers.take(MAX_ANSWER_BYTES + 1).read_until(b'\n', &mut line).await? as u64 > MAX_ANSWER_BYTES {
        return Err(io::Error::other(format!("it is longer than the limit of {MAX_ANSWER_BYTES} bytes")));
    }
    Ok(serde_json::from_slice(&line)?)
}

#[tokio::test]
async fn an_endless_answer_is_refused_by_its_limit() {
    let refusal = read_answers(&mut BufReader::new(tokio::io::repeat(b' ')), |_| {}).await.unwrap_err();
    assert_eq!(refusal.to_string(), "it is longer than the limit of 16777216 bytes");
}
