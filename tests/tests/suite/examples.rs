//! The example programs, as their users run them.

use std::fs;
use std::thread;

use brimful_tests::built::{plugin_bytes, program, with_plugin_files, workspace};
use brimful_tests::child::Child;
use brimful_tests::gate::eventually;
use rustix::process::Signal;

use crate::support::{Ran, Site, assert_mentions};

#[test]
fn checksum_matches_sha256sum_whatever_the_policy() {
    let site = Site::new("");
    let mut random = fastrand::Rng::with_seed(1);
    for folder in (0..100).map(|number| site.path(&format!("tree/{number}"))) {
        fs::create_dir_all(&folder).unwrap();
        let odd = ["a b", "new\nline", "back\\slash", "é"].map(String::from);
        for name in (0..97).map(|number| number.to_string()).chain(odd) {
            fs::write(folder.join(name), vec![random.u8(..); random.usize(..2000)]).unwrap();
        }
    }
    // This sorts after the folder `1` by name, and before its files by path.
    fs::write(site.path("tree/1.txt"), "").unwrap();
    let pipeline = "find tree -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum";
    let expected = Ran(site.command("sh").args(["-c", pipeline]).output().unwrap()).exits(0).out();
    assert_eq!(expected.lines().count(), 10_101);

    for policy in ["abort", "discard-oldest"] {
        site.configure(&with_plugin_files(&format!(
            "[pools.checksum]\nqueue_capacity = 4\npolicy = '{policy}'"
        )));
        let ran =
            Ran(site.command(program("checksum")).args(["brimful.toml", "tree"]).output().unwrap());
        assert!(ran.exits(0).out() == expected, "{policy}");
    }
}

struct Service {
    process: Child,
    address: String,
}

impl Service {
    fn start(site: &Site, order_time: &str) -> Self {
        let mut command = site.command(program("orders"));
        let process =
            Child::start(command.args(["brimful.toml", "--port", "0", "--order-time", order_time]));
        let address = process.hear("listening on ", 1).remove(0);
        assert!(address.starts_with("127.0.0.1:"));
        Self { process, address }
    }

    fn agent() -> ureq::Agent {
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
    }

    /// The status, and the `Retry-After` header.
    fn order(&self, id: u32) -> (u16, Option<String>) {
        let response = Self::agent()
            .post(format!("http://{}/orders/{id}", self.address))
            .send_empty()
            .unwrap();
        let retry_after =
            response.headers().get("retry-after").map(|it| it.to_str().unwrap().to_owned());
        (response.status().as_u16(), retry_after)
    }

    fn metrics(&self) -> String {
        let response = Self::agent().get(format!("http://{}/metrics", self.address)).call();
        response.unwrap().body_mut().read_to_string().unwrap()
    }

    #[track_caller]
    fn await_metric(&self, line: &str) {
        eventually(|| self.metrics().lines().any(|other| other == line));
    }
}

#[test]
fn the_order_service_refuses_when_full_and_reloads() {
    let config = |queue| {
        format!("[pools.orders]\ncore_threads = 1\nqueue_capacity = {queue}\n[pools.receipts]")
    };
    let site = Site::new(&config(0));
    let service = Service::start(&site, "1h");
    let stuck = |id| {
        let url = format!("http://{}/orders/{id}", service.address);
        thread::spawn(move || Service::agent().post(url).send_empty().is_ok())
    };
    stuck(1);
    service.await_metric("brimful_active_tasks{pool=\"orders\"} 1");
    assert_eq!(service.order(2), (503, Some("1".into())));
    service.await_metric("brimful_submissions_total{pool=\"orders\",placement=\"rejected\"} 1");

    site.configure("[pools.orders");
    service.await_metric("brimful_last_reload_successful 0");
    site.configure(&config(1));
    service.await_metric("brimful_queue_capacity_tasks{pool=\"orders\"} 1");
    stuck(3);
    service.await_metric("brimful_queued_tasks{pool=\"orders\"} 1");
}

#[test]
fn the_order_service_drains_on_sigterm() {
    let example = fs::read_to_string(workspace().join("host/examples/orders/orders.toml")).unwrap();
    let site = Site::new(&example.replace("queue_timeout", "# queue_timeout").replace("10s", "1m"));
    let mut service = Service::start(&site, "3s");
    thread::scope(|scope| {
        let service = &service;
        let orders = [1, 2, 3].map(|id| scope.spawn(move || service.order(id)));
        service.await_metric("brimful_submissions_total{pool=\"orders\",placement=\"accepted\"} 3");
        service.process.signal(Signal::TERM);
        assert!(orders.into_iter().all(|order| order.join().unwrap() == (201, None)));
    });
    assert!(service.process.finish().success());
    assert_eq!(service.process.heard("receipt for order ").len(), 3);
    assert_eq!(service.process.heard("").last().unwrap(), "drained");
}

#[test]
fn dropping_persist_in_makes_the_built_service_store_its_receipts() {
    let site = Site::new(
        "plugin_dirs = ['plugins']\n[pools.orders]\n[pools.receipts]\nstore_jobs = 'all'\n\
         policy = { name = 'persist', path = 'receipts.db' }",
    );
    site.install("persist", &plugin_bytes("persist"));
    let service = Service::start(&site, "1ms");
    assert_eq!(service.order(17).0, 201);
    service.process.hear("receipt for order 17, attempt 1", 1);
    service.await_metric("brimful_replayed_jobs_total{pool=\"receipts\"} 1");
    service.await_metric("brimful_backlog_jobs{pool=\"receipts\"} 0");

    // The alert rules use no metric that the service does not have.
    let (metrics, rules) =
        (service.metrics(), fs::read_to_string(workspace().join("docs/alerts.yml")).unwrap());
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    assert_mentions(
        &metrics,
        &words.filter(|word| word.starts_with("brimful_")).collect::<Vec<_>>(),
    );
}
