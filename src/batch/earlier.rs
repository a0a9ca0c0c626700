//! The answers that earlier runs have paid for, and which of today's rows each belongs to.
//! Only their places are kept in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::line::{Head, Job, LINE_START};
use super::record::Row;

struct Place {
    file: usize,
    offset: u64,
    length: usize,
}

#[derive(Default)]
pub struct Earlier {
    files: Vec<File>,
    /// Answers that no row has claimed, by fingerprint and then by the number that their row had.
    unclaimed: HashMap<String, BTreeMap<u64, Place>>,
    /// By the number that their row has now.
    claimed: HashMap<u64, Place>,
    /// The number of the last row that has claimed one.
    pub last_claimed: u64,
    has_first_format: bool,
    /// Some were made with another template or other options.
    pub is_other_job: bool,
    pub models: BTreeSet<String>,
}

impl Earlier {
    /// Adds a file's finished rows, and returns the length of its whole lines: a kill may have cut the last.
    /// Fails on anything that batch did not write.
    pub fn add_file(&mut self, path: &Path, job: &Job) -> Result<u64> {
        let shown = path.display();
        let file = File::open(path).with_context(|| format!("cannot read {shown}"))?;
        let foreign =
            || format!("{shown} holds something other than results of batch; name another file");
        let mut reader = BufReader::new(&file);
        let mut offset = 0;
        loop {
            let mut line = Vec::new();
            let length = reader.read_until(b'\n', &mut line)?;
            let json = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line);
            let head = serde_json::from_slice::<Head>(json);
            if !line.ends_with(b"\n") && head.is_err() {
                ensure!(
                    json.starts_with(LINE_START) || LINE_START.starts_with(json),
                    foreign()
                );
                break;
            }
            if !json.trim_ascii().is_empty() {
                let head = head.ok().with_context(foreign)?;
                ensure!(
                    !head.is_from_a_later_version(),
                    "{shown} was written by a later version of agent; upgrade, or name another file"
                );
                let place = Place {
                    file: self.files.len(),
                    offset: offset + (length - json.len()) as u64,
                    length: json.len(),
                };
                self.add(head, place, job);
            }
            offset += length as u64;
        }
        self.files.push(file);
        Ok(offset)
    }

    fn add(&mut self, head: Head, place: Place, job: &Job) {
        if !head.is_finished() {
            return;
        }
        match &head.job {
            Some(id) => self.is_other_job |= *id != job.id,
            None => self.has_first_format = true,
        }
        self.models.insert(head.model);
        self.unclaimed
            .entry(head.fingerprint)
            .or_default()
            .insert(head.row, place);
    }

    /// Gives `row` an answer to its prompt, if one is left. Each serves one row, as rows that are alike were each run.
    pub fn claim(&mut self, row: &Row, job: &Job) {
        if self.unclaimed.is_empty() {
            return;
        }
        let mut fingerprints = vec![job.fingerprint(row)];
        if self.has_first_format {
            fingerprints.extend(job.first_format_fingerprint(row));
        }
        for fingerprint in fingerprints {
            if let Some(answers) = self.unclaimed.get_mut(&fingerprint)
                && let Some((_, place)) = answers.pop_first()
            {
                self.claimed.insert(row.number, place);
                self.last_claimed = self.last_claimed.max(row.number);
                return;
            }
        }
    }

    pub fn claimed(&self) -> usize {
        self.claimed.len()
    }

    pub fn unclaimed(&self) -> usize {
        self.unclaimed.values().map(BTreeMap::len).sum()
    }

    /// Whether the answers are to other questions altogether. One answer to the same job may be a corrected row's.
    pub fn is_other_input(&self) -> bool {
        let most_unclaimed = if self.has_first_format { 0 } else { 1 };
        self.claimed.is_empty() && self.unclaimed() > most_unclaimed
    }

    /// The line that this row has claimed.
    pub fn line(&self, row: u64) -> Result<Option<String>> {
        self.claimed
            .get(&row)
            .map(|place| self.read(place))
            .transpose()
    }

    pub fn unclaimed_lines(&self) -> impl Iterator<Item = Result<String>> {
        let places = self.unclaimed.values().flat_map(BTreeMap::values);
        places.map(|place| self.read(place))
    }

    fn read(&self, place: &Place) -> Result<String> {
        let mut file = &self.files[place.file];
        let mut line = vec![0; place.length];
        file.seek(SeekFrom::Start(place.offset))?;
        file.read_exact(&mut line)?;
        Ok(String::from_utf8(line)?)
    }
}
