//! The grammar of statements.

use super::Parser;
use crate::text::ast::{
    Call, Construct, Expr, ExprKind, LoopHead, Name, Range, Stmt, StmtKind, Variable,
};
use crate::text::lexer::Kind;
use crate::text::words::{self, meaning};
use crate::text::{Prefetch, Result, fail};
use crate::{Diagnostic, Span};

impl Parser<'_> {
    pub(super) fn block(&mut self) -> Result<Vec<Stmt>> {
        let open = self.token.span;
        self.expect("{")?;
        let mut body = Vec::new();
        while !self.eat("}")? {
            if self.token.kind == Kind::End {
                return Err(self.unexpected("`}`").note(open, "this `{` is never closed"));
            } else if self.at("prefetch") && self.peek()?.kind == Kind::Word {
                self.prefetch()?;
            } else if !self.eat(";")? {
                body.push(self.nested(Self::stmt)?);
            }
        }
        Ok(body)
    }

    fn stmt(&mut self) -> Result<Stmt> {
        let start = self.token.span;
        let kind = if self.at_construct() {
            StmtKind::Nested(Vec::new(), self.construct()?)
        } else if self.at_keyword() && !self.at("true") && !self.at("false") {
            self.keyword_stmt()?
        } else if let Some(space) = meaning(words::SPACES, self.token.text)
            && self.peek()?.kind == Kind::Word
        {
            self.advance()?;
            StmtKind::Memory(space, Box::new(self.declaration()?))
        } else {
            self.expr_stmt()?
        };
        let has_body = matches!(kind, StmtKind::Nested(..) | StmtKind::Forall(..));
        Ok(Stmt { kind, span: if has_body { start } else { self.since(start) } })
    }

    fn keyword_stmt(&mut self) -> Result<StmtKind> {
        let keyword = self.advance()?;
        let kind = match keyword.text {
            "let" => return self.binding(),
            "forall" => return self.forall(),
            "break" => return Ok(StmtKind::Break(self.label()?, self.list(";", Self::expr)?)),
            "yield" => return Ok(StmtKind::Yield(self.list(";", Self::expr)?)),
            "var" => StmtKind::Var(Box::new(self.variable()?)),
            "const" => StmtKind::Const(Box::new(self.variable()?)),
            "continue" => StmtKind::Continue(self.label()?),
            "return" => StmtKind::Return((!self.at(";")).then(|| self.expr()).transpose()?),
            "unreachable" => StmtKind::Unreachable,
            word => {
                return fail(
                    keyword.span,
                    format!("expected a statement, found the keyword `{word}`"),
                );
            }
        };
        self.expect(";").map(|()| kind)
    }

    /// What follows `let`.
    fn binding(&mut self) -> Result<StmtKind> {
        if self.at("mut") {
            return Err(self
                .unexpected("a name")
                .help("`var` declares a variable that can change"));
        }
        let mut names = self.list("=", Self::typed_name)?;
        if self.at_construct() {
            return Ok(StmtKind::Nested(names, self.construct()?));
        }
        let (Some(variable), true) = (names.pop(), names.is_empty()) else {
            return fail(self.previous, "a `let` of a value has one name");
        };
        let value = Some(self.expr()?);
        self.expect(";").map(|()| StmtKind::Let(Box::new(Variable { value, ..variable })))
    }

    fn expr_stmt(&mut self) -> Result<StmtKind> {
        let mut target = self.expr()?;
        let op = self.token.text.strip_suffix('=').and_then(|sign| meaning(words::OPERATORS, sign));
        let kind = if op.is_some() || self.at("=") {
            self.advance()?;
            StmtKind::Assign { target, op: op.map(|infix| infix.op), value: self.expr()? }
        } else {
            if let ExprKind::Name(name) = &target.kind
                && meaning(words::BARRIERS, &name.text).is_some()
            {
                let call = Call { name: name.clone(), ty: None, args: Vec::new() };
                target = Expr { kind: ExprKind::Call(Box::new(call)), ..target };
            }
            StmtKind::Expr(target)
        };
        self.expect(";").map(|()| kind)
    }

    fn at_construct(&self) -> bool {
        self.token.kind == Kind::Label
            || matches!(self.token.text, "if" | "unless" | "for" | "while" | "loop" | "{")
    }

    fn label(&mut self) -> Result<Option<Name>> {
        (self.token.kind == Kind::Label).then(|| self.take_name()).transpose()
    }

    fn construct(&mut self) -> Result<Box<Construct>> {
        if self.eat("if")? {
            return self.branches();
        } else if self.eat("unless")? {
            let (condition, otherwise) = (self.expr()?, self.block()?);
            return Ok(Box::new(Construct::If { condition, then: Vec::new(), otherwise }));
        }
        let label = self.label()?;
        if label.is_some() {
            self.expect(":")?;
        }
        let head = if self.eat("for")? {
            LoopHead::For { range: self.range()?.into(), step: self.after("step", Self::expr)? }
        } else if self.eat("while")? {
            LoopHead::While(self.expr()?)
        } else if self.eat("loop")? {
            let params = self.after("(", |parser| parser.list(")", Self::variable))?;
            LoopHead::Plain(params.unwrap_or_default())
        } else {
            return Ok(Box::new(Construct::Block { label, body: self.block()? }));
        };
        Ok(Box::new(Construct::Loop { label, head, body: self.block()? }))
    }

    /// What follows `if`.
    fn branches(&mut self) -> Result<Box<Construct>> {
        let (condition, then) = (self.expr()?, self.block()?);
        let otherwise = self.after("else", |parser| {
            if parser.at("if") { Ok(vec![parser.nested(Self::stmt)?]) } else { parser.block() }
        })?;
        Ok(Box::new(Construct::If { condition, then, otherwise: otherwise.unwrap_or_default() }))
    }

    fn range(&mut self) -> Result<Range> {
        let name = self.name()?;
        self.expect("in")?;
        let start = self.expr()?;
        self.expect("..")?;
        Ok(Range { name, start, end: self.expr()?, step: None })
    }

    fn forall(&mut self) -> Result<StmtKind> {
        let mut ranges = Vec::new();
        while !self.at("{") && (ranges.is_empty() || self.eat(",")?) {
            let range = self.range()?;
            ranges.push(Range { step: self.after("step", Self::expr)?.map(Box::new), ..range });
        }
        (self.foralls, self.in_forall) = (self.foralls + 1, true);
        let body = self.block()?;
        self.in_forall = false;
        Ok(StmtKind::Forall(ranges, body))
    }

    fn prefetch(&mut self) -> Result {
        let start = self.advance()?.span;
        let array = self.name()?.to_string();
        let over = self.after("over", Self::name)?.map(|name| name.to_string());
        let tile = self.after("tile", |parser| match parser.token.text.parse() {
            Ok(tile @ 1..) => parser.advance().map(|_| tile),
            _ => parser.expected("a positive whole number"),
        })?;
        let (dispatch, span): (_, Span) =
            (self.in_forall.then(|| self.foralls - 1), self.since(start));
        let misplaced =
            || Diagnostic::error(span, "`prefetch` belongs in a kernel, not in a function");
        let prefetch = Prefetch { array, over, tile, dispatch, span };
        self.prefetches.as_mut().ok_or_else(misplaced)?.push(prefetch);
        self.expect(";")
    }
}
