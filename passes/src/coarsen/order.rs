//! The order in which the copies' reads come, so that a value that they share dies soon.
//!
//! ```text
//! copy 0 reads  a b c          in lockstep:  a b | b c | c d     `b` and `c` wait for a step
//! copy 1 reads    b c d        skewed:       a | b b | c c | d   nothing waits
//! ```
//!
//! Each copy keeps its own order. In a window of 5 by 5, lockstep would hold whole rows of texels.

/// An instruction of one copy.
#[derive(Clone, Copy)]
pub(super) struct Step<T> {
    pub(super) inst: T,
    /// What it reads, as a number below the count of all that is read.
    pub(super) read: Option<usize>,
}

/// Merges the copies' steps into one list.
///
/// A copy goes on until it wants something that is not read yet. Next comes a read that every copy
/// that wants it is waiting for, or failing that, the read of the copy that is furthest behind.
pub(super) fn skew<T: Copy>(copies: &[Vec<Step<T>>], reads: usize) -> Vec<T> {
    // For each read, the copies that want it and have not come to it.
    let (mut absent, mut last_counted) = (vec![0_usize; reads], vec![None; reads]);
    for (copy, steps) in copies.iter().enumerate() {
        for read in steps.iter().filter_map(|step| step.read) {
            absent[read] += usize::from(last_counted[read].replace(copy) != Some(copy));
        }
    }
    let (mut order, mut is_done) = (Vec::new(), vec![false; reads]);
    let (mut progress, mut awaited) = (vec![0; copies.len()], vec![None; copies.len()]);
    loop {
        for (copy, steps) in copies.iter().enumerate() {
            while let Some(step) = steps.get(progress[copy]) {
                if let Some(read) = step.read.filter(|&read| !is_done[read]) {
                    absent[read] -= usize::from(awaited[copy].replace(read) != Some(read));
                    break;
                }
                order.push(step.inst);
                (progress[copy], awaited[copy]) = (progress[copy] + 1, None);
            }
        }
        let waiting = awaited.iter().zip(&progress).filter_map(|(&read, &at)| Some((read?, at)));
        match waiting.min_by_key(|&(read, at)| (absent[read] > 0, at)) {
            Some((read, _)) => is_done[read] = true,
            None => return order,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a read.
    fn skewed(copies: &[&str]) -> String {
        let step = |inst: char| Step { inst, read: Some(inst as usize) };
        let copies: Vec<Vec<_>> = copies.iter().map(|it| it.chars().map(step).collect()).collect();
        skew(&copies, 128).into_iter().collect()
    }

    #[test]
    fn a_read_waits_for_all_that_want_it() {
        assert_eq!(skewed(&["abc", "bcd", "cde"]), "abbcccdde");
        assert_eq!(skewed(&["cba", "dcb"]), "dccbba");
    }

    #[test]
    fn copies_that_disagree_on_the_order_stay_close() {
        assert_eq!(skewed(&["WaXb", "WbXc"]), "WWabXbXc");
    }
}
