//! RISC-V: the templates of each instruction family, and the code around each program.

use microrig_sim::support::{Awkward, Random};
use microrig_sim::{Core, Fpu, Target};

use crate::firmware::{EXIT, Frame, OPEN, RECORD_OFFSET, WRITE};
use crate::program::{Family, Language, Place, STACK_OFFSET, Slot, names};

fn has_fpu(target: Target) -> bool {
    target.fpu != Fpu::None
}

fn is_64_bit(target: Target) -> bool {
    target.word_bytes() == 8
}

const FAMILIES: &[Family] = &[
    Family {
        name: "data processing",
        is_in: |_| true,
        place: Place::Anywhere,
        templates: &[
            "<add|sub|and|or|xor|slt|sltu> $r, <$r|$r|x0>, <$r|$r|x0>",
            "<addi|andi|ori|xori|slti|sltiu> $r, <$r|$r|x0>, <-2048..2047>",
            "<lui|auipc> $r, <0..1048575>",
            "<add x0, $r, $r|lw x0, 0(sp)|fence>",
        ],
    },
    Family {
        name: "shifts",
        is_in: |_| true,
        place: Place::Anywhere,
        templates: &["<sll|srl|sra> $r, $r, $r", "<slli|srli|srai> $r, $r, <0..31>"],
    },
    Family {
        name: "compressed",
        is_in: |_| true,
        place: Place::Anywhere,
        templates: &[
            "<c.<li|addi> $r|c.andi $l>, <<-32..-1>|<1..31>>",
            "<c.<mv|add> $r, $r|c.<sub|xor|or|and> $l, $l>",
            "<c.<slli $r|srli $l|srai $l>|c.lui $r>, <1..31>",
            "c.addi16sp sp, -64; c.addi4spn $l, sp, <4..1020*4>; c.addi16sp sp, 64",
        ],
    },
    Family { name: "multiplies", is_in: |_| true, place: Place::Anywhere, templates: &["mul<|h|hu|hsu> $r, $r, $r"] },
    Family {
        name: "divides",
        is_in: |_| true,
        place: Place::Anywhere,
        templates: &["<div|rem><|u> $r, $r, <$r|$r|$r|x0>"],
    },
    Family {
        name: "loads and stores",
        is_in: |_| true,
        place: Place::Anywhere,
        templates: &[
            "addi $A, sp, <64..124>; <lb|lbu|sb> $r, <-128..127>($A)",
            "addi $A, sp, <64..124*2>; <lh|lhu|sh> $r, <-128..126*2>($A)",
            "andi $A, $r, 124; add $A, $A, sp; <lw|sw> $r, <-64..124*4>($A)",
            "addi $a, sp, <64..120*8>; c.<lw|sw> $l, <0..124*4>($a)",
            "c.<lw|sw>sp $r, <0..252*4>(sp)",
        ],
    },
    Family {
        name: "unaligned loads and stores",
        is_in: |target| target.core == Core::Rv32imc,
        place: Place::Anywhere,
        templates: &["addi $A, sp, <64..124>; <lh|lhu|lw|sh|sw> $r, <-128..124>($A)"],
    },
    Family {
        name: "branches",
        is_in: |_| true,
        place: Place::TopLevel,
        templates: &[
            "b<eq|ne|lt|ge|ltu|geu> $r, $r, 1f; @; @; 1:",
            "c.b<eqz|nez> $l, 1f; @; j 2f; 1: @; 2:",
            "jal <$r|x1>, 1f; @; 1:",
            "lla $A, 1f; <jalr $r, <0|1>($A)|c.jr $A|c.jalr $A>; @; 1:",
        ],
    },
    Family {
        name: "loops",
        is_in: |_| true,
        place: Place::TopLevel,
        templates: &["li x15, <1..5>; 1: @; @; addi x15, x15, -1; bnez x15, 1b"],
    },
    Family {
        name: "atomics",
        is_in: |target| target.core != Core::Rv32imc,
        place: Place::Anywhere,
        templates: &[
            "addi $A, sp, <64..120*8>; amo<swap|add|and|or|xor|min|max|minu|maxu>.w<|.aqrl> $r, $r, ($A)",
            "addi $A, sp, <64..120*8>; lr.w $B, ($A); sc.w $C, $r, ($A)<|; sc.w $D, $r, ($A)>",
        ],
    },
    Family {
        name: "float arithmetic",
        is_in: has_fpu,
        place: Place::Anywhere,
        templates: &[
            "f<add|sub|mul|div>.s $S, $S, $S<|, rne|, rtz|, rdn|, rup|, rmm>",
            "f<|n>m<add|sub>.s $S, $S, $S, $S<|, rne|, rtz|, rdn|, rup|, rmm>",
            "fsqrt.s $S, $S<|, rne|, rtz|, rdn|, rup|, rmm>",
            "f<min|max>.s $S, $S, $S",
            "fsgnj<|n|x>.s $S, $S, $S",
            "f<mv|neg|abs>.s $S, $S",
            "<f<eq|lt|le>.s $r, $S|fclass.s $r>, $S",
        ],
    },
    Family {
        name: "float conversions",
        is_in: has_fpu,
        place: Place::Anywhere,
        templates: &[
            "fcvt.<w|wu>.s $r, $S<|, rne|, rtz|, rdn|, rup|, rmm>",
            "fcvt.s.<w|wu> $S, $r<|, rne|, rtz|, rdn|, rup|, rmm>",
        ],
    },
    Family {
        name: "float moves",
        is_in: has_fpu,
        place: Place::Anywhere,
        templates: &[
            "<fmv.x.w $r, $S|fmv.w.x $S, $r>",
            "addi $a, sp, <64..120*8>; <flw|fsw> $S, <-128..124*4>($a)",
            "<flw|fsw> $S, <0..252*4>(sp)",
            "<frflags $r|frrm $r|frcsr $r|fsflags $r, $r|fsrmi $r, <0..4>>",
            "andi $A, $r, 127; fscsr $r, $A",
        ],
    },
    Family {
        name: "64-bit integers",
        is_in: is_64_bit,
        place: Place::Anywhere,
        templates: &[
            "<add|sub|sll|srl|sra|mul|div|divu|rem|remu>w $r, $r, $r",
            "<addiw $r, $r, <-2048..2047>|<slli|srli|srai>w $r, $r, <0..31>|<slli|srli|srai> $r, $r, <32..63>>",
            "<c.<addw|subw> $l, $l|c.addiw $r, <-32..31>|c.<slli|srli|srai> $l, <32..63>>",
            "<addi $a, sp, <64..120*8>; <ld|sd|lwu> $l, <-128..120*8>($a)|c.<ld|sd>sp $r, <0..248*8>(sp)>",
            "addi $A, sp, <64..120*8>; amo<swap|add|and|or|xor|min|max|minu|maxu>.d $r, $r, ($A)",
            "addi $A, sp, <64..120*8>; lr.d $B, ($A); sc.d $C, $r, ($A)",
        ],
    },
    Family {
        name: "double arithmetic",
        is_in: is_64_bit,
        place: Place::Anywhere,
        templates: &[
            "f<add|sub|mul|div>.d $F, $F, $F<|, rne|, rtz|, rdn|, rup|, rmm>",
            "f<|n>m<add|sub>.d $F, $F, $F, $F<|, rne|, rtz|, rdn|, rup|, rmm>",
            "fsqrt.d $F, $F<|, rne|, rtz|, rdn|, rup|, rmm>",
            "f<min|max>.d $F, $F, $F",
            "fsgnj<|n|x>.d $F, $F, $F",
            "f<mv|neg|abs>.d $F, $F",
            "<f<eq|lt|le>.d $r, $F|fclass.d $r>, $F",
        ],
    },
    Family {
        name: "double conversions and moves",
        is_in: is_64_bit,
        place: Place::Anywhere,
        templates: &[
            "<fcvt.<w|wu|l|lu>.d $r, $F|fcvt.<l|lu>.s $r, $S><|, rne|, rtz|, rdn|, rup|, rmm>",
            "<fcvt.d.<l|lu> $F, $r|fcvt.s.<l|lu> $S, $r|fcvt.s.d $S, $F><|, rne|, rtz|, rdn|, rup|, rmm>",
            "<fcvt.d.<w|wu> $F, $r|fcvt.d.s $F, $S>",
            "<fmv.x.d $r, $F|fmv.d.x $F, $r>",
            "<addi $a, sp, <64..120*8>; <fld|fsd> $F, <-128..120*8>($a)|<fld|fsd> $F, <0..248*8>(sp)>",
        ],
    },
];

pub fn language(target: Target) -> Language {
    // Each float register keeps to one precision, because Unicorn does not box a single in a double. `differences`
    // has the test of what happens when they are mixed.
    let (singles, doubles) = match target.fpu {
        Fpu::None => (Vec::new(), Vec::new()),
        Fpu::Single => (names("f", 0..32), Vec::new()),
        _ => (names("f", (0..32).step_by(2)), names("f", (1..32).step_by(2))),
    };
    let mut slots = Vec::new();
    let mut add = |names: Vec<String>, value: fn(&mut Random) -> u64| {
        slots.extend(names.into_iter().map(|name| Slot { name, value }));
    };
    add(names("x", 1..32), if is_64_bit(target) { |random| random.integer(64) } else { |random| random.integer(32) });
    // Any rounding mode, and no exceptions yet.
    add(Vec::from_iter(has_fpu(target).then(|| "fcsr".into())), |random| {
        // The native tier does arithmetic only in the usual mode, and once a result has been inexact.
        let any_mode = (random.below(5) as u64) << 5;
        random.pick(&[any_mode, 1])
    });
    add(singles.clone(), Random::single);
    add(doubles.clone(), Random::double);
    Language {
        families: FAMILIES.iter().filter(|family| (family.is_in)(target)).collect(),
        general: names("x", [1].into_iter().chain(3..15).chain(16..32).chain([15])),
        low: names("x", 8..16),
        singles,
        doubles,
        slots,
        slot_bytes: target.word_bytes(),
    }
}

pub fn frame(target: Target, language: &Language, ram: u64) -> Frame {
    let (record, bytes, step) = (ram + RECORD_OFFSET, language.record_bytes(), target.word_bytes());
    let (load, store, word) = if is_64_bit(target) { ("ld", "sd", ".dword") } else { ("lw", "sw", ".word") };
    let each = |mnemonic: &str, names: &[String]| -> String {
        names.iter().map(|name| format!("{mnemonic} {name}, {}(sp); ", language.offset(name))).collect()
    };
    let (mut loads, mut stores, mut enable_fpu) = (String::new(), each(store, &names("x", 2..32)), "");
    if has_fpu(target) {
        let (status, singles, doubles) = (language.offset("fcsr"), &language.singles, &language.doubles);
        loads += &format!("{load} t0, {status}(sp); fscsr t0; {}{}", each("flw", singles), each("fld", doubles));
        stores += &format!("frcsr t0; {store} t0, {status}(sp); {}{}", each("fsw", singles), each("fsd", doubles));
        enable_fpu = "li t0, 0x2000; csrs mstatus, t0";
    }
    loads += &each(load, &names("x", 3..32));
    let host = ".balign 16; .option push; .option norvc; slli x0, x0, 31; ebreak; srai x0, x0, 7; .option pop";
    let stack = record + STACK_OFFSET as u64;
    // Only a 64-bit core passes the reason for its exit in memory.
    let reason = if is_64_bit(target) { "" } else { "lw a1, 0(a1)" };
    let start = format!(
        "_start: lla t0, fault; csrw mtvec, t0; {enable_fpu}
            li a0, {OPEN}; lla a1, file; {host}
            li a1, {ram}; {store} a0, 0(a1); li t0, {record}; {store} t0, {step}(a1)
            li t0, {bytes}; {store} t0, 2 * {step}(a1); tail programs
        enter: li t0, {record}; addi t1, ra, {bytes}
            1: lw t2, 0(ra); sw t2, 0(t0); addi t0, t0, 4; addi ra, ra, 4; bne ra, t1, 1b
            li sp, {stack}; {loads} ret
        leave: {stores} li a0, {WRITE}; li a1, {ram}; {host}; ret
        .balign 4; fault: lla a1, failure; j 1f
        finish: lla a1, success; 1: {reason}; li a0, {EXIT}; {host}
        .balign 8; failure: {word} 0x20023, 1; success: {word} 0x20026, 0
        file: {word} name, 5, 7; name: .asciz \"records\"; .balign 4"
    );
    let link = names("x", [1]);
    Frame { start, call: "call", before: each(load, &link), after: each(store, &link) }
}
