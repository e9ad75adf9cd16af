//! The qualifiers in front of a declaration, in any order.

use kerneline_ir::{Diagnostic, Scope};

use super::Parser;
use crate::dialect::{COHERENCES, PACKINGS, PRECISIONS, QUALIFIERS, image_format, meaning};
use crate::front::glsl::check::{Layout, Name, Qualifiers, Storage};
use crate::front::glsl::token::Class;
use crate::front::glsl::{Result, stage};

impl Parser<'_> {
    pub(super) fn qualifiers(&mut self) -> Result<Qualifiers> {
        let mut all = Qualifiers::default();
        while self.qualifier(&mut all)? {
            all.any = true;
        }
        Ok(all)
    }

    fn qualifier(&mut self, all: &mut Qualifiers) -> Result<bool> {
        let (text, span) = (self.text(), self.peek().span);
        // Most of these words are plain names in some version.
        if self.checker.scopes.find(self.peek().symbol).is_some() {
            return Ok(false);
        }
        let twice =
            |kind| Err(Diagnostic::error(span, format!("`{text}` is a second {kind} qualifier")));
        match text {
            "layout" => return self.layout(&mut all.layout).map(|()| true),
            "const" => all.constant = true,
            "precise" => all.precise = true,
            _ if let Some(flag) = meaning(QUALIFIERS, text) => {
                *flag(&mut all.memory) = true;
                all.memory.scope.take_if(|scope| text == "coherent" && *scope == Scope::Invocation);
            }
            _ if let Some(scope) =
                meaning(COHERENCES, text).filter(|_| self.checker.is_vulkan()) =>
            {
                // Any other of these includes `nonprivate`.
                if !all.memory.coherent || scope != Scope::Invocation {
                    all.memory.scope = Some(scope);
                }
                all.memory.coherent = true;
            }
            "nonuniformEXT" if self.checker.is_vulkan() => all.nonuniform = true,
            // It concerns only the outputs of other stages.
            "invariant" => {}
            "attribute" | "varying" | "flat" | "smooth" | "noperspective" | "centroid"
                if self.ahead(1).class == Class::Word =>
            {
                return Err(stage::of_another(text, span));
            }
            "subroutine" => {
                return Err(Diagnostic::unsupported(span, "subroutines are not modelled"));
            }
            _ => match (meaning(PRECISIONS, text), storage(text)) {
                (Some(_), _) if all.precision.is_some() => return twice("precision"),
                (_, Some(_)) if all.storage.is_some() => return twice("storage"),
                (None, None) => return Ok(false),
                (precision, storage) => {
                    all.precision = all.precision.or(precision);
                    all.storage = all.storage.or(storage);
                }
            },
        }
        self.advance();
        Ok(true)
    }

    fn layout(&mut self, layout: &mut Layout) -> Result<()> {
        self.advance();
        self.expect("(")?;
        self.list(")", |this| {
            if this.peek().class != Class::Word {
                return Err(this.expected("a layout qualifier"));
            }
            let name = this.advance();
            let lower = name.text.to_ascii_lowercase();
            let number = match &*lower {
                "set" => &mut layout.set,
                "constant_id" => &mut layout.constant_id,
                "buffer_reference_align" => &mut layout.reference_align,
                "local_size_x_id" => &mut layout.local_size_id[0],
                "local_size_y_id" => &mut layout.local_size_id[1],
                "local_size_z_id" => &mut layout.local_size_id[2],
                "binding" => &mut layout.binding,
                "location" => &mut layout.location,
                "offset" => &mut layout.offset,
                "align" => &mut layout.align,
                "local_size_x" => &mut layout.local_size[0],
                "local_size_y" => &mut layout.local_size[1],
                "local_size_z" => &mut layout.local_size[2],
                _ => return layout_word(layout, Name { text: &lower, ..name }),
            };
            this.expect("=")?;
            let value = this.assignment()?;
            let least = u32::from(
                (lower.starts_with("local_size") && !lower.ends_with("_id"))
                    || lower.ends_with("align"),
            );
            *number = Some(this.checker.count(value, least, &format!("`{lower}`"))?);
            Ok(())
        })
    }
}

fn storage(word: &str) -> Option<Storage> {
    match word {
        "in" => Some(Storage::In),
        "out" => Some(Storage::Out),
        "inout" => Some(Storage::InOut),
        "uniform" => Some(Storage::Uniform),
        "buffer" => Some(Storage::Buffer),
        "shared" => Some(Storage::Shared),
        _ => None,
    }
}

fn layout_word(layout: &mut Layout, Name { text, span, .. }: Name) -> Result<()> {
    match text {
        _ if let Some(packing) = meaning(PACKINGS, text) => layout.packing = Some(packing),
        "row_major" => layout.row_major = Some(true),
        "column_major" => layout.row_major = Some(false),
        _ if let Some(format) = image_format(text) => layout.format = Some(format),
        "push_constant" => layout.push_constant = true,
        "buffer_reference" => layout.reference = true,
        _ => return Err(Diagnostic::error(span, format!("unknown layout qualifier `{text}`"))),
    }
    Ok(())
}
