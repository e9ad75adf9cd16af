//! The walk's treatment of loads and stores: versions, forwarding, and stores that change nothing.

use egg::Id;
use kerneline_ir::{Constant, DataType, Inst, InstKind, Memory, Op, Space, Span, TextureOp, Type};

use super::Walk;
use crate::Level;
use crate::analysis::range::Range;
use crate::egraph::node::{Ids, Kind, Node, Version};
use crate::egraph::versions::Write;
use crate::egraph::{Address, Overlap};

impl Walk<'_, '_> {
    /// The class of a load, a texture read or a size.
    pub(super) fn read(&mut self, inst: Inst, memory: Memory, operands: &[Id]) -> Id {
        let (kind, ty) =
            (self.kernel[inst].kind.clone(), self.kernel[self.kernel[inst].results[0]].ty);
        if let Some(entry) = self.table_entry(memory, operands) {
            return self.classes.graph.constant(entry);
        }
        let address = matches!(kind, InstKind::Load(_))
            .then(|| self.classes.graph.address(self.kernel, memory, operands));
        let is_size = matches!(kind, InstKind::Size(_) | InstKind::Sample(_, TextureOp::Size));
        let last = self.last_write(memory, address.as_ref()).filter(|_| !is_size);
        if let Some((_, write)) = &last
            && let Some(stored) =
                address.as_ref().and_then(|address| self.forward(write, address, operands))
        {
            self.classes.forwarded.insert(inst, self.kernel[write.inst].span);
            return stored;
        }
        if self.context.journal.is_on() {
            self.explain(
                inst,
                memory,
                address.as_ref(),
                last.as_ref().map(|(_, write)| write.inst),
            );
        }
        let is_length = matches!(kind, InstKind::Size(_)) || self.kernel.is_extent(memory);
        let node = self.read_node(kind, last.map(|(version, _)| version), ty, operands);
        let class = self
            .classes
            .graph
            .add_within(node, if is_length { Range::NATURAL } else { Range::all(ty) });
        if let Some(lane) =
            address.and_then(|address| self.lane_of_loaded(inst, &address, operands))
        {
            self.classes.graph.equate(class, lane);
        }
        class
    }

    /// Records a store or an atomic, and tells whether it stays.
    pub(super) fn write(&mut self, inst: Inst, memory: Memory, operands: &[Id]) -> bool {
        let indices = &operands[..self.kernel.address(inst).len()];
        let address = self.classes.graph.address(self.kernel, memory, indices);
        // An image converts what it is given, and ignores a store outside it.
        let holds_value =
            self.kernel[memory].space != Space::Image && !self.kernel[memory].is_volatile();
        let is_store = matches!(self.kernel[inst].kind, InstKind::Store(_));
        let stored = operands.last().copied().filter(|_| is_store && holds_value);
        if self.context.settings.level >= Level::O2
            && stored.is_some_and(|value| self.already_holds(&address, indices, value))
        {
            self.context.journal.store_removed(
                self.kernel,
                inst,
                "the element holds that value already",
                Span::NONE,
            );
            return false;
        }
        if self.context.journal.is_on() {
            self.last_access.insert(address.clone(), inst);
        }
        self.versions.record(Write {
            inst,
            family: Some(self.aliases.family(memory)),
            address: Some(address),
            stored,
        });
        true
    }

    fn last_write(&self, memory: Memory, address: Option<&Address>) -> Option<(Version, Write)> {
        let is_shared =
            self.kernel[memory].space != Space::Local && self.aliases.may_change(memory);
        let found = self.versions.last_write(
            &self.classes.graph,
            self.aliases.family(memory),
            address,
            is_shared,
        );
        found.map(|(version, write)| (version, write.clone()))
    }

    fn read_node(
        &mut self,
        kind: InstKind,
        version: Option<Version>,
        ty: Type,
        operands: &[Id],
    ) -> Node {
        let graph = &mut self.classes.graph;
        let canonical = |&class: &Id| {
            graph
                .facts(class)
                .form
                .map_or(class, |form| *self.index_classes.entry(form).or_insert(class))
        };
        let children: Ids = operands.iter().map(canonical).collect();
        Node {
            kind: Kind::Read(kind, version.unwrap_or_default(), ty),
            children: graph.scalarized(&children),
        }
    }

    /// The class of the load that would read an address now, if the graph has one.
    fn loaded(&mut self, address: &Address, indices: &[Id], ty: Type) -> Option<Id> {
        let version = self.last_write(address.memory, Some(address)).map(|(version, _)| version);
        let node = self.read_node(InstKind::Load(address.memory), version, ty, indices);
        self.classes.graph.egraph.lookup(node)
    }

    /// What a write left at an address, if it stored that place or a value that it is part of.
    fn forward(&mut self, write: &Write, address: &Address, indices: &[Id]) -> Option<Id> {
        let (written, graph) = (write.address.as_ref()?, &mut self.classes.graph);
        let stored = write.stored.filter(|_| graph.overlap(written, address) == Overlap::Nested)?;
        Some(
            indices
                .get(written.depth()..)?
                .iter()
                .fold(stored, |whole, &index| graph.exact(Op::Extract, &[whole, index])),
        )
    }

    fn already_holds(&mut self, address: &Address, indices: &[Id], value: Id) -> bool {
        let forwarded = self
            .last_write(address.memory, Some(address))
            .and_then(|(_, write)| self.forward(&write, address, indices));
        let held =
            forwarded.or_else(|| self.loaded(address, indices, self.classes.graph.ty(value)));
        held.is_some_and(|held| self.classes.graph.find(held) == self.classes.graph.find(value))
    }

    /// The same lane of an earlier load of the whole vector.
    fn lane_of_loaded(&mut self, inst: Inst, address: &Address, operands: &[Id]) -> Option<Id> {
        let (&lane, indices) = operands.split_last()?;
        let whole = self
            .kernel
            .data_at(address.memory, &self.kernel[inst].args[..indices.len()])?
            .0
            .as_value()?;
        let loaded = self.loaded(&address.truncated(indices.len()), indices, whole)?;
        Some(self.classes.graph.exact(Op::Extract, &[loaded, lane]))
    }

    fn table_entry(&self, memory: Memory, indices: &[Id]) -> Option<Constant> {
        let table = Some(&self.kernel[memory]).filter(|data| data.space == Space::Table)?;
        let mut indices = indices.iter().map(|&index| {
            usize::try_from(self.classes.graph.facts(index).constant.as_ref()?.as_int()?).ok()
        });
        let (mut ty, mut position) = (&table.ty, 0);
        while let DataType::Array(element, length) = ty {
            let length = (*length)? as usize;
            (ty, position) =
                (element, position * length + indices.next()?.filter(|&index| index < length)?);
        }
        indices.try_fold(table.initial.get(position)?.clone(), |whole, index| whole.part(index?))
    }

    /// Tells the journal why a load would stay. `blocker` is the last write that may overlap it.
    fn explain(
        &mut self,
        inst: Inst,
        memory: Memory,
        address: Option<&Address>,
        blocker: Option<Inst>,
    ) {
        let kernel = &*self.kernel;
        let earlier = address.and_then(|address| self.last_access.insert(address.clone(), inst));
        let span = kernel[inst].span;
        // A write later in the text reaches the load through a loop's back edge.
        let is_later = |write: Span| write.to(span).end > span.end || write == span;
        let blocker = blocker.filter(|&write| earlier.is_some() || is_later(kernel[write].span));
        let (reason, cause, advice) = match (blocker.map(|write| &kernel[write]), earlier) {
            (Some(write), _) => match write.kind.memory() {
                None => (
                    "other invocations may write it before the barrier at".to_owned(),
                    write.span,
                    None,
                ),
                Some(other) if other == memory => {
                    let may_help = is_later(write.span)
                        && !self.aliases.is_alone(memory)
                        && !kernel[memory].qualifiers.restrict
                        && !self.context.settings.no_alias;
                    let advice = format!(
                        "declare `{}` as `restrict`, or pass --no-alias, if no other buffer overlaps it",
                        kernel[memory].name
                    );
                    let reason = "it may be overwritten by the write at".to_owned();
                    (reason, write.span, may_help.then_some(advice))
                }
                Some(other) => {
                    let (name, other_name) = (&kernel[memory].name, &kernel[other].name);
                    let advice = format!(
                        "declare `{name}` or `{other_name}` as `restrict`, or pass --no-alias, if they never overlap"
                    );
                    let reason =
                        format!("`{name}` may overlap `{other_name}`, which is written at");
                    (
                        reason,
                        write.span,
                        (!kernel[memory].shares_binding(&kernel[other])).then_some(advice),
                    )
                }
            },
            (None, Some(access)) => {
                ("not every path here passes the access at".to_owned(), kernel[access].span, None)
            }
            (None, None) => ("it is the first access to its element".to_owned(), Span::NONE, None),
        };
        self.context.journal.kept(kernel, inst, &reason, cause, advice);
    }
}
