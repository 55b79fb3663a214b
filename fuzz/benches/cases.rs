//! Prints how many cases each target makes and judges in a second of one core's time.

use std::time::Instant;

use microrig_fuzz::{
    AllocatorTarget, EngineTarget, FirmwareTarget, GraphSettings, GraphTarget, ImportTarget, LoaderTarget,
    PlannerTarget, ScheduleTarget, SessionTarget, Target, case_at,
};
use microrig_sim::support::grouped;

/// The CPU time of this process and of the compilers that it has run, which a busy machine hardly changes.
fn cpu_seconds() -> Option<f64> {
    const TICKS_A_SECOND: f64 = 100.0;
    let status = std::fs::read_to_string("/proc/self/stat").ok()?;
    let ticks = status.rsplit_once(')')?.1.split_whitespace().skip(11).take(4).map(|ticks| ticks.parse::<f64>().ok());
    Some(ticks.sum::<Option<f64>>()? / TICKS_A_SECOND)
}

/// The same cases each time, since they differ widely in cost.
fn measure<T: Target>(name: &str, target: &T, count: u64) {
    let (started, cpu_before, mut layers) = (Instant::now(), cpu_seconds(), 0);
    for first in (0..count).step_by(T::BATCH) {
        let indices = first..count.min(first + T::BATCH as u64);
        let cases: Vec<_> = indices.filter_map(|index| case_at(target, 0, index)).collect();
        for outcome in target.run(&cases).unwrap_or_else(|error| panic!("{error}")) {
            assert_eq!(outcome.failure, None);
            layers += outcome.coverage.iter().find_map(|key| key.strip_prefix("layers:")?.parse().ok()).unwrap_or(0);
        }
    }
    let rate = |seconds: f64| match count as f64 / seconds {
        rate if rate < 100.0 => format!("{rate:.1}"),
        rate => grouped(rate as u64),
    };
    let by_cpu = cpu_seconds().zip(cpu_before).map_or("unknown".into(), |(after, before)| rate(after - before));
    let depth = if layers > 0 { format!("  {:.1} layers each", f64::from(layers) / count as f64) } else { "".into() };
    println!("{name:10} {:>8} {by_cpu:>13} {:>14}{depth}", grouped(count), rate(started.elapsed().as_secs_f64()));
}

fn main() {
    println!("target        cases  a CPU second  a real second");
    measure("allocator", &AllocatorTarget, 200_000);
    measure("pipeline", &microrig_fuzz::PipelineTarget, 500);
    measure("session", &SessionTarget::default(), 2_000);
    measure("loader", &LoaderTarget, 5_000);
    measure("import", &ImportTarget, 20_000);
    measure("planner", &PlannerTarget, 10_000);
    measure("schedule", &ScheduleTarget, 2_000);
    measure("engine", &EngineTarget, 5_000);
    measure("firmware", &FirmwareTarget, 5_000);
    measure("graph", &GraphTarget::new(GraphSettings::default()), 320);
}
