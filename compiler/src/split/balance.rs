//! Cuts a list of costs into runs whose largest sum is the least possible.

/// The position at which each run but the first begins. There are `runs` of them, or one for each cost if that is fewer.
pub(super) fn cuts(costs: &[u64], runs: usize) -> Vec<usize> {
    let count = costs.len();
    let runs = runs.min(costs.len());
    let mut sums = vec![0u128];
    for cost in costs {
        sums.push(sums[sums.len() - 1] + u128::from(*cost));
    }
    // Where the last `runs` runs begin, if each is as long as the limit allows.
    let earliest =
        |limit: u128, runs: usize| (0..runs).fold(count, |end, _| sums.partition_point(|sum| sum + limit < sums[end]));
    let mut low = 0;
    let mut limit = sums[count];
    while low < limit {
        let middle = low.midpoint(limit);
        if earliest(middle, runs) == 0 { limit = middle } else { low = middle + 1 }
    }
    // Within that limit, each run comes as near as it can to an even share of what is left.
    let mut start = 0;
    let next = |later: usize| {
        let share = sums[start] + (sums[count] - sums[start]) / (later as u128 + 1);
        let ends = earliest(limit, later).max(start + 1)..=count - later;
        let ends = ends.take_while(|end| sums[*end] - sums[start] <= limit);
        start = ends.min_by_key(|end| sums[*end].abs_diff(share)).expect("the limit leaves room for every run");
        start
    };
    (1..runs).rev().map(next).collect()
}

#[cfg(test)]
mod tests {
    use super::cuts;

    fn least_largest(costs: &[u64], runs: usize) -> u64 {
        let split_at = |end: usize| costs[..end].iter().sum::<u64>().max(least_largest(&costs[end..], runs - 1));
        if runs == 1 { costs.iter().sum() } else { (1..=costs.len() - runs + 1).map(split_at).min().unwrap() }
    }

    #[test]
    fn the_slowest_run_is_as_quick_as_a_search_of_every_cut_makes_it() {
        for (length, code) in (1..=6).flat_map(|length| (0..4usize.pow(length)).map(move |code| (length, code))) {
            let costs: Vec<u64> = (0..length).map(|at| [0, 1, 3, 8][code >> (2 * at) & 3]).collect();
            for runs in 1..=5 {
                let bounds = [vec![0], cuts(&costs, runs), vec![costs.len()]].concat();
                let runs = runs.min(costs.len());
                assert!(bounds.len() == runs + 1 && bounds.is_sorted_by(|a, b| a < b), "{costs:?}: {bounds:?}");
                let largest = bounds.windows(2).map(|pair| costs[pair[0]..pair[1]].iter().sum()).max();
                assert_eq!(largest, Some(least_largest(&costs, runs)), "{costs:?}: {bounds:?}");
            }
        }
    }

    #[test]
    fn the_runs_beside_a_bottleneck_are_even_too() {
        assert_eq!(cuts(&[100, 1, 1, 1, 1, 1, 1], 4), [1, 3, 5]);
    }
}
