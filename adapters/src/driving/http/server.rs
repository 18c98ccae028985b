//! The accept loop, and the life of one TCP connection.

use std::{
    convert::Infallible,
    io,
    net::Ipv4Addr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
    sync::watch,
    time::{sleep, timeout},
};

use super::router::Router;
use crate::driving::{
    api::{DaemonServices, Services},
    uplink::Uplink,
    wire::{HttpOptions, Peer, Request, places::Places},
};

/// For a TLS handshake and for a request's headers. An idle connection is closed after this too.
const HEADER_TIME_LIMIT: Duration = Duration::from_secs(30);
/// Of headers, and of what waits to be written to one connection.
const BUFFER_BYTES: usize = 128 << 10;
/// What the kernel keeps for a reader that is behind. Left alone it keeps megabytes, which the journal holds anyway.
const UNSENT_BYTES: u32 = 256 << 10;
/// On a hub, for connections that have yet to show whether they are a host or another hub.
const SPARE_PLACES: usize = 256;
const MAX_HTTP2_STREAMS: u32 = 256;
/// For the last frames to go out at shutdown.
const DRAIN_TIME_LIMIT: Duration = Duration::from_secs(2);
/// After a failure to accept, which is mostly a lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Every stream but plain TCP is boxed, so that hyper is compiled only twice.
trait Duplex: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Duplex for T {}

enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener),
}

enum Stream {
    Tcp(TcpStream),
    Unix(UnixStream),
}

pub struct HttpServer {
    listener: Listener,
    router: Arc<Router>,
    uplink: Option<Uplink>,
}

impl HttpServer {
    pub fn new(listener: TcpListener, services: Services, options: HttpOptions) -> io::Result<Self> {
        Self::for_daemon(listener, services.into(), options)
    }

    pub fn for_daemon(listener: TcpListener, services: DaemonServices, options: HttpOptions) -> io::Result<Self> {
        let router = Arc::new(Router::new(services, options, listener.local_addr()?));
        Ok(Self { router, listener: Listener::Tcp(listener), uplink: None })
    }

    /// With no port. Its clients name it `http://localhost`.
    pub fn on_socket(listener: UnixListener, services: DaemonServices, options: HttpOptions) -> Self {
        let router = Arc::new(Router::new(services, options, (Ipv4Addr::LOCALHOST, 80).into()));
        Self { router, listener: Listener::Unix(listener), uplink: None }
    }

    /// Also serves a hub's clients, for as long as it runs.
    #[doc(hidden)]
    pub fn joining(self, uplink: Uplink) -> Self {
        Self { uplink: Some(uplink), ..self }
    }

    /// Serves until `stop` resolves, then gives open connections a moment to end.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let (places, closing) = (Places::new(self.router.options.max_connections), watch::Sender::new(false));
        let spare_places = Places::new(Some(if self.router.daemon.hub.is_some() { SPARE_PLACES } else { 0 }));
        let accept_all = async {
            loop {
                let Ok(stream) = self.listener.accept().await else {
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                // One beyond the limit is closed at once.
                let own = places.take();
                let is_beyond_limit = own.is_none();
                if let Some(place) = own.or_else(|| spare_places.take()) {
                    let serve = open(
                        stream,
                        self.router.clone(),
                        Peer { place: place.clone(), is_beyond_limit, is_shutting_down: closing.subscribe() },
                    );
                    tokio::spawn(async move {
                        tokio::select! { () = serve => {}, () = place.vacated() => {} }
                    });
                }
            }
        };
        let Router { daemon, options, .. } = &*self.router;
        let keep_in_touch = async {
            match (self.uplink, &daemon.hub) {
                (Some(uplink), _) => Box::pin(uplink.run(daemon.clone(), options)).await,
                (None, Some(services)) => Box::pin(services.hub.follow_tokens(&daemon.access)).await,
                (None, None) => std::future::pending().await,
            }
        };
        tokio::select! { () = stop => {}, () = accept_all => {}, () = keep_in_touch => {}, () = daemon.metrics.watch_lag() => {} }
        drop(self.listener);
        closing.send_replace(true);
        self.router.acp.end_http_connections();
        drop(timeout(DRAIN_TIME_LIMIT, closing.closed()).await);
    }
}

impl Listener {
    async fn accept(&self) -> io::Result<Stream> {
        Ok(match self {
            Self::Tcp(listener) => Stream::Tcp(listener.accept().await?.0),
            Self::Unix(listener) => Stream::Unix(listener.accept().await?.0),
        })
    }
}

async fn open(stream: Stream, router: Arc<Router>, peer: Peer) {
    let stream = match stream {
        Stream::Tcp(stream) => stream,
        Stream::Unix(stream) => return Box::pin(serve(Box::new(stream) as Box<dyn Duplex>, router, peer)).await,
    };
    // These fail only if the peer has already left.
    drop(stream.set_nodelay(true));
    drop(crate::platform::limit_unsent(&stream, UNSENT_BYTES, router.options.writer_idle_timeout));
    match router.options.tls.clone() {
        None => Box::pin(serve(stream, router, peer)).await,
        Some(tls) => {
            if let Ok(Ok(stream)) = timeout(HEADER_TIME_LIMIT, Box::pin(tls.0.accept(stream))).await {
                Box::pin(serve(Box::new(stream) as Box<dyn Duplex>, router, peer)).await;
            }
        }
    }
}

async fn serve(stream: impl Duplex, router: Arc<Router>, peer: Peer) {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIME_LIMIT).max_buf_size(BUFFER_BYTES);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(HEADER_TIME_LIMIT)
        .max_concurrent_streams(MAX_HTTP2_STREAMS);
    let has_asked = AtomicBool::new(false);
    let service = service_fn(|request: Request| {
        has_asked.store(true, Ordering::Relaxed);
        let (router, peer) = (router.clone(), peer.clone());
        Box::pin(async move { Ok::<_, Infallible>(router.answer(request, peer).await) })
    });
    // hyper's own limit starts only once it knows the protocol.
    let stays_silent = async {
        sleep(HEADER_TIME_LIMIT).await;
        if has_asked.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    };
    let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
    // However a connection ends, there is nobody left to tell.
    tokio::select! {
        biased;
        _ = &mut connection => {}
        () = stays_silent => {}
        () = peer.shutting_down() => {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }
}
