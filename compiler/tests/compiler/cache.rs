//! The cache of compiled objects.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use microrig_compiler::{Toolchain, ToolchainOptions, generate};
use microrig_runtime::ReadLog;
use microrig_sim::Board;

use crate::graphs::chain;

/// Builds with a compiler that logs its calls, and gives the object and whether anything was compiled.
fn build(folder: &Path, layers: usize, flags: &[&str]) -> (Vec<u8>, bool) {
    let (board, log, mut options) =
        (Board::named("cortex-m4").unwrap(), folder.join("log"), ToolchainOptions::default());
    (options.compiler, options.cache) = (Some(folder.join("cc").display().to_string()), Some(folder.join("cache")));
    options.flags = flags.iter().map(ToString::to_string).collect();
    fs::write(&log, "").unwrap();
    let module = Toolchain::new(board.target(), options)
        .build(&generate(&chain("chain", layers), &board, &Default::default()).unwrap())
        .unwrap();
    (
        module.files().find(|(name, _)| *name == "chain.o").unwrap().1.to_vec(),
        fs::read_to_string(log).unwrap().lines().any(|line| line.contains(" -c") && !line.contains("-###")),
    )
}

#[test]
fn an_object_is_compiled_once_for_its_contents_flags_and_compiler_and_again_if_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, script) =
        (folder.path(), "#!/bin/sh\necho \"$@\" >> \"$(dirname \"$0\")/log\"\nexec arm-none-eabi-gcc \"$@\"");
    fs::write(folder.join("cc"), script).unwrap();
    fs::set_permissions(folder.join("cc"), fs::Permissions::from_mode(0o755)).unwrap();

    let (object, compiled) = build(folder, 1, &[]);
    assert!(compiled);
    assert_eq!(build(folder, 1, &[]), (object.clone(), false));

    let entry = fs::read_dir(folder.join("cache")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&entry).unwrap();
    bytes[200] ^= 1;
    fs::write(entry, bytes).unwrap();
    // The object made again is the same to the byte, though it was built in another temporary folder.
    assert_eq!(build(folder, 1, &[]), (object.clone(), true));

    assert!(build(folder, 2, &[]).1 && build(folder, 1, &["-Os"]).1);
    fs::write(folder.join("cc"), format!("{script} -O0")).unwrap();
    assert_ne!(build(folder, 1, &[]).0, object);
}

/// Makes the logging compiler, which runs this command with its arguments.
fn wrap(folder: &Path, command: &str) {
    let script = format!("#!/bin/sh\nhere=$(dirname \"$0\")\necho \"$@\" >> \"$here/log\"\n{command} \"$@\"");
    fs::write(folder.join("cc"), script).unwrap();
    fs::set_permissions(folder.join("cc"), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn every_file_that_the_compiler_reads_is_in_the_key_and_in_the_log() {
    let header = ["#include_next <stdint.h>\n", "#include_next <stdint.h>\n#pragma GCC optimize(\"Os\")\n"];
    let specs = ["*cc1:\n+ -fno-ident\n", "*cc1:\n+ -fno-inline\n"];
    for (command, file, texts) in [
        ("CPATH=$here arm-none-eabi-gcc", "stdint.h", header),
        ("arm-none-eabi-gcc -isystem $here", "stdint.h", header),
        ("arm-none-eabi-gcc -include $here/first.h", "first.h", ["", "#define ANY\n"]),
        ("arm-none-eabi-gcc --specs=$here/my.specs", "my.specs", specs),
        ("clang --config $here/my.cfg", "my.cfg", ["-O2", "-fno-inline"]),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        wrap(folder, command);
        for text in texts {
            fs::write(folder.join(file), text).unwrap();
            assert!(build(folder, 1, &[]).1, "{command}");
            let log = ReadLog::start();
            assert!(!build(folder, 1, &[]).1, "{command}");
            assert!(log.paths().contains(&folder.join(file)) && log.paths().contains(&folder.join("cc")), "{command}");
        }
    }
}

#[test]
fn flags_that_a_wrapper_adds_and_a_header_that_hides_another_make_a_new_object() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    wrap(folder, "arm-none-eabi-gcc -I$here $(cat $here/extra)");
    for extra in ["", "-fno-inline", "-Wa,-mimplicit-it=always"] {
        fs::write(folder.join("extra"), extra).unwrap();
        assert!(build(folder, 1, &[]).1 && !build(folder, 1, &[]).1, "{extra}");
    }
    fs::write(folder.join("stdint.h"), "#include_next <stdint.h>\n").unwrap();
    assert!(build(folder, 1, &[]).1);
}

#[test]
fn what_the_users_sources_include_is_in_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("my gain.h"), "#define GAIN 3\n").unwrap();
    fs::write(path("table.bin"), "1234").unwrap();
    fs::write(path("flags"), "-DMORE=1").unwrap();
    fs::write(path("k.c"), "#include \"my gain.h\"\nint gain(void) { return GAIN + MORE; }\n").unwrap();
    fs::write(path("t.s"), format!(".data\n.incbin \"{}\"\n", path("table.bin").display())).unwrap();
    for compiler in ["arm-none-eabi-gcc", "clang"] {
        let mut options = ToolchainOptions::default();
        options.compiler = Some(compiler.into());
        options.flags = vec![format!("@{}", path("flags").display())];
        let log = ReadLog::start();
        let toolchain = Toolchain::new(Board::named("cortex-m4").unwrap().target(), options);
        toolchain.link(&[path("k.c"), path("t.s")], &[], "gain").unwrap();
        for name in ["my gain.h", "table.bin", "flags", "k.c", "t.s"] {
            assert!(log.paths().contains(&path(name)), "{compiler}: {name}");
        }
    }
}

#[test]
fn a_script_that_a_wrapper_runs_is_in_the_key() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    wrap(folder, "$here/inner");
    for edit in ["", "# edited"] {
        fs::write(folder.join("inner"), format!("#!/bin/sh\n{edit}\nexec arm-none-eabi-gcc \"$@\"")).unwrap();
        fs::set_permissions(folder.join("inner"), fs::Permissions::from_mode(0o755)).unwrap();
        assert!(build(folder, 1, &[]).1 && !build(folder, 1, &[]).1, "{edit}");
    }
}
