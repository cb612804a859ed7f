//! The apostrophe that keeps a spreadsheet from running a cell of a CSV file as a formula.

/// Whether `cell` is written with an apostrophe in front. One that begins with apostrophes of its own
/// gets one more, so that [`unmarked`] gives back every cell as it was.
pub(crate) fn needs_mark(cell: &str) -> bool {
    let cell = cell.trim_start_matches('\'');
    let start = cell.trim_start();
    let is_formula = match start.strip_prefix(['+', '-']) {
        Some(rest) => !is_figures(rest),
        None => start.starts_with(['=', '@', '＝', '＋', '－', '＠']),
    };
    is_formula || cell.starts_with(['\t', '\r'])
}

/// An amount or a telephone number. With no letter, it can name neither a function nor a cell.
fn is_figures(text: &str) -> bool {
    let is_figure =
        |sign: char| sign.is_ascii_digit() || " \u{a0}\u{202f}.,'’%()-/$€£¥₹".contains(sign);
    text.chars().all(is_figure) || text.replacen(',', ".", 1).parse().is_ok_and(f64::is_finite)
}

/// A cell of a batch's own output, as it was before it was marked.
pub(super) fn unmarked(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_mark(rest)).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_and_telephone_numbers_are_no_formulas() {
        for cell in
            ["-1,234.56", "-12%", "+44 20 7946 0000", "+1 (202) 555-0143", "-$5", "-1e5", "-"]
        {
            assert!(!needs_mark(cell), "{cell}");
        }
    }

    #[test]
    fn what_could_run_is_marked_and_comes_back() {
        for cell in ["=1+1", "- item", "-A1", "+cmd|x", " @x", "\t1", "-2+3+cmd|y", "'=1", "-inf"] {
            assert!(needs_mark(cell), "{cell}");
            assert_eq!(unmarked(&format!("'{cell}")), cell);
        }
    }

    #[test]
    fn another_apostrophe_stays() {
        assert_eq!(unmarked("'tis"), "'tis");
    }
}
