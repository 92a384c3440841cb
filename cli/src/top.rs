//! `vstd top`: a live view of one process.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use serde::Deserialize;

use crate::text::{self, plain, span};
use crate::{FORMAT_VERSION, attach};

#[derive(Deserialize)]
struct Overview {
    version: u32,
    stats: Stats,
    carriers: Vec<Carrier>,
    /// The mounted ones.
    threads: Vec<Thread>,
    waits: Vec<Wait>,
    #[serde(skip, default = "Instant::now")]
    received: Instant,
}

#[derive(Deserialize)]
struct Stats {
    live: u64,
    mounted: u64,
    runnable: u64,
    parked: u64,
    platform_threads: u64,
    spawns: u64,
    steals: u64,
    carriers: u64,
    pinned_carriers: u64,
    replacements: u64,
    pinned_us: f64,
    stack_bytes: f64,
    backend: Option<String>,
}

#[derive(Deserialize)]
struct Carrier {
    id: u64,
    os_id: u32,
    has_processor: bool,
    thread: Option<u64>,
}

#[derive(Deserialize)]
struct Thread {
    id: u64,
    name: Option<String>,
    activity: Option<String>,
}

#[derive(Deserialize)]
struct Wait {
    count: u64,
    kind: String,
    spawned_at: Option<String>,
    longest_us: f64,
}

fn fetch(pid: u32) -> Result<Overview> {
    let newer = || format!("process {pid} runs a newer vstd; install that version's command");
    let overview: Overview =
        serde_json::from_str(&attach::ask(pid, "overview", Duration::ZERO)?).with_context(newer)?;
    ensure!(overview.version <= FORMAT_VERSION, newer());
    Ok(overview)
}

const CARRIERS_HEADING: &str = "CARRIER      TID  STATE               THREAD";
const WAITS_HEADING: &str = "THREADS  LONGEST  WAITING IN          SPAWNED AT";

impl Overview {
    fn counts(&self, pid: u32, earlier: Option<&Overview>) -> [String; 4] {
        let Stats { live, mounted, runnable, parked, platform_threads, .. } = self.stats;
        let Stats { carriers, pinned_carriers, replacements, pinned_us, .. } = self.stats;
        let with_rate = |count: fn(&Stats) -> u64| {
            let rate = earlier.map(|earlier| {
                let seconds = (self.received - earlier.received).as_secs_f64();
                let more = count(&self.stats).saturating_sub(count(&earlier.stats));
                format!(" ({:.0}/s)", more as f64 / seconds)
            });
            format!("{}{}", count(&self.stats), rate.unwrap_or_default())
        };
        [
            format!("process {pid} on {}", self.stats.backend.as_deref().unwrap_or("OS threads")),
            format!(
                "threads:  {live} virtual ({mounted} mounted, {runnable} runnable, {parked} parked), \
                 {platform_threads} platform"
            ),
            format!(
                "carriers: {carriers} ({pinned_carriers} pinned), {replacements} replaced, \
                 pinned for {}",
                span(pinned_us)
            ),
            format!(
                "spawns:   {}, steals: {}, stacks: {:.1} MiB",
                with_rate(|stats| stats.spawns),
                with_rate(|stats| stats.steals),
                self.stats.stack_bytes / f64::from(1 << 20),
            ),
        ]
    }

    /// The pinned ones first, and the spares last.
    fn carrier_rows(&self) -> Vec<String> {
        let row = |carrier: &Carrier| {
            let index = carrier.thread.map(|id| self.threads.binary_search_by_key(&id, |it| it.id));
            let thread = index.and_then(Result::ok).map(|index| &self.threads[index]);
            let (rank, state) = match (thread.and_then(|it| it.activity.as_ref()), carrier.thread) {
                (Some(activity), _) => (0, format!("pinned ({activity})")),
                (None, Some(_)) => (1, "running".to_owned()),
                (None, None) if carrier.has_processor => (1, "idle".to_owned()),
                (None, None) => (2, "spare".to_owned()),
            };
            let name = thread.and_then(|thread| thread.name.as_deref());
            let thread = carrier.thread.map_or_default(|id| text::thread(id, name));
            (rank, format!("{:7} {:8}  {state:18}  {thread}", carrier.id, carrier.os_id))
        };
        let mut rows: Vec<_> = self.carriers.iter().map(row).collect();
        rows.sort_by_key(|&(rank, _)| rank);
        rows.into_iter().map(|(_, row)| row).collect()
    }

    fn wait_rows(&self) -> Vec<String> {
        let row = |Wait { count, kind, spawned_at, longest_us }: &Wait| {
            let place = spawned_at.as_deref().unwrap_or("-");
            format!("{count:7} {:>8}  {kind:18}  {place}", span(*longest_us))
        };
        self.waits.iter().map(row).collect()
    }

    /// The two tables share the `height` that the counts leave.
    fn lines(&self, pid: u32, earlier: Option<&Overview>, height: usize) -> Vec<String> {
        let mut lines = Vec::from(self.counts(pid, earlier));
        let (carriers, waits) = (self.carrier_rows(), self.wait_rows());
        let room = height.saturating_sub(lines.len() + 4);
        let for_carriers = carriers.len().min(room - waits.len().min(room / 2));
        for (heading, mut rows, room) in [
            (CARRIERS_HEADING, carriers, for_carriers),
            (WAITS_HEADING, waits, room - for_carriers),
        ] {
            if rows.len() > room {
                let hidden = rows.split_off(room.saturating_sub(1));
                rows.push(format!("    and {} more", hidden.len()));
            }
            lines.extend([String::new(), heading.to_owned()].into_iter().chain(rows));
        }
        lines.iter().take(height).map(|line| plain(line)).collect()
    }
}

/// The terminal, for as long as the view has it.
struct Screen;

impl Screen {
    fn take() -> io::Result<Screen> {
        terminal::enable_raw_mode()?;
        let screen = Screen;
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        Ok(screen)
    }

    fn draw(&self, pid: u32, overview: &Overview, earlier: Option<&Overview>) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        let mut lines = overview.lines(pid, earlier, height.max(1).into());
        lines[0].push_str("    (q quits)");
        let mut frame = Vec::new();
        for row in 0..height {
            let line = lines.get(usize::from(row)).map_or("", String::as_str);
            let shown = format!("{line:0$.0$}", usize::from(width));
            queue!(frame, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
            match line {
                CARRIERS_HEADING | WAITS_HEADING => queue!(frame, Print(shown.reverse()))?,
                _ => queue!(frame, Print(shown.trim_end()))?,
            }
        }
        io::stdout().write_all(&frame).and_then(|()| io::stdout().flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let mut out = io::stdout();
        let _ =
            execute!(out, cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

enum Input {
    Overview(Result<Box<Overview>>),
    Terminal(io::Result<Event>),
}

fn means_quit(event: &Event) -> bool {
    event.as_key_press_event().is_some_and(|key| match key.code {
        KeyCode::Char('c') => key.modifiers.contains(KeyModifiers::CONTROL),
        code => matches!(code, KeyCode::Char('q' | 'Q') | KeyCode::Esc),
    })
}

/// Without a terminal, prints the view once.
pub fn run(pid: u32, interval: Duration) -> Result<()> {
    let (mut latest, mut earlier) = (fetch(pid)?, None);
    if !io::stdout().is_terminal() {
        return Ok(writeln!(io::stdout(), "{}", latest.lines(pid, None, usize::MAX).join("\n"))?);
    }

    let screen = Screen::take()?;
    let (keys, inputs) = mpsc::channel();
    let updates = keys.clone();
    thread::spawn(move || while keys.send(Input::Terminal(event::read())).is_ok() {});
    thread::spawn(move || {
        thread::sleep(interval);
        while updates.send(Input::Overview(fetch(pid).map(Box::new))).is_ok() {
            thread::sleep(interval);
        }
    });
    loop {
        screen.draw(pid, &latest, earlier.as_ref())?;
        match inputs.recv()? {
            Input::Overview(next) => {
                let next = next.with_context(|| format!("lost process {pid}"))?;
                earlier = Some(std::mem::replace(&mut latest, *next));
            }
            Input::Terminal(event) => {
                if means_quit(&event?) {
                    return Ok(());
                }
            }
        }
    }
}
