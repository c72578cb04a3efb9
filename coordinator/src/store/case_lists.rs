//! Frozen lists of cases. They never change, so a coordinator may keep them in memory.

use std::io::{Read, Write};
use std::sync::Arc;

use hipfarm_proto::wire::CaseList;
use hipfarm_proto::{Case, Digest};
use lz4_flex::frame::{FrameDecoder, FrameEncoder};
use prost::Message;
use quick_cache::Weighter;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};

use super::cases::NEW;
use crate::{Error, Result, working_through};

/// The cases that each cache holds, over all its lists. No list counts as more than a quarter of
/// this, so that the longest can be kept too.
const CACHED_CASES: u64 = 100_000;
/// With more new cases than this, a run starts without waiting for them to be indexed.
const MOST_INDEXED_AT_ONCE: usize = 20_000;

#[derive(Clone)]
struct ByLength;

impl<T> Weighter<i64, Arc<Vec<T>>> for ByLength {
    fn weight(&self, _: &i64, list: &Arc<Vec<T>>) -> u64 {
        (list.len() as u64).clamp(100, CACHED_CASES / 4)
    }
}

type Lists<T> = quick_cache::sync::Cache<i64, Arc<Vec<T>>, ByLength>;

fn lists<T>() -> Lists<T> {
    let options = quick_cache::OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(64)
        .weight_capacity(CACHED_CASES)
        .build();
    Lists::with_options(options.expect("sound options"), ByLength, Default::default(), Default::default())
}

pub struct Cache {
    database: Arc<PgConnectOptions>,
    cases: Lists<Case>,
    ids: Lists<i32>,
    groups: Lists<Arc<str>>,
}

pub struct Frozen {
    pub list: i64,
    /// Of its cases. While the list is not indexed, some are [`NEW`].
    pub ids: Arc<Vec<i32>>,
}

impl Cache {
    pub fn new(pool: &PgPool) -> Cache {
        Cache { database: pool.connect_options(), cases: lists(), ids: lists(), groups: lists() }
    }

    /// The caller must have locked the suite. If it goes on to need [`Self::ids`], it must call [`index`] first.
    pub async fn freeze(&self, db: &mut PgConnection, suite: i32, cases: &Arc<Vec<Case>>) -> Result<Frozen> {
        let digest = digest(suite, cases);
        let frozen = match find(db, digest).await? {
            Some(list) => Frozen { list, ids: self.ids(db, list).await? },
            None => {
                let mut ids = super::cases::known(db, suite, cases).await?;
                let can_wait = ids.iter().filter(|id| **id == NEW).count() > MOST_INDEXED_AT_ONCE;
                if !can_wait {
                    super::cases::add(db, suite, cases, &mut ids).await?;
                }
                let list = insert(db, (!can_wait).then_some((digest, &ids)), cases).await?;
                if can_wait {
                    // It gets the suite's lock once the caller has committed. If it fails, `ids` tries again.
                    tokio::spawn(index_apart(self.database.clone(), suite, list, cases.clone()));
                }
                Frozen { list, ids: Arc::new(ids) }
            }
        };
        // If the transaction fails, no other list will get its id.
        self.cases.insert(frozen.list, cases.clone());
        Ok(frozen)
    }

    pub async fn cases(&self, db: &mut PgConnection, list: i64) -> Result<Arc<Vec<Case>>> {
        let load = async {
            let stored = sqlx::query_as("SELECT cases, is_compressed FROM case_lists WHERE id = $1");
            let (mut bytes, is_compressed): (Vec<u8>, bool) = stored.bind(list).fetch_one(db).await?;
            if is_compressed {
                FrameDecoder::new(&*std::mem::take(&mut bytes))
                    .read_to_end(&mut bytes)
                    .map_err(Error::corrupt)?;
            }
            Ok(Arc::new(decode(&bytes).map_err(Error::corrupt)?))
        };
        self.cases.get_or_insert_async(&list, load).await
    }

    /// The group of each case. Neighbours of one group share its name.
    pub async fn groups(&self, db: &mut PgConnection, list: i64) -> Result<Arc<Vec<Arc<str>>>> {
        let load = async {
            let ids = self.ids(db, list).await?;
            let groups = super::cases::groups(db, &ids).await?;
            let shared = groups
                .chunk_by(PartialEq::eq)
                .flat_map(|same| std::iter::repeat_n(Arc::from(&*same[0]), same.len()));
            Ok(Arc::new(shared.collect()))
        };
        self.groups.get_or_insert_async(&list, load).await
    }

    pub async fn ids(&self, db: &mut PgConnection, list: i64) -> Result<Arc<Vec<i32>>> {
        let load = async {
            loop {
                let found = sqlx::query_as(
                    "SELECT case_ids, CASE WHEN case_ids IS NULL THEN (SELECT min(suite_id) FROM runs WHERE case_list_id = $1) END
                     FROM case_lists WHERE id = $1",
                );
                match found.bind(list).fetch_one(&mut *db).await? {
                    (Some(ids), _) => return Ok(Arc::new(ids)),
                    (None, Some(suite)) => {
                        index_apart(self.database.clone(), suite, list, self.cases(db, list).await?).await?
                    }
                    (None, None) => return Err(Error::corrupt(format!("no run has the list {list}"))),
                }
            }
        };
        self.ids.get_or_insert_async(&list, load).await
    }
}

pub fn decode(encoded: &[u8]) -> Result<Vec<Case>, prost::DecodeError> {
    // A case takes about a hundred bytes.
    Ok(working_through(encoded.len() / 100, || CaseList::decode(encoded))?.cases)
}

/// Writes a `CaseList` a part at a time, since a whole one may take 100 MB.
fn encode(cases: &[Case], into: &mut impl Write) {
    let mut encoded = Vec::new();
    working_through(cases.len(), || {
        for some in cases.chunks(1000) {
            encoded.clear();
            prost::encoding::message::encode_repeated(1, some, &mut encoded);
            into.write_all(&encoded).expect("it is all in memory");
        }
    });
}

fn digest(suite: i32, cases: &[Case]) -> Digest {
    let mut hasher = blake3::Hasher::new();
    encode(cases, hasher.update(b"run").update(&suite.to_le_bytes()));
    hasher.finalize().into()
}

/// Gives the list its ids, unless it has them.
pub async fn index(db: &mut PgConnection, suite: i32, list: i64, cases: &[Case]) -> Result<()> {
    super::suites::lock(db, suite).await?;
    let lacks_ids = sqlx::query("SELECT FROM case_lists WHERE id = $1 AND case_ids IS NULL");
    if lacks_ids.bind(list).fetch_optional(&mut *db).await?.is_none() {
        return Ok(());
    }
    let ids = super::cases::ids(db, suite, cases).await?;
    let digest = digest(suite, cases);
    let indexed = sqlx::query(
        "UPDATE case_lists SET case_ids = $2, digest = (SELECT $3 WHERE NOT EXISTS (SELECT FROM case_lists WHERE digest = $3))
         WHERE id = $1",
    );
    Ok(indexed.bind(list).bind(ids).bind(digest.as_bytes()).execute(db).await.map(drop)?)
}

/// In a transaction of its own, since ids are cached and must not be rolled back. Its connection is its
/// own too, since those who wait for it may have all of the pool's.
async fn index_apart(
    database: Arc<PgConnectOptions>,
    suite: i32,
    list: i64,
    cases: Arc<Vec<Case>>,
) -> Result<()> {
    let mut db = database.connect().await?;
    super::configure(&mut db, super::IDLE_LIMIT).await?;
    let mut transaction = db.begin().await?;
    index(&mut transaction, suite, list, &cases).await?;
    transaction.commit().await?;
    Ok(db.close().await?)
}

async fn find(db: &mut PgConnection, digest: Digest) -> Result<Option<i64>> {
    let found = sqlx::query_scalar("SELECT id FROM case_lists WHERE digest = $1");
    Ok(found.bind(digest.as_bytes()).fetch_optional(db).await?)
}

async fn insert(db: &mut PgConnection, index: Option<(Digest, &[i32])>, cases: &[Case]) -> Result<i64> {
    let mut frame = FrameEncoder::new(Vec::new());
    encode(cases, &mut frame);
    let compressed = frame.finish().expect("it is all in memory");
    // Only the empty list is the same in two suites, so only it can meet another writer.
    let inserted = sqlx::query_scalar(
        "INSERT INTO case_lists (digest, case_ids, cases, is_compressed) VALUES ($1, $2, $3, true)
         ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest RETURNING id",
    );
    let (digest, ids) = index.unzip();
    Ok(inserted.bind(digest.as_ref().map(Digest::as_bytes)).bind(ids).bind(compressed).fetch_one(db).await?)
}

pub async fn of_import(db: &mut PgConnection, ids: &[i32]) -> Result<i64> {
    let bytes: Vec<u8> =
        b"import".iter().copied().chain(ids.iter().flat_map(|id| id.to_le_bytes())).collect();
    insert(db, Some((Digest::of(&bytes), ids)), &[]).await
}
