//! A model's pools, on a board that is too small.

use microrig_runtime::{Error, Module, manifest};
use microrig_sim::Board;

/// The same code with every pool beside the arena, to run on a board of one roomy region.
pub(crate) fn without_regions(module: &Module) -> Result<Module, Error> {
    let mut manifest = module.manifest().clone();
    manifest.pools.iter_mut().for_each(|pool| pool.region = None);
    Module::new(manifest, module.program().clone(), Default::default())
}

/// Words that point to RAM which the board has and the module leaves unused.
pub(crate) fn unused_regions(module: &Module, board: &Board) -> String {
    let manifest = module.manifest();
    let is_unused = |name: &&str| !manifest.pools.iter().any(|pool| pool.region.as_deref() == Some(name));
    let unused = manifest::Pool::regions(board).map(|(name, _)| name).find(is_unused);
    let hint = |name| format!("; the board also has RAM region `{name}`, which a model can use with --pool");
    unused.filter(|_| !manifest.steps.is_empty()).map_or(String::new(), hint)
}
