//! The worker's end of its socket.

use std::io::Write;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

use anyhow::Result;
use hipfarm_proto::limits;
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::worker_request::Request;
use hipfarm_proto::wire::{WorkerEvent, WorkerRequest};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, recv};
use prost::Message;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

use crate::processes;

/// How both ends tell one message from the next.
pub fn frames() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(limits::CASE_LIST).new_codec()
}

pub struct Link {
    /// It blocks, so that a built-in case can report without a runtime's help.
    socket: AsyncFd<UnixStream>,
    frames: LengthDelimitedCodec,
    heard: BytesMut,
    unsaid: BytesMut,
}

impl Link {
    pub fn open() -> Result<Link> {
        let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        socket.peer_addr().map_err(|_| anyhow::anyhow!("only an agent starts a worker"))?;
        let watched = socket.try_clone()?;
        // A thread, so that the agent's going is noticed while a case hangs. Only a hang-up wakes it.
        std::thread::spawn(move || {
            let mut hang_up = [PollFd::new(watched.as_fd(), PollFlags::empty())];
            while poll(&mut hang_up, PollTimeout::NONE) == Err(Errno::EINTR) {}
            processes::end_descendants();
            // SAFETY: `_exit` has no preconditions. `exit` would run the GPU runtime's handlers,
            // which wait for a hung kernel.
            unsafe { nix::libc::_exit(0) }
        });
        Ok(Link {
            // SAFETY: the stream owns its descriptor, and nothing takes the stream out again.
            socket: unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }
                .map_err(std::io::Error::from)?,
            frames: frames(),
            heard: BytesMut::new(),
            unsaid: BytesMut::new(),
        })
    }

    /// Nothing is lost if it is cancelled. If the agent has gone, the other thread is about to end the process.
    pub async fn request(&mut self) -> Request {
        match self.read().await {
            Some(request) => request,
            None => std::future::pending().await,
        }
    }

    async fn read(&mut self) -> Option<Request> {
        loop {
            if let Some(frame) = self.frames.decode(&mut self.heard).ok()? {
                return WorkerRequest::decode(frame).ok()?.request;
            }
            let (mut ready, mut buffer) = (self.socket.readable().await.ok()?, [0; 4096]);
            match recv(self.socket.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT) {
                Ok(count @ 1..) => {
                    self.heard.extend_from_slice(&buffer[..count]);
                    if count < buffer.len() {
                        ready.clear_ready();
                    }
                }
                Err(Errno::EAGAIN) => ready.clear_ready(),
                Ok(_) | Err(_) => return None,
            }
        }
    }

    /// It goes with the next thing that is said, which spares the agent a wake-up.
    pub fn say_later(&mut self, event: Event) {
        let event = WorkerEvent { event: Some(event) }.encode_to_vec();
        if self.frames.encode(&event[..], &mut self.unsaid).is_err() {
            let most = limits::CASE_LIST / limits::MIB;
            self.say_later(Event::Error(format!("the list of its cases is larger than {most} MiB")));
        }
    }

    pub fn say(&mut self, event: Event) {
        self.say_later(event);
        let _ = self.socket.get_ref().write_all(&self.unsaid.split());
    }
}
