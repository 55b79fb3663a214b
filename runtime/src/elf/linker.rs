//! Chooses the objects of a program: those given, and the members of archives that define what they use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use goblin::archive::Archive;
use goblin::elf::header::{ET_EXEC, ET_REL};
use microrig_sim::Target;

use super::object::{Binding, Object, Symbol, parse_elf};
use super::{Executable, Import, Program, compatibility};
use crate::{Error, files};

/// Objects that are linked only if something needs them.
struct Library {
    name: String,
    file: Vec<u8>,
    is_toolchain: bool,
    /// For each symbol, the member that defines it: its name, and its place in the file.
    index: BTreeMap<String, (String, std::ops::Range<usize>)>,
    /// Where the members that are linked start.
    linked: BTreeSet<usize>,
}

/// Gathers objects and archives into a [`Program`]. The order of files does not matter.
pub struct Linker {
    target: Target,
    /// Those that were given, and then the members of libraries that they need.
    objects: Vec<Object>,
    given: usize,
    /// The user's, and then the toolchain's.
    libraries: Vec<Library>,
    executable: Option<Executable>,
    /// For each global symbol, its object and its index there.
    defined: BTreeMap<String, (usize, usize)>,
    /// For each symbol that must be defined, the first file that uses it.
    used: BTreeMap<String, String>,
    /// Functions that the host will call, which archives are searched for too.
    wanted: BTreeSet<String>,
}

impl Linker {
    /// A linker with no files.
    pub fn new(target: Target) -> Self {
        let (objects, libraries) = (Vec::new(), Vec::new());
        Self {
            target,
            objects,
            given: 0,
            libraries,
            executable: None,
            defined: BTreeMap::new(),
            used: BTreeMap::new(),
            wanted: BTreeSet::new(),
        }
    }

    /// Adds an object, an archive or a linked program from a file.
    pub fn add_file(&mut self, path: impl AsRef<Path>) -> Result<&mut Self, Error> {
        self.add(&path.as_ref().display().to_string(), files::read(&path)?)
    }

    /// Adds an object, an archive or a linked program. `name` names it in errors.
    pub fn add(&mut self, name: &str, file: impl Into<Arc<[u8]>>) -> Result<&mut Self, Error> {
        let file = file.into();
        if file.starts_with(b"!<") {
            let own = self.libraries.partition_point(|library| !library.is_toolchain);
            self.libraries.insert(own, Library::new(name, file.to_vec(), false)?);
            self.drop_members();
        } else {
            self.add_object(name, file, false)?;
        }
        self.search()
    }

    /// Adds an archive or object of the toolchain's, of which only what is needed is linked. A fault in its code is
    /// reported at the caller's line.
    pub fn add_library(&mut self, name: &str, file: Vec<u8>) -> Result<&mut Self, Error> {
        self.libraries.push(Library::new(name, file, true)?);
        self.search()
    }

    /// Has this function linked even if it is in an archive and nothing calls it.
    pub fn require(&mut self, function: &str) -> Result<&mut Self, Error> {
        self.wanted.insert(function.into());
        self.search()
    }

    /// Whether something is still undefined, so that a library may help.
    #[doc(hidden)]
    pub fn has_undefined(&self) -> bool {
        self.undefined().next().is_some()
    }

    /// The symbols that are still undefined.
    #[doc(hidden)]
    pub fn undefined_symbols(&self) -> impl Iterator<Item = &str> {
        self.undefined().map(|(symbol, _)| symbol.as_str())
    }

    /// The program, or an error that lists every undefined symbol.
    pub fn finish(self) -> Result<Program, Error> {
        self.check_duplicates()?;
        let undefined: Vec<_> =
            self.undefined().map(|(symbol, user)| (symbol.clone(), self.describe_user(user))).collect();
        match self.executable {
            Some(linked) if !self.objects.is_empty() => Err(Error::file(
                &linked.name,
                "a linked program cannot be linked again; give it alone, or give its objects",
            )),
            Some(linked) => Ok(Program::linked(self.target, linked)),
            None if undefined.is_empty() => Ok(Program::relocatable(self.target, self.objects, self.defined)),
            None => Err(Error::Undefined(undefined)),
        }
    }

    /// A file's name. For a member of the toolchain's libraries, also the call of the user's that brought it in.
    fn describe_user(&self, file: &str) -> String {
        let mut member = self.objects.iter().position(|object| object.name == file && object.is_library);
        while let Some(needed) = member {
            let is_defined_there =
                |symbol: &&Symbol| self.defined.get(&symbol.name).is_some_and(|(owner, _)| *owner == needed);
            let mut earlier = self.objects[..needed].iter().enumerate();
            member = match earlier
                .find_map(|(index, object)| Some((index, object, object.imports().find(is_defined_there)?)))
            {
                Some((_, object, symbol)) if !object.is_library => {
                    return format!("{file}, which {} needs for `{}`", object.name, symbol.name);
                }
                found => found.map(|(index, ..)| index),
            };
        }
        file.into()
    }

    /// Only the final choice of members can be judged: a later file may make one of them needless.
    fn check_duplicates(&self) -> Result<(), Error> {
        for object in self.objects.iter().filter(|object| !object.is_library) {
            for (_, symbol) in object.exports().filter(|(_, symbol)| symbol.binding == Binding::Global) {
                if let Some((owner, _)) = self.definition(&symbol.name).filter(|(owner, _)| !ptr::eq(*owner, object)) {
                    let problem = format!("`{}` is also defined in {}; remove one", symbol.name, owner.name);
                    return Err(Error::file(&object.name, problem));
                }
            }
        }
        Ok(())
    }

    fn undefined(&self) -> impl Iterator<Item = (&String, &String)> {
        self.used.iter().filter(|(symbol, _)| !self.defined.contains_key(*symbol) && !Import::provides(symbol))
    }

    /// Adds an object or a linked program, whether or not anything needs it.
    pub(crate) fn add_object(&mut self, name: &str, file: Arc<[u8]>, is_library: bool) -> Result<(), Error> {
        self.drop_members();
        self.link(name, file, is_library)?;
        self.given = self.objects.len();
        Ok(())
    }

    /// Forgets the members that were chosen, since a new file may define what they were chosen for.
    fn drop_members(&mut self) {
        if self.objects.len() > self.given {
            self.objects.truncate(self.given);
            (self.defined, self.used) = Default::default();
            self.libraries.iter_mut().for_each(|library| library.linked.clear());
            (0..self.given).for_each(|object| self.note_symbols(object));
        }
    }

    fn link(&mut self, name: &str, file: Arc<[u8]>, is_library: bool) -> Result<(), Error> {
        let elf = parse_elf(name, &file)?;
        compatibility::check(name, &elf, &file, self.target)?;
        let object = match elf.header.e_type {
            ET_REL => Object::new(name, &elf, file.clone(), is_library)?,
            ET_EXEC if self.executable.is_none() => {
                self.executable = Some(Executable::new(name, &elf, file.clone())?);
                return Ok(());
            }
            ET_EXEC => return Err(Error::file(name, "only one linked program can be loaded; give it alone")),
            _ => {
                return Err(Error::file(
                    name,
                    "this is a shared library or a core dump; give an object or a static program",
                ));
            }
        };
        object.check_relocations(self.target)?;
        self.objects.push(object);
        self.note_symbols(self.objects.len() - 1);
        Ok(())
    }

    fn definition(&self, symbol: &str) -> Option<(&Object, &Symbol)> {
        self.defined.get(symbol).map(|&(owner, index)| (&self.objects[owner], &self.objects[owner].symbols[index]))
    }

    /// Records what an object defines and uses. The strongest definition wins, then the largest common one, then the
    /// first.
    fn note_symbols(&mut self, object: usize) {
        let rank = |symbol: &Symbol| (symbol.binding, if symbol.binding == Binding::Common { symbol.bytes } else { 0 });
        let owner = &self.objects[object];
        for (index, symbol) in owner.exports() {
            if self.definition(&symbol.name).is_none_or(|(_, other)| rank(other) < rank(symbol)) {
                self.defined.insert(symbol.name.clone(), (object, index));
            }
        }
        for symbol in owner.imports().filter(|symbol| symbol.binding != Binding::Weak) {
            self.used.entry(symbol.name.clone()).or_insert_with(|| owner.name.clone());
        }
    }

    /// Links members of libraries until none defines anything that is missing.
    fn search(&mut self) -> Result<&mut Self, Error> {
        loop {
            let missing = self.used.keys().chain(&self.wanted).filter(|symbol| !self.defined.contains_key(*symbol));
            let missing: Vec<_> = missing.collect();
            let found = self.libraries.iter_mut().find_map(|library| library.take_member_for(&missing));
            let Some((name, file, is_toolchain)) = found else { return Ok(self) };
            self.link(&name, file, is_toolchain)?;
        }
    }
}

/// The name and place of each member of an archive.
pub(super) fn members(name: &str, file: &[u8]) -> Result<Vec<(String, std::ops::Range<usize>)>, Error> {
    if file.starts_with(b"!<thin>") {
        return Err(Error::file(
            name,
            "a thin archive holds no code; give its objects, or make it without ar's T option",
        ));
    }
    let damaged = |cause: String| {
        Error::file(name, format_args!("the archive is truncated or damaged ({cause}); build it again"))
    };
    let archive = Archive::parse(file).map_err(|error| damaged(error.to_string()))?;
    let members = (0..archive.len()).filter_map(|index| archive.get_at(index)).map(|member| {
        let range = member.offset as usize..(member.offset as usize).saturating_add(member.size());
        file.get(range.clone()).ok_or_else(|| damaged("a member lies outside it".into()))?;
        Ok((member.extended_name().to_string(), range))
    });
    members.collect()
}

impl Library {
    fn new(name: &str, file: Vec<u8>, is_toolchain: bool) -> Result<Self, Error> {
        let members =
            if file.starts_with(b"!<") { members(name, &file)? } else { vec![(String::new(), 0..file.len())] };
        let mut index = BTreeMap::new();
        // The archive's own index may be absent or stale, so the members are read.
        for (member, range) in members {
            let elf = parse_elf(&format!("{name}({member})"), &file[range.clone()])?;
            let exported = elf.syms.iter().filter(|symbol| symbol.st_bind() != 0 && symbol.st_shndx != 0);
            for symbol in exported.filter_map(|symbol| elf.strtab.get_at(symbol.st_name)) {
                index.entry(symbol.to_string()).or_insert_with(|| (member.clone(), range.clone()));
            }
        }
        Ok(Self { name: name.into(), file, is_toolchain, index, linked: BTreeSet::new() })
    }

    /// The name and bytes of a member that defines one of these symbols, and whether it is the toolchain's.
    fn take_member_for(&mut self, symbols: &[&String]) -> Option<(String, Arc<[u8]>, bool)> {
        // What the host provides comes before the toolchain's, and after the user's own.
        let allowed = symbols.iter().filter(|symbol| !(self.is_toolchain && Import::provides(symbol)));
        let mut members = allowed.filter_map(|symbol| self.index.get(*symbol));
        let (member, range) = members.find(|(_, range)| self.linked.insert(range.start))?;
        let name = if member.is_empty() { self.name.clone() } else { format!("{}({member})", self.name) };
        Some((name, self.file[range.clone()].into(), self.is_toolchain))
    }
}
