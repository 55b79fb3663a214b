//! The allocator, against a model that keeps a flag for each byte.

use microrig_runtime::{Allocator, NotAllocated};
use microrig_sim::support::Random;

#[test]
fn agrees_with_a_byte_map_on_seeded_histories() {
    let (mut granted, mut refused) = (0, 0);
    for seed in 0..100 {
        let mut random = Random::new(seed);
        let (start, size) = (random.below(100), random.below(400));
        let mut allocator = Allocator::new(start as u64..(start + size) as u64);
        let (mut taken, mut live) = (vec![false; size], Vec::<(usize, usize)>::new());
        for _ in 0..200 {
            if random.below(2) == 0 {
                let (bytes, alignment) = (random.below(60), 1 << random.below(6));
                let length = bytes.max(1);
                let fits = |at: &usize| {
                    (start + at).is_multiple_of(alignment)
                        && taken.get(*at..at + length).is_some_and(|run| !run.contains(&true))
                };
                let place = (0..size).find(fits);
                let expected = place.map(|at| (start + at) as u64);
                assert_eq!(allocator.allocate(bytes as u64, alignment as u64), expected, "seed {seed}");
                if let Some(at) = place {
                    taken[at..at + length].fill(true);
                    live.push((at, length));
                }
                *if place.is_some() { &mut granted } else { &mut refused } += 1;
            } else {
                let at = live.get(random.below(live.len() + 2)).map_or(random.below(size + 9), |(at, _)| *at);
                let block = live.iter().position(|(other, _)| *other == at).map(|index| live.remove(index));
                assert_eq!(allocator.free((start + at) as u64).is_ok(), block.is_some(), "seed {seed}");
                block.inspect(|(at, length)| taken[*at..at + length].fill(false));
            }
            assert_eq!(allocator.used(), taken.iter().filter(|taken| **taken).count() as u64);
            assert_eq!(allocator.largest_gap(), taken.split(|taken| *taken).map(<[_]>::len).max().unwrap() as u64);
        }
    }
    assert!(granted > 1000 && refused > 1000, "{granted} granted, {refused} refused");
}

#[test]
fn an_exact_fit_succeeds() {
    assert_eq!(Allocator::new(64..128).allocate(64, 64), Some(64));
    assert_eq!(Allocator::new(64..128).allocate(65, 1), None);
}

#[test]
fn alignment_is_honoured_and_its_padding_stays_free() {
    let mut allocator = Allocator::new(1..100);
    assert_eq!([allocator.allocate(4, 32), allocator.allocate(31, 1)], [Some(32), Some(1)]);
}

#[test]
fn a_block_is_reused_while_others_live() {
    let mut allocator = Allocator::new(0..32);
    let [first, _] = [16, 16].map(|bytes| allocator.allocate(bytes, 8).unwrap());
    allocator.free(first).unwrap();
    assert_eq!(allocator.allocate(16, 8), Some(first));
}

#[test]
fn a_freed_block_joins_the_gaps_on_both_sides() {
    let mut allocator = Allocator::new(0..48);
    let [first, middle, last] = [16; 3].map(|bytes| allocator.allocate(bytes, 8).unwrap());
    for block in [first, last, middle] {
        allocator.free(block).unwrap();
    }
    assert_eq!(allocator.allocate(48, 8), Some(0));
}

#[test]
fn an_empty_block_has_an_address_of_its_own() {
    let mut allocator = Allocator::new(0..64);
    let [empty, neighbour] = [0, 8].map(|bytes| allocator.allocate(bytes, 8).unwrap());
    assert_ne!(empty, neighbour);
    allocator.free(empty).unwrap();
    assert_eq!(allocator.used(), 8);
}

#[test]
fn double_interior_and_foreign_frees_are_refused() {
    let mut allocator = Allocator::new(64..128);
    let block = allocator.allocate(16, 8).unwrap();
    for address in [block + 8, 0, 128] {
        assert_eq!(allocator.free(address), Err(NotAllocated(address)));
    }
    assert_eq!([allocator.free(block), allocator.free(block)], [Ok(()), Err(NotAllocated(block))]);
}

#[test]
fn sizes_and_alignments_that_would_wrap_are_refused() {
    let mut allocator = Allocator::new(u64::MAX - 64..u64::MAX);
    assert_eq!([allocator.allocate(u64::MAX, 1), allocator.allocate(1, 1 << 63)], [None, None]);
}
