//! An async function of the host's, in a form that settings can hold.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

type Function<I, O> = dyn Fn(I) -> BoxFuture<'static, Result<O, String>> + Send + Sync;

pub(crate) struct Callback<I, O>(Arc<Function<I, O>>);

impl<I, O> Callback<I, O> {
    pub(crate) fn new<F>(function: impl Fn(I) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<O, String>> + Send + 'static,
    {
        Self(Arc::new(move |input| function(input).boxed()))
    }

    pub(crate) fn call(&self, input: I) -> BoxFuture<'static, Result<O, String>> {
        (self.0)(input)
    }
}

impl<I, O> Clone for Callback<I, O> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<I, O> PartialEq for Callback<I, O> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<I, O> std::fmt::Debug for Callback<I, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a function of the host's")
    }
}
