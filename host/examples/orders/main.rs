//! A shop for many tenants, which stays fair under overload, reloads its config and stops cleanly.
//!
//! ```text
//! cargo run --release --features axum,metrics,tokio --example orders -- host/examples/orders/orders.toml
//! curl -i -X POST 127.0.0.1:8080/tenants/acme/orders/17
//! curl 127.0.0.1:8080/tenants/acme/report
//! curl 127.0.0.1:8080/metrics
//! brimful status host/examples/orders/orders.toml --section threads --watch
//! ```

mod database;

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use brimful::{Job, Period, Pool, Pools};
use database::with_connection;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use serde::{Deserialize, Serialize};

/// The program's own part of its config file. The pools are in the section `[threads]`.
#[derive(Deserialize)]
struct ConfigFile {
    shop: ShopConfig,
}

#[derive(Clone, Copy, Deserialize)]
struct ShopConfig {
    /// The port on 127.0.0.1; 0 takes any.
    port: u16,
    order_time: Period,
    report_time: Period,
}

#[derive(Clone)]
struct Shop {
    orders: Pool,
    receipts: Pool,
    config: ShopConfig,
}

#[derive(Serialize, Deserialize)]
struct SendReceipt {
    order: u64,
}

impl Job for SendReceipt {
    const KIND: &str = "send-receipt";
}

/// A real service would take the tenant from the caller's credentials, and not from the path.
async fn place_order(
    State(shop): State<Shop>,
    Path((tenant, order)): Path<(String, u64)>,
) -> Result<StatusCode, brimful::Error> {
    let pool = shop.orders.labelled("checkout").for_tenant(&tenant);
    pool.offload(move || shop.save_order(&tenant, order)).await?;
    Ok(StatusCode::CREATED)
}

/// If the client hangs up, this future is dropped, which cancels the task.
async fn report(
    State(shop): State<Shop>,
    Path(tenant): Path<String>,
) -> Result<String, brimful::Error> {
    let pool = shop.orders.labelled("reports").for_tenant(tenant);
    Ok(pool.offload(move || with_connection(|db| db.report(shop.config.report_time.0))).await?)
}

impl Shop {
    /// The receipt is sent from the task, so a client that hangs up cannot leave an order without one.
    fn save_order(&self, tenant: &str, order: u64) {
        with_connection(|db| db.query(self.config.order_time.0));
        if let Err(refused) = self.receipts.for_tenant(tenant).dispatch(SendReceipt { order }) {
            tracing::error!(order, "no receipt: {refused}");
        }
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::stderr).init();
    let path = std::env::args_os().nth(1).context("give the path of a file like orders.toml")?;
    let pools =
        Pools::loader().section("threads").on_thread_start(database::connect_worker).load(&path)?;
    let ConfigFile { shop: config } = toml::from_str(&std::fs::read_to_string(&path)?)?;

    let (orders, receipts) = (pools.get("orders")?, pools.get("receipts")?);
    receipts.register_job(|job: &SendReceipt, cx| {
        // A handler runs inside this runtime, so it can use an async client. A real mailer would
        // pass `cx.id()` on as its idempotency key.
        tokio::runtime::Handle::current().block_on(tokio::time::sleep(Duration::from_millis(1)));
        println!("receipt for order {}, attempt {}", job.order, cx.attempt());
        Ok(())
    })?;
    pools.watch()?;

    let prometheus =
        PrometheusBuilder::new().set_buckets(&brimful::METRIC_BUCKETS)?.install_recorder()?;
    tokio::spawn(keep_up(prometheus.clone()));
    pools.export_metrics()?;

    let app = Router::new()
        .route("/tenants/{tenant}/orders/{id}", post(place_order))
        .route("/tenants/{tenant}/report", get(report))
        .route("/metrics", get(async move || prometheus.render()))
        .with_state(Shop { orders: orders.clone(), receipts, config });
    let stop = stop_signal()?;
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, config.port)).await?;
    println!("listening on {}", listener.local_addr()?);

    // Requests feed orders and orders feed receipts, so they stop in that order, before the runtime.
    axum::serve(listener, app).with_graceful_shutdown(stop).await?;
    let orders_closed = orders.close_async().await;
    pools.close_async().await?;
    println!("drained");
    Ok(orders_closed?)
}

/// The recorder keeps each time that it is given until it is scraped or told to tidy up.
async fn keep_up(prometheus: PrometheusHandle) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        prometheus.run_upkeep();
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
