//! A table of methods, a jsonrpsee `RpcModule`.

use std::sync::Arc;

use acpd_core::access::Action;
use jsonrpsee::{
    Extensions, RpcModule,
    types::{ErrorObjectOwned, Params},
};

use super::{
    exchange::{Exchange, Outcome},
    fault::Fault,
};

pub(super) struct Table(pub RpcModule<()>);

impl Table {
    pub(super) fn add<F>(
        &mut self,
        name: &'static str,
        action: Action,
        handler: impl Fn(Arc<Exchange>) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Outcome> + Send + 'static,
    {
        self.register(name, action, Arc::new(move |exchange| Box::pin(handler(exchange))));
    }

    /// Not generic, so that jsonrpsee's machinery is compiled once.
    fn register(&mut self, name: &'static str, action: Action, handler: Arc<Handler>) {
        let callback = move |_: Params<'static>, _: Arc<()>, mut extensions: Extensions| {
            let (exchange, handler) =
                (extensions.remove::<Arc<Exchange>>().expect("`call` passes the exchange"), handler.clone());
            async move {
                let outcome = async {
                    exchange.connection.visitor.principal.may(action).map(|()| handler(exchange.clone()))?.await
                };
                outcome
                    .await
                    .map_err(|Fault(fault)| ErrorObjectOwned::owned(fault.code as i32, fault.message.0, fault.data))
            }
        };
        self.0.register_async_method(name, callback).expect("no two methods share a name");
    }
}

type Handler = dyn Fn(Arc<Exchange>) -> futures_util::future::BoxFuture<'static, Outcome> + Send + Sync;
