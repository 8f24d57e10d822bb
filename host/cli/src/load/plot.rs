//! The rows as an SVG: latency against loss on the left, and the pool over time on the right.

use std::fs::File;
use std::io::Write;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::report::{percent, time};
use super::row::Row;
use super::stream_plot;
use super::workload::Workload;

pub(super) type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub(super) const FONT: &str = "sans-serif";
const GRID: RGBColor = RGBColor(232, 232, 232);
/// Okabe and Ito's colours, which readers with colour blindness can tell apart.
pub(super) const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

pub(super) fn write(mut file: File, workload: &Workload, rows: &[Row]) -> Result<()> {
    let mut svg = String::new();
    if workload.has_named_streams() {
        stream_plot::draw(&mut svg, workload, rows)?;
    } else {
        draw(&SVGBackend::with_string(&mut svg, (1100, 520)).into_drawing_area(), workload, rows)?;
    }
    file.set_len(0)?;
    Ok(file.write_all(svg.as_bytes())?)
}

fn draw(page: &Area<'_>, workload: &Workload, rows: &[Row]) -> Result<()> {
    page.fill(&WHITE)?;
    let (shared, labels) = labels(rows);
    let page = page.margin(12, 4, 8, 8).titled(&workload.to_string(), (FONT, 22))?;
    let (left, right) = page.titled(&shared, (FONT, 18))?.split_horizontally(640);
    latency_against_loss(&left, rows, &labels)?;
    let (top, bottom) = right.split_vertically(right.dim_in_pixel().1 * 3 / 5);
    over_time(&top, "Tasks in the queue", rows, |[_, queued, _]| queued)?;
    over_time(&bottom, "Threads", rows, |[_, _, threads]| threads)?;
    Ok(page.present()?)
}

/// What all the rows have in common, and what sets each apart.
pub(super) fn labels(rows: &[Row]) -> (String, Vec<String>) {
    let parts: [fn(&Row) -> String; 4] = [
        |row| if row.baseline { "plain queue" } else { "brimful" }.into(),
        |row| row.policy.clone(),
        |row| format!("{} threads", row.threads()),
        |row| format!("queue {}", row.queue_capacity),
    ];
    let (shared, varied): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|part| rows.iter().all(|row| part(row) == part(&rows[0])));
    let shared = &shared[usize::from(rows.iter().all(|row| !row.baseline))..];
    let join = |parts: &[fn(&Row) -> String], row| {
        parts.iter().map(|part| part(row)).collect::<Vec<_>>().join(", ")
    };
    (join(shared, &rows[0]), rows.iter().map(|row| join(&varied, row)).collect())
}

/// An axis that starts at zero and leaves some room at the top.
fn axis(values: impl Iterator<Item = f64>, least: f64) -> std::ops::Range<f64> {
    0.0..values.fold(least, f64::max) * 1.15
}

fn latency_against_loss(area: &Area<'_>, rows: &[Row], labels: &[String]) -> Result<()> {
    let across = axis(rows.iter().map(|row| row.unserved_percent), 1.0);
    let up = axis(rows.iter().filter_map(|row| row.total_p99_seconds), 1e-6);
    let (scale, unit) = if up.end < 2.0 { (1e3, "ms") } else { (1.0, "s") };
    let mut chart = ChartBuilder::on(area)
        .caption("Latency against loss: lower left is better", (FONT, 20))
        .margin(14)
        .x_label_area_size(48)
        .y_label_area_size(92)
        .build_cartesian_2d(across.clone(), 0.0..up.end * scale)?;
    (chart.configure_mesh().x_labels(6).y_labels(6).max_light_lines(0).bold_line_style(GRID))
        .x_label_formatter(&|share| format!("{}%", plain(*share)))
        .y_label_formatter(&|time| format!("{} {unit}", plain(*time)))
        .x_desc("tasks not served")
        .y_desc("P99 of total time")
        .label_style((FONT, 16))
        .draw()?;
    let mut taken: Vec<(i32, i32)> = Vec::new();
    for ((row, label), colour) in rows.iter().zip(labels).zip(COLOURS.iter().cycle()) {
        let Some(p99) = row.total_p99_seconds else { continue };
        let point = (row.unserved_percent, p99 * scale);
        let (x, y) = chart.backend_coord(&point);
        // A label moves up until it is clear of the others.
        let is_clear = |lift: &i32| {
            taken.iter().all(|(tx, ty)| (tx - x).abs() > 300 || (ty - y + lift).abs() >= 18)
        };
        let lift = (14..).step_by(6).find(is_clear).unwrap_or(14);
        taken.push((x, y - lift));
        let (side, gap) =
            if point.0 > across.end * 0.5 { (HPos::Right, -6) } else { (HPos::Left, 6) };
        let figures = format!("{}, {} unserved", time(Some(p99)), percent(row.unserved_percent));
        let text = if label.is_empty() { figures } else { format!("{label}: {figures}") };
        let style = (FONT, 18).into_font().color(colour).pos(Pos::new(side, VPos::Center));
        let dot = EmptyElement::at(point) + Circle::new((0, 0), 7, colour.filled());
        chart.draw_series([dot + Text::new(text, (gap, -lift), style)])?;
    }
    Ok(())
}

fn over_time(area: &Area<'_>, title: &str, rows: &[Row], pick: fn([f64; 3]) -> f64) -> Result<()> {
    let points = || rows.iter().flat_map(|row| row.timeline.points());
    let end = points().map(|[seconds, ..]| seconds).fold(0.01, f64::max);
    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT, 20))
        .margin(14)
        .x_label_area_size(24)
        .y_label_area_size(44)
        .build_cartesian_2d(0.0..end, axis(points().map(pick), 1.0))?;
    (chart.configure_mesh().x_labels(7).y_labels(5).max_light_lines(0).bold_line_style(GRID))
        .x_label_formatter(&|seconds| format!("{} s", plain(*seconds)))
        .y_label_formatter(&|count| plain(*count))
        .label_style((FONT, 16))
        .draw()?;
    for (row, colour) in rows.iter().zip(COLOURS.iter().cycle()) {
        let line = row.timeline.points().map(|point| (point[0], pick(point)));
        chart.draw_series(LineSeries::new(line, colour.stroke_width(2)))?;
    }
    Ok(())
}

/// A tick's value, with no trailing zeros.
fn plain(value: f64) -> String {
    ((value * 1e6).round() / 1e6).to_string()
}
