//! One port for REST, `/acp` and the console, over HTTP/1.1 and HTTP/2, with or without TLS.

mod guards;
mod router;
mod server;

pub use server::HttpServer;
