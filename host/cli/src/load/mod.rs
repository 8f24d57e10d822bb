//! `brimful load`: offers the same made-up work to each setting in turn.

mod arguments;
mod clock;
mod ledger;
mod plot;
mod report;
mod row;
mod stream;
mod stream_plot;
mod target;
mod timeline;
mod trial;
mod workload;

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use brimful::{Loader, StoreJobs};

pub(crate) use arguments::Arguments;

use crate::output::{Output, Usage, note, print};
use crate::rehearsal::Script;
use workload::Workload;

const MOST_TRIALS: usize = 100;

pub(crate) fn run(arguments: &Arguments, loader: &Loader, output: Output) -> Result<ExitCode> {
    if arguments.csv && output.json {
        bail!(Usage("choose one of --csv and --json".into()));
    }
    let workload = Workload::new(arguments)?;
    let scripts = scripts(arguments, loader)?;
    // Opened now, so that a bad path is heard of before the runs rather than after.
    let plot_file = arguments.plot.as_ref().map(|path| {
        let file = std::fs::File::options().append(true).create(true).open(path);
        file.with_context(|| format!("{} cannot be written; check its folder", path.display()))
    });
    let plot_file = plot_file.transpose()?;
    ctrlc::set_handler(clock::interrupt)?;
    clock::sharpen_sleeps();

    let mut rows = Vec::new();
    for (index, (script, is_plain)) in
        scripts.iter().enumerate().take_while(|_| !clock::is_interrupted())
    {
        let title = format!("{} of {}", index + 1, scripts.len());
        rows.push(trial::run(&script.start(loader)?, &workload, *is_plain, &title)?);
    }
    let target = arguments
        .p99
        .zip(arguments.max_loss)
        .map(|(p99, loss)| target::Target { p99: p99.0, loss });
    let verdict = target.map(|target| target.judge(&mut rows));

    if arguments.csv {
        print(&report::csv(&rows)?)?;
    } else {
        output.show(&report::json(&rows), || report::tables(&workload, &rows))?;
    }
    if let Some(file) = plot_file.filter(|_| !rows.is_empty()) {
        plot::write(file, &workload, &rows).context("the plot could not be written")?;
    }
    report::cautions(&rows).iter().for_each(|caution| note(caution));
    match &verdict {
        Some(Ok(text) | Err(text)) if arguments.csv || output.json => note(text),
        Some(Ok(text) | Err(text)) => print(&format!("\n{text}"))?,
        None => {}
    }
    Ok(match verdict {
        _ if clock::is_interrupted() => ExitCode::from(130),
        Some(Err(_)) => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    })
}

/// Every combination of the listed settings, each checked before any runs, and whether it is to be
/// tried as a plain queue.
fn scripts(arguments: &Arguments, loader: &Loader) -> Result<Vec<(Script, bool)>> {
    fn vary<T>(scripts: Vec<Script>, values: &[T], set: impl Fn(&mut Script, &T)) -> Vec<Script> {
        let with = |script: &Script, value| {
            let mut script = script.clone();
            set(&mut script, value);
            script
        };
        if values.is_empty() {
            return scripts;
        }
        scripts.iter().flat_map(|script| values.iter().map(|value| with(script, value))).collect()
    }
    let lists = [
        arguments.policy.len(),
        arguments.max_threads.len(),
        arguments.queue.len(),
        1 + usize::from(arguments.baseline),
    ];
    let trials: usize = lists.iter().map(|&length| length.max(1)).product();
    if trials > MOST_TRIALS {
        bail!(Usage(format!(
            "the lists make {trials} settings; try up to {MOST_TRIALS} at a time"
        )));
    }
    let mut script = Script::read(loader, &arguments.config, arguments.pool.as_deref())?;
    if script.pool().store_jobs == Some(StoreJobs::All) {
        note("no store is opened, so `store_jobs = \"all\"` is tried as \"overflow\"");
        script.pool().store_jobs = Some(StoreJobs::Overflow);
    }
    let scripts = vary(vec![script], &arguments.policy, |script, chain| script.use_policies(chain));
    let scripts = vary(scripts, &arguments.max_threads, |script, &max| {
        let (pool, max) = (script.pool(), usize::from(max));
        // A pool of a fixed size stays one, or the new threads would wait for a full queue.
        let is_fixed = pool.max_threads.is_none() || pool.max_threads == pool.core_threads;
        let core = if is_fixed { Some(max) } else { pool.core_threads.map(|core| core.min(max)) };
        (pool.core_threads, pool.max_threads) = (core, Some(max));
    });
    let scripts = vary(scripts, &arguments.queue, |script, &queue| {
        script.pool().queue_capacity = queue as usize;
    });
    scripts.iter().try_for_each(|script| script.check(loader))?;
    let with_baseline = |script: Script| {
        let mut plain = script.clone();
        let pool = plain.pool();
        (pool.deadline, pool.tenant_max_running) = (None, None);
        pool.labels.clear();
        arguments.baseline.then_some((plain, true)).into_iter().chain([(script, false)])
    };
    Ok(scripts.into_iter().flat_map(with_baseline).collect())
}
