//! Errors as HTTP responses, so that `?` works in an axum handler.

use axum_core::response::{IntoResponse, Response};
use brimful_core::Reason;
use brimful_core::store::StoreErrorKind;
use http::{StatusCode, header::RETRY_AFTER};

use super::{Cause, Error, OffloadError, Rejected, Rejection, TaskError};

/// The body is the status's own name, and never the error's text. For a middleware that logs it,
/// the error is in the response's extensions.
///
/// | Error | Status |
/// |---|---|
/// | The tenant or label has its share of the pool | 429, with `Retry-After` |
/// | Refused for any other lack of room | 503, with `Retry-After` |
/// | Discarded, evicted or cancelled; the pool is shut down; its store is full or away | 503 |
/// | Expired in the queue | 504 |
/// | A panic, [`Cause::MayStillRun`], or anything else that a retry would not cure | 500 |
///
/// ```
/// use axum::extract::State;
///
/// async fn total(State(pool): State<brimful::Pool>) -> Result<String, brimful::Error> {
///     Ok(pool.offload(|| (6 * 7).to_string()).await?)
/// }
///
/// let pool = brimful::Pool::builder("api").build()?;
/// let app: axum::Router = axum::Router::new().route("/", axum::routing::get(total)).with_state(pool);
/// # Ok::<(), brimful::Error>(())
/// ```
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, wait) = match &self {
            Self::Rejected(refusal) => (status_of(refusal), refusal.retry_after()),
            Self::Task(TaskError::Expired) => (StatusCode::GATEWAY_TIMEOUT, None),
            Self::Task(TaskError::Discarded | TaskError::Evicted | TaskError::Cancelled) => {
                (StatusCode::SERVICE_UNAVAILABLE, None)
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, None),
        };
        let mut response = (status, status.canonical_reason().unwrap_or_default()).into_response();
        if let Some(wait) = wait {
            // The header is in whole seconds, and a client that comes back early is refused again.
            let seconds = wait.as_secs_f64().ceil() as u64;
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response.extensions_mut().insert(self);
        response
    }
}

fn status_of(refusal: &Rejection) -> StatusCode {
    match (refusal.retry_after().and(refusal.reason()), refusal.cause()) {
        (Some(Reason::OverShare), _) => StatusCode::TOO_MANY_REQUESTS,
        (Some(_), _) | (None, Cause::ShutDown) => StatusCode::SERVICE_UNAVAILABLE,
        (None, Cause::Store(error))
            if matches!(error.kind(), StoreErrorKind::Full | StoreErrorKind::Unavailable) =>
        {
            StatusCode::SERVICE_UNAVAILABLE
        }
        (None, _) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

macro_rules! respond_as_error {
    ($($type:ident $(<$task:ident>)?),*) => {$(
        /// As for [`Error`].
        impl$(<$task>)? IntoResponse for $type$(<$task>)? {
            fn into_response(self) -> Response {
                Error::from(self).into_response()
            }
        }
    )*};
}

respond_as_error!(Rejection, Rejected<F>, TaskError, OffloadError<F>);
