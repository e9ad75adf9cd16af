//! From IR to GLSL statements and expressions, still in SSA form. This file has the control flow.

mod access;
mod bytes;
mod choice;
mod operations;
mod precision;
mod vectors;
mod vulkan;
mod widths;

use std::borrow::Cow;

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{
    Barrier, ConstExpr, Constant, DeviceOp, Input, Inst, InstData, InstKind, Kernel, Memory, Op,
    Precision, Region, Scalar, Scan, Space, Span, Terminator, Type, Value,
};
use rustc_hash::FxHashMap;

use super::features::{Feature, Target};
use super::tree::{Form, Graph, Node, NodeData, Nodes, Placement, Stmt};
use crate::Vulkan;
use crate::dialect::{
    BARRIERS, DeviceBuiltin, LOCAL_INDEX, POSITIONS, is_sized, meaning, spelling,
};

/// Translates the kernel's body, and tells `target` what that needs.
pub(super) fn lower(kernel: &Kernel, target: &mut Target) -> (Graph, Vec<Stmt>) {
    let mut lowering = Lowering {
        kernel,
        lowest: precision::lowest(kernel, target),
        target,
        graph: Graph::default(),
        list: Vec::new(),
        span: Span::NONE,
        nodes: SecondaryMap::new(),
        builtins: FxHashMap::default(),
        splats: FxHashMap::default(),
        narrowed: Vec::new(),
        is_reached: true,
        exited: EntitySet::new(),
    };
    lowering.graph.nodes.reserve(2 * kernel.insts.len());
    lowering.nodes.resize(kernel.values.len());
    let body = lowering.region(kernel.body, &[]);
    (lowering.graph, body)
}

struct Lowering<'a, 't> {
    kernel: &'a Kernel,
    target: &'a mut Target<'t>,
    graph: Graph,
    /// The statements of the current region so far.
    list: Vec<Stmt>,
    /// That of the current instruction.
    span: Span,
    /// The lowest precision in the kernel.
    lowest: Precision,
    nodes: SecondaryMap<Value, Option<Node>>,
    /// One node for each built-in vector, so that its lanes can fuse into a swizzle.
    builtins: FxHashMap<&'static str, Node>,
    /// The scalar in every lane of an expression.
    splats: FxHashMap<Node, Node>,
    /// The `mediump` copies of `highp` expressions, for each list that is open.
    narrowed: Vec<FxHashMap<Node, Node>>,
    /// Whether control can get here. Other code may use values that nothing gives, and is left out.
    is_reached: bool,
    /// The blocks and loops that a reached exit leaves.
    exited: EntitySet<Inst>,
}

impl Lowering<'_, '_> {
    fn require(&mut self, feature: Feature) {
        self.target.require(feature, self.span);
    }

    /// Adds an expression, to be evaluated here unless a later stage finds a better place.
    fn push(&mut self, mut data: NodeData) -> Node {
        self.target.require_scalar(data.ty.scalar, self.span);
        // No variable may have a type that is only stored. Its one use follows at once.
        if !self.target.small_types().computes.has(data.ty.scalar) {
            data.placement = Placement::InPlace;
        }
        if data.ty.scalar == Scalar::Bool
            || data.ty.scalar.is_opaque()
            || is_sized(data.ty.scalar)
            || !self.target.version.es
        {
            data.precision = None;
        }
        let stands_alone = data.placement != Placement::InPlace
            && !matches!(data.form, Form::Join | Form::Scratch);
        let node = self.graph.nodes.push(data);
        if stands_alone {
            self.list.push(Stmt::Let(node));
        }
        node
    }

    fn literal(&mut self, constant: impl Into<Constant>) -> Node {
        let constant = constant.into();
        self.target.require_literal(&constant, self.span);
        self.graph.literal(constant)
    }

    /// A call that stays where it is.
    fn effect(&mut self, name: impl Into<Cow<'static, str>>, arguments: &[Node], ty: Type) -> Node {
        let call = NodeData::new(Form::Call(name.into()), arguments, ty);
        self.push(call.at(Precision::High).placed(Placement::Effect))
    }

    fn node(&mut self, value: Value) -> Node {
        if let Some(node) = self.nodes[value] {
            return node;
        }
        let constant = self.kernel.as_constant(value).expect("a value is defined before its uses");
        let node = self.literal(constant.clone());
        self.nodes[value] = Some(node);
        node
    }

    fn all(&mut self, values: &[Value]) -> Nodes {
        values.iter().map(|&value| self.node(value)).collect()
    }

    fn define(&mut self, value: Value, node: Node) {
        self.nodes[value] = Some(node);
        if self.graph[node].name.is_none() {
            self.graph[node].name = self.kernel[value].name.clone();
        }
    }

    fn joins(&mut self, values: &[Value]) -> Nodes {
        let join = |&value: &Value| {
            let data = &self.kernel[value];
            let join = NodeData::new(Form::Join, &[], data.ty).at(data.precision);
            let node = self.push(join.placed(Placement::Variable));
            self.define(value, node);
            node
        };
        values.iter().map(join).collect()
    }

    /// Gives values to joins. A loop's counter comes last, next to the `for` header.
    fn copy(&mut self, joins: &[Node], values: &[Value]) {
        let mut copies: Vec<_> = joins.iter().copied().zip(self.all(values)).collect();
        copies.sort_by_key(|&(join, _)| self.graph[join].is_counter);
        if !copies.is_empty() {
            self.list.push(Stmt::Copy(copies));
        }
    }

    /// The statements that `fill` emits.
    fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.list);
        self.narrowed.push(FxHashMap::default());
        fill(self);
        self.narrowed.pop();
        std::mem::replace(&mut self.list, outer)
    }

    fn region(&mut self, region: Region, yields_to: &[Node]) -> Vec<Stmt> {
        self.is_reached = true;
        self.nested(|this| {
            this.kernel[region].insts.iter().for_each(|&inst| this.inst(inst));
            this.terminator(&this.kernel[region].end, yields_to);
        })
    }

    fn terminator(&mut self, end: &Terminator, yields_to: &[Node]) {
        if !self.is_reached {
            return;
        }
        self.is_reached = matches!(end, Terminator::Yield(_));
        match end {
            Terminator::Yield(values) => self.copy(yields_to, values),
            Terminator::Exit(label, values) => {
                let joins = self.all(&self.kernel[*label].results);
                self.copy(&joins, values);
                self.list.push(Stmt::Exit(*label));
                self.exited.insert(*label);
            }
            Terminator::Return => self.list.push(Stmt::Return),
            Terminator::Unreachable => {}
        }
    }

    fn inst(&mut self, inst: Inst) {
        if !self.is_reached {
            return;
        }
        let InstData { kind, args, results, span } = &self.kernel[inst];
        self.span = *span;
        let node = match kind {
            &InstKind::Op { op, precise } => self.operation(op, precise, args, results[0]),
            &InstKind::Input(input) => self.input(input),
            &InstKind::Load(memory) => {
                self.fence_volatile(memory);
                self.load(memory, args)
            }
            &InstKind::Store(memory) => {
                self.fence_volatile(memory);
                return self.store(memory, args);
            }
            &InstKind::Atomic(memory, op) => self.atomic(inst, memory, op),
            &InstKind::Size(memory) => self.size(memory, args, self.kernel[results[0]].ty),
            &InstKind::Sample(memory, op) => self.sample(inst, memory, op),
            &InstKind::Barrier(barrier) => return self.barrier(barrier),
            &InstKind::Device(DeviceOp::Barrier { execution, ordering }) => {
                self.scoped_barrier(execution, ordering)
            }
            &InstKind::Device(DeviceOp::Access(memory, access)) => {
                self.device_access(inst, memory, access)
            }
            &InstKind::Device(DeviceOp::Matrix(op)) => self.matrix(op, args, results[0]),
            InstKind::Device(op) => self.device(op, args, results.first().copied()),
            &InstKind::If { then, otherwise } => return self.branch(inst, then, otherwise),
            &InstKind::Block(body) => {
                let joins = self.joins(results);
                let body = self.region(body, &joins);
                self.is_reached |= self.exited.contains(inst);
                return self.list.extend([Stmt::Block(inst, body), Stmt::Joins(joins)]);
            }
            &InstKind::Loop(body) => return self.repeat(inst, body),
            InstKind::Forall(_) => unreachable!("a program is mapped to dispatches first"),
        };
        if let Some(&result) = results.first() {
            self.define(result, node);
        }
    }

    fn input(&mut self, input: Input) -> Node {
        let builtin = |name: &'static str, rows| {
            NodeData::new(Form::Builtin(name.into()), &[], Type::vector(Scalar::U32, rows))
                .at(Precision::High)
        };
        let (Input::GlobalId(axis)
        | Input::LocalId(axis)
        | Input::GroupId(axis)
        | Input::GroupCount(axis)) = input
        else {
            return self.push(builtin(LOCAL_INDEX, 1).placed(Placement::Free));
        };
        let position = POSITIONS.iter().find(|entry| entry.1(axis) == input);
        let name = position.expect("the table has every position").0;
        let known = self.builtins.get(name).copied();
        let vector =
            known.unwrap_or_else(|| self.push(builtin(name, 3).placed(Placement::InPlace)));
        self.builtins.insert(name, vector);
        self.swizzle(vector, &[axis])
    }

    /// GLSL has no `volatile` for shared variables, but no driver merges accesses across a memory barrier.
    fn fence_volatile(&mut self, memory: Memory) {
        let data = &self.kernel[memory];
        if data.space == Space::Shared && data.qualifiers.volatile {
            self.barrier(Barrier::Shared);
        }
    }

    fn barrier(&mut self, barrier: Barrier) {
        // On some drivers, `barrier` alone doesn't make writes to shared memory visible.
        let ordered = matches!(self.list.last(), Some(&Stmt::Let(last))
            if matches!(&self.graph[last].form, Form::Call(before)
                if matches!(meaning(BARRIERS, before), Some(Barrier::Shared | Barrier::Memory | Barrier::GroupMemory))));
        if barrier == Barrier::Workgroup && !ordered && self.target.vulkan.is_none() {
            self.barrier(Barrier::Shared);
        }
        self.effect(spelling(BARRIERS, barrier).expect("GLSL has every barrier"), &[], Type::BOOL);
    }

    fn device(&mut self, op: &DeviceOp, args: &[Value], result: Option<Value>) -> Node {
        // Before SPIR-V 1.5 a broadcast's position must be a constant, and a shuffle gives the same.
        let is_dynamic =
            *op == DeviceOp::SubgroupBroadcast && ConstExpr::of(self.kernel, args[1]).is_none();
        let is_refused =
            is_dynamic && self.target.is_translation() && self.target.vulkan <= Some(Vulkan::V1_1);
        let op = if is_refused { &DeviceOp::SubgroupShuffle } else { op };
        let mut operands = self.all(args);
        if matches!(
            op,
            DeviceOp::SubgroupBroadcast
                | DeviceOp::QuadBroadcast
                | DeviceOp::SubgroupClusteredRotate
                | DeviceOp::SubgroupCombine(Scan::Clustered, _)
        ) {
            operands[args.len() - 1] = self.constant_operand(args[args.len() - 1]);
        }
        args.first().inspect(|&&first| self.require_subgroup_type(self.kernel[first].ty.scalar));
        let builtin = DeviceBuiltin::of(op);
        let name = builtin.map_or_else(|| op.to_string(), |it| it.name.clone());
        self.target.require_device(&name, builtin.and_then(|it| it.extension), self.span);
        let is_call = match op {
            DeviceOp::Foreign(foreign) => foreign.is_call,
            _ => !name.starts_with("gl_"),
        };
        let (form, placement) = match is_call {
            true => (Form::Call(name.into()), Placement::Effect),
            false => (Form::Builtin(name.into()), Placement::Variable),
        };
        let (ty, precision) = result.map_or((Type::BOOL, Precision::High), |result| {
            (self.kernel[result].ty, self.kernel[result].precision)
        });
        let data = NodeData::new(form, &operands, ty);
        self.push(data.at(precision).placed(placement))
    }

    fn branch(&mut self, inst: Inst, then: Region, otherwise: Region) {
        let InstData { args, results, .. } = &self.kernel[inst];
        let (condition, joins) = (self.node(args[0]), self.joins(results));
        let (then, then_completes) = (self.region(then, &joins), self.is_reached);
        let arms = [then, self.region(otherwise, &joins)];
        self.is_reached |= then_completes;
        if let [result] = results[..]
            && let Some(choice) = self.as_choice(condition, &arms, joins[0])
        {
            return self.define(result, choice);
        }
        let [then, otherwise] = arms;
        let branch = Stmt::If { condition: condition.into(), then, otherwise };
        let hint = self.hint(inst);
        self.graph.branch_hints.extend(hint.map(|hint| (condition, hint)));
        self.list.extend([branch, Stmt::Joins(joins)]);
    }

    fn repeat(&mut self, inst: Inst, body: Region) {
        let kernel = self.kernel;
        let (results, params) =
            (self.joins(&kernel[inst].results), self.joins(&kernel[body].params));
        let counter = counter(kernel, body);
        if let Some((position, _)) = counter {
            self.graph[params[position]].is_counter = true;
        }
        self.copy(&params, &kernel[inst].args);
        let body = self.nested(|this| {
            this.list.push(Stmt::Joins(params.clone()));
            kernel[body].insts.iter().for_each(|&inst| this.inst(inst));
            // The header gets a step of its own, even if the body uses `i + 1` too.
            counter.into_iter().for_each(|(_, step)| this.inst(step));
            this.terminator(&kernel[body].end, &params);
        });
        let hint = self.hint(inst);
        self.graph.loop_hints.extend(hint.map(|hint| (inst, hint)));
        self.is_reached = self.exited.contains(inst);
        self.list.extend([Stmt::Loop(inst, body), Stmt::Joins(results)]);
    }
}

/// The position of the parameter that a loop tests first and steps each iteration, with that step.
fn counter(kernel: &Kernel, body: Region) -> Option<(usize, Inst)> {
    let Terminator::Yield(next) = &kernel[body].end else { return None };
    let is_test = |inst: &&Inst| matches!(kernel[**inst].kind, InstKind::If { .. });
    let test = kernel[body].insts.iter().find(is_test)?;
    let mut tested = vec![kernel[*test].args[0]];
    for _ in 0..3 {
        let operands = tested.iter().filter_map(|&value| kernel.as_op(value)).flat_map(|op| op.1);
        tested = operands.chain(&tested).copied().collect();
    }
    let steps = kernel[body].params.iter().zip(next).enumerate();
    steps.filter(|(_, (param, _))| tested.contains(param)).find_map(|(position, (param, &next))| {
        let steps_itself = match kernel.as_op(next)? {
            (Op::Add | Op::Mul, operands) => operands.contains(param),
            (Op::Sub | Op::Div | Op::Shl | Op::Shr, operands) => operands[0] == *param,
            _ => false,
        };
        (steps_itself && kernel[next].ty.is_index() && !tested.contains(&next))
            .then_some((position, kernel.definition(next)?))
    })
}
