//! The paths that are exact only within some limit, on each side of that limit.

use microrig_compiler::graph::{Activation, Element, Graph, GraphBuilder, Op, PoolKind, Rounding, Window};
use microrig_compiler::{Options, Technique, generate};
use microrig_runtime::{Array, DType, TensorType};

use super::chains::Stack;
use super::{array, inputs_of, passes, scaled, uses};
use crate::support::board;

const DENSE: Op = Op::Dense { keep_dims: false, activation: Activation::NONE };

/// A dense layer on this input, whose sums are multiplied by `factor`.
fn dense(input: &Array, weights: Array, factor: f32) -> Graph {
    let mut graph = GraphBuilder::new("model");
    let x = graph.input("x", input.tensor_type().clone(), scaled(1.0, 0)).unwrap();
    let weights = graph.constant("w", weights, scaled(factor, 0)).unwrap();
    let y = graph.node("y", DENSE, &[x, weights], Element::quantized(input.dtype(), 1.0, 0)).unwrap();
    graph.finish(&[y]).unwrap()
}

#[test]
fn filters_are_stacked_only_if_each_pair_fits_in_16_bits_and_its_sum_in_24() {
    let board = board("cortex-m4");
    let cases = [(16, [127, 127], true), (16, [-128, 127], true), (16, [1, -128], true), (16, [-1, -128], false)];
    // 128 * 127 * 516 is just below 2^23.
    for (depth, pair, fits) in cases.into_iter().chain([(516, [3, -127], true), (520, [3, -127], false)]) {
        for (rows, stacked) in [(1, "tile_dsp_1x4_stacked"), (3, "tile_dsp_3x2_stacked")] {
            let input = array(DType::Int8, &[rows, depth], |_| -128);
            let weights = array(DType::Int8, &[8, depth], |at| pair[at as usize / depth % 2]);
            let graph = dense(&input, weights, 1.0 / (200 * depth) as f32);
            let used = generate(&graph, &board, &Options::default()).unwrap().techniques;
            let is_stacked = used.iter().any(|each| each.name().starts_with(stacked));
            // Three long patches have no room.
            assert_eq!(is_stacked, fits && (rows == 1 || depth == 16), "{rows} rows of {depth}, {pair:?}: {used:?}");
            passes(&graph, &board, &[input]);
        }
    }
}

#[test]
fn rounding_multiplies_take_each_tie_away_from_zero_up_to_the_last_shift_at_which_they_can() {
    let board = board("cortex-m4");
    for (dtype, last_shift) in [(DType::Int8, 12), (DType::Int16, 8)] {
        for shift in [last_shift, last_shift + 1] {
            // The biases lie on a tie near each end of the range, and the sums step across it.
            let top = (1 << (8 * dtype.bytes() - 1)) - 1;
            let ties = [-top, -1, 0, top - 1].map(|whole: i32| (2 * whole + 1) << shift);
            let input = array(dtype, &[9, 1], |at| at - 4);
            let mut graph = GraphBuilder::new("model");
            let x = graph.input("x", input.tensor_type().clone(), scaled(1.0, 0)).unwrap();
            let weights = array(DType::Int8, &[4, 1], |_| 1);
            let weights = graph.constant("w", weights, scaled(0.5f32.powi(shift + 1), 0)).unwrap();
            let bias = graph.constant("b", array(DType::Int32, &[4], |at| ties[at as usize]), None).unwrap();
            let y = graph.node("y", DENSE, &[x, weights, bias], Element::quantized(dtype, 1.0, 0)).unwrap();
            let graph = graph.finish(&[y]).unwrap();
            assert_eq!(uses(&graph, &board, Technique::RoundingMultiplies), shift == last_shift, "{dtype} {shift}");
            passes(&graph, &board, &[input]);
        }
    }
}

#[test]
fn int16_takes_a_tile_only_if_neither_its_sums_nor_its_results_can_pass_32_bits() {
    let cases = [(64, 1e-3, true), (64, 0.3, true), (520, 1e-4, false), (64, 20.0, false)];
    for (depth, factor, fits) in cases {
        let input = array(DType::Int16, &[3, depth], |at| [-32768, 32767, at - 150][at as usize / depth]);
        let graph = dense(&input, array(DType::Int8, &[4, depth], |at| 127 - at / depth as i32), factor);
        for (name, technique) in [
            ("cortex-m4", Technique::PairedPatches),
            ("cortex-m3", Technique::TileInt16By3x2),
            ("cortex-m0", Technique::TileInt16By1x4),
        ] {
            for graph in Rounding::ALL.map(|rounding| graph.clone().with_rounding(rounding)) {
                assert_eq!(uses(&graph, &board(name), technique), fits, "{name} {depth} {factor}");
                passes(&graph, &board(name), std::slice::from_ref(&input));
            }
        }
    }
}

#[test]
fn a_pool_adds_channels_in_fours_only_if_their_sums_fit_in_16_bits() {
    let board = board("cortex-m4");
    for (width, fits) in [(16, true), (17, false)] {
        let input = array(DType::Int8, &[1, 16, width, 4], |at| [-128, 127, -128, 5][at as usize % 4]);
        let mut graph = GraphBuilder::new("model");
        let x = graph.input("x", input.tensor_type().clone(), scaled(1.0, 0)).unwrap();
        let window = Window::valid([1; 2], [1; 2]);
        let pool = Op::Pool { kind: PoolKind::Average, size: [16, width], window, activation: Activation::NONE };
        let y = graph.node("y", pool, &[x], scaled(1.0, 0)).unwrap();
        let graph = graph.finish(&[y]).unwrap();
        assert_eq!(uses(&graph, &board, Technique::PooledByFours), fits);
        passes(&graph, &board, &[input]);
    }
}

/// A pointwise layer whose odd filters give this constant, a padded depthwise layer, and another pointwise one.
fn pruned(constant: i32) -> Graph {
    let mut graph = GraphBuilder::new("model");
    let x = graph.input("x", TensorType::new(DType::Int8, &[1, 6, 6, 8]), scaled(1.0, 0)).unwrap();
    let mut layer = |input, shape: [usize; 4], is_pruned: bool| {
        let weight = |at: i32| if is_pruned && at / 8 % 2 == 1 { 0 } else { at * 37 % 201 - 100 };
        let weights = graph.constant("w", array(DType::Int8, &shape, weight), scaled(1.0 / 256.0, 0)).unwrap();
        let bias = graph.constant("b", array(DType::Int32, &[8], |_| 256 * constant), None).unwrap();
        let window = Window::same([1; 2], [1; 2], [6; 2], [shape[1], shape[2]]);
        let op = Op::Conv { window, groups: 8 / shape[3], activation: Activation::NONE };
        graph.node("y", op, &[input, weights, bias], scaled(1.0, 0)).unwrap()
    };
    let first = layer(x, [8, 1, 1, 8], true);
    let second = layer(first, [8, 3, 3, 1], false);
    let third = layer(second, [8, 1, 1, 8], false);
    graph.finish(&[third]).unwrap()
}

#[test]
fn a_constant_channel_is_followed_through_a_padded_layer_only_if_the_padding_has_its_value() {
    for board in ["cortex-m4", "rv32imc"].map(board) {
        let [zero, other] = [0, 9].map(pruned);
        assert!(uses(&zero, &board, Technique::ConstantChannels) && !uses(&other, &board, Technique::ConstantChannels));
        let [followed, computed] =
            [zero, other].map(|graph| passes(&graph, &board, &inputs_of(&graph)).instructions.unwrap());
        assert!(followed < computed, "{followed} against {computed}");
    }
}

#[test]
fn weights_are_staged_from_slow_flash_in_ram_that_a_larger_layer_needs_anyway() {
    let graph = Stack::new(DType::Int8, [24, 24, 8]).conv(8, 3, 2).conv(8, 3, 1).finish();
    let [slow, ideal] =
        ["stm32l4r5zi", "cortex-m4"].map(|name| generate(&graph, &board(name), &Options::default()).unwrap());
    let staged = slow.manifest.buffers.iter().filter(|buffer| buffer.name.ends_with("(staged_weights)"));
    assert_eq!(Vec::from_iter(staged.map(|buffer| &buffer.name)), ["layer 2 (staged_weights)"]);
    assert!(!ideal.techniques.contains(&Technique::StagedWeights));
    assert_eq!(slow.manifest.arena_bytes, ideal.manifest.arena_bytes);
    passes(&graph, &board("stm32l4r5zi"), &inputs_of(&graph));
}

#[test]
fn a_pointwise_layer_writes_over_its_input_even_if_its_last_tile_goes_back() {
    let (graph, board) = (Stack::new(DType::Int8, [5, 5, 16]).conv(16, 1, 1).finish(), board("cortex-m4"));
    assert!(uses(&graph, &board, Technique::OverlappedTile));
    assert!(passes(&graph, &board, &inputs_of(&graph)).memory.arena_bytes < 2 * 5 * 5 * 16);
}

#[test]
fn a_5x5_window_slides_only_if_the_flash_can_spare_its_code() {
    for (taps, name, slides) in [(3, "microbit", true), (5, "microbit", false), (5, "rp2040", true)] {
        let graph = Stack::new(DType::Int8, [12, 12, 8]).filtered([8, taps, taps, 1], 1).finish();
        assert_eq!(uses(&graph, &board(name), Technique::DepthwiseSliding), slides, "{taps} on {name}");
        passes(&graph, &board(name), &inputs_of(&graph));
    }
}

#[test]
fn many_groups_that_helium_has_no_kernel_for_are_about_as_fast_as_without_helium() {
    for (channels, filters) in [(32, [32, 3, 3, 4]), (8, [16, 3, 3, 1])] {
        let graph = Stack::new(DType::Int8, [12, 12, channels]).filtered(filters, 1).finish();
        let [with, without] = ["cortex-m55", "cortex-m7"]
            .map(|name| passes(&graph, &board(name), &inputs_of(&graph)).instructions.unwrap());
        assert!(with < without * 5 / 4, "{filters:?}: {with} against {without}");
    }
}
