//! The kernel's log, and containers'.

use std::fs::File;

use super::{
    agent::{self, assert_survives_restart},
    outputs,
    tree::Tree,
};
use crate::{
    checks,
    model::KernelRecord,
    sources::{container_log, kmsg},
};

const TAIL: usize = 256;

fn records(tree: &Tree, log: &[u8]) -> Vec<KernelRecord> {
    tree.write("dev/kmsg", log);
    kmsg::Follower::open(&tree.host, None)
        .unwrap()
        .read(checks::kernel_log_patterns().unwrap(), kmsg::Losses::default())
        .unwrap()
        .records
}

pub(super) fn kernel(input: &[u8]) -> bool {
    let tree = Tree::new();
    let found = records(&tree, input);
    assert!(kmsg::tail(&tree.host, None, TAIL).unwrap().bytes.len() <= TAIL);
    // Programs can write to the log, at a priority from 8.
    let lines = input.split_inclusive(|&byte| byte == b'\n');
    let forged: Vec<u8> = lines.flat_map(|line| [b"8,1,1,-;", line].concat()).collect();
    assert_eq!(records(&tree, &forged), []);
    judge(&found)
}

/// Each line is the text of one of the kernel's records.
pub(super) fn xids(input: &[u8]) -> bool {
    let lines = input.split_inclusive(|&byte| byte == b'\n').zip(1..);
    let log: Vec<u8> =
        lines.flat_map(|(line, at)| [format!("4,{at},1,-;").as_bytes(), line].concat()).collect();
    judge(&records(&Tree::new(), &log))
}

/// The first record is from before the agent started.
fn judge(records: &[KernelRecord]) -> bool {
    let Some((backlog, fresh)) = records.split_at_checked(1) else { return false };
    let mut agent = agent::start(Default::default());
    backlog.iter().for_each(|record| agent.log(&record.text));
    agent.read_kernel_log();
    fresh.iter().for_each(|record| agent.log(&record.text));
    outputs::assert_unique(&outputs::check(agent.status()));
    assert_survives_restart(&agent);
    agent.status().has_problem()
}

pub(super) fn container(input: &[u8]) -> bool {
    let tree = Tree::new();
    let tail = |rotated_at: usize, limit: usize| {
        let (old, new) = input.split_at(rotated_at);
        let [old, new] = [("old", old), ("new", new)].map(|(name, part)| {
            tree.write(name, part);
            File::open(tree.path().join(name)).unwrap()
        });
        container_log::tail(Some(old), new, limit as u64).unwrap().bytes
    };
    // An escape is up to four times as long as its character.
    let (whole, end) = (tail(0, 4 * input.len() + 64), tail(0, TAIL));
    assert!(!whole.contains(&0x1b), "{}", whole.escape_ascii());
    assert!(end.len() <= TAIL && whole.ends_with(&end));
    assert_eq!(tail(input.len() / 2, TAIL), end);
    whole.len() < input.len()
}
