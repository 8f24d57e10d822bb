//! The status socket. Each client is sent the report and hung up on; nothing is ever read from one.
//!
//! The socket belongs to the process that has locked the file beside it, `PATH.lock`. The system
//! frees that lock when the process dies, so whoever gets it knows that any socket there is stale.
//! A second process waits for the lock, and takes over when the first has gone.
//!
//! A fault here is logged and never fails a load, since a service can do its work without this.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::gather;
use crate::pools::registry::Registry;
use crate::util::poison::lock;
use crate::util::text::printable;

/// How long one client may keep the next waiting.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// A pause after each client, so that one that asks in a loop takes little from the pools.
const PAUSE: Duration = Duration::from_millis(10);

/// Answers on a socket until it is dropped.
pub(crate) struct Server {
    shared: Arc<Shared>,
    /// A forked child must leave its parent's socket alone.
    pid: u32,
}

struct Shared {
    path: PathBuf,
    /// `None` once the server has been dropped.
    serving: Mutex<Option<Serving>>,
}

struct Serving {
    registry: Arc<Registry>,
    /// The locked file, once the socket is this process's.
    lock_file: Option<File>,
}

impl Server {
    pub(crate) fn start(path: PathBuf, registry: &Arc<Registry>) -> Self {
        let serving = Serving { registry: Arc::clone(registry), lock_file: None };
        let shared = Arc::new(Shared { path, serving: Mutex::new(Some(serving)) });
        // The first try is made here, so that the socket exists by the time that the load returns.
        let listener = shared.listen().inspect_err(|error| shared.warn(error)).ok().flatten();
        let on_thread = Arc::clone(&shared);
        let thread = thread::Builder::new().name("brimful-status".into());
        if let Err(error) = thread.spawn(move || on_thread.serve(listener)) {
            shared.warn(&error);
        }
        Self { shared, pid: std::process::id() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.shared.path
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.pid != std::process::id() {
            return;
        }
        let serving = lock(&self.shared.serving).take();
        if serving.as_ref().is_some_and(|serving| serving.lock_file.is_some()) {
            // This wakes the thread, which then finds that it is no longer wanted.
            let _ = UnixStream::connect(self.path());
            let _ = fs::remove_file(self.path());
        }
    }
}

impl Shared {
    fn serve(&self, mut listener: Option<UnixListener>) {
        while lock(&self.serving).is_some() {
            match listener.as_ref().map(UnixListener::accept) {
                Some(Ok((client, _))) => {
                    // A client that hangs up or does not read has only itself to blame.
                    let _ = self.answer(client);
                    thread::sleep(PAUSE);
                }
                // The process may be out of file descriptors.
                Some(Err(_)) => thread::sleep(RETRY_EVERY),
                None => {
                    thread::sleep(RETRY_EVERY);
                    listener = self.listen().ok().flatten();
                }
            }
        }
    }

    /// Takes the socket over. It gives `None` if the server has been dropped.
    fn listen(&self) -> io::Result<Option<UnixListener>> {
        let Some(serving) = &mut *lock(&self.serving) else { return Ok(None) };
        let mut options = File::options();
        let lock_file = options
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.path.with_added_extension("lock"))?;
        lock_file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another process answers there"),
            TryLockError::Error(error) => error,
        })?;
        if fs::symlink_metadata(&self.path).is_ok_and(|there| !there.file_type().is_socket()) {
            return Err(io::Error::other("it is a file, and not a socket"));
        }
        let listener = bind_for_owner(&self.path)?;
        serving.lock_file = Some(lock_file);
        Ok(Some(listener))
    }

    fn answer(&self, mut client: UnixStream) -> io::Result<()> {
        let status = lock(&self.serving).as_ref().map(|serving| gather(&serving.registry));
        let Some(status) = status else { return Ok(()) };
        let (report, deadline) = (serde_json::to_vec(&status)?, Instant::now() + WRITE_TIMEOUT);
        for part in report.chunks(16 << 10) {
            // A time-out of zero is an error, which ends the answer.
            client.set_write_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
            client.write_all(part)?;
        }
        Ok(())
    }

    fn warn(&self, error: &io::Error) {
        let path = printable(&self.path.to_string_lossy());
        tracing::warn!(target: "brimful", "the status socket {path} cannot be opened yet ({error}); it is tried every second");
    }
}

/// A new socket's permissions follow the umask. So it is made in a private folder, and moved to
/// `path`, over any stale one, only once it is closed to others.
fn bind_for_owner(path: &Path) -> io::Result<UnixListener> {
    let folder = path.with_added_extension("new");
    let private = folder.join("s");
    let clear = || {
        let _ = fs::remove_file(&private);
        let _ = fs::remove_dir(&folder);
    };
    clear();
    DirBuilder::new().mode(0o700).create(&folder)?;
    let listener = UnixListener::bind(&private).and_then(|listener| {
        fs::set_permissions(&private, Permissions::from_mode(0o600))?;
        fs::rename(&private, path).map(|()| listener)
    });
    clear();
    listener
}

pub(super) fn connect(path: &Path) -> io::Result<impl io::Read> {
    let stream = UnixStream::connect(path)?;
    stream.set_read_timeout(Some(READ_TIMEOUT))?;
    Ok(stream)
}
