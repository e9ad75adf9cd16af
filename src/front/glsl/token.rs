//! Tokens, and the table that gives each spelling a number.

use std::ops::Index;
use std::rc::Rc;

use cranelift_entity::{PrimaryMap, entity_impl};
use kerneline_ir::Span;
use rustc_hash::FxHashMap;

/// A spelling, as its number in [`Names`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Symbol(u32);
entity_impl!(Symbol, "symbol");

/// Every spelling that a shader uses.
#[derive(Default)]
pub(super) struct Names {
    spellings: PrimaryMap<Symbol, Rc<str>>,
    symbols: FxHashMap<Rc<str>, Symbol>,
    /// The same for single characters, which most tokens are, by their place in the ASCII table.
    characters: [[Option<Symbol>; 16]; 8],
}

impl Names {
    #[inline]
    pub(super) fn intern(&mut self, spelling: &str) -> Symbol {
        let &[byte] = spelling.as_bytes() else { return self.by_hash(spelling) };
        let (row, column) = (usize::from(byte / 16), usize::from(byte % 16));
        let symbol = self.characters[row][column].unwrap_or_else(|| self.by_hash(spelling));
        *self.characters[row][column].insert(symbol)
    }

    fn by_hash(&mut self, spelling: &str) -> Symbol {
        if let Some(&symbol) = self.symbols.get(spelling) {
            return symbol;
        }
        let spelling: Rc<str> = spelling.into();
        let symbol = self.spellings.push(spelling.clone());
        self.symbols.insert(spelling, symbol);
        symbol
    }

    /// A spelling that doesn't borrow the table.
    pub(super) fn shared(&self, symbol: Symbol) -> Rc<str> {
        self.spellings[symbol].clone()
    }

    /// Every spelling so far.
    pub(super) fn all(&self) -> impl Iterator<Item = (Symbol, &str)> {
        self.spellings.iter().map(|(symbol, spelling)| (symbol, &**spelling))
    }
}

impl Index<Symbol> for Names {
    type Output = str;

    fn index(&self, symbol: Symbol) -> &str {
        &self.spellings[symbol]
    }
}

/// The lexical class of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// A name or a keyword.
    Word,
    /// Whatever starts like a number. It is checked where it is used.
    Number,
    /// An operator or a bracket.
    Punctuation,
    /// Text in double quotes, with the quotes.
    Quoted,
    /// A character that GLSL doesn't have, which is harmless in a skipped group.
    Stray,
    /// The end of the input, or of a list that is being expanded.
    End,
    /// The end of the expansion of the macro of this name. It never leaves the preprocessor.
    MacroEnd,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub class: Class,
    pub symbol: Symbol,
    /// For a token from a macro's body, the use of the macro.
    pub span: Span,
    /// Whether it is the first on its line.
    pub starts_line: bool,
    /// Whether white space or a comment comes before it.
    pub spaced: bool,
    /// Whether it named a macro during that macro's own expansion, and so is never replaced.
    pub inert: bool,
}

impl Token {
    pub(super) fn new(class: Class, symbol: Symbol, span: Span) -> Self {
        Self { class, symbol, span, starts_line: false, spaced: false, inert: false }
    }

    /// How a message refers to it.
    pub(super) fn describe(self, names: &Names) -> String {
        match self.class {
            Class::End => "the end of the input".to_owned(),
            _ => format!("`{}`", names[self.symbol].escape_debug()),
        }
    }
}
