//! Transactions: waiting for the lock, surviving a full disk and keeping the log short.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use brimful_core::StoreError;
use brimful_core::store::{Access, StoreErrorKind as Kind};
use rusqlite::Connection;

use crate::columns::Now;
use crate::failure::{Failure, Result};
use crate::files::OpenFiles;
use crate::open::{self, PAGE_SIZE, WAL_LIMIT};
use crate::reserve::Reserve;

/// How long opening waits for a lock.
const OPEN_PATIENCE: Duration = Duration::from_secs(10);
/// How long a migration waits for others to close the file. Those that are only opening it soon do.
const MIGRATION_PATIENCE: Duration = Duration::from_secs(1);
/// How long a writer pauses for readers to leave an overgrown log.
const CHECKPOINT_PATIENCE: Duration = Duration::from_millis(250);
/// The free pages that new jobs leave alone on a full disk, for rows that grow when claimed.
const SLACK: u64 = 1 << 20;

pub(crate) struct Database {
    db: Connection,
    path: PathBuf,
    files: OpenFiles,
    /// The log's size when readers last kept it from being emptied, or 0.
    wal_stuck_at: u64,
    reserve: Reserve,
}

impl Database {
    pub(crate) fn open(path: &Path, access: Access) -> std::result::Result<Self, StoreError> {
        Self::connect(path, access).map_err(|failure| failure.at(path))
    }

    fn connect(configured: &Path, access: Access) -> Result<Self> {
        let path = open::locate(configured, access)?;
        let (reserve, began) = (Reserve::of(&path), Instant::now());
        let attempt = || match open::connect(&path, access) {
            Err(mut failure) if failure.is_in_use && began.elapsed() > MIGRATION_PATIENCE => {
                failure.kind = Kind::Broken;
                Err(failure)
            }
            connected => connected,
        };
        let connect = || patiently(began + OPEN_PATIENCE, attempt);
        let db = match connect() {
            Err(Failure { kind: Kind::Full, .. }) => {
                reserve.release();
                connect()?
            }
            connected => connected?,
        };
        // A pool has to start on a full disk too, to drain it.
        if access == Access::Pool
            && let Err(failure) = reserve.admit(0)
            && failure.kind != Kind::Full
        {
            return Err(failure);
        }
        Ok(Self { db, files: OpenFiles::note(configured, &path)?, wal_stuck_at: 0, reserve, path })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Runs `body` on a snapshot. Keep it short: the log cannot be emptied meanwhile.
    pub(crate) fn read<T>(
        &self,
        deadline: Instant,
        body: impl FnMut(&Connection, Now) -> Result<T>,
    ) -> Result<T> {
        self.check_files(Kind::Broken)?;
        self.transact("BEGIN", deadline, body)
    }

    /// Runs and commits `body`, which adds no jobs and so may use the reserve.
    pub(crate) fn write<T>(
        &mut self,
        deadline: Instant,
        mut body: impl FnMut(&Connection, Now) -> Result<T>,
    ) -> Result<T> {
        match self.commit(deadline, &mut body) {
            // SQLite reports an exhausted quota as a failed write, not as a full disk.
            Err(failure) if failure.kind == Kind::Full || failure.is_failed_write => {
                self.reserve.release();
                self.empty_wal(deadline);
                self.commit(deadline, body)
            }
            written => written,
        }
    }

    /// Runs and commits `body`, which adds about `bytes` of jobs.
    pub(crate) fn grow<T>(
        &mut self,
        bytes: u64,
        deadline: Instant,
        body: impl FnMut(&Connection, Now) -> Result<T>,
    ) -> Result<T> {
        match self.reserve.admit(bytes) {
            Ok(()) => self.commit(deadline, body).inspect_err(|failure| {
                if failure.is_failed_write {
                    self.reserve.release();
                }
            }),
            // The file never shrinks, but jobs that fit well into its free pages need no new space.
            Err(Failure { kind: Kind::Full, .. })
                if self.free_bytes(deadline)? > 2 * bytes + SLACK =>
            {
                self.write(deadline, body)
            }
            Err(failure) => Err(failure),
        }
    }

    fn free_bytes(&self, deadline: Instant) -> Result<u64> {
        let free = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        self.read(deadline, |db, _| Ok(db.query_row(free, [], |row| row.get::<_, i64>(0))? as u64))
    }

    fn commit<T>(
        &mut self,
        deadline: Instant,
        body: impl FnMut(&Connection, Now) -> Result<T>,
    ) -> Result<T> {
        self.check_files(Kind::Broken)?;
        self.bound_wal(deadline);
        let value = self.transact("BEGIN IMMEDIATE", deadline, body)?;
        self.check_files(Kind::Uncertain)?;
        Ok(value)
    }

    /// Fails with `kind` if a restart would not open the files that this connection has.
    fn check_files(&self, kind: Kind) -> Result<()> {
        let Some(moved) = self.files.moved() else { return Ok(()) };
        // Emptying the log rescues its jobs if it was removed. If the database was replaced, this
        // keeps the old one's log from being applied to the new one.
        if !self.files.log_is_replaced() {
            let _ = self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
        }
        Err(Failure::moved(kind, moved))
    }

    fn transact<T>(
        &self,
        begin: &str,
        deadline: Instant,
        mut body: impl FnMut(&Connection, Now) -> Result<T>,
    ) -> Result<T> {
        let run = |sql| self.db.prepare_cached(sql)?.execute([]);
        patiently(deadline, || {
            run(begin)?;
            let _unless_committed = Rollback(&self.db);
            let value = body(&self.db, Now::read())?;
            run("COMMIT").map_err(Failure::in_commit)?;
            Ok(value)
        })
    }

    /// SQLite reuses its log only at a moment when no reader is in it, and steady writes beside
    /// steady reads leave no such moment. This makes one.
    fn bound_wal(&mut self, deadline: Instant) {
        let size = self.wal_size().unwrap_or(0);
        if size < self.wal_stuck_at {
            self.wal_stuck_at = 0;
        }
        // A reader that never leaves costs one pause for each `WAL_LIMIT`, not one for each write.
        if size > self.wal_stuck_at + WAL_LIMIT && !self.empty_wal(deadline) {
            self.wal_stuck_at = size;
        }
    }

    /// The size of the log in use. Asking the file system would make Linux refresh the file's times
    /// at the next write, and the sync after it slower.
    fn wal_size(&self) -> rusqlite::Result<u64> {
        let mut report = self.db.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?;
        let pages: i64 = report.query_row([], |row| row.get(1))?;
        Ok(pages.max(0) as u64 * PAGE_SIZE)
    }

    /// Moves the log into the database so that the next write starts it again, if readers allow.
    fn empty_wal(&self, deadline: Instant) -> bool {
        let checkpoint = || {
            let busy = self.db.query_row("PRAGMA wal_checkpoint(RESTART)", [], |row| row.get(0))?;
            if busy { Err(Failure::new(Kind::Unavailable, "the log is in use")) } else { Ok(()) }
        };
        patiently(deadline.min(Instant::now() + CHECKPOINT_PATIENCE), checkpoint).is_ok()
    }
}

/// Repeats `attempt` while the database is locked.
///
/// SQLite's own busy handler is skipped in places, such as the switch to WAL, and its pauses grow
/// to 100 ms, in which a busy peer takes the lock many times over.
fn patiently<T>(deadline: Instant, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut pause = Duration::from_micros(50);
    loop {
        match attempt() {
            Err(Failure { kind: Kind::Unavailable, .. }) if Instant::now() + pause < deadline => {
                thread::sleep(pause);
                pause = (pause * 2).min(Duration::from_millis(1));
            }
            outcome => return outcome,
        }
    }
}

struct Rollback<'a>(&'a Connection);

impl Drop for Rollback<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            let _ = self.0.execute_batch("ROLLBACK");
        }
    }
}
