//! Aligned columns, with wide characters counted as two.

use super::style::{self, Paint};
use super::wrap::{self, Span, Wrapper, visible_width};

const NARROWEST_COLUMN: usize = 24;

fn widths(rows: impl Iterator<Item = Vec<usize>>) -> Vec<usize> {
    let mut widths: Vec<usize> = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(widest, width)| *widest = width.max(*widest));
    }
    widths
}

fn padding(cell: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(visible_width(cell)))
}

/// A plain listing. On a terminal its last column wraps, or goes below the others if there is no room beside them.
pub fn columns(rows: &[Vec<String>], terminal_width: Option<usize>) -> String {
    let widths = widths(
        rows.iter()
            .map(|row| row.iter().map(|cell| visible_width(cell)).collect()),
    );
    let line = |row: &Vec<String>| {
        let Some((last, others)) = row.split_last() else {
            return String::new();
        };
        let cells = others
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}  ", padding(cell, *width)));
        let start: String = cells.collect();
        let (used, needed) = (
            visible_width(&start),
            widths[others.len()].min(NARROWEST_COLUMN),
        );
        let line = match terminal_width {
            Some(width) if used + needed > width => {
                format!("{}\n    {}", start.trim_end(), wrap::plain(last, 4, width))
            }
            Some(width) => start + &wrap::plain(last, used, width),
            None => start + last,
        };
        line.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A Markdown table. The first row is the header; cells wrap when it is wider than the terminal.
pub fn ruled(
    rows: &[Vec<Vec<Span>>],
    right_aligned: &[bool],
    paint: Paint,
    terminal_width: usize,
) -> String {
    let natural = |cell: &Vec<Span>| cell.iter().map(|(_, text)| visible_width(text)).sum();
    let mut widths = widths(rows.iter().map(|row| row.iter().map(natural).collect()));
    let room = terminal_width.saturating_sub(3 * widths.len());
    let mut widest = widths
        .iter()
        .copied()
        .max()
        .unwrap_or(0)
        .min(terminal_width);
    while widest > 4 && widths.iter().map(|width| widest.min(*width)).sum::<usize>() > room {
        widest -= 1;
    }
    widths
        .iter_mut()
        .for_each(|width| *width = widest.min(*width));
    let wrapped = |(cell, width): (&Vec<Span>, &usize)| {
        let (mut wrapper, mut text) = (Wrapper::for_cell(paint, *width), String::new());
        cell.iter()
            .for_each(|(style, piece)| wrapper.push(*style, piece, &mut text));
        wrapper.flush(&mut text);
        text.lines().map(str::to_owned).collect::<Vec<_>>()
    };
    let mut table = String::new();
    for (index, row) in rows.iter().enumerate() {
        let cells: Vec<_> = row.iter().zip(&widths).map(wrapped).collect();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let aligned = widths.iter().enumerate().map(|(column, width)| {
                let text = cells
                    .get(column)
                    .and_then(|cell| cell.get(line))
                    .map_or("", String::as_str);
                if right_aligned.get(column) == Some(&true) {
                    padding(text, *width) + text
                } else {
                    text.to_owned() + &padding(text, *width)
                }
            });
            table += aligned
                .collect::<Vec<_>>()
                .join(&paint.apply(style::DIM, " │ "))
                .trim_end();
            table.push('\n');
        }
        if index == 0 {
            table += &paint.apply(
                style::DIM,
                &widths
                    .iter()
                    .map(|width| "─".repeat(*width))
                    .collect::<Vec<_>>()
                    .join("─┼─"),
            );
            table.push('\n');
        }
    }
    table
}
