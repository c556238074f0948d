//! The messages of an SSH agent, as far as the host looks into them.

use std::io::{self, Read};

/// OpenSSH's own limit on the size of a message.
const MAX_BYTES: u32 = 256 << 10;
const REQUEST_IDENTITIES: u8 = 11;
const SIGN_REQUEST: u8 = 13;
/// The SSH agent's own message for a failure.
pub const FAILURE: [u8; 5] = [0, 0, 0, 1, 5];
/// A message of the SSH agent's protocol, with the length that starts it.
pub fn read_message(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    if u32::from_be_bytes(length) > MAX_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut rest = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut rest)?;
    Ok([&length[..], &rest].concat())
}

/// Only listing keys and signing are allowed. Other requests remove keys, lock the SSH agent, or make it load a
/// library.
pub fn is_allowed(request: &[u8]) -> bool {
    matches!(request.get(4), Some(&REQUEST_IDENTITIES | &SIGN_REQUEST))
}
