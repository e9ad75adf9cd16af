//! GLSL's binary operators, and how tightly each binds.

/// How tightly an expression holds together, from the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    Choice,
    Logic,
    Bits,
    Comparison,
    Shift,
    Sum,
    Product,
    Prefix,
    Atom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operator {
    pub symbol: &'static str,
    pub binding: Binding,
}

impl Operator {
    pub const ADD: Self = Self::new("+", Binding::Sum);
    pub const SUB: Self = Self::new("-", Binding::Sum);
    pub const MUL: Self = Self::new("*", Binding::Product);
    pub const DIV: Self = Self::new("/", Binding::Product);
    pub const MOD: Self = Self::new("%", Binding::Product);
    pub const SHL: Self = Self::new("<<", Binding::Shift);
    pub const SHR: Self = Self::new(">>", Binding::Shift);
    pub const BIT_AND: Self = Self::new("&", Binding::Bits);
    pub const BIT_OR: Self = Self::new("|", Binding::Bits);
    pub const BIT_XOR: Self = Self::new("^", Binding::Bits);
    pub const AND: Self = Self::new("&&", Binding::Logic);
    pub const OR: Self = Self::new("||", Binding::Logic);
    pub const EQ: Self = Self::new("==", Binding::Comparison);
    pub const NE: Self = Self::new("!=", Binding::Comparison);
    pub const LT: Self = Self::new("<", Binding::Comparison);
    pub const LE: Self = Self::new("<=", Binding::Comparison);
    pub const GT: Self = Self::new(">", Binding::Comparison);
    pub const GE: Self = Self::new(">=", Binding::Comparison);

    const fn new(symbol: &'static str, binding: Binding) -> Self {
        Self { symbol, binding }
    }

    /// The comparison that holds exactly when this one doesn't. A NaN fails every ordering.
    pub fn opposite(self, of_floats: bool) -> Option<Self> {
        let pairs = [(Self::EQ, Self::NE), (Self::LT, Self::GE), (Self::GT, Self::LE)];
        let pairs = if of_floats { &[][..] } else { &pairs };
        pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]).find(|pair| pair.0 == self).map(|p| p.1)
    }

    /// The comparison that says the same of the operands in the other order.
    pub fn mirror(self) -> Option<Self> {
        let comparisons = [Self::LT, Self::LE, Self::GE, Self::GT];
        let at = comparisons.iter().position(|&known| known == self)?;
        Some(comparisons[comparisons.len() - 1 - at])
    }

    /// Whether `x = x op y` can be written `x op= y`.
    pub fn has_assignment(self) -> bool {
        !matches!(self.binding, Binding::Logic | Binding::Comparison)
    }

    /// Whether scalars and vectors can change places around it.
    pub fn commutes(self) -> bool {
        self == Self::ADD || self == Self::MUL || self.binding == Binding::Bits
    }

    /// The loosest operand that reads clearly without parentheses. This asks for more than the
    /// grammar does, since few readers know how `&`, `<<` and `+` rank.
    pub fn clear_operand(self) -> Binding {
        match self.binding {
            Binding::Choice | Binding::Logic => Binding::Comparison,
            Binding::Comparison => Binding::Sum,
            Binding::Sum => Binding::Product,
            _ => Binding::Prefix,
        }
    }

    /// Whether an operand with the operator `inner` reads clearly as part of a chain.
    pub fn continues(self, inner: Self) -> bool {
        match self.binding {
            Binding::Sum | Binding::Product => self.binding == inner.binding,
            Binding::Bits | Binding::Logic => self == inner,
            _ => false,
        }
    }
}
