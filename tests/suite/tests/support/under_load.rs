//! The real API server asks for a wait, or breaks an answer off, only under load, so a stand-in does here.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::Path,
    process::Command,
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use plimsoll_suite::*;

/// Longer than any pause that the commands choose themselves after one failure.
const WAIT: Duration = Duration::from_secs(3);

/// A command whose API server is `answer`. That gets each request's number and first line, and gives the whole response.
fn against(
    arguments: &str,
    folder: &Path,
    answer: impl Fn(usize, &str) -> String + Send + 'static,
) -> Command {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let config = json!({
        "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server}}],
    });
    fs::write(folder.join("kubeconfig"), config.to_string()).unwrap();
    thread::spawn(move || {
        for (index, stream) in listener.incoming().enumerate() {
            let mut stream = stream.unwrap();
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            if let Some(request) = head.first() {
                let _ = stream.write_all(answer(index, request).as_bytes());
            }
        }
    });
    let mut command = Command::new(built("plimsoll"));
    command.env_clear().current_dir(folder).args(arguments.split(' ')).args(["--kubeconfig", "kubeconfig"]);
    command
}

fn list(head: &str, items: &[Value]) -> String {
    format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{}", json!({"metadata": {}, "items": items}))
}

/// Runs a command against a server that refuses its first request, and has only empty lists. Returns the time
/// between the first two requests.
fn pause_after(refusal: &'static str, arguments: &str) -> Duration {
    let (folder, (sender, arrivals)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    stdout(&mut against(arguments, folder.path(), move |index, _| {
        sender.send(Instant::now()).unwrap();
        match index {
            0 => list(&format!("{refusal}\r\nRetry-After: {}", WAIT.as_secs()), &[]),
            _ => list("200 OK", &[]),
        }
    }));
    let first = arrivals.recv().unwrap();
    arrivals.recv().unwrap() - first
}

#[test]
fn gather_keeps_the_whole_lines_of_a_log_that_breaks_off() {
    let (folder, tries) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
    let pod = json!({
        "metadata": {"name": "gpu-operator-1", "namespace": "gpu-operator", "labels": {"app": "gpu-operator"}},
        "spec": {"nodeName": "a", "containers": [{"name": "main"}]},
        "status": {"containerStatuses": [{
            "name": "main", "image": "a", "imageID": "a", "ready": true, "restartCount": 0, "state": {"running": {}},
        }]},
    });
    let node = crate::gpu_node("a");
    let mut gather = against("gather --dir out", folder.path(), move |_, request| {
        let path = request.split([' ', '?']).nth(1).unwrap();
        match path.rsplit('/').next().unwrap() {
            "log" => {
                let is_first = tries.fetch_add(1, Ordering::Relaxed) == 0;
                let body = if is_first { "one\ntwo\nhalf a li" } else { "one\n" };
                format!("HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n{body}")
            }
            "pods" if !request.contains("plimsoll") => list("200 OK", std::slice::from_ref(&pod)),
            "nodes" => list("200 OK", std::slice::from_ref(&node)),
            _ => list("200 OK", &[]),
        }
    });
    let (code, said, error) = outcome(&mut gather);
    let read = |name: &str| fs::read_to_string(folder.path().join("out").join(name)).unwrap();
    assert_eq!((code, &*read("gpu_operator_pod.log")), (1, "one\ntwo\n"), "{said}{error}");
    assert!(read("must-gather.stderr.log").contains("the end of the log of main is missing"));
}

#[test]
fn the_commands_wait_as_long_as_the_server_asks() {
    thread::scope(|scope| {
        for (refusal, arguments) in [
            ("429 Too Many Requests", "cleanup"),
            ("503 Service Unavailable", "nodes"),
            ("429 Too Many Requests", "nodes --wait-for 0"),
        ] {
            scope.spawn(move || {
                let pause = pause_after(refusal, arguments);
                assert!(pause >= WAIT, "{arguments}: {pause:?}");
            });
        }
    });
}
