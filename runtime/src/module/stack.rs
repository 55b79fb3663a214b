//! The stack that a module can need on any input.

use microrig_sim::{Arch, FixedCode};

use super::Module;
use super::manifest::Signature;
use crate::Section;
use crate::elf::Import;
use crate::layout::stack_alignment;

impl Module {
    /// The most stack that its entry and reset functions can take, on all its cores together and whatever the
    /// inputs, worked out from the linked code. Where there is no such proof, the error says why.
    pub fn stack_bound(&self) -> Result<u64, &str> {
        self.stack_bound.get_or_init(|| self.find_stack_bound()).as_ref().copied().map_err(String::as_str)
    }

    fn find_stack_bound(&self) -> Result<u64, String> {
        let manifest = self.manifest();
        let program = self.program();
        if manifest.signature != Signature::Arena {
            return Err("microrig did not generate this code".into());
        }
        let (image, segments) = program.place_for_reading().map_err(|error| error.to_string())?;
        let fixed = segments.iter().filter(|segment| matches!(segment.section, Section::Text | Section::Rodata));
        let functions = image.names.iter().filter(|name| name.is_code);
        let services = image
            .traps
            .iter()
            .filter(|(_, import)| matches!(import, Import::CoreId | Import::Barrier | Import::StackSmashed));
        let code = FixedCode::new(
            image.target,
            fixed.map(|segment| (segment.address as u32, &segment.bytes[..])),
            functions.map(|name| (&*name.name, name.address as u32, name.bytes as u32)),
        )
        .with_services(services.map(|(address, _)| *address as u32));
        let mut deepest = 0;
        for name in [&manifest.entry].into_iter().chain(&manifest.reset) {
            let function = image.global(name).ok_or_else(|| format!("there is no function `{name}`"))?;
            deepest = code.stack_bound(function.address as u32)?.max(deepest);
        }
        // The caller puts on the stack the pools that registers cannot pass.
        let registers = if image.target.arch() == Arch::Arm { 4 } else { 8 };
        let arguments = (1 + manifest.pools.len()).saturating_sub(registers) * image.target.word_bytes();
        let alignment = stack_alignment(image.target);
        let each = deepest.next_multiple_of(alignment) + (arguments as u64).next_multiple_of(alignment);
        Ok(each * u64::from(manifest.cores))
    }
}
