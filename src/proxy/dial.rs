//! Opening a connection to another server: directly or through the environment's proxy, with
//! verified TLS, and never back to ourselves.

use std::error::Error;
use std::future::{Ready, ready};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tower_service::Service;

use super::Endpoint;
use super::batched::Batched;
use crate::platform::OUT_OF_DESCRIPTORS;
use crate::tls::{Trust, certificate_advice};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// An address that is silent this long gives way to the host's next, as a dead IPv6 route does.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_secs(3);
const OUT_OF_REACH: &str = "a remote client may not reach this machine's own services";

pub(super) trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}
pub(super) type Stream = Box<dyn Duplex>;

/// Which addresses a connection may go to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reach {
    Anywhere,
    /// For a remote client, which must not get at this machine's private services through us.
    Outside,
}

/// An open connection for HTTP.
pub(super) struct Dialed {
    pub stream: Stream,
    /// Set if it leads to a forward proxy, which takes whole URLs.
    pub forward_proxy: Option<Intercept>,
}

pub(super) struct Dialer {
    own: SocketAddr,
    trust: Trust,
    proxies: Matcher,
}

/// An error with its causes, which is where hyper and rustls keep the reason.
pub(super) fn explained(error: &dyn Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

/// A model can think for longer than a NAT or a load balancer remembers a silent connection. The
/// probes also find a peer that has gone without a word.
pub(super) fn keep_alive(stream: &TcpStream) {
    let probes = socket2::TcpKeepalive::new().with_time(Duration::from_secs(30));
    // It fails only on a connection that is already gone.
    let _ = socket2::SockRef::from(stream).set_tcp_keepalive(&probes);
}

/// What to do about `error`, if it says that there are too many open files.
pub(super) fn descriptor_advice(error: &io::Error) -> Option<&'static str> {
    let advice = "A stream takes two: open fewer at once, or raise the hard limit (ulimit -Hn)";
    OUT_OF_DESCRIPTORS.contains(&error.raw_os_error()?).then_some(advice)
}

async fn resolve(endpoint: &Endpoint) -> Result<impl Iterator<Item = SocketAddr>, String> {
    // Names under `localhost` are loopback by definition, whatever a DNS server would say.
    let name = if endpoint.name.ends_with(".localhost") { "localhost" } else { &endpoint.name };
    tokio::net::lookup_host((name, endpoint.port)).await.map_err(|error| {
        // With no descriptor to spare, the system only says that it does not know the name.
        let error = tokio::net::TcpSocket::new_v4().err().unwrap_or(error);
        let advice = descriptor_advice(&error).unwrap_or("Check the name and the network");
        format!("{error}. {advice}")
    })
}

fn is_private_to_this_machine(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_unspecified() || ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unspecified() || ip.is_unicast_link_local(),
    }
}

impl Dialer {
    pub fn new(own: SocketAddr, trust: Trust) -> Self {
        Self { own, trust, proxies: Matcher::from_env() }
    }

    /// Whether `endpoint` is this listener, going by its spelling.
    pub fn is_own(&self, endpoint: &Endpoint) -> bool {
        let own = self.own.ip();
        endpoint.port == self.own.port()
            && match endpoint.name.parse::<IpAddr>() {
                Ok(ip) => ip == own || own.is_unspecified() && ip.is_loopback(),
                Err(_) => endpoint.is_loopback() && (own.is_loopback() || own.is_unspecified()),
            }
    }

    /// A connection for HTTP requests to `endpoint`. The error is worded for the user.
    pub async fn for_http(&self, endpoint: &Endpoint, reach: Reach) -> Result<Dialed, String> {
        let takes_urls = |proxy: &Intercept| !endpoint.tls && !is_socks(proxy);
        let forward_proxy = self.proxy_for(endpoint, reach).filter(takes_urls);
        let stream = in_time(endpoint, async {
            match &forward_proxy {
                Some(proxy) => self.to_proxy(proxy, endpoint, reach).await,
                None => self.secure(self.open(endpoint, reach).await?, endpoint).await,
            }
        });
        Ok(Dialed { stream: stream.await?, forward_proxy })
    }

    /// A connection that carries a client's own bytes to `endpoint`.
    pub async fn for_tunnel(&self, endpoint: &Endpoint, reach: Reach) -> Result<Stream, String> {
        in_time(endpoint, self.open(endpoint, reach)).await
    }

    fn proxy_for(&self, endpoint: &Endpoint, reach: Reach) -> Option<Intercept> {
        let proxy = self.proxies.intercept(&endpoint.url().parse().ok()?)?;
        let at = proxy_endpoint(&proxy)?;
        // A proxy elsewhere would take `localhost` to mean itself. And a shell that `env` has set
        // up names us as its proxy.
        let useless = endpoint.is_loopback() && (!at.is_loopback() || reach == Reach::Outside);
        (!useless && !self.is_own(&at)).then_some(proxy)
    }

    async fn open(&self, endpoint: &Endpoint, reach: Reach) -> Result<Stream, String> {
        let Some(proxy) = self.proxy_for(endpoint, reach) else {
            return Ok(Box::new(Batched::new(self.tcp(endpoint, reach).await?)));
        };
        let opened = Opened(Some(self.to_proxy(&proxy, endpoint, reach).await?));
        let at = proxy.uri().clone();
        let target = format!("https://{}:{}", endpoint.bracketed(), endpoint.port);
        let target: Uri = target.parse().map_err(|error| explained(&error))?;
        let tunnelled = if is_socks(&proxy) {
            let mut socks = SocksV5::new(at, opened);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.call(target).await.map_err(|error| error.to_string())
        } else {
            let credentials = proxy.basic_auth().cloned();
            let mut tunnel =
                credentials.into_iter().fold(Tunnel::new(at, opened), Tunnel::with_auth);
            tunnel.call(target).await.map_err(|error| explained(&error))
        };
        tunnelled.map(TokioIo::into_inner).map_err(|error| through(&proxy, &error))
    }

    async fn to_proxy(
        &self,
        proxy: &Intercept,
        target: &Endpoint,
        reach: Reach,
    ) -> Result<Stream, String> {
        let at = proxy_endpoint(proxy).ok_or("the proxy's URL has no host")?;
        // A proxy on this machine would go where we may not. It may know names that we do not.
        let is_private = |address: SocketAddr| is_private_to_this_machine(address.ip());
        if reach == Reach::Outside
            && at.is_loopback()
            && resolve(target).await.is_ok_and(|mut addresses| addresses.any(is_private))
        {
            return Err(OUT_OF_REACH.into());
        }
        // Not batched: hyper-util's handshakes never flush, so TLS would keep a write that had to wait.
        let stream =
            async { self.secure(Box::new(self.tcp(&at, Reach::Anywhere).await?), &at).await };
        stream.await.map_err(|error| through(proxy, &error))
    }

    async fn tcp(&self, endpoint: &Endpoint, reach: Reach) -> Result<TcpStream, String> {
        let mut addresses = (resolve(endpoint).await?)
            .filter(|address| reach == Reach::Anywhere || !is_private_to_this_machine(address.ip()))
            .peekable();
        let mut failure = OUT_OF_REACH.to_owned();
        while let Some(address) = addresses.next() {
            let patience =
                if addresses.peek().is_some() { NEXT_ADDRESS_AFTER } else { CONNECT_TIMEOUT };
            match tokio::time::timeout(patience, self.connect(address)).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => {
                    let advice = descriptor_advice(&error)
                        .unwrap_or("Check the address and that the server is running");
                    failure = format!("{error}. {advice}");
                }
                Err(elapsed) => failure = elapsed.to_string(),
            }
        }
        Err(failure)
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(address).await?;
        // Checked on the open socket, since any name or address of this machine could lead here.
        let (peer, own) = (stream.peer_addr()?, self.own.ip());
        let on_this_machine =
            peer.ip().to_canonical().is_loopback() || peer.ip() == stream.local_addr()?.ip();
        if peer.port() == self.own.port()
            && (peer.ip().to_canonical() == own || own.is_unspecified() && on_this_machine)
        {
            return Err(io::Error::other("that is throttlelab's own port"));
        }
        stream.set_nodelay(true)?;
        keep_alive(&stream);
        Ok(stream)
    }

    async fn secure(&self, stream: Stream, endpoint: &Endpoint) -> Result<Stream, String> {
        if !endpoint.tls {
            return Ok(stream);
        }
        let name =
            ServerName::try_from(endpoint.name.to_string()).map_err(|error| error.to_string())?;
        let connector = self.trust.connector().map_err(|error| {
            format!("{error}. Install the system's CA certificates, or pass --upstream-ca FILE")
        })?;
        match connector.connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(flaw)) => {
                    format!("{error}. {}", certificate_advice(flaw))
                }
                _ => format!(
                    "TLS failed: {error}. If the server speaks plain HTTP, name it with http://"
                ),
            }),
        }
    }
}

async fn in_time(
    endpoint: &Endpoint,
    open: impl Future<Output = Result<Stream, String>>,
) -> Result<Stream, String> {
    let late = |_| Err(format!("no answer in {}s. Check the network", CONNECT_TIMEOUT.as_secs()));
    let opened = tokio::time::timeout(CONNECT_TIMEOUT, open).await.unwrap_or_else(late);
    opened.map_err(|reason| format!("cannot reach {endpoint}: {reason}"))
}

fn is_socks(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}

fn proxy_endpoint(proxy: &Intercept) -> Option<Endpoint> {
    Endpoint::at(proxy.uri().authority()?, proxy.uri().scheme_str() == Some("https"))
}

fn through(proxy: &Intercept, error: &str) -> String {
    format!("through the proxy {} that HTTPS_PROXY or HTTP_PROXY names: {error}", proxy.uri())
}

/// Hands hyper-util's proxy handshakes a connection that is already open.
struct Opened(Option<Stream>);

impl Service<Uri> for Opened {
    type Response = TokioIo<Stream>;
    type Error = io::Error;
    type Future = Ready<io::Result<TokioIo<Stream>>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().map(TokioIo::new).ok_or_else(|| io::ErrorKind::NotConnected.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_silent_upstream_is_probed() {
        let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let dialer = Dialer::new(([127, 0, 0, 1], 1).into(), Trust::default());
        let stream = dialer.connect(server.local_addr().unwrap()).await.unwrap();
        assert!(socket2::SockRef::from(&stream).keepalive().unwrap());
    }

    #[tokio::test]
    async fn a_remote_client_cannot_reach_our_loopback_by_any_name() {
        let service = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (own, at) = (([127, 0, 0, 1], 1).into(), service.local_addr().unwrap());
        // Directly, and with the same listener standing in for a proxy on this machine.
        for proxies in [Matcher::builder(), Matcher::builder().all(format!("http://{at}"))] {
            let dialer = Dialer { own, trust: Trust::default(), proxies: proxies.build_lossy() };
            for name in ["localhost", "app.localhost", "127.0.0.1", "::ffff:127.0.0.1", "127.1"] {
                let endpoint = Endpoint { tls: false, name: name.into(), port: at.port() };
                let refusals = [
                    dialer.for_http(&endpoint, Reach::Outside).await.err().unwrap(),
                    dialer.for_tunnel(&endpoint, Reach::Outside).await.err().unwrap(),
                ];
                assert!(refusals.iter().all(|text| text.contains(OUT_OF_REACH)), "{refusals:?}");
            }
        }
    }
}
