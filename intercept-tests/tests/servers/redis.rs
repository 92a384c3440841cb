use redis::{Client, Commands};

use crate::{Census, on_two_processors, setting};

#[test]
fn two_thousand_threads_block_in_blpop() {
    const THREADS: usize = 2000;
    on_two_processors(|| {
        let client = Client::open(setting("TEST_REDIS_URL")).unwrap();
        let pop = |index| {
            let client = client.clone();
            vstd::thread::spawn(move || {
                let popped = client.get_connection().unwrap().blpop(format!("list:{index}"), 0.0);
                let (_, value): (String, usize) = popped.unwrap();
                value
            })
        };
        let threads = (0..THREADS).map(pop).collect();
        let mut own = client.get_connection().unwrap();
        let mut census = Census::default();
        census.once(|| {
            let info: String = redis::cmd("INFO").arg("clients").query(&mut own).unwrap();
            info.lines().any(|line| line == format!("blocked_clients:{THREADS}"))
        });
        for index in 0..THREADS {
            let () = own.rpush(format!("list:{index}"), 3 * index).unwrap();
        }
        let values = census.join("redis", threads);
        assert!(values.into_iter().eq((0..THREADS).map(|index| 3 * index)));
    });
}
