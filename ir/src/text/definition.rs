//! A kernel as its author defined it, and the choices that turn it into IR.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ast::{Items, KernelItem, any_stmt};
use super::{Layout, ParamKind, Result, Signature, lower, parser};
use crate::{Constant, Diagnostic, Kernel, Span, Type};

/// A kernel that can be specialized many times. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Definition(Arc<Source>);

#[derive(Debug)]
pub(super) struct Source {
    pub items: Arc<Items>,
    pub kernel: Arc<KernelItem>,
    pub signature: Signature,
}

impl Definition {
    pub(crate) fn new(items: Arc<Items>, kernel: impl Into<Arc<KernelItem>>) -> Result<Self> {
        let kernel = kernel.into();
        let signature = lower::signature(&items, &kernel)?;
        Ok(Self(Arc::new(Source { items, kernel, signature })))
    }

    /// The name and the parameters.
    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    /// Whether another kernel of its file calls it.
    pub fn is_called(&self) -> bool {
        let Source { items, kernel, .. } = &*self.0;
        let is_call = |stmt: &_| {
            items.callee(stmt).is_some_and(|(callee, _)| std::ptr::eq(callee, &**kernel))
        };
        items
            .kernels
            .values()
            .any(|other| !Arc::ptr_eq(other, kernel) && any_stmt(&other.body, &is_call))
    }

    /// The `prefetch` directives, which are for the optimizer to carry out.
    pub fn prefetches(&self) -> &[Prefetch] {
        &self.0.kernel.prefetches
    }

    /// The whole kernel as IR: a [program](crate::Launch::Program) if it has `forall`s.
    ///
    /// # Errors
    /// The first mistake in the body, or a choice that is missing or doesn't suit the signature.
    pub fn lower(&self, specialization: &Specialization) -> Result<Kernel> {
        // The verifier and SSA construction recurse through the deepest nesting that is allowed.
        stacker::maybe_grow(6 << 20, 8 << 20, || lower::lower_kernel(&self.0, specialization))
    }

    /// Each of the kernel's [steps](Kernel::steps) on its own.
    ///
    /// # Errors
    /// As for [`lower`](Self::lower).
    pub fn instantiate(&self, specialization: &Specialization) -> Result<Vec<Kernel>> {
        Ok(self.lower(specialization)?.steps())
    }
}

/// A request to stage an array in shared memory: `prefetch a over p tile 16;`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prefetch {
    /// The array's name.
    pub array: String,
    /// The variable of the loop to sweep.
    pub over: Option<String>,
    /// The iterations of that loop that one tile serves.
    pub tile: Option<u32>,
    /// The dispatch whose `forall` holds the directive. One outside any is for every dispatch.
    pub dispatch: Option<usize>,
    /// The directive.
    pub span: Span,
}

/// The choices that a [`Definition`] leaves open, by parameter name. What is missing is as declared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Specialization {
    /// The element types.
    pub types: BTreeMap<String, Type>,
    /// The values of `const` parameters. A value is converted if its parameter's type can hold it.
    pub consts: BTreeMap<String, Constant>,
    /// The layouts of arrays.
    pub layouts: BTreeMap<String, Layout>,
    /// The workgroup size of a kernel that states none and has no `forall`.
    pub workgroup: Option<[u32; 3]>,
}

impl Specialization {
    /// Sets an element type or a `const` parameter from its text, such as `u32` or `0.5`.
    /// Returns false if the signature has neither under that name.
    ///
    /// # Errors
    /// If the text is not a type, or not a value of the parameter's type.
    pub fn set(&mut self, signature: &Signature, name: &str, value: &str) -> Result<bool> {
        let explain = |cause: Diagnostic| {
            Diagnostic::error(Span::NONE, format!("can't set `{name}` to `{value}`: {cause}"))
        };
        if signature.types.iter().any(|param| param.name == name) {
            let ty = parser::parse_type(value).and_then(|ty| lower::lone_type(&ty));
            self.types.insert(name.to_owned(), ty.map_err(explain)?);
        } else if let Some(ParamKind::Const { ty, .. }) = signature.param(name).map(|p| &p.kind) {
            let value = parser::parse_expr(value).and_then(|value| lower::lone_value(&value, *ty));
            self.consts.insert(name.to_owned(), value.map_err(explain)?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
