//! A store under test, with shorthand in which jobs and tokens are small numbers.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::store::{
    Ability, Batch, Claim, Claimed, Exchanged, JobId, JobState, Lease, NewJob, Query, Rest,
    Settlement, Store, StoredJob, Token,
};

pub(super) const KIND: &str = "receipt";
pub(super) const HOUR: Duration = Duration::from_secs(3600);
/// A lease that has run out as soon as it is given.
pub(super) const LAPSED: Duration = Duration::ZERO;

/// Texts that a careless store would run, cut short, unescape or take for one another.
pub(super) const AWKWARD: [&str; 12] = [
    "",
    "a",
    "A",
    "a ",
    "a\0",
    "a\0b",
    "%",
    "007",
    "7",
    "'); DROP TABLE jobs; -- \" $1 ?1 $$",
    "\\x41 \\ {NULL,\"}\r\n\t",
    "é e\u{301} 注文 🦀 \u{feff}",
];

pub(super) fn deadline() -> Instant {
    Instant::now() + Duration::from_secs(60)
}

pub(super) fn delayed() -> Rest {
    Rest { due_in: Some(HOUR), ..failed() }
}

pub(super) fn dead() -> Rest {
    Rest { due_in: None, ..failed() }
}

pub(super) fn failed() -> Rest {
    Rest { attempts: 3, error: Some("no paper".into()), ..Rest::new("failed") }
}

/// A JSON string of exactly 16 MiB.
pub(super) fn largest_payload() -> String {
    let mut payload = String::from('"');
    payload.extend((b'#'..=b'[').cycle().take((16 << 20) - 2).map(char::from));
    payload + "\""
}

/// A label, tenant or key of the greatest length, which does not compress.
pub(super) fn longest_name() -> String {
    let state = RandomState::new();
    (0..NewJob::MAX_NAME).map(|n| char::from(b'#' + (state.hash_one(n) % 90) as u8)).collect()
}

/// One handle on a pool that nothing else has used.
pub(super) struct Subject<'a> {
    pub open: &'a dyn Fn(&str) -> Box<dyn Store>,
    pub pool: String,
    pub store: Box<dyn Store>,
    /// Keeps this subject's ids apart from all others.
    salt: u64,
}

impl<'a> Subject<'a> {
    pub(super) fn new(open: &'a dyn Fn(&str) -> Box<dyn Store>) -> Self {
        let salt = RandomState::new().hash_one(());
        let pool = format!("conformance-{salt:016x}");
        Self { open, store: open(&pool), pool, salt }
    }

    pub(super) fn can(&self, ability: Ability) -> bool {
        self.store.abilities().contains(&ability)
    }

    pub(super) fn reopen(&self) -> Box<dyn Store> {
        (self.open)(&self.pool)
    }

    pub(super) fn id(&self, n: u32) -> JobId {
        JobId::from_bytes((u128::from(self.salt) << 64 | u128::from(n)).to_be_bytes())
    }

    pub(super) fn ids(&self, numbers: impl IntoIterator<Item = u32>) -> Vec<JobId> {
        numbers.into_iter().map(|n| self.id(n)).collect()
    }

    pub(super) fn number(&self, id: JobId) -> u32 {
        let n = u128::from_be_bytes(*id.as_bytes()) as u32;
        assert_eq!(id, self.id(n), "this job was never given to this pool");
        n
    }

    pub(super) fn job(&self, n: u32, rest: Rest) -> NewJob {
        NewJob::new(self.id(n), KIND, format!(r#"{{"order":{n}}}"#), rest)
    }

    /// Jobs that are due now.
    pub(super) fn jobs(&self, numbers: impl IntoIterator<Item = u32>) -> Vec<NewJob> {
        numbers.into_iter().map(|n| self.job(n, Rest::new("overflow"))).collect()
    }

    /// A job that is due now, with `text` in every field that takes text.
    pub(super) fn awkward_job(&self, n: u32, text: &str) -> NewJob {
        let payload = serde_json::Value::from(text).to_string();
        NewJob::new(self.id(n), text, payload, Rest { error: Some(text.into()), ..Rest::new(text) })
    }

    pub(super) fn lease(&self, n: u32, token: i64) -> Lease {
        Lease { id: self.id(n), token: Token(token) }
    }

    pub(super) fn settlement(&self, n: u32, token: i64, rest: Option<Rest>) -> Settlement {
        Settlement::new(self.lease(n, token), rest)
    }

    pub(super) fn claiming(&self, limit: u32, token: i64, lease: Duration) -> Batch {
        let claim = Some(Claim::new(vec![KIND.into()], limit, Token(token)));
        Batch { claim, lease, ..Batch::default() }
    }

    #[track_caller]
    pub(super) fn exchange(&mut self, batch: &Batch) -> Exchanged {
        self.store.exchange(batch, deadline()).expect("exchange")
    }

    #[track_caller]
    pub(super) fn insert(&mut self, jobs: &[NewJob]) {
        self.store.insert(jobs, deadline()).expect("insert");
    }

    #[track_caller]
    pub(super) fn add(&mut self, numbers: impl IntoIterator<Item = u32>) {
        self.insert(&self.jobs(numbers));
    }

    #[track_caller]
    pub(super) fn put(&mut self, n: u32, rest: Rest) {
        self.insert(&[self.job(n, rest)]);
    }

    /// Claims all that is due, and gives it in order of id.
    #[track_caller]
    pub(super) fn claim(&mut self, token: i64, lease: Duration) -> Vec<Claimed> {
        let mut claimed = self.exchange(&self.claiming(u32::MAX, token, lease)).claimed;
        claimed.sort_by_key(|job| job.id);
        claimed
    }

    /// Claims jobs of these kinds for an hour, and gives their numbers in the store's order.
    #[track_caller]
    pub(super) fn claim_kinds(&mut self, kinds: &[&str], limit: u32) -> Vec<u32> {
        let kinds = kinds.iter().map(|&kind| kind.into()).collect();
        let claim = Some(Claim::new(kinds, limit, Token(1)));
        let claimed = self.exchange(&Batch { claim, lease: HOUR, ..Batch::default() }).claimed;
        claimed.iter().map(|job| self.number(job.id)).collect()
    }

    #[track_caller]
    pub(super) fn settle(&mut self, n: u32, token: i64, rest: Option<Rest>) {
        self.exchange(&Batch { settle: vec![self.settlement(n, token, rest)], ..Batch::default() });
    }

    /// Whether the renewal matched.
    #[track_caller]
    pub(super) fn renew(&mut self, n: u32, token: i64, lease: Duration) -> bool {
        let renew = vec![self.lease(n, token)];
        let lost = self.exchange(&Batch { renew: renew.clone(), lease, ..Batch::default() }).lost;
        assert!(lost.is_empty() || lost == renew, "a lease that was not sent is lost: {lost:?}");
        lost.is_empty()
    }

    #[track_caller]
    pub(super) fn find(&mut self, n: u32) -> Option<StoredJob> {
        self.store.show(self.id(n), deadline()).expect("show")
    }

    #[track_caller]
    pub(super) fn show(&mut self, n: u32) -> StoredJob {
        self.find(n).expect("the job is gone")
    }

    #[track_caller]
    pub(super) fn list(&mut self, query: &Query) -> Vec<u32> {
        let page = self.store.list(query, deadline()).expect("list");
        page.iter().map(|job| self.number(job.id)).collect()
    }

    /// Waits until the store's clock, however coarse, has moved on.
    pub(super) fn tick(&mut self, n: u32) {
        let (before, give_up) = (self.show(n).age, deadline());
        while self.show(n).age <= before {
            assert!(Instant::now() < give_up, "the job does not age");
        }
    }

    /// Stores jobs 1 to 5: running (token 1), lapsed (token 2), ready, delayed and dead.
    pub(super) fn one_of_each(&mut self) {
        for (n, lease) in [(1, HOUR), (2, LAPSED)] {
            self.add([n]);
            assert_eq!(self.claim(n.into(), lease).len(), 1);
        }
        self.insert(&[self.job(3, failed()), self.job(4, delayed()), self.job(5, dead())]);
    }

    /// Checks the gauge and the summary against the jobs, and gives the pending and dead counts.
    #[track_caller]
    pub(super) fn audit(&mut self) -> (u64, u64) {
        let jobs = self.store.list(&Query::first(u32::MAX), deadline()).expect("list");
        let dead = jobs.iter().filter(|job| job.state == JobState::Dead).count() as u64;
        let counts = (jobs.len() as u64 - dead, dead);

        let gauge = self.store.gauge(deadline()).expect("gauge");
        assert_eq!((gauge.pending, gauge.dead), counts, "the gauge has drifted");
        match jobs.iter().find(|job| job.state != JobState::Dead) {
            Some(first) => {
                let ages = first.age..=self.show(self.number(first.id)).age;
                assert!(ages.contains(&gauge.oldest), "{:?} is not in {ages:?}", gauge.oldest);
            }
            None => assert_eq!(gauge.oldest, Duration::ZERO),
        }

        let summary = self.store.summary(deadline()).expect("summary");
        assert_eq!(summary.iter().map(|row| row.count).sum::<u64>(), jobs.len() as u64);
        counts
    }
}

/// Checks a time that was set to an hour, a moment ago.
#[track_caller]
pub(super) fn assert_about_an_hour(due_in: Option<Duration>) {
    assert!(due_in.is_some_and(|due_in| HOUR / 2 < due_in && due_in <= HOUR), "{due_in:?}");
}
