//! The writes on the way to an instruction, which give each load its version.
//!
//! Each family has a log. Leaving a region takes its writes off again; the walk then puts them back
//! as writes that *may* have happened, which invalidate but forward nothing.

use cranelift_entity::SecondaryMap;
use egg::Id;
use kerneline_ir::Inst;
use rustc_hash::FxHashMap;

use super::address::{Address, Overlap};
use super::graph::Graph;
use super::node::Version;
use crate::analysis::alias::Family;

/// A lookup gives up after so many comparisons, and takes the write at hand to overlap.
const MAX_COMPARISONS: usize = 48;

/// A region with more writes to a family counts as writing all of it.
const MAX_SUMMARY: usize = 48;

#[derive(Clone)]
pub(super) struct Write {
    pub(super) inst: Inst,
    /// `None` for a barrier, which lets other invocations' writes in.
    pub(super) family: Option<Family>,
    /// `None` if it may be anywhere in the family.
    pub(super) address: Option<Address>,
    /// The value that is certainly there now.
    pub(super) stored: Option<Id>,
}

#[derive(Clone)]
struct Entry {
    write: Write,
    version: Version,
    /// The position of the first of the entries up to this one whose addresses are all parallel.
    run_start: usize,
    /// The position of the entry before it with the same address.
    shadows: Option<usize>,
}

#[derive(Default)]
pub(super) struct Versions {
    logs: SecondaryMap<Family, Log>,
    barriers: Log,
    /// The position of the last write to each address, so that a lookup can skip a whole run.
    latest: FxHashMap<Address, usize>,
    /// The family of each entry, oldest first.
    order: Vec<Option<Family>>,
    last_version: u32,
}

type Log = Vec<Entry>;

impl Versions {
    fn log(&mut self, family: Option<Family>) -> &mut Log {
        family.map_or(&mut self.barriers, |family| &mut self.logs[family])
    }

    pub(super) fn record(&mut self, write: Write) {
        self.last_version += 1;
        let log = self.log(write.family);
        let position = log.len();
        let continues_run = |last: &&Entry| {
            last.write
                .address
                .as_ref()
                .zip(write.address.as_ref())
                .is_some_and(|(a, b)| a.is_parallel_to(b))
        };
        let run_start = log.last().filter(continues_run).map_or(position, |last| last.run_start);
        let shadows =
            write.address.clone().and_then(|address| self.latest.insert(address, position));
        let (family, version) = (write.family, Version(self.last_version));
        self.order.push(family);
        self.log(family).push(Entry { write, version, run_start, shadows });
    }

    /// A point to come back to with [`Self::take_since`].
    pub(super) fn mark(&self) -> usize {
        self.order.len()
    }

    /// Forgets the writes since a mark, and returns them.
    pub(super) fn take_since(&mut self, mark: usize) -> Vec<Write> {
        let mut writes = Vec::new();
        for family in self.order.split_off(mark).into_iter().rev() {
            let Some(entry) = self.log(family).pop() else { continue };
            if let Some(address) = &entry.write.address {
                match entry.shadows {
                    Some(position) => self.latest.insert(address.clone(), position),
                    None => self.latest.remove(address),
                };
            }
            writes.push(entry.write);
        }
        writes.reverse();
        writes
    }

    /// Records writes that may or may not have happened.
    pub(super) fn record_possible(&mut self, mut writes: Vec<Write>) {
        writes.sort_by_key(|write| write.family);
        for alike in writes.chunk_by(|a, b| a.family == b.family) {
            let is_too_many = alike.len() > MAX_SUMMARY;
            for write in if is_too_many { &alike[alike.len() - 1..] } else { alike } {
                let address = write.address.clone().filter(|_| !is_too_many);
                self.record(Write { address, stored: None, ..*write });
            }
        }
    }

    /// The last write that may overlap an address, or with `None` anything in the family.
    /// Barriers count only if other invocations can write there.
    pub(super) fn last_write(
        &self,
        graph: &Graph,
        family: Family,
        address: Option<&Address>,
        is_shared: bool,
    ) -> Option<(Version, &Write)> {
        let own = self.last_own_write(graph, &self.logs[family], address);
        let barrier = self.barriers.last().filter(|_| is_shared);
        own.into_iter()
            .chain(barrier)
            .max_by_key(|entry| entry.version)
            .map(|entry| (entry.version, &entry.write))
    }

    fn last_own_write<'a>(
        &self,
        graph: &Graph,
        log: &'a Log,
        address: Option<&Address>,
    ) -> Option<&'a Entry> {
        let mut end = log.len();
        for _ in 0..MAX_COMPARISONS {
            let entry = &log[end.checked_sub(1)?];
            let Some((written, address)) = entry.write.address.as_ref().zip(address) else {
                return Some(entry);
            };
            if written.is_parallel_to(address) {
                match self.latest.get(address) {
                    Some(&position) if position >= entry.run_start => return Some(&log[position]),
                    _ => end = entry.run_start,
                }
            } else if graph.overlap(written, address) == Overlap::None {
                end -= 1;
            } else {
                return Some(entry);
            }
        }
        Some(&log[end.checked_sub(1)?])
    }
}
