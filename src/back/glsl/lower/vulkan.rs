//! Spells the instructions that only Vulkan has: scoped barriers and atomics, and cooperative matrices.

use kerneline_ir::{
    AtomicOp, ConstExpr, DataType, DeviceAccess, Hint, Inst, MatrixOp, Memory, Op, Ordering,
    Sampling, Scope, Space, Type, Value,
};

use super::Lowering;
use crate::back::glsl::operator::Operator;
use crate::back::glsl::tree::{Form, Lanes, Node, NodeData, Nodes, Placement};
use crate::back::glsl::vulkan::{scope, semantics};
use crate::dialect::{
    MATRIX_LAYOUTS, MEMORY_SCOPES, NONUNIFORM, SATURATING, spelling, texture_name,
};

impl Lowering<'_, '_> {
    /// The hint to write for a loop or an `if`. GL's drivers need not know them.
    pub(super) fn hint(&mut self, inst: Inst) -> Option<Hint> {
        let hint = self.kernel.hint(inst).filter(|_| self.target.vulkan.is_some())?;
        self.target.require_vulkan("hints", "GL_EXT_control_flow_attributes", self.span);
        Some(hint)
    }

    /// An operand that GLSL wants a constant expression for.
    pub(super) fn constant_operand(&mut self, value: Value) -> Node {
        match ConstExpr::of(self.kernel, value).map(|it| it.evaluate(&|_| None)) {
            None => self.node(value),
            Some(ConstExpr::Constant(constant)) => self.literal(constant),
            Some(open) => self.push(
                NodeData::new(Form::Specialized(open), &[], self.kernel[value].ty)
                    .placed(Placement::InPlace),
            ),
        }
    }

    fn word(&mut self, text: impl Into<String>) -> Node {
        self.push(
            NodeData::new(Form::Builtin(text.into().into()), &[], Type::I32)
                .placed(Placement::InPlace),
        )
    }

    /// A call that is written where it is used.
    fn wrap(&mut self, name: impl Into<String>, operands: &[Node], ty: Type) -> Node {
        self.push(
            NodeData::new(Form::Call(name.into().into()), operands, ty).placed(Placement::InPlace),
        )
    }

    pub(super) fn nonuniform(&mut self, node: Node) -> Node {
        self.target.require_vulkan("nonuniform indices", NONUNIFORM, self.span);
        self.wrap("nonuniformEXT", &[node], self.graph[node].ty)
    }

    /// `sampler2D(texture, state)` and its like, if a memory is such a pair.
    pub(super) fn pair(&mut self, memory: Memory, address: &[Value]) -> Option<Node> {
        let kernel = self.kernel;
        let (Sampling::Pair { texture, sampler }, DataType::Sampler(ty)) =
            (kernel[memory].sampling, kernel[memory].ty.peel_arrays().0)
        else {
            return None;
        };
        let (own, others) = address.split_at(kernel[texture].binding_levels());
        let halves = [(texture, own), (sampler, others)]
            .map(|(half, address)| self.arguments(half, address)[0]);
        let pair = self.wrap(texture_name("sampler", ty), &halves, Type::I32);
        Some(if kernel[texture].nonuniform || kernel[sampler].nonuniform {
            self.nonuniform(pair)
        } else {
            pair
        })
    }

    fn ordering(&mut self, ordering: Ordering) -> [Node; 3] {
        self.target.require_vulkan("memory scopes", MEMORY_SCOPES, self.span);
        let [storage, semantics] = semantics(ordering);
        [self.word(scope(ordering.scope)), self.word(storage), self.word(semantics)]
    }

    pub(super) fn scoped_barrier(&mut self, execution: Option<Scope>, ordering: Ordering) -> Node {
        let mut arguments = Nodes::from_iter(execution.map(|it| self.word(scope(it))));
        arguments.extend(self.ordering(ordering));
        self.effect(
            if execution.is_some() { "controlBarrier" } else { "memoryBarrier" },
            &arguments,
            Type::BOOL,
        )
    }

    pub(super) fn device_access(
        &mut self,
        inst: Inst,
        memory: Memory,
        access: DeviceAccess,
    ) -> Node {
        let (data, address) = (&self.kernel[inst], self.kernel.address(inst));
        let operands = &data.args[address.len()..];
        let ty = data.results.first().map_or(Type::BOOL, |&result| self.kernel[result].ty);
        let (verb, ordering) = match access {
            DeviceAccess::AtomicLoad(ordering) => {
                self.require_atomic(memory, AtomicOp::Exchange, ty);
                ("Load", ordering)
            }
            DeviceAccess::AtomicStore(ordering) => {
                self.require_atomic(memory, AtomicOp::Exchange, self.kernel[operands[0]].ty);
                ("Store", ordering)
            }
            DeviceAccess::Atomic(op, ordering) => {
                self.require_atomic(memory, op, ty);
                (self.atomic_name(op), ordering)
            }
            DeviceAccess::MatrixLoad => {
                // The function has an `out` parameter, whose variable is the result.
                let matrix = self.graph.held(NodeData::new(Form::Scratch, &[], ty));
                self.transfer("coopMatLoad", matrix, memory, address, operands);
                return matrix;
            }
            DeviceAccess::MatrixStore => {
                let matrix = self.node(operands[0]);
                return self.transfer("coopMatStore", matrix, memory, address, &operands[1..]);
            }
        };
        let mut arguments = self.arguments(memory, address);
        arguments.extend(self.all(operands));
        arguments.extend(self.ordering(ordering));
        if let DeviceAccess::Atomic(AtomicOp::CompareExchange, _) = access {
            arguments.extend(self.ordering(ordering.without_release()).into_iter().skip(1));
        }
        let prefix =
            if self.kernel[memory].space == Space::Image { "imageAtomic" } else { "atomic" };
        self.effect(format!("{prefix}{verb}"), &arguments, ty)
    }

    /// Moves a matrix between a variable and an array. The operands are the stride and the layout.
    fn transfer(
        &mut self,
        name: &'static str,
        matrix: Node,
        memory: Memory,
        address: &[Value],
        operands: &[Value],
    ) -> Node {
        let (array, first) = (
            self.arguments(memory, &address[..address.len() - 1])[0],
            self.node(address[address.len() - 1]),
        );
        let layout = match self
            .kernel
            .as_int(operands[1])
            .and_then(|it| spelling(MATRIX_LAYOUTS, it as u32))
        {
            Some(name) => self.word(name),
            None => self.constant_operand(operands[1]),
        };
        let arguments = [matrix, array, first, self.node(operands[0]), layout];
        self.effect(name, &arguments, Type::BOOL)
    }

    /// All invocations of a matrix's scope work together, so an operation stays where it is.
    pub(super) fn matrix(&mut self, op: MatrixOp, args: &[Value], result: Value) -> Node {
        let (mut operands, ty) = (self.all(args), self.kernel[result].ty);
        let form = match op {
            MatrixOp::Splat | MatrixOp::Convert => Form::Opaque,
            MatrixOp::Each(Op::Neg) => Form::Prefix('-'),
            MatrixOp::Each(Op::Add) => Form::Binary(Operator::ADD),
            MatrixOp::Each(Op::Sub) => Form::Binary(Operator::SUB),
            MatrixOp::Each(Op::Div) => Form::Binary(Operator::DIV),
            MatrixOp::Each(_) | MatrixOp::Scale => Form::Binary(Operator::MUL),
            MatrixOp::MulAdd { saturating } => {
                operands.extend(saturating.then(|| self.word(SATURATING.0)));
                Form::Call("coopMatMulAdd".into())
            }
            MatrixOp::Extract => Form::Index,
            MatrixOp::Length => Form::Length,
            MatrixOp::Insert => {
                operands.swap(1, 2);
                Form::Insert(Lanes::new())
            }
        };
        if matches!(op, MatrixOp::Extract | MatrixOp::Length)
            && self.graph[operands[0]].literal().is_some()
        {
            operands[0] = self.in_variable(operands[0], <_>::default());
        }
        self.push(NodeData::new(form, &operands, ty).placed(Placement::Variable))
    }
}
