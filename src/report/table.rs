//! Rows of cells, for the terminal and for a page.

use console::measure_text_width;

#[derive(Default)]
pub struct Table {
    pub head: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    pub tone: Tone,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
    Wary,
}

impl Tone {
    pub fn of(is_good: Option<bool>) -> Self {
        is_good.map_or(Self::Plain, |is_good| if is_good { Self::Good } else { Self::Bad })
    }

    pub fn class(self) -> &'static str {
        ["plain", "good", "bad", "wary"][self as usize]
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.into(), tone: Tone::Plain }
    }
}

/// Formats a metric as a cell, which is empty if the metric is undefined.
pub fn cell(figure: Option<f64>, unit: impl Fn(f64) -> String) -> Cell {
    figure.map(unit).unwrap_or_default().into()
}

impl Table {
    pub fn new(head: impl IntoIterator<Item = impl Into<String>>, rows: Vec<Vec<Cell>>) -> Self {
        let mut table = Self { head: head.into_iter().map(Into::into).collect(), rows };
        for column in (0..table.head.len()).rev() {
            if table.rows.iter().all(|row| row[column].text.is_empty()) {
                table.head.remove(column);
                table.rows.iter_mut().for_each(|row| _ = row.remove(column));
            }
        }
        table
    }

    pub fn to_text(&self, colour: bool) -> String {
        let head: Vec<Cell> = self.head.iter().map(Cell::from).collect();
        let lines = || [&head].into_iter().chain(&self.rows);
        let widths: Vec<usize> = (0..head.len())
            .map(|column| lines().map(|row| measure_text_width(&row[column].text)).max().unwrap_or(0))
            .collect();
        let line = |(index, row): (usize, &Vec<Cell>)| {
            let cell = |(cell, width): (&Cell, &usize)| {
                let style = console::style(&cell.text).force_styling(colour);
                let styled = match cell.tone {
                    _ if index == 0 => style.dim(),
                    Tone::Plain => style,
                    Tone::Good => style.green(),
                    Tone::Bad => style.red(),
                    Tone::Wary => style.yellow(),
                };
                format!("  {styled}{}", " ".repeat(width - measure_text_width(&cell.text)))
            };
            row.iter().zip(&widths).map(cell).collect::<String>().trim_end().to_string() + "\n"
        };
        lines().enumerate().map(line).collect()
    }
}
