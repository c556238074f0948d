//! A sandbox's log: a directory of JSON lines. Each process has its own files, so none waits for a lock that
//! the agent, who may read them, could take.

use crate::{Event, Outcome};
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Mutex,
    time::SystemTime,
};

pub const WRITERS: [&str; 3] = ["init", "gate", "proxy"];
/// Allowed events have files of their own, so that a flood of them can't push a refusal out of the log.
const STREAMS: [&str; 6] = ["init", "gate", "proxy", "init-allowed", "gate-allowed", "proxy-allowed"];
/// When a file reaches this size, its lines replace those of the `.old` file, and it starts again.
pub const MAX_FILE_BYTES: u64 = 4 << 20;

fn file_names(writer: &str) -> [String; 2] {
    [format!("{writer}.old.jsonl"), format!("{writer}.jsonl")]
}

/// The writer of a log. It keeps its files open, so it works after the process has lost access to the directory.
pub struct Log {
    allowed: Mutex<Files>,
    /// Refusals, and all the rest.
    others: Mutex<Files>,
}

struct Files {
    old: File,
    current: File,
    size: u64,
    last_time: u64,
}

impl Log {
    pub fn open(directory: &Path, writer: &str) -> io::Result<Self> {
        let others = Mutex::new(Files::open(directory, writer)?);
        let allowed = Mutex::new(Files::open(directory, &format!("{writer}-allowed"))?);
        Ok(Self { allowed, others })
    }

    pub fn record(&self, guard: &str, target: String, request: Option<String>, outcome: Outcome) {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        self.add(Event { time, guard: guard.to_owned(), target, request, outcome });
    }

    pub fn add(&self, event: Event) {
        let files = if matches!(event.outcome, Outcome::Allowed { .. }) { &self.allowed } else { &self.others };
        let mut files = files.lock().expect("a panic ends the guard");
        files.last_time = event.time.max(files.last_time.saturating_add(1));
        let event = Event { time: files.last_time, ..event };
        // If the disk is full the event is lost, but the decision is still enforced.
        let _ = files.append(&event);
    }
}

impl Files {
    fn open(directory: &Path, stream: &str) -> io::Result<Self> {
        let [old, current] = file_names(stream)
            .map(|name| File::options().read(true).append(true).create(true).mode(0o644).open(directory.join(name)));
        let old = old?;
        let current = current?;
        Ok(Self { old, size: current.metadata()?.len(), current, last_time: 0 })
    }

    fn append(&mut self, event: &Event) -> io::Result<()> {
        let mut line = serde_json::to_vec(event)?;
        line.push(b'\n');
        if self.size + line.len() as u64 > MAX_FILE_BYTES {
            self.old.set_len(0)?;
            self.current.rewind()?;
            copy(&mut self.current, &mut self.old)?;
            self.current.set_len(0)?;
            self.size = 0;
        }
        self.size += line.len() as u64;
        self.current.write_all(&line)
    }
}

/// Copies with `read` and `write` alone. `io::copy` would try several calls that a guard's seccomp filter forbids.
fn copy(from: &mut File, to: &mut File) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length])?,
        }
    }
}

/// Reads a log, and then what has been added to it.
pub struct Reader {
    streams: Vec<Stream>,
}

#[derive(Default)]
struct Stream {
    name: &'static str,
    /// The size of its current file, when that was last read.
    size: u64,
    /// The time of its last event, and where in the current file that starts.
    last_time: u64,
    last_start: u64,
}

impl Default for Reader {
    fn default() -> Self {
        Self { streams: STREAMS.map(|name| Stream { name, ..Stream::default() }).into() }
    }
}

impl Reader {
    pub fn without_allowed() -> Self {
        let mut reader = Self::default();
        reader.streams.retain(|stream| !stream.name.ends_with("-allowed"));
        reader
    }

    pub fn new_events(&mut self, directory: &Path) -> Vec<Event> {
        let mut events: Vec<_> = self.streams.iter_mut().flat_map(|stream| stream.new_events(directory)).collect();
        events.sort_by_key(|event| event.time);
        events
    }
}

impl Stream {
    fn new_events(&mut self, directory: &Path) -> Vec<Event> {
        let [old, current] = file_names(self.name).map(|name| directory.join(name));
        let size = current.metadata().map_or(0, |metadata| metadata.len());
        if std::mem::replace(&mut self.size, size) == size {
            return Vec::new();
        }
        let mut found = events_in(&current, self.last_start);
        if found.first().is_none_or(|(_, event)| event.time != self.last_time) {
            // This is the first read, or the file has been rotated. The current file is read first: if it is rotated
            // between the two reads, its lines are then in the old file.
            found = events_in(&current, 0);
            found.splice(..0, events_in(&old, 0));
        }
        let mut events = Vec::new();
        for (start, event) in found {
            if event.time > self.last_time {
                (self.last_time, self.last_start) = (event.time, start);
                events.push(event);
            }
        }
        events
    }
}

/// Each event from `start` on, with the place where it starts. A line that is still being written does not parse, and
/// is read next time.
fn events_in(path: &Path, mut start: u64) -> Vec<(u64, Event)> {
    let mut text = Vec::new();
    // A file that can't be read has no events.
    let _ = File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(start)).and(file.read_to_end(&mut text)));
    let with_place = |line: &[u8]| {
        start += line.len() as u64;
        Some((start - line.len() as u64, serde_json::from_slice(line).ok()?))
    };
    text.split_inclusive(|&byte| byte == b'\n').filter_map(with_place).collect()
}
