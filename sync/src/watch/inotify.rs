//! Linux's events, with a watch for each directory that is looked into. Reading them gives all that has happened so far,
//! which a library's thread could not promise.

use super::suspects::Suspects;
use crate::path::RelPath;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use std::{
    collections::HashMap,
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
    sync::Mutex,
};

pub struct Watch {
    events: OwnedFd,
    /// Each watch's directory. One of git's has none.
    directories: Mutex<HashMap<i32, Option<RelPath>>>,
}

impl Watch {
    /// Whether each change that has happened is heard at once.
    pub const IS_PROMPT: bool = true;

    pub fn new(_top: &Path) -> io::Result<Self> {
        Ok(Self { events: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?, directories: Mutex::default() })
    }

    /// Call it before `place` is read. It is one of git's own directories, unless it has a `path`.
    pub fn add(&self, place: &Path, path: Option<&RelPath>) -> io::Result<()> {
        let changes =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MODIFY | WatchFlags::ATTRIB;
        let flags =
            changes | WatchFlags::CLOSE_WRITE | WatchFlags::MOVE_SELF | WatchFlags::ONLYDIR | WatchFlags::EXCL_UNLINK;
        let watch = inotify::add_watch(&self.events, place, flags)?;
        self.directories.lock().expect("nothing panics").insert(watch, path.cloned());
        Ok(())
    }

    pub fn hear(&mut self, suspects: &mut Suspects) {
        // Past this many, to look at everything is as quick.
        const MOST_PATHS: usize = 100_000;
        let directories = self.directories.get_mut().expect("nothing panics");
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.events, &mut buffer);
        for _ in 0..10 * MOST_PATHS {
            let Ok(event) = events.next() else { return };
            suspects.everything |=
                event.events().contains(ReadFlags::QUEUE_OVERFLOW) || suspects.paths.len() > MOST_PATHS;
            match (directories.get(&event.wd()), event.file_name()) {
                (Some(None), _) => suspects.git = true,
                (Some(Some(_)), _) if suspects.everything => {}
                (Some(Some(directory)), Some(name)) => drop(suspects.paths.insert(directory.join(name.to_bytes()))),
                (Some(Some(directory)), None) => suspects.everything |= directory.is_top(),
                (None, _) => {}
            }
            if event.events().contains(ReadFlags::IGNORED) {
                directories.remove(&event.wd());
            }
        }
        suspects.everything = true;
    }
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}
