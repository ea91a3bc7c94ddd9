//! Ways to put a workload through a proxy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::client::{Client, Exchange, Target};
use crate::script::Script;
use crate::workload::Workload;

/// The variants of one workload's script.
pub type Scripts = Arc<[Arc<Script>]>;

/// Plays and checks the requests of `workload`, each client sending its next when it has its last
/// answer.
pub async fn back_to_back(target: &Target, scripts: &Scripts, workload: Workload) -> Result<()> {
    let clients = (0..workload.at_once).map(|first| {
        let (target, scripts) = (target.clone(), scripts.clone());
        async move {
            let mut client = Client::connect(&target).await?;
            for number in (first..workload.requests).step_by(workload.at_once) {
                client
                    .play(&scripts[number % scripts.len()])
                    .await?
                    .check()?;
            }
            Ok(())
        }
    });
    together(clients).await.map(drop)
}

/// Plays paced streams side by side, and returns how late each stream's tokens were. Meanwhile one
/// more client plays `heavy` again and again.
pub async fn paced(
    target: &Target,
    scripts: &Scripts,
    workload: Workload,
    heavy: Option<&Arc<Script>>,
) -> Result<Vec<Vec<Duration>>> {
    let clients = try_join_all((0..workload.at_once).map(|_| Client::connect(target))).await?;
    // A connection is made before it is accepted, and the first tokens must not be timed behind
    // that backlog.
    tokio::time::sleep(Duration::from_millis(100)).await;
    let streams = clients.into_iter().enumerate().map(|(number, mut client)| {
        let script = scripts[number % scripts.len()].clone();
        async move {
            // Streams begin a millisecond apart, so that their tokens are spread evenly.
            tokio::time::sleep(Duration::from_millis(number as u64)).await;
            client.play(&script).await
        }
    });
    let is_over = AtomicBool::new(false);
    let streams = async {
        let exchanges = together(streams).await;
        is_over.store(true, Ordering::Relaxed);
        exchanges
    };
    let beside = async {
        let mut exchanges = Vec::new();
        while let Some(script) = heavy.filter(|_| !is_over.load(Ordering::Relaxed)) {
            exchanges.push(Client::connect(target).await?.play(script).await?);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(exchanges)
    };
    // Checking waits until the end, or it would delay the tokens that are being timed.
    let (streams, beside) = tokio::try_join!(streams, beside)?;
    streams
        .iter()
        .chain(&beside)
        .try_for_each(Exchange::check)?;
    Ok(streams.iter().map(Exchange::delays).collect())
}

/// Opens held streams, takes a `reading` while all are open, and then ends and checks each.
pub async fn held<T>(
    target: &Target,
    scripts: &Scripts,
    workload: Workload,
    reading: impl Fn() -> T,
) -> Result<T> {
    let open = async |number: usize| -> Result<Exchange> {
        let mut exchange = Client::connect(target)
            .await?
            .send(&scripts[number % scripts.len()])
            .await?;
        // A proxy may hold back the last token, or join the first to the role.
        exchange.read(workload.tokens - 2).await?;
        Ok(exchange)
    };
    let exchanges: Vec<_> = stream::iter(0..workload.at_once)
        .map(open)
        .buffer_unordered(32)
        .try_collect()
        .await?;
    tokio::time::sleep(Duration::from_millis(200)).await;
    let reading = reading();
    let ends = exchanges
        .into_iter()
        .map(async |mut exchange| exchange.finish().await.and_then(|()| exchange.check()));
    stream::iter(ends)
        .buffer_unordered(32)
        .try_collect::<()>()
        .await?;
    Ok(reading)
}

/// Runs each of `jobs` as a task of its own, until all are done or one fails.
pub async fn together<T: Send + 'static>(
    jobs: impl Iterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let mut tasks: tokio::task::JoinSet<_> = jobs.collect();
    let mut results = Vec::new();
    while let Some(result) = tasks.join_next().await {
        results.push(result??);
    }
    Ok(results)
}
