//! Subgroup operations, as calls of the functions of `GL_KHR_shader_subgroup`.

use std::sync::Arc;

use kerneline_ir::{Foreign, InstKind, Precision, Scalar, Type, Value};
use naga::{
    BallotFindBitOrder, CollectiveOperation, Direction, GatherMode, Statement, SubgroupOperation,
};

use super::{Item, Lowerer};
use crate::front::naga::{Result, unsupported};

const BASIC: &str = "GL_KHR_shader_subgroup_basic";
const VOTE: &str = "GL_KHR_shader_subgroup_vote";
const BALLOT: &str = "GL_KHR_shader_subgroup_ballot";
const ARITHMETIC: &str = "GL_KHR_shader_subgroup_arithmetic";
const SHUFFLE: &str = "GL_KHR_shader_subgroup_shuffle";
const RELATIVE: &str = "GL_KHR_shader_subgroup_shuffle_relative";
const QUAD: &str = "GL_KHR_shader_subgroup_quad";

fn foreign(name: String, is_call: bool, orders_memory: bool) -> InstKind {
    InstKind::Foreign(Arc::new(Foreign { name, is_call, orders_memory }))
}

impl Lowerer<'_, '_> {
    pub(super) fn subgroup_input(&mut self, name: &str) -> Value {
        self.extensions.insert(BASIC);
        self.emit.value(foreign(name.into(), false, false), &[], Type::U32, Precision::High)
    }

    pub fn subgroup_barrier(&mut self) {
        self.extensions.insert(BASIC);
        self.emit.effect(foreign("subgroupBarrier".into(), true, true), &[]);
    }

    /// Whether this is the subgroup's first active invocation.
    pub fn subgroup_elect(&mut self) -> Value {
        self.subgroup_call(BASIC, "Elect", &[], Type::BOOL)
    }

    fn subgroup_call(
        &mut self,
        extension: &'static str,
        name: &str,
        args: &[Value],
        ty: Type,
    ) -> Value {
        self.extensions.extend([BASIC, extension]);
        self.emit.value(foreign(format!("subgroup{name}"), true, false), args, ty, Precision::High)
    }

    pub(super) fn subgroup_statement(&mut self, statement: &Statement) -> Result {
        let (result, value) = match *statement {
            Statement::SubgroupBallot { result, predicate } => {
                let vote = self.optional(predicate)?.unwrap_or_else(|| self.emit.constant(true));
                (
                    result,
                    self.subgroup_call(BALLOT, "Ballot", &[vote], Type::vector(Scalar::U32, 4)),
                )
            }
            Statement::SubgroupBallotFindBit { order, argument, result } => {
                let name = if order == BallotFindBitOrder::Lsb {
                    "BallotFindLSB"
                } else {
                    "BallotFindMSB"
                };
                let ballot = self.value(argument)?;
                (result, self.subgroup_call(BALLOT, name, &[ballot], Type::U32))
            }
            Statement::SubgroupGather { mode, argument, result } => {
                let (extension, name, lane) = gather(mode);
                let (argument, lane) = (self.value(argument)?, self.optional(lane)?);
                let lane = lane.map(|lane| self.emit.convert(lane, Scalar::U32));
                let args: Vec<_> = [argument].into_iter().chain(lane).collect();
                (result, self.subgroup_call(extension, name, &args, self.emit.ty(argument)))
            }
            Statement::SubgroupCollectiveOperation { op, collective_op, argument, result } => {
                let is_vote = matches!(op, SubgroupOperation::All | SubgroupOperation::Any);
                let scan = match collective_op {
                    CollectiveOperation::Reduce => "",
                    CollectiveOperation::InclusiveScan => "Inclusive",
                    CollectiveOperation::ExclusiveScan => "Exclusive",
                };
                let (argument, extension) =
                    (self.value(argument)?, if is_vote { VOTE } else { ARITHMETIC });
                let name = format!("{scan}{op:?}");
                (result, self.subgroup_call(extension, &name, &[argument], self.emit.ty(argument)))
            }
            _ => return unsupported("this statement"),
        };
        self.define(result, Item::Value(value));
        Ok(())
    }
}

/// The extension, the function, and the operand that picks the invocation to read.
fn gather(
    mode: GatherMode,
) -> (&'static str, &'static str, Option<naga::Handle<naga::Expression>>) {
    match mode {
        GatherMode::BroadcastFirst => (BALLOT, "BroadcastFirst", None),
        GatherMode::Broadcast(lane) => (BALLOT, "Broadcast", Some(lane)),
        GatherMode::Shuffle(lane) => (SHUFFLE, "Shuffle", Some(lane)),
        GatherMode::ShuffleXor(mask) => (SHUFFLE, "ShuffleXor", Some(mask)),
        GatherMode::ShuffleDown(distance) => (RELATIVE, "ShuffleDown", Some(distance)),
        GatherMode::ShuffleUp(distance) => (RELATIVE, "ShuffleUp", Some(distance)),
        GatherMode::QuadBroadcast(lane) => (QUAD, "QuadBroadcast", Some(lane)),
        GatherMode::QuadSwap(Direction::X) => (QUAD, "QuadSwapHorizontal", None),
        GatherMode::QuadSwap(Direction::Y) => (QUAD, "QuadSwapVertical", None),
        GatherMode::QuadSwap(Direction::Diagonal) => (QUAD, "QuadSwapDiagonal", None),
    }
}
