//! Cuts a run's cases into batches, and orders them. It decides without I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use hipfarm_proto::{Case, Isolation};

use super::handling::Handling;
use super::lesson::{Apart, Lesson, Occasion};

const MS: u64 = 1_000_000;
/// Guesses for a case that has never run.
pub const UNKNOWN_FRESH_NS: u64 = 250 * MS;
const UNKNOWN_SHARED_NS: u64 = 10 * MS;
/// What the farm itself spends on a case.
const OVERHEAD_NS: u64 = MS / 50;
/// A process costs about 0.3 s on a GPU, so it should get a good deal more work than that.
const PROCESS_WORK_NS: std::ops::RangeInclusive<u64> = 1000 * MS..=30_000 * MS;
const CASES_PER_PROCESS: usize = 2000;
/// Bounds on a batch of cases that each get a process. Another run may have to wait while the batch
/// holds its device.
const FRESH_HOLD_NS: u64 = 500 * MS;
/// In a large fleet some device is always about to be free, so batches can be longer, and the farm hands
/// out only about a thousand a second.
const FRESH_HOLD_PER_DEVICE_NS: u64 = MS;
/// A huge run's batches are longer than that, or queueing them would hold it up.
const MOST_FRESH_BATCHES: u64 = 10_000;
const FRESH_CASES: usize = 256;
/// Cases of one cost are mixed in stretches of this many.
const MIXED_CASES: usize = 4096;
/// One in this many shared cases runs fresh each time, to catch one that passes only in company.
const FRESH_ROTATION: usize = 100;
/// A known failure is seen alone again once in this many runs.
const FAILURE_ROTATION: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// Indexes into the run's cases.
    pub cases: Vec<u32>,
    pub terms: Terms,
    /// Of its longest process.
    longest_ns: u64,
    /// Of all its cases, counting the lanes that they keep empty.
    work_ns: u64,
}

/// What the cases of a batch have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Terms {
    pub isolation: Isolation,
    pub peers: u32,
    pub known_failure: bool,
    pub chained: bool,
    /// The cases are new or have failed lately, so they are likeliest to bring news.
    pub is_urgent: bool,
}

impl Batch {
    /// The work of listing a suite.
    pub fn listing() -> Batch {
        let terms = Terms {
            isolation: Isolation::Shared,
            peers: 0,
            known_failure: false,
            chained: false,
            is_urgent: false,
        };
        Batch { cases: Vec::new(), terms, longest_ns: 0, work_ns: 0 }
    }

    /// The batch for the target whose first case has this position.
    pub fn at(&self, first_position: u32) -> (Vec<i32>, Handling) {
        let case_ms = self.work_ns as f32 / MS as f32 / self.cases.len().max(1) as f32;
        (
            self.cases.iter().map(|case| (first_position + case) as i32).collect(),
            Handling { case_ms, ..self.terms.into() },
        )
    }
}

/// The devices that will share the batches.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub devices: usize,
    pub lanes: usize,
    /// All the devices that the farm has.
    pub fleet: usize,
    pub is_simulated: bool,
}

impl Capacity {
    fn lanes_per_device(self) -> u64 {
        (self.lanes / self.devices) as u64
    }

    /// A GPU's driver sets up one context at a time, so a process that has neighbours waits for theirs too.
    fn guess_ns(self, isolation: Isolation) -> u64 {
        let waits = isolation == Isolation::Fresh && !self.is_simulated;
        UNKNOWN_FRESH_NS * if waits { self.lanes_per_device().max(1) } else { 1 }
    }
}

#[derive(Clone, Copy)]
struct Item {
    index: u32,
    cost_ns: u64,
    /// It has to start its process.
    first: bool,
}

fn rotation(cases: &[Case], lessons: &[Lesson]) -> HashSet<usize> {
    let shared = (0..cases.len()).filter(|&index| cases[index].isolation() == Isolation::Shared);
    let mut proven: Vec<(i64, usize)> =
        shared.filter_map(|index| Some((lessons[index].proven_fresh?, index))).collect();
    proven.sort_unstable();
    proven.iter().take(proven.len().div_ceil(FRESH_ROTATION)).map(|(_, index)| *index).collect()
}

/// What a process takes by itself. Not the least that any case took, since a few never open the GPU.
fn start_up_ns(lessons: &[Lesson]) -> u64 {
    let mut fresh_ns = Vec::from_iter(lessons.iter().filter_map(|lesson| lesson.fresh_ns));
    match fresh_ns.len() {
        0 => 0,
        count => *fresh_ns.select_nth_unstable(count / 4).1,
    }
}

fn terms_for(index: usize, case: &Case, lesson: &Lesson, occasion: Occasion, rotated: bool) -> Terms {
    let mut isolation = case.isolation().max(lesson.isolation(occasion));
    if occasion.bundle.is_some() && (rotated || lesson.proven_fresh.is_none()) {
        isolation = isolation.max(Isolation::Fresh);
    }
    let due_alone = (index + occasion.plan as usize).is_multiple_of(FAILURE_ROTATION);
    let known_failure = lesson.failed_alone.is_some() && lesson.failed_alone == occasion.bundle && !due_alone;
    if lesson.failed_alone.is_some() && !known_failure {
        // It is likely to fail again, and starting it alone saves confirming that.
        isolation = isolation.max(Isolation::Exclusive);
    }
    Terms {
        isolation,
        peers: case.peers,
        known_failure,
        chained: false,
        is_urgent: lesson.has_failed_lately(occasion),
    }
}

/// `lessons` has an element for each case.
pub fn cut(cases: &[Case], lessons: &[Lesson], occasion: Occasion, capacity: Capacity) -> Vec<Batch> {
    let rotated = rotation(cases, lessons);
    let start_up_ns = start_up_ns(lessons);
    let mut follows_break = false;
    let has_history = lessons.iter().any(|lesson| *lesson != Lesson::default());
    let mut chains = BTreeMap::<u32, Batch>::new();
    let mut pools = BTreeMap::<(Terms, Option<&str>), Vec<Item>>::new();
    for (index, (case, lesson)) in cases.iter().zip(lessons).enumerate() {
        let mut terms = terms_for(index, case, lesson, occasion, rotated.contains(&index));
        terms.is_urgent |= has_history && *lesson == Lesson::default();
        let shares = terms.isolation == Isolation::Shared;
        let cost_ns = OVERHEAD_NS
            + match shares {
                true => lesson
                    .shared_ns
                    .or(lesson.fresh_ns.map(|ns| ns.saturating_sub(start_up_ns)))
                    .unwrap_or(UNKNOWN_SHARED_NS),
                false => lesson.fresh_ns.or(lesson.shared_ns).unwrap_or(capacity.guess_ns(terms.isolation)),
            };
        if let Some(chain) = &case.chain {
            let batch = chains.entry(chain.id).or_insert_with(Batch::listing);
            batch.terms.chained = true;
            batch.terms.is_urgent |= terms.is_urgent;
            batch.work_ns += cost_ns;
            batch.cases.push(index as u32);
            batch.longest_ns += cost_ns;
            batch.terms.peers = batch.terms.peers.max(case.peers);
        } else {
            let executable = (shares && !case.is_built_in()).then_some(case.group.as_str());
            pools.entry((terms, executable)).or_default().push(Item {
                index: index as u32,
                cost_ns,
                first: shares && std::mem::take(&mut follows_break),
            });
            follows_break |= lesson.needs(occasion) == Some(Apart::Fresh);
        }
    }

    let cost_of = |items: &[Item]| items.iter().map(|item| item.cost_ns).sum::<u64>();
    let total_ns: u64 = pools.values().map(|items| cost_of(items)).sum();
    let process_ns =
        (total_ns / capacity.lanes as u64).clamp(*PROCESS_WORK_NS.start(), *PROCESS_WORK_NS.end());
    let mut batches: Vec<Batch> = chains.into_values().collect();
    for ((terms, _), mut items) in pools {
        if terms.isolation == Isolation::Shared {
            // In listed order, so that a case's company changes little from run to run.
            for stretch in items.chunk_by(|_, next| !next.first) {
                let even_ns = cost_of(stretch).div_ceil(cost_of(stretch).div_ceil(process_ns));
                // The last takes all that is left, so that rounding costs no process.
                take_batches(
                    stretch,
                    terms,
                    CASES_PER_PROCESS,
                    |left| if left < even_ns * 3 / 2 { left } else { even_ns },
                    &mut batches,
                );
            }
        } else {
            // Each takes a share of what is left, so that the devices end together.
            let lanes = if terms.isolation == Isolation::Fresh { capacity.lanes_per_device() } else { 1 };
            let hold_ns = FRESH_HOLD_NS.max(FRESH_HOLD_PER_DEVICE_NS * capacity.fleet as u64);
            let most_ns = (hold_ns * lanes).max(total_ns / MOST_FRESH_BATCHES);
            // Cases that are listed together tend to wait for the same thing, be that the driver or the device.
            items.chunks_mut(MIXED_CASES).for_each(|it| it.sort_by_cached_key(|it| it.index.reverse_bits()));
            items.sort_by_key(|item| Reverse(item.cost_ns));
            take_batches(
                &items,
                terms,
                FRESH_CASES,
                |left| (left / (2 * capacity.devices as u64)).min(most_ns),
                &mut batches,
            );
        }
    }
    for batch in batches.iter_mut().filter(|batch| batch.terms.isolation >= Isolation::Exclusive) {
        batch.work_ns *= capacity.lanes_per_device();
    }
    // After the urgent, work that needs an empty device goes first, while the devices are empty anyway.
    batches.sort_by_key(|it| {
        Reverse((it.terms.is_urgent, it.terms.isolation.max(Isolation::Fresh), it.longest_ns))
    });
    batches
}

/// Cuts `items` in order. `work_ns` gives the work for the next batch, from the work that is left.
fn take_batches(
    mut items: &[Item],
    terms: Terms,
    most: usize,
    work_ns: impl Fn(u64) -> u64,
    into: &mut Vec<Batch>,
) {
    let mut left_ns: u64 = items.iter().map(|item| item.cost_ns).sum();
    while let [first, rest @ ..] = items {
        let (wanted_ns, mut taken_ns) = (work_ns(left_ns), first.cost_ns);
        let fits = |item: &&Item| {
            let fits = taken_ns + item.cost_ns / 2 <= wanted_ns;
            taken_ns += if fits { item.cost_ns } else { 0 };
            fits
        };
        let count = 1 + rest.iter().take(most - 1).take_while(fits).count();
        let longest_ns = if terms.isolation == Isolation::Shared { taken_ns } else { first.cost_ns };
        into.push(Batch {
            cases: items[..count].iter().map(|item| item.index).collect(),
            terms,
            longest_ns,
            work_ns: taken_ns,
        });
        (items, left_ns) = (&items[count..], left_ns - taken_ns);
    }
}

#[cfg(test)]
mod tests {
    use hipfarm_proto::wire::Executable;
    use hipfarm_proto::wire::case::Launch;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const OCCASION: Occasion = Occasion { plan: 1, bundle: Some(7) };
    const ONE_GPU: Capacity = Capacity { devices: 1, lanes: 8, fleet: 1, is_simulated: false };

    fn case(group: u8, isolation: Isolation) -> Case {
        let launch = Some(Launch::GoogleTest(Executable::default()));
        Case { group: group.to_string(), isolation: isolation.into(), launch, ..Case::default() }
    }

    fn isolation_of(batches: &[Batch], index: u32) -> Isolation {
        batches.iter().find(|batch| batch.cases.contains(&index)).unwrap().terms.isolation
    }

    #[test]
    fn a_few_built_in_cases_share_one_process_from_the_start() {
        let built_in = Occasion { bundle: None, ..OCCASION };
        let batches = cut(&vec![Case::default(); 11], &vec![Lesson::default(); 11], built_in, ONE_GPU);
        assert_eq!(
            batches.iter().map(|it| (it.cases.len(), it.terms.isolation)).collect::<Vec<_>>(),
            [(11, Isolation::Shared)]
        );
    }

    #[test]
    fn a_first_run_is_fresh_and_so_is_the_case_longest_without_one() {
        let proven = [None, Some(5), Some(2), Some(5)]
            .map(|proven_fresh| Lesson { proven_fresh, ..Lesson::default() });
        let batches = cut(&vec![case(0, Isolation::Shared); 4], &proven, OCCASION, ONE_GPU);
        let expected = [Isolation::Fresh, Isolation::Shared, Isolation::Fresh, Isolation::Shared];
        assert_eq!([0, 1, 2, 3].map(|index| isolation_of(&batches, index)), expected);
    }

    #[test]
    fn the_cases_after_one_that_minds_company_start_a_new_process() {
        let mut lessons =
            [1, 5, 5, 5, 5, 5].map(|plan| Lesson { proven_fresh: Some(plan), ..Lesson::default() });
        lessons[3].apart = Some((Apart::Fresh, 9));
        let batches = cut(&vec![case(0, Isolation::Shared); 6], &lessons, OCCASION, ONE_GPU);
        let shared = batches.iter().filter(|it| it.terms.isolation == Isolation::Shared);
        assert_eq!(Vec::from_iter(shared.map(|it| it.cases.clone())), [[1, 2], [4, 5]]);
    }

    #[test]
    fn a_failure_is_known_only_for_the_same_bundle() {
        let failed = [7, 8].map(|bundle| Lesson { failed_alone: Some(bundle), ..Lesson::default() });
        let batches = cut(&vec![case(0, Isolation::Fresh); 2], &failed, OCCASION, ONE_GPU);
        let terms: Vec<_> =
            batches.iter().map(|it| (it.cases[0], it.terms.isolation, it.terms.known_failure)).collect();
        assert_eq!(terms, [(1, Isolation::Exclusive, false), (0, Isolation::Fresh, true)]);
    }

    #[test]
    fn new_cases_on_a_gpu_are_expected_to_take_turns_at_its_driver() {
        let seconds = |is_simulated| {
            let (cases, capacity) =
                (vec![case(0, Isolation::Fresh); 400], Capacity { is_simulated, ..ONE_GPU });
            let batches = cut(&cases, &vec![Lesson::default(); 400], OCCASION, capacity);
            batches.iter().map(|batch| batch.work_ns).sum::<u64>() / capacity.lanes as u64 / (1000 * MS)
        };
        assert_eq!([false, true].map(seconds), [100, 12]);
    }

    fn any_case() -> impl Strategy<Value = (Case, Lesson)> {
        let duration = || prop::option::of(0..20_000 * MS);
        (0..3_u8, 0..4, duration(), duration(), prop::option::of(0..3_i64), 0..9_usize).prop_map(
            |(group, isolation, fresh_ns, shared_ns, proven_fresh, apart)| {
                let apart = [Apart::Fresh, Apart::Exclusive].get(apart).map(|apart| (*apart, 9));
                let lesson = Lesson { fresh_ns, shared_ns, proven_fresh, apart, ..Lesson::default() };
                (case(group, Isolation::try_from(isolation).unwrap()), lesson)
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn each_case_is_planned_once_and_no_less_apart_than_it_needs(
            listed in prop::collection::vec(any_case(), 0..200),
            devices in 1..20_usize,
        ) {
            let (cases, lessons): (Vec<_>, Vec<_>) = listed.into_iter().unzip();
            let batches = cut(&cases, &lessons, OCCASION, Capacity { devices, lanes: 4 * devices, fleet: devices, ..ONE_GPU });
            let mut planned: Vec<u32> = batches.iter().flat_map(|batch| batch.cases.clone()).collect();
            planned.sort_unstable();
            prop_assert_eq!(planned, (0..cases.len() as u32).collect::<Vec<_>>());
            for batch in &batches {
                for index in batch.cases.iter().map(|&index| index as usize) {
                    prop_assert!(batch.terms.isolation >= cases[index].isolation().max(lessons[index].isolation(OCCASION)));
                    if batch.terms.isolation == Isolation::Shared {
                        prop_assert!(lessons[index].proven_fresh.is_some());
                        prop_assert!(lessons[index].needs(OCCASION).is_none());
                        prop_assert_eq!(&cases[index].group, &cases[batch.cases[0] as usize].group);
                    }
                }
            }
        }
    }
}
