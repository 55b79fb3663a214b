//! The flags that hold costs to budgets and to a baseline.

use std::path::PathBuf;

use clap::Args;
use microrig::Outcome;
use microrig::report::Cost;
use microrig_golden::suite::{Baseline, Budget, Budgets, Limits};

use crate::failure::Failure;
use crate::idle_flags::GivenFlags;

pub const HEADING: &str = "Limits";

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub struct LimitFlags {
    /// Fail above N instructions, cycles, or bytes of ram, flash or stack, such as ram=64KiB, or below a test set's accuracy=95%; repeat it for several
    #[arg(long, value_name = "KEY=N", value_delimiter = ',')]
    budget: Vec<Budget>,
    /// Fail on any of those costs that has grown since this report, and say in which layer
    #[arg(long, value_name = "REPORT.json[:NAME]")]
    pub baseline: Option<PathBuf>,
}

impl LimitFlags {
    pub fn budgets(&self) -> Budgets {
        self.budget.iter().copied().collect()
    }

    /// Reads the baseline now, before any long work, and gives what holds an outcome to the limits.
    pub fn judge(&self) -> Result<impl Fn(Outcome) -> Outcome, Failure> {
        let budgets = self.budgets();
        let baseline = self.baseline.as_ref().map(Baseline::load).transpose()?;
        Ok(move |mut outcome: Outcome| {
            Limits { budgets: &budgets, baseline: baseline.as_ref() }.judge(&mut outcome.run);
            outcome
        })
    }
}

/// The bytes of each budget for RAM that the command was given, whichever command it is.
pub fn ram_budgets(given: &GivenFlags) -> impl Iterator<Item = u64> {
    given.values("budget").iter().filter_map(|text| match text.parse() {
        Ok(Budget::Cost(Cost::Ram, bytes)) => Some(bytes),
        _ => None,
    })
}
