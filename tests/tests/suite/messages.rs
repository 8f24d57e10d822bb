//! JSON that crosses between versions, as each release spelt it. A later one may add fields, and no
//! more.

use brimful::store::{Access, Batch};
use brimful::{Setup, Status};
use brimful_core::abi::client::Plugin;
use serde_json::{Value, json};

use crate::support::Site;

/// Whether `new` has all that `old` has. In `old`, `"*"` stands for a time.
fn extends(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| extends(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| extends(new, old))
        }
        _ => new == old || (old == "*" && new["secs"].is_u64() && new["nanos"].is_u64()),
    }
}

/// Sends each request to a new store, which must give the answer that is paired with it.
fn assert_dialogue(dialogue: &str, max_jobs: u32) {
    let site = Site::new("");
    let options = json!({ "path": site.path("jobs.db"), "max_jobs": max_jobs });
    let plugin = Plugin::linked(brimful_policy_persist::POLICY).unwrap();
    let policy = plugin.create(options.as_object().unwrap(), &Setup::new("p")).unwrap();
    let dialogue: Vec<[Value; 2]> = serde_json::from_str(dialogue).unwrap();
    for [request, expected] in dialogue {
        let answer = serde_json::from_str(&policy.call_raw(&request.to_string())).unwrap();
        assert!(extends(&answer, &expected), "{request}\ngave {answer}\nnot  {expected}");
        // What this host would send for the same batch must be readable by a store of that version.
        if let Some(batch) = request.pointer("/store/operation/exchange") {
            let resent = json!(serde_json::from_value::<Batch>(batch.clone()).unwrap());
            assert!(extends(&resent, batch), "{resent}");
        }
    }
}

#[test]
fn a_store_still_reads_and_answers_the_messages_of_1_0() {
    assert_dialogue(include_str!("../../abi-1.0/messages.json"), 2);
    assert_eq!(json!([Access::Pool, Access::Operator]), json!(["pool", "operator"]));
}

#[test]
fn a_store_still_reads_and_answers_the_messages_of_1_1() {
    assert_dialogue(include_str!("../../abi-1.1/messages.json"), 100);
}

#[test]
fn a_status_report_of_0_2_is_still_read_in_full() {
    let saved = include_str!("../../data/status-0.2.json");
    // The reader skips a field that it does not know, so only writing it again shows a renamed one.
    let resent = json!(Status::from_reader(saved.as_bytes()).unwrap());
    assert!(extends(&resent, &serde_json::from_str(saved).unwrap()), "{resent:#}");
}
