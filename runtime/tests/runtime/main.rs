//! The runtime's tests. They need the Arm and RISC-V GCC toolchains, clang, ld.lld, gdb-multiarch and QEMU.

mod abi;
mod allocator;
mod calls;
mod convention;
mod cores;
mod damage;
mod firmware;
mod gpu;
mod heap;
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
