//! How Vulkan code reaches its resources: buffer references, separate samplers and nonuniform indices.

use kerneline_ir::{Block, Diagnostic, MemoryData, Op, Scalar, Space, Span, Type};

use super::scopes::Meaning;
use super::{Checker, Declarator, Name, Storage};
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Expr, ExprKind, Exprs, Intrinsic};
use crate::front::glsl::ty::Ty;

impl Checker<'_> {
    /// Makes a name the type of a new kind of pointer, unless it is one already. Returns its number.
    pub fn declare_pointer(&mut self, name: Name) -> Result<u8> {
        if let Some(Meaning::Type(Ty::Value(Type { scalar: Scalar::Pointer(number), .. }))) =
            self.scopes.find(name.symbol)
        {
            return Ok(*number);
        }
        let number = u8::try_from(self.pointees.len()).map_err(|_| {
            Diagnostic::unsupported(name.span, "there are over 256 kinds of buffer reference")
        })?;
        self.pointees.push(None);
        self.scopes.declare(name, Meaning::Type(Ty::Value(Scalar::Pointer(number).into())))?;
        Ok(number)
    }

    /// Declares the block that such pointers point to.
    pub fn declare_pointee(&mut self, id: u8, block: &Declarator) -> Result<()> {
        let Declarator { name, ty, qualifiers } = block;
        if qualifiers.storage != Some(Storage::Buffer) || self.pointees[usize::from(id)].is_some() {
            return Err(Diagnostic::error(name.span, "a buffer reference is one `buffer` block"));
        }
        let form = Block { packing: self.packing(qualifiers), anonymous: false };
        let space = Space::Pointee { id, block: form, align: qualifiers.layout.reference_align };
        let all =
            Declarator { name: *name, ty: ty.clone().array(None), qualifiers: qualifiers.clone() };
        let data = MemoryData { binding: None, set: 0, ..self.memory_data(&all, space) };
        let variable = self.add_variable(&all);
        self.program.variables[variable].memory = Some(self.kernel.memories.push(data));
        self.pointees[usize::from(id)] = Some(variable);
        Ok(())
    }

    /// The block that an expression points to, if it is a pointer, and otherwise the expression itself.
    pub(super) fn follow(&mut self, pointer: Expr) -> Result<Expr> {
        let &Ty::Value(Type { scalar: Scalar::Pointer(number), .. }) = self.ty(pointer) else {
            return Ok(pointer);
        };
        let Some(variable) = self.pointees[usize::from(number)] else {
            return self.fault(pointer, "the block that this points to is not yet declared");
        };
        let (ty, span) = (self.program.variables[variable].ty.clone(), self[pointer].span);
        let all = self.add(ExprKind::Variable(variable), ty.clone(), span);
        Ok(self.add(ExprKind::Part([all, pointer]), ty.element().clone(), span))
    }

    /// A constructor that makes a pointer of its bits, or the other way round.
    pub(super) fn convert_pointer(
        &mut self,
        to: Type,
        arguments: Exprs,
        span: Span,
    ) -> Result<Expr> {
        let types = arguments.iter().map(|&it| self.ty(it).as_value()).collect::<Option<Vec<_>>>();
        if types.and_then(|types| Op::Reinterpret(to).result_type(&types)).is_none() {
            return Err(Diagnostic::error(
                span,
                "a buffer reference converts only to and from 64 bits",
            ));
        }
        Ok(self.add(ExprKind::Op(Op::Reinterpret(to), arguments), to, span))
    }

    /// `sampler2D(texture, state)` and its like.
    pub(super) fn combine(&mut self, ty: Ty, arguments: Exprs, span: Span) -> Result<Expr> {
        let fits = match (&ty, &arguments[..]) {
            (Ty::Sampler(wanted), &[texture, state]) => {
                matches!((self.ty(texture), self.ty(state)), (Ty::Texture(own), Ty::State { .. }) if kerneline_ir::TextureType { shadow: false, ..(**wanted).clone() } == **own)
            }
            _ => false,
        };
        if !fits {
            return Err(Diagnostic::error(
                span,
                format!("`{ty}` is made of such a texture and a `sampler`"),
            ));
        }
        Ok(self.add(ExprKind::Intrinsic(Intrinsic::Pair, arguments), ty, span))
    }

    /// `nonuniformEXT(expr)`, which is the expression with a mark.
    pub(super) fn mark_nonuniform(&mut self, expr: Expr) -> Expr {
        self.nonuniform.insert(expr);
        match &self[expr].kind {
            ExprKind::Intrinsic(Intrinsic::Pair, halves) => {
                halves.clone().into_iter().for_each(|half| self.diverge(half))
            }
            _ if self.ty(expr).as_value().is_none() => self.diverge(expr),
            _ => {}
        }
        expr
    }

    /// Notes that invocations may choose different bindings of the array that an expression is a part of.
    pub(super) fn diverge(&mut self, part: Expr) {
        let Some(root) = self.program.root(part).map(|root| &self.program.variables[root]) else {
            return;
        };
        // Any array of textures or images may be passed to a parameter.
        let is_parameter = root.memory.is_none() && root.ty.is_opaque();
        for (memory, data) in self.kernel.memories.iter_mut() {
            let is_meant = root.memory == Some(memory)
                || (is_parameter && matches!(data.space, Space::Texture | Space::Image));
            data.nonuniform |= is_meant && data.is_interface() && data.binding_levels() > 0;
        }
    }
}
