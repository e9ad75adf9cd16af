//! The binary operators, which the preprocessor and the language share.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binary {
    LogicalOr,
    LogicalXor,
    LogicalAnd,
    Or,
    Xor,
    And,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Shl,
    Shr,
    Add,
    Sub,
    Mul,
    Div,
    Mod,
}

impl Binary {
    pub(super) fn parse(text: &str) -> Option<Self> {
        Some(match text {
            "||" => Self::LogicalOr,
            "^^" => Self::LogicalXor,
            "&&" => Self::LogicalAnd,
            "|" => Self::Or,
            "^" => Self::Xor,
            "&" => Self::And,
            "==" => Self::Eq,
            "!=" => Self::Ne,
            "<" => Self::Lt,
            "<=" => Self::Le,
            ">" => Self::Gt,
            ">=" => Self::Ge,
            "<<" => Self::Shl,
            ">>" => Self::Shr,
            "+" => Self::Add,
            "-" => Self::Sub,
            "*" => Self::Mul,
            "/" => Self::Div,
            "%" => Self::Mod,
            _ => return None,
        })
    }

    /// How tightly it binds, from 1. All associate to the left.
    pub(super) fn strength(self) -> u8 {
        match self {
            Self::LogicalOr => 1,
            Self::LogicalXor => 2,
            Self::LogicalAnd => 3,
            Self::Or => 4,
            Self::Xor => 5,
            Self::And => 6,
            Self::Eq | Self::Ne => 7,
            Self::Lt | Self::Le | Self::Gt | Self::Ge => 8,
            Self::Shl | Self::Shr => 9,
            Self::Add | Self::Sub => 10,
            Self::Mul | Self::Div | Self::Mod => 11,
        }
    }
}
