//! Finds data races. Barriers cut a run into phases, and within a phase nothing orders two cores' accesses.
//!
//! Following every access is slow. So a first run only notes which cores use each page, which costs an engine one question for each. If
//! a page is written by one core and used by another, the same run is made again, and follows that page byte by byte.

mod shadow;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(crate) use self::shadow::Touch;
use self::shadow::{Histories, History};

/// Phases this far apart share their suspects, so that the list stays small however many barriers there are.
const PHASES: u64 = 1024;
/// How many pages are found without a search.
const RECENT: usize = 61;

/// Pages, each with its phase.
type Suspects = BTreeSet<(u64, u64)>;

#[derive(Clone, Debug, Default)]
enum Focus {
    #[default]
    Nothing,
    Pages(Suspects),
    Everything,
    /// Stop at this access of this phase.
    Access(u64, Touch),
}

/// What a run follows byte by byte. Start with the default, and go on with what each [`RaceVerdict`] gives.
#[derive(Clone, Debug, Default)]
pub struct RaceWatch(Focus);

/// What a watched run has shown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RaceVerdict {
    /// It had no race.
    Clear,
    /// Make the same run again with this watch. That is asked at most twice.
    Unsure(RaceWatch),
    /// It stopped at the later access of a race. These are the facts of the earlier one.
    Race {
        /// The core that made it.
        core: u32,
        /// Its instruction.
        pc: u64,
        /// Such as `core 0's 4-byte write`.
        description: String,
        /// Stops the same run at it, with a fault of the same kind, so that its registers can be read.
        watch: RaceWatch,
    },
}

struct Page {
    /// A bit for each core that has used it in this phase.
    users: u64,
    is_written: bool,
    is_suspect: bool,
    /// Empty unless the page is followed.
    bytes: Vec<History>,
}

pub(crate) struct Races {
    focus: Focus,
    page_bytes: u64,
    /// The running core.
    pub core: u8,
    /// The instruction count that each core began with.
    pub began_at: u64,
    phase: u64,
    pages: Vec<Page>,
    by_address: BTreeMap<u64, usize>,
    recent: [Option<(u64, usize)>; RECENT],
    histories: Histories,
    /// The shared pages that this run did not follow.
    missed: Suspects,
    earlier: Option<Touch>,
}

impl Races {
    pub fn new(watch: RaceWatch, page_bytes: u64, core: u8, began_at: u64) -> Self {
        Self {
            focus: watch.0,
            page_bytes,
            core,
            began_at,
            phase: 0,
            pages: Vec::new(),
            by_address: BTreeMap::new(),
            recent: [None; RECENT],
            histories: Histories::default(),
            missed: Suspects::new(),
            earlier: None,
        }
    }

    pub fn pass_barrier(&mut self) {
        (self.phase, self.recent) = (self.phase + 1, [None; RECENT]);
        self.pages.clear();
        self.by_address.clear();
        self.histories.clear();
    }

    pub fn follows(&self, page: u64) -> bool {
        match &self.focus {
            Focus::Nothing => false,
            Focus::Pages(suspects) => suspects.contains(&(self.phase % PHASES, page)),
            Focus::Everything => true,
            Focus::Access(phase, _) => *phase == self.phase,
        }
    }

    fn index_of(&mut self, page: u64) -> usize {
        let slot = (page >> 10) as usize % RECENT;
        if let Some((_, index)) = self.recent[slot].filter(|(known, _)| *known == page) {
            return index;
        }
        let index = *self.by_address.entry(page).or_insert(self.pages.len());
        if index == self.pages.len() {
            let bytes = vec![0; if self.follows(page) { self.page_bytes as usize } else { 0 }];
            self.pages.push(Page { users: 0, is_written: false, is_suspect: false, bytes });
        }
        self.recent[slot] = Some((page, index));
        index
    }

    /// Notes that the running core uses a page, and gives the page's index if it is followed.
    pub fn use_page(&mut self, start: u64, is_write: bool) -> Option<usize> {
        let index = self.index_of(start);
        let page = &mut self.pages[index];
        if !page.bytes.is_empty() {
            return Some(index);
        }
        page.users |= 1 << self.core;
        page.is_written |= is_write;
        if page.is_written && !page.users.is_power_of_two() && !std::mem::replace(&mut page.is_suspect, true) {
            self.missed.insert((self.phase % PHASES, start));
        }
        None
    }

    /// Each page of a range, with the range's part of it.
    fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> + use<> {
        let size = self.page_bytes;
        let pages = std::iter::successors(Some(range.start & !(size - 1)), move |page| page.checked_add(size));
        pages
            .take_while(move |page| *page < range.end)
            .map(move |page| (page, range.start.saturating_sub(page) as usize..(range.end - page).min(size) as usize))
    }

    /// Notes an access, or gives the first byte that it races on and the earlier access.
    pub fn add(&mut self, range: Range<u64>, is_write: bool, touch: impl Fn() -> Touch) -> Result<(), (u64, Touch)> {
        for (page, part) in self.parts(range) {
            let Some(index) = self.use_page(page, is_write) else { continue };
            let (first, touch) = (page + part.start as u64, touch());
            let (byte, earlier) = match self.focus {
                Focus::Access(_, wanted) if wanted == touch => (0, touch),
                Focus::Access(..) => continue,
                _ => match self.histories.add(&mut self.pages[index].bytes[part], touch) {
                    Ok(()) => continue,
                    Err(race) => race,
                },
            };
            self.earlier = Some(earlier);
            return Err((first + byte as u64, earlier));
        }
        Ok(())
    }

    pub fn forget(&mut self, range: Range<u64>) {
        for (page, part) in self.parts(range) {
            let index = self.index_of(page);
            self.pages[index].bytes.get_mut(part).into_iter().for_each(|bytes| bytes.fill(0));
        }
    }

    pub fn verdict(self) -> RaceVerdict {
        match (self.earlier, self.focus) {
            (Some(earlier), _) => RaceVerdict::Race {
                core: earlier.core.into(),
                pc: earlier.pc.into(),
                description: earlier.to_string(),
                watch: RaceWatch(Focus::Access(self.phase, earlier)),
            },
            (None, Focus::Nothing) if !self.missed.is_empty() => {
                RaceVerdict::Unsure(RaceWatch(Focus::Pages(self.missed)))
            }
            // Blocks that the code allocates lie elsewhere in each run.
            (None, Focus::Pages(_)) if !self.missed.is_empty() => RaceVerdict::Unsure(RaceWatch(Focus::Everything)),
            _ => RaceVerdict::Clear,
        }
    }
}
