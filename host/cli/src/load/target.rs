//! What a setting must achieve, and which does so most cheaply.

use std::time::Duration;

use super::row::Row;
use crate::output::brief;

#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) p99: Duration,
    /// In percent.
    pub(super) loss: f64,
}

impl Target {
    /// Marks the rows, and names the one with the fewest threads and then the shortest queue.
    pub(super) fn judge(self, rows: &mut [Row]) -> Result<String, String> {
        for row in rows.iter_mut() {
            let is_sound = !row.generator_fell_behind && !row.interrupted;
            let is_quick = row.total_p99_seconds.is_some_and(|p99| p99 <= self.p99.as_secs_f64());
            row.meets_target = Some(is_sound && is_quick && row.unserved_percent <= self.loss);
            row.recommended = Some(false);
        }
        let target =
            format!("a P99 within {} and at most {}% unserved", brief(self.p99), self.loss);
        let meeting = rows.iter_mut().filter(|row| row.meets_target == Some(true));
        match meeting.min_by_key(|row| (row.max_threads, row.queue_capacity)) {
            Some(row) => {
                row.recommended = Some(true);
                Ok(format!("The smallest setting with {target}: {}.", row.setting()))
            }
            None => Err(format!("No setting that was tried has {target}; try more threads.")),
        }
    }
}
