//! Takes vectors and matrices apart and puts them together, in the notation that people use.

use kerneline_ir::{Constant, Precision, Type};
use smallvec::SmallVec;

use super::Lowering;
use crate::back::glsl::tree::{Form, Lanes, Node, NodeData, Nodes, Placement};
use crate::dialect::type_name;

impl Lowering<'_, '_> {
    pub(super) fn swizzle(&mut self, vector: Node, lanes: &[u8]) -> Node {
        let data = &self.graph[vector];
        let ty = Type::vector(data.ty.scalar, lanes.len() as u8);
        match &data.form {
            _ if lanes.iter().copied().eq(0..data.ty.rows) => vector,
            Form::Literal(whole) => {
                let bits = lanes.iter().map(|&lane| whole.bits()[usize::from(lane)]);
                self.literal(Constant::from_bits(ty, bits))
            }
            Form::Swizzle(inner) if data.name.is_none() => {
                let lanes: Lanes = lanes.iter().map(|&lane| inner[usize::from(lane)]).collect();
                self.swizzle(data.operands[0], &lanes)
            }
            _ => {
                let swizzle =
                    NodeData::new(Form::Swizzle(lanes.into()), &[vector], ty).at(data.precision);
                if matches!(data.form, Form::Swizzle(_)) {
                    self.graph[vector].placement = Placement::Variable;
                }
                self.push_move(swizzle.placed(Placement::Free))
            }
        }
    }

    /// Adds an expression that only moves its operands' lanes.
    fn push_move(&mut self, data: NodeData) -> Node {
        self.push(NodeData { is_constant: self.are_constant(&data.operands), ..data })
    }

    /// The index, if it is a literal that `whole` has a part at.
    pub(super) fn known_part(&self, whole: Type, index: Node) -> Option<u8> {
        let index = u8::try_from(self.graph[index].literal()?.as_int()?).ok()?;
        (index < whole.parts()?.1).then_some(index)
    }

    pub(super) fn extract(&mut self, mut whole: Node, index: Node, ty: Type) -> Node {
        let NodeData { ty: whole_ty, precision, .. } = self.graph[whole];
        let placement = match self.known_part(whole_ty, index) {
            Some(lane) if whole_ty.is_vector() => return self.swizzle(whole, &[lane]),
            Some(_) => Placement::Free,
            None => Placement::Open,
        };
        // Drivers have miscompiled `v.zyx[i]`.
        if matches!(self.graph[whole].form, Form::Swizzle(_)) {
            whole = self.in_variable(whole, precision.unwrap_or_default());
        }
        let index = self.index(index, whole_ty.parts().map(|(_, count)| count.into()));
        let data = NodeData::new(Form::Index, &[whole, index], ty);
        self.push_move(data.at(precision).placed(placement))
    }

    pub(super) fn insert(&mut self, [whole, index, part]: [Node; 3], least: Precision) -> Node {
        let ty = self.graph[whole].ty;
        let data = match self.known_part(ty, index).filter(|_| ty.is_vector()) {
            Some(lane) => self.fused_insert(whole, lane, part).unwrap_or_else(|| {
                NodeData::new(Form::Insert([lane][..].into()), &[whole, part], ty)
            }),
            None => {
                let index = self.index(index, ty.parts().map(|(_, count)| count.into()));
                NodeData::new(Form::Insert(Lanes::new()), &[whole, part, index], ty)
            }
        };
        self.push(data.at(least).placed(Placement::Variable))
    }

    /// `v.xy = w.zw`, if `whole` is the outcome of `v.x = w.z` and this is `v.y = w.w`.
    fn fused_insert(&mut self, whole: Node, lane: u8, part: Node) -> Option<NodeData> {
        let (source, taken) = self.as_lane(part)?;
        let NodeData { form: Form::Insert(lanes), operands, ty, .. } = self.graph[whole].clone()
        else {
            return None;
        };
        let earlier = &self.graph[operands[1]];
        let Form::Swizzle(earlier_lanes) = &earlier.form else { return None };
        if earlier.operands[0] != source || lanes.is_empty() || lanes.contains(&lane) {
            return None;
        }
        let taken = [earlier_lanes, &[taken][..]].concat();
        let lanes = lanes.into_iter().chain([lane]).collect();
        Some(NodeData::new(Form::Insert(lanes), &[operands[0], self.swizzle(source, &taken)], ty))
    }

    fn constructor(&self, parts: &[Node], ty: Type) -> NodeData {
        NodeData::new(Form::Call(type_name(ty).into()), parts, ty).at(self.inferred(parts))
    }

    pub(super) fn splat(&mut self, scalar: Node, ty: Type) -> Node {
        // A matrix's constructor would put one scalar on the diagonal alone.
        let parts = match ty.parts() {
            Some((column, count)) if ty.is_matrix() => {
                Nodes::from_elem(self.splat(scalar, column), count.into())
            }
            _ => Nodes::from_elem(scalar, 1),
        };
        let node = self.push_move(self.constructor(&parts, ty).placed(Placement::Free));
        self.splats.insert(node, scalar);
        node
    }

    /// The scalar in every lane, for where GLSL broadcasts one.
    pub(super) fn unsplat(&mut self, node: Node) -> Option<Node> {
        let data = &self.graph[node];
        match data.literal().map(Constant::bits) {
            Some([first, rest @ ..])
                if !rest.is_empty() && rest.iter().all(|lane| lane == first) =>
            {
                Some(self.literal(Constant::from_bits(data.ty.scalar.into(), [*first])))
            }
            _ => self.splats.get(&node).copied(),
        }
    }

    /// A vector or matrix from its parts. Neighbouring lanes of one vector become a swizzle.
    pub(super) fn construct(&mut self, parts: &[Node], ty: Type, least: Precision) -> Node {
        if ty.is_vector() && parts.iter().all(|&part| part == parts[0]) {
            return self.splat(parts[0], ty);
        }
        let lanes: SmallVec<[_; 4]> =
            parts.iter().map(|&part| (part, self.as_lane(part))).collect();
        let same_vector = |a: &(Node, Option<(Node, u8)>), b: &(Node, Option<(Node, u8)>)| {
            a.1.zip(b.1).is_some_and(|(a, b)| a.0 == b.0)
        };
        let fuse = |run: &[(Node, Option<(Node, u8)>)]| match run {
            [(_, Some((vector, _))), _, ..] => {
                let lanes: Lanes = run.iter().filter_map(|part| Some(part.1?.1)).collect();
                self.swizzle(*vector, &lanes)
            }
            _ => run[0].0,
        };
        let mut parts: Nodes = lanes.chunk_by(same_vector).map(fuse).collect();
        if let [whole] = parts[..] {
            return whole;
        }
        self.pin(&mut parts, least, true);
        self.push_move(self.constructor(&parts, ty))
    }

    /// The vector that a scalar is taken from, and the lane.
    fn as_lane(&self, node: Node) -> Option<(Node, u8)> {
        match &self.graph[node].form {
            Form::Swizzle(lanes) if lanes.len() == 1 => {
                Some((self.graph[node].operands[0], lanes[0]))
            }
            _ => None,
        }
    }

    /// Does lane by lane what GLSL has only for scalars.
    pub(super) fn by_lane(
        &mut self,
        operands: &[Node],
        ty: Type,
        least: Precision,
        scalar: impl Fn(&mut Self, &[Node]) -> Node,
    ) -> Node {
        let lane = |lane| {
            let lanes: Nodes =
                operands.iter().map(|&vector| self.swizzle(vector, &[lane])).collect();
            scalar(self, &lanes)
        };
        let lanes: Nodes = (0..ty.rows).map(lane).collect();
        self.construct(&lanes, ty, least)
    }
}
