use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use intercept_tests::{Kind, MOMENT, on_one_carrier};
use r2d2_postgres::PostgresConnectionManager;

use crate::{Census, on_two_processors, setting};

#[test]
fn ten_thousand_requests_share_a_pool_of_twenty() {
    const REQUESTS: i64 = 10_000;
    static STARTED: AtomicI64 = AtomicI64::new(0);
    on_two_processors(|| {
        let manager = PostgresConnectionManager::new(
            setting("TEST_POSTGRES").parse().unwrap(),
            postgres::NoTls,
        );
        let pool = r2d2::Pool::builder().max_size(20).connection_timeout(test_support::DEADLINE);
        let pool = pool.build(manager).unwrap();
        // Every request starts by waiting for the pool.
        let taken: Vec<_> = (0..20).map(|_| pool.get().unwrap()).collect();
        let request = |number: i64| {
            let pool = pool.clone();
            vstd::thread::spawn(move || {
                STARTED.fetch_add(1, SeqCst);
                let row = pool.get().unwrap().query_one("SELECT $1::int8 * $1", &[&number]);
                row.unwrap().get::<_, i64>(0)
            })
        };
        let threads = (0..REQUESTS).map(request).collect();
        let mut census = Census::default();
        census.once(|| STARTED.load(SeqCst) == REQUESTS);
        drop(taken);
        let squares = census.join("postgres", threads);
        assert!(squares.into_iter().eq((0..REQUESTS).map(|number| number * number)));
    });
}

#[link(name = "pq")]
unsafe extern "C" {
    fn PQconnectdb(settings: *const c_char) -> *mut c_void;
    fn PQerrorMessage(connection: *mut c_void) -> *const c_char;
    fn PQexec(connection: *mut c_void, query: *const c_char) -> *mut c_void;
    fn PQgetvalue(result: *mut c_void, row: i32, column: i32) -> *const c_char;
    fn PQclear(result: *mut c_void);
    fn PQfinish(connection: *mut c_void);
}

struct Libpq(*mut c_void);

impl Libpq {
    fn connect() -> Libpq {
        Libpq(unsafe { PQconnectdb(CString::new(setting("TEST_POSTGRES")).unwrap().as_ptr()) })
    }

    fn value(&self, query: &str) -> String {
        unsafe {
            let result = PQexec(self.0, CString::new(query).unwrap().as_ptr());
            let value = PQgetvalue(result, 0, 0);
            assert!(!value.is_null(), "{:?}", CStr::from_ptr(PQerrorMessage(self.0)));
            let value = CStr::from_ptr(value).to_str().unwrap().to_owned();
            PQclear(result);
            value
        }
    }
}

impl Drop for Libpq {
    fn drop(&mut self) {
        unsafe { PQfinish(self.0) };
    }
}

#[test]
fn libpq_unmounts() {
    const CLIENTS: usize = 30;
    on_one_carrier(|| {
        let holder = Libpq::connect();
        holder.value("SELECT pg_advisory_lock(1)");
        let wait = |index| {
            move || Libpq::connect().value(&format!("SELECT {index}, pg_advisory_lock_shared(1)"))
        };
        let clients: Vec<_> = (0..CLIENTS).map(|index| Kind::Virtual.spawn(wait(index))).collect();
        let waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
        while holder.value(waiting) != CLIENTS.to_string() {
            std::thread::sleep(MOMENT);
        }
        drop(holder);
        for (index, client) in clients.into_iter().enumerate() {
            assert_eq!(client.join().unwrap(), index.to_string());
        }
    });
}
