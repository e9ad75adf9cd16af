//! How far a driver's result of one operation may lie from the interpreter's.
//!
//! The figures follow the tables of precision in GLSL ES 3.10 (section 4.5.1) and, where that is
//! silent, in Vulkan's specification, with room to spare. A sum or a product that needs no rounding
//! is exact on every driver.

use half::f16;
use smallvec::SmallVec;

use crate::op::Register;
use crate::{Constant, Encoding, ImageFormat, Op, Precision, Scalar};

/// The radius of a value that may be anything.
pub(super) const OPEN: f64 = f64::INFINITY;

/// The absolute error of `sin` and `cos`, and that of the functions that are built from `exp` and `log`.
const TRIGONOMETRIC: f64 = 1.0 / 2048.0;
const EXPONENTIAL: f64 = 1.0 / 262_144.0;

/// The texels by which a device may misplace a sample. GL gives no figure, and Vulkan demands 4 bits
/// of a position's fraction (`subTexelPrecisionBits`).
pub(super) const SUBTEXEL: f64 = 1.0 / 16.0;

/// What an operation adds to the errors of its operands.
#[derive(Clone, Copy, Default)]
struct Accuracy {
    /// Units in the last place of each operand. They stand for the roundings inside a formula,
    /// which matter where that cancels or jumps.
    operands: f64,
    /// Units in the last place of the result.
    result: f64,
    absolute: f64,
}

fn accuracy(op: Op) -> Accuracy {
    use Op::*;
    let (operands, result, absolute) = match op {
        Div | Sqrt | InverseSqrt | Radians | Degrees | Fract | Convert(_) | OuterProduct
        | UnpackUnorm2x16 | UnpackSnorm2x16 | UnpackUnorm4x8 | UnpackSnorm4x8 => (0.0, 4.0, 0.0),
        Rem | Mod | Fma | Mix | Smoothstep | Dot | Length | Distance | Normalize | Cross
        | FaceForward | Reflect | Refract | MatMul | Determinant | Inverse | PackUnorm2x16
        | PackSnorm2x16 | PackUnorm4x8 | PackSnorm4x8 | PackHalf2x16 => (4.0, 4.0, 0.0),
        Exp | Exp2 | Pow => (4.0, 64.0, 0.0),
        Log | Log2 | Log10 | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh => (4.0, 64.0, EXPONENTIAL),
        Sin | Cos | Tan | Asin | Acos | Atan | Atan2 => (4.0, 64.0, TRIGONOMETRIC),
        _ => return Accuracy::default(),
    };
    Accuracy { operands, result, absolute }
}

/// A unit in the last place of `x`, or a little more. Drivers may flush subnormals.
pub(super) fn ulp(scalar: Scalar, x: f64) -> f64 {
    match scalar {
        Scalar::F16 => half_ulp(x),
        Scalar::F64 => f64::EPSILON * x.abs() + f64::MIN_POSITIVE,
        _ => f64::from(f32::EPSILON) * x.abs() + f64::from(f32::MIN_POSITIVE),
    }
}

fn half_ulp(x: f64) -> f64 {
    let least = f16::MIN_POSITIVE.to_f64_const();
    if x.abs() < least { least } else { f16::EPSILON.to_f64_const() * x.abs() }
}

/// What `mediump` may cost a float. Its range is not allowed for: an overflow is a wrong result.
pub(super) fn narrowing(scalar: Scalar, bits: u64) -> f64 {
    let x = scalar.float(bits);
    let half = f16::from_f64_const(x);
    let is_exact = x == 0.0 || (half.is_normal() && half.to_f64_const() == x);
    if scalar != Scalar::F32 || is_exact {
        0.0
    } else if x.is_finite() {
        half_ulp(x)
    } else {
        OPEN
    }
}

/// The distance between the numbers near `x` that a channel of floats holds, or a little more.
fn spacing(format: ImageFormat, channel: usize, x: f64) -> f64 {
    match (format.bits[channel], format.encoding) {
        (0, _) | (_, Encoding::Sint | Encoding::Uint) => 0.0,
        (32, _) => ulp(Scalar::F32, x),
        (bits, Encoding::Unorm) => 1.0 / f64::from((1_u32 << bits) - 1),
        (bits, Encoding::Snorm) => 1.0 / f64::from((1_u32 << (bits - 1)) - 1),
        (_, Encoding::Float) => half_ulp(x),
        (bits, Encoding::Ufloat) => half_ulp(x) * f64::from(1_u32 << (15 - bits)),
    }
}

/// What reading a channel may cost a float, with so many linear blends. A device may blend in the
/// precision of the format.
pub(super) fn reading(
    format: Option<ImageFormat>,
    channel: usize,
    word: u32,
    blends: usize,
) -> f64 {
    let x = f64::from(f32::from_bits(word));
    let is_scaled =
        format.is_some_and(|it| matches!(it.encoding, Encoding::Unorm | Encoding::Snorm));
    let step = format.map_or(0.0, |format| spacing(format, channel, x)) + 2.0 * ulp(Scalar::F32, x);
    // Only 0 and 1 must come out of the division exactly.
    let division = if is_scaled && x != x.trunc() { 2.0 * ulp(Scalar::F32, x) } else { 0.0 };
    division + if blends > 0 { blends as f64 * step } else { 0.0 }
}

/// The radius of a channel after a word of some radius was stored to it. A device may take either
/// of the two nearest numbers that the format holds (OpenGL ES 3.1, on fixed-point conversions).
pub(super) fn storing(format: ImageFormat, channel: usize, word: u32, radius: f64) -> f64 {
    let round = |x: f64| f64::from(f32::from_bits(format.round(channel, (x as f32).to_bits())));
    let x = f64::from(f32::from_bits(word));
    let reach = match (format.bits[channel], format.encoding) {
        (0, _) => return 0.0,
        (32, _) | (_, Encoding::Sint | Encoding::Uint) => return radius,
        _ if !radius.is_finite() || !x.is_finite() => return OPEN,
        _ if radius == 0.0 && round(x) == x => return 0.0,
        (_, Encoding::Unorm | Encoding::Snorm) => radius + spacing(format, channel, x) / 2.0,
        _ => radius + spacing(format, channel, x),
    };
    match (round(x + reach) - round(x)).max(round(x) - round(x - reach)) {
        0.0 => 0.0,
        far if far.is_finite() => far + 4.0 * ulp(Scalar::F32, x.abs() + far),
        _ => OPEN,
    }
}

/// An operation that has just run.
pub(super) struct Evaluation<'a> {
    pub(super) op: Op,
    pub(super) operands: &'a [Register],
    pub(super) result: Register,
    pub(super) precision: Precision,
    pub(super) registers: &'a [u64],
}

impl Evaluation<'_> {
    /// Gives the result its radii, from those of the operands.
    pub(super) fn propagate(&self, radii: &mut [f64]) {
        let is_float = self.result.ty.scalar.is_float();
        let own: SmallVec<[f64; 4]> = match self.op {
            Op::Add | Op::Sub | Op::Mul if is_float => {
                (0..self.result.ty.lanes()).map(|lane| self.arithmetic(lane, radii)).collect()
            }
            Op::Select => {
                (0..self.result.ty.lanes()).map(|lane| self.choice(lane, radii)).collect()
            }
            _ => self.copied(radii).unwrap_or_else(|| self.by_trial(radii)),
        };
        for (at, radius) in self.result.lanes().zip(own) {
            // Drivers need not produce NaNs or infinities.
            let is_odd = is_float && !self.result.ty.scalar.float(self.registers[at]).is_finite();
            radii[at] = if is_odd || radius.is_nan() { OPEN } else { radius };
        }
    }

    /// The register of a lane of an operand. A scalar serves every lane.
    fn lane(&self, operand: usize, lane: usize) -> usize {
        self.operands[operand].at + lane.min(self.operands[operand].ty.lanes() - 1)
    }

    fn ulp(&self, scalar: Scalar, x: f64) -> f64 {
        if self.precision == Precision::High { ulp(scalar, x) } else { half_ulp(x) }
    }

    /// The radius of an operand's register, at the operation's precision.
    fn radius(&self, scalar: Scalar, at: usize, radii: &[f64]) -> f64 {
        let is_narrow = self.precision != Precision::High;
        radii[at] + if is_narrow { narrowing(scalar, self.registers[at]) } else { 0.0 }
    }

    fn arithmetic(&self, lane: usize, radii: &[f64]) -> f64 {
        let scalar = self.result.ty.scalar;
        let places = [0, 1].map(|operand| self.lane(operand, lane));
        let [x, y] = places.map(|at| scalar.float(self.registers[at]));
        let [dx, dy] = places.map(|at| self.radius(scalar, at, radii));
        let z = scalar.float(self.registers[self.result.at + lane]);
        let y = if self.op == Op::Sub { -y } else { y };
        let (inherited, is_exact, scale) = match self.op {
            Op::Mul => (x.abs() * dy + y.abs() * dx + dx * dy, libm::fma(x, y, -z) == 0.0, z),
            // A driver may add in another order, and then rounds at the size of the terms.
            _ => (dx + dy, z - x == y && z - y == x, x.abs() + y.abs()),
        };
        if inherited == 0.0 && is_exact { 0.0 } else { inherited + self.ulp(scalar, scale) }
    }

    fn choice(&self, lane: usize, radii: &[f64]) -> f64 {
        let condition = self.lane(0, lane);
        let chosen = if self.registers[condition] != 0 { 1 } else { 2 };
        radii[condition] + radii[self.lane(chosen, lane)]
    }

    /// The radii of an operation that only gathers lanes, or picks one that is certain.
    fn copied(&self, radii: &[f64]) -> Option<SmallVec<[f64; 4]>> {
        let (ty, all) = (self.result.ty, self.operands.iter().flat_map(|operand| operand.lanes()));
        let radius = |at| self.radius(ty.scalar, at, radii);
        let lanes: SmallVec<[f64; 4]> = match (self.op, self.operands) {
            (Op::Construct(_), _) => all.map(radius).collect(),
            (Op::Extract, &[whole, index]) if ty.is_scalar() && radii[index.at] == 0.0 => {
                let lane = usize::try_from(index.int(self.registers)).ok()?;
                whole.lanes().nth(lane).map(radius).into_iter().collect()
            }
            _ => return None,
        };
        (lanes.len() == ty.lanes()).then_some(lanes)
    }

    /// Moves each lane of each operand to the ends of its range, and adds up what that changes.
    fn by_trial(&self, radii: &[f64]) -> SmallVec<[f64; 4]> {
        let (ty, accuracy) = (self.result.ty, accuracy(self.op));
        let operands: SmallVec<[Constant; 3]> =
            self.operands.iter().map(|operand| operand.get(self.registers)).collect();
        let references: SmallVec<[&Constant; 3]> = operands.iter().collect();
        let result = self.result.get(self.registers);
        let is_undefined = self.op.is_open(&references, &result)
            || (self.op == Op::Pow && operands[0].floats().any(|base| base < 0.0))
            || (self.op == Op::Smoothstep
                && operands[0].floats().zip(operands[1].floats()).any(|(low, high)| low >= high));
        let own = |(lane, z): (usize, f64)| match self.op {
            _ if is_undefined => OPEN,
            _ if !ty.scalar.is_float() => 0.0,
            Op::Convert(_) if z == operands[0].float(lane) => 0.0,
            _ => accuracy.result * self.ulp(ty.scalar, z) + accuracy.absolute,
        };
        let mut sum: SmallVec<[f64; 4]> = result.floats().enumerate().map(own).collect();
        for (position, (register, operand)) in self.operands.iter().zip(&operands).enumerate() {
            let scalar = register.ty.scalar;
            for (lane, (at, x)) in register.lanes().zip(operand.floats()).enumerate() {
                let mut radius = self.radius(scalar, at, radii);
                if scalar.is_float() {
                    radius += accuracy.operands * self.ulp(scalar, x);
                }
                if radius == 0.0 && !x.is_nan() {
                    continue;
                }
                let is_own_lane = self.op.is_lanewise() && register.ty.lanes() == ty.lanes();
                let reach = if is_own_lane { lane..lane + 1 } else { 0..ty.lanes() };
                let has_pole = self.op == Op::Div && position == 1 && radius >= x.abs();
                if !scalar.is_float() || !radius.is_finite() || has_pole {
                    sum[reach].fill(OPEN);
                    continue;
                }
                let step = radius.max(ulp(scalar, x));
                let ends = [x - step, x + step].map(|end| {
                    let lanes = operand.floats().enumerate();
                    let moved = lanes.map(|(other, y)| if other == lane { end } else { y });
                    let moved = Constant::from_floats(register.ty, moved);
                    let mut operands: SmallVec<[&Constant; 3]> = operands.iter().collect();
                    operands[position] = &moved;
                    self.op.evaluate(&operands).expect("the types are as before")
                });
                // A periodic function may come back to where it was.
                let is_periodic = matches!(
                    self.op,
                    Op::Sin | Op::Cos | Op::Tan | Op::Fract | Op::ModfFraction | Op::Mod | Op::Rem
                );
                for lane in reach {
                    let [low, high] =
                        ends.each_ref().map(|end| (end.float(lane) - result.float(lane)).abs());
                    sum[lane] += match low + high {
                        0.0 if !is_periodic => 0.0,
                        both if both.is_nan() || !ty.scalar.is_float() => OPEN,
                        _ => low.max(high) + if is_periodic { step } else { 0.0 },
                    };
                }
            }
        }
        sum
    }
}
