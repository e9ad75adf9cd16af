//! The Markdown table of speed-ups, printed as its rows are measured.

use std::time::Duration;

use crate::COLUMNS;

pub struct Row {
    pub name: String,
    /// The time of the kernel as written. The row of means has none.
    pub original: Option<Duration>,
    /// Over the kernel as written, for each of [`COLUMNS`].
    pub speed_ups: [Option<f64>; COLUMNS.len()],
    /// What the tuner chose.
    pub schedule: String,
}

impl Row {
    /// `times` has that of the kernel as written, and then one for each column that `is_measured`.
    pub fn new(
        name: &str,
        times: &[Duration],
        is_measured: [bool; COLUMNS.len()],
        schedule: String,
    ) -> Self {
        let mut speed_ups = times[1..].iter().map(|&time| times[0].div_duration_f64(time));
        let speed_ups = is_measured.map(|it| it.then(|| speed_ups.next()).flatten());
        Self { name: name.into(), original: Some(times[0]), speed_ups, schedule }
    }
}

pub struct Table(Vec<Row>);

impl Table {
    pub fn start() -> Self {
        println!("| Kernel | As written | {} | Tuned schedule |", COLUMNS.join(" | "));
        println!("|---|---:|{}---|", "---:|".repeat(COLUMNS.len()));
        Self(Vec::new())
    }

    pub fn push(&mut self, row: Row) {
        let bold = if row.original.is_none() { "**" } else { "" };
        let time = row
            .original
            .map_or(String::new(), |time| format!("{:.3} ms", 1e3 * time.as_secs_f64()));
        let cells = row
            .speed_ups
            .map(|cell| cell.map_or(String::new(), |x| format!("{bold}{x:.2}x{bold}")));
        let schedule =
            if row.schedule.is_empty() { String::new() } else { format!("`{}`", row.schedule) };
        println!("| {bold}{}{bold} | {time} | {} | {schedule} |", row.name, cells.join(" | "));
        self.0.push(row);
    }

    /// Adds the geometric mean of each column that has no gap, and returns all rows.
    pub fn finish(mut self) -> Vec<Row> {
        let speed_ups = std::array::from_fn(|column| {
            let logarithms: Option<f64> =
                self.0.iter().map(|row| row.speed_ups[column].map(f64::ln)).sum();
            logarithms.map(|sum| (sum / self.0.len() as f64).exp())
        });
        self.push(Row {
            name: "Geometric mean".into(),
            original: None,
            speed_ups,
            schedule: String::new(),
        });
        self.0
    }
}
