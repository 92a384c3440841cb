//! Writes events to a file in Chrome's trace format: a JSON array, here with one event on a line.
//!
//! Each batch is written together with the closing bracket, over the previous one. So the file is
//! whole whenever the process is killed, unless that is in the middle of a write.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process;
use std::time::Instant;

use super::event::{Detail, Event, EventKind};
use super::listeners::Batch;
use super::subscription::listen;
use crate::observe::blame::own_frames;
use crate::observe::json::{Array, FORMAT_VERSION, Json, Object, Shown};
use crate::sys::stderr::warn;

const END: &str = "\n]\n";

/// The track for what happens on no carrier. Viewers give track 0 a meaning of their own.
const PLATFORM_TRACK: usize = i32::MAX as usize;

/// Carriers come and go, so beyond this many their names are forgotten, and written again.
const MOST_TRACKS: usize = 1 << 16;

struct Recorder {
    file: File,
    /// A pipe gets its closing bracket only at the end.
    can_seek: bool,
    process: u32,
    start: Instant,
    named_tracks: HashSet<usize>,
    dropped: u64,
    pending: String,
}

pub(in crate::observe) fn start(path: &Path, kinds: &[EventKind]) -> io::Result<()> {
    let explain = |error: &io::Error| format!("VSTD_RECORD: cannot write to {path:?}: {error}");
    let recorder = Recorder::open(path, kinds);
    let mut recorder = Some(recorder.map_err(|it| io::Error::new(it.kind(), explain(&it)))?);
    let path = path.to_owned();
    let record = move |batch: Batch<'_>| {
        if let Some(Err(error)) = recorder.as_mut().map(|recorder| recorder.record(&batch)) {
            warn(format_args!("the recording in {path:?} ends here: {error}"));
            recorder = None;
        }
    };
    listen(kinds, record).map(|subscription| subscription.detach())
}

/// A child inherits the setting, and must not overwrite its parent's recording. So a process that
/// finds the file in use puts its own id into the name.
fn create(path: &Path) -> io::Result<File> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    if !file.metadata()?.is_file() {
        return Ok(file);
    }
    // Elsewhere a lock would keep readers out too.
    if cfg!(unix) && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        let mut own = PathBuf::from(path).with_extension("");
        own.add_extension(process::id().to_string());
        own.add_extension(path.extension().unwrap_or_default());
        return create(&own);
    }
    file.set_len(0).map(|()| file)
}

impl Recorder {
    fn open(path: &Path, kinds: &[EventKind]) -> io::Result<Recorder> {
        let file = create(path)?;
        let mut recorder = Recorder {
            can_seek: file.metadata()?.is_file(),
            file,
            process: process::id(),
            start: Instant::now(),
            named_tracks: HashSet::new(),
            dropped: 0,
            pending: "[\n".to_owned(),
        };
        let kinds = Array(kinds.iter().map(|kind| kind.name()));
        let format = [("version", &FORMAT_VERSION as &dyn Json), ("kinds", &kinds)];
        recorder.add_metadata("vstd_recording", PLATFORM_TRACK, &format);
        recorder.flush(false).map(|()| recorder)
    }

    fn record(&mut self, batch: &Batch<'_>) -> io::Result<()> {
        batch.events.iter().for_each(|event| self.add_event(event));
        if batch.dropped > self.dropped {
            let count = batch.dropped - std::mem::replace(&mut self.dropped, batch.dropped);
            self.add("dropped", Instant::now(), None, None, &[("count", &count)]);
        }
        self.flush(batch.is_last)
    }

    fn flush(&mut self, is_last: bool) -> io::Result<()> {
        if self.can_seek || is_last {
            self.pending.push_str(END);
        }
        self.file.write_all(std::mem::take(&mut self.pending).as_bytes())?;
        if self.can_seek {
            self.file.seek(SeekFrom::Current(-(END.len() as i64)))?;
        }
        Ok(())
    }

    fn add_event(&mut self, event: &Event) {
        let thread = ("thread", &event.thread as &dyn Json);
        let mut add = |duration, arguments: &[(&'static str, &dyn Json)]| {
            self.add(event.kind().name(), event.time, duration, event.carrier, arguments);
        };
        match &event.detail {
            Detail::ThreadStart | Detail::ThreadEnd => add(None, &[thread]),
            Detail::SubmitFailed { place, error } => {
                add(None, &[thread, ("place", place), ("error", error)]);
            }
            Detail::Pinned(pinning) => {
                let frames = pinning.stack.frames();
                let arguments = [
                    thread,
                    ("activity", &Shown(pinning.activity)),
                    ("ongoing", &pinning.is_ongoing),
                    ("place", &own_frames(&pinning.stack).first().copied().map(Shown)),
                    ("stack", &Array(frames.iter().map(Shown))),
                ];
                add(Some(pinning.duration), &arguments);
            }
        }
    }

    fn add(
        &mut self,
        name: &str,
        time: Instant,
        duration: Option<std::time::Duration>,
        carrier: Option<usize>,
        arguments: &[(&'static str, &dyn Json)],
    ) {
        let track = carrier.unwrap_or(PLATFORM_TRACK);
        if self.named_tracks.len() == MOST_TRACKS {
            self.named_tracks.clear();
        }
        if self.named_tracks.insert(track) {
            let title = carrier.map_or("platform threads".to_owned(), |id| format!("carrier {id}"));
            self.pending.push_str(",\n");
            self.add_metadata("thread_name", track, &[("name", &title)]);
        }
        let (phase, extent): (_, (_, &dyn Json)) = match &duration {
            Some(duration) => ("X", ("dur", duration)),
            None => ("i", ("s", &"t")),
        };
        self.pending.push_str(",\n");
        Object(&[
            ("name", &name),
            ("cat", &"vstd"),
            ("ph", &phase),
            ("ts", &time.saturating_duration_since(self.start)),
            extent,
            ("pid", &self.process),
            ("tid", &track),
            ("args", &Object(arguments)),
        ])
        .write(&mut self.pending);
    }

    fn add_metadata(&mut self, name: &str, track: usize, arguments: &[(&'static str, &dyn Json)]) {
        Object(&[
            ("name", &name),
            ("ph", &"M"),
            ("pid", &self.process),
            ("tid", &track),
            ("args", &Object(arguments)),
        ])
        .write(&mut self.pending);
    }
}
