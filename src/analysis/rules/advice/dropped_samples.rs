//! Warns if uneven shards or a large batch leave many samples unread.

use super::{Context, Subject};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;

const MAX_DROPPED: f64 = 0.1;

pub(super) fn check(_: &Context, Subject { spec, plan, .. }: &Subject) -> Option<Diagnostic> {
    let plan = (*plan)?;
    let steps = spec.steps.as_ref()?;
    let share = plan.dropped_per_epoch as f64 / (plan.dropped_per_epoch + plan.samples_per_epoch) as f64;
    (share > MAX_DROPPED && plan.steps_per_epoch != steps.cap).then(|| {
        let share = human::percent(share);
        let dropped = human::count(plan.dropped_per_epoch);
        Diagnostic::new(
            Code::DroppedSamples,
            format!("phase `{}` drops {share} of its samples: {dropped} an epoch", spec.outer_name()),
        )
        .at(&steps.batch_span, "all ranks stop at the smallest rank's last whole batch")
        .help("use more files, split the stream finer before `shard`, or choose a batch that divides a rank's share")
    })
}
