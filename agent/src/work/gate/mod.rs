//! Lets jobs onto the host's devices, and remembers which cases ran beside which.

mod rules;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};

use self::rules::Rules;
pub use self::rules::{Appetite, Needs};

/// The latest neighbours are enough to replay a case's company.
const REMEMBERED_NEIGHBOURS: usize = 8;
/// A busy device asks for work only this long before it should have room. Work that it fetched sooner
/// would keep a more urgent run waiting.
const FETCH_AHEAD: Duration = Duration::from_millis(60);

pub struct Gate<Case> {
    state: watch::Sender<State<Case>>,
    arrivals: AtomicU64,
}

struct State<Case> {
    rules: Rules,
    /// Each with how long its job is expected to take.
    admissions: HashMap<u64, (oneshot::Sender<()>, Duration)>,
    /// When each job on a device is nearly done, as far as can be told.
    nearly_done: HashMap<u64, Instant>,
    windows: HashMap<u64, Window<Case>>,
    /// When a job last left each device.
    used_at: Vec<Instant>,
}

/// A job's running case, and its neighbours so far.
struct Window<Case> {
    case: Case,
    neighbours: Neighbours<Case>,
    /// When a neighbour was last seen to leave.
    left_at: Instant,
}

pub struct Neighbours<Case> {
    pub count: u32,
    pub latest: Vec<Case>,
    /// One of them was past its limit at the same time.
    pub hung: bool,
}

impl<Case> Default for Neighbours<Case> {
    fn default() -> Self {
        Neighbours { count: 0, latest: Vec::new(), hung: false }
    }
}

impl<Case> Neighbours<Case> {
    fn add(&mut self, case: Case) {
        self.count += 1;
        if self.latest.len() == REMEMBERED_NEIGHBOURS {
            self.latest.remove(0);
        }
        self.latest.push(case);
    }
}

/// A place in the queue, and then on the devices. Dropping it gives either up.
pub struct Pass<'gate, Case> {
    gate: &'gate Gate<Case>,
    id: u64,
    pub devices: Vec<usize>,
    admission: Option<oneshot::Receiver<()>>,
}

impl<Case> State<Case> {
    fn others(&self, id: u64, device: usize) -> Vec<u64> {
        self.rules.holders_of(device).map(|(other, _)| other).filter(|other| *other != id).collect()
    }
}

impl<Case> Gate<Case> {
    pub fn new(lanes: Vec<usize>) -> Self {
        let used_at = vec![Instant::now(); lanes.len()];
        let state = State {
            used_at,
            rules: Rules::new(lanes),
            admissions: HashMap::new(),
            nearly_done: HashMap::new(),
            windows: HashMap::new(),
        };
        Gate { state: watch::Sender::new(state), arrivals: AtomicU64::new(0) }
    }

    fn change(&self, change: impl FnOnce(&mut State<Case>)) {
        self.state.send_modify(|state| {
            change(state);
            for admitted in state.rules.admit() {
                if let Some((admission, length)) = state.admissions.remove(&admitted) {
                    state.nearly_done.insert(admitted, Instant::now() + length.saturating_sub(FETCH_AHEAD));
                    let _ = admission.send(());
                }
            }
        });
    }

    async fn until<T>(&self, mut found: impl FnMut(&State<Case>) -> Option<T>) -> T {
        let mut changes = self.state.subscribe();
        loop {
            if let Some(found) = found(&changes.borrow_and_update()) {
                return found;
            }
            let _ = changes.changed().await;
        }
    }

    pub async fn appetite(&self, device: usize) -> Appetite {
        let outlook = |state: &State<Case>| {
            let soonest =
                state.rules.holders_of(device).filter_map(|(id, _)| state.nearly_done.get(&id)).min();
            Some((state.rules.appetite(device)?, soonest.copied()))
        };
        loop {
            match self.until(outlook).await {
                now @ (Appetite::Ahead, Some(soonest)) if soonest > Instant::now() => {
                    let changed = self.until(|state| (outlook(state) != Some(now)).then_some(()));
                    let _ = tokio::time::timeout_at(soonest.into(), changed).await;
                }
                (appetite, _) => return appetite,
            }
        }
    }

    /// Waits until a running job of this lease has to give way.
    pub async fn displaces(&self, lease: i64) {
        let is_displaced = |State { rules, .. }: &State<Case>| {
            let mut jobs = rules.holders.values().map(|holder| &holder.needs);
            jobs.any(|job| job.yielding_lease == Some(lease) && rules.is_in_the_way(job)).then_some(())
        };
        self.until(is_displaced).await
    }

    pub fn has_room(&self, device: usize) -> bool {
        self.state.borrow().rules.has_room(device)
    }

    /// Whether such a case is running on the device.
    pub fn runs(&self, device: usize, is_such: impl Fn(&Case) -> bool) -> bool {
        let state = self.state.borrow();
        state
            .rules
            .holders_of(device)
            .filter_map(|(id, _)| state.windows.get(&id))
            .any(|it| is_such(&it.case))
    }

    pub fn idle_for(&self, device: usize) -> Duration {
        let state = self.state.borrow();
        if state.rules.holders_of(device).next().is_some() {
            Duration::ZERO
        } else {
            state.used_at[device].elapsed()
        }
    }

    pub fn queue(&self, needs: Needs) -> Pass<'_, Case> {
        self.queue_for(Duration::ZERO, needs)
    }

    /// For a job that is expected to take this long.
    pub fn queue_for(&self, length: Duration, needs: Needs) -> Pass<'_, Case> {
        let (id, devices) = (self.arrivals.fetch_add(1, Ordering::Relaxed), needs.devices.clone());
        let (admit, admission) = oneshot::channel();
        self.change(|state| {
            state.rules.waiting.insert(id, needs);
            state.admissions.insert(id, (admit, length));
        });
        Pass { gate: self, id, devices, admission: Some(admission) }
    }
}

impl<Case: Clone> Pass<'_, Case> {
    pub async fn admitted(&mut self) {
        if let Some(admission) = &mut self.admission {
            let _ = admission.await;
            self.admission = None;
        }
    }

    /// Stops being polite.
    pub fn insist(&self) {
        self.gate.change(|state| {
            state.rules.waiting.get_mut(&self.id).into_iter().for_each(|needs| needs.polite = false)
        });
    }

    /// Notes that the job has gone on to this case, or to none. Returns the neighbours of the one before.
    pub fn turn_to(&self, case: Option<Case>) -> Neighbours<Case> {
        let (mut before, mut was_overdue) = (Neighbours::default(), false);
        self.gate.state.send_if_modified(|state| {
            was_overdue = state.rules.holders.get(&self.id).is_some_and(|holder| holder.overdue);
            before = state.windows.remove(&self.id).map(|window| window.neighbours).unwrap_or_default();
            if let Some(case) = case {
                let mut neighbours = Neighbours::default();
                for other in state.others(self.id, self.devices[0]) {
                    if let Some(window) = state.windows.get_mut(&other) {
                        window.neighbours.add(case.clone());
                        neighbours.add(window.case.clone());
                    }
                }
                state.windows.insert(self.id, Window { case, neighbours, left_at: Instant::now() });
            }
            // This happens for every case, and nobody waits for it.
            false
        });
        if was_overdue {
            self.gate.change(|state| {
                state.rules.holders.get_mut(&self.id).into_iter().for_each(|it| it.overdue = false)
            });
        }
        before
    }

    pub fn has_had_neighbours(&self) -> bool {
        self.gate.state.borrow().windows.get(&self.id).is_some_and(|window| window.neighbours.count > 0)
    }

    /// Keeps new jobs off the device, and waits for its other jobs to leave or be overdue too.
    /// Returns since when that has been so.
    pub async fn clear_device(&self) -> Instant {
        let device = self.devices[0];
        self.gate.change(|state| {
            state.rules.holders.get_mut(&self.id).into_iter().for_each(|holder| holder.overdue = true);
            let overdue: Vec<u64> =
                state.rules.holders_of(device).filter(|(_, it)| it.overdue).map(|(id, _)| id).collect();
            for id in overdue.iter().filter(|_| overdue.len() > 1) {
                state.windows.get_mut(id).into_iter().for_each(|window| window.neighbours.hung = true);
            }
        });
        let cleared = |state: &State<Case>| {
            let is_clear = state.rules.holders_of(device).all(|(_, holder)| holder.overdue);
            is_clear.then(|| state.windows.get(&self.id).map_or(Instant::now(), |window| window.left_at))
        };
        self.gate.until(cleared).await
    }
}

impl<Case> Drop for Pass<'_, Case> {
    fn drop(&mut self) {
        self.gate.change(|state| {
            let device = self.devices[0];
            state.admissions.remove(&self.id);
            state.nearly_done.remove(&self.id);
            state.windows.remove(&self.id);
            // Leaving the queue means giving the job back; leaving the device makes room.
            state.rules.sated[device] = state.rules.waiting.remove(&self.id).is_some();
            if state.rules.holders.remove(&self.id).is_some() {
                self.devices.iter().for_each(|&used| state.used_at[used] = Instant::now());
                for other in state.others(self.id, device) {
                    state
                        .windows
                        .get_mut(&other)
                        .into_iter()
                        .for_each(|window| window.left_at = Instant::now());
                }
            }
        });
    }
}
