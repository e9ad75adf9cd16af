//! Which values and branches may differ between the invocations of a workgroup, and along which axes.
//!
//! A value is compared among the invocations that compute it in the same iterations of the loops around
//! it. So a counter can be uniform in a loop that only some invocations enter.
//!
//! A load varies with its address alone: in a program without races, invocations that read one
//! address between the same barriers see one value.

use std::ops::BitOr;

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use kerneline_ir::{
    Barrier, DeviceOp, Diagnostic, Input, Inst, InstKind, Kernel, Memory, Region, Space, Span,
    Terminator, Value,
};

/// A set of the axes x, y and z. Invocations whose local ids agree on all of them behave alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Axes(u8);

impl Axes {
    /// The axes that pass a test.
    pub(crate) fn matching(test: impl Fn(usize) -> bool) -> Self {
        Self((0..3).filter(|&axis| test(axis)).map(|axis| 1 << axis).sum())
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn lies_within(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }
}

impl BitOr for Axes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Something that may vary: a value, a local array, or whether control gets somewhere.
/// The default is what never does.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Node(u32);
entity_impl!(Node);

/// The axes that each value and each instruction of a kernel varies along.
pub(crate) struct Uniformity {
    axes: PrimaryMap<Node, Axes>,
    values: SecondaryMap<Value, Node>,
    control: SecondaryMap<Inst, Node>,
    branching: SecondaryMap<Inst, Node>,
}

impl Uniformity {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        Flow::of(kernel, Rules::Exact).found
    }

    /// For code that runs several invocations in lockstep.
    pub(crate) fn in_lockstep(kernel: &Kernel) -> Self {
        Flow::of(kernel, Rules::Lockstep).found
    }

    pub(crate) fn value(&self, value: Value) -> Axes {
        self.axes[self.values[value]]
    }

    /// What decides whether an invocation runs an instruction, and how often.
    pub(crate) fn control(&self, inst: Inst) -> Axes {
        self.axes[self.control[inst]]
    }

    /// What decides how the invocations that enter an `if`, block or loop get to its end: by which
    /// arm or exit, after how many iterations, or not at all. Branches that join inside don't count.
    pub(crate) fn branching(&self, inst: Inst) -> Axes {
        self.axes[self.branching[inst]]
    }
}

/// A warning for each barrier that only some invocations of a workgroup may reach.
pub(crate) fn divergent_barriers(kernel: &Kernel) -> Vec<Diagnostic> {
    let is_barrier = |&inst: &Inst| kernel[inst].kind == InstKind::Barrier(Barrier::Workgroup);
    let barriers: Vec<Inst> = kernel.walk(kernel.body).filter(is_barrier).collect();
    if barriers.is_empty() {
        return Vec::new();
    }
    let uniformity = Uniformity::of(kernel);
    let divergent = barriers.into_iter().filter(|&inst| !uniformity.control(inst).is_empty());
    let mut places: Vec<(Span, Axes)> =
        divergent.map(|inst| (kernel[inst].span, uniformity.control(inst))).collect();
    places.sort_by_key(|place| place.0);
    places.dedup_by_key(|place| place.0);
    let warn = |(span, axes): (Span, Axes)| {
        let names: Vec<_> =
            (0..3).filter(|&axis| axes.contains(axis)).map(|axis| ["x", "y", "z"][axis]).collect();
        let cause =
            format!("a branch, loop or return before it may differ along {}", names.join(" and "));
        Diagnostic::warning(span, "only some invocations of a workgroup may reach this barrier")
            .help(cause)
            .help("the result is then undefined: guard the work, and keep the barrier outside the guard")
    };
    places.into_iter().map(warn).collect()
}

/// The loops that the invocations of a workgroup may leave in different iterations.
pub fn divergent_loops(kernel: &Kernel) -> EntitySet<Inst> {
    let (uniformity, mut found) = (Uniformity::of(kernel), EntitySet::new());
    let loops = kernel.walk(kernel.body).filter(|&it| matches!(kernel[it].kind, InstKind::Loop(_)));
    found.extend(loops.filter(|&inst| !uniformity.branching(inst).is_empty()));
    found
}

/// The instructions whose results decide whether an invocation reaches a workgroup barrier, and how
/// often. All invocations run each of them together. Every load counts as uniform if its address is.
///
/// # Errors
/// A barrier that only some invocations of a workgroup may reach.
pub fn barrier_controls(kernel: &Kernel) -> Result<Vec<Inst>, Inst> {
    let is_barrier = |&inst: &Inst| kernel[inst].kind == InstKind::Barrier(Barrier::Workgroup);
    let barriers: Vec<Inst> = kernel.walk(kernel.body).filter(is_barrier).collect();
    if barriers.is_empty() {
        return Ok(Vec::new());
    }
    let Flow { found, followers, .. } = Flow::of(kernel, Rules::Wgsl);
    if let Some(&barrier) = barriers.iter().find(|&&inst| !found.control(inst).is_empty()) {
        return Err(barrier);
    }
    let mut sources = SecondaryMap::<Node, Vec<Node>>::new();
    for (from, all) in followers.iter() {
        all.iter().for_each(|&to| sources[to].push(from));
    }
    let mut pending = Vec::from_iter(barriers.iter().map(|&inst| found.control[inst]));
    let mut deciding = EntitySet::new();
    while let Some(node) = pending.pop() {
        if deciding.insert(node) {
            pending.append(&mut sources[node]);
        }
    }
    let decides = |&inst: &Inst| {
        kernel[inst].results.iter().any(|&result| deciding.contains(found.values[result]))
    };
    Ok(kernel.walk(kernel.body).filter(decides).collect())
}

/// Whether control gets to a point.
#[derive(Clone, Copy, Default)]
struct Reach {
    /// From the start of the kernel.
    overall: Node,
    /// From the start of the innermost `if`, block or loop.
    inner: Node,
}

/// The ways out of some code that skip what follows it.
#[derive(Clone, Copy)]
struct Leak {
    /// The depth of the outermost label that they leave: 0 for a return.
    depth: u32,
    /// Whether all of them are returns.
    only_returns: bool,
    /// Whether one is taken.
    taken: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rules {
    Exact,
    /// WGSL's, on barriers. A volatile load too varies with its address alone.
    Wgsl,
    /// Invocations that may leave a block apart run it in turns. So they don't take an exit to an
    /// outer label together either, even if all would: the first would cut the others short.
    Lockstep,
}

/// A graph in which each node varies along all axes of those that flow into it.
struct Flow<'k> {
    kernel: &'k Kernel,
    found: Uniformity,
    rules: Rules,
    followers: SecondaryMap<Node, Vec<Node>>,
    locals: SecondaryMap<Memory, Node>,
    /// How deep each open block and loop is, from 1.
    depths: SecondaryMap<Inst, u32>,
}

impl<'k> Flow<'k> {
    fn of(kernel: &'k Kernel, rules: Rules) -> Self {
        let (values, control, branching, followers, locals, depths) = Default::default();
        let axes = [Axes::default()].into_iter().collect();
        let found = Uniformity { axes, values, control, branching };
        let mut flow = Self { kernel, found, rules, followers, locals, depths };
        flow.region(kernel.body, None, Reach::default(), 0);
        flow.propagate();
        flow
    }

    fn source(&mut self, axes: Axes) -> Node {
        self.found.axes.push(axes)
    }

    fn connect(&mut self, from: Node, to: Node) {
        if from != Node::default() {
            self.followers[from].push(to);
        }
    }

    fn join(&mut self, sources: impl IntoIterator<Item = Node>) -> Node {
        let node = self.source(Axes::default());
        sources.into_iter().for_each(|source| self.connect(source, node));
        node
    }

    fn hand_on(&mut self, from: &[Value], to: &[Value]) {
        for (&from, &to) in from.iter().zip(to) {
            self.connect(self.found.values[from], self.found.values[to]);
        }
    }

    fn merge(&mut self, leaks: impl IntoIterator<Item = Leak>) -> Option<Leak> {
        let both = |a: Leak, b: Leak| Leak {
            depth: a.depth.min(b.depth),
            only_returns: a.only_returns && b.only_returns,
            taken: self.join([a.taken, b.taken]),
        };
        leaks.into_iter().reduce(both)
    }

    /// Returns whether the end is reached, and the ways out past `owner`, which is at `depth`.
    fn region(
        &mut self,
        region: Region,
        owner: Option<Inst>,
        mut reach: Reach,
        depth: u32,
    ) -> (Reach, Vec<Leak>) {
        let (kernel, entered, mut leaks) = (self.kernel, reach.inner, Vec::new());
        for &inst in &kernel[region].insts {
            self.found.control[inst] = reach.overall;
            if kernel[inst].kind.regions().next().is_none() {
                self.simple(inst, reach);
            } else if let Some(leak) = self.construct(inst, reach.overall, depth + 1) {
                let [overall, inner] =
                    [reach.overall, reach.inner].map(|node| self.join([node, leak.taken]));
                reach = Reach { overall, inner };
                leaks.push(Leak { taken: inner, ..leak });
            }
        }
        match (&kernel[region].end, owner.map(|owner| &kernel[owner])) {
            (Terminator::Yield(values), Some(owner)) => {
                let is_loop = matches!(owner.kind, InstKind::Loop(_));
                self.hand_on(values, if is_loop { &kernel[region].params } else { &owner.results });
            }
            (Terminator::Exit(label, values), _) => {
                self.hand_on(values, &kernel[*label].results);
                let usual = self.usual_results(*label).unwrap_or(values);
                for at in (0..values.len()).filter(|&at| values[at] != usual[at]) {
                    self.connect(reach.overall, self.found.values[kernel[*label].results[at]]);
                }
                let depth = self.depths[*label];
                leaks.push(Leak { depth, only_returns: false, taken: reach.inner });
            }
            (Terminator::Return, _) => {
                // Where all who enter return, it doesn't matter at which place each does.
                let all_return =
                    self.rules == Rules::Exact && leaks.iter().all(|leak| leak.only_returns);
                leaks.retain(|_| !all_return);
                let taken = if all_return { entered } else { reach.inner };
                leaks.push(Leak { depth: 0, only_returns: true, taken });
            }
            _ => {}
        }
        leaks.retain(|leak| leak.depth < depth);
        (reach, leaks)
    }

    /// What a block gives at its end. As in WGSL's rules, an exit that gives the same decides nothing.
    fn usual_results(&self, label: Inst) -> Option<&'k [Value]> {
        let kernel = self.kernel;
        match kernel[label].kind {
            InstKind::Block(body) if self.rules == Rules::Wgsl && kernel.yields(body) => {
                Some(kernel[body].end.values())
            }
            _ => None,
        }
    }

    fn construct(&mut self, inst: Inst, reached: Node, depth: u32) -> Option<Leak> {
        let (kernel, data) = (self.kernel, &self.kernel[inst]);
        let branching = self.join([]);
        (self.depths[inst], self.found.branching[inst]) = (depth, branching);
        let has_one_way = self.usual_results(inst).is_some()
            || (matches!(data.kind, InstKind::If { .. })
                && !data.kind.regions().all(|arm| kernel.yields(arm)));
        for &result in &data.results {
            self.found.values[result] = self.join((!has_one_way).then_some(branching));
        }
        let inner = match data.kind {
            InstKind::If { .. } => self.found.values[data.args[0]],
            InstKind::Loop(body) => {
                for (&param, &first) in kernel[body].params.iter().zip(&data.args) {
                    self.found.values[param] = self.join([self.found.values[first]]);
                }
                branching
            }
            _ => Node::default(),
        };
        let (reach, mut leaks) =
            (Reach { overall: self.join([reached, inner]), inner }, Vec::new());
        for region in data.kind.regions() {
            let (end, found) = self.region(region, Some(inst), reach, depth);
            self.connect(end.inner, branching);
            leaks.extend(found);
        }
        let leak = self.merge(leaks)?;
        let is_in_turns = self.rules == Rules::Lockstep && matches!(data.kind, InstKind::Block(_));
        let taken = if is_in_turns { self.join([leak.taken, branching]) } else { leak.taken };
        Some(Leak { taken, ..leak })
    }

    fn simple(&mut self, inst: Inst, reach: Reach) {
        let (kernel, data) = (self.kernel, &self.kernel[inst]);
        let varies = |axis: Option<u8>| {
            Axes::matching(|other| {
                kernel.largest_workgroup()[other] > 1
                    && axis.is_none_or(|axis| usize::from(axis) == other)
            })
        };
        let node = self.source(match data.kind {
            InstKind::Input(Input::GlobalId(axis) | Input::LocalId(axis)) => varies(Some(axis)),
            InstKind::Device(DeviceOp::SubgroupSize | DeviceOp::SubgroupCount) => Axes::default(),
            InstKind::Input(Input::LocalIndex) | InstKind::Atomic(..) | InstKind::Device(_) => {
                varies(None)
            }
            InstKind::Load(memory) if kernel[memory].is_volatile() && self.rules != Rules::Wgsl => {
                varies(None)
            }
            _ => Axes::default(),
        });
        data.args.iter().for_each(|&arg| self.connect(self.found.values[arg], node));
        data.results.iter().for_each(|&result| self.found.values[result] = node);
        if let Some(memory) =
            data.kind.memory().filter(|&memory| kernel[memory].space == Space::Local)
        {
            if self.locals[memory] == Node::default() {
                self.locals[memory] = self.join([]);
            }
            if let InstKind::Store(_) = data.kind {
                [node, reach.overall]
                    .into_iter()
                    .for_each(|from| self.connect(from, self.locals[memory]));
            } else {
                self.connect(self.locals[memory], node);
            }
        }
    }

    /// Each node changes at most three times, so this is linear.
    fn propagate(&mut self) {
        let axes = &mut self.found.axes;
        let mut pending: Vec<Node> = axes.keys().filter(|&node| !axes[node].is_empty()).collect();
        while let Some(node) = pending.pop() {
            for &follower in &self.followers[node] {
                let joined = axes[follower] | axes[node];
                if std::mem::replace(&mut axes[follower], joined) != joined {
                    pending.push(follower);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use kerneline_ir::text;

    use super::*;

    fn kernel(body: &str) -> Kernel {
        let ids = "let x = i32(global_id.x); let y = i32(local_id.y); let z = i32(global_id.z);";
        text::read(&format!("kernel k(a: mut i32[n]) workgroup(4, 2) {{ {ids} {body} }}")).unwrap()
    }

    fn names(axes: Axes) -> String {
        "xyz"
            .char_indices()
            .filter(|&(axis, _)| axes.contains(axis))
            .map(|(_, name)| name)
            .collect()
    }

    #[test]
    fn values_vary_with_their_operands_and_with_the_way_to_them() {
        for (body, expected) in [
            ("a[0] = n + z + i32(group_id.x);", ""),
            ("a[0] = a[y] + 1;", "y"),
            ("a[0] = i32(local_index);", "xy"),
            ("a[0] = atomic_add(a[1], 1);", "xy"),
            ("if x < n { for p in 0..n { a[0] = a[p]; } }", ""),
            ("for p in 0..x { a[0] = p; }", ""),
            ("var v = 0; if y > 0 { v = 1; } a[0] = v;", "y"),
            ("var v = 0; if y > 0 { return; } else { v = n; } a[0] = v;", ""),
            ("var v = 0; while v < x { v += 1; } a[0] = v;", "x"),
            ("if y > 0 { var v = 0; while v < n { v += 1; } a[0] = v; }", ""),
            ("var v = 0; for p in 0..n { if p == y { continue; } v += 1; } a[0] = v;", "y"),
            ("var u = 0; var v = 0; for p in 0..n { a[0] = v; v = u; u = x; }", "x"),
            ("var t: i32[4]; t[n] = 1; a[0] = t[z];", ""),
            ("var t: i32[4]; if x > 0 { t[n] = 1; } a[0] = t[z];", "x"),
        ] {
            let kernel = kernel(body);
            let is_output = |&inst: &Inst| matches!(kernel[inst].kind, InstKind::Store(m) if kernel[m].is_storage());
            let stored = kernel[kernel.walk(kernel.body).find(is_output).unwrap()].args[1];
            assert_eq!(names(Uniformity::of(&kernel).value(stored)), expected, "{body}");
        }
    }

    #[test]
    fn a_loop_branches_with_its_exits_alone() {
        for (body, expected) in [
            ("if x < n { for p in 0..n { if y > p { a[x] = 1; } } }", ""),
            ("for p in 0..n { if y > p { continue; } a[x] = 1; }", ""),
            ("for p in 0..n { if y > p { break; } }", "y"),
            ("for p in 0..y { if x > p { return; } }", "xy"),
        ] {
            let kernel = kernel(body);
            let inst = kernel
                .walk(kernel.body)
                .find(|&inst| matches!(kernel[inst].kind, InstKind::Loop(_)));
            assert_eq!(names(Uniformity::of(&kernel).branching(inst.unwrap())), expected, "{body}");
        }
    }

    #[test]
    fn a_barrier_that_some_invocations_may_miss_is_reported() {
        for body in [
            "if x < n { barrier; }",
            "if x >= n { return; } barrier;",
            "for p in 0..a[y] { barrier; }",
            "for p in 0..n { barrier; if a[x] == p { break; } }",
            "for p in 0..n { if x == p { continue; } barrier; }",
            "for p in 0..n { if x == p { break; } if p == 3 { return; } } barrier;",
            "for p in 0..n { if p == 3 { if x == p { break; } return; } } barrier;",
            "if y > 0 { if x > 1 { return; } a[x] = 5; return; } barrier;",
        ] {
            assert_eq!(divergent_barriers(&kernel(body)).len(), 1, "{body}");
        }
    }

    #[test]
    fn a_barrier_that_all_reach_is_not() {
        for body in [
            "if x < n { a[x] = 1; } barrier;",
            "if z >= n { return; } barrier;",
            "for p in 0..a[group_id.x] { barrier; }",
            "for p in 0..x { if a[p] == 0 { break; } } barrier;",
            "for p in 0..n { if p == 9 { break; } barrier; if x == p { continue; } a[x] = p; }",
            "barrier; if x >= n { return; } fence;",
            "if n > 0 { if x > 1 { return; } a[x] = 5; return; } barrier;",
        ] {
            assert_eq!(divergent_barriers(&kernel(body)), [], "{body}");
        }
    }
}
