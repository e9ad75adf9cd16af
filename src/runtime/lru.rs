//! A small map that forgets what was used least recently.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub(super) struct Lru<K, V> {
    /// Each value, with the time of its last use.
    entries: FxHashMap<K, (V, u64)>,
    capacity: usize,
    clock: u64,
}

impl<K: Eq + Hash, V> Lru<K, V> {
    pub(super) fn new(capacity: usize) -> Self {
        Self { entries: FxHashMap::default(), capacity, clock: 0 }
    }

    pub(super) fn get<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<&V>
    where
        K: std::borrow::Borrow<Q>,
    {
        let (value, used) = self.entries.get_mut(key)?;
        self.clock += 1;
        *used = self.clock;
        Some(value)
    }

    /// Returns whether another entry had to go. That takes a scan, which costs far less than the miss.
    pub(super) fn insert(&mut self, key: K, value: V) -> bool {
        self.clock += 1;
        self.entries.insert(key, (value, self.clock));
        let full = self.entries.len() > self.capacity;
        if full {
            let oldest = self.entries.values().map(|&(_, used)| used).min();
            self.entries.retain(|_, (_, used)| Some(*used) != oldest);
        }
        full
    }
}
