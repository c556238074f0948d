//! A Mac's events. One watch covers a whole tree there, and a process may have only a few.

use super::suspects::Suspects;
use crate::path::RelPath;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use std::{
    io::{self, Read, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
    sync::{Mutex, mpsc},
};

pub struct Watch {
    top: PathBuf,
    /// With the trees that it watches.
    watcher: Mutex<(RecommendedWatcher, Vec<PathBuf>)>,
    events: Mutex<mpsc::Receiver<notify::Result<notify::Event>>>,
    /// It is readable while there are events.
    bell: UnixStream,
}

impl Watch {
    /// Whether each change that has happened is heard at once.
    pub const IS_PROMPT: bool = false;

    pub fn new(top: &Path) -> io::Result<Self> {
        let ((sender, events), (mut ring, bell)) = (mpsc::channel(), UnixStream::pair()?);
        ring.set_nonblocking(true).and_then(|()| bell.set_nonblocking(true))?;
        // If the socket is full, it is readable already.
        let watcher = notify::recommended_watcher(move |event| drop((sender.send(event), ring.write(&[0]))));
        let watcher = Mutex::new((watcher.map_err(io::Error::other)?, Vec::new()));
        Ok(Self { top: top.to_owned(), watcher, events: events.into(), bell })
    }

    /// Call it before `place` is read.
    pub fn add(&self, place: &Path, _path: Option<&RelPath>) -> io::Result<()> {
        let (watcher, trees) = &mut *self.watcher.lock().expect("nothing panics");
        if !trees.iter().any(|tree| place.starts_with(tree)) && place.is_dir() {
            watcher.watch(place, RecursiveMode::Recursive).map_err(io::Error::other)?;
            trees.push(place.to_owned());
        }
        Ok(())
    }

    pub fn hear(&mut self, suspects: &mut Suspects) {
        while self.bell.read(&mut [0; 4096]).is_ok_and(|count| count > 0) {}
        for event in self.events.get_mut().expect("nothing panics").try_iter() {
            suspects.everything |= event.as_ref().map_or(true, notify::Event::need_rescan);
            // A git directory may have any name, and it takes little to see that none has changed.
            suspects.git = true;
            let paths = event.into_iter().flat_map(|event| event.paths);
            suspects
                .paths
                .extend(paths.filter_map(|path| RelPath::between(&self.top, &path)).filter(|path| !path.is_top()));
        }
    }
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
