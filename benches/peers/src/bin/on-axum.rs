//! The service on axum and tokio-postgres.

use axum::extract::{Path, State};
use deadpool_postgres::{Manager, Pool};
use harness::{Job, LOOPBACK, POOL_SIZE, SQUARE};
use tokio_postgres::types::Type;

async fn square(State(pool): State<Pool>, Path(number): Path<i64>) -> String {
    let rows = pool.get().await.unwrap().query_typed(SQUARE, &[(&number, Type::INT8)]).await;
    format!("{}.", rows.unwrap()[0].get::<_, i64>(0))
}

fn main() {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(Job::from_args().cores).enable_all().build().unwrap().block_on(async {
        let manager = Manager::new(harness::database().parse().unwrap(), tokio_postgres::NoTls);
        let pool = Pool::builder(manager).max_size(POOL_SIZE as usize).build().unwrap();
        let routes = axum::Router::new().route("/{number}", axum::routing::get(square));
        let listener = tokio::net::TcpListener::bind(LOOPBACK).await.unwrap();
        harness::report_port(listener.local_addr());
        axum::serve(listener, routes.with_state(pool)).await.unwrap();
    });
}
