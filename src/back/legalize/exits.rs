//! Splits an exit over several levels into exits of one level each.
//!
//! ```text
//! outer: loop {                    outer: loop {
//!     loop {                           (leaves, x) = loop {
//!         if c { break outer x }  =>       if c { break (true, x) }
//!         if d { break }                   if d { break (false, 0) }
//!     }                                }
//! }                                    if leaves { break outer x }
//!                                  }
//! ```
//!
//! No instruction lies between a construct's end and the test behind it, so the same ones run.

use kerneline_ir::{
    Constant, Cursor, Inst, InstKind, Kernel, Precision, Region, Terminator, Type, Value, Values,
};

pub(super) fn split(kernel: &mut Kernel) {
    let body = kernel.body;
    Splitter { kernel, open: Vec::new() }.region(body);
}

/// A block or a loop around the current instruction.
struct Construct {
    label: Inst,
    /// The regions that end it, with its results.
    own: Vec<Region>,
    /// The regions whose exits stop at its end, on their way further out.
    passing: Vec<Region>,
}

struct Splitter<'k> {
    kernel: &'k mut Kernel,
    open: Vec<Construct>,
}

impl Splitter<'_> {
    fn region(&mut self, region: Region) {
        let mut cursor = Cursor::new(self.kernel, region);
        while let Some(inst) = cursor.take_next() {
            cursor.insert(inst);
            match self.kernel[inst].kind {
                InstKind::Block(body) | InstKind::Loop(body) => {
                    self.construct(inst, body, &mut cursor);
                }
                ref kind => kind.regions().for_each(|inner| self.region(inner)),
            }
        }
        cursor.finish(self.kernel);
        self.route(region);
    }

    fn construct(&mut self, label: Inst, body: Region, cursor: &mut Cursor) {
        let falls_out =
            matches!(self.kernel[label].kind, InstKind::Block(_)) && self.kernel.yields(body);
        let own = Vec::from_iter(falls_out.then_some(body));
        self.open.push(Construct { label, own, passing: Vec::new() });
        self.region(body);
        let Construct { own, passing, .. } = self.open.pop().expect("it was pushed above");

        // Where the flag of each outer label stands among the results. Its values follow it.
        let mut flags: Vec<(Inst, usize)> = Vec::new();
        for &region in &passing {
            let Terminator::Exit(outer, _) = self.kernel[region].end else { continue };
            if flags.iter().all(|&(known, _)| known != outer) {
                flags.push((outer, self.kernel[label].results.len()));
                self.hand_on(label, outer, cursor);
            }
        }
        let zeros = self.kernel[label].results.clone().into_iter().map(|it| self.zero_like(it));
        let zeros: Values = zeros.collect();
        for region in own {
            let values = self.kernel[region].end.values_mut().expect("it hands on results");
            values.extend_from_slice(&zeros[values.len()..]);
        }
        for region in passing {
            let Terminator::Exit(outer, given) = self.kernel[region].end.clone() else { continue };
            let &(_, flag) = flags.iter().find(|it| it.0 == outer).expect("each label has a flag");
            let mut values = zeros.clone();
            values[flag] = self.kernel.constant(true);
            values[flag + 1..][..given.len()].copy_from_slice(&given);
            self.kernel[region].end = Terminator::Exit(label, values);
        }
    }

    /// Gives `inner` a flag and the values for `outer` as results, and exits with those behind it.
    fn hand_on(&mut self, inner: Inst, outer: Inst, cursor: &mut Cursor) {
        let kernel = &mut *self.kernel;
        let flag = kernel.add_result(inner, Type::BOOL, Precision::High);
        let models = kernel[outer].results.clone().into_iter();
        let values = models.map(|it| kernel.add_result(inner, kernel[it].ty, kernel[it].precision));
        let end = Terminator::Exit(outer, values.collect());
        let (then, otherwise) = (kernel.make_region(), kernel.make_region());
        kernel[then].end = end;
        let span = kernel[inner].span;
        cursor.insert(kernel.make_inst(InstKind::If { then, otherwise }, &[flag], span));
        self.route(then);
    }

    /// Hands a region's exit to the furthest construct that one branch can leave: the innermost
    /// loop from inside any blocks, or else the innermost block.
    fn route(&mut self, region: Region) {
        let Terminator::Exit(label, _) = self.kernel[region].end else { return };
        let is_loop = |it: &Construct| matches!(self.kernel[it.label].kind, InstKind::Loop(_));
        let target = self.open.iter().rposition(|it| it.label == label).expect("it is verified");
        let reach = self.open.iter().rposition(is_loop).filter(|&at| at >= target);
        let stop = reach.unwrap_or(self.open.len() - 1);
        let construct = &mut self.open[stop];
        if stop == target { &mut construct.own } else { &mut construct.passing }.push(region);
    }

    fn zero_like(&mut self, model: Value) -> Value {
        self.kernel.constant(Constant::zero(self.kernel[model].ty))
    }
}
