//! The speed-ups as an SVG chart: bars that rise or fall from 1x, on a logarithmic scale.

use crate::COLUMNS;
use crate::table::Row;

const COLOURS: [&str; COLUMNS.len()] = ["#9aa0a6", "#8ecae6", "#219ebc", "#023047"];
const HEIGHT: f64 = 360.0;
const LEFT: f64 = 48.0;
const TOP: f64 = 84.0;
const BOTTOM: f64 = HEIGHT - 34.0;
const BAR: f64 = 15.0;
/// The width of one kernel's bars, with the gap to the next.
const GROUP: f64 = BAR * (COLUMNS.len() as f64 + 1.2);

pub fn draw(device: &str, rows: &[Row]) -> String {
    let width = (LEFT + GROUP * rows.len() as f64 + 54.0).max(640.0);
    let powers = rows.iter().flat_map(|row| row.speed_ups).flatten().map(f64::log2);
    let (low, high) =
        powers.fold((-0.25_f64, 1.0_f64), |(low, high), power| (low.min(power), high.max(power)));
    let y = |power: f64| BOTTOM - (BOTTOM - TOP) * (power - low) / (high - low);

    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0} {HEIGHT}" font-family="sans-serif" font-size="12">"#
        ),
        rectangle([0.0, 0.0, width, HEIGHT], "white"),
        text(
            [LEFT, 22.0],
            r#"font-size="15" font-weight="bold""#,
            &format!("Speed-up over the shader as written, on {device}"),
        ),
    ];
    let is_drawn = |&column: &usize| rows.iter().any(|row| row.speed_ups[column].is_some());
    for (place, column) in (0..COLUMNS.len()).filter(is_drawn).enumerate() {
        let (x, name, colour) = (LEFT + 100.0 * place as f64, COLUMNS[column], COLOURS[column]);
        parts.extend([rectangle([x, 34.0, 12.0, 12.0], colour), text([x + 17.0, 44.0], "", name)]);
    }
    for power in low.ceil() as i32..=high as i32 {
        let (level, colour) = (y(power.into()), if power == 0 { "#444" } else { "#e3e3e3" });
        parts.push(rectangle([LEFT, level - 0.5, width - LEFT - 16.0, 1.0], colour));
        parts.push(text(
            [LEFT - 6.0, level + 4.0],
            r#"text-anchor="end""#,
            &format!("{}x", 2_f64.powi(power)),
        ));
    }
    for (index, row) in rows.iter().enumerate() {
        let (gap, weight) = if row.original.is_none() { (24.0, "bold") } else { (0.0, "normal") };
        let start = LEFT + 8.0 + GROUP * index as f64 + gap;
        for (column, speed_up) in
            row.speed_ups.iter().enumerate().filter_map(|(column, cell)| Some((column, (*cell)?)))
        {
            let (x, end) = (start + BAR * column as f64, y(speed_up.log2()));
            let top = end.min(y(0.0));
            parts.push(rectangle([x, top, BAR - 1.0, (end - y(0.0)).abs()], COLOURS[column]));
            let [x, y] = [x + 11.0, top - 3.0];
            let upright = format!(
                r#"font-size="10" font-weight="{weight}" transform="rotate(-90 {x:.1} {y:.1})""#
            );
            parts.push(text([x, y], &upright, &format!("{speed_up:.2}")));
        }
        let centre = start + BAR * COLUMNS.len() as f64 / 2.0;
        parts.push(text(
            [centre, BOTTOM + 20.0],
            &format!(r#"text-anchor="middle" font-weight="{weight}""#),
            &row.name,
        ));
    }
    parts.join("\n") + "\n</svg>\n"
}

fn rectangle([x, y, width, height]: [f64; 4], colour: &str) -> String {
    format!(
        r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{colour}"/>"#
    )
}

fn text([x, y]: [f64; 2], attributes: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{content}</text>"#)
}
