//! Vectors for search by meaning. They are stored as bytes, 256 to a row, so a scan of 100,000 reads few rows.

use anyhow::{Result, ensure};
use rusqlite::{OptionalExtension, params};

use super::ranking::{self, Scored};
use super::store::{Entry, Store};

const BLOCK: i64 = 256;
const OTHER_LENGTH: &str =
    "the embedding model now gives vectors of another length; give it another name";

/// A record is its scale as an f32, and one i8 for each dimension. An absent one is all zeros.
fn quantise(vector: &[f32]) -> Vec<u8> {
    let largest = vector
        .iter()
        .fold(f32::MIN_POSITIVE, |largest, x| x.abs().max(largest));
    let length = vector
        .iter()
        .map(|x| x * x)
        .sum::<f32>()
        .sqrt()
        .max(f32::MIN_POSITIVE);
    let values = vector
        .iter()
        .map(|x| (x / largest * 127.0).round() as i8 as u8);
    (largest / length / 127.0)
        .to_le_bytes()
        .into_iter()
        .chain(values)
        .collect()
}

fn cosine(a: &[u8], b: &[u8]) -> f32 {
    let (Some((scale_a, a)), Some((scale_b, b))) = (a.split_first_chunk(), b.split_first_chunk())
    else {
        return 0.0;
    };
    let dot: i32 = a
        .iter()
        .zip(b)
        .map(|(x, y)| i32::from(i16::from(*x as i8) * i16::from(*y as i8)))
        .sum();
    dot as f32 * f32::from_le_bytes(*scale_a) * f32::from_le_bytes(*scale_b)
}

impl Store {
    /// The next entries that `model` has not embedded. After a change of model, that is all of them again.
    pub fn unembedded(&self, model: &str, limit: i64) -> Result<Vec<Entry>> {
        self.select(
            "id > coalesce((SELECT through FROM embedding WHERE model = ?), 0) ORDER BY id LIMIT ?",
            params![model, limit],
        )
    }

    pub fn save_vectors(&self, model: &str, entries: &[Entry], vectors: &[Vec<f32>]) -> Result<()> {
        self.write(|| {
            if self.db.execute("DELETE FROM embedding WHERE model != ?", [model])? > 0 {
                self.db.execute("DELETE FROM vectors", [])?;
            }
            for (entry, vector) in entries.iter().zip(vectors) {
                // It may have been removed while it was being embedded.
                if self.get(entry.id)?.is_some() {
                    self.put_record(entry.id, Some(&quantise(vector)))?;
                }
            }
            let through = entries.last().map_or(0, |entry| entry.id);
            self.db.execute(
                "INSERT INTO embedding VALUES (1, ?, ?2) ON CONFLICT DO UPDATE SET through = max(through, ?2)",
                params![model, through],
            )?;
            Ok(())
        })
    }

    pub(super) fn remove_vector(&self, id: i64) -> Result<()> {
        self.put_record(id, None)
    }

    fn put_record(&self, id: i64, record: Option<&[u8]>) -> Result<()> {
        let stored: Option<Vec<u8>> = self
            .db
            .prepare_cached("SELECT data FROM vectors WHERE block = ?")?
            .query_row([id / BLOCK], |row| row.get(0))
            .optional()?;
        let mut block = match (stored, record) {
            (Some(block), _) => block,
            (None, Some(record)) => vec![0; record.len() * BLOCK as usize],
            (None, None) => return Ok(()),
        };
        let size = block.len() / BLOCK as usize;
        let slot = &mut block[(id % BLOCK) as usize * size..][..size];
        match record {
            Some(record) => {
                ensure!(record.len() == size, OTHER_LENGTH);
                slot.copy_from_slice(record);
            }
            None => slot.fill(0),
        }
        self.db
            .prepare_cached("INSERT OR REPLACE INTO vectors VALUES (?, ?)")?
            .execute(params![id / BLOCK, block])?;
        Ok(())
    }

    /// The nearest entries with their cosines, the best first.
    pub fn nearest(&self, vector: &[f32], limit: usize) -> Result<Vec<Scored>> {
        let wanted = quantise(vector);
        let foreign = self.foreign_ids()?;
        let mut query = self.db.prepare_cached("SELECT block, data FROM vectors")?;
        let mut rows = query.query([])?;
        let mut scored = Vec::new();
        while let Some(row) = rows.next()? {
            let block: i64 = row.get(0)?;
            let data = row.get_ref(1)?.as_blob()?;
            ensure!(data.len() == wanted.len() * BLOCK as usize, OTHER_LENGTH);
            for (id, record) in (block * BLOCK..).zip(data.chunks_exact(wanted.len())) {
                let score = cosine(record, &wanted);
                if score > 0.0 && !foreign.contains(&id) {
                    scored.push((id, score));
                }
            }
        }
        Ok(ranking::best(scored, limit))
    }
}
