//! [`Ability::Lanes`](crate::store::Ability::Lanes): labels, tenants and their turns.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::checks;
use super::subject::{AWKWARD, HOUR, KIND, LAPSED, Subject, delayed, failed, longest_name};
use crate::store::{Claimed, NewJob, Query, Room};

checks![
    labels_and_tenants_are_kept_as_they_are,
    tenants_take_turns_oldest_first,
    turns_go_on_from_claim_to_claim,
    a_label_gets_its_turn_however_many_tenants_another_has,
    a_lane_is_in_order_across_kinds,
    a_label_keeps_to_its_room,
    a_tenant_keeps_to_its_room_across_labels,
    a_lane_with_nothing_due_gets_no_turn,
];

/// In these checks, the empty name stands for none.
fn name(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.into())
}

fn count(claimed: &[Claimed], label: &str, tenant: &str) -> usize {
    claimed.iter().filter(|job| job.label == name(label) && job.tenant == name(tenant)).count()
}

impl Subject<'_> {
    fn lane(&self, label: &str, tenant: &str, numbers: RangeInclusive<u32>) -> Vec<NewJob> {
        let in_lane = |job| NewJob { label: name(label), tenant: name(tenant), ..job };
        self.jobs(numbers).into_iter().map(in_lane).collect()
    }

    #[track_caller]
    fn add_to(&mut self, label: &str, tenant: &str, numbers: RangeInclusive<u32>) {
        self.insert(&self.lane(label, tenant, numbers));
    }

    #[track_caller]
    fn take(&mut self, limit: u32, room: &Room) -> Vec<Claimed> {
        let mut batch = self.claiming(limit, 1, HOUR);
        batch.claim.iter_mut().for_each(|claim| claim.room = room.clone());
        self.exchange(&batch).claimed
    }
}

fn labels_and_tenants_are_kept_as_they_are(s: &mut Subject<'_>) {
    let longest = longest_name();
    let names: Vec<&str> = AWKWARD.into_iter().chain([&*longest]).collect();
    for (n, text) in (1..).zip(&names) {
        s.add_to(text, text, n..=n);
    }
    let expected: Vec<_> = names.iter().map(|text| (name(text), name(text))).collect();
    s.claim(1, LAPSED);
    s.settle(2, 1, Some(failed()));
    let claimed: Vec<_> = s.claim(2, HOUR).into_iter().map(|job| (job.label, job.tenant)).collect();
    assert_eq!(claimed, expected);
    let page = s.store.list(&Query::first(99), super::deadline()).expect("list");
    assert_eq!(page.into_iter().map(|job| (job.label, job.tenant)).collect::<Vec<_>>(), expected);
    assert_eq!(s.show(2).tenant, name(names[1]));
}

fn tenants_take_turns_oldest_first(s: &mut Subject<'_>) {
    s.add_to("", "loud", 1..=100);
    s.add_to("", "", 101..=150);
    s.add_to("", "quiet", 201..=202);
    let claimed = s.take(12, &Room::default());
    for (tenant, expected) in [("loud", 1..=5), ("", 101..=105), ("quiet", 201..=202)] {
        let own = claimed.iter().filter(|job| job.tenant == name(tenant));
        let numbers: Vec<_> = own.map(|job| s.number(job.id)).collect();
        assert_eq!(numbers, Vec::from_iter(expected), "tenant {tenant:?}");
    }
    assert_eq!(s.take(999, &Room::default()).len(), 140, "a claim takes all that it may");
}

fn turns_go_on_from_claim_to_claim(s: &mut Subject<'_>) {
    let lanes = [("a", "x"), ("a", "y"), ("a", ""), ("", "x"), ("", "y"), ("", "z")];
    for (first, (label, tenant)) in (1..).step_by(10).zip(lanes) {
        s.add_to(label, tenant, first..=first + 9);
    }
    for limit in [1, 2, 3, 1] {
        let round: Vec<_> = (0..6 / limit).flat_map(|_| s.take(limit, &Room::default())).collect();
        for (label, tenant) in lanes {
            assert_eq!(count(&round, label, tenant), 1, "{label:?}/{tenant:?}, {limit} at a time");
        }
    }
}

fn a_label_gets_its_turn_however_many_tenants_another_has(s: &mut Subject<'_>) {
    let crowd: Vec<_> = (1..=50).flat_map(|n| s.lane("reports", &n.to_string(), n..=n)).collect();
    s.insert(&crowd);
    s.add_to("checkout", "", 101..=150);
    let claimed = s.take(10, &Room::default());
    assert_eq!(count(&claimed, "checkout", ""), 5);
    assert_eq!(claimed.iter().map(|job| &job.tenant).collect::<BTreeSet<_>>().len(), 6);
}

fn a_lane_is_in_order_across_kinds(s: &mut Subject<'_>) {
    for (n, kind) in (1..).zip(["b", KIND, "unknown", "b", KIND]) {
        let job = s.lane("label", "tenant", n..=n).remove(0);
        s.insert(&[NewJob { kind: kind.into(), ..job }]);
        s.tick(n);
    }
    assert_eq!(s.claim_kinds(&[KIND, "b"], 3), [1, 2, 4]);
    assert_eq!(s.claim_kinds(&[KIND, "b"], 3), [5]);
}

fn a_label_keeps_to_its_room(s: &mut Subject<'_>) {
    s.add_to("capped", "x", 1..=5);
    s.add_to("capped", "y", 11..=15);
    s.add_to("full", "x", 21..=25);
    s.add_to("free", "x", 31..=35);
    s.add_to("", "x", 41..=45);
    let labels = [("capped".into(), 2), ("full".into(), 0)].into();
    let claimed = s.take(99, &Room { labels, ..Room::default() });
    let mut numbers: Vec<_> = claimed.iter().map(|job| s.number(job.id)).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, [1, 11, 31, 32, 33, 34, 35, 41, 42, 43, 44, 45]);
}

fn a_tenant_keeps_to_its_room_across_labels(s: &mut Subject<'_>) {
    let tenants = [("full", 0), ("listed", 3), ("other", 2), ("", 10)];
    for (first, (tenant, _)) in (1..).step_by(10).zip(tenants) {
        s.add_to("a", tenant, first..=first + 4);
        s.add_to("b", tenant, first + 5..=first + 9);
    }
    let listed = [("full".into(), 0), ("listed".into(), 3)].into();
    let claimed = s.take(99, &Room { tenants: listed, other_tenants: Some(2), ..Room::default() });
    for (tenant, expected) in tenants {
        let given = count(&claimed, "a", tenant) + count(&claimed, "b", tenant);
        assert_eq!(given, expected, "tenant {tenant:?}");
    }
}

fn a_lane_with_nothing_due_gets_no_turn(s: &mut Subject<'_>) {
    let later = s.lane("a", "later", 1..=1).remove(0);
    s.insert(&[NewJob { rest: delayed(), ..later }]);
    s.add_to("b", "now", 2..=4);
    for n in 2..=4 {
        assert_eq!(s.claim_kinds(&[KIND], 1), [n]);
    }
    assert!(s.claim(2, HOUR).is_empty());
}
