//! Who may start on which devices. It decides without I/O or a clock.

use std::collections::BTreeMap;

/// What a job needs in order to start.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The first is the device whose lease it is.
    pub devices: Vec<usize>,
    /// It must have its devices to itself.
    pub alone: bool,
    pub locks: Vec<String>,
    /// It takes a gap if one comes, but does not hold others back to make one.
    pub polite: bool,
    /// The job's lease, if that is given up for any other work.
    pub yielding_lease: Option<i64>,
}

impl Needs {
    fn yields(&self) -> bool {
        self.yielding_lease.is_some()
    }

    fn insists(&self) -> bool {
        self.alone && !self.polite && !self.yields()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appetite {
    /// A job could start now.
    Idle,
    /// The device is full, and wants its next job at hand.
    Ahead,
}

#[derive(Debug)]
pub struct Holder {
    pub needs: Needs,
    /// Its case is past its limit, so nothing more starts beside it.
    pub overdue: bool,
}

/// Jobs are keyed by a number that rises with their arrival.
#[derive(Debug)]
pub struct Rules {
    lanes: Vec<usize>,
    pub holders: BTreeMap<u64, Holder>,
    pub waiting: BTreeMap<u64, Needs>,
    /// Devices that fetched ahead in vain, and won't again until a job of theirs ends.
    pub sated: Vec<bool>,
}

impl Rules {
    pub fn new(lanes: Vec<usize>) -> Rules {
        Rules { sated: vec![false; lanes.len()], lanes, holders: BTreeMap::new(), waiting: BTreeMap::new() }
    }

    pub fn holders_of(&self, device: usize) -> impl Iterator<Item = (u64, &Holder)> {
        self.holders
            .iter()
            .filter(move |(_, holder)| holder.needs.devices.contains(&device))
            .map(|(id, holder)| (*id, holder))
    }

    /// How many more jobs could share each device.
    fn room(&self) -> Vec<usize> {
        let mut room = self.lanes.clone();
        self.holders.values().for_each(|holder| take_room(&mut room, &holder.needs, holder.overdue));
        room
    }

    pub fn has_room(&self, device: usize) -> bool {
        self.room()[device] > 0
    }

    /// Whether the job yields, and one that does not is waiting for its devices or locks, or clearing them.
    pub fn is_in_the_way(&self, job: &Needs) -> bool {
        let clearing = self.holders.values().filter(|holder| holder.overdue).map(|holder| &holder.needs);
        let meets = |other: &Needs| {
            other.devices.iter().any(|device| job.devices.contains(device))
                || other.locks.iter().any(|lock| job.locks.contains(lock))
        };
        job.yields() && self.waiting.values().chain(clearing).any(|other| !other.yields() && meets(other))
    }

    /// Starts every waiting job that may start, oldest first, and returns them. A job that waits
    /// for empty devices keeps younger ones off them, so it never waits for ever.
    pub fn admit(&mut self) -> Vec<u64> {
        let (mut room, mut admitted) = (self.room(), Vec::new());
        for (&id, needs) in &self.waiting {
            if self.is_in_the_way(needs) {
                continue;
            }
            let fits = |&device: &usize| room[device] >= if needs.alone { self.lanes[device] } else { 1 };
            let is_locked = |lock| self.holders.values().any(|holder| holder.needs.locks.contains(lock));
            if needs.devices.iter().all(fits) && !needs.locks.iter().any(is_locked) {
                take_room(&mut room, needs, false);
                self.holders.insert(id, Holder { needs: needs.clone(), overdue: false });
                admitted.push(id);
            } else if needs.insists() {
                take_room(&mut room, needs, false);
            }
        }
        admitted.iter().for_each(|id| drop(self.waiting.remove(id)));
        admitted
    }

    /// Whether the device should ask for a lease.
    pub fn appetite(&self, device: usize) -> Option<Appetite> {
        let is_awaited = self.waiting.values().any(|needs| !needs.polite && needs.devices.contains(&device));
        match self.has_room(device) {
            _ if is_awaited => None,
            true => Some(Appetite::Idle),
            false => (!self.sated[device]).then_some(Appetite::Ahead),
        }
    }
}

fn take_room(room: &mut [usize], needs: &Needs, overdue: bool) {
    for &device in &needs.devices {
        room[device] = if needs.alone || overdue { 0 } else { room[device].saturating_sub(1) };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LANES: usize = 2;

    fn any_needs() -> impl Strategy<Value = Needs> {
        (0..3_usize, 0..3_usize, any::<[bool; 3]>(), prop::option::weighted(0.2, Just(1))).prop_map(
            |(first, peers, [alone, locks, polite], yielding_lease)| Needs {
                devices: (0..=if alone { peers } else { 0 }).map(|step| (first + step) % 3).collect(),
                alone,
                locks: Vec::from_iter(locks.then(|| "lock".into())),
                polite: polite && alone,
                yielding_lease,
            },
        )
    }

    fn assert_sound(rules: &Rules) {
        for device in 0..3 {
            let holders: Vec<_> = rules.holders_of(device).collect();
            assert!(holders.len() <= LANES);
            assert!(holders.len() <= 1 || holders.iter().all(|(_, holder)| !holder.needs.alone), "{rules:?}");
        }
        assert!(rules.holders.values().filter(|holder| !holder.needs.locks.is_empty()).count() <= 1);
        assert!(
            rules.waiting.is_empty() || !rules.holders.is_empty(),
            "jobs wait on an idle host: {rules:?}"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), cases: 2000, ..Default::default() })]

        #[test]
        fn nothing_overlaps_that_must_not_and_nothing_overtakes_a_job_that_insists(
            history in prop::collection::vec((any_needs(), prop::option::of(0..6_usize)), 0..40),
        ) {
            let mut rules = Rules::new(vec![LANES; 3]);
            for (id, (needs, ending)) in (0..).zip(history) {
                rules.waiting.insert(id, needs);
                if let Some(ended) = ending.and_then(|nth| rules.holders.keys().nth(nth).copied()) {
                    rules.holders.remove(&ended);
                }
                for started in rules.admit() {
                    let devices = &rules.holders[&started].needs.devices;
                    let overtaken = |older: &Needs| older.insists() && older.devices.iter().any(|it| devices.contains(it));
                    prop_assert!(!rules.is_in_the_way(&rules.holders[&started].needs));
                    prop_assert!(!rules.waiting.range(..started).any(|(_, older)| overtaken(older)));
                }
                assert_sound(&rules);
            }
        }
    }
}
