//! The arena and the other pools in C: their parameters, their sizes, and the address of a buffer in one.

use microrig_runtime::manifest::{Buffer, Manifest, Storage};

use super::{c_type, comment};
use crate::c_names::identifier;

/// Each pool's parameter, the arena's first.
pub(super) fn names(manifest: &Manifest) -> Vec<String> {
    let others = manifest.pools.iter().map(|pool| format!("{}_pool", identifier(&pool.name)));
    ["arena".into()].into_iter().chain(others).collect()
}

/// Every public function takes all the pools, so that none can be given the wrong one.
pub(super) fn parameters(manifest: &Manifest) -> String {
    names(manifest).iter().map(|name| format!("void *{name}")).collect::<Vec<_>>().join(", ")
}

/// The header's words and macros on the memory that the caller provides.
pub(super) fn sizes(upper: &str, manifest: &Manifest) -> String {
    let mut text = String::from(if manifest.pools.is_empty() {
        "/* All of the model's RAM but the stack is one arena, which the caller owns. */\n"
    } else {
        "/* All of the model's RAM but the stack is an arena and these pools, which the caller owns. Each has the\n \
             * arena's alignment. One of 0 bytes may be a null pointer. */\n"
    });
    text += &format!("#define {upper}_ARENA_BYTES {}\n#define {upper}_ARENA_ALIGNMENT 8\n", manifest.arena_bytes);
    for (pool, name) in manifest.pools.iter().zip(&names(manifest)[1..]) {
        let place = pool.region.as_ref().map_or(String::new(), |region| format!(" /* in \"{}\" */", comment(region)));
        text += &format!("#define {upper}_{}_BYTES {}{place}\n", name.to_uppercase(), pool.bytes);
    }
    text
}

/// A variable's pool, as an index into [`names`], and its offset.
fn place(buffer: &Buffer) -> Option<(usize, u64)> {
    match buffer.storage {
        Storage::Arena(offset) => Some((0, offset)),
        Storage::Pool { pool, offset } => Some((pool + 1, offset)),
        _ => None,
    }
}

fn address(buffer: &Buffer, bytes: impl Fn(usize) -> String) -> String {
    match (&buffer.storage, place(buffer)) {
        (_, Some((pool, offset))) => {
            format!("({} *)(void *)({} + {offset})", c_type(buffer.tensor_type.dtype), bytes(pool))
        }
        (Storage::Constant(symbol), _) => symbol.clone(),
        _ => unreachable!("generated code keeps every variable in a pool"),
    }
}

/// The body, on one line, of a function that returns a buffer's address.
pub(super) fn accessor(manifest: &Manifest, buffer: &Buffer) -> String {
    let names = names(manifest);
    let own = place(buffer).map(|(pool, _)| pool);
    let unused = names.iter().enumerate().filter(|(pool, _)| Some(*pool) != own);
    let unused: String = unused.map(|(_, name)| format!("(void){name}; ")).collect();
    format!("{unused}return {};", address(buffer, |pool| format!("(uint8_t *){}", names[pool])))
}

fn local(pool: usize) -> String {
    if pool == 0 { "bytes".into() } else { format!("bytes{pool}") }
}

/// The first lines of a function that uses these buffers through [`argument`].
pub(super) fn locals<'a>(manifest: &Manifest, buffers: impl Iterator<Item = &'a Buffer> + Clone) -> String {
    let line = |(pool, name): (usize, &String)| {
        if buffers.clone().filter_map(place).any(|(used, _)| used == pool) {
            format!("    uint8_t *const {} = (uint8_t *){name};\n", local(pool))
        } else {
            format!("    (void){name};\n")
        }
    };
    names(manifest).iter().enumerate().map(line).collect()
}

/// A buffer's address, after [`locals`].
pub(super) fn argument(buffer: &Buffer) -> String {
    address(buffer, local)
}
