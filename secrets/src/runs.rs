//! Finds the long runs of text with no space, quote, comma or the like in them. Every token and all base64 lies in
//! such a run, and most of any other text or binary does not, so the slower searches look only there.

use std::ops::Range;
use wide::i8x16;

/// No token is shorter.
pub(crate) const MIN_RUN_BYTES: usize = 16;
const BLOCK_BYTES: usize = 64;

/// Like the other hot loops, it is kept out of line, so that a profile tells them apart.
#[inline(never)]
pub(crate) fn find(text: &[u8]) -> Vec<Range<usize>> {
    let (blocks, end) = text.as_chunks::<BLOCK_BYTES>();
    let mut last = [b' '; BLOCK_BYTES];
    last[..end.len()].copy_from_slice(end);

    let mut runs = Vec::new();
    let mut start = None;
    let mut previous = 0;
    for (number, block) in blocks.iter().chain([&last]).enumerate() {
        let next = text.get((number + 1) * BLOCK_BYTES..).and_then(<[u8]>::first_chunk);
        // A long run that touches this block covers one of its words, or the nearest word of a neighbour.
        if previous >> 56 != 0xff && !block.as_chunks().0.iter().chain(next).any(is_ascii) {
            previous = 0;
            continue;
        }
        let current = bits(block);
        // Bit N is set if byte N and the 15 before it are in a run. So it goes on where a run has become long, and
        // off where that ends.
        let sixteens = |bits: u64| [1, 2, 4, 8].iter().fold(bits, |bits, length| bits & bits << length);
        let long = sixteens(current) | sixteens(current << 16 | previous >> 48) >> 16;
        let mut changes = long ^ (long << 1 | u64::from(start.is_some()));
        while changes != 0 {
            let at = number * BLOCK_BYTES + changes.trailing_zeros() as usize;
            match start.take() {
                Some(start) => runs.push(start..at),
                None => start = Some(at + 1 - MIN_RUN_BYTES),
            }
            changes &= changes - 1;
        }
        previous = current;
    }
    runs
}

/// Whether all eight bytes are ASCII, which is rare in binary data.
#[inline(always)]
fn is_ascii(word: &[u8; 8]) -> bool {
    u64::from_le_bytes(*word) & 0x8080_8080_8080_8080 == 0
}

/// Bit N is set if byte N can be in a run. Line ends count, because base64 is wrapped.
#[inline(always)]
fn bits(block: &[u8; BLOCK_BYTES]) -> u64 {
    let bits_of = |sixteen: &[u8; 16]| {
        // The bytes are signed, so those that are not ASCII are less than any other.
        let bytes = i8x16::from_array(sixteen.map(u8::cast_signed));
        let all = |byte: u8| i8x16::splat(byte.cast_signed());
        let is = |byte: u8| bytes.simd_eq(all(byte));
        let is_text = bytes.simd_gt(all(b'*')) & !is(b',');
        (is_text | is(b'\n') | is(b'\r') | is(b'!') | is(b'$') | is(b'%')).to_bitmask()
    };
    block.as_chunks().0.iter().rev().fold(0, |bits, sixteen| bits << 16 | u64::from(bits_of(sixteen)))
}
