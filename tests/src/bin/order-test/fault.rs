//! The ways in which a sequence can fail.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    NothingTwice,
    NoHolds,
    CancelHolds,
    BudgetHolds,
    TotalsAreRight,
    PruneKeepsWhatIsNeeded,
    Completes,
    /// Nothing hangs or panics.
    Ends,
}

pub struct Fault {
    pub promise: Promise,
    pub detail: String,
}

impl Promise {
    pub fn broken(self, detail: impl Into<String>) -> Fault {
        Fault { promise: self, detail: detail.into() }
    }

    pub fn requires(self, holds: bool, detail: impl FnOnce() -> String) -> Result<(), Fault> {
        if holds { Ok(()) } else { Err(self.broken(detail())) }
    }
}
