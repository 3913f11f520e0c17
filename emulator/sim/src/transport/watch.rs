//! The body of a watch, which a fault or a revoked connection can hold back or end.
//!
//! The client reads the server's events through a wrapper, whose state the transport can change at
//! any time. A hold makes the wrapper wait for a timer before it passes anything on. An ending
//! replaces the rest of the events with a reset connection, or with the `410 Gone` event that makes
//! an informer list again.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::task::AtomicWaker;
use http_body::Frame;
use parking_lot::Mutex;
use tokio::time::Sleep;
use tower::BoxError;

use super::{Effect, RequestKind};
use crate::Body;

const EXPIRED: &str = concat!(
    r#"{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","#,
    r#""message":"too old resource version","reason":"Expired","code":410}}"#,
    "\n"
);

/// The transport's handle on an open watch.
pub(super) struct WatchControl {
    pub(super) request: RequestKind,
    waker: AtomicWaker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Gone once the watch has ended, which frees the server's side even if nobody polls the body
    /// again.
    events: Option<Body>,
    held: Option<Pin<Box<Sleep>>>,
    ending: Option<Ending>,
}

enum Ending {
    Broken,
    Expired,
}

impl WatchControl {
    pub(super) fn wrap(request: RequestKind, events: Body) -> (Arc<Self>, Body) {
        let state = Mutex::new(State {
            events: Some(events),
            ..State::default()
        });
        let control = Arc::new(Self {
            request,
            waker: AtomicWaker::new(),
            state,
        });
        (control.clone(), Body::new(WatchBody(control)))
    }

    /// Applies `effect`, and says whether it is one that affects watches.
    pub(super) fn disturb(&self, effect: &Effect) -> bool {
        let hold = |duration| Some(Box::pin(tokio::time::sleep(duration)));
        let mut state = self.state.lock();
        match *effect {
            Effect::DropWatch | Effect::Outage => {
                *state = State {
                    events: None,
                    held: None,
                    ending: Some(Ending::Broken),
                }
            }
            Effect::ExpireWatch(after) => {
                *state = State {
                    events: None,
                    held: hold(after),
                    ending: Some(Ending::Expired),
                }
            }
            Effect::DelayWatch(duration) => state.held = hold(duration),
            _ => return false,
        }
        self.waker.wake();
        true
    }
}

struct WatchBody(Arc<WatchControl>);

impl http_body::Body for WatchBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        self.0.waker.register(cx.waker());
        let mut state = self.0.state.lock();
        if let Some(held) = &mut state.held {
            ready!(held.as_mut().poll(cx));
            state.held = None;
        }
        match (state.ending.take(), &mut state.events) {
            (Some(Ending::Broken), _) => Poll::Ready(Some(Err(super::reset()))),
            (Some(Ending::Expired), _) => Poll::Ready(Some(Ok(Frame::data(Bytes::from_static(
                EXPIRED.as_bytes(),
            ))))),
            (None, Some(events)) => Pin::new(events).poll_frame(cx).map_err(Into::into),
            (None, None) => Poll::Ready(None),
        }
    }
}
