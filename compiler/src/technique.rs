//! The tuned paths, fusions and divisions among cores that generated code may use. docs/performance.md,
//! docs/helium.md and docs/spreading.md describe them.

macro_rules! techniques {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// A way in which a step is made cheaper than its operator's plain loops.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Technique {
            $($(#[$doc])* $variant,)*
        }

        impl Technique {
            /// Every technique.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in a campaign's coverage. A tile's function in C is `mr_` and this.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

techniques! {
    /// Three pixels by two filters, with `SMLAD`.
    TileDsp3x2 "tile_dsp_3x2",
    /// The same, unrolled further.
    TileDsp3x2Deep "tile_dsp_3x2_deep",
    /// One pixel by four filters, with `SMLAD`.
    TileDsp1x4 "tile_dsp_1x4",
    /// The same, unrolled further.
    TileDsp1x4Deep "tile_dsp_1x4_deep",
    /// One pixel by four filters, for a Cortex-M0.
    TileArmv6m1x4 "tile_armv6m_1x4",
    /// Three pixels by two filters, for a Cortex-M3.
    TileInt3x2 "tile_int8_3x2",
    /// Three pixels by four filters, for RISC-V.
    TileInt3x4 "tile_int8_3x4",
    /// One pixel by eight filters, for either.
    TileInt1x8 "tile_int8_1x8",
    /// One pixel by four filters, for either.
    TileInt1x4 "tile_int8_1x4",
    /// Four pixels by four filters of floats.
    TileFloat4x4 "tile_float_4x4",
    /// One pixel by eight filters of floats.
    TileFloat1x8 "tile_float_1x8",
    /// One pixel by four filters of floats.
    TileFloat1x4 "tile_float_1x4",
    /// A dense layer's weights were packed by a pass.
    PackedDense "packed_dense",
    /// Windows are read where they lie in the input.
    DirectPatches "direct_patches",
    /// Windows are copied to patches, with any padding filled in.
    GatheredPatches "gathered_patches",
    /// The last tile goes back over pixels of the one before.
    OverlappedTile "overlapped_tile",
    /// The filters are taken in several batches.
    FilterBatches "filter_batches",
    /// Filters whose result is the same for any input are not computed.
    DeadFilters "dead_filters",
    /// Elements of a window that no filter weighs are not multiplied.
    DeadChannels "dead_channels",
    /// A depthwise convolution of four channels at a time, with `SMLAD`.
    DepthwiseDsp "depthwise_dsp",
    /// A depthwise convolution that keeps one channel's weights in registers.
    DepthwiseScalar "depthwise_scalar",
    /// A depthwise convolution reads a padded copy of the rows under its window.
    DepthwiseBand "depthwise_band",
    /// That copy is made in several strips.
    DepthwiseStrips "depthwise_strips",
    /// Sums are rescaled by an estimate, and exactly only near a tie.
    EstimatedRescale "estimated_rescale",
    /// Sums whose range leaves no room for an estimate are all rescaled exactly.
    ExactRescale "exact_rescale",
    /// An add or a subtraction is estimated, and exact only near a tie.
    EstimatedAdd "estimated_add",
    /// A pad became part of the window that follows it.
    FusedPadding "fused_padding",
    /// A ReLU or other clamp became the bounds of the layer before it.
    FusedActivation "fused_activation",
    /// An add or a subtraction is made by the layer that gives one of its operands.
    FusedResidual "fused_residual",
    /// Each core makes a part of a step's output.
    SpreadOutputs "spread_outputs",
    /// Those parts are cut along several axes.
    SpreadGrid "spread_grid",
    /// Each core takes some of a convolution's tiles of pixels.
    SpreadTiles "spread_tiles",
    /// Each core takes some of its filters.
    SpreadFilters "spread_filters",
    /// Each core takes some channels of a depthwise convolution.
    SpreadChannels "spread_channels",
    /// A step that is too small to spread is left to core 0.
    LeftToOneCore "left_to_one_core",
    /// Each core runs a tile along a part of the depth, and the sums are all-reduced.
    SplitTile "split_tile",
    /// The same for a dense layer that has no tile.
    SplitDense "split_dense",
    /// The largest element and the sum of a softmax's row are all-reduced.
    SplitSoftmax "split_softmax",
    /// So is the sum of squares that a row is normalized by.
    SplitNormalize "split_normalize",
    /// So is each channel of a pool over a whole image.
    SplitPool "split_pool",
    /// So is a sum, mean, maximum or minimum over some axes.
    SplitReduce "split_reduce",
    /// So is the pair of an extreme element and its index.
    SplitArgMax "split_arg_max",
    /// Several groups of cores all-reduce at once, each for another row.
    SeveralTeams "several_teams",
    /// An all-reduce is in a loop over rows.
    TeamRounds "team_rounds",
    /// Three pixels by two filters of `int8`, with Helium.
    TileHeliumInt8By3x2 "tile_helium_int8_3x2",
    /// One pixel by four such filters.
    TileHeliumInt8By1x4 "tile_helium_int8_1x4",
    /// Three pixels by two filters of `int16`, with Helium.
    TileHeliumInt16By3x2 "tile_helium_int16_3x2",
    /// One pixel by four such filters.
    TileHeliumInt16By1x4 "tile_helium_int16_1x4",
    /// Three pixels by eight filters of floats, with Helium.
    TileHeliumFloat3x8 "tile_helium_float_3x8",
    /// One pixel by eight such filters.
    TileHeliumFloat1x8 "tile_helium_float_1x8",
    /// A vector of results is scattered among those of filters that are not computed.
    ScatteredResults "scattered_results",
    /// A depthwise convolution of `int8`, with Helium.
    DepthwiseHeliumInt8 "depthwise_helium_int8",
    /// The same of `int16`.
    DepthwiseHeliumInt16 "depthwise_helium_int16",
    /// The same of floats.
    DepthwiseHeliumFloat "depthwise_helium_float",
    /// An add or a subtraction of `int8`, with Helium.
    AddHeliumInt8 "add_helium_int8",
    /// The same of `int16`.
    AddHeliumInt16 "add_helium_int16",
    /// The same of floats.
    AddHeliumFloat "add_helium_float",
    /// A max pool of `int8`, with Helium.
    MaxPoolHeliumInt8 "max_pool_helium_int8",
    /// The same of `int16`.
    MaxPoolHeliumInt16 "max_pool_helium_int16",
    /// The same of floats.
    MaxPoolHeliumFloat "max_pool_helium_float",
    /// An average pool of `int8`, with Helium.
    AveragePoolHeliumInt8 "average_pool_helium_int8",
    /// The same of `int16`.
    AveragePoolHeliumInt16 "average_pool_helium_int16",
    /// The same of floats.
    AveragePoolHeliumFloat "average_pool_helium_float",
    /// A slice, a concatenation, a pad or a state's update moves runs of elements by words.
    CopiedRuns "copied_runs",
    /// Three pixels by two filters, whose weights share each `int16` so that only one is unpacked.
    TileDsp3x2Stacked "tile_dsp_3x2_stacked",
    /// The same, unrolled further.
    TileDsp3x2StackedDeep "tile_dsp_3x2_stacked_deep",
    /// One pixel by four such filters.
    TileDsp1x4Stacked "tile_dsp_1x4_stacked",
    /// The same, unrolled further.
    TileDsp1x4StackedDeep "tile_dsp_1x4_stacked_deep",
    /// Windows are widened straight from the input, with no copy between.
    WidenedWindows "widened_windows",
    /// Sums are rescaled exactly, by two multiplies that round.
    RoundingMultiplies "rounding_multiplies",
    /// A depthwise convolution slides along each channel's lines, and loads each element once for a line.
    DepthwiseSliding "depthwise_sliding",
    /// Inputs that an earlier layer leaves constant are folded into the bias.
    ConstantChannels "constant_channels",
    /// Weights that are read many times from slow flash are copied to RAM that is free anyway.
    StagedWeights "staged_weights",
    /// A grouped convolution runs a tile on each group.
    GroupedTiles "grouped_tiles",
    /// A pool or a reduction takes four channels in each word.
    PooledByFours "pooled_by_fours",
    /// A pointwise convolution may write over its input.
    PointwiseInPlace "pointwise_in_place",
    /// Three pixels of `int16` by two filters, in general registers.
    TileInt16By3x2 "tile_int16_3x2",
    /// One such pixel by four filters.
    TileInt16By1x4 "tile_int16_1x4",
    /// Patches of `int16` are put in the pairs that a tile with `SMLAD` takes.
    PairedPatches "paired_patches",
    /// Several layers are run row by row, and only a few rows of the results between them are kept.
    ChainedRows "chained_rows",
    /// A step holds back its last rows, so that it may write over its input.
    DelayedRows "delayed_rows",
}
