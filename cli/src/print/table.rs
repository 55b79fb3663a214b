//! Columns of text.

use std::fmt::{self, Display};

use microrig_sim::support::text::shortened;
use unicode_width::UnicodeWidthStr;

/// The most letters of a cell. Converters give tensors names of hundreds; the report has them whole.
const MAX_WIDTH: usize = 48;

pub struct Table {
    is_right_aligned: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A heading that starts with `>` makes its column right-aligned.
    pub fn new(headings: &[&str]) -> Self {
        let row = headings.iter().map(|heading| heading.trim_start_matches('>').to_string()).collect();
        Self { is_right_aligned: headings.iter().map(|heading| heading.starts_with('>')).collect(), rows: vec![row] }
    }

    pub fn row(&mut self, cells: &[&dyn Display]) {
        self.rows.push(cells.iter().map(|cell| shortened(&cell.to_string(), MAX_WIDTH)).collect());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.is_right_aligned.len()).map(width).collect();
        let cell = |(column, text): (usize, &String)| {
            let padding = " ".repeat(widths[column] - text.width());
            if self.is_right_aligned[column] { format!("  {padding}{text}") } else { format!("  {text}{padding}") }
        };
        let line = |row: &Vec<String>| row.iter().enumerate().map(cell).collect::<String>().trim_end().to_string();
        f.write_str(&Vec::from_iter(self.rows.iter().map(line)).join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::Table;

    #[test]
    fn columns_line_up_after_wide_and_combining_letters() {
        let mut table = Table::new(&["name", ">n"]);
        table.row(&[&"入力", &1]);
        table.row(&[&"e\u{301}", &22]);
        assert_eq!(table.to_string(), "  name   n\n  入力   1\n  e\u{301}     22");
    }
}
