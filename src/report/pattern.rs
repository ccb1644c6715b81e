//! The access pattern in a terminal: offset upwards, order to the right, and each piece as its rank's digit.

use console::Style;

use super::page::Page;
use crate::base::human::bytes;
use crate::plan::Pattern;

const ROWS: usize = 6;
const COLUMNS: usize = 72;
/// The ranks' colours, from the terminal's 256-colour palette. They are distinct on light and dark backgrounds.
const COLOURS: [u8; 8] = [33, 208, 35, 170, 178, 38, 203, 244];

pub fn draw(page: &mut Page, pattern: &Pattern) {
    let marks: Vec<_> = pattern.ranks.iter().zip(pattern.starts.iter().zip(&pattern.ends)).take(COLUMNS).collect();
    let (low, high) =
        marks.iter().fold((u64::MAX, 0), |(low, high), (_, (start, end))| (low.min(**start), high.max(**end)));
    if marks.len() < 2 || low >= high {
        return;
    }
    let width = (COLUMNS / marks.len()).min(4);
    for row in (0..ROWS).rev() {
        let cell = |(rank, (start, end)): &(&u64, (&u64, &u64))| {
            let piece_row = ((start.midpoint(**end) - low) as f64 / (high - low) as f64 * ROWS as f64) as usize;
            if piece_row.min(ROWS - 1) == row {
                page.styled(Style::new().color256(COLOURS[**rank as usize]), &rank.to_string().repeat(width))
            } else {
                " ".repeat(width)
            }
        };
        let offset = [(ROWS - 1, high), (0, low)]
            .iter()
            .find(|(labelled_row, _)| *labelled_row == row)
            .map_or(String::new(), |(_, at)| bytes(*at as f64));
        let cells: String = marks.iter().map(cell).collect();
        page.row(if row == ROWS - 1 { "pattern" } else { "" }, format!("{offset:>7} │{}", cells.trim_end()));
    }
    page.row("", format!("{:7} └ the first pieces in order, each as its rank", ""));
}
