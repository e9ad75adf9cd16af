//! Directives, but for conditionals and `#include`.

use std::rc::Rc;

use kerneline_ir::{Diagnostic, Span};

use super::Preprocessor;
use super::expand::Macro;
use crate::Version;
use crate::front::glsl::token::{Class, Token};
use crate::front::glsl::{ONLY_COMPUTE, Result, lexer, limits};

const ES_VERSIONS: [u16; 3] = [300, 310, 320];
const DESKTOP_VERSIONS: [u16; 13] =
    [110, 120, 130, 140, 150, 330, 400, 410, 420, 430, 440, 450, 460];

impl Preprocessor<'_> {
    /// Obeys the line after a `#`.
    pub(super) fn directive(&mut self, line: &[Token]) -> Result<()> {
        let Some((&name, operands)) = line.split_first() else { return Ok(()) };
        let span = name.span.to(line[line.len() - 1].span);
        match &*self.names.shared(name.symbol) {
            "if" | "ifdef" | "ifndef" => self.open_conditional(name, operands),
            "elif" | "else" | "endif" => self.continue_conditional(name, operands),
            _ if self.current.is_skipping() => Ok(()),
            "define" => self.define(self.macro_name(name, operands)?, &operands[1..]),
            "undef" => {
                let symbol = self.macro_name(name, operands)?.symbol;
                self.macros[symbol] = None;
                Ok(())
            }
            "include" => self.include(span, operands),
            "extension" => self.extension(span, operands),
            "line" => self.line(span, operands),
            "pragma" => {
                if operands.first().is_some_and(|&word| self.text(word) == "once") {
                    self.include_no_more();
                }
                if let &[word] = operands
                    && self.text(word).starts_with("use_")
                    && self.language.pragmas.iter().all(|known| known != self.text(word))
                {
                    self.language.pragmas.push(self.text(word).to_owned());
                }
                Ok(())
            }
            "error" => Err(Diagnostic::error(span, format!("#{}", self.spell(line)))),
            "version" => Err(Diagnostic::error(span, "`#version` must come first, and only once")),
            other => Err(Diagnostic::error(name.span, format!("unknown directive `#{other}`"))),
        }
    }

    /// The text of some tokens, with single spaces.
    pub(super) fn spell(&self, tokens: &[Token]) -> String {
        let pieces = tokens
            .iter()
            .flat_map(|&token| [if token.spaced { " " } else { "" }, self.text(token)]);
        pieces.skip(1).collect()
    }

    /// The name that a directive's operands start with.
    pub(super) fn macro_name(&self, directive: Token, operands: &[Token]) -> Result<Token> {
        match operands.first() {
            Some(&name) if name.class == Class::Word => Ok(name),
            other => Err(Diagnostic::error(
                other.unwrap_or(&directive).span,
                format!("expected a macro's name after `{}`", self.text(directive)),
            )),
        }
    }

    pub(super) fn version(&mut self) -> Result<()> {
        let first = self.current.tokens.first().copied().unwrap_or(self.end);
        self.current.next = self.current.tokens.len().min(1);
        let line = self.rest_of_line();
        let span = line.last().map_or(first.span, |last| first.span.to(last.span));
        let words: Vec<_> = line.iter().map(|&token| self.text(token)).collect();
        let (["version", number, profile @ ..], true) = (&words[..], first.symbol == self.hash)
        else {
            return Err(Diagnostic::error(first.span, "the shader doesn't start with `#version`")
                .help(format!(
                    "{ONLY_COMPUTE}; they need `#version 310 es`, `#version 430` or later"
                )));
        };
        let number = number.parse().unwrap_or(0);
        let es = match profile {
            ["es"] if ES_VERSIONS.contains(&number) => true,
            [] if number == 100 => true,
            [] | ["core" | "compatibility"] if DESKTOP_VERSIONS.contains(&number) => false,
            _ => {
                let message = format!("unknown GLSL version `{}`", words[1..].join(" "));
                return Err(Diagnostic::error(span, message)
                    .help("compute shaders are in `310 es`, `320 es`, and `430` to `460`"));
            }
        };
        let is_compatible = profile == ["compatibility"];
        self.language.version = Version { number, es };
        self.define_number("__VERSION__", number);
        if es {
            self.define_number("GL_ES", 1);
        } else if number >= 150 {
            // Every implementation has the core profile, whichever the shader asks for (GLSL 4.60, 3.3).
            self.define_number("GL_core_profile", 1);
            if is_compatible {
                self.define_number("GL_compatibility_profile", 1);
            }
        }
        Ok(())
    }

    /// Defines the remaining built-in macros, and those of the command line.
    pub(super) fn predefine(&mut self) -> Result<()> {
        self.define_number("GL_FRAGMENT_PRECISION_HIGH", 1);
        if self.language.is_vulkan {
            self.define_number("VULKAN", 100);
        }
        for (name, meaning) in [("__LINE__", Macro::Line), ("__FILE__", Macro::File)] {
            self.macros[self.names.intern(name)] = Some(Rc::new(meaning));
        }
        for (name, value) in self.options.macros() {
            let text = format!("{name} {value}");
            let file = self.sources.add("<command line>", &*text);
            let tokens = lexer::tokenize(&text, file, &mut self.names)?;
            let option = self.make(Class::Word, "-D", Span { file, start: 0, end: 0 });
            self.define(self.macro_name(option, &tokens)?, &tokens[1..])?;
        }
        Ok(())
    }

    pub(super) fn define_number(&mut self, name: &str, number: u16) {
        let value = self.make(Class::Number, &number.to_string(), Span::NONE);
        self.macros[self.names.intern(name)] = Some(Rc::new(Macro::constant(value)));
    }

    /// An extension stays enabled to the end: the output has one list for the whole shader.
    fn extension(&mut self, span: Span, operands: &[Token]) -> Result<()> {
        let words: Vec<_> = operands.iter().map(|token| self.names.shared(token.symbol)).collect();
        match words.iter().map(|word| &**word).collect::<Vec<_>>()[..] {
            [_, ":", "disable"] | ["all", ":", "warn"] => Ok(()),
            [name, ":", behaviour @ ("require" | "enable" | "warn")]
                if name != "all" && operands[0].class == Class::Word =>
            {
                self.language.enable(name, behaviour == "require");
                if behaviour == "require" {
                    self.define_number(name, 1);
                }
                limits::EXTENSIONS.check(self.language.extensions.len(), span)
            }
            _ => Err(Diagnostic::error(
                span,
                "expected `#extension NAME : require`, or `enable`, `warn` or `disable`",
            )),
        }
    }

    /// Changes `__LINE__` and `__FILE__`. Diagnostics keep to the lines of the file as it is.
    fn line(&mut self, span: Span, operands: &[Token]) -> Result<()> {
        let mut operands = self.expand_list(operands, span)?;
        operands.pop_if(|last| last.class == Class::Quoted);
        let mut rest = &operands[..];
        let Version { number, es } = self.language.version;
        let names_this_line = !es && number < 330;
        let next_line = self.evaluate(&mut rest, span)?.wrapping_add(names_this_line.into());
        self.current.line_shift = next_line.wrapping_sub(self.physical_line(span.end) + 1);
        if !rest.is_empty() {
            self.current.number = self.evaluate(&mut rest, span)?;
        }
        Ok(())
    }
}
