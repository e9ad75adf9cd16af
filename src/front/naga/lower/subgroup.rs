//! Subgroup operations.

use kerneline_ir::{DeviceOp, InstKind, Op, Scalar, Scan, Type};
use naga::{
    BallotFindBitOrder, CollectiveOperation, Direction, GatherMode, Statement, SubgroupOperation,
};

use super::{Item, Lowerer};
use crate::front::naga::{Result, unsupported};

impl Lowerer<'_, '_> {
    pub fn subgroup_barrier(&mut self) {
        self.emit.effect(InstKind::Device(DeviceOp::SubgroupBarrier), &[]);
    }

    pub(super) fn subgroup_statement(&mut self, statement: &Statement) -> Result {
        let (result, value) = match *statement {
            Statement::SubgroupBallot { result, predicate } => {
                let vote = self.optional(predicate)?.unwrap_or_else(|| self.emit.constant(true));
                (
                    result,
                    self.emit.device(
                        DeviceOp::SubgroupBallot,
                        &[vote],
                        Type::vector(Scalar::U32, 4),
                    ),
                )
            }
            Statement::SubgroupBallotFindBit { order, argument, result } => {
                let is_lowest = order == BallotFindBitOrder::Lsb;
                let op = if is_lowest { DeviceOp::BallotLowest } else { DeviceOp::BallotHighest };
                let ballot = self.value(argument)?;
                (result, self.emit.device(op, &[ballot], Type::U32))
            }
            Statement::SubgroupGather { mode, argument, result } => {
                let (op, lane) = gather(mode);
                let (argument, lane) = (self.value(argument)?, self.optional(lane)?);
                let lane = lane.map(|lane| self.emit.convert(lane, Scalar::U32));
                let args: Vec<_> = [argument].into_iter().chain(lane).collect();
                let ty = self.emit.ty(argument);
                (result, self.emit.device(op, &args, ty))
            }
            Statement::SubgroupCollectiveOperation { op, collective_op, argument, result } => {
                let argument = self.value(argument)?;
                let op = collective(op, collective_op);
                let ty = self.emit.ty(argument);
                (result, self.emit.device(op, &[argument], ty))
            }
            _ => return unsupported("this statement"),
        };
        self.define(result, Item::Value(value));
        Ok(())
    }
}

fn collective(op: SubgroupOperation, among: CollectiveOperation) -> DeviceOp {
    let scan = match among {
        CollectiveOperation::Reduce => Scan::Reduce,
        CollectiveOperation::InclusiveScan => Scan::Inclusive,
        CollectiveOperation::ExclusiveScan => Scan::Exclusive,
    };
    let op = match op {
        SubgroupOperation::All if scan == Scan::Reduce => return DeviceOp::SubgroupAll,
        SubgroupOperation::Any if scan == Scan::Reduce => return DeviceOp::SubgroupAny,
        SubgroupOperation::Add => Op::Add,
        SubgroupOperation::Mul => Op::Mul,
        SubgroupOperation::Min => Op::Min,
        SubgroupOperation::Max => Op::Max,
        SubgroupOperation::And | SubgroupOperation::All => Op::And,
        SubgroupOperation::Or | SubgroupOperation::Any => Op::Or,
        SubgroupOperation::Xor => Op::Xor,
    };
    DeviceOp::SubgroupCombine(scan, op)
}

/// The operation, and the operand that picks the invocation to read.
fn gather(mode: GatherMode) -> (DeviceOp, Option<naga::Handle<naga::Expression>>) {
    match mode {
        GatherMode::BroadcastFirst => (DeviceOp::SubgroupBroadcastFirst, None),
        GatherMode::Broadcast(lane) => (DeviceOp::SubgroupBroadcast, Some(lane)),
        GatherMode::Shuffle(lane) => (DeviceOp::SubgroupShuffle, Some(lane)),
        GatherMode::ShuffleXor(mask) => (DeviceOp::SubgroupShuffleXor, Some(mask)),
        GatherMode::ShuffleDown(distance) => (DeviceOp::SubgroupShuffleDown, Some(distance)),
        GatherMode::ShuffleUp(distance) => (DeviceOp::SubgroupShuffleUp, Some(distance)),
        GatherMode::QuadBroadcast(lane) => (DeviceOp::QuadBroadcast, Some(lane)),
        GatherMode::QuadSwap(Direction::X) => (DeviceOp::QuadSwapX, None),
        GatherMode::QuadSwap(Direction::Y) => (DeviceOp::QuadSwapY, None),
        GatherMode::QuadSwap(Direction::Diagonal) => (DeviceOp::QuadSwapDiagonal, None),
    }
}
