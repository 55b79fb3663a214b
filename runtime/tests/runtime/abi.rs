//! The calling conventions, against what the compilers generate.

use microrig_runtime::{Abi, Arg};
use microrig_sim::FaultKind;
use microrig_sim::support::Random;

use crate::support::*;
use crate::toolchain::Build;

/// Signatures, a letter for each argument: `int32_t`, `int64_t` (l), `float`, `double` and pointer.
fn signatures() -> Vec<String> {
    let chosen = [
        "lil",                   // a pair skips an odd register, and nothing fills the gap
        "iili",                  // a pair does not fit Arm's last register
        "iiiiiili",              // a pair is split between RISC-V's last register and the stack
        "iiiiiiiilipl",          // pairs on the stack are aligned
        "fdf",                   // a float fills the gap before a double
        "fdddddddfff",           // ... also when it is the last register left
        "fffffffffffffffdf",     // ... but not once a double has gone to the stack
        "ffffffffffiiiiiiifdfd", // RISC-V's floats overflow to general registers, then to the stack
    ];
    let mut random = Random::new(7);
    let mut seeded = || (0..1 + random.below(28)).map(|_| ['i', 'l', 'f', 'd', 'p'][random.below(5)]).collect();
    chosen.map(String::from).into_iter().chain((0..16).map(|_| seeded())).collect()
}

/// Functions that store the bits of each argument, after a first one that says where.
fn recorders(signatures: &[String]) -> String {
    let mut text = String::from(
        "#include <stdint.h>
        static int64_t f(float x) { return (union { float x; uint32_t bits; }){x}.bits; }
        static int64_t d(double x) { return (union { double x; int64_t bits; }){x}.bits; }
        static int64_t p(void *x) { return (uintptr_t)x; }
        static int64_t i(int32_t x) { return x; }
        static int64_t l(int64_t x) { return x; }
        int32_t give_i(int32_t x) { return -x; }
        int64_t give_l(int64_t x) { return -x; }
        float give_f(float x) { return x * 3; }
        double give_d(double x) { return x * 3; }\n",
    );
    for (number, signature) in signatures.iter().enumerate() {
        let (mut parameters, mut body) = (String::new(), String::new());
        for (index, letter) in signature.chars().enumerate() {
            let name = ["int32_t", "int64_t", "float", "double", "void *"]["ilfdp".find(letter).unwrap()];
            parameters += &format!(", {name} a{index}");
            body += &format!("out[{index}] = {letter}(a{index}); ");
        }
        text += &format!("void record{number}(int64_t *out{parameters}) {{ {body}}}\n");
    }
    text
}

/// A value that no other argument has, and the bits that a recorder stores for it.
fn argument((index, letter): (usize, char)) -> (Arg, i64) {
    let (word, real) = (-1000 - index as i32, index as f64 + 0.1);
    let long = i64::from(word) * 0x1_2345_6789;
    match letter {
        'i' => (Arg::I32(word), word.into()),
        'l' => (Arg::I64(long), long),
        'f' => (Arg::F32(real as f32), (real as f32).to_bits().into()),
        'd' => (Arg::F64(real), real.to_bits() as i64),
        _ => (Arg::Pointer((word as u32).into()), (word as u32).into()),
    }
}

fn longs(tensor: &microrig_runtime::Tensor) -> Vec<i64> {
    tensor.read().unwrap().bytes().as_chunks().0.iter().map(|bytes| i64::from_le_bytes(*bytes)).collect()
}

#[test]
fn c_arguments_and_results_reach_their_places_on_every_board() {
    let signatures = signatures();
    for build in Build::both(&GENERIC_BOARDS) {
        let mut linker = build.linker();
        linker.add("recorders.o", build.with("-O1 -g0").snippet(&recorders(&signatures))).unwrap();
        let rig = Rig::with(&build, &build.finish(linker), |builder| builder);
        for (number, signature) in signatures.iter().enumerate() {
            let out = zeros(&rig.session, "out", &format!("int64[{}]", signature.len()));
            let (arguments, expected): (Vec<_>, Vec<_>) = signature.chars().enumerate().map(argument).unzip();
            rig.call(&format!("record{number}"), &[vec![Arg::output(&out)], arguments].concat());
            assert_eq!(longs(&out), expected, "{signature}, {build}");
        }
        assert_eq!(rig.call("give_i", &[Arg::I32(7)]).as_i32, -7, "{build}");
        assert_eq!(rig.call("give_l", &[Arg::I64(0x12_3456_789a)]).as_i64, -0x12_3456_789a, "{build}");
        assert_eq!(rig.call("give_f", &[Arg::F32(0.1)]).as_f32, 0.1 * 3.0, "{build}");
        assert_eq!(rig.call("give_d", &[Arg::F64(0.1)]).as_f64, 0.1 * 3.0, "{build}");
    }
}

#[test]
fn a_packed_call_passes_dltensors_in_the_boards_layout() {
    for board in VARIED_BOARDS {
        let rig = Rig::new(&Build::gcc(board), "packed.c");
        for (tensor_type, code, bits, shape) in
            [("int8[2,3,5]", 0, 8, &[2, 3, 5][..]), ("uint16[7]", 1, 16, &[7]), ("float64[]", 2, 64, &[])]
        {
            let tensor = zeros(&rig.session, "x", tensor_type);
            let out = zeros(&rig.session, "out", &format!("int64[{}]", 10 + shape.len()));
            rig.attempt(Abi::Packed, "describe", &[Arg::input(&tensor), Arg::output(&out)]).unwrap();
            let fields = [7, 1, 0, code, bits, 1, 0, 0, tensor.address() as i64, shape.len() as i64];
            assert_eq!(longs(&out), [&fields, shape].concat(), "{tensor_type} on {board}");
        }
    }
}

#[test]
fn a_packed_call_passes_and_returns_int64_and_double_scalars() {
    for board in VARIED_BOARDS {
        let rig = Rig::new(&Build::gcc(board), "packed.c");
        let out = zeros(&rig.session, "out", "int64[6,2]");
        let scalars =
            [Arg::I32(-5), Arg::I64(i64::MIN + 1), Arg::F32(0.5), Arg::F64(0.1), Arg::Pointer(0), Arg::Pointer(64)];
        rig.attempt(Abi::Packed, "scalars", &[&[Arg::output(&out)], &scalars[..]].concat()).unwrap();
        let bits = |value: f64| value.to_bits() as i64;
        assert_eq!(longs(&out), [0, -5, 0, i64::MIN + 1, 2, bits(0.5), 2, bits(0.1), 4, 0, 3, 64], "{board}");
        assert_eq!(rig.attempt(Abi::Packed, "echo", &[Arg::I64(-1 << 40)]).unwrap().as_i64, -1 << 40);
        assert_eq!(rig.attempt(Abi::Packed, "echo", &[Arg::F64(0.1)]).unwrap().as_f64, 0.1);
    }
}

#[test]
fn structures_of_pointers_are_passed_and_a_nonzero_status_is_a_fault() {
    for board in VARIED_BOARDS {
        let rig = Rig::new(&Build::gcc(board), "packed.c");
        let [large, small, out] = [9, 2, 0].map(|value| bytes(&rig.session, "t", &[value]));
        let subtract = |a, b| {
            let inputs = Arg::Structure(vec![Arg::input(a), Arg::input(b)]);
            rig.attempt(Abi::CWithStatus, "subtract", &[inputs, Arg::Structure(vec![Arg::output(&out)])])
        };
        subtract(&large, &small).unwrap();
        assert_eq!(values(&out), [7.0], "{board}");
        assert_eq!(fault_of(subtract(&small, &large)).kind, FaultKind::KernelError);
    }
}
