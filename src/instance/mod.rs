//! A running throttlelab: it starts the parts and joins them. Commands go in; events go to the
//! ledger, the recording and any subscribers; snapshots come out.
//!
//! One thread serves all traffic and another keeps the books. Neither waits for the other except
//! at the engine's lock, so nothing that a face or a disk does can stall a request.

mod books;
mod control;
mod handle;
mod metrics;
mod presets;

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::oneshot;

use crate::config::ConfigError;
use crate::engine::Engine;
use crate::ledger::audit::{AuditOptions, Report};
use crate::platform;
use crate::proxy::{self, Gate, Proxy};
pub use crate::recording::RecordingStatus;
use crate::tls::Authority;
use crate::traffic::RunInfo;
pub use handle::Handle;
pub use presets::Flags;
use presets::Presets;

pub const DEFAULT_PORT: u16 = 8429;
/// How often events are folded and written when nobody asks sooner.
const BOOKKEEPING_EVERY: Duration = Duration::from_millis(25);
/// How often preset files are looked at. At rest that is the only wake-up.
const FILE_CHECK_EVERY: Duration = Duration::from_millis(100);

pub struct Options {
    pub listen: SocketAddr,
    pub proxy: proxy::Options,
    pub authority: Arc<Authority>,
    pub presets: Vec<String>,
    pub flags: Flags,
    pub seed: Option<u64>,
    pub record: Option<PathBuf>,
    pub audit: AuditOptions,
}

pub struct Instance {
    handle: Handle,
    serving: (oneshot::Sender<()>, JoinHandle<()>),
    bookkeeping: (mpsc::Sender<()>, JoinHandle<()>),
}

/// What a run leaves behind.
pub struct Finished {
    pub report: Report,
    pub recording: Option<RecordingStatus>,
}

/// Where a client on this machine reaches a listener on `address`.
pub fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V4(any) if any.ip().is_unspecified() => {
            (Ipv4Addr::LOCALHOST, any.port()).into()
        }
        SocketAddr::V6(any) if any.ip().is_unspecified() => {
            (Ipv6Addr::LOCALHOST, any.port()).into()
        }
        exact => exact,
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(platform::REUSES_ADDRESS)?;
    socket.bind(address)?;
    socket.listen(4_096)
}

fn keep_books(handle: &Handle, stopped: &mpsc::Receiver<()>) {
    let (mut wait, mut events, mut last_check) = (BOOKKEEPING_EVERY, 0, Instant::now());
    while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        if last_check.elapsed() >= FILE_CHECK_EVERY {
            last_check = Instant::now();
            handle.apply_edits();
        }
        handle.keep_up();
        let is_busy = std::mem::replace(&mut events, handle.events()) != events;
        wait = if is_busy { BOOKKEEPING_EVERY } else { FILE_CHECK_EVERY };
    }
}

impl Instance {
    pub fn start(options: Options) -> anyhow::Result<Self> {
        let listen = options.listen;
        if !listen.ip().is_loopback() && options.proxy.token.is_none() {
            let fix = "add --token TOKEN, or listen on 127.0.0.1";
            return Err(
                ConfigError(format!("{listen} would be open to other machines; {fix}")).into()
            );
        }
        let (presets, settings) = Presets::load(options.presets, options.flags)?;
        platform::prepare_to_serve()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { bind(listen) }).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow::anyhow!(
                "{listen} is already in use, perhaps by another throttlelab. Stop that, or choose \
                 another port with --listen 127.0.0.1:{} (port 0 picks a free one)",
                listen.port().saturating_add(1)
            ),
            _ => anyhow::anyhow!("cannot listen on {listen}: {error}. Choose another address with --listen"),
        })?;
        let address = listener.local_addr()?;

        let info = RunInfo {
            release: env!("CARGO_PKG_VERSION").into(),
            started: Timestamp::now(),
            // Small enough to be typed again, and to survive a JavaScript reader.
            seed: options.seed.unwrap_or_else(|| rand::random_range(0..1_000_000)),
            listen: address.to_string(),
            upstream: options.proxy.answerer.upstream(),
            bodies: options.proxy.record_bodies,
        };
        let gate = Arc::new(Gate::new(Engine::new(settings, info.seed, info.started)));
        let access = handle::Access {
            address,
            token: options.proxy.token.clone(),
            ca: options.authority.certificate_path().to_owned(),
        };
        let handle = Handle::new(info, access, gate.clone(), presets, options.audit);
        if let Some(path) = options.record {
            handle.start_recording(Some(path)).map_err(ConfigError)?;
        }

        let proxy = Proxy::new(
            options.proxy,
            address,
            gate,
            options.authority,
            control::service(handle.clone()),
        );
        let (stop_serving, stopped) = oneshot::channel();
        let serving = Builder::new().name("proxy".into()).spawn(move || {
            runtime.spawn(proxy.serve(listener));
            let _ = runtime.block_on(stopped);
            // Drops every connection, which settles the attempts still in flight.
            runtime.shutdown_timeout(Duration::from_millis(200));
        });
        let ((stop_bookkeeping, stopped), books) = (mpsc::channel(), handle.clone());
        let bookkeeping = Builder::new().name("books".into()).spawn(move || {
            keep_books(&books, &stopped);
        });
        Ok(Self {
            handle,
            serving: (stop_serving, serving.context("cannot start a thread")?),
            bookkeeping: (stop_bookkeeping, bookkeeping.context("cannot start a thread")?),
        })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Closes the port and every connection, ends the feeds and completes the recording.
    pub fn stop(self) -> Finished {
        let Self { handle, serving, bookkeeping } = self;
        drop((serving.0, bookkeeping.0));
        // A panic in either has already been reported.
        let _ = (serving.1.join(), bookkeeping.1.join());
        handle.close()
    }
}
