//! The bus, driven as a program would drive it.

mod clocks;
mod registers;
mod rig;
mod timers;
mod uarts;
