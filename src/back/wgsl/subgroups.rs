//! Writes subgroup operations.

use kerneline_ir::{DeviceOp, Inst, Op, Scalar, Scan, Type, Value};
use naga::{
    BinaryOperator, CollectiveOperation, Direction, Expression, GatherMode, Statement,
    SubgroupOperation,
};

use super::{Expr, Result, Writer};
use crate::dialect::wgsl::SUBGROUP_BUILT_INS;

/// A constant lane must be less.
const MAX_LANES: i64 = 128;

impl Writer<'_> {
    pub(super) fn subgroup_operation(&mut self, inst: Inst, op: &DeviceOp) -> Result<Expr> {
        let kernel = self.kernel;
        let (args, &[result]) = (&kernel[inst].args[..], &kernel[inst].results[..]) else {
            return self.lacks(format!("`{op}`"));
        };
        let ty = kernel[result].ty;
        self.uses_subgroups = true;
        if let Some(&(built_in, _)) = SUBGROUP_BUILT_INS.iter().find(|row| row.1 == *op) {
            return Ok(self.built_in(built_in, &op.to_string(), ty));
        }
        match (op, args) {
            (DeviceOp::SubgroupBallot, &[vote]) => {
                let (predicate, result) =
                    (Some(self.value(vote)), self.result(Expression::SubgroupBallotResult));
                self.push(Statement::SubgroupBallot { result, predicate });
                Ok(result)
            }
            (DeviceOp::SubgroupAll | DeviceOp::SubgroupAny, &[vote]) => {
                let by = if *op == DeviceOp::SubgroupAll {
                    SubgroupOperation::All
                } else {
                    SubgroupOperation::Any
                };
                let vote = self.value(vote);
                Ok(self.combine(by, CollectiveOperation::Reduce, vote, ty))
            }
            // naga lacks `subgroupElect`.
            (DeviceOp::SubgroupElect, _) => {
                let [zero, one] = [0, 1].map(|it| self.number(Type::U32, it));
                let before = self.combine(
                    SubgroupOperation::Add,
                    CollectiveOperation::ExclusiveScan,
                    one,
                    Type::U32,
                );
                Ok(self.binary(BinaryOperator::Equal, before, zero))
            }
            // The others take no `bool`.
            (_, &[operand, ..]) if kernel[operand].ty == ty && ty.scalar == Scalar::Bool => {
                let truth = self.value(operand);
                let number = self.convert(truth, Scalar::U32);
                let number = self.on_numbers(op, number, args, ty.with_scalar(Scalar::U32))?;
                Ok(self.convert(number, Scalar::Bool))
            }
            (_, &[operand, ..]) => {
                let operand = self.value(operand);
                self.on_numbers(op, operand, args, ty)
            }
            _ => self.lacks(format!("`{op}`")),
        }
    }

    fn on_numbers(
        &mut self,
        op: &DeviceOp,
        argument: Expr,
        args: &[Value],
        ty: Type,
    ) -> Result<Expr> {
        if let Some((by, among)) = combination(op) {
            return Ok(self.combine(by, among, argument, ty));
        }
        let known = args.get(1).and_then(|&lane| self.kernel.as_int(lane));
        let lane = args.get(1).map(|&it| {
            if known.is_some_and(|it| it < MAX_LANES) { self.value(it) } else { self.opaque(it) }
        });
        let mode = match (op, lane) {
            (DeviceOp::SubgroupBroadcastFirst, _) => GatherMode::BroadcastFirst,
            (DeviceOp::SubgroupBroadcast, Some(lane)) if known.is_some_and(|it| it < MAX_LANES) => {
                GatherMode::Broadcast(lane)
            }
            (DeviceOp::SubgroupBroadcast | DeviceOp::SubgroupShuffle, Some(lane)) => {
                GatherMode::Shuffle(lane)
            }
            (DeviceOp::SubgroupShuffleXor, Some(mask)) => GatherMode::ShuffleXor(mask),
            (DeviceOp::SubgroupShuffleUp, Some(distance)) => GatherMode::ShuffleUp(distance),
            (DeviceOp::SubgroupShuffleDown, Some(distance)) => GatherMode::ShuffleDown(distance),
            (DeviceOp::QuadBroadcast, Some(lane)) if known.is_some_and(|it| it < 4) => {
                GatherMode::QuadBroadcast(lane)
            }
            (DeviceOp::QuadSwapX, _) => GatherMode::QuadSwap(Direction::X),
            (DeviceOp::QuadSwapY, _) => GatherMode::QuadSwap(Direction::Y),
            (DeviceOp::QuadSwapDiagonal, _) => GatherMode::QuadSwap(Direction::Diagonal),
            _ => return self.lacks(format!("`{op}`")),
        };
        let result = self.subgroup_result(ty);
        self.push(Statement::SubgroupGather { mode, argument, result });
        Ok(result)
    }

    fn combine(
        &mut self,
        op: SubgroupOperation,
        collective_op: CollectiveOperation,
        argument: Expr,
        ty: Type,
    ) -> Expr {
        let result = self.subgroup_result(ty);
        self.push(Statement::SubgroupCollectiveOperation { op, collective_op, argument, result });
        result
    }

    fn subgroup_result(&mut self, ty: Type) -> Expr {
        let ty = self.value_type(ty);
        self.result(Expression::SubgroupOperationResult { ty })
    }
}

/// WGSL scans only by sums and products.
fn combination(op: &DeviceOp) -> Option<(SubgroupOperation, CollectiveOperation)> {
    let &DeviceOp::SubgroupCombine(scan, by) = op else { return None };
    let among = match (scan, by) {
        (Scan::Reduce, _) => CollectiveOperation::Reduce,
        (Scan::Inclusive, Op::Add | Op::Mul) => CollectiveOperation::InclusiveScan,
        (Scan::Exclusive, Op::Add | Op::Mul) => CollectiveOperation::ExclusiveScan,
        _ => return None,
    };
    let by = match by {
        Op::Add => SubgroupOperation::Add,
        Op::Mul => SubgroupOperation::Mul,
        Op::Min => SubgroupOperation::Min,
        Op::Max => SubgroupOperation::Max,
        Op::And => SubgroupOperation::And,
        Op::Or => SubgroupOperation::Or,
        _ => SubgroupOperation::Xor,
    };
    Some((by, among))
}
