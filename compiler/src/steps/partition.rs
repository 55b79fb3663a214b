//! For the least RAM: cuts a model into chains and single steps, so that the most bytes live in any is least.

use super::{Model, Step};
use crate::graph::TensorId;
use crate::lower::{Allowance, Chain, Layers, Link};

/// The most steps in a chain. A longer one's ledges save little more.
const MAX_LINKS: usize = 8;
/// Roughly the stack that a chain takes beyond its kernels', on each core.
const CHAIN_STACK: usize = 128;

/// One way to run the steps from `first` up to some step.
#[derive(Clone, Copy)]
struct Piece {
    first: usize,
    footprint: usize,
    is_chain: bool,
    /// The input that a chain writes over.
    overwritten: Option<TensorId>,
}

/// The steps with the lowest peak. Of those, it gives the ones that do the least work in chains, which are slower.
pub(super) fn for_least_ram<'a>(model: &Model<'a, '_>, fuses: bool) -> Vec<Step<'a>> {
    let Model { graph, tuning, layers, .. } = model;
    let mut lean: Vec<_> = (0..layers.len()).map(|index| model.alone(index, Allowance::Lean)).collect();
    let link = |own: &Layers| Link::of(graph, *own, tuning, tuning.setting(graph, own.node, Allowance::Lean));
    let links: Vec<_> = layers.iter().map(link).collect();
    let chain = |first: usize, last: usize, overwritten| {
        Chain::new(graph, links[first..=last].iter().map(Option::as_ref).collect::<Option<_>>()?, overwritten)
    };

    let longest = if fuses { MAX_LINKS } else { 1 };
    let ending_at = |last: usize| {
        let footprint = model.footprint(last, &lean[last]);
        let mut pieces = vec![Piece { first: last, footprint, is_chain: false, overwritten: None }];
        for first in (0..=last).rev().take(longest).filter(|first| model.lifetimes.are_private(*first..=last)) {
            let is_input = |id: &TensorId| layers[first..last].iter().all(|own| own.output() != *id);
            let sources = links[first..=last].iter().flatten().flat_map(Link::sources).filter(is_input);
            let operands = || layers[first..=last].iter().flat_map(|own| own.nodes()).flat_map(|node| &node.inputs);
            let spent =
                sources.filter(|id| model.lifetimes.can_overwrite(last, *id, operands().filter(|own| *own != id)));
            for overwritten in spent.map(Some).chain((first < last).then_some(None)) {
                let Some(chain) = chain(first, last, overwritten) else { continue };
                let held = model.lifetimes.held(first..=last, overwritten.is_some());
                let footprint = held + chain.scratch_bytes() + CHAIN_STACK * tuning.cores;
                pieces.push(Piece { first, footprint, is_chain: true, overwritten });
            }
        }
        pieces
    };
    let pieces: Vec<_> = (0..layers.len()).map(ending_at).collect();

    let (peak, _) = cheapest(&pieces, |so_far, piece, _| Some(so_far.max(piece.footprint as u64)));
    let (_, chosen) = cheapest(&pieces, |so_far, piece, last| {
        let chained = if piece.is_chain { &layers[piece.first..=last] } else { &[] };
        (piece.footprint as u64 <= peak).then(|| so_far + chained.iter().map(|own| graph.work(own.node)).sum::<u64>())
    });
    // The pieces come from the last to the first, so each takes the end of what is left.
    let mut steps = Vec::new();
    for Piece { first, is_chain, overwritten, .. } in chosen {
        let last = lean.len() - 1;
        let mut own = lean.split_off(first);
        steps.push(if is_chain {
            let chain = chain(first, last, overwritten).expect("the piece was made from this chain");
            Step { nodes: own.into_iter().flat_map(|step| step.nodes).collect(), lowered: chain.lower() }
        } else {
            model.richest(last, own.remove(0), &[Allowance::Generous, Allowance::Usual], peak as usize)
        });
    }
    steps.reverse();
    steps
}

/// The least cost of pieces that cover every step, and those pieces from the last to the first. `pieces` has those
/// that end at each step, and `extend` gives the cost with one more, if it is allowed.
fn cheapest(pieces: &[Vec<Piece>], extend: impl Fn(u64, &Piece, usize) -> Option<u64>) -> (u64, Vec<Piece>) {
    let mut best: Vec<Option<(u64, Piece)>> = Vec::new();
    for (last, own) in pieces.iter().enumerate() {
        let cost_before = |first: usize| if first == 0 { Some(0) } else { best[first - 1].map(|(cost, _)| cost) };
        let costs = own.iter().filter_map(|piece| Some((extend(cost_before(piece.first)?, piece, last)?, *piece)));
        best.push(costs.min_by_key(|(cost, piece)| (*cost, piece.footprint)));
    }
    let before = |end: usize| best[end.checked_sub(1)?];
    let chosen = std::iter::successors(before(best.len()), |(_, piece)| before(piece.first));
    (before(best.len()).map_or(0, |(cost, _)| cost), chosen.map(|(_, piece)| piece).collect())
}
