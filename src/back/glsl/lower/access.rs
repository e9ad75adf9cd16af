//! Spells loads, stores, atomics and texture reads in GLSL.

use kerneline_ir::{
    AtomicOp, DataType, Inst, Memory, Offsets, Precision, Sampling, Scalar, Space, TextureOp, Type,
    Value,
};
use smallvec::SmallVec;

use super::Lowering;
use crate::back::glsl::features::Feature;
use crate::back::glsl::operator::Operator;
use crate::back::glsl::tree::{Form, Node, NodeData, Nodes, Placement, Step, Stmt};
use crate::dialect::{ATOMICS, IMAGE_SAMPLES, SAMPLERLESS, TEXTURE_FUNCTIONS, spelling, type_name};

/// How many parts of an index are searched for a branch.
const MAX_INDEX_PARTS: usize = 8;

impl Lowering<'_, '_> {
    /// The path to a part of a memory, to be written where it is used.
    fn path(&mut self, memory: Memory, address: &[Value]) -> NodeData {
        let data = &self.kernel[memory];
        let (mut ty, mut precision) = (data.ty.clone(), data.precision);
        let (mut steps, mut indices) = (SmallVec::new(), Nodes::new());
        if let Space::Ndarray(_) = data.space {
            ty = ty.peel_arrays().0.clone().array(None);
        }
        for (level, &value) in address.iter().enumerate() {
            let (index, known) = (self.node(value), self.kernel.as_int(value));
            let lane = ty.as_value().filter(|ty| ty.is_vector());
            steps.push(match (&ty, lane.and_then(|vector| self.known_part(vector, index))) {
                (DataType::Struct(fields), _) => {
                    let member = known.unwrap_or_default() as usize;
                    precision = fields.members[member].precision;
                    Step::Member(member)
                }
                (_, Some(lane)) => Step::Lane(lane),
                _ if level == 0 && matches!(data.space, Space::Pointee { .. }) => {
                    indices.push(index);
                    Step::Index
                }
                _ => {
                    let mut index = self.index(index, ty.length());
                    if level < data.binding_levels() && !self.graph[index].is_constant {
                        self.target.require_dynamic_binding(data, self.span);
                        index = if data.nonuniform { self.nonuniform(index) } else { index };
                    }
                    indices.push(index);
                    Step::Index
                }
            });
            ty = ty.step(known).expect("the verifier has followed this address");
        }
        let ty = ty.as_value().unwrap_or(Type::I32);
        NodeData::new(Form::Path(memory, steps), &indices, ty)
            .at(precision)
            .placed(Placement::InPlace)
    }

    /// What a function takes to reach an address: a path, or an image with coordinates and sample.
    pub(super) fn arguments(&mut self, memory: Memory, address: &[Value]) -> Nodes {
        if let Some(pair) = self.pair(memory, address) {
            return Nodes::from_elem(pair, 1);
        }
        let data = &self.kernel[memory];
        let levels = if data.space == Space::Image { data.binding_levels() } else { address.len() };
        let path = self.path(memory, &address[..levels]);
        let mut arguments = Nodes::from_elem(self.push(path), 1);
        for &value in &address[levels..] {
            let node = self.node(value);
            arguments.push(self.signed(node));
        }
        arguments
    }

    fn signed(&mut self, node: Node) -> Node {
        if self.graph[node].ty != Type::U32 {
            return node;
        }
        let call = NodeData::new(Form::Call(type_name(Type::I32).into()), &[node], Type::I32);
        self.push(call.at(self.graph[node].precision))
    }

    pub(super) fn load(&mut self, memory: Memory, address: &[Value]) -> Node {
        let data = &self.kernel[memory];
        let mut load = match (&data.space, data.ty.peel_arrays().0) {
            (Space::Image, DataType::Image(image)) => {
                if image.format.is_none() && !self.target.is_native() {
                    self.require(Feature::UNKNOWN_FORMATS);
                }
                let arguments = self.arguments(memory, address);
                NodeData::new(Form::Call("imageLoad".into()), &arguments, image.texel())
                    .at(data.precision)
            }
            (Space::Counter { .. }, _) => {
                let arguments = self.arguments(memory, address);
                return self.effect("atomicCounter", &arguments, Type::U32);
            }
            _ => self.path(memory, address),
        };
        let is_fixed = self.are_constant(&load.operands);
        (load.reads_memory, load.is_texel) = (!data.is_constant(), data.space == Space::Image);
        load.is_constant = is_fixed && data.space == Space::Table;
        self.push(load.placed(match data.space {
            _ if data.is_volatile() => Placement::Effect,
            Space::Uniform | Space::Table | Space::PushConstant(_) | Space::Override { .. }
                if is_fixed =>
            {
                Placement::Free
            }
            _ => Placement::Open,
        }))
    }

    pub(super) fn store(&mut self, memory: Memory, args: &[Value]) {
        let (address, value) = (&args[..args.len() - 1], self.node(args[args.len() - 1]));
        let function = match self.kernel[memory].space {
            Space::Image => "imageStore".to_owned(),
            Space::Counter { .. } => self.counter_function(AtomicOp::Exchange),
            _ => return self.assign(memory, address, value),
        };
        let mut arguments = self.arguments(memory, address);
        arguments.push(value);
        self.effect(function, &arguments, Type::BOOL);
    }

    fn assign(&mut self, memory: Memory, address: &[Value], value: Node) {
        if let Some((&lane, outer)) = address.split_last()
            && self.kernel[memory].space != Space::Local
            && self.target.vulkan.is_none()
            && self.kernel.as_constant(lane).is_none()
            && let Some((DataType::Value(vector), _)) = self.kernel.data_at(memory, outer)
            && vector.is_vector()
        {
            let (vector, lane) = (self.path(memory, outer), self.node(lane));
            return self.assign_lane(&vector, lane, value);
        }
        let path = self.path(memory, address);
        let target = self.push(path);
        self.list.push(Stmt::Assign { target, value });
    }

    /// Some drivers turn `v[i] = x` into a store of all lanes, which races with other invocations.
    fn assign_lane(&mut self, vector: &NodeData, index: Node, value: Node) {
        let mut chain = Vec::new();
        for lane in (0..vector.ty.rows).rev() {
            let mut path = NodeData { ty: vector.ty.scalar.into(), ..vector.clone() };
            if let Form::Path(_, steps) = &mut path.form {
                steps.push(Step::Lane(lane));
            }
            let then = vec![Stmt::Assign { target: self.push(path), value }];
            let number =
                self.literal(kerneline_ir::Constant::splat(self.graph[index].ty, lane.into()));
            let condition = self.in_place(Operator::EQ, [index, number], Type::BOOL).into();
            chain = vec![Stmt::If { condition, then, otherwise: chain }];
        }
        self.list.extend(chain);
    }

    pub(super) fn atomic(&mut self, inst: Inst, memory: Memory, op: AtomicOp) -> Node {
        let (data, address) = (&self.kernel[inst], self.kernel.address(inst));
        let (operands, ty) = (&data.args[address.len()..], self.kernel[data.results[0]].ty);
        let mut arguments = self.arguments(memory, address);
        self.name_branches(&self.graph[arguments[0]].operands.clone());
        let function = match self.kernel[memory].space {
            Space::Counter { .. } => match (op, self.kernel.as_int(operands[0])) {
                (AtomicOp::Add, Some(1)) => {
                    return self.effect("atomicCounterIncrement", &arguments, ty);
                }
                (AtomicOp::Add, Some(0xffff_ffff)) => {
                    // This one alone returns the new value.
                    let new = self.effect("atomicCounterDecrement", &arguments, ty);
                    let operands = [new, self.literal(1_u32)];
                    let old = NodeData::new(Form::Binary(Operator::ADD), &operands, ty);
                    return self.push(old.at(Precision::High));
                }
                _ => self.counter_function(op),
            },
            Space::Image => {
                self.require(Feature::IMAGE_ATOMICS);
                format!("imageAtomic{}", self.atomic_name(op))
            }
            _ => format!("atomic{}", self.atomic_name(op)),
        };
        self.require_atomic(memory, op, ty);
        let operands = self.all(operands);
        self.name_branches(&operands);
        arguments.extend(operands);
        self.effect(function, &arguments, ty)
    }

    /// NVIDIA's GL compiler fails (C9999) on an atomic whose index is a `?:`, or a converted truth value,
    /// also if only folding makes it one. Of a `?:` in an operand it makes no branch, which a hidden load needs.
    fn name_branches(&mut self, arguments: &[Node]) {
        for &argument in arguments {
            let mut parts = vec![argument];
            for at in 0..MAX_INDEX_PARTS {
                let operands = parts.get(at).map(|&part| self.graph[part].operands.clone());
                parts.extend(operands.into_iter().flatten());
            }
            let branches = parts
                .iter()
                .map(|&part| &self.graph[part])
                .any(|part| matches!(part.form, Form::Choice) || part.ty == Type::BOOL);
            if branches && self.graph[argument].placement.is_open() && self.target.vulkan.is_none()
            {
                self.graph[argument].placement = Placement::Variable;
            }
        }
    }

    pub(super) fn atomic_name(&mut self, op: AtomicOp) -> &'static str {
        spelling(ATOMICS, op).unwrap_or_else(|| {
            self.target.lacks("such atomic on an image", self.span);
            ""
        })
    }

    fn counter_function(&mut self, op: AtomicOp) -> String {
        self.require(Feature::COUNTER_OPERATIONS);
        let suffix = if self.target.is_core(Feature::COUNTER_OPERATIONS) { "" } else { "ARB" };
        format!("atomicCounter{}{suffix}", self.atomic_name(op))
    }

    pub(super) fn size(&mut self, memory: Memory, address: &[Value], ty: Type) -> Node {
        let mut size = self.path(memory, address).at(Precision::High);
        if self.kernel[memory].space == Space::Image {
            self.require(Feature::IMAGE_SIZE);
            size = NodeData::new(Form::Call("imageSize".into()), &[self.push(size)], ty);
        } else if let Form::Path(_, steps) = &mut size.form {
            steps.push(Step::Length);
        }
        self.push(size.at(Precision::High).placed(Placement::Open))
    }

    pub(super) fn sample(&mut self, inst: Inst, memory: Memory, op: TextureOp) -> Node {
        let (data, address) = (&self.kernel[inst], self.kernel.address(inst));
        let mut arguments = self.arguments(memory, address);
        for &value in &data.args[address.len()..] {
            // A gather's channel must be a constant.
            let is_channel =
                matches!(op, TextureOp::Gather(_)) && self.kernel[value].ty == Type::I32;
            arguments.push(if is_channel {
                self.constant_operand(value)
            } else {
                self.node(value)
            });
        }
        if self.kernel[memory].sampling == Sampling::Texture {
            self.target.require_for_type("separate textures", SAMPLERLESS, self.span);
        }
        if op == TextureOp::Gather(Offsets::Four) {
            self.gather_offsets(&mut arguments);
        }
        let is_varying = |&argument: &Node| !self.graph[argument].is_constant;
        let varying_offset = op == TextureOp::Gather(Offsets::One) && {
            let mut later = arguments.iter().skip(2);
            later.any(|node| {
                self.graph[*node].ty == Type::vector(Scalar::I32, 2) && is_varying(node)
            })
        };
        if varying_offset {
            self.require(Feature::GATHER_OFFSETS);
        }
        self.target.require_texture_op(op, self.span);
        let precision =
            if op == TextureOp::Size { Precision::High } else { self.kernel[memory].precision };
        let ty = self.kernel[data.results[0]].ty;
        let name = match self.kernel[memory].space {
            Space::Image => IMAGE_SAMPLES,
            _ => spelling(TEXTURE_FUNCTIONS, op).expect("GLSL has every texture operation"),
        };
        let call = NodeData::new(Form::Call(name.into()), &arguments, ty);
        self.push(NodeData {
            reads_memory: true,
            is_texel: op != TextureOp::Size,
            ..call.at(precision)
        })
    }

    /// Turns the four offsets, which are four operands in the IR, into an array.
    fn gather_offsets(&mut self, arguments: &mut Nodes) {
        let ty = Type::vector(Scalar::I32, 2);
        let are_offsets = |nodes: &[Node]| nodes.iter().all(|&node| self.graph[node].ty == ty);
        if let Some(first) = arguments.windows(4).rposition(are_offsets) {
            let offsets: Nodes = arguments.drain(first..first + 4).collect();
            let array = NodeData::new(Form::Call("ivec2[4]".into()), &offsets, ty);
            arguments.insert(first, self.push(array.placed(Placement::InPlace)));
        }
    }
}
