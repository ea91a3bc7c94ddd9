//! Varied turns for the inspector of `demo --serve`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Caller;
use super::script::{Scene, Script};
use crate::basics::Api;

const APIS: [Api; 4] = [Api::Chat, Api::Messages, Api::Chat, Api::Responses];

/// Plays two rounds at once, so that the inspector opens with every kind of turn in it.
pub async fn fill(script: &Script, proxy: &Caller) -> anyhow::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    for scene in [round(script, &mut random), round(script, &mut random)].concat() {
        proxy.ask(&vary(script, scene, &mut random)).await?;
    }
    Ok(())
}

/// Plays a turn about every second, and keeps a slow one in flight. The traffic ends when the proxy
/// does.
pub async fn trickle(script: Arc<Script>, proxy: Caller) -> anyhow::Result<()> {
    let quick = async {
        let mut random = fastrand::Rng::new();
        loop {
            for scene in round(&script, &mut random) {
                tokio::time::sleep(Duration::from_millis(random.u64(400..1600))).await;
                proxy.ask(&vary(&script, scene, &mut random)).await?;
            }
        }
    };
    let slow = async {
        for scene in script
            .scenes
            .iter()
            .filter(|scene| scene.pause_ms > 0)
            .cycle()
        {
            proxy
                .ask(&script.request(scene, Api::Chat, 0, true))
                .await?;
        }
        Ok(())
    };
    tokio::select! {
        result = quick => result,
        result = slow => result,
    }
}

fn round<'a>(script: &'a Script, random: &mut fastrand::Rng) -> Vec<&'a Scene> {
    let mut round: Vec<_> = script
        .scenes
        .iter()
        .flat_map(|scene| std::iter::repeat_n(scene, scene.weight))
        .collect();
    random.shuffle(&mut round);
    round
}

/// An unstreamed loop is retried before the client sees any of it, so a scene that loops is always
/// streamed.
fn vary(script: &Script, scene: &Scene, random: &mut fastrand::Rng) -> (Api, Value) {
    let stream = random.u8(..5) > 0 || scene.turns.iter().any(|turn| turn.cycle.is_some());
    script.request(
        scene,
        APIS[random.usize(..APIS.len())],
        random.usize(..),
        stream,
    )
}
