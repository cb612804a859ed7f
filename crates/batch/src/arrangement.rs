//! Which row of the data has which item of the ledger.

/// It covers only the rows that are chosen or may have a result. A list that would count from 0 is
/// empty, which keeps the ledger of an ordinary batch small.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Arrangement {
    /// Each row's item.
    pub(crate) order: Vec<u32>,
    /// Each row's position. They rise.
    pub(crate) positions: Vec<u32>,
    pub(crate) count: usize,
}

impl Arrangement {
    /// From each row's item and position.
    pub(crate) fn of(rows: impl Iterator<Item = (u32, u32)>) -> Self {
        let (order, positions): (Vec<_>, Vec<_>) = rows.unzip();
        let count = order.len();
        let short = |list: Vec<u32>| {
            if list.iter().copied().eq(0..count as u32) { Vec::new() } else { list }
        };
        Self { order: short(order), positions: short(positions), count }
    }

    /// Each row's item and position.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (u32, u32)> {
        (0..self.count).map(|index| (entry(&self.order, index), entry(&self.positions, index)))
    }

    pub(crate) fn item_at(&self, position: u32) -> Option<usize> {
        let index = if self.positions.is_empty() {
            Some(position as usize).filter(|&index| index < self.count)
        } else {
            self.positions.binary_search(&position).ok()
        };
        index.map(|index| entry(&self.order, index) as usize)
    }
}

fn entry(list: &[u32], index: usize) -> u32 {
    list.get(index).copied().unwrap_or(index as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_back_whether_or_not_they_count_from_0() {
        for rows in [[(0, 0), (1, 1)], [(0, 7), (1, 90)], [(1, 0), (0, 1)]] {
            let arrangement = Arrangement::of(rows.into_iter());
            assert!(arrangement.rows().eq(rows));
            assert_eq!(arrangement.item_at(rows[1].1), Some(rows[1].0 as usize));
            assert_eq!(arrangement.item_at(2), None);
        }
    }
}
