//! The proxies, and how each is started. Each runs as one process, in a scratch home.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::client::{KEY, Target};
use crate::process::Process;
use crate::provider::Provider;
use crate::workload::{Feature, MODEL, Pace, SET_MEMBER, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Contender {
    Corrigo,
    Nginx,
    VllmRouter,
    Litellm,
}

impl Contender {
    pub fn is_peer(self) -> bool {
        matches!(self, Self::VllmRouter | Self::Litellm)
    }

    /// As much of `workload` as it gets through in a few seconds.
    pub fn share(self, workload: Workload) -> Workload {
        workload.thinned(match (self, workload.pace) {
            (Self::Litellm, Pace::Held) => 4,
            (Self::Litellm, _) => 100,
            (Self::VllmRouter, Pace::Whole | Pace::AtOnce) => 2,
            _ => 1,
        })
    }
}

/// Where the programs are.
#[derive(Debug, clap::Args)]
pub struct Programs {
    /// The binary to measure.
    #[arg(long, value_name = "FILE", default_value = "target/release/corrigo")]
    pub corrigo: PathBuf,
    #[arg(long, value_name = "FILE", default_value = "/usr/sbin/nginx")]
    nginx: PathBuf,
    /// The Python environment that has vllm-router and LiteLLM.
    #[arg(long, value_name = "DIR", default_value = "target/bench/peers")]
    venv: PathBuf,
}

/// A proxy that is listening. It is killed when dropped.
pub struct Running {
    pub target: Target,
    pub process: Process,
    pub began: Instant,
    home: TempDir,
}

impl Running {
    pub async fn start(
        contender: Contender,
        programs: &Programs,
        provider: &Arc<Provider>,
        workload: Workload,
    ) -> Result<Self> {
        // The journal belongs on a real disk, which the system's temporary directory may not be.
        fs::create_dir_all("target/bench")?;
        let (home, [address, admin]) = (tempfile::tempdir_in("target/bench")?, free_addresses()?);
        let place = Place {
            home: &std::path::absolute(home.path())?,
            address,
            admin,
            provider,
        };
        let mut command = match contender {
            Contender::Corrigo => place.corrigo(&programs.corrigo, workload)?,
            Contender::Nginx => place.nginx(&programs.nginx)?,
            Contender::VllmRouter => place.vllm_router(&programs.venv),
            Contender::Litellm => place.litellm(&programs.venv)?,
        };
        let log = File::create(home.path().join("log"))?;
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let (began, target) = (
            Instant::now(),
            Target {
                contender,
                address,
                provider: provider.clone(),
            },
        );
        let mut running = Self {
            target,
            process: Process::spawn(&mut command)?,
            began,
            home,
        };
        while TcpStream::connect(address).await.is_err() {
            let may_start = running.process.child.try_wait()?.is_none()
                && began.elapsed() < Duration::from_secs(180);
            ensure!(may_start, "{contender} did not start: {}", running.log());
            tokio::time::sleep(began.elapsed() / 50).await;
        }
        Ok(running)
    }

    /// The end of what it has printed.
    pub fn log(&self) -> String {
        let log = fs::read_to_string(self.home.path().join("log")).unwrap_or_default();
        log[log.floor_char_boundary(log.len().saturating_sub(1_500))..].to_owned()
    }
}

/// The configuration with `feature` in front of the provider at `url`.
fn config(feature: Option<Feature>, url: &str) -> String {
    let settings = match feature {
        None | Some(Feature::MendedIds) => "",
        // Both members of the pool are the one provider.
        Some(Feature::Gateway) => {
            let (member, value) = SET_MEMBER;
            return format!(
                "upstreams.a.url = '{url}'\nupstreams.b.url = '{url}'\n\
                 [models.'*']\nupstreams = [['a', 'b']]\nbody.set.{member} = {value}\n\
                 [clients.bench]\ntoken_env = 'KEY'\n"
            );
        }
        Some(Feature::PromptedTools) => "tool_mode = 'prompt'",
        Some(Feature::Policy) => {
            "max_steps = 1000\n[[policy]]\nname = 'no-keys'\ntool = 'write*'\n\
             when = { '/path' = '[.]ssh/' }\naction = 'deny'"
        }
        Some(Feature::OwnTools) => "read_back = true\nfeedback = true\ntool_result_budget = '1 MB'",
        Some(Feature::Discovery) => "tools_keep = ['write_file']",
    };
    format!("upstream = '{url}'\n{settings}")
}

fn free_addresses() -> Result<[SocketAddr; 2]> {
    let [first, second] = [
        TcpListener::bind("127.0.0.1:0")?,
        TcpListener::bind("127.0.0.1:0")?,
    ];
    Ok([first.local_addr()?, second.local_addr()?])
}

struct Place<'a> {
    home: &'a Path,
    address: SocketAddr,
    admin: SocketAddr,
    provider: &'a Provider,
}

impl Place<'_> {
    fn command(&self, program: &Path) -> Command {
        let mut command =
            Command::new(std::path::absolute(program).unwrap_or_else(|_| program.to_owned()));
        command
            .env_clear()
            .env("HOME", self.home)
            .env("PATH", "/usr/bin:/bin")
            .current_dir(self.home);
        command
    }

    fn write(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let path = self.home.join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    fn corrigo(&self, program: &Path, workload: Workload) -> Result<Command> {
        let mut command = self.command(program);
        let url = format!("{}/v1", self.provider.origin());
        let file = self.write("corrigo.toml", &config(workload.feature, &url))?;
        command
            .args(["serve", "--config"])
            .arg(file)
            .env("KEY", KEY);
        command.args([
            "--listen",
            &self.address.to_string(),
            "--admin",
            &self.admin.to_string(),
        ]);
        if workload.is_bridged() {
            command.args(["--upstream-api", &workload.style.api().to_string()]);
        }
        if let Some(certificate) = &self.provider.authority {
            command.env("SSL_CERT_FILE", self.write("authority.pem", certificate)?);
        }
        Ok(command)
    }

    fn nginx(&self, program: &Path) -> Result<Command> {
        let config = include_str!("nginx.conf")
            .replace("@LISTEN@", &self.address.to_string())
            .replace("@PROVIDER@", &self.provider.address.to_string())
            .replace(
                "@SCHEME@",
                if self.provider.authority.is_some() {
                    "https"
                } else {
                    "http"
                },
            );
        let mut command = self.command(program);
        command
            .args(["-e", "stderr", "-p"])
            .arg(self.home)
            .arg("-c")
            .arg(self.write("nginx.conf", &config)?);
        Ok(command)
    }

    fn vllm_router(&self, venv: &Path) -> Command {
        let mut command = self.command(&venv.join("bin/vllm-router"));
        command.args([
            "--host",
            "127.0.0.1",
            "--port",
            &self.address.port().to_string(),
        ]);
        command.args([
            "--prometheus-host",
            "127.0.0.1",
            "--prometheus-port",
            &self.admin.port().to_string(),
        ]);
        command.args([
            "--worker-urls",
            &self.provider.origin(),
            "--policy",
            "round_robin",
            "--log-level",
            "error",
        ]);
        command
    }

    fn litellm(&self, venv: &Path) -> Result<Command> {
        let base = format!("{}/v1", self.provider.origin());
        let params =
            json!({"model": format!("hosted_vllm/{MODEL}"), "api_base": base, "api_key": KEY});
        let config = json!({
            "model_list": [{"model_name": MODEL, "litellm_params": params}], "general_settings": {"master_key": KEY},
        });
        let mut command = self.command(&venv.join("bin/litellm"));
        command.args([
            "--host",
            "127.0.0.1",
            "--port",
            &self.address.port().to_string(),
        ]);
        command
            .arg("--config")
            .arg(self.write("litellm.yaml", &config.to_string())?);
        // Otherwise it fetches a price list as it starts.
        command
            .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
            .env("LITELLM_LOG", "ERROR");
        Ok(command)
    }
}
