//! A segment tree: numbers that can be raised, and asked for their maximum, over a range in logarithmic time.

use std::ops::Range;

/// Node 1 is the root, node `n` has the children `2n` and `2n + 1`, and the later half are the leaves.
///
/// A node holds the maximum under it, less that under its parent. So a change stops climbing as soon as
/// it covers whole nodes and moves no maximum, and a short range touches few nodes.
#[derive(Default)]
pub(super) struct MaxTree(Vec<i32>);

impl MaxTree {
    pub(super) fn new(numbers: Vec<u32>) -> Self {
        let width = numbers.len().next_power_of_two();
        let mut tree = Self(vec![0; 2 * width]);
        tree.0[width..].iter_mut().zip(numbers).for_each(|(leaf, number)| *leaf = number as i32);
        (1..width).rev().for_each(|node| _ = tree.lift(node));
        tree
    }

    /// The positions, which may be more than there are numbers.
    pub(super) fn width(&self) -> usize {
        self.0.len() / 2
    }

    /// Moves what the greater child has into a node. Returns whether that was anything.
    fn lift(&mut self, node: usize) -> bool {
        let greater = self.0[2 * node].max(self.0[2 * node + 1]);
        self.0[2 * node] -= greater;
        self.0[2 * node + 1] -= greater;
        self.0[node] += greater;
        greater != 0
    }

    /// The first and the last leaf of some positions.
    fn leaves(&self, positions: Range<u32>) -> Option<(usize, usize)> {
        let (start, end) = (positions.start as usize, self.width().min(positions.end as usize));
        (start < end).then(|| (self.width() + start, self.width() + end - 1))
    }

    pub(super) fn max(&self, positions: Range<u32>) -> u32 {
        let Some((mut left, mut right)) = self.leaves(positions) else { return 0 };
        // The maximum of the positions under each of the two nodes, less that under its parent.
        let (mut on_left, mut on_right) = (self.0[left], self.0[right]);
        while left / 2 != right / 2 {
            if left % 2 == 0 {
                on_left = on_left.max(self.0[left + 1]);
            }
            if right % 2 == 1 {
                on_right = on_right.max(self.0[right - 1]);
            }
            (left, right) = (left / 2, right / 2);
            (on_left, on_right) = (on_left + self.0[left], on_right + self.0[right]);
        }
        let above = (1..=left.ilog2()).map(|levels| self.0[left >> levels]);
        (on_left.max(on_right) + above.sum::<i32>()) as u32
    }

    pub(super) fn add(&mut self, positions: Range<u32>, amount: u32) {
        let Some((mut left, mut right)) = self.leaves(positions) else { return };
        let amount = amount as i32;
        self.0[left] += amount;
        self.0[right] += if left == right { 0 } else { amount };
        while left / 2 != right / 2 {
            if left % 2 == 0 {
                self.0[left + 1] += amount;
            }
            if right % 2 == 1 {
                self.0[right - 1] += amount;
            }
            (left, right) = (left / 2, right / 2);
            self.lift(left);
            self.lift(right);
        }
        while left > 1 && self.lift(left / 2) {
            left /= 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::MaxTree;

    #[test]
    fn it_agrees_with_a_plain_list() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in 1..40 {
            let mut list = Vec::from_iter((0..length).map(|_| rng.u32(..20)));
            let mut tree = MaxTree::new(list.clone());
            for _ in 0..200 {
                let (start, end, amount) = (rng.u32(..=length), rng.u32(..=length), rng.u32(..4));
                let part = list.get_mut(start as usize..end as usize).unwrap_or_default();
                assert_eq!(tree.max(start..end), part.iter().copied().max().unwrap_or(0));
                part.iter_mut().for_each(|number| *number += amount);
                tree.add(start..end, amount);
            }
        }
    }
}
