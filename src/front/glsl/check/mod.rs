//! The checker: resolves names, checks types, folds constants and builds the [`Program`].

mod access;
mod builtin;
mod call;
mod construct;
mod cooperative;
mod declare;
mod fold;
mod function;
mod implied;
mod interface;
mod operators;
mod precision;
mod qualifiers;
mod references;
mod scopes;
mod specialization;

use cranelift_entity::{EntitySet, PrimaryMap};
use kerneline_ir::{Constant, DeviceOp, Diagnostic, Kernel, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::extensions::Language;
use super::token::{Names, Symbol};
use super::tree::{
    Effect, Expr, ExprData, ExprKind, Function, Intrinsic, Known, Program, Stmt, Variable,
};
use super::ty::Ty;
use super::{Result, limits};
use crate::dialect::is_sized;
pub(super) use qualifiers::{Layout, Qualifiers, Storage};
use scopes::Scopes;

/// A word where it stands in the source.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub symbol: Symbol,
    pub text: &'a str,
    pub span: Span,
}

/// A variable, member, parameter or result as it is declared.
pub(super) struct Declarator<'a> {
    pub name: Name<'a>,
    pub ty: Ty,
    pub qualifiers: Qualifiers,
}

/// A shader that has passed every check.
pub(super) struct Checked {
    pub program: Program,
    /// The interface, with an empty body.
    pub kernel: Kernel,
    pub main: Function,
    pub warnings: Vec<Diagnostic>,
}

pub(super) struct Checker<'a> {
    pub scopes: Scopes,
    names: &'a Names,
    language: &'a Language,
    program: Program,
    kernel: Kernel,
    overloads: FxHashMap<Symbol, Vec<Function>>,
    /// The function whose body is being read.
    function: Option<Function>,
    main: Option<Function>,
    workgroup: [Option<u32>; 3],
    /// The specialization constant of each axis that has one.
    open_workgroup: [Option<Variable>; 3],
    /// The initializers of the `const` variables whose values are not known.
    initializers: FxHashMap<Variable, Expr>,
    /// For each kind of pointer: the variable for what it points to, once that is declared.
    pointees: Vec<Option<Variable>>,
    /// What the shader has marked as `nonuniformEXT`, and the expressions that are made of that.
    nonuniform_variables: FxHashSet<Variable>,
    nonuniform: EntitySet<Expr>,
    defaults: interface::Defaults,
    /// The length so far of each array that is declared without one.
    implied_lengths: FxHashMap<Variable, u32>,
    /// The latest use of a constant that only the driver knows, such as `gl_MaxImageUnits`.
    driver_constant: Option<Span>,
    /// The values of constant aggregates that have been visited one by one.
    expanded_values: usize,
    warnings: Vec<Diagnostic>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(names: &'a Names, language: &'a Language, tokens: usize) -> Self {
        Self {
            scopes: Scopes::default(),
            names,
            language,
            program: Program {
                is_linkable: !language.version.es && !language.is_vulkan,
                // Growing would copy them all several times.
                exprs: PrimaryMap::with_capacity(tokens + tokens / 4),
                ..Program::default()
            },
            kernel: Kernel::new("main"),
            overloads: FxHashMap::default(),
            function: None,
            main: None,
            workgroup: [None; 3],
            open_workgroup: [None; 3],
            initializers: FxHashMap::default(),
            pointees: Vec::new(),
            nonuniform_variables: FxHashSet::default(),
            nonuniform: EntitySet::new(),
            defaults: interface::Defaults::default(),
            implied_lengths: FxHashMap::default(),
            driver_constant: None,
            expanded_values: 0,
            warnings: Vec::new(),
        }
    }

    pub(super) fn add_to_prologue(&mut self, declarations: Vec<Stmt>) {
        self.program.prologue.extend(declarations);
    }

    pub(super) fn finish(mut self, end: Span) -> Result<Checked> {
        let main = self.main.filter(|&main| self.program.functions[main].body.is_some());
        let main =
            main.ok_or_else(|| Diagnostic::error(end, "the shader doesn't define `main`"))?;
        self.settle_lengths();
        self.kernel.workgroup = self.workgroup.map(|size| size.unwrap_or(1));
        self.settle_workgroup();
        if self.pointees.contains(&None) {
            return Err(Diagnostic::unsupported(end, "a buffer reference has no block"));
        }
        Ok(Checked { program: self.program, kernel: self.kernel, main, warnings: self.warnings })
    }

    pub(super) fn is_vulkan(&self) -> bool {
        self.language.is_vulkan
    }

    /// A number as the source spells it.
    pub(super) fn number(&mut self, number: Constant, text: &str, span: Span) -> Result<Expr> {
        if is_sized(number.ty().scalar) && !self.language.has_sized_types() {
            return Err(Diagnostic::error(span, format!("`{text}` is not a valid number")));
        }
        Ok(self.literal(number, span))
    }

    pub(super) fn ty(&self, expr: Expr) -> &Ty {
        &self[expr].ty
    }

    /// An error at an expression.
    fn fault<T>(&self, expr: Expr, message: impl Into<String>) -> Result<T> {
        Err(Diagnostic::error(self[expr].span, message))
    }

    /// Adds an expression that is known to be well typed, folded if it is constant.
    fn add(&mut self, mut kind: ExprKind, ty: impl Into<Ty>, span: Span) -> Expr {
        let ty = ty.into();
        let precision = self.infer_precision(&kind, &ty);
        if let Some(known) = self.fold(&kind, &ty) {
            kind = ExprKind::Constant(known);
        }
        let operands = kind.operands().iter().map(|&operand| self[operand].effect);
        let effect = operands.fold(self.own_effect(&kind), Ord::max);
        let is_nonuniform = kind
            .operands()
            .iter()
            .any(|&operand| self.nonuniform.contains(operand))
            || matches!(kind, ExprKind::Variable(it) if self.nonuniform_variables.contains(&it));
        let expr = self.program.exprs.push(ExprData { kind, ty, precision, effect, span });
        self.nonuniform.extend(is_nonuniform.then_some(expr));
        expr
    }

    fn own_effect(&self, kind: &ExprKind) -> Effect {
        match *kind {
            ExprKind::Variable(variable) => match self.program.variables[variable].memory {
                Some(memory) if !self.kernel[memory].is_constant() => Effect::Reads,
                _ => Effect::None,
            },
            // The index may be out of bounds where it isn't needed.
            ExprKind::Part([_, index]) if self[index].known().is_none() => Effect::Reads,
            ExprKind::Intrinsic(
                Intrinsic::Size
                | Intrinsic::Load
                | Intrinsic::Sample(_)
                | Intrinsic::Pair
                | Intrinsic::Device(DeviceOp::Matrix(_)),
                _,
            ) => Effect::Reads,
            ExprKind::Assign(_)
            | ExprKind::Update { .. }
            | ExprKind::Call(..)
            | ExprKind::Intrinsic(..) => Effect::Writes,
            _ => Effect::None,
        }
    }

    pub(super) fn literal(&mut self, constant: impl Into<Constant>, span: Span) -> Expr {
        let constant = constant.into();
        let (ty, kind) = (constant.ty().into(), ExprKind::Constant(Known::Value(constant)));
        self.program.exprs.push(ExprData { kind, ty, precision: None, effect: Effect::None, span })
    }

    /// Counts the values of a constant that is about to be visited. Its text may be far shorter.
    fn count_expansion(&mut self, expr: Expr) -> Result<()> {
        if let Some(Known::Aggregate(_)) = self[expr].known() {
            self.expanded_values += self.ty(expr).metrics().values;
        }
        limits::EXPANDED_VALUES.check(self.expanded_values, self[expr].span)
    }

    /// The value of an expression that must be constant. `what` names its role.
    fn require_known(&self, expr: Expr, what: &str) -> Result<Known> {
        match (self[expr].known(), self.driver_constant) {
            (Some(known), _) => Ok(known.clone()),
            _ if self.const_expr(expr).is_some() => Err(Diagnostic::unsupported(
                self[expr].span,
                format!("a specialization constant as {what} is not modelled"),
            )),
            (None, None) => self.fault(expr, format!("{what} must be a constant expression")),
            (None, Some(span)) => {
                let message = format!("{what} is not known without the driver");
                Err(Diagnostic::unsupported(self[expr].span, message)
                    .note(span, "the driver chooses this value"))
            }
        }
    }

    pub(super) fn require_integer(&self, expr: Expr, what: &str) -> Result<()> {
        match self.ty(expr) {
            Ty::Value(ty) if ty.is_scalar() && ty.scalar.is_int() => Ok(()),
            ty => self.fault(expr, format!("{what} must be an `int` or a `uint`, not `{ty}`")),
        }
    }

    fn known_integer(&self, expr: Expr, what: &str) -> Result<i64> {
        self.require_integer(expr, what)?;
        Ok(self.require_known(expr, what)?.as_value().map_or(0, |number| number.int(0)))
    }

    /// A constant length, size or position, which is `least` or more.
    pub(super) fn count(&self, expr: Expr, least: u32, what: &str) -> Result<u32> {
        match self.known_integer(expr, what)? {
            number if number < least.into() => {
                self.fault(expr, format!("{what} must be at least {least}, not {number}"))
            }
            number if number > i32::MAX.into() => self.fault(expr, format!("{what} is too large")),
            number => Ok(number as u32),
        }
    }

    /// A `case` label, in the selector's type.
    pub(super) fn case_value(&self, label: Expr, selector: Expr) -> Result<Constant> {
        let number = self.known_integer(label, "a `case` label")?;
        match (self.ty(label), self.ty(selector)) {
            (own, &Ty::Value(ty)) if *own == ty.into() || self.language.converts_implicitly() => {
                Ok(Constant::splat(ty, number))
            }
            (own, wanted) => {
                self.fault(label, format!("the label is `{own}`, but the selector is `{wanted}`"))
            }
        }
    }

    pub(super) fn condition(&self, expr: Expr) -> Result<Expr> {
        match self.ty(expr) {
            ty if *ty == Ty::BOOL => Ok(expr),
            ty => self.fault(expr, format!("a condition must be a `bool`, not `{ty}`")),
        }
    }
}

impl std::ops::Index<Expr> for Checker<'_> {
    type Output = ExprData;

    fn index(&self, expr: Expr) -> &ExprData {
        &self.program.exprs[expr]
    }
}
