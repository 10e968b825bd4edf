//! CONNECT: a watched host's tunnel is opened up, and any other's is left untouched.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use rustls::server::{Accepted, Acceptor};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional_with_sizes};
use tokio_rustls::StartHandshake;

use super::body::{complaint, whole};
use super::dial::{Duplex, Stream};
use super::socket::Client;
use super::{Endpoint, Proxy, Request, Response};
use crate::traffic::{Event, TunnelFate};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

type Inside = BufReader<TokioIo<Upgraded>>;

impl Proxy {
    pub(super) async fn connect(
        self: Arc<Self>,
        request: Request,
        client: Arc<Client>,
        endpoint: Endpoint,
    ) -> Response {
        let to_us = self.pool.dialer().is_own(&endpoint);
        let mut far_side = None;
        if !to_us && !self.watches(&endpoint, None) {
            match self.open_tunnel(&endpoint, &client).await {
                Ok(stream) => far_side = Some(stream),
                Err(refusal) => return refusal,
            }
        }
        tokio::spawn(async move {
            let Ok(inside) = hyper::upgrade::on(request).await.map(TokioIo::new) else { return };
            match far_side {
                Some(stream) => splice(inside, stream).await,
                None if to_us => self.serve_http(inside, client, None).await,
                // Small, so that all but the first few bytes bypass it.
                None => {
                    self.intercept(BufReader::with_capacity(2_048, inside), client, endpoint).await;
                }
            }
        });
        Response::new(whole(""))
    }

    async fn open_tunnel(&self, endpoint: &Endpoint, client: &Client) -> Result<Stream, Response> {
        if let Some(reason) = self.blocks(endpoint, None) {
            return Err(complaint(403, &reason));
        }
        let opened = self.pool.dialer().for_tunnel(endpoint, client.reach()).await;
        let stream = opened.map_err(|reason| self.unreachable(endpoint.to_string(), &reason))?;
        self.gate.tunnel(endpoint.to_string(), TunnelFate::Passed, None);
        Ok(stream)
    }

    async fn intercept(
        self: Arc<Self>,
        mut inside: Inside,
        client: Arc<Client>,
        endpoint: Endpoint,
    ) {
        match inside.fill_buf().await {
            Ok([TLS_HANDSHAKE_RECORD, ..]) => {}
            Ok([]) | Err(_) => return,
            Ok(start) if start.starts_with(b"PRI *") => {
                return self.tunnel_after_all(inside, &[], &client, &endpoint).await;
            }
            // Node sends plain HTTP through CONNECT too.
            Ok(_) => {
                return self
                    .serve_http(inside, client, Some(Endpoint { tls: false, ..endpoint }))
                    .await;
            }
        }
        let mut hello_bytes = Vec::new();
        let accepted = match in_time(read_hello(&mut inside, &mut hello_bytes)).await {
            Ok(accepted) => accepted,
            Err(error) => {
                return self.handshake_failed(&endpoint, unusable(&error));
            }
        };
        let hello = accepted.client_hello();
        if hello.alpn().is_some_and(|mut offered| offered.all(|protocol| protocol != b"http/1.1")) {
            return self.tunnel_after_all(inside, &hello_bytes, &client, &endpoint).await;
        }
        let config = match self
            .authority
            .server_config(hello.server_name().unwrap_or(&endpoint.name))
        {
            Ok(config) => config,
            Err(error) => {
                return self
                    .handshake_failed(&endpoint, format!("cannot make its certificate: {error}"));
            }
        };
        let secured =
            match in_time(StartHandshake::from_parts(accepted, inside).into_stream(config)).await {
                Ok(secured) => secured,
                Err(error) => {
                    return self.handshake_failed(&endpoint, self.diagnose(&error));
                }
            };
        self.serve_http(secured, client, Some(endpoint)).await;
    }

    /// For a client that speaks only HTTP/2, such as gRPC, which we cannot meter.
    async fn tunnel_after_all(
        &self,
        inside: Inside,
        already_read: &[u8],
        client: &Client,
        endpoint: &Endpoint,
    ) {
        if let Ok(mut stream) = self.open_tunnel(endpoint, client).await
            && stream.write_all(already_read).await.is_ok()
            && stream.flush().await.is_ok()
        {
            splice(inside, stream).await;
        }
    }

    /// Why a handshake failed after the client's first message.
    fn diagnose(&self, error: &io::Error) -> String {
        let what = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::PeerIncompatible(_)) => return unusable(error),
            Some(rustls::Error::AlertReceived(_)) => "rejected our CA",
            // Node sends no alert, so it looks the same as a client that gave up just then.
            _ => "left the handshake, most likely because it rejected our CA",
        };
        format!(
            "the client {what} ({error}). Make it trust {}: `throttlelab env` prints the \
             variables and `throttlelab run` sets them. A base URL needs no certificate",
            self.authority.certificate_path().display()
        )
    }

    fn handshake_failed(&self, endpoint: &Endpoint, detail: String) {
        self.gate.note(|at| Event::Handshake { at, host: endpoint.to_string(), detail });
    }
}

fn unusable(error: &io::Error) -> String {
    format!("the client's TLS is not usable: {error}")
}

async fn in_time<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(HANDSHAKE_TIMEOUT, step).await?
}

/// Reads the client's first TLS message, keeping its bytes in case the tunnel is passed on.
async fn read_hello(inside: &mut Inside, seen: &mut Vec<u8>) -> io::Result<Accepted> {
    let mut acceptor = Acceptor::default();
    loop {
        let available = inside.fill_buf().await?;
        let taken = acceptor.read_tls(&mut &*available)?;
        seen.extend_from_slice(&available[..taken]);
        inside.consume(taken);
        match acceptor.accept() {
            Ok(Some(accepted)) => return Ok(accepted),
            Ok(None) if taken > 0 => {}
            Ok(None) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err((error, mut alert)) => {
                let mut bytes = Vec::new();
                alert.write_all(&mut bytes)?;
                // The client may have left already.
                let _ = inside.write_all(&bytes).await;
                return Err(io::Error::other(error));
            }
        }
    }
}

async fn splice(mut near: impl Duplex, mut far: Stream) {
    const BUFFER: usize = 32 << 10;
    if let Err(error) = copy_bidirectional_with_sizes(&mut near, &mut far, BUFFER, BUFFER).await {
        tracing::debug!(%error, "a tunnel ended early");
    }
}
