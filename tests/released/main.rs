//! The service that `.ci/released` runs on the first release's plugin files.
//!
//! `store` dispatches three jobs and fails each for good. `replay` expects the store to give them back.

use std::sync::mpsc;
use std::time::Duration;

use brimful::{Job, JobError, Placement, Pools};

#[derive(serde::Serialize, serde::Deserialize)]
struct Note(u32);

impl Job for Note {
    const KIND: &str = "note";
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let is_storing = std::env::args().any(|argument| argument == "store");
    let pools = Pools::load("brimful.toml")?;
    let pool = pools.get("jobs")?;
    let (sender, seen) = mpsc::channel();
    pool.register_job(move |note: &Note, _| {
        sender.send(note.0)?;
        if is_storing { Err(JobError::permanent("not yet")) } else { Ok(()) }
    })?;
    if is_storing {
        for number in 0..3 {
            assert!(matches!(pool.dispatch(Note(number)), Ok(Placement::Stored(_))));
        }
    }

    let next = |_| seen.recv_timeout(Duration::from_secs(60));
    let mut numbers = (0..3).map(next).collect::<Result<Vec<_>, _>>()?;
    numbers.sort_unstable();
    assert_eq!(numbers, [0, 1, 2]);
    Ok(pools.close()?)
}
