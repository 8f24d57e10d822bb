//! The order service, driven over HTTP, and the dashboard and alerts on its metrics.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::{fs, thread};

use brimful_tests::built::{plugin_bytes, program, workspace};
use brimful_tests::child::Child;
use brimful_tests::gate::eventually;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Site, assert_mentions};

const STORED_RECEIPTS: &str =
    "store_jobs = 'all'\npolicy = { name = 'persist', path = 'receipts.db' }";

/// Reports never end by themselves.
fn config(orders: &str, receipts: &str) -> String {
    format!(
        "[shop]\nport = 0\norder_time = '1ms'\nreport_time = '1h'\n\
         [threads]\nplugin_dirs = ['plugins']\nstatus_socket = 'orders.sock'\n\
         [threads.pools.orders]\n{orders}\n[threads.pools.receipts]\n{receipts}"
    )
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

fn doc(name: &str) -> String {
    fs::read_to_string(workspace().join(name)).unwrap()
}

struct Service {
    process: Child,
    address: String,
}

impl Service {
    fn start(site: &Site) -> Self {
        let mut command = site.command(program("orders"));
        let process =
            Child::start(command.arg("brimful.toml").env("XDG_RUNTIME_DIR", site.path("")));
        let address = process.hear("listening on ", 1).remove(0);
        assert!(address.starts_with("127.0.0.1:"));
        Self { process, address }
    }

    /// The status, and whether there was a `Retry-After` header.
    fn order(&self, tenant: &str) -> (u16, bool) {
        let url = format!("http://{}/tenants/{tenant}/orders/17", self.address);
        let response = agent().post(url).send_empty().unwrap();
        (response.status().as_u16(), response.headers().contains_key("retry-after"))
    }

    /// Asks for a report. The client hangs up when the stream is dropped.
    fn ask_for_report(&self, tenant: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "GET /tenants/{tenant}/report HTTP/1.1\r\nHost: shop\r\n\r\n").unwrap();
        stream
    }

    fn metrics(&self) -> String {
        let response = agent().get(format!("http://{}/metrics", self.address)).call();
        response.unwrap().body_mut().read_to_string().unwrap()
    }

    #[track_caller]
    fn await_metric(&self, line: &str) {
        eventually(|| self.metrics().lines().any(|other| other == line));
    }
}

#[test]
fn a_loud_tenant_gets_429_a_quiet_one_does_not_and_hanging_up_stops_a_task() {
    let site =
        Site::new(&config("core_threads = 3\nqueue_capacity = 8\ntenant_max_running = 2", ""));
    let service = Service::start(&site);
    let reports: Vec<_> = (0..6).map(|_| service.ask_for_report("loud")).collect();
    service.await_metric("brimful_queued_tasks{pool=\"orders\"} 4");
    for _ in 0..10 {
        assert_eq!(service.order("loud"), (429, true));
        assert_eq!(service.order("quiet"), (201, false));
    }
    let status = site.cli("status brimful.toml --section threads --json").exits(0).json();
    assert_eq!(status["pools"][0]["tenants"][0]["name"], "loud");

    drop(reports);
    service.await_metric("brimful_active_tasks{pool=\"orders\"} 0");
    assert!(!service.metrics().contains("brimful_ended_cancelled_tasks_total{pool=\"orders\"} 0"));
    assert_eq!(service.order("loud"), (201, false));
}

#[test]
fn it_refuses_when_full_and_reloads() {
    let sized = |threads| config(&format!("core_threads = {threads}\nqueue_capacity = 0"), "");
    let site = Site::new(&sized(1));
    let service = Service::start(&site);
    let _report = service.ask_for_report("a");
    service.await_metric("brimful_active_tasks{pool=\"orders\"} 1");
    assert_eq!(service.order("b"), (503, true));

    site.configure("[threads.pools.orders");
    service.await_metric("brimful_last_reload_successful 0");
    site.configure(&sized(2));
    service.await_metric("brimful_max_threads{pool=\"orders\"} 2");
    assert_eq!(service.order("b"), (201, false));
}

#[test]
fn it_drains_on_sigterm_with_the_examples_config() {
    let example = doc("host/examples/orders/orders.toml").replace("8080", "0");
    let site =
        Site::new(&example.replace("500ms", "1m").replace("20ms", "3s").replace("10s", "1m"));
    let mut service = Service::start(&site);
    thread::scope(|scope| {
        let service = &service;
        let orders = ["a", "b", "c"].map(|tenant| scope.spawn(move || service.order(tenant)));
        service.await_metric("brimful_submissions_total{pool=\"orders\",placement=\"accepted\"} 3");
        service.process.signal(Signal::TERM);
        assert!(orders.into_iter().all(|order| order.join().unwrap() == (201, false)));
    });
    assert!(service.process.finish().success());
    assert_eq!(service.process.heard("receipt for order ").len(), 3);
    assert_eq!(service.process.heard("").last().unwrap(), "drained");
}

#[test]
fn dropping_persist_in_makes_the_built_service_store_its_receipts() {
    let site = Site::new(&config("", STORED_RECEIPTS));
    site.install("persist", &plugin_bytes("persist"));
    let service = Service::start(&site);
    assert_eq!(service.order("acme"), (201, false));
    service.process.hear("receipt for order 17, attempt 1", 1);
    service.await_metric("brimful_replayed_jobs_total{pool=\"receipts\"} 1");
    service.await_metric("brimful_backlog_jobs{pool=\"receipts\"} 0");
    service.await_metric("# TYPE brimful_run_time_seconds histogram");

    // The alert rules use no metric that the service does not have.
    let rules = doc("docs/alerts.yml");
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let used: Vec<_> = words.filter(|word| word.starts_with("brimful_")).collect();
    assert_mentions(&service.metrics(), &used);
}

#[test]
#[ignore = "needs Prometheus"]
fn every_query_of_the_dashboard_has_data_in_prometheus() {
    let orders =
        "core_threads = 2\nqueue_capacity = 0\ntenant_max_running = 1\nlabels.checkout.weight = 8";
    let site = Site::new(&config(orders, STORED_RECEIPTS));
    site.install("persist", &plugin_bytes("persist"));
    let service = Service::start(&site);
    let _report = service.ask_for_report("loud");

    let scrape = format!(
        "global: {{ scrape_interval: 500ms }}\n\
         scrape_configs: [{{ job_name: shop, static_configs: [{{ targets: ['{}'] }}] }}]",
        service.address
    );
    fs::write(site.path("prometheus.yml"), scrape).unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut prometheus = site.command("prometheus");
    prometheus
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
        .stderr(Stdio::null());
    let _prometheus = Child::start(prometheus.arg(format!("--web.listen-address={address}")));
    let ask = |query: &str| {
        let request = agent().get(format!("http://{address}/api/v1/query")).query("query", query);
        let body = request.call().ok()?.body_mut().read_to_string().ok()?;
        serde_json::from_str::<Value>(&body).ok()
    };

    let dashboard: Value = serde_json::from_str(&doc("docs/dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"]
            .as_str()
            .unwrap()
            .replace("$pool", ".*")
            .replace("$__rate_interval", "1m");
        println!("waiting for data from {query}");
        eventually(|| {
            // Rates need traffic while Prometheus is looking.
            let _ = (service.order("loud"), service.order("quiet"));
            let Some(answer) = ask(&query) else { return false };
            assert_ne!(answer["errorType"], "bad_data", "{answer}");
            let mut series = answer["data"]["result"].as_array().into_iter().flatten();
            series.any(|series| series["value"][1] != "NaN")
        });
    }
}
