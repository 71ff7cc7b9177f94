//! The terminal: taken over, read on a thread, and given back on every way out.

use anyhow::{Context, Result};
use crossterm::event::{self, KeyEvent, KeyEventKind};
use crossterm::{cursor, terminal};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{TerminalOptions, Viewport};
use std::io::{BufWriter, Stdout, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A serial console gives its size as 0 by 0 until somebody sets it.
const UNSTATED_SIZE: Rect = Rect::new(0, 0, 80, 24);

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    reading: Arc<AtomicBool>,
}

/// `None` is a change of size.
pub type TerminalInput = Option<KeyEvent>;

fn stated_size() -> Option<terminal::WindowSize> {
    terminal::window_size().ok().filter(|size| size.columns > 0 && size.rows > 0)
}

pub fn columns() -> u16 {
    stated_size().map_or(UNSTATED_SIZE.width, |size| size.columns)
}

fn restore() {
    let _ = terminal::disable_raw_mode();
    let _ = crossterm::execute!(stdout(), terminal::LeaveAlternateScreen, cursor::Show);
}

fn take_over() -> std::io::Result<()> {
    terminal::enable_raw_mode()?;
    crossterm::execute!(
        stdout(),
        terminal::EnterAlternateScreen,
        terminal::Clear(terminal::ClearType::All),
        cursor::Hide
    )
}

/// Whether there is something to [`hear`] within a tenth of a second.
pub fn has_input() -> std::io::Result<bool> {
    // crossterm sleeps for the whole milliseconds that are left and spins through the rest, so the rest is kept small.
    event::poll(Duration::from_micros(100_050))
}

/// Waits for a key or a change of size.
pub fn hear() -> std::io::Result<TerminalInput> {
    Ok(event::read()?.as_key_event().filter(|key| key.kind != KeyEventKind::Release))
}

impl Terminal {
    pub fn open() -> Result<Self> {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            earlier(panic);
            // Whichever thread it was, the screen cannot go on. A run is another process, and is not harmed.
            std::process::exit(101);
        }));
        let viewport =
            if stated_size().is_some() { Viewport::Fullscreen } else { Viewport::Fixed(UNSTATED_SIZE) };
        // A frame goes out in one write, so that it never shows half drawn.
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 18, stdout()));
        let screen = ratatui::Terminal::with_options(backend, TerminalOptions { viewport });
        let opened = screen
            .map(|screen| Self { screen, reading: Arc::new(true.into()) })
            .and_then(|terminal| take_over().map(|()| terminal));
        opened.context("cannot take over the terminal; --headless runs without it")
    }

    /// For a screen with nothing to finish first.
    pub fn leave_on_signals(&self) -> std::io::Result<()> {
        let mut signals =
            signal_hook::iterator::Signals::new([libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM])?;
        let leave = move || {
            if let Some(signal) = signals.forever().next() {
                restore();
                signal_hook::low_level::exit(128 + signal);
            }
        };
        std::thread::Builder::new().name("iodyno-signals".into()).spawn(leave).map(drop)
    }

    /// Passes on keys from a thread, which hears them even while drawing is held up.
    pub fn listen(
        &self,
        mut pass_on: impl FnMut(std::io::Result<TerminalInput>) + Send + 'static,
    ) -> std::io::Result<()> {
        let reading = self.reading.clone();
        let listen = move || {
            while reading.load(Ordering::Relaxed) {
                match has_input() {
                    Ok(ready) if ready && reading.load(Ordering::Relaxed) => pass_on(hear()),
                    Ok(_) => {}
                    Err(error) => return pass_on(Err(error)),
                }
            }
        };
        std::thread::Builder::new().name("iodyno-keys".into()).spawn(listen).map(drop)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut ratatui::Frame<'_>)) -> std::io::Result<()> {
        self.screen.draw(draw).map(drop)
    }

    /// Takes the terminal anew, after something else has had it.
    pub fn resume(&mut self) -> std::io::Result<()> {
        let _ = terminal::disable_raw_mode();
        take_over()?;
        // Forgetting the last frame makes the next one whole.
        self.screen.swap_buffers();
        self.screen.swap_buffers();
        Ok(())
    }

    /// Lets another program have it for a while.
    pub fn lend<T>(&mut self, borrower: impl FnOnce() -> T) -> std::io::Result<T> {
        let _ = terminal::disable_raw_mode();
        let outcome = borrower();
        self.resume().map(|()| outcome)
    }

    /// Ctrl-Z. The run is another process, and goes on.
    pub fn suspend(&mut self) -> std::io::Result<()> {
        restore();
        signal_hook::low_level::raise(libc::SIGSTOP)?;
        self.resume()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.reading.store(false, Ordering::Relaxed);
        restore();
        // ratatui would otherwise print a complaint, and panic doing so, if the terminal has gone.
        if self.screen.show_cursor().is_err() {
            std::process::exit(128 + libc::SIGHUP);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Terminal;
    use portable_pty::{CommandBuilder, PtySize};
    use std::io::Read;

    const CHILD: &str = "IODYNO_PANIC";

    /// It runs itself again, on a pseudo-terminal.
    #[test]
    fn a_panic_on_any_thread_gives_the_terminal_back_before_its_message() {
        if std::env::var_os(CHILD).is_some() {
            let _terminal = Terminal::open().unwrap();
            let _ = std::thread::spawn(|| panic!("on purpose")).join();
            std::process::exit(0);
        }
        let pair = portable_pty::native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_on_any_thread"]);
        command.env(CHILD, "1");
        let mut child = pair.slave.spawn_command(command).unwrap();
        let mut printed = Vec::new();
        drop(pair.slave);
        let _ = pair.master.try_clone_reader().unwrap().read_to_end(&mut printed);
        let printed = String::from_utf8_lossy(&printed);
        let order = ["\x1b[?1049h", "\x1b[?1049l", "on purpose"].map(|mark| printed.find(mark).expect(mark));
        assert!(order.is_sorted() && child.wait().unwrap().exit_code() == 101, "{printed:?}");
        assert!(format!("{:?}", pair.master.get_termios().unwrap().local_flags).contains("ICANON"));
    }
}
