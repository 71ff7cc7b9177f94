//! The run's end of the link. No screen can hold it up: one that falls behind is sent a fresh snapshot.

use super::{GREETING, RunMessage, peer, write_line};
use crate::command::Reply;
use crate::record::Entry;
use crate::run::{Inbox, SessionInput};
use crate::timeline::Timeline;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

pub type ClientId = u64;

const QUEUE_LIMIT: usize = 5000;
const CLIENT_LIMIT: usize = 16;
const COMMAND_LIMIT: u64 = 1 << 16;

struct Subscriber {
    id: ClientId,
    queue: Sender<Arc<RunMessage>>,
    queued: Arc<AtomicUsize>,
    /// It has missed entries, or has only just joined.
    behind: bool,
    /// Closed when all that was queued has been written.
    written: Receiver<()>,
}

impl Subscriber {
    fn send(&self, message: Arc<RunMessage>) {
        self.queued.fetch_add(1, Ordering::Relaxed);
        let _ = self.queue.send(message);
    }

    fn send_snapshot(&mut self, timeline: &Timeline) {
        self.behind = false;
        self.send(Arc::new(RunMessage::Snapshot(Box::new(timeline.clone()))));
    }
}

pub struct ScreenServer {
    subscribers: Vec<Subscriber>,
    joined: ClientId,
    inbox: Inbox,
}

impl ScreenServer {
    pub fn new(inbox: &Inbox) -> Self {
        Self { subscribers: Vec::new(), joined: 0, inbox: inbox.clone() }
    }

    /// Where it cannot listen, the run still works; it only cannot be attached to.
    pub fn listen(&self, listener: UnixListener) {
        let inbox = self.inbox.clone();
        let _ = thread::Builder::new().name("iodyno-listen".into()).spawn(move || {
            for mut stream in listener.incoming().map_while(Result::ok) {
                if peer(&stream).is_some_and(|user| user.is_root() || user == rustix::process::geteuid()) {
                    inbox.send(SessionInput::Joined(stream));
                } else {
                    let _ = stream.set_nonblocking(true).and_then(|()| stream.write_all(b"refused\n"));
                }
            }
        });
    }

    /// `None` if there is no room for another.
    pub fn join(&mut self, stream: UnixStream) -> Option<ClientId> {
        if self.subscribers.len() >= CLIENT_LIMIT {
            return None;
        }
        let incoming = stream.try_clone().ok()?;
        self.joined += 1;
        let id = self.joined;
        let inbox = self.inbox.clone();
        let queued = Arc::<AtomicUsize>::default();
        let (queue, messages) = channel();
        let (writing, written) = channel();
        self.subscribers.push(Subscriber { id, queue, queued: queued.clone(), behind: true, written });
        let _ = thread::Builder::new().name("iodyno-send".into()).spawn(move || {
            let _writing = writing;
            write_messages(&stream, &messages, &queued)
        });
        let _ = thread::Builder::new().name("iodyno-receive".into()).spawn(move || {
            let mut reader = BufReader::new(incoming);
            let mut line = String::new();
            while reader.by_ref().take(COMMAND_LIMIT).read_line(&mut line).is_ok() {
                let Ok(command) = serde_json::from_str(&std::mem::take(&mut line)) else { break };
                inbox.send(SessionInput::Command(id, command));
            }
            inbox.send(SessionInput::Left(id));
        });
        Some(id)
    }

    pub fn leave(&mut self, client: ClientId) {
        self.subscribers.retain(|subscriber| subscriber.id != client);
    }

    pub fn reply(&self, client: ClientId, reply: Reply) {
        let listening = self.subscribers.iter().find(|subscriber| {
            subscriber.id == client && subscriber.queued.load(Ordering::Relaxed) < QUEUE_LIMIT
        });
        if let Some(subscriber) = listening {
            subscriber.send(Arc::new(RunMessage::Reply(reply)));
        }
    }

    pub fn broadcast(&mut self, entry: Entry) {
        let message = Arc::new(RunMessage::Entry(Box::new(entry)));
        for subscriber in &mut self.subscribers {
            subscriber.behind |= subscriber.queued.load(Ordering::Relaxed) >= QUEUE_LIMIT;
            if !subscriber.behind {
                subscriber.send(message.clone());
            }
        }
    }

    pub fn catch_up(&mut self, timeline: &Timeline) {
        let ready = self
            .subscribers
            .iter_mut()
            .filter(|subscriber| subscriber.behind && subscriber.queued.load(Ordering::Relaxed) == 0);
        for subscriber in ready {
            subscriber.send_snapshot(timeline);
        }
    }

    /// Gives each screen a moment to hear how it ended.
    pub fn close(&mut self, timeline: &Timeline) {
        for subscriber in self.subscribers.iter_mut().filter(|subscriber| subscriber.behind) {
            subscriber.send_snapshot(timeline);
        }
        let written: Vec<_> = self.subscribers.drain(..).map(|subscriber| subscriber.written).collect();
        let deadline = std::time::Instant::now() + Duration::from_secs(2);
        for written in written {
            let _ = written.recv_timeout(deadline.saturating_duration_since(std::time::Instant::now()));
        }
    }
}

fn write_messages(
    stream: &UnixStream,
    messages: &Receiver<Arc<RunMessage>>,
    queued: &AtomicUsize,
) -> std::io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, stream);
    writeln!(out, "{GREETING}")?;
    while let Ok(first) = messages.recv() {
        for message in [first].into_iter().chain(messages.try_iter()) {
            write_line(&mut out, &*message)?;
            queued.fetch_sub(1, Ordering::Relaxed);
        }
        out.flush()?;
    }
    Ok(())
}
