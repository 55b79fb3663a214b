//! Says what is right, and whether the device did it.
//!
//! [`mod@reference`] interprets a graph on the host. A [`Bench`] runs code on a board and gives an [`Outcome`], whose
//! [`report::Run`] has the verdict, the costs, and the first mismatch or fault.

mod bench;
mod compare;
mod error;
pub mod examples;
mod fused;
pub mod npy;
mod pools;
mod profile;
mod random;
pub mod reference;
pub mod report;
mod roundings;
mod setting_names;
pub mod suite;
pub mod tensors;
mod weak_inputs;

pub use bench::{Bench, CallArgument, Connect, Event, Outcome};
pub use compare::Tolerance;
pub use error::Error;
pub use profile::{Profile, ProfilePart};
pub use random::seeded_inputs;
pub use setting_names::SettingNames;
