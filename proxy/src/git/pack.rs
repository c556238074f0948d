//! Unpacks a pack in memory and applies its deltas, to get each object as the server will store it.
//!
//! gitoxide's pack reader is built around files and an index. The proxy can open no file, must bound the unpacked size,
//! and must let other requests run between objects.

use flate2::bufread::ZlibDecoder;
use sha1::{Digest, Sha1};
use sha2::Sha256;
use std::{collections::HashMap, io::Read};
use tokio::task::yield_now;

const MAX_UNPACKED_BYTES: usize = 512 << 20;
/// Each object counts as this much more, which bounds their number.
const OVERHEAD: usize = 256;
const KINDS: [&str; 5] = ["", "commit", "tree", "blob", "tag"];

pub struct Object {
    pub kind: &'static str,
    pub(super) offset: usize,
    pub bytes: Vec<u8>,
}

#[derive(PartialEq, Eq, Hash)]
enum Base {
    Offset(usize),
    Id(Vec<u8>),
}

/// Returns each object with its id, or `None` if the pack is broken, thin or too large.
pub async fn unpack(pack: &[u8], hash_bytes: usize) -> Option<Vec<(Vec<u8>, Object)>> {
    let (count, mut rest) = pack.strip_prefix(b"PACK\0\0\0\x02")?.split_first_chunk()?;
    let mut budget = MAX_UNPACKED_BYTES;
    let mut pending = Vec::new();
    let mut deltas = HashMap::<_, Vec<_>>::new();
    for _ in 0..u32::from_be_bytes(*count) {
        let offset = pack.len() - rest.len();
        let first = usize::from(*rest.split_off_first()?);
        let size = (first & 15) | if first & 128 == 0 { 0 } else { read_size(&mut rest)?.checked_mul(16)? };
        let base = match first >> 4 & 7 {
            6 => Some(Base::Offset(offset.checked_sub(read_distance(&mut rest)?)?)),
            7 => Some(Base::Id(rest.split_off(..hash_bytes)?.to_vec())),
            _ => None,
        };
        budget = budget.checked_sub(size.checked_add(OVERHEAD)?)?;
        let mut bytes = Vec::with_capacity(size);
        let length = ZlibDecoder::new(&mut rest).take(size as u64 + 1).read_to_end(&mut bytes).ok()?;
        if length != size {
            return None;
        }
        match base {
            Some(base) => deltas.entry(base).or_default().push((offset, bytes)),
            None => pending.push(Object { kind: KINDS.get(first >> 4 & 7)?, offset, bytes }),
        }
        yield_now().await;
    }
    let mut objects = Vec::new();
    while let Some(object) = pending.pop() {
        let head = format!("{} {}\0", object.kind, object.bytes.len());
        let id = match hash_bytes {
            20 => Sha1::new_with_prefix(head).chain_update(&object.bytes).finalize().to_vec(),
            _ => Sha256::new_with_prefix(head).chain_update(&object.bytes).finalize().to_vec(),
        };
        for (offset, delta) in
            [Base::Offset(object.offset), Base::Id(id.clone())].iter().filter_map(|base| deltas.remove(base)).flatten()
        {
            pending.push(Object { kind: object.kind, offset, bytes: apply_delta(&object.bytes, &delta, &mut budget)? });
        }
        objects.push((id, object));
        yield_now().await;
    }
    // A delta that is left over has its base on the server, so it can't be scanned. Only the checksum may follow the
    // objects.
    (deltas.is_empty() && rest.len() == hash_bytes).then_some(objects)
}

fn apply_delta(base: &[u8], mut delta: &[u8], budget: &mut usize) -> Option<Vec<u8>> {
    let _ = read_size(&mut delta)?;
    let size = read_size(&mut delta)?;
    *budget = budget.checked_sub(size)?;
    let mut result = Vec::with_capacity(size);
    while let Some(&instruction) = delta.split_off_first() {
        let part = if instruction & 128 == 0 {
            delta.split_off(..instruction.into())?
        } else {
            // The low seven bits say which bytes of a 32-bit start and a 24-bit length follow.
            let mut fields = [0; 8];
            for place in (0..7).filter(|place| instruction >> place & 1 == 1) {
                fields[place] = *delta.split_off_first()?;
            }
            let fields = u64::from_le_bytes(fields) as usize;
            let start = fields & 0xffff_ffff;
            let length = if fields >> 32 == 0 { 1 << 16 } else { fields >> 32 };
            base.get(start..start + length)?
        };
        if result.len() + part.len() > size {
            return None;
        }
        result.extend_from_slice(part);
    }
    (result.len() == size).then_some(result)
}

/// Takes a variable-length number off `input`. Each byte has seven bits of it, and a bit that says whether another
/// follows.
fn septets<'a>(input: &mut &'a [u8]) -> Option<impl DoubleEndedIterator<Item = usize> + use<'a>> {
    let last = input.iter().take(6).position(|byte| byte & 128 == 0)?;
    Some(input.split_off(..=last)?.iter().map(|byte| usize::from(byte & 127)))
}

/// A size, which has its lowest bits first.
fn read_size(input: &mut &[u8]) -> Option<usize> {
    septets(input)?.rev().reduce(|high, low| high << 7 | low)
}

/// The distance back to a delta's base, which has its highest bits first.
fn read_distance(input: &mut &[u8]) -> Option<usize> {
    septets(input)?.reduce(|high, low| (high + 1) << 7 | low)
}
