//! What the lanes show to operators.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::label::LabelLanes;
use super::lane::Lane;
use super::tenants::Tenant;
use super::{LaneId, Lanes};
use crate::stats::{LabelStats, TenantLoad};
use crate::util::clock::Nanos;

pub(crate) fn tenant_name(lanes: &Lanes, lane: LaneId) -> Option<&Arc<str>> {
    lanes.tenants.get(lane.tenant)?.name.as_ref()
}

pub(crate) fn label_stats(lanes: &Lanes) -> BTreeMap<String, LabelStats> {
    let stats = |label: &LabelLanes| {
        let (active, queued) = (label.running.count, label.places);
        (label.name.clone(), LabelStats { active, queued, ..label.stats })
    };
    lanes.labels.iter().filter(|label| label.table.is_some()).map(stats).collect()
}

/// The `count` tenants whose tasks stand for the most thread time, the heaviest first.
pub(crate) fn heaviest_tenants(lanes: &Lanes, count: usize) -> Vec<TenantLoad> {
    let typical = |lane: &Lane| lanes.labels[usize::from(lane.label)].run_time_of(lane).typical();
    let weigh = |(at, tenant): (u32, &Tenant)| {
        let running = tenant.running.count as u64 * tenant.lanes.iter().map(typical).max()?;
        let work = running + tenant.lanes.iter().map(|lane| lane.work).sum::<Nanos>();
        (at != 0 && work > 0).then_some((Reverse(work), at))
    };
    let mut weights: Vec<_> = lanes.tenants.iter().filter_map(weigh).collect();
    if weights.len() > count {
        weights.select_nth_unstable(count);
        weights.truncate(count);
    }
    weights.sort_unstable();
    let describe = |(Reverse(work), at)| {
        let tenant: &Tenant = &lanes.tenants[at];
        TenantLoad {
            tenant: tenant.name.as_deref().unwrap_or_default().to_owned(),
            active: tenant.running.count,
            queued: tenant.lanes.iter().map(|lane| lane.tasks.len()).sum(),
            work: Duration::from_nanos(work),
        }
    };
    weights.into_iter().map(describe).collect()
}
