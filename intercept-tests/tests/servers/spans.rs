use std::sync::Mutex;
use std::time::Duration;

use tracing::Span;

use crate::{Census, http, on_two_processors};

#[test]
fn spans_stay_with_their_own_thread() {
    const THREADS: usize = 500;
    static LOCK: Mutex<()> = Mutex::new(());
    on_two_processors(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        let server = http::serve(THREADS, || ());
        let request = |index| {
            vstd::thread::spawn(move || {
                assert!(Span::current().is_none());
                let outer = tracing::info_span!("request", index).entered();
                let inner = tracing::info_span!("fetch").entered();
                http::get(server, index);
                assert_eq!(Span::current().id(), inner.id());
                drop(inner);
                let _held = LOCK.lock().unwrap();
                std::thread::sleep(Duration::from_micros(200));
                assert_eq!(Span::current().id(), Some(outer.id().unwrap()));
            })
        };
        Census::default().join("tracing", (0..THREADS).map(request).collect());
    });
}
