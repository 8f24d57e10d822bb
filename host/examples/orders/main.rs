//! An order service that refuses what it cannot serve, with metrics, live reload and a clean stop.
//!
//! ```text
//! cargo run --release --features metrics --example orders -- host/examples/orders/orders.toml
//! curl -i -X POST 127.0.0.1:8080/orders/17
//! curl 127.0.0.1:8080/metrics
//! ```

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::thread::sleep;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header::RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use brimful::{Job, OffloadError, Period, Pool, Pools, TaskError};
use clap::Parser;
use metrics_exporter_prometheus::PrometheusBuilder;

const BUCKETS: [f64; 11] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];

#[derive(Parser)]
struct Arguments {
    /// A TOML file with the pools "orders" and "receipts"
    config: PathBuf,
    /// The port on 127.0.0.1; 0 takes any
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// How long the stand-in for a blocking database call takes
    #[arg(long, default_value = "20ms")]
    order_time: Period,
    /// For comparison: run orders on this many of tokio's blocking threads, whose queue has no limit
    #[arg(long, value_name = "THREADS")]
    spawn_blocking: Option<std::num::NonZero<usize>>,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct SendReceipt {
    order: u64,
}

impl Job for SendReceipt {
    const KIND: &str = "send-receipt";
}

#[derive(Clone)]
struct Shop {
    /// `None` stands for tokio's blocking threads.
    orders: Option<Pool>,
    receipts: Pool,
    order_time: Period,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::stderr).init();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if let Some(threads) = arguments.spawn_blocking {
        runtime.max_blocking_threads(threads.get());
    }
    runtime.enable_all().build()?.block_on(serve(arguments))
}

async fn serve(arguments: Arguments) -> anyhow::Result<()> {
    let prometheus = PrometheusBuilder::new().set_buckets(&BUCKETS)?.install_recorder()?;
    let pools = Pools::load(&arguments.config)?;
    let (orders, receipts) = (pools.get("orders")?, pools.get("receipts")?);
    receipts.register_job(|job: &SendReceipt, cx| {
        // A real mailer would pass `cx.id()` on as its idempotency key.
        println!("receipt for order {}, attempt {}", job.order, cx.attempt());
        Ok(())
    })?;
    pools.watch()?;
    pools.export_metrics()?;
    tokio::spawn(keep_up(prometheus.clone()));

    let shop = Shop {
        orders: arguments.spawn_blocking.is_none().then(|| orders.clone()),
        receipts,
        order_time: arguments.order_time,
    };
    let app = Router::new()
        .route("/orders/{id}", post(place_order))
        .route("/metrics", get(async move || prometheus.render()))
        .with_state(shop);
    let stop = stop_signal()?;
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, arguments.port)).await?;
    println!("listening on {}", listener.local_addr()?);

    // Requests feed orders and orders feed receipts, so they stop in that order.
    axum::serve(listener, app).with_graceful_shutdown(stop).await?;
    let orders_closed = orders.close_async().await;
    pools.close_async().await?;
    println!("drained");
    Ok(orders_closed?)
}

/// The recorder keeps each time that it is given until it is scraped or told to tidy up.
async fn keep_up(prometheus: metrics_exporter_prometheus::PrometheusHandle) {
    loop {
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        prometheus.run_upkeep();
    }
}

async fn place_order(State(shop): State<Shop>, Path(order): Path<u64>) -> Response {
    // The receipt is sent from the task, so a client that hangs up cannot leave an order without one.
    let work = move || {
        sleep(shop.order_time.0);
        if let Err(refused) = shop.receipts.dispatch(SendReceipt { order }) {
            tracing::error!(order, "no receipt: {refused}");
        }
    };
    let done = match shop.orders {
        Some(pool) => pool.offload(work).await,
        None => (tokio::task::spawn_blocking(work).await)
            .map_err(|panic| OffloadError::Task(TaskError::Panicked(panic.to_string()))),
    };
    match done {
        Ok(()) => (StatusCode::CREATED, format!("order {order} placed\n")).into_response(),
        Err(OffloadError::Task(TaskError::Panicked(_))) => {
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1")], "busy; try again\n")
            .into_response(),
    }
}

/// Resolves on Ctrl-C, or when the system asks the program to stop.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut term, mut interrupt) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    #[cfg(windows)]
    let (mut term, mut interrupt) =
        (tokio::signal::windows::ctrl_shutdown()?, tokio::signal::windows::ctrl_c()?);
    Ok(async move {
        tokio::select! { _ = term.recv() => {}, _ = interrupt.recv() => {} }
    })
}
