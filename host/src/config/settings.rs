//! A pool's effective settings: every default filled in, every limit checked.

use std::collections::BTreeMap;
use std::time::Duration;

use super::keys::pool_keys;

/// When a pool starts threads beyond `core_threads`.
///
/// ```
/// use brimful::{Growth, Pool};
///
/// let pool = Pool::builder("io").core_threads(2).max_threads(64).growth(Growth::ThreadsFirst);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Growth {
    /// When the queue is full, as the JDK does.
    #[default]
    QueueFirst,
    /// When no thread is idle. Tasks are queued only at `max_threads`.
    ThreadsFirst,
}

impl Growth {
    /// The value as a config file spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::QueueFirst => "queue-first",
            Self::ThreadsFirst => "threads-first",
        }
    }
}

/// Which jobs go to the pool's store.
///
/// ```
/// let pool = brimful::Pool::builder("mail").store_jobs(brimful::StoreJobs::All);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreJobs {
    /// Those that do not fit. A crash loses the jobs that were in memory.
    Overflow,
    /// Every job, before it is acknowledged. A crash loses none.
    All,
}

impl StoreJobs {
    /// The value as a config file spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Overflow => "overflow",
            Self::All => "all",
        }
    }
}

/// How stored jobs are retried.
///
/// ```
/// use brimful::{Pool, Retry};
///
/// let pool = Pool::builder("mail").retry(Retry { attempts: 5, ..Retry::default() });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// How many times a job may be started before it is dead. The default is 20.
    pub attempts: u32,
    /// The pause after the first failure, which doubles after each. The default is 1 s.
    pub backoff: Duration,
    /// The longest pause. The default is 1 h.
    pub max_backoff: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 20,
            backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(3600),
        }
    }
}

/// One `[pools.NAME.labels.LABEL]` table: how the tasks with that label share the pool.
///
/// ```
/// use brimful::{LabelSettings, Pool};
///
/// let pool = Pool::builder("api")
///     .core_threads(8)
///     .label("checkout", LabelSettings::default().weight(8))
///     .label("reports", LabelSettings::default().max_running(2))
///     .build()?;
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LabelSettings {
    /// Its share of thread time beside other labels that have tasks, from 1 to 10,000. The default
    /// is 1, which is also the weight of all the tasks whose label has no table, together.
    pub weight: u32,
    /// The most of its tasks that run at once, up to `max_threads`. By default there is no cap.
    pub max_running: Option<usize>,
    /// Replaces the pool's `deadline` for its closures.
    pub deadline: Option<Duration>,
}

impl Default for LabelSettings {
    fn default() -> Self {
        Self { weight: 1, max_running: None, deadline: None }
    }
}

impl LabelSettings {
    /// Sets [`weight`](#structfield.weight).
    #[must_use]
    pub fn weight(self, weight: u32) -> Self {
        Self { weight, ..self }
    }

    /// Sets [`max_running`](#structfield.max_running).
    #[must_use]
    pub fn max_running(self, max_running: usize) -> Self {
        Self { max_running: Some(max_running), ..self }
    }

    /// Sets [`deadline`](#structfield.deadline).
    #[must_use]
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }
}

macro_rules! declare_settings {
    (
        with_defaults { $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $read:ident;)* }
        optional { $($(#[$optional_doc:meta])* $optional:ident: $inner:ty, $read_inner:ident;)* }
    ) => {
        /// The settings that a pool runs with: a [`PoolConfig`](crate::PoolConfig) whose defaults
        /// have been filled in and whose limits have been checked.
        ///
        /// ```
        /// let pool = brimful::Pool::builder("example").core_threads(2).build()?;
        /// assert_eq!(pool.info().settings.max_threads, 2);
        /// # Ok::<(), brimful::Error>(())
        /// ```
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Settings {
            /// How many threads start before anything is queued.
            pub core_threads: usize,
            /// The most threads.
            pub max_threads: usize,
            /// What comes before the number in a thread's name.
            pub thread_prefix: String,
            $($(#[$doc])* pub $key: $type,)*
            $($(#[$optional_doc])* pub $optional: Option<$inner>,)*
        }

        impl Settings {
            /// These threads, with the default for every other key.
            pub(crate) fn new(core_threads: usize, max_threads: usize, thread_prefix: String) -> Self {
                Self {
                    core_threads,
                    max_threads,
                    thread_prefix,
                    $($key: $default,)*
                    $($optional: None,)*
                }
            }
        }
    };
}

pool_keys!(declare_settings);
