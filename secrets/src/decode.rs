//! Percent-encoding and base64, wherever in a stream they begin.
//!
//! The base64 crate decodes one whole, valid text. Here the start, the alphabet and the line breaks are all unknown, so
//! this has a decoder of its own.

use crate::runs::MIN_RUN_BYTES;
use std::ops::Range;

#[derive(Default)]
pub(crate) struct Percent {
    /// This is `Some` while the input has escapes. It holds the end of the input, if that may be an unfinished escape.
    pending: Option<Vec<u8>>,
}

impl Percent {
    /// The first `seen` bytes of `window` were in the last one.
    #[inline(never)]
    pub fn decode(&mut self, window: &[u8], seen: usize, is_last: bool) -> Vec<u8> {
        let mut input = match (self.pending.take(), has_escape(window)) {
            (Some(pending), true) => [&pending, &window[seen..]].concat(),
            (None, true) => window[start_of_stretch(window)..].to_vec(),
            // A NUL separates the decoded text from the next stretch that has escapes.
            (Some(_), false) => return vec![0],
            (None, false) => return Vec::new(),
        };
        if let Some(end) = end_of_stretch(&input) {
            return percent_encoding::percent_decode(&input[..end]).chain([0]).collect();
        }
        let unfinished = (input.len().saturating_sub(2)..input.len()).find(|&at| !is_last && input[at] == b'%');
        self.pending = Some(input.split_off(unfinished.unwrap_or(input.len())));
        percent_encoding::percent_decode(&input).collect()
    }
}

/// Lines that are further than this from every escape are not decoded: they have been scanned as they are.
const MARGIN: usize = 1024;

fn start_of_stretch(text: &[u8]) -> usize {
    let first = escapes(text).next().unwrap_or(0);
    memchr::memrchr(b'\n', &text[..first.saturating_sub(MARGIN)]).unwrap_or(0)
}

/// Returns `None` if the stretch with escapes may continue after `text`.
fn end_of_stretch(text: &[u8]) -> Option<usize> {
    let far = escapes(text).next_back().unwrap_or(0) + MARGIN;
    let end = far + memchr::memchr(b'\n', text.get(far..)?)?;
    // An escape that is cut short at the end of `text` is decoded with the next window, which has it whole.
    Some(end + 1)
}

fn escapes(text: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    let is_escape = |at: &usize| text.get(at + 1..at + 3).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
    memchr::memchr_iter(b'%', text).filter(is_escape)
}

/// Whether there is an escape next to printable text. Binary data has other escapes by chance.
#[inline(never)]
fn has_escape(window: &[u8]) -> bool {
    let is_text = |range: Option<&[u8]>| range.is_some_and(|bytes| bytes.iter().all(u8::is_ascii_graphic));
    escapes(window).any(|at| is_text(window.get(at..at + 12)) || is_text(window.get(at.saturating_sub(9)..at + 3)))
}

/// Shorter runs of the alphabet are words, and hold no secret.
const MIN_RUN: usize = 20;
/// A run in one letter case counts as a word up to this length.
const MAX_WORD: usize = 256;
const BOTH_CASES: u8 = 0b11;
const LINE_END: u8 = 64;
const BACKSLASH: u8 = 65;
const OTHER: u8 = 66;

/// The value of each byte in the standard and the URL-safe alphabet.
const SEXTETS: [u8; 256] = {
    let mut table = [OTHER; 256];
    let mut byte = 0;
    while byte < 128 {
        table[byte as usize] = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' | b'-' => 62,
            b'/' | b'_' => 63,
            b'\r' | b'\n' => LINE_END,
            b'\\' => BACKSLASH,
            _ => OTHER,
        };
        byte += 1;
    }
    table
};

/// Joins the long runs of the alphabet, and decodes them at all four alignments: where the encoding starts within a
/// run is not known.
#[derive(Default)]
pub(crate) struct Base64 {
    /// The values that are not decoded yet. Up to `run` of the last ones belong to the current run.
    sextets: Vec<u8>,
    run: usize,
    /// One bit for each letter case that the run has.
    cases: u8,
    after_backslash: bool,
}

impl Base64 {
    /// The first `seen` bytes of `window` were in the last one. Only its long `runs` can have base64 in them.
    #[inline(never)]
    pub fn decode(&mut self, window: &[u8], seen: usize, runs: &[Range<usize>], is_last: bool) -> [Vec<u8>; 4] {
        for run in runs.iter().filter(|run| run.end >= seen) {
            let was_long_already = run.start + MIN_RUN_BYTES <= seen;
            let is_whole = !was_long_already && run.end < window.len();
            if is_whole && run.len() < MAX_WORD && !may_be_base64(&window[run.clone()]) {
                continue;
            }
            // The byte after the run is what ends it.
            self.read(&window[if was_long_already { seen } else { run.start }..window.len().min(run.end + 1)]);
        }
        if is_last {
            self.end_run();
        }
        let settled = self.sextets.len() - if self.is_word() { self.run } else { 0 };
        // Each alignment gets the same number of whole groups, so all go on from the same place.
        let length = settled.saturating_sub(8) / 8 * 8;
        let packed = octets(&self.sextets[..if length > 0 { length + 8 } else { 0 }]);
        let decoded = [0, 6, 12, 18].map(|skipped_bits| shifted(&packed, skipped_bits, length / 8 * 6));
        self.sextets.drain(..length);
        decoded
    }

    fn read(&mut self, bytes: &[u8]) {
        let class = |byte: &u8| SEXTETS[usize::from(*byte)];
        let mut rest = bytes;
        while let [byte, after @ ..] = rest {
            // A byte outside the alphabet is near, so the run before it is too short to decode.
            if self.run == 0
                && let Some(near) =
                    rest.get(..MIN_RUN).and_then(|near| near.iter().rposition(|byte| class(byte) == OTHER))
            {
                rest = &rest[near + 1..];
                self.after_backslash = false;
                continue;
            }
            let mut taken = after;
            match class(byte) {
                // Lines are wrapped, and in JSON their ends are escaped.
                LINE_END | BACKSLASH => {}
                _ if self.after_backslash && b"nr".contains(byte) => {}
                OTHER => self.end_run(),
                _ => {
                    let run;
                    (run, taken) =
                        rest.split_at(rest.iter().position(|byte| class(byte) >= LINE_END).unwrap_or(rest.len()));
                    self.sextets.extend(run.iter().map(class));
                    if self.cases != BOTH_CASES {
                        self.cases |= letter_cases(run);
                    }
                    self.run += run.len();
                }
            }
            rest = taken;
            self.after_backslash = *byte == b'\\';
        }
    }

    fn is_word(&self) -> bool {
        self.run < if self.cases == BOTH_CASES { MIN_RUN } else { MAX_WORD }
    }

    fn end_run(&mut self) {
        if self.is_word() {
            self.sextets.truncate(self.sextets.len() - self.run);
        } else {
            // Zeros keep two runs apart, and push the last group of this one out.
            self.sextets.extend([0; 16]);
        }
        self.run = 0;
        self.cases = 0;
    }
}

/// A quick test for a short run. Most are too short, or are in one letter case.
fn may_be_base64(run: &[u8]) -> bool {
    run.len() >= MIN_RUN && letter_cases(run) == BOTH_CASES
}

/// One bit for each letter case that `text` has.
fn letter_cases(text: &[u8]) -> u8 {
    text.iter()
        .fold(0, |all, byte| all | u8::from(byte.is_ascii_lowercase()) | u8::from(byte.is_ascii_uppercase()) << 1)
}

/// Packs each eight sextets into six octets: first in pairs, then in fours, and then all.
#[inline(never)]
fn octets(sextets: &[u8]) -> Vec<u8> {
    let mut octets = vec![0; sextets.len() / 8 * 6];
    for (six, eight) in octets.as_chunks_mut::<6>().0.iter_mut().zip(sextets.as_chunks().0) {
        let bits = u64::from_be_bytes(*eight);
        let pairs = (bits & 0x3f00_3f00_3f00_3f00) >> 2 | bits & 0x003f_003f_003f_003f;
        let fours = (pairs & 0x0fff_0000_0fff_0000) >> 4 | pairs & 0x0000_0fff_0000_0fff;
        let all = fours >> 32 << 24 | fours & 0x00ff_ffff;
        six.copy_from_slice(&all.to_be_bytes()[2..]);
    }
    octets
}

/// The `length` bytes that follow the first bits of `bytes`, six at a time.
#[inline(never)]
fn shifted(bytes: &[u8], skipped_bits: usize, length: usize) -> Vec<u8> {
    let mut shifted = vec![0; length];
    let words = bytes.get(skipped_bits / 8..).unwrap_or_default().windows(8).step_by(6);
    for (six, eight) in shifted.as_chunks_mut::<6>().0.iter_mut().zip(words) {
        let bits = u64::from_be_bytes(eight.try_into().expect("a window has eight bytes"));
        six.copy_from_slice(&(bits << (skipped_bits % 8)).to_be_bytes()[..6]);
    }
    shifted
}
