//! A made-up node whose counters grow as the kernel's would for a given placement of threads.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    checks::contention::{
        model::*,
        rule::{ContentionRule, Demand, Sample},
        settings::Contention,
    },
    config::Settings,
    model::*,
};

#[derive(Clone, Default)]
pub(super) struct Work {
    pub(super) name: String,
    /// The CPU of each thread that never sleeps.
    pub(super) threads: Vec<u32>,
    pub(super) limit: Option<f64>,
    pub(super) cpuset: Option<CpuSet>,
    pub(super) is_guaranteed: bool,
    /// Its threads hop over this many times as many CPUs, which divides its pressure by as much.
    pub(super) hops: u32,
    /// The share of time that it stalls on memory, and whether its own limit is the cause.
    pub(super) memory_stall: (f64, bool),
}

pub(super) fn work(name: impl ToString, threads: impl IntoIterator<Item = u32>) -> Work {
    Work { name: name.to_string(), threads: threads.into_iter().collect(), hops: 1, ..Work::default() }
}

pub(super) struct Machine {
    pub(super) rules: ContentionRule,
    pub(super) demand: Demand,
    pub(super) sample: Sample,
    pub(super) is_short_of_memory: bool,
    cpus: u32,
    pressure: Pressure,
    load: Load,
    groups: Vec<Group>,
}

fn grow(stalls: &mut Stalls, some: f64, full: f64) {
    for (line, share) in [(&mut stalls.some, some), (&mut stalls.full, full)] {
        line.get_or_insert_default().total_microseconds += (share * 1e6) as u64;
    }
}

impl Machine {
    pub(super) fn new(cpus: u32) -> Self {
        let load =
            Load { cpus: Some((0..cpus).map(|cpu| (cpu, CpuTicks::default())).collect()), ..Load::default() };
        let (rules, sample, pressure) =
            (ContentionRule::new(Timestamp::UNIX_EPOCH), Sample::default(), Pressure::default());
        Self {
            rules,
            demand: Demand::default(),
            sample,
            is_short_of_memory: false,
            cpus,
            pressure,
            load,
            groups: Vec::new(),
        }
    }

    fn group(&mut self, work: &Work) -> &mut Group {
        let index =
            self.groups.binary_search_by(|group| group.path.cmp(&work.name)).unwrap_or_else(|index| {
                let name = Some(PodName { namespace: "ns".into(), pod: work.name.clone(), vm: None });
                let owner = match work.name.as_str() {
                    "system.slice" => Owner::Daemons(work.name.clone()),
                    uid => Owner::Pod { uid: uid.into(), is_guaranteed: work.is_guaranteed, name },
                };
                let period = Duration::from_millis(100);
                let limit = work.limit.map(|cpus| CpuLimit {
                    quota: period.mul_f64(cpus),
                    period,
                    ..CpuLimit::default()
                });
                let group = Group {
                    path: work.name.clone(),
                    owner: Arc::new(owner),
                    at: Duration::ZERO,
                    cpu_used: Duration::ZERO,
                    pressure: Default::default(),
                    cpu: Some(GroupCpu {
                        cpuset: work.cpuset.clone(),
                        limits: limit.into_iter().collect(),
                        ..GroupCpu::default()
                    }),
                    memory: Some(GroupMemory {
                        used_bytes: 1,
                        limits: vec![MemoryLimit { bytes: 100, ..MemoryLimit::default() }],
                    }),
                    io: None,
                    since_details: Default::default(),
                };
                self.groups.insert(index, group);
                index
            });
        &mut self.groups[index]
    }

    /// One second. On each CPU the groups take equal turns, and what a quota leaves over goes to the others.
    fn advance(&mut self, works: &[Work]) {
        let spread = |work: &Work| work.threads.iter().copied().collect::<CpuSet>().len() as f64;
        let quotas: Vec<f64> =
            works.iter().map(|work| work.limit.map_or(1.0, |cpus| cpus / spread(work))).collect();
        // For each group: CPU time used, with some waiting, with all waiting, and throttled.
        let mut sums = vec![[0.0; 4]; works.len()];
        let (mut queued, mut occupied) = (0.0, 0.0_f64);
        for cpu in 0..self.cpus {
            let mut here: Vec<usize> =
                (0..works.len()).filter(|&i| works[i].threads.contains(&cpu)).collect();
            here.sort_by(|&a, &b| quotas[a].total_cmp(&quotas[b]));
            let (mut left, mut queue) = (1.0, 0.0_f64);
            for (turn, &i) in here.iter().enumerate() {
                let fair = left / (here.len() - turn) as f64;
                let got = quotas[i].min(fair);
                let some = if works[i].threads.iter().filter(|&&on| on == cpu).count() > 1 {
                    1.0
                } else {
                    1.0 - got
                };
                let throttled = if got < fair { 1.0 - got * here.len() as f64 } else { 0.0 };
                sums[i]
                    .iter_mut()
                    .zip([got, some, 1.0 - got, throttled.max(0.0)])
                    .for_each(|(sum, more)| *sum += more);
                left -= got;
                queue = queue.max(if here.len() > 1 { 1.0 } else { some });
            }
            queued += queue;
            occupied += f64::from(!here.is_empty());
            let ticks = self.load.cpus.as_mut().unwrap().get_mut(&cpu).unwrap();
            let idle = (left * 100.0).round() as u64;
            (ticks.busy, ticks.idle) = (ticks.busy + 100 - idle, ticks.idle + idle);
        }
        let stalled: f64 = works.iter().map(|work| work.memory_stall.0).sum();
        for (resource, share) in [(Resource::Cpu, queued), (Resource::Memory, stalled), (Resource::Io, 0.0)] {
            grow(
                self.pressure.resources.entry(resource).or_default(),
                share / occupied.max(stalled).max(1.0),
                0.0,
            );
        }

        self.sample.at += Duration::from_secs(1);
        let at = self.sample.at;
        for (work, [used, some, full, throttled]) in works.iter().zip(sums) {
            let over = spread(work).max(1.0) * f64::from(work.hops);
            let group = self.group(work);
            group.at = at;
            group.cpu_used += Duration::from_secs_f64(used);
            grow(group.pressure.entry(Resource::Cpu).or_default(), some / over, full / over);
            grow(
                group.pressure.entry(Resource::Memory).or_default(),
                work.memory_stall.0,
                work.memory_stall.0,
            );
            group.memory.as_mut().unwrap().limits[0].hits += u64::from(work.memory_stall.1);
            if let Some(limit) = group.cpu.as_mut().unwrap().limits.first_mut() {
                limit.used = group.cpu_used;
                limit.throttled += Duration::from_secs_f64(throttled);
                limit.throttled_periods += if throttled > 0.0 { 10 } else { 0 };
            }
        }
        self.groups.retain(|group| group.at == at);
        let available_bytes = if self.is_short_of_memory { 3 } else { 80 };
        self.load.memory = Some(Memory { total_bytes: 100, available_bytes, free_bytes: available_bytes });
    }

    fn next_sample(&mut self, works: &[Work]) -> Sample {
        self.advance(works);
        let (pressure, load) = (Reading::up(self.pressure.clone()), Reading::up(self.load.clone()));
        let groups =
            Groups { resources: Resource::JUDGED.into(), groups: self.groups.clone(), ..Groups::default() };
        self.sample = Sample { at: self.sample.at, pressure, load, groups: Some(Reading::up(groups)) };
        self.sample.clone()
    }

    /// Lives one second, and tells what the rules asked for in it.
    pub(super) fn wanted_next(&mut self, works: &[Work]) -> Vec<Resource> {
        let sample = self.next_sample(works);
        let wanted = self.demand.wanted(&sample, &Settings::default());
        self.demand.follow(sample.clone());
        self.rules.step(sample, &Contention::default(), Timestamp::UNIX_EPOCH);
        wanted
    }

    pub(super) fn live_with(
        &mut self,
        seconds: u32,
        works: &[Work],
        damage: impl Fn(&mut Sample),
    ) -> [State; 3] {
        for _ in 0..seconds {
            let mut sample = self.next_sample(works);
            damage(&mut sample);
            self.demand.follow(sample.clone());
            self.rules.step(sample, &Contention::default(), Timestamp::UNIX_EPOCH);
        }
        std::array::from_fn(|i| self.rules.verdicts()[i].state)
    }

    pub(super) fn live(&mut self, seconds: u32, works: &[Work]) -> [State; 3] {
        self.live_with(seconds, works, |_| {})
    }

    pub(super) fn reset_pressure(&mut self) {
        self.pressure = Pressure::default();
    }
}
