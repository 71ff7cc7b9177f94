//! A pseudo-terminal with an emulator behind it.

use super::{Lab, PATIENCE, wait_until};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub struct Terminal {
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    emulator: Arc<Mutex<vt100::Parser>>,
    pub deaf: Arc<AtomicBool>,
    pub received_bytes: Arc<AtomicU64>,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, pixel_width: 0, pixel_height: 0 }
}

impl Terminal {
    pub fn open(lab: &Lab, arguments: &str) -> Self {
        Self::sized(lab, arguments, 140, 45)
    }

    pub fn sized(lab: &Lab, arguments: &str, columns: u16, rows: u16) -> Self {
        let pair = portable_pty::native_pty_system().openpty(size(columns, rows)).unwrap();
        let mut command = CommandBuilder::from_argv(
            ["bash", "-c", &format!("exec iodyno {arguments}")].map(Into::into).into(),
        );
        command.cwd(lab.0.path());
        for (name, value) in lab.environment().into_iter().chain([("TERM", "xterm-256color".into())]) {
            command.env(name, value);
        }
        command.env_remove("SUDO_UID");
        let terminal = Self {
            child: pair.slave.spawn_command(command).unwrap(),
            keys: pair.master.take_writer().unwrap(),
            master: pair.master,
            emulator: Arc::new(Mutex::new(vt100::Parser::new(
                rows.try_into().unwrap(),
                columns.try_into().unwrap(),
                0,
            ))),
            deaf: Arc::default(),
            received_bytes: Arc::default(),
        };
        let mut output = terminal.master.try_clone_reader().unwrap();
        let emulator = terminal.emulator.clone();
        let deaf = terminal.deaf.clone();
        let received = terminal.received_bytes.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 14];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                emulator.lock().unwrap().process(&buffer[..count]);
                received.fetch_add(count as u64, Ordering::Relaxed);
                while deaf.load(Ordering::Relaxed) && Arc::strong_count(&deaf) > 1 {
                    std::thread::sleep(Duration::from_millis(20));
                }
            }
        });
        terminal
    }

    pub fn process(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn text(&self) -> String {
        self.emulator.lock().unwrap().screen().contents()
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn expect(&mut self, words: &str) -> &mut Self {
        let started = Instant::now();
        while !self.text().contains(words) {
            assert!(started.elapsed() < PATIENCE, "no {words:?} in:\n{}", self.text());
            std::thread::sleep(Duration::from_millis(2));
        }
        self
    }

    /// A question may begin with a path, so where its lines break depends on where the tests run.
    #[track_caller]
    pub fn asks(&mut self, words: &str) -> &mut Self {
        self.expect("Are you sure?");
        wait_until(words, || self.question().contains(words));
        self
    }

    /// The lines inside the question's box, joined.
    fn question(&self) -> String {
        let text = self.text();
        let mut lines = text.lines().skip_while(|line| !line.contains("╭ Are you sure?"));
        let top = lines.next().unwrap_or_default();
        let left = top.split("╭ Are you sure?").next().unwrap().chars().count();
        let mut words = Vec::new();
        for line in lines {
            let mut cells = line.chars().skip(left);
            if cells.next() != Some('│') {
                break;
            }
            words.push(cells.take_while(|cell| *cell != '│').collect::<String>().trim().to_owned());
        }
        words.join(" ")
    }

    pub fn wait(&mut self, seconds: f64) -> &mut Self {
        std::thread::sleep(Duration::from_secs_f64(seconds));
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.master.resize(size(columns, rows)).unwrap();
        self
    }

    pub fn is_cooked(&self) -> bool {
        format!("{:?}", self.master.get_termios().unwrap().local_flags).contains("ICANON")
    }

    #[track_caller]
    pub fn status(&mut self) -> u32 {
        wait_until("it exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().exit_code()
    }

    /// It ends with this status, and leaves the terminal as it found it.
    #[track_caller]
    pub fn exits(&mut self, status: u32) -> &mut Self {
        assert_eq!(self.status(), status, "{}", self.text());
        wait_until("the screen is given back", || {
            let emulator = self.emulator.lock().unwrap();
            !emulator.screen().alternate_screen() && !emulator.screen().hide_cursor()
        });
        assert!(self.is_cooked());
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            super::signal(self.process(), rustix::process::Signal::TERM);
        }
    }
}
