//! What a report says of a model's pools.

use microrig_runtime::manifest;
use microrig_sim::Board;
use serde::{Deserialize, Serialize};

/// One of a model's pools beside its arena.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pool {
    /// Its name.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// The RAM region that it lies in. With none, it is in the heap section with the arena.
    pub region: Option<String>,
    /// The room in that region.
    pub board_region_bytes: Option<u64>,
}

impl Pool {
    pub(crate) fn on(board: &Board, pool: &manifest::Pool) -> Self {
        let room = pool.region.as_ref().and_then(|region| manifest::Pool::room(board, region));
        let name = pool.name.clone();
        let region = pool.region.clone();
        Self { name, bytes: pool.bytes, region, board_region_bytes: room.map(|room| room.end - room.start) }
    }
}
