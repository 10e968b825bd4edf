//! Taking the terminal over, and giving it back on every way out.

use std::io::{self, BufWriter, Stdout, stdout};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::{panic, thread};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
    Event, MouseEventKind,
};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue, style};
use parking_lot::ReentrantMutex;
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

use crate::platform;

/// Most frames go out in one write.
const FRAME_BYTES: usize = 32 << 10;

static TAKEN: AtomicBool = AtomicBool::new(false);
/// Keeps a frame from being drawn over the message of another thread's panic.
static DRAWING: ReentrantMutex<()> = ReentrantMutex::new(());

pub struct Screen {
    /// Never dropped: ratatui would show the cursor then, and panic if the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    has_mouse: bool,
    suspending: Arc<AtomicBool>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let output = BufWriter::with_capacity(FRAME_BYTES, stdout());
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(output))?),
            has_mouse: true,
            suspending: platform::catch_suspension()?,
        };
        let report_panic = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            give_back();
            report_panic(panic);
        }));
        // The theme has already taken NO_COLOR into account, and `--theme` overrides it.
        style::force_color_output(true);
        take()?;
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let _drawing = DRAWING.lock();
        if !TAKEN.load(Ordering::SeqCst) {
            return Err(io::Error::other("another thread panicked"));
        }
        queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
        self.terminal.draw(draw)?;
        execute!(self.terminal.backend_mut(), EndSynchronizedUpdate)
    }

    pub fn take_mouse(&mut self, taken: bool) -> io::Result<()> {
        self.has_mouse = taken;
        if taken {
            execute!(stdout(), EnableMouseCapture)
        } else {
            execute!(stdout(), DisableMouseCapture)
        }
    }

    pub fn told_to_suspend(&self) -> bool {
        self.suspending.swap(false, Ordering::SeqCst)
    }

    /// Hands the terminal to the shell, and returns once the process is resumed.
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        platform::suspend()?;
        take()?;
        self.take_mouse(self.has_mouse)?;
        self.suspending.store(false, Ordering::SeqCst);
        self.repaint()
    }

    /// Makes the next frame draw every cell.
    pub fn repaint(&mut self) -> io::Result<()> {
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn take() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    TAKEN.store(true, Ordering::SeqCst);
    execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste, EnableMouseCapture)
}

fn give_back() {
    let _drawing = DRAWING.lock();
    if TAKEN.swap(false, Ordering::SeqCst) {
        // A terminal that has hung up fails both, and needs neither.
        let _ = execute!(
            stdout(),
            EndSynchronizedUpdate,
            DisableMouseCapture,
            DisableBracketedPaste,
            LeaveAlternateScreen,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
    }
}

/// Asks the terminal to put `text` on its clipboard (OSC 52), which works over SSH too.
pub fn copy(text: &str) -> io::Result<()> {
    execute!(stdout(), CopyToClipboard::to_clipboard_from(text))
}

/// Reads on a thread of its own, since crossterm's reader never returns after a hang-up.
pub fn input() -> io::Result<Receiver<Event>> {
    let (sender, receiver) = mpsc::sync_channel(256);
    let pass_on = move |event: Event| {
        // Each would cost a frame, and none does anything.
        let idle = event.as_mouse_event().is_some_and(|mouse| {
            matches!(
                mouse.kind,
                MouseEventKind::Moved | MouseEventKind::Drag(_) | MouseEventKind::Up(_)
            )
        });
        idle || sender.send(event).is_ok()
    };
    thread::Builder::new()
        .name("input".into())
        .spawn(move || while event::read().is_ok_and(&pass_on) {})?;
    Ok(receiver)
}
