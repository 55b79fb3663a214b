//! Memory plans and pools from the command line.

use serde_json::{Value, json};

use crate::support::Desk;

fn edited(desk: &Desk, change: impl FnOnce(&mut Value)) {
    let mut plan: Value = serde_json::from_slice(&desk.read("plan.json")).unwrap();
    change(&mut plan);
    desk.write("edited.json", plan.to_string());
}

#[test]
fn an_emitted_plan_gives_the_same_module_and_an_edited_one_is_used() {
    let desk = Desk::new();
    desk.microrig("build example:digits -o first --emit-plan plan.json").exits(0).says("which is its lower bound");
    desk.microrig("build example:digits -o second --plan plan.json").exits(0);
    assert_eq!(desk.text("first/manifest.json"), desk.text("second/manifest.json"));

    edited(&desk, |plan| {
        plan["pools"]["camera"] = json!(80);
        (plan["blocks"][0]["pool"], plan["blocks"][0]["offset"]) = (json!("camera"), json!(16));
    });
    let run = desk.microrig("check example:digits --plan edited.json --json -").exits(0).says("80 above").run();
    assert_eq!(
        (&run["memory"]["pools"][0]["name"], &run["memory"]["pools"][0]["bytes"]),
        (&json!("camera"), &json!(80))
    );
}

#[test]
fn a_plan_with_an_overlap_is_refused_with_both_buffers_and_the_step_and_nothing_is_written() {
    let desk = Desk::new();
    desk.microrig("check example:digits --emit-plan plan.json").exits(0);
    edited(&desk, |plan| {
        for block in 0..2 {
            plan["blocks"][block]["offset"] = json!(0);
        }
    });
    desk.microrig("build example:digits -o net --plan edited.json --emit-plan again.json")
        .exits(2)
        .says("edited.json: the memory plan is refused: `")
        .says("` and `conv1/output` are both live in step 0 (layer `conv1/output`)");
    assert!(!desk.path("net").exists() && !desk.path("again.json").exists());
}

#[test]
fn a_module_with_pools_is_saved_and_checked_and_its_c_runs_on_the_host() {
    let desk = Desk::new().with("residual-int8", "data");
    let bound = desk.microrig("run data.tflite --json -").exits(0).run()["memory"]["arena_bytes"].as_u64().unwrap();
    let flags = format!("--board mps2-an386 --pool psram={} --keep-inputs", bound / 2);
    let memory =
        &desk.microrig(&format!("build data.tflite --name net -o net {flags} --json -")).exits(0).run()["memory"];
    assert!(memory["arena_bytes"] != 0 && memory["pools"][0]["bytes"] != 0, "{memory}");
    desk.microrig("check data.tflite --module net").exits(0).says("in region `psram`");
    desk.microrig("run net --board stm32l4r5zi").exits(2).says("RAM region `psram`, which stm32l4r5zi lacks");

    for (name, tensor) in [("input", "data/input_0.npy"), ("output", "data/output_0.npy")] {
        desk.write(&format!("{name}.inc"), format!("{:?}", desk.tensor(tensor).bytes()).trim_matches(['[', ']']));
    }
    desk.write(
        "main.c",
        r#"#include <string.h>
#include "net/net.h"
static _Alignas(NET_ARENA_ALIGNMENT) uint8_t arena[NET_ARENA_BYTES], psram[NET_PSRAM_POOL_BYTES];
static const uint8_t input[] = {
#include "input.inc"
}, output[] = {
#include "output.inc"
};
int main(void) {
    memcpy(net_input_0(arena, psram), input, sizeof input);
    net_run(arena, psram);
    return memcmp(net_output_0(arena, psram), output, sizeof output) || memcmp(net_input_0(arena, psram), input, sizeof input);
}"#,
    );
    desk.shell("cc -Wall -Wextra -Werror main.c net/*.c -o main && ./main");
}

#[test]
fn a_pool_that_makes_no_sense_is_refused_with_the_remedy() {
    let desk = Desk::new();
    for (flags, words) in [
        ("--pool dtcm --board stm32f746zg", "give its size, as dtcm=BYTES, or use `itcm`"),
        ("--pool itcm=1MiB --board stm32f746zg", "has room for 16,376"),
        ("--pool sram --board stm32f746zg", "arena=BYTES"),
        ("--pool a-b=8 --pool a_b=8", "the same name in C"),
        ("--pool fast=lots", "such as 65536 or 64KiB"),
        ("--pool fast=16 --pool arena=100", "it may take 100"),
        ("--plan absent.json", "absent.json: there is no such file"),
        ("--emit-plan plan.json --board rv32imc --board cortex-m4", "one --board at a time"),
        ("--keep-inputs --object kernels.c --function f", "only when microrig compiles"),
    ] {
        desk.microrig(&format!("check example:digits {flags}")).exits(2).says(words);
    }
}

#[test]
fn a_model_that_is_too_large_is_told_to_optimize_for_ram_and_then_fits_and_keeps_its_plan() {
    let desk = Desk::empty().with("onnx-resnet-qdq-int8", "net");
    let memory =
        |flags: &str| desk.microrig(&format!("check net.onnx --json - {flags}")).exits(0).run()["memory"].take();
    let [fast, small] = ["", "--optimize ram --emit-plan plan.json"].map(memory);
    // Only the stack is too much for this board.
    let arena = &fast["arena_bytes"];
    desk.write(
        "small.toml",
        format!(
            "name = 'small'\ncore = 'cortex-m4'\nclock_hz = 1_000_000\nmemory = [\n\
             {{ name = 'flash', kind = 'flash', start = 0, bytes = 0x10_0000 }},\n\
             {{ name = 'sram', kind = 'ram', start = 0x2000_0000, bytes = {arena} }},\n]\n"
        ),
    );
    desk.microrig("check net.onnx --board small.toml").exits(1).says("on small, --optimize ram would make the arena");
    let hint = "--optimize ram would make the arena";
    desk.microrig(&format!("check net.onnx --budget flash=1MiB,ram={arena}")).exits(1).says(hint);
    assert!(!desk.microrig("check net.onnx --budget flash=1,ram=1MiB").exits(1).stderr.contains(hint));
    let least = small["arena_bytes"].as_u64().unwrap();
    desk.microrig(&format!("check net.onnx --pool arena={least}")).exits(2).says("or use --optimize ram, which would");
    assert!(!desk.microrig("check net.onnx --pool arena=16").exits(2).stderr.contains("--optimize"));
    assert_eq!(memory("--board small.toml --optimize ram --plan plan.json")["arena_bytes"], small["arena_bytes"]);
    desk.microrig("check net.onnx --optimize size").exits(2).says("possible values: speed, ram");
}

#[test]
fn a_plan_for_one_goal_gets_that_goals_code_whichever_is_asked_for() {
    let desk = Desk::empty().with("resnet-int8", "net");
    for (own, other) in [("speed", "--optimize ram"), ("ram", "")] {
        let check = |flags: &str| desk.microrig(&format!("check net.tflite --board rv32imc --json - {flags}")).exits(0);
        let emitted = check(&format!("--optimize {own} --emit-plan {own}.json"));
        let given = check(&format!("--plan {own}.json {other}"));
        assert_eq!(given.run()["instructions"], emitted.run()["instructions"]);
        given.says(&format!("{own}.json: the plan suits only the code of --optimize {own}"));
        assert!(!check(&format!("--plan {own}.json --optimize {own}")).stderr.contains("suits only"));
    }
}

#[test]
fn a_plan_that_holds_a_model_to_the_first_releases_kernels_gets_a_note() {
    let desk = Desk::empty().with("resnet-int8", "net");
    desk.write("old.json", include_str!("../../../golden/tests/golden/released-resnet-plan.json"));
    desk.microrig("check net.tflite --plan old.json").exits(0).says("suits only the first release's kernels");
    desk.microrig("check net.tflite --emit-plan new.json").exits(0);
    assert!(!desk.microrig("check net.tflite --plan new.json").exits(0).stderr.contains("first release"));
}
