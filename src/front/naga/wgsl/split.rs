//! Splits long functions into chains of tail calls, which lowering inlines again.
//!
//! For each expression of a function, naga 31 walks over all those before it (`Typifier::grow`).
//! So a long body is cut where the rest of the function can become a tail call, and
//! the names that are still in use go on as arguments. A `var` goes as a pointer, and a `const` is
//! declared again:
//!
//! ```text
//! fn f() { var a = 1; let b = g(); ...  f_part1(&a, b); }
//! fn f_part1(a: ptr<function, i32>, b: f32) { (*a) += 1; ... }
//! ```
//!
//! The parameters' types come from a probe: a function with only the declarations of the part before.

use naga::common::wgsl::TypeContext;
use rustc_hash::{FxHashMap, FxHashSet};

use super::declarations::Declaration;
use super::nesting::Token;
use super::patch::Edit;
use super::scopes::{Named, resolve};

/// The tokens of a part. Shorter functions than two parts stay whole.
pub(super) const PART: usize = 4096;
/// WGSL guarantees no more parameters, and passing more would cost what splitting saves.
const MAX_NAMES: usize = 255;

/// The edits for all long functions. `None` if a probe fails, as it does for a mistake in the text.
pub(super) fn edits(text: &str, tokens: &[Token]) -> Option<Vec<Edit>> {
    let all = Declaration::all(tokens);
    let mut context = String::new();
    let mut context_tokens = 0;
    for declaration in &all {
        let body = declaration.body();
        let kept = &declaration.0[..body.map_or(declaration.0.len(), |open| open + 1)];
        context += spelled(text, kept);
        context += if body.is_some() { "}\n" } else { "\n" };
        context_tokens += kept.len();
    }
    // Each probe has the module's other declarations in it, which must not cost more than a part.
    let part = PART.max(context_tokens);
    let mut edits = Vec::new();
    for function in all.iter().filter(|it| it.body().is_some() && it.0.len() > 2 * part) {
        Function::new(text, *function)?.split(&context, part, &mut edits)?;
    }
    Some(edits)
}

fn spelled<'t>(text: &'t str, tokens: &[Token]) -> &'t str {
    let ends = tokens.first().zip(tokens.last());
    ends.map_or("", |(first, last)| &text[first.0..last.0 + last.1.len()])
}

/// The statements of a body. If the last is a block, or an `if` without `else`, the function ends where
/// that does. So its head, up to the brace, counts as one statement, and those inside it follow.
fn flatten<'t>(body: &'t [Token<'t>]) -> Vec<Declaration<'t>> {
    let mut statements = Declaration::all(body);
    while let Some(&Declaration(last @ [(_, "if" | "{"), .., (_, "}")])) = statements.last()
        && let Some(open) = last.iter().position(|token| token.1 == "{")
        && let Some(inside) = last.get(open + 1..last.len() - 1)
        && inside.iter().try_fold(0_usize, depth_after).is_some()
    {
        statements.pop();
        statements.push(Declaration(&last[..=open]));
        statements.extend(Declaration::all(inside));
    }
    statements
}

/// `None` where a brace closes that the tokens have not opened.
fn depth_after(depth: usize, token: &Token) -> Option<usize> {
    (depth + usize::from(token.1 == "{")).checked_sub(usize::from(token.1 == "}"))
}

/// A parameter, or a declaration among those statements.
#[derive(Clone, Copy)]
struct Local<'t> {
    name: Token<'t>,
    /// `let` for a parameter.
    keyword: &'t str,
    statement: &'t str,
}

struct Function<'t> {
    text: &'t str,
    name: &'t str,
    /// From the parameters' bracket to the body.
    head: &'t [Token<'t>],
    /// Each statement, with what its tokens name.
    statements: Vec<(Declaration<'t>, Vec<Named>)>,
    /// The offset up to which each name is needed, by the offset of its declaration.
    last_use: FxHashMap<usize, usize>,
}

impl<'t> Function<'t> {
    fn new(text: &'t str, function: Declaration<'t>) -> Option<Self> {
        let (tokens, open, (name, rest)) = (function.0, function.body()?, function.name()?);
        let (names, _) = resolve(tokens, None);
        let mut last_use = FxHashMap::default();
        for (token, named) in tokens.iter().zip(&names) {
            last_use.extend(named.declaration().map(|declared| (declared, token.0)));
        }
        let mut names = names.into_iter().skip(open + 1);
        let statements = flatten(tokens.get(open + 1..tokens.len() - 1)?);
        let statements = Vec::from_iter(
            statements.into_iter().map(|it| (it, Vec::from_iter(names.by_ref().take(it.0.len())))),
        );
        // Wherever a constant is declared again, those that it is made of are needed too.
        for (statement, names) in statements.iter().rev().filter(|it| it.0.0[0].1 == "const") {
            let until = last_use.get(&statement.name()?.0.0).copied().unwrap_or(0);
            for declared in names.iter().filter_map(|named| named.declaration()) {
                last_use.entry(declared).and_modify(|last| *last = until.max(*last));
            }
        }
        let head = tokens.get(tokens.len() - rest.len()..open)?;
        Some(Self { text, name: name.1, head, statements, last_use })
    }

    fn split(&self, context: &str, part: usize, edits: &mut Vec<Edit>) -> Option<()> {
        let arrow = self.head.iter().position(|token| token.1 == "-");
        let result = arrow.map_or("", |arrow| spelled(self.text, &self.head[arrow..]));
        let parameters = self.head.windows(2).filter(|pair| pair[1].1 == ":");
        let mut live = Vec::from_iter(parameters.map(|it| Local {
            name: it[0],
            keyword: "let",
            statement: "",
        }));
        let mut probe = format!("{} {{", spelled(self.text, self.head));
        // The variables before this offset are reached through pointers.
        let mut cut = 0;
        let mut variables = FxHashSet::default();
        let (mut length, mut number, mut depth) = (0, 0, 0);
        for (statement, names) in &self.statements {
            let start = statement.start();
            if length >= part {
                length = 0;
                live.retain(|local| self.last_use.get(&local.name.0) >= Some(&start));
                if live.len() <= MAX_NAMES {
                    number += 1;
                    let name = format!("{}_part{number}", self.name);
                    let (arguments, parameters) = hand_over(&live, cut, &name, context, &probe)?;
                    let constants = live.iter().filter(|local| local.keyword == "const");
                    let constants = String::from_iter(constants.map(|local| local.statement));
                    probe = format!("({parameters}) {result} {{ {constants}");
                    let call = if arrow.is_some() { "return" } else { "" };
                    let (close, open) = ("}".repeat(depth + 1), "{".repeat(depth));
                    let seam =
                        format!("{call} {name}({arguments}); {close} fn {name}{probe}{open}");
                    edits.push((start..start, seam));
                    cut = start;
                }
            }
            length += statement.0.len();
            depth += usize::from(statement.0.last()?.1 == "{");
            let uses = statement.0.iter().zip(names).filter(|(_, named)| {
                named.declaration().is_some_and(|at| at < cut && variables.contains(&at))
            });
            let first = edits.len();
            edits.extend(uses.map(|(&(at, name), _)| (at..at + name.len(), format!("(*{name})"))));
            if let keyword @ ("let" | "var" | "const") = statement.0[0].1 {
                let (name, mut done) = (statement.name()?.0, start);
                for (range, replacement) in &edits[first..] {
                    probe.extend([&self.text[done..range.start], replacement]);
                    done = range.end;
                }
                probe += &self.text[done..=statement.last()];
                live.push(Local { name, keyword, statement: spelled(self.text, statement.0) });
                variables.extend((keyword == "var").then_some(name.0));
            }
        }
        Some(())
    }
}

/// The arguments and the parameters of the next part. `probe` is that of the one that starts at `cut`.
fn hand_over(
    live: &[Local],
    cut: usize,
    name: &str,
    context: &str,
    probe: &str,
) -> Option<(String, String)> {
    let passed = Vec::from_iter(live.iter().filter(|local| local.keyword != "const"));
    let argument = |local: &&Local| match local.name {
        (at, name) if local.keyword == "var" && at >= cut => format!("&{name}"),
        (_, name) => name.to_owned(),
    };
    let arguments = Vec::from_iter(passed.iter().map(argument));
    // naga states the type of a `var`, and only its validator minds a pointer there.
    let copies = arguments.iter().enumerate().map(|(at, it)| format!("var {name}_{at} = {it};"));
    let text = format!("{context} fn {name}{probe} {} }}", String::from_iter(copies));
    let module = naga::front::wgsl::parse_str(&text).ok()?;
    let (_, function) = module.functions.iter().find(|(_, it)| it.name.as_deref() == Some(name))?;
    let copies =
        function.local_variables.iter().skip(function.local_variables.len() - passed.len());
    let parameters = passed.iter().zip(copies).map(|(local, (_, copy))| {
        format!("{}: {}", local.name.1, module.to_ctx().type_to_string(copy.ty))
    });
    Some((arguments.join(", "), Vec::from_iter(parameters).join(", ")))
}
