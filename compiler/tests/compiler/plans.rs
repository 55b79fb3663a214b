//! The planner, its checker, and a plan as a file.

use microrig_compiler::plan::{ARENA, Plan, Pool, Problem, Request, Violation, check, search};

const SAMPLE: &str = include_str!("plan-format-1.json");

fn request(name: &str, bytes: u64, live: std::ops::RangeInclusive<usize>) -> Request {
    Request::new(name, bytes, 1, live)
}

fn overwriting(other: usize, mut request: Request) -> Request {
    request.may_overwrite.push(other);
    request
}

/// `sum` may overwrite `b`.
fn residual() -> Problem {
    let mut problem = Problem::new(vec![
        request("skip", 100, 0..=3),
        Request::new("a", 30, 4, 1..=2),
        Request::new("b", 52, 4, 2..=3),
        overwriting(2, request("sum", 52, 3..=4)),
    ]);
    problem.layers = ["skip", "a", "b", "sum"].map(String::from).into();
    problem
}

/// Layers of these sizes, each read only by the next.
fn chain(sizes: impl IntoIterator<Item = u64>) -> Problem {
    let layer = |(step, bytes): (usize, u64)| request(&step.to_string(), bytes, step..=step + 1);
    Problem::new(sizes.into_iter().enumerate().map(layer).collect())
}

fn numbers(seed: u64, limit: u64) -> impl Iterator<Item = u64> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(seed), next).skip(2).map(move |state| 1 + (state >> 33) % limit)
}

#[track_caller]
fn checked_search(problem: &Problem) -> Plan {
    let plan = search(problem);
    assert_eq!(check(problem, &plan), Ok(()));
    plan
}

fn at(problem: &Problem, offsets: &[u64]) -> Plan {
    let mut plan = Plan::default();
    for (request, offset) in problem.requests.iter().zip(offsets) {
        plan.place(request, ARENA, *offset);
    }
    plan
}

#[test]
fn a_step_in_place_counts_once_in_the_lower_bound_and_in_the_plan() {
    let (mut problem, plan) = (residual(), checked_search(&residual()));
    assert_eq!((problem.lower_bound(), plan.bytes()), (182, 182));
    assert_eq!(plan.blocks[2].offset, plan.blocks[3].offset);
    problem.requests[3].may_overwrite.clear();
    assert_eq!((problem.lower_bound(), checked_search(&problem).bytes()), (204, 204));
}

#[test]
fn two_small_buffers_share_the_gap_that_a_large_one_leaves() {
    let problem = Problem::new(vec![
        request("large", 100, 0..=1),
        request("above", 90, 1..=3),
        request("one", 60, 2..=3),
        request("two", 40, 2..=3),
    ]);
    assert_eq!(checked_search(&problem).bytes(), 190);
}

#[test]
fn reused_memory_is_as_large_as_its_largest_tenant_and_not_its_first() {
    let problem = Problem::new(vec![request("first", 10, 0..=0), request("later", 70, 1..=1)]);
    let mut plan = checked_search(&problem);
    assert_eq!((plan.bytes(), plan.blocks[0].bytes, plan.blocks[1].bytes), (70, 10, 70));
    plan.blocks[1].bytes = 10;
    assert!(matches!(check(&problem, &plan), Err(Violation::Short { bytes: 10, needed: 70, .. })));
}

#[test]
fn every_chain_meets_its_lower_bound_however_long() {
    for (seed, layers) in (0..40).map(|seed| (seed, 3 + seed as usize)).chain([(40, 20_000)]) {
        let problem = chain(numbers(seed, 5000).take(layers));
        assert_eq!(checked_search(&problem).bytes(), problem.lower_bound(), "seed {seed}");
    }
}

#[test]
fn twenty_thousand_buffers_that_are_live_together_are_planned_and_checked() {
    let nested = numbers(0, 64)
        .take(20_000)
        .zip(0..)
        .map(|(bytes, step)| request(&step.to_string(), bytes, step..=40_000 - step));
    let problem = Problem::new(nested.collect());
    assert_eq!(checked_search(&problem).bytes(), problem.lower_bound());
}

fn tangle(seed: u64) -> Problem {
    let facts = numbers(seed, 900).zip(numbers(!seed, 6)).take(24).enumerate();
    let buffer =
        |(step, (bytes, steps)): (usize, (u64, u64))| request(&step.to_string(), bytes, step..=step + steps as usize);
    Problem::new(facts.map(buffer).collect())
}

#[test]
fn the_search_gives_the_same_plan_each_time() {
    for problem in (0..10).map(tangle) {
        assert_eq!(checked_search(&problem), search(&problem));
    }
}

#[test]
fn bounded_pools_are_filled_first_with_no_overlap_and_no_overflow() {
    for mut problem in (0..10).map(tangle) {
        let bound = problem.lower_bound();
        problem.pools.splice(..0, [Pool::new("dtcm", Some(bound / 3)), Pool::new("ccm", Some(bound / 4))]);
        let plan = checked_search(&problem);
        assert!((1..=bound / 3).contains(&plan.pools["dtcm"]) && (1..=bound / 4).contains(&plan.pools["ccm"]));
        assert!(plan.pools[ARENA] < bound * 3 / 4, "{plan:?}");

        problem.pools[0].capacity = Some(2 * bound);
        assert_eq!(checked_search(&problem).pools[ARENA], 0);
    }
}

#[test]
fn the_checker_names_the_buffers_and_the_step_of_each_flaw() {
    let mut problem = residual();
    problem.pools[0].capacity = Some(300);
    let sound = at(&problem, &[0, 152, 100, 100]);
    assert_eq!(check(&problem, &sound), Ok(()));
    type Change = fn(&mut Plan);
    let flaws: [(Change, &str); 13] = [
        (
            |plan| plan.blocks[1].offset = 96,
            "`skip` and `a` are both live in step 1 (layer `a`), and both hold offset 96",
        ),
        (
            |plan| plan.blocks[1].offset = 148,
            "`a` and `b` are both live in step 2 (layer `b`), and both hold offset 148",
        ),
        (|plan| plan.blocks[0].bytes = 101, "`skip` and `b` are both live in step 2"),
        // In place means at the very same offset, and only over what the step offers.
        (|plan| plan.blocks[3].offset = 101, "`b` and `sum` are both live in step 3"),
        (|plan| plan.blocks[3].offset = 0, "`skip` and `sum` are both live in step 3"),
        (
            |plan| plan.blocks[1].offset = 150,
            "`a`, live from step 1 (layer `a`), is at offset 150, which is not a multiple of 4",
        ),
        (|plan| plan.blocks[2].bytes = 51, "the block of `b` has 51 bytes, and step 2 (layer `b`) needs 52"),
        (|plan| plan.blocks[0].offset = u64::MAX, "past the 182 bytes of pool `arena`"),
        (|plan| _ = plan.pools.insert(ARENA.into(), 301), "pool `arena` takes 301 bytes, and may take at most 300"),
        (|plan| plan.blocks[0].pool = "dtcm".into(), "pool `dtcm`, which is not among"),
        (|plan| drop(plan.blocks.remove(2)), "no block for `b`, which step 2 (layer `b`) needs"),
        (|plan| plan.blocks[0].buffer = "a".into(), "two blocks for `a`"),
        (|plan| plan.blocks[0].buffer = "c".into(), "a block for `c`, but the model has no such buffer"),
    ];
    for (change, words) in flaws {
        let mut plan = sound.clone();
        change(&mut plan);
        let message = check(&problem, &plan).expect_err(words).to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_buffer_that_a_later_step_reads_is_not_overwritten_though_it_is_offered() {
    let mut problem = residual();
    problem.requests[2].live = 2..=4;
    assert!(matches!(check(&problem, &at(&problem, &[0, 152, 100, 100])), Err(Violation::Overlap { .. })));
    assert_eq!((problem.lower_bound(), checked_search(&problem).bytes()), (204, 204));
}

#[test]
fn a_plan_of_format_1_is_read_and_written_unchanged() {
    let plan = at(&residual(), &[0, 152, 100, 100]);
    assert_eq!(plan.to_json(&residual()), SAMPLE);
    let as_saved_on_windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    assert_eq!(Plan::from_json(&as_saved_on_windows, "plan.json").unwrap(), plan);
}

#[test]
fn a_file_that_is_no_plan_is_refused_with_its_cause() {
    for (from, to, words) in [
        ("\"format\": 1", "\"format\": 2, \"new\": 0", "format 2"),
        ("\"offset\":152", "\"ofset\":152", "unknown field `ofset`"),
        ("\"offset\":152", "\"offset\":-4", "line 6"),
        ("{", "<html>", "not a memory plan"),
    ] {
        let message = Plan::from_json(&SAMPLE.replacen(from, to, 1), "plan.json").unwrap_err().to_string();
        assert!(message.starts_with("plan.json: ") && message.contains(words), "{message}");
    }
}
