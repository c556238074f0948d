//! What both ends of the relay for the user's SSH agent need.

use std::io::{self, Read, Write};

/// OpenSSH's own limit on the size of a message.
const MAX_BYTES: u32 = 256 << 10;
const REQUEST_IDENTITIES: u8 = 11;
const SIGN_REQUEST: u8 = 13;
/// The SSH agent's own message for a failure.
pub const FAILURE: [u8; 5] = [0, 0, 0, 1, 5];
/// An empty message, with which the sandbox's end says that its socket is there.
pub const LISTENING: [u8; 4] = [0; 4];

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

/// Copies until `from` ends. The arguments are `dyn` so that `io::copy` does not use `splice`, which would keep a pipe
/// locked while it waits for the socket.
pub fn pump(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<()> {
    io::copy(&mut io::BufReader::with_capacity(256 << 10, from), to).map(drop)
}
