//! The runtime's tests. They need the Arm and RISC-V GCC toolchains, clang, ld.lld, gdb-multiarch and QEMU.

mod abi;
mod allocator;
mod calls;
mod chip;
mod consoles;
mod convention;
mod cores;
mod damage;
mod exceptions;
mod firmware;
mod gpu;
mod handlers;
mod heap;
mod images;
mod layout;
mod lifetimes;
mod linking;
mod loader;
mod races;
mod refusals;
mod sanitizer;
mod strings;
mod support;
mod symbols;
mod toolchain;
