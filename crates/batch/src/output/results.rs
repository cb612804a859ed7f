//! The rows and their results, as every format shows them.

use super::row_result::RowResult;
use crate::{
    Error, Ledger,
    spool::{CheckedRow, Spool},
    update::planner::RowPlan,
};

/// What the rows of an output add up to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) blocked: usize,
    pub(crate) beyond_retry: usize,
    pub(crate) warned: usize,
    pub(crate) out_of_date: usize,
    /// The cells that have got an apostrophe in front.
    pub(crate) marked: usize,
}

/// A row that has a result.
pub(super) struct Entry {
    /// How many rows of the data come before it.
    pub(super) position: usize,
    pub(super) row: CheckedRow,
    pub(super) result: RowResult,
}

pub(crate) struct Results<'a> {
    pub(super) spool: &'a Spool,
    ledger: &'a Ledger<RowResult>,
    plans: &'a [RowPlan],
    /// Which rows have ended in this command.
    has_ended: Vec<bool>,
}

impl<'a> Results<'a> {
    pub(crate) fn new(
        spool: &'a Spool,
        ledger: &'a Ledger<RowResult>,
        plans: &'a [RowPlan],
    ) -> Self {
        Self { spool, ledger, plans, has_ended: vec![false; plans.len()] }
    }

    pub(super) fn len(&self) -> usize {
        self.plans.len()
    }

    pub(super) fn note_end(&mut self, index: usize) {
        self.has_ended[index] = true;
    }

    /// Whether the row at `index` may still get another result.
    pub(super) fn is_open(&self, index: usize) -> bool {
        self.plans.get(index).is_some_and(|row| row.is_due() && !self.has_ended[index])
    }

    /// The index after the last row that has a result.
    pub(super) fn end(&self) -> usize {
        self.plans.iter().rposition(|row| self.ledger.has_result(row.item)).map_or(0, |it| it + 1)
    }

    /// Each result as the ledger has it.
    pub(super) fn stored(&self) -> impl Iterator<Item = Result<RowResult, Error>> {
        self.plans.iter().filter_map(|row| self.ledger.result(row.item).transpose())
    }

    /// The row at `index` if it has a result, which is then counted in `totals`.
    pub(super) fn entry(&self, index: usize, totals: &mut Totals) -> Result<Option<Entry>, Error> {
        let plan = &self.plans[index];
        let Some(mut result) = self.ledger.result(plan.item)? else { return Ok(None) };
        totals.blocked += usize::from(result.is_blocked);
        totals.beyond_retry += usize::from(result.is_beyond_retry());
        totals.warned += usize::from(!result.warnings.is_empty());
        let is_stale = plan.stays_stale || !self.has_ended[index];
        let meanwhile = result.reads.has_changed_file().then_some("a file that was read");
        if let Some(what) = plan.stale.as_deref().filter(|_| is_stale).or(meanwhile) {
            totals.out_of_date += 1;
            result.warnings.push(format!("out of date: {what} changed since this result"));
        }
        let position = self.spool.candidates[index].position as usize;
        Ok(Some(Entry { position, row: self.spool.row(index)?, result }))
    }
}
