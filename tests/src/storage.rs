//! The directories in which the engines keep their images. One engine at a time may use each. Docker has several, so
//! that its tests can run side by side: the image is built in the first, and the others are copies of that.

use crate::{places::CACHE, process::sh};
use std::{cell::Cell, fs::File, thread, time::Duration};

const DOCKERS: usize = 3;

thread_local! {
    /// A test keeps to one of Docker's, since it may have built an image there.
    static USED: Cell<Option<usize>> = const { Cell::new(None) };
}

pub struct Storage {
    pub path: String,
    _lock: File,
}

impl Storage {
    pub fn take(engine: &str) -> Self {
        if engine != "Docker" {
            return Self::wait_for(&[engine.to_owned()]).1;
        }
        let numbers = USED.get().map_or(Vec::from_iter(0..DOCKERS), |used| vec![used]);
        let (place, storage) = Self::wait_for(&Vec::from_iter(numbers.iter().map(|number| format!("Docker{number}"))));
        USED.set(Some(numbers[place]));
        storage
    }

    /// Has this thread use the first of Docker's.
    pub fn keep_to_the_first() {
        USED.set(Some(0));
    }

    /// Gives Docker's others the images of the first.
    pub fn copy_the_first() {
        let (_, Self { path: first, _lock }) = Self::wait_for(&["Docker0".to_owned()]);
        for number in 1..DOCKERS {
            let (_, Self { path, _lock }) = Self::wait_for(&[format!("Docker{number}")]);
            // Docker never writes to a layer's files, so the copies can be hard links.
            sh(&format!(
                "! cmp -s {{{first},{path}}}/image/overlay2/repositories.json || exit 0
                 rm -rf {path}; mkdir {path}; cp -al {first}/overlay2 {path}; cp -a {first}/{{buildkit,image}} {path}"
            ));
        }
    }

    /// Takes whichever of `names` is free first, and returns its place among them.
    fn wait_for(names: &[String]) -> (usize, Self) {
        loop {
            for (place, name) in names.iter().enumerate() {
                let lock = File::create(format!("{CACHE}/{name}.lock")).unwrap();
                if lock.try_lock().is_ok() {
                    return (place, Self { path: format!("{CACHE}/{name}"), _lock: lock });
                }
            }
            thread::sleep(Duration::from_millis(20));
        }
    }
}
