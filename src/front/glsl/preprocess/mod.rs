//! The preprocessor: turns a file and what it includes into one list of tokens.

mod condition;
mod directive;
mod expand;
mod include;

use std::path::PathBuf;
use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use kerneline_ir::{Diagnostic, Sources, Span};

use super::extensions::Language;
use super::token::{Class, Names, Symbol, Token};
use super::{Result, lexer, limits};
use crate::{Options, Version};
use condition::Conditional;
use expand::Macro;
use include::Included;
pub(super) use include::Inclusion;

/// A file that is being read.
struct OpenFile {
    tokens: Rc<Vec<Token>>,
    next: usize,
    /// The index in the sources.
    file: u32,
    /// What `#line` has added to line numbers.
    line_shift: i64,
    /// The value of `__FILE__`.
    number: i64,
    conditionals: Vec<Conditional>,
}

impl OpenFile {
    fn new(file: u32, tokens: Rc<Vec<Token>>) -> Self {
        Self { tokens, next: 0, file, line_shift: 0, number: 0, conditionals: Vec::new() }
    }

    fn is_skipping(&self) -> bool {
        self.conditionals.last().is_some_and(|conditional| !conditional.is_live())
    }
}

pub(super) struct Preprocessor<'a> {
    pub names: Names,
    pub language: Language,
    /// The macros that were tested and taken as undefined, though a driver may define them.
    pub guesses: Vec<Token>,
    /// Each `#include` that was obeyed, in order.
    pub inclusions: Vec<Inclusion>,
    sources: &'a mut Sources,
    options: &'a Options,
    current: OpenFile,
    /// The files that wait for an `#include` to end, outermost first.
    suspended: Vec<OpenFile>,
    included: Vec<Included>,
    macros: SecondaryMap<Symbol, Option<Rc<Macro>>>,
    /// The macros whose expansion is being read.
    expanding: SecondaryMap<Symbol, bool>,
    /// Tokens to read before the file's, the next one last.
    pending: Vec<Token>,
    /// Whether `defined` is an operator, as it is after `#if`.
    in_condition: bool,
    depth: usize,
    /// The tokens that have been read or made.
    spent: usize,
    end: Token,
    hash: Symbol,
}

impl<'a> Preprocessor<'a> {
    /// Opens a file, and reads its `#version` line.
    pub(super) fn new(sources: &'a mut Sources, file: u32, options: &'a Options) -> Result<Self> {
        let mut names = Names::default();
        let text = &sources.files()[file as usize].text;
        limits::SOURCE_BYTES.check(text.len(), Span { file, start: 0, end: 0 })?;
        let tokens = lexer::tokenize(text, file, &mut names)?;
        let last = tokens.last().map_or(0, |token| token.span.end);
        let mut this = Self {
            end: Token::new(Class::End, names.intern(""), Span { file, start: last, end: last }),
            hash: names.intern("#"),
            names,
            language: Language {
                version: Version { number: 110, es: false },
                extensions: Vec::new(),
                is_vulkan: options.vulkan.is_some(),
                pragmas: Vec::new(),
            },
            guesses: Vec::new(),
            inclusions: Vec::new(),
            sources,
            options,
            spent: tokens.len(),
            current: OpenFile::new(file, Rc::new(tokens)),
            suspended: Vec::new(),
            included: Vec::new(),
            macros: SecondaryMap::new(),
            expanding: SecondaryMap::new(),
            pending: Vec::new(),
            in_condition: false,
            depth: 0,
        };
        this.version()?;
        this.predefine()?;
        Ok(this)
    }

    /// All tokens, with an [`Class::End`] last.
    pub(super) fn run(&mut self) -> Result<Vec<Token>> {
        let mut tokens = Vec::with_capacity(self.current.tokens.len());
        self.expand_into(&mut tokens)?;
        tokens.push(self.end);
        Ok(tokens)
    }

    pub(super) fn into_language(self) -> Language {
        self.language
    }

    /// Where the main file goes on. Before [`Self::run`], that is behind its `#version` line.
    pub(super) fn offset_of_next_token(&self) -> usize {
        self.current.tokens.get(self.current.next).unwrap_or(&self.end).span.start as usize
    }

    /// The files that were included, each once.
    pub(super) fn included_paths(&self) -> Vec<PathBuf> {
        self.included.iter().map(|included| included.path.clone()).collect()
    }

    /// The main file, and those that have joined it.
    pub(super) fn sources(&self) -> &Sources {
        self.sources
    }

    /// Whether the options define a macro.
    pub(super) fn is_given(&self, name: &str) -> bool {
        self.options.macros().any(|(given, _)| given == name)
    }

    fn text(&self, token: Token) -> &str {
        &self.names[token.symbol]
    }

    fn make(&mut self, class: Class, spelling: &str, span: Span) -> Token {
        Token::new(class, self.names.intern(spelling), span)
    }

    fn spend(&mut self, tokens: usize, span: Span) -> Result<()> {
        self.spent += tokens;
        limits::TOKENS.check(self.spent, span)
    }

    fn nested<T>(&mut self, span: Span, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        limits::NESTING.check(self.depth, span)?;
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    /// The next token of the files that is in no directive and in no skipped group.
    fn next_in_files(&mut self) -> Result<Token> {
        loop {
            let Some(&token) = self.current.tokens.get(self.current.next) else {
                if let Some(open) = self.current.conditionals.last() {
                    return Err(Diagnostic::error(open.span, "this conditional has no `#endif`"));
                }
                match self.suspended.pop() {
                    Some(outer) => self.current = outer,
                    None => return Ok(self.end),
                }
                continue;
            };
            self.current.next += 1;
            if token.starts_line && token.symbol == self.hash {
                let line = self.rest_of_line();
                self.directive(&line)?;
            } else if !self.current.is_skipping() {
                return Ok(token);
            }
        }
    }

    fn rest_of_line(&mut self) -> Vec<Token> {
        let rest = &self.current.tokens[self.current.next..];
        let line: Vec<_> = rest.iter().copied().take_while(|token| !token.starts_line).collect();
        self.current.next += line.len();
        line
    }

    /// The line on which an offset of the current file lies, whatever `#line` says.
    fn physical_line(&self, offset: u32) -> i64 {
        let starts = self.sources.files()[self.current.file as usize].line_starts();
        starts.partition_point(|&start| start <= offset) as i64
    }
}
