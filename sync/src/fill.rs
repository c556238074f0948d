//! Makes the small files of a copy that has no agent yet: in place, on several cores, and while the next ones arrive.

use crate::{
    index::Stamp,
    root::Root,
    write::{self, Change},
};
use rayon::prelude::*;
use std::{io, mem, path::Path, sync::mpsc};

/// A larger file is written as it arrives.
pub const MOST_BYTES_OF_A_FILE: u64 = 1 << 20;
const FILES_AT_A_TIME: usize = 256;
const BYTES_AT_A_TIME: usize = 4 << 20;

pub type Made = Vec<(Change, io::Result<Stamp>)>;

#[derive(Default)]
pub struct Filler {
    waiting: Vec<(Change, Vec<u8>)>,
    bytes: usize,
    under_way: Option<mpsc::Receiver<Made>>,
}

impl Filler {
    /// Its directory must be there. Returns the files that have been made meanwhile.
    pub fn add(&mut self, top: &Path, change: Change, content: Vec<u8>) -> Made {
        self.bytes += content.len();
        self.waiting.push((change, content));
        if self.waiting.len() < FILES_AT_A_TIME && self.bytes < BYTES_AT_A_TIME {
            Made::new()
        } else {
            self.start_next(top)
        }
    }

    /// Returns all the rest.
    pub fn finish(&mut self, top: &Path) -> Made {
        let mut made = self.start_next(top);
        made.append(&mut self.start_next(top));
        made
    }

    fn start_next(&mut self, top: &Path) -> Made {
        let (files, top, (sender, next)) = (mem::take(&mut self.waiting), top.to_owned(), mpsc::channel());
        self.bytes = 0;
        let last = mem::replace(&mut self.under_way, (!files.is_empty()).then_some(next));
        if !files.is_empty() {
            rayon::spawn(move || {
                let neighbours = files.par_chunk_by(|(one, _), (next, _)| one.path.split().0 == next.path.split().0);
                drop(sender.send(neighbours.flat_map_iter(|files| make_neighbours(&top, files)).collect()));
            });
        }
        last.and_then(|last| last.recv().ok()).unwrap_or_default()
    }
}

fn make_neighbours(top: &Path, files: &[(Change, Vec<u8>)]) -> Made {
    let directory = Root::open(top).and_then(|root| root.directory(&files[0].0.path.parent()));
    let make = |change, content: &[u8]| match &directory {
        Ok(directory) => write::create(directory, change, content),
        Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
    };
    files.iter().map(|(change, content)| (change.clone(), make(change, content))).collect()
}
