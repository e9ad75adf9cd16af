//! A hash map that forgets what was inserted in a region when the walk leaves it.
//!
//! Regions nest as the dominator tree does, so what is in the map dominates the current instruction.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub(crate) struct ScopedMap<K, V> {
    entries: FxHashMap<K, V>,
    /// Each insertion's key, with the value that it hid.
    undo: Vec<(K, Option<V>)>,
    scopes: Vec<usize>,
}

impl<K, V> Default for ScopedMap<K, V> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), undo: Vec::new(), scopes: Vec::new() }
    }
}

impl<K: Copy + Eq + Hash, V: Copy> ScopedMap<K, V> {
    pub(crate) fn get(&self, key: K) -> Option<V> {
        self.entries.get(&key).copied()
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        self.undo.push((key, self.entries.insert(key, value)));
    }

    pub(crate) fn enter(&mut self) {
        self.scopes.push(self.undo.len());
    }

    pub(crate) fn leave(&mut self) {
        let start = self.scopes.pop().unwrap_or(0);
        for (key, hidden) in self.undo.drain(start..).rev() {
            match hidden {
                Some(value) => self.entries.insert(key, value),
                None => self.entries.remove(&key),
            };
        }
    }
}
