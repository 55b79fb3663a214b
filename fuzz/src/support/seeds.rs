//! The files that cases start from. seeds/make.sh makes them.

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_bytes!(concat!("../../seeds/", $name)))),*] };
}

type Files = &'static [(&'static str, &'static [u8])];

/// Builds of seeds/kernels.c.
pub const CODE: Files =
    embedded!("thumb.o", "thumb2.o", "rv32imc.o", "rv32imafc.o", "rv64imafdc.o", "thumb2.elf", "rv32imc.elf");

/// Builds of seeds/cores.c.
pub const CORES: Files = embedded!("cores-m0plus.o", "cores-rv32imc.o", "cores-m33.o", "cores-rv32imafc.o");

/// Builds of seeds/stages.c.
pub const STAGES: Files = embedded!("stages-thumb.o", "stages-rv32imc.o");

/// Its stages are the module below, in the same folder.
pub const PIPELINE: &[u8] = include_bytes!("../../seeds/pipeline.toml");
pub const MANIFEST: &[u8] = include_bytes!("../../seeds/module/manifest.json");
pub const MODULE_OBJECT: &[u8] = include_bytes!("../../seeds/module/net.o");

/// A board file with peripherals, and an SVD file that describes some of them.
pub const BOARD: &[u8] = include_bytes!("../../seeds/firmware/board.toml");
pub const SVD: &[u8] = include_bytes!("../../seeds/firmware/part.svd");

/// Each holds 0 to 5, in two rows.
pub const TENSORS: Files = embedded!(
    "data/counting-big-fortran.npy",
    "data/counting-uint64.npy",
    "data/counting-deflated.npz",
    "data/counting-stored.npz",
    "data/counting.pb",
);

pub const IMAGES: Files = embedded!(
    "data/alpha.png",
    "data/bits.png",
    "data/palette.png",
    "data/turned-6.png",
    "data/baseline.jpg",
    "data/cmyk.jpg",
    "data/grey.jpg",
    "data/progressive.jpg",
);

pub const MODELS: Files = embedded!(
    "models/add-int8.tflite",
    "models/average-pool-int8.tflite",
    "models/bias-omitted-int8.tflite",
    "models/broadcast-int8.tflite",
    "models/concat-int8.tflite",
    "models/constant-operands-float32.tflite",
    "models/conv-dilated-int8.tflite",
    "models/conv-grouped-float32.tflite",
    "models/dense-rank3-int8.tflite",
    "models/depthwise-multiplier-dilated-int8.tflite",
    "models/dequantize-int8.tflite",
    "models/dynamic-batch-int8.tflite",
    "models/max-pool-float32.tflite",
    "models/mean-other-axes-int8.tflite",
    "models/mul-int8.tflite",
    "models/pad-int8.tflite",
    "models/quantize-float32.tflite",
    "models/relu-int8.tflite",
    "models/requantize-int8.tflite",
    "models/reshapes-int8.tflite",
    "models/softmax-beta-float32.tflite",
    "models/softmax-beta-int8.tflite",
    "models/transpose-int8.tflite",
    "models/arg-max-int8.tflite",
    "models/blocks-int8.tflite",
    "models/classifier-int16.tflite",
    "models/classifier-uint8.tflite",
    "models/curves-int8.tflite",
    "models/logic-float32.tflite",
    "models/lstm-int8.tflite",
    "models/matrices-int8.tflite",
    "models/moves-int8.tflite",
    "models/resize-int8.tflite",
    "models/rows-int8.tflite",
    "models/splits-int8.tflite",
    "models/streaming-conv-int8.tflite",
    "models/svdf-int8.tflite",
    "models/transposed-conv-int8.tflite",
    "models/arithmetic-float32.onnx",
    "models/attention-qdq-int8.onnx",
    "models/branches-qdq-uint8.onnx",
    "models/branches-qoperator-uint8.onnx",
    "models/decoder-qdq-int8.onnx",
    "models/integer-edges-float32.onnx",
    "models/logic-float32.onnx",
    "models/moves-float32.onnx",
    "models/old-attributes-float32.onnx",
    "models/products-float32.onnx",
    "models/recurrent-float32.onnx",
    "models/rows-float32.onnx",
    "models/shape-arithmetic-float32.onnx",
    "models/windows-float32.onnx",
);
