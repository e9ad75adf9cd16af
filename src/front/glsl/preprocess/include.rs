//! `#include`: finding, reading and entering files.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use kerneline_ir::{Diagnostic, Span};

use super::{OpenFile, Preprocessor};
use crate::front::glsl::token::{Class, Token};
use crate::front::glsl::{Result, lexer, limits};
use crate::front::search;

/// A file that has been included.
pub(super) struct Included {
    /// As it was found.
    pub path: PathBuf,
    /// What tells that two paths name one file.
    canonical: PathBuf,
    file: u32,
    tokens: Rc<Vec<Token>>,
    /// Whether it said `#pragma once`.
    once: bool,
}

/// An `#include` that was obeyed.
pub(in crate::front::glsl) struct Inclusion {
    /// From the word `include` to the last operand.
    pub directive: Span,
    /// 0 in the main file.
    pub depth: usize,
    /// The file that it entered, unless `#pragma once` kept it out.
    pub file: Option<u32>,
}

impl Preprocessor<'_> {
    pub(super) fn include(&mut self, span: Span, operands: &[Token]) -> Result<()> {
        limits::INCLUDES.check(self.inclusions.len() + 1, span)?;
        limits::INCLUDE_DEPTH.check(self.suspended.len() + 1, span)?;
        let operand = match operands {
            [first, ..] if first.class == Class::Word => self.expand_list(operands, span)?,
            _ => operands.to_vec(),
        };
        let path = self.locate(&self.spell(&operand), span)?;
        let index = self.load(path, span)?;
        let Included { file, ref tokens, once, .. } = self.included[index];
        let depth = self.suspended.len();
        self.inclusions.push(Inclusion { directive: span, depth, file: (!once).then_some(file) });
        if !once {
            let inner = OpenFile::new(file, tokens.clone());
            self.spend(inner.tokens.len(), span)?;
            self.suspended.push(std::mem::replace(&mut self.current, inner));
        }
        Ok(())
    }

    /// Obeys `#pragma once`.
    pub(super) fn include_no_more(&mut self) {
        let file = self.current.file;
        if let Some(included) = self.included.iter_mut().find(|included| included.file == file) {
            included.once = true;
        }
    }

    /// A name in quotes is looked for beside the including file first.
    fn locate(&self, operand: &str, span: Span) -> Result<PathBuf> {
        let between = |open, close| operand.strip_prefix(open)?.strip_suffix(close);
        let quoted = between('"', '"');
        let name = quoted.or_else(|| between('<', '>')).ok_or_else(|| {
            Diagnostic::error(span, "expected `#include \"FILE\"` or `#include <FILE>`")
        })?;
        let including = Path::new(&self.sources.files()[self.current.file as usize].name);
        let beside = including.parent().filter(|_| quoted.is_some());
        search::find("included", name, beside, self.options, span)
    }

    /// The position of a file among those included. Each is read once.
    fn load(&mut self, path: PathBuf, span: Span) -> Result<usize> {
        let canonical = search::canonical(&path, self.options, span)?;
        if let Some(index) = self.included.iter().position(|known| known.canonical == canonical) {
            return Ok(index);
        }
        let file = search::load(&path, self.sources, self.options, span)?;
        let text = &self.sources.files()[file as usize].text;
        let tokens = Rc::new(lexer::tokenize(text, file, &mut self.names)?);
        self.included.push(Included { path, canonical, file, tokens, once: false });
        Ok(self.included.len() - 1)
    }
}
