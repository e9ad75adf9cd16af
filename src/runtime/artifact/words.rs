//! The 32-bit words in which a launch supplies its uniforms, and the formulas that read them.

use std::ops::Range;

use kerneline_ir::{Command, Constant, Count, Op, Scalar, Type};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A value among the words.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::runtime) struct Field {
    #[serde(with = "TypeFields")]
    pub ty: Type,
    pub word: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Type")]
struct TypeFields {
    #[serde(with = "ScalarNames")]
    scalar: Scalar,
    rows: u8,
    columns: u8,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Scalar")]
pub(super) enum ScalarNames {
    Bool,
    I32,
    U32,
    F32,
    F64,
    F16,
    I8,
    U8,
    I16,
    U16,
    I64,
    U64,
    #[serde(skip)]
    Pointer(u8),
    #[serde(skip)]
    Matrix(u8),
}

impl Field {
    /// The type of its uniform in GL, where a small number has 32 bits.
    #[inline]
    pub(in crate::runtime) fn held(self) -> Type {
        if self.ty.scalar.is_small() { self.ty.with_scalar(self.ty.scalar.word()) } else { self.ty }
    }

    /// The words of one lane.
    #[inline]
    pub(in crate::runtime) fn width(self) -> usize {
        self.ty.scalar.bytes().div_ceil(4) as usize
    }

    #[inline]
    pub(in crate::runtime) fn words(self) -> Range<usize> {
        self.word..self.word + self.ty.lanes() * self.width()
    }

    pub(in crate::runtime) fn get(self, words: &[u32]) -> Constant {
        let join = |lane: &[u32]| lane.iter().rfold(0, |bits, &word| bits << 32 | u64::from(word));
        let lanes = words[self.words()].chunks(self.width()).map(join);
        convert(Constant::from_bits(self.held(), lanes), self.ty)
    }

    /// Stores a value, converted to the field's scalar type.
    pub(in crate::runtime) fn set(self, words: &mut [u32], value: &Constant) {
        let converted = match value.ty().scalar == self.ty.scalar {
            true => Constant::from_bits(self.ty, value.bits().iter().copied()),
            false => Constant::from_floats(self.ty, value.floats()),
        };
        let converted = convert(converted, self.held());
        let halves = converted
            .bits()
            .iter()
            .flat_map(|&bits| [bits as u32, (bits >> 32) as u32].into_iter().take(self.width()));
        words[self.words()].iter_mut().zip(halves).for_each(|(word, half)| *word = half);
    }
}

/// Between a small type and the one that holds it.
fn convert(value: Constant, to: Type) -> Constant {
    if value.ty() == to { value } else { Constant::from_floats(to, value.floats()) }
}

/// A count that knows each uniform by the position of its word.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub(in crate::runtime) struct Formula(pub Count<usize>);

impl Formula {
    #[inline]
    pub(in crate::runtime) fn evaluate(&self, words: &[u32]) -> i32 {
        self.0.evaluate(&|word| words[word] as i32)
    }
}

/// A command that knows each variable by the position of its word.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::runtime) struct Instruction(#[serde(with = "CommandFields")] pub Command);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Command")]
enum CommandFields {
    Dispatch(usize),
    Set(usize, #[serde(with = "as_formula")] Count<usize>),
    Read(usize, u32),
    JumpUnless(#[serde(with = "as_formula")] Count<usize>, usize),
}

/// Stores a bare count as a [`Formula`].
mod as_formula {
    use serde::{Deserializer, Serializer};

    use super::{Count, Deserialize, Formula, Serialize};

    pub fn serialize<S: Serializer>(count: &Count<usize>, to: S) -> Result<S::Ok, S::Error> {
        Formula(count.clone()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Count<usize>, D::Error> {
        Formula::deserialize(from).map(|formula| formula.0)
    }
}

impl From<Formula> for Value {
    fn from(formula: Formula) -> Self {
        match formula.0 {
            Count::Fixed(number) => json!({ "Fixed": number }),
            Count::Uniform(word) => json!({ "Word": word }),
            // An entry's key includes the build, so the operation's number means the same to its reader.
            Count::Binary(op, operands) => {
                let number = Op::PLAIN.iter().position(|&plain| plain == op);
                json!({ "Binary": [number, (*operands).map(Formula)] })
            }
        }
    }
}

impl TryFrom<Value> for Formula {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        fn count(value: &Value) -> Option<Count<usize>> {
            let Some(binary) = value.get("Binary") else {
                let fixed = value["Fixed"].as_i64().map(|number| Count::Fixed(number as i32));
                return fixed.or(value["Word"].as_u64().map(|word| Count::Uniform(word as usize)));
            };
            let op = *Op::PLAIN.get(binary[0].as_u64()? as usize)?;
            Some(Count::Binary(op, Box::new([count(&binary[1][0])?, count(&binary[1][1])?])))
        }
        count(&value).map(Self).ok_or("expected a formula")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_is_read_back() {
        let count = Count::Binary(Op::Sub, Box::new([Count::Uniform(1), Count::Fixed(-2)]));
        let text = serde_json::to_string(&Formula(count)).unwrap();
        assert_eq!(serde_json::from_str::<Formula>(&text).unwrap().evaluate(&[0, 5]), 7);
    }
}
