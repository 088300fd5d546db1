//! The webhook as a process: what it needs to be ready, its certificate's files, and its limits.

use std::{fs, path::Path, process::Command};

use plimsoll_suite::*;

fn issue(folder: &Path, name: &str) -> String {
    let mut openssl = Command::new("openssl");
    openssl.args("req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out".split(' '));
    stdout(openssl.arg(name).current_dir(folder));
    fs::copy(folder.join(name), folder.join("tls.crt")).unwrap();
    name.to_owned()
}

#[test]
fn it_is_ready_once_it_has_both_kinds_and_reloads_its_certificate() {
    in_own_cluster(|| {
        let folder = tempfile::tempdir().unwrap();
        let (first, log) = (issue(folder.path(), "first.crt"), folder.path().join("log"));
        let mut command = laptop(
            "webhook --listen 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key --fpga-mode orchestrated",
        );
        let mut webhook = Background::logging_to(&log, command.current_dir(folder.path()));
        let port = webhook.listening_port();
        let curl = |trusted: &str, path: &str, body: Option<&str>| {
            let mut curl = Command::new("curl");
            curl.args(["-s", "--noproxy", "*", "-w", "\n%{http_code}", "--cacert", trusted])
                .current_dir(folder.path());
            curl.args(body.iter().flat_map(|_| ["--data-binary", "@-"]))
                .stdin(input(body.unwrap_or_default()));
            outcome(curl.arg(format!("https://127.0.0.1:{port}{path}"))).1
        };
        let amounts = json!({"fpga.intel.com/a10-nlb0": 1});
        let pod = json!({"spec": {"containers": [{"resources": {"limits": amounts, "requests": amounts}}]}});
        let mut review = json!({"request": {"uid": "u", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": "default", "object": pod}});
        let mutate = |review: &Value| curl(&first, "/mutate", Some(&review.to_string()));
        let logs = |text: &str| wait_until(text, || fs::read_to_string(&log).unwrap().contains(text));
        logs("the cluster has no CRDs of fpga.intel.com");

        // Intel's first CRDs have only v1.
        let define = |kind: &str, name: &str, spec: Value| {
            define_kind("fpga.intel.com", "v1", kind, &format!("{}s", kind.to_lowercase()), "Namespaced");
            apply(
                &json!({"apiVersion": "fpga.intel.com/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}),
            );
        };
        define("AcceleratorFunction", "a10-nlb0", json!({"afuId": AFU}));
        logs("listed the AcceleratorFunctions");
        assert!(curl(&first, "/readyz", None).ends_with("503") && mutate(&review).ends_with("503"));
        assert!(curl(&first, "/healthz", None).ends_with("200"));
        define("FpgaRegion", "a10", json!({"interfaceId": DFL_INTERFACE}));
        wait_until("a patch", || mutate(&review).contains("\"patchType\":\"JSONPatch\""));
        assert!(curl(&first, "/readyz", None).ends_with("200"));

        review["request"]["operation"] = json!("UPDATE");
        assert!(mutate(&review).contains(r#""response":{"allowed":true,"uid":"u"}"#));
        assert!(curl(&first, "/mutate", Some("{\"request\": 1")).ends_with("400"));
        assert!(
            curl(&first, "/mutate", Some(&" ".repeat((4 << 20) + 1)))
                .ends_with("over the limit of 4194304 bytes\n\n413")
        );
        review["request"]["operation"] = json!("CREATE");
        review["request"]["object"]["spec"]["containers"] = json!(vec![json!({}); 100_000]);
        assert!(mutate(&review).ends_with("100000 objects\n\n413"));
        let none = json!({"fpga.intel.com/a10": 0});
        review["request"]["object"]["spec"]["containers"] =
            json!(vec![json!({"resources": {"limits": none, "requests": none}}); 257]);
        assert!(mutate(&review).contains("more than 256 FPGAs"));
        let metrics = curl(&first, "/metrics", None);
        assert_promtool_is_content(metrics.strip_suffix("\n200").unwrap());
        assert_metrics_are_documented(&metrics, &["docs/fpga.md"]);
        for series in [
            "_ready 1\n",
            "{kind=\"FpgaRegion\"} 1\n",
            "_total{outcome=\"patched\"} 1\n",
            "{outcome=\"unchanged\"} 1\n",
        ] {
            assert!(metrics.contains(series), "{metrics}");
        }

        let second = issue(folder.path(), "second.crt");
        wait_until("the new certificate", || curl(&second, "/healthz", None).ends_with("200"));
        webhook.signal(Signal::TERM);
        assert_eq!(webhook.exit_code(), Some(0));
        for flags in ["", " --tls-cert missing --tls-key missing", " --self-signed a", " --fpga-mode other"] {
            assert_eq!(outcome(&mut laptop(&format!("webhook{flags}"))).0, 2, "{flags}");
        }
    });
}
