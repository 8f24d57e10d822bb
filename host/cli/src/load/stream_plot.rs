//! The streams as an SVG: for each, one bar a setting, for its share answered in time and its latency.

use anyhow::Result;
use brimful::Period;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::plot::{Area, COLOURS, FONT, labels};
use super::report::time;
use super::row::Row;
use super::stream::{Stream, StreamRow};
use super::workload::Workload;

const TOP: i32 = 108;
/// The height of a stream's heading, and of each of its bars with the gap below.
const HEADING: i32 = 44;
const LINE: i32 = 32;
/// The width of a column of bars with their figures, and the length of the longest bar.
const COLUMN: i32 = 380;
const BAR: f64 = 270.0;
const TRACK: RGBColor = RGBColor(238, 238, 238);
const FAINT: RGBColor = RGBColor(90, 90, 90);

pub(super) fn draw(svg: &mut String, workload: &Workload, rows: &[Row]) -> Result<()> {
    let (shared, labels) = labels(rows);
    let longest_label = labels.iter().map(String::len).max().unwrap_or(0) as i32;
    let left = (60 + 9 * longest_label).max(260);
    let (columns, width) = ([left, left + COLUMN], left + 2 * COLUMN - 20);
    let block = HEADING + LINE * rows.len() as i32;
    let height = TOP + block * workload.streams.len() as i32 + 12;
    let page = SVGBackend::with_string(svg, (width as u32, height as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    write(&page, &workload.to_string(), (20, 26), 22, BLACK)?;
    write(&page, &shared, (20, 54), 19, FAINT)?;
    write(&page, "Answered in time", (columns[0], TOP - 12), 22, BLACK)?;
    write(&page, "P99 of those that ran", (columns[1], TOP - 12), 22, BLACK)?;

    let p99 = |result: &StreamRow| result.stream_p99_seconds.unwrap_or(0.0);
    let slowest = rows.iter().flat_map(|row| &row.streams).map(p99).fold(1e-9, f64::max);
    for (index, stream) in workload.streams.iter().enumerate() {
        let top = TOP + block * index as i32;
        write(&page, &heading(workload, stream), (20, top + 26), 20, BLACK)?;
        for (line, (row, label)) in rows.iter().zip(&labels).enumerate() {
            let (result, y) = (&row.streams[index], top + HEADING + LINE * line as i32 + LINE / 2);
            // With a baseline, the plain queue is orange and the pool as configured is blue.
            let colour = COLOURS[(line ^ usize::from(rows[0].baseline)) % COLOURS.len()];
            write(&page, label, (40, y), 19, colour)?;
            let in_time = format!("{:.1}%", result.in_time_percent);
            bar(&page, (columns[0], y), result.in_time_percent / 100.0, &in_time, colour)?;
            bar(
                &page,
                (columns[1], y),
                p99(result) / slowest,
                &time(result.stream_p99_seconds),
                colour,
            )?;
        }
    }
    Ok(page.present()?)
}

fn heading(workload: &Workload, stream: &Stream) -> String {
    let Stream { name, rate, tenants, deadline, .. } = stream;
    let mut text =
        format!("{name}: {rate} tasks a second of {}", Period(workload.task_time(stream)));
    match tenants {
        0 => {}
        1 => text.push_str(", from 1 tenant"),
        _ => text.push_str(&format!(", from {tenants} tenants")),
    }
    text.extend(deadline.map(|deadline| format!(", wanted within {}", Period(deadline))));
    text
}

fn bar(
    page: &Area<'_>,
    (x, y): (i32, i32),
    share: f64,
    figure: &str,
    colour: RGBColor,
) -> Result<()> {
    for (length, colour) in [(BAR, TRACK), (BAR * share, colour)] {
        page.draw(&Rectangle::new([(x, y - 11), (x + length as i32, y + 11)], colour.filled()))?;
    }
    write(page, figure, (x + BAR as i32 + 10, y), 20, colour)
}

fn write(page: &Area<'_>, text: &str, at: (i32, i32), size: i32, colour: RGBColor) -> Result<()> {
    let style = (FONT, size).into_font().color(&colour).pos(Pos::new(HPos::Left, VPos::Center));
    Ok(page.draw_text(text, &style, at)?)
}
