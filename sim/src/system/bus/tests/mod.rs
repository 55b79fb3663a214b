//! The bus, driven as a program would drive it.

mod registers;
mod rig;
mod timers;
mod uarts;
