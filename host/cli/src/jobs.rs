//! `brimful jobs`

mod view;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use brimful::store::{JobState, Query};
use brimful::{Backlog, Config, JobId, Loader};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};

use self::view::{as_json, describe, listing};
use crate::output::{Output, Usage, brief, note, table};

/// How many jobs one transaction changes, so that a running service is never held up for long.
const PAGE: u32 = 1000;
/// How many skipped jobs are named in the notes. `--json` has them all.
const MOST_NAMED: usize = 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Count the jobs of each kind in each state, with the age of the oldest
    Summary(Place),
    /// List jobs, oldest first, a page at a time
    List {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        filter: Filter,
        /// The most jobs to list, up to 10,000
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=10_000))]
        limit: u32,
        /// Start after this job
        #[arg(long, value_name = "ID")]
        after: Option<JobId>,
    },
    /// Show one job, with its payload
    Show {
        #[command(flatten)]
        place: Place,
        /// The job
        id: JobId,
    },
    /// Make jobs due now, with all their attempts
    Retry(Selection),
    /// Delete jobs for good
    Delete {
        #[command(flatten)]
        selection: Selection,
        /// Confirm deleting more than one job
        #[arg(long)]
        yes: bool,
    },
    /// Create each pool's store, or bring it to the current schema, without running any job
    Migrate(Place),
}

#[derive(clap::Args)]
pub(crate) struct Place {
    /// The TOML file
    config: PathBuf,
    /// The pool, if several have a store
    #[arg(long)]
    pool: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Filter {
    /// Only jobs of this kind
    #[arg(long)]
    kind: Option<String>,
    /// Only jobs in this state
    #[arg(long, value_parser = PossibleValuesParser::new(JobState::ALL.map(JobState::as_str))
        .try_map(|name| JobState::named(&name).ok_or("no such state")))]
    state: Option<JobState>,
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    #[command(flatten)]
    place: Place,
    /// The jobs. Those that an instance has claimed are left alone
    #[arg(required_unless_present_any = ["kind", "state", "all"], conflicts_with_all = ["kind", "state", "all"])]
    ids: Vec<JobId>,
    #[command(flatten)]
    filter: Filter,
    /// Every job
    #[arg(long, conflicts_with_all = ["kind", "state"])]
    all: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Retry,
    Delete,
}

/// What a [`Change`] has done so far.
#[derive(Default)]
struct Changed {
    count: u64,
    skipped: u64,
    /// The dead jobs that were skipped because their key is held, each with the holder.
    keys_taken: Vec<(JobId, JobId)>,
}

pub(crate) fn run(command: &Command, loader: &Loader, output: Output) -> Result<ExitCode> {
    match command {
        Command::Migrate(place) => {
            let (config, pools) = place.pools(loader)?;
            pools.iter().try_for_each(|pool| loader.migrate(&config, pool))?;
            output.show(&json!({ "migrated": pools }), || {
                format!("up to date: {}", pools.join(", "))
            })?;
        }
        Command::Summary(place) => summary(place, loader, output)?,
        Command::List { place, filter, limit, after } => {
            list(&mut place.open(loader)?, filter.query(*limit, *after), output)?;
        }
        Command::Show { place, id } => {
            let job = place.open(loader)?.show(*id)?;
            let job = job.with_context(|| format!("there is no job {id}; it may have run"))?;
            output.show(&as_json(&job), || describe(&job))?;
        }
        Command::Retry(selection) => selection.apply(Change::Retry, loader, output)?,
        Command::Delete { selection, yes } => {
            if selection.ids.len() != 1 && !yes {
                bail!(Usage(
                    "this could delete many jobs; see them with `jobs list`, then add --yes".into()
                ));
            }
            selection.apply(Change::Delete, loader, output)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Place {
    /// The config, and the pool that was named or else each one whose store replays.
    fn pools(&self, loader: &Loader) -> Result<(Config, Vec<String>)> {
        let config = loader.read(&self.config)?;
        for name in config.defaulted_variables() {
            note(&format!(
                "{name} is not set here, so its default is used; set it as the service does"
            ));
        }
        let names: Vec<String> = match &self.pool {
            Some(name) => vec![name.clone()],
            None => loader
                .check(&config)?
                .into_iter()
                .filter(|pool| pool.replays())
                .map(|pool| pool.name)
                .collect(),
        };
        if names.is_empty() {
            bail!(
                "no pool in {} has a store that keeps jobs, such as `persist`",
                self.config.display()
            );
        }
        Ok((config, names))
    }

    fn open(&self, loader: &Loader) -> Result<Backlog> {
        let (config, names) = self.pools(loader)?;
        match &names[..] {
            [name] => Ok(loader.backlog(&config, name)?),
            _ => bail!(Usage(format!("with --pool, choose from {}", names.join(", ")))),
        }
    }
}

impl Filter {
    fn query(&self, limit: u32, after: Option<JobId>) -> Query {
        let mut query = Query::first(limit);
        (query.kind, query.state, query.after) = (self.kind.clone(), self.state, after);
        query
    }
}

impl Change {
    fn past_tense(self) -> &'static str {
        match self {
            Self::Retry => "retried",
            Self::Delete => "deleted",
        }
    }

    fn apply(self, backlog: &mut Backlog, ids: &[JobId], changed: &mut Changed) -> Result<()> {
        let count = match self {
            Self::Retry => backlog.retry(ids),
            Self::Delete => backlog.delete(ids),
        };
        let count =
            count.with_context(|| format!("after {} {}", changed.count, self.past_tense()))?;
        let skipped = ids.len() as u64 - count;
        (changed.count, changed.skipped) = (changed.count + count, changed.skipped + skipped);
        if self == Self::Retry && skipped > 0 {
            for &id in ids {
                let holder = backlog.show(id)?.and_then(|job| job.key_holder);
                changed.keys_taken.extend(holder.map(|holder| (id, holder)));
            }
        }
        Ok(())
    }
}

impl Selection {
    fn apply(&self, change: Change, loader: &Loader, output: Output) -> Result<()> {
        let mut backlog = self.place.open(loader)?;
        let (mut changed, began) = (Changed::default(), Instant::now());
        if self.ids.is_empty() {
            let mut query = self.filter.query(PAGE, None);
            loop {
                // Jobs that a running service stores meanwhile were not what the operator meant.
                let (elapsed, jobs) = (began.elapsed(), backlog.list(&query)?);
                let meant = jobs.iter().filter(|job| query.after.is_none() || job.age >= elapsed);
                let ids: Vec<_> = meant.map(|job| job.id).collect();
                if ids.is_empty() {
                    break;
                }
                change.apply(&mut backlog, &ids, &mut changed)?;
                query.after = jobs.last().map(|job| job.id);
            }
        } else {
            let ids = Vec::from_iter(BTreeSet::from_iter(self.ids.iter().copied()));
            change.apply(&mut backlog, &ids, &mut changed)?;
        }

        let (Changed { count, skipped, keys_taken }, done) = (changed, change.past_tense());
        for (id, holder) in keys_taken.iter().take(MOST_NAMED) {
            note(&format!("{id} stays dead, since {holder} has its unique key"));
        }
        let why = match keys_taken.len() as u64 {
            0 => "claimed or gone",
            taken if taken == skipped => "duplicates",
            _ => "claimed, gone or duplicates",
        };
        if count == 0 && !self.ids.is_empty() {
            bail!("nothing was {done}: the jobs are {why}; see `jobs list`");
        }
        let keys_taken =
            keys_taken.iter().map(|(id, holder)| json!({ "id": id, "holder": holder }));
        let report =
            json!({ done: count, "skipped": skipped, "keys_taken": Value::from_iter(keys_taken) });
        output.show(&report, || match skipped {
            0 => format!("{count} {done}"),
            _ => format!("{count} {done}; {skipped} skipped, as {why}"),
        })
    }
}

fn summary(place: &Place, loader: &Loader, output: Output) -> Result<()> {
    let (config, names) = place.pools(loader)?;
    let mut rows = Vec::new();
    for name in &names {
        rows.extend(loader.backlog(&config, name)?.summary()?.into_iter().map(|row| (name, row)));
    }
    let report = rows.iter().map(|(pool, row)| {
        let oldest = row.oldest.as_secs_f64();
        json!({ "pool": pool, "kind": row.kind, "state": row.state, "count": row.count, "oldest_seconds": oldest })
    });
    output.show(&report.collect::<Value>(), || {
        let cells = rows.iter().map(|&(pool, ref row)| {
            let state = row.state.as_str().into();
            [pool.clone(), row.kind.clone(), state, row.count.to_string(), brief(row.oldest)]
        });
        table(["pool", "kind", "state", ">jobs", ">oldest"], cells)
    })
}

fn list(backlog: &mut Backlog, mut query: Query, output: Output) -> Result<()> {
    let limit = query.limit as usize;
    query.limit += 1;
    let mut jobs = backlog.list(&query)?;
    let more = jobs.len() > limit;
    jobs.truncate(limit);
    output.show(&jobs.iter().map(as_json).collect::<Value>(), || listing(&jobs))?;
    if let Some(last) = jobs.last().filter(|_| more) {
        note(&format!("there are more; go on with --after {}", last.id));
    }
    Ok(())
}
