//! `brimful jobs`

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use brimful::store::{JobState, Query, StoredJob};
use brimful::{Backlog, Config, JobId, Loader, StoreError};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};

use crate::output::{Output, Usage, brief, note, table};

/// How many jobs one transaction changes, so that a running service is never held up for long.
const PAGE: u32 = 1000;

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
    /// The jobs. Those that are running are left alone
    #[arg(required_unless_present_any = ["kind", "state", "all"], conflicts_with_all = ["kind", "state", "all"])]
    ids: Vec<JobId>,
    #[command(flatten)]
    filter: Filter,
    /// Every job
    #[arg(long, conflicts_with_all = ["kind", "state"])]
    all: bool,
}

pub(crate) fn run(command: &Command, loader: &Loader, output: Output) -> Result<ExitCode> {
    match command {
        Command::Summary(place) => summary(place, loader, output)?,
        Command::List { place, filter, limit, after } => {
            list(&mut place.open(loader)?, filter.query(*limit, *after), output)?;
        }
        Command::Show { place, id } => {
            let job = place.open(loader)?.show(*id)?;
            let job =
                as_json(&job.with_context(|| format!("there is no job {id}; it may have run"))?);
            let fields =
                job.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            let rows = fields.map(|(key, value)| {
                [key.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)]
            });
            output.show(&job, || table(["field", "value"], rows))?;
        }
        Command::Migrate(place) => {
            let (config, pools) = place.pools(loader)?;
            pools.iter().try_for_each(|pool| loader.migrate(&config, pool))?;
            output.show(&json!({ "migrated": pools }), || {
                format!("up to date: {}", pools.join(", "))
            })?;
        }
        Command::Retry(selection) => selection.change(loader, output, "retried", Backlog::retry)?,
        Command::Delete { selection, yes } => {
            if selection.ids.len() != 1 && !yes {
                bail!(Usage(
                    "this could delete many jobs; see them with `jobs list`, then add --yes".into()
                ));
            }
            selection.change(loader, output, "deleted", Backlog::delete)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Place {
    /// The config, and the pool that was named or else each one whose store replays.
    fn pools(&self, loader: &Loader) -> Result<(Config, Vec<String>)> {
        let config = Config::read(&self.config)?;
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

impl Selection {
    fn change(
        &self,
        loader: &Loader,
        output: Output,
        done: &str,
        change: fn(&mut Backlog, &[JobId]) -> Result<u64, StoreError>,
    ) -> Result<()> {
        let mut backlog = self.place.open(loader)?;
        let (mut found, mut changed, began) = (0, 0, Instant::now());
        let mut apply = |backlog: &mut Backlog, ids: &[JobId]| {
            found += ids.len() as u64;
            changed += change(backlog, ids).with_context(|| format!("after {changed} {done}"))?;
            anyhow::Ok(())
        };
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
                apply(&mut backlog, &ids)?;
                query.after = jobs.last().map(|job| job.id);
            }
        } else {
            apply(&mut backlog, &Vec::from_iter(BTreeSet::from_iter(self.ids.iter().copied())))?;
        }
        let skipped = found - changed;
        if changed == 0 && !self.ids.is_empty() {
            bail!("nothing was {done}: the jobs are running or gone; see `jobs list`");
        }
        output.show(&json!({ done: changed, "skipped": skipped }), || match skipped {
            0 => format!("{changed} {done}"),
            _ => format!("{changed} {done}; {skipped} skipped, as running or gone"),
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
    output.show(&jobs.iter().map(as_json).collect::<Value>(), || {
        let rows = jobs.iter().map(|StoredJob { id, kind, state, age, rest, .. }| {
            let error = rest.error.as_deref().unwrap_or("").chars().take(60).collect();
            let (state, attempts) = (state.as_str().into(), rest.attempts.to_string());
            [id.to_string(), kind.clone(), state, brief(*age), attempts, rest.reason.clone(), error]
        });
        table(["id", "kind", "state", ">age", ">attempts", "reason", "error"], rows)
    })?;
    if let Some(last) = jobs.last().filter(|_| more) {
        note(&format!("there are more; go on with --after {}", last.id));
    }
    Ok(())
}

fn as_json(job: &StoredJob) -> Value {
    json!({
        "id": job.id,
        "kind": job.kind,
        "state": job.state,
        "age_seconds": job.age.as_secs_f64(),
        "due_in_seconds": job.rest.due_in.map(|time| time.as_secs_f64()),
        "attempts": job.rest.attempts,
        "reason": job.rest.reason,
        "error": job.rest.error,
        "payload": job.payload,
    })
}
