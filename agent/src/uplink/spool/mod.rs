//! Records that the coordinator has yet to acknowledge: in order, on disk, and within a size limit.
//!
//! A record is in the file before its case's lane goes on, so it outlasts the agent. It is synced
//! only when a report fails; until then it is on its way to the coordinator's disk instead.

mod segment;

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{Read, Result};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use hipfarm_proto::wire::Record;
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::{Digest, limits, text};
use tokio::sync::watch;

use self::segment::Segment;

const SEGMENT_BYTES: u64 = 4 * limits::MIB as u64;
/// How long an attempt waits for others to join its report.
const LINGER: Duration = Duration::from_millis(40);
/// Kept on disk, and given up for results when the disk is full.
const RESERVE_BYTES: usize = limits::MIB;
/// What may wait in memory once the reserve has gone too.
const MEMORY_BYTES: u64 = 8 * limits::MIB as u64;
/// A disk with less than this free counts as full.
const LEAST_FREE_BYTES: u64 = 16 * limits::MIB as u64;

/// With no record waiting, a file this old belongs to an attempt that was never reported.
const ORPHAN_AGE: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Queue {
    segments: VecDeque<Segment>,
    next_number: u64,
    /// Bytes, since the agent started.
    pushed: u64,
    acknowledged: u64,
    /// Something is waiting for the bytes up to here to be delivered.
    awaited: u64,
}

impl Queue {
    /// Whether it holds enough for a whole report.
    fn is_full(&self) -> bool {
        self.pushed - self.acknowledged >= segment::REPORT_BYTES
    }
}

pub struct Spool {
    folder: PathBuf,
    limit_bytes: u64,
    queue: watch::Sender<Queue>,
    /// Of the artifacts that are waiting with the records.
    file_bytes: AtomicU64,
    is_disk_full: AtomicBool,
}

pub fn is_disk_full(folder: &Path) -> bool {
    nix::sys::statvfs::statvfs(folder)
        .is_ok_and(|disk| disk.blocks_available() * disk.fragment_size() < LEAST_FREE_BYTES)
}

fn drop_output(record: &mut Record) {
    let Some(Entry::Attempt(made)) = &mut record.entry else { return };
    if let Some(attempt) = made.attempt.as_mut().filter(|attempt| !attempt.output.is_empty()) {
        attempt.output_dropped += std::mem::take(&mut attempt.output).len() as u64;
        attempt.output = b"[hipfarm dropped this output: its agent had no room for it]\n".into();
    }
}

impl Spool {
    pub fn open(folder: PathBuf, limit_bytes: u64) -> Result<Spool> {
        fs::create_dir_all(folder.join("files"))?;
        let number = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".records")?.parse().ok();
        let mut numbers: Vec<u64> = fs::read_dir(&folder)?.flatten().filter_map(number).collect();
        numbers.sort_unstable();
        let mut queue = Queue { next_number: numbers.last().map_or(0, |last| last + 1), ..Queue::default() };
        for path in numbers.iter().map(|number| folder.join(format!("{number}.records"))) {
            match Segment::open(path.clone())? {
                segment if segment.end > 0 => queue.segments.push_back(segment),
                _ => fs::remove_file(path)?,
            }
        }
        queue.pushed = queue.segments.iter().map(Segment::waiting).sum();
        let mut file_bytes = 0;
        for file in fs::read_dir(folder.join("files"))?.flatten() {
            match queue.pushed {
                0 => fs::remove_file(file.path())?,
                _ => file_bytes += file.metadata()?.len(),
            }
        }
        let spool = Spool {
            folder,
            limit_bytes,
            queue: watch::Sender::new(queue),
            file_bytes: file_bytes.into(),
            is_disk_full: false.into(),
        };
        spool.trouble();
        Ok(spool)
    }

    fn bytes(&self, queue: &Queue) -> u64 {
        queue.pushed - queue.acknowledged + self.file_bytes.load(Ordering::Relaxed)
    }

    /// The bytes that are waiting.
    pub fn depth(&self) -> u64 {
        self.bytes(&self.queue.borrow())
    }

    /// Whether what room is left has to go to results.
    fn is_short(&self, queue: &Queue) -> bool {
        self.is_disk_full.load(Ordering::Relaxed) || self.bytes(queue) >= self.limit_bytes / 4 * 3
    }

    /// Why the agent should take no more work, if it shouldn't. It looks at the disk afresh.
    pub fn trouble(&self) -> Option<String> {
        let is_full = is_disk_full(&self.folder);
        self.is_disk_full.store(is_full, Ordering::Relaxed);
        if is_full {
            return Some(format!("the disk of {} is full", self.folder.display()));
        }
        if !self.folder.join("reserve").exists() {
            let _ = fs::write(self.folder.join("reserve"), vec![1; RESERVE_BYTES]);
        }
        let limit = || text::quantity(self.limit_bytes as f64, "B");
        self.is_short(&self.queue.borrow()).then(|| format!("its spool of {} is nearly full", limit()))
    }

    async fn until(&self, condition: impl FnMut(&Queue) -> bool) {
        drop(self.queue.subscribe().wait_for(condition).await);
    }

    /// Past the limit, cases wait to report, and so no more start.
    pub async fn room(&self) {
        let in_memory = |queue: &Queue| {
            queue.segments.iter().filter(|it| it.path.is_none()).map(Segment::waiting).sum::<u64>()
        };
        self.until(|queue| {
            queue.pushed == queue.acknowledged
                || self.bytes(queue) < self.limit_bytes && in_memory(queue) < MEMORY_BYTES
        })
        .await;
    }

    /// Waits until all that has been pushed so far is acknowledged.
    pub async fn delivered(&self) {
        let pushed = self.queue.borrow().pushed;
        self.queue.send_modify(|queue| queue.awaited = queue.pushed);
        self.until(|queue| queue.acknowledged >= pushed).await;
    }

    fn append(&self, queue: &mut Queue, record: &Record) -> Result<u64> {
        if queue.segments.back().is_none_or(|last| last.end >= SEGMENT_BYTES) {
            queue
                .segments
                .push_back(Segment::create(self.folder.join(format!("{}.records", queue.next_number)))?);
            queue.next_number += 1;
        }
        queue.segments.back_mut().expect("one was just added").append(record)
    }

    /// Never waits, so that a lease's records keep their order. Wait for [`Self::room`] afterwards.
    pub fn push(&self, mut record: Record) {
        self.queue.send_if_modified(|queue| {
            let was_empty = queue.pushed == queue.acknowledged;
            if self.is_short(queue) {
                drop_output(&mut record);
            }
            let appended = self.append(queue, &record).or_else(|_| {
                self.is_disk_full.store(true, Ordering::Relaxed);
                let _ = fs::remove_file(self.folder.join("reserve"));
                drop_output(&mut record);
                self.append(queue, &record)
            });
            let appended = appended.or_else(|error| {
                tracing::warn!(
                    "results are waiting in memory, since {} takes no more: {error}",
                    self.folder.display()
                );
                queue.segments.push_back(Segment::in_memory()?);
                self.append(queue, &record)
            });
            // To go on would leave a gap in the lease. Its coordinator will have the cases run again.
            queue.pushed += appended.unwrap_or_else(|error| {
                tracing::error!("there is no room for a result, on disk or in memory: {error}");
                std::process::abort()
            });
            if !matches!(record.entry, Some(Entry::Attempt(_))) {
                queue.awaited = queue.pushed;
            }
            if let (Some(Entry::Attempt(_)), Some(Segment { path: Some(_), .. })) =
                (&record.entry, queue.segments.back())
            {
                tracing::trace!("spooled attempt {} {}", record.lease, record.sequence);
            }
            // Nobody is woken for the attempts that gather in between.
            was_empty || queue.awaited == queue.pushed || queue.is_full()
        });
    }

    /// Lets records gather for a report, since a commit for each would cost more than a quick case.
    pub(super) async fn gather(&self, pause: Duration) {
        if !pause.is_zero() {
            let _ = tokio::time::timeout(pause, self.until(Queue::is_full)).await;
        }
        self.until(|queue| queue.pushed > queue.acknowledged).await;
        let _ = tokio::time::timeout(
            LINGER,
            self.until(|queue| queue.is_full() || queue.awaited > queue.acknowledged),
        )
        .await;
    }

    /// One report's worth of records and their size, once there is any.
    pub(super) async fn oldest(&self) -> (Vec<Record>, u64) {
        self.until(|queue| queue.pushed > queue.acknowledged).await;
        let queue = self.queue.borrow();
        let segment = queue.segments.iter().find(|segment| segment.waiting() > 0).expect("bytes are waiting");
        segment.oldest().unwrap_or_else(|error| {
            tracing::error!(
                "skipping {} bytes of the spool in {}: {error}",
                segment.waiting(),
                self.folder.display()
            );
            (Vec::new(), segment.waiting())
        })
    }

    pub(super) fn acknowledge(&self, bytes: u64) {
        self.queue.send_modify(|queue| {
            queue.acknowledged += bytes;
            queue
                .segments
                .iter_mut()
                .find(|it| it.waiting() > 0)
                .into_iter()
                .for_each(|it| it.acknowledged += bytes);
            while let Some(mut done) = queue.segments.pop_front_if(|first| first.waiting() == 0) {
                // The last file is used again, which is cheaper than making another.
                if queue.segments.is_empty() && done.path.is_some() && done.file.set_len(0).is_ok() {
                    (done.end, done.acknowledged) = (0, 0);
                    return queue.segments.push_back(done);
                }
                done.path.map(fs::remove_file);
            }
        });
    }

    /// Makes what is waiting outlast a loss of power.
    pub async fn sync(&self) {
        let files: Vec<File> =
            self.queue.borrow().segments.iter().flat_map(|it| it.file.try_clone()).collect();
        let folders = [self.folder.clone(), self.folder.join("files")].into_iter().flat_map(File::open);
        let _ = tokio::task::spawn_blocking(|| {
            files.into_iter().chain(folders).try_for_each(|file| file.sync_data())
        })
        .await;
    }

    fn has_room_for(&self, size: u64) -> bool {
        let queue = self.queue.borrow();
        !self.is_short(&queue) && self.bytes(&queue) + size <= self.limit_bytes
    }

    /// Copies `size` bytes of a file, to be uploaded before the record that names it.
    pub async fn keep_file(&self, file: File, size: u64) -> Result<Digest> {
        if !self.has_room_for(size) {
            return Err(std::io::Error::other("the agent's spool has no room for it"));
        }
        let folder = self.folder.join("files");
        let copy = move || {
            let mut copy = tempfile::NamedTempFile::new_in(&folder)?;
            let size = std::io::copy(&mut file.take(size), copy.as_file_mut())?;
            copy.as_file().sync_data()?;
            let digest = Digest::of_reader(copy.reopen()?)?;
            let path = folder.join(digest.to_string());
            let added = if path.exists() { 0 } else { size };
            copy.persist(path)?;
            Ok::<_, std::io::Error>((digest, added))
        };
        let (digest, added) = tokio::task::spawn_blocking(copy).await??;
        self.file_bytes.fetch_add(added, Ordering::Relaxed);
        Ok(digest)
    }

    /// None if it has been uploaded already.
    pub(super) fn kept_file(&self, digest: &str) -> Option<File> {
        File::open(self.folder.join("files").join(digest)).ok()
    }

    pub fn forget_orphans(&self) {
        let is_idle = |queue: &Queue| queue.pushed == queue.acknowledged;
        if self.file_bytes.load(Ordering::Relaxed) > 0 && is_idle(&self.queue.borrow()) {
            for file in fs::read_dir(self.folder.join("files")).into_iter().flatten().flatten() {
                if file
                    .metadata()
                    .and_then(|it| it.modified())
                    .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ORPHAN_AGE))
                {
                    self.forget_file(&file.file_name().to_string_lossy());
                }
            }
        }
    }

    pub(super) fn forget_file(&self, digest: &str) {
        let path = self.folder.join("files").join(digest);
        if let Ok(size) = path.metadata().and_then(|found| fs::remove_file(&path).map(|()| found.len())) {
            self.file_bytes.update(Ordering::Relaxed, Ordering::Relaxed, |bytes| bytes.saturating_sub(size));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use hipfarm_proto::Attempt;
    use hipfarm_proto::wire::CaseAttempt;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn record(sequence: u32, output: usize) -> Record {
        let attempt = Some(Attempt { output: vec![7; output], ..Attempt::default() });
        Record {
            lease: 1,
            sequence,
            entry: Some(Entry::Attempt(CaseAttempt { attempt, ..CaseAttempt::default() })),
        }
    }

    fn drain(spool: &Spool) -> Vec<Record> {
        let report = || spool.oldest().now_or_never().inspect(|(_, bytes)| spool.acknowledge(*bytes));
        std::iter::from_fn(report).flat_map(|(records, _)| records).collect()
    }

    #[test]
    fn near_its_limit_it_drops_output_and_at_its_limit_it_has_no_room() {
        let folder = tempfile::tempdir().unwrap();
        let (spool, mut count) = (Spool::open(folder.path().into(), 100_000).unwrap(), 0);
        while spool.room().now_or_never().is_some() {
            count += 1;
            spool.push(record(count, 10_000));
        }
        assert!(spool.trouble().unwrap().contains("nearly full"));
        let records = drain(&spool);
        assert!(records.iter().map(|record| record.sequence).eq(1..=count) && count > 200);
        assert_eq!(records.iter().filter(|kept| **kept == record(kept.sequence, 10_000)).count(), 8);
        assert_eq!(spool.trouble(), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(11), cases: 24, ..Default::default() })]

        #[test]
        fn whole_records_outlast_a_crash_in_mid_write(sizes in prop::collection::vec(0..1_500_000_usize, 1..12), torn in 0..15_u64) {
            let folder = tempfile::tempdir().unwrap();
            let open = || Spool::open(folder.path().into(), u64::MAX).unwrap();
            let (spool, mut records) = (open(), Vec::from_iter((1..).zip(sizes).map(|(nth, size)| record(nth, size))));
            records.iter().cloned().for_each(|record| spool.push(record));
            spool.queue.borrow().segments.back().map(|last| last.file.set_len(last.end - torn));
            records.truncate(records.len() - usize::from(torn > 0));
            drop(spool);

            let spool = open();
            records.push(record(99, 1));
            spool.push(record(99, 1));
            prop_assert!(drain(&spool) == records);
            prop_assert!(drain(&open()).is_empty());
        }
    }
}
