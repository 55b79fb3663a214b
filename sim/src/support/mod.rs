//! Plumbing that every crate needs, and that is the subject of none. It lives here because this is the lowest crate,
//! and it imports nothing of the simulator.

pub mod atomic_write;
mod awkward;
mod file_kind;
mod numbers;
mod random;
pub mod text;

pub use awkward::Awkward;
pub use file_kind::FileKind;
pub use numbers::{Units, counted, format_size, grouped, parse_size};
pub use random::Random;
pub use text::decode_text;
