//! Values under their keys, such as steps under their loads, in the order in which the keys first came.

use std::collections::BTreeMap;

pub struct Gathered<K, V> {
    places: BTreeMap<K, usize>,
    /// None of them is empty.
    pub lists: Vec<(K, Vec<V>)>,
}

impl<K: Clone + Ord, V> Gathered<K, V> {
    pub fn new() -> Self {
        Self { places: BTreeMap::new(), lists: Vec::new() }
    }

    pub fn add(&mut self, key: K, value: V) {
        let place = *self.places.entry(key.clone()).or_insert(self.lists.len());
        if place == self.lists.len() {
            self.lists.push((key, Vec::new()));
        }
        self.lists[place].1.push(value);
    }
}
