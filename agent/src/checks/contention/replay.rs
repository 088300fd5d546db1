//! Replays the traces in `tests/traces` through the real readers and rules. They were recorded
//! beside real workloads, by `tests/run scenarios -- --record`.

use std::{collections::BTreeMap, fs, io::BufRead, path::Path, time::Duration};

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    read::{Sampler, load, pressure},
    rule::{ContentionRule, Sample},
    settings::Contention,
};
use crate::{
    checks,
    checks::contention::model::SelfLimited,
    config::Inputs,
    model::State,
    sources::{host::fixture::host, pod_names::PodNames},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Expected {
    settings: serde_json::Value,
    problems: Vec<String>,
    says: Vec<String>,
    self_limited: Vec<(String, String)>,
}

#[derive(Debug, Default)]
struct Seen {
    problems: BTreeMap<String, String>,
    self_limited: Vec<SelfLimited>,
    last_states: Vec<State>,
    samples: usize,
    samples_with_pods: usize,
}

/// `keeps` chooses the files that the host has.
fn replay(trace: &Path, keeps: fn(&str) -> bool) -> (Expected, Seen) {
    let mut lines =
        std::io::BufReader::new(flate2::read::GzDecoder::new(fs::File::open(trace).unwrap())).lines();
    let expected: Expected = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
    let (dir, host) = host(&[("settings.yaml", &expected.settings.to_string())]);
    let settings = Inputs { file: Some(dir.path().join("settings.yaml")), ..Inputs::default() }
        .load(&checks::schema())
        .unwrap();
    let (mut sampler, mut rules, mut seen) =
        (Sampler::default(), ContentionRule::new(Timestamp::UNIX_EPOCH), Seen::default());
    for line in lines {
        let (at, files): (u64, BTreeMap<String, Option<String>>) =
            serde_json::from_str(&line.unwrap()).unwrap();
        for (path, text) in files.into_iter().filter(|(path, _)| keeps(path)) {
            let path = dir.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        }
        let at = Duration::from_millis(at);
        let mut sample =
            Sample { at, pressure: pressure::read(&host), load: load::read(&host), groups: None };
        if let Some(request) = sampler.request(&sample, &settings) {
            let groups = request.read(&host, &PodNames::default(), &settings.pods.log_dir, &|| at);
            if request.is_survey {
                rules.survey(&groups);
            }
            sample.groups = Some(groups);
        }
        sampler.follow(sample.clone());
        seen.samples += 1;
        seen.samples_with_pods += usize::from(sample.groups.is_some());
        rules.step(sample, &Contention::in_force(&settings), Timestamp::UNIX_EPOCH);

        let problems = rules.verdicts().into_iter().filter(|verdict| verdict.state == State::Problem);
        seen.problems.extend(problems.map(|verdict| (verdict.check.to_string(), verdict.message)));
        seen.self_limited.extend(rules.self_limited.iter().cloned());
    }
    seen.last_states = rules.verdicts().iter().map(|verdict| verdict.state).collect();
    (expected, seen)
}

fn trace(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/traces").join(name)
}

#[test]
fn every_recorded_scenario_gets_the_right_verdict_and_heals() {
    let traces: Vec<_> = fs::read_dir(trace("")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(traces.len() >= 19, "traces are missing");
    for path in traces {
        let (expected, seen) = replay(&path, |_| true);
        let context = format!("{}: {:?}", path.display(), seen.problems);
        assert!(seen.problems.keys().eq(&expected.problems), "{context}");
        assert_eq!(seen.last_states, [State::Ok; 3], "{context}");
        let said: String = seen.problems.values().map(String::as_str).collect();
        assert!(expected.says.iter().all(|text| said.contains(text)), "{context}");
        for (pod, limit) in &expected.self_limited {
            assert!(
                seen.self_limited.iter().any(|held| held.name.pod == *pod && held.limit.contains(limit)),
                "{context}"
            );
            assert!(!said.contains(&format!("/{pod}")), "{context}");
        }
    }
}

#[test]
fn without_cgroups_the_clear_cases_are_still_right_and_called_weaker() {
    let node_alone =
        |name: &str| replay(&trace(&format!("{name}.jsonl.gz")), |path| path.starts_with("proc/")).1.problems;
    for name in ["1", "4", "6", "11", "burst", "uring", "io-max"] {
        assert_eq!(node_alone(name), BTreeMap::new(), "{name}");
    }
    for (name, check) in
        [("7", "cpu-contention"), ("disk", "io-contention"), ("v2-machine", "memory-contention")]
    {
        let problems = node_alone(name);
        assert!(
            problems.keys().eq([check]) && problems[check].contains("this verdict is weaker"),
            "{name}: {problems:?}"
        );
    }
}

#[test]
fn the_pods_are_read_often_only_while_the_node_may_be_short() {
    let share_with_pods = |name: &str| {
        let (_, seen) = replay(&trace(name), |_| true);
        seen.samples_with_pods as f64 / seen.samples as f64
    };
    // The traces' pods.interval is four samples.
    assert!(share_with_pods("1.jsonl.gz") <= 0.3);
    assert!(share_with_pods("7.jsonl.gz") >= 0.7);
}
