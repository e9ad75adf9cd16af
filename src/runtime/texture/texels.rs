//! Packs texels, which a kernel sees as four words each, into the bits of a format.

use half::f16;
use kerneline_ir::{Encoding, ImageFormat};

pub(in crate::runtime) fn texel_bytes(format: ImageFormat) -> usize {
    format.bits.into_iter().map(usize::from).sum::<usize>() / 8
}

/// Fills `bytes` with the texels. Red takes the lowest bits, in packed formats too.
pub(super) fn pack(format: ImageFormat, words: &[u32], bytes: &mut [u8]) {
    for (texel, bytes) in words.chunks_exact(4).zip(bytes.chunks_exact_mut(texel_bytes(format))) {
        let channels = (0..4).filter(|&channel| format.bits[channel] > 0);
        let packed = channels.rfold(0_u128, |packed, channel| {
            let bits = format.bits[channel];
            let code = code(format.encoding, bits, format.round(channel, texel[channel]));
            packed << bits | u128::from(code) & ((1 << bits) - 1)
        });
        bytes.copy_from_slice(&packed.to_le_bytes()[..bytes.len()]);
    }
}

/// The bits that stand for a word which a channel holds exactly.
fn code(encoding: Encoding, bits: u8, word: u32) -> u32 {
    let x = f32::from_bits(word);
    let steps = |bits: u8| (x * ((1 << bits) - 1) as f32).round() as i32 as u32;
    match encoding {
        Encoding::Unorm => steps(bits),
        Encoding::Snorm => steps(bits - 1),
        Encoding::Float if bits == 16 => f16::from_f32(x).to_bits().into(),
        // A half without its sign and its lowest bits.
        Encoding::Ufloat => u32::from(f16::from_f32(x).to_bits()) >> (15 - bits),
        Encoding::Float | Encoding::Sint | Encoding::Uint => word,
    }
}
