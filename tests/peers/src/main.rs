//! Another job queue, as an entrant of the benchmark: `brimful-peers NAME DATABASE`.

mod apalis;
mod graphile;
mod honker;
#[path = "../../src/bin/bench/jobs/service.rs"]
mod service;

#[tokio::main]
async fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [name, path] if name == "apalis-sqlite" => apalis::serve(path).await,
        [name, path] if name == "honker" => honker::serve(path).await,
        [name, url] if name == "graphile_worker" => graphile::serve(url).await,
        _ => panic!("give `apalis-sqlite PATH`, `honker PATH` or `graphile_worker URL`"),
    }
}
