//! Each setting, declared once. Flags, variables, validation, `config explain` and the reference
//! all derive from here.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use strum::{Display, EnumIter};

use super::kind::{self, Form, LogFormat, Records};
use super::{BaseUrl, Secret, Timeouts};
use crate::basics::Api;
use crate::record::Action;
use crate::settings::{Policy, PolicyRule, Settings, ToolPattern};

/// The declaration of a setting.
#[derive(Debug)]
pub struct Setting {
    /// The setting's key in the file.
    pub name: &'static str,
    /// The heading that it stands under.
    pub group: Group,
    /// Where it may be set.
    pub scope: Scope,
    /// What stands for its value in the help, such as `DURATION`.
    pub placeholder: &'static str,
    doc: &'static str,
    /// How a source writes its value.
    pub form: Form,
    pub(super) assign: fn(&mut Values, &str) -> Result<(), String>,
    pub(super) show: fn(&Values) -> String,
}

/// The narrowest place where a setting may be set. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// The environment and the file's top level. Other users can read a flag.
    Private,
    /// A flag.
    Process,
    /// The section of an upstream or a model.
    Section,
    /// A request's header.
    Request,
}

/// A heading in the help and the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter)]
pub enum Group {
    /// The one upstream that needs no section.
    Upstream,
    /// Addresses and access.
    Listeners,
    /// What the stages do.
    Repairs,
    /// What an unattended run may do.
    Policy,
    /// Time limits.
    Timeouts,
    /// Limits of size and number.
    Limits,
    /// What is kept.
    Journal,
    /// The process's own messages.
    Logging,
}

// Each row is `name: type = default, KIND, Scope;`, where `KIND` is a constant of `kind`. The macro
// makes a field of `Values` and an entry of `SETTINGS` from it. A row with no type and no default
// stands for the field of that name in `Settings`.
macro_rules! settings {
    ($($group:ident {
        $($(#[doc = $doc:literal])+ $name:ident $(: $type:ty = $default:expr)?, $kind:ident, $scope:ident;)+
    })+) => {
        /// The value of every setting.
        #[derive(Clone, Debug)]
        #[expect(missing_docs, reason = "each field has its sentence in `SETTINGS`")]
        pub struct Values {
            $($($(pub $name: $type,)?)+)+
            /// The settings that the core declares.
            core: Settings,
            /// The rules of `[[policy]]`, which only the file can give.
            pub policy: Vec<Arc<PolicyRule>>,
        }

        impl Default for Values {
            fn default() -> Self {
                Self { $($($($name: $default,)?)+)+ core: Settings::default(), policy: Vec::new() }
            }
        }

        /// Every setting, in the order of the reference.
        pub static SETTINGS: &[Setting] = &[$($(Setting {
            name: stringify!($name),
            group: Group::$group,
            scope: Scope::$scope,
            placeholder: kind::$kind.placeholder,
            doc: concat!($($doc),+),
            form: kind::$kind.form,
            assign: |values, text| (kind::$kind.parse)(text).map(|value| values.$name = value),
            show: |values| (kind::$kind.show)(&values.$name),
        },)+)+];
    };
}

/// Stands for the default journal until the environment has said where that is.
const DEFAULT_JOURNAL: &str = "$XDG_STATE_HOME/corrigo/journal.db";

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

settings! {
    Upstream {
        /// The provider's base URL, such as `http://localhost:8000/v1`.
        upstream: Option<BaseUrl> = None, URL, Process;
        /// The API that upstreams speak. `chat` and `ollama` serve the clients of every API;
        /// `auto` is the client's own.
        upstream_api: Option<Api> = None, API, Process;
        /// The variable that holds the key of `upstream`. Without it, the client's key passes
        /// through.
        upstream_key_env: Option<String> = None, VARIABLE, Process;
        /// The file that holds that key instead. A reload reads it again.
        upstream_key_file: Option<PathBuf> = None, FILE, Process;
        /// The ports of 127.0.0.1 at which `serve`, `run` and `doctor` look for a server if no
        /// upstream is given, or `none`.
        local_ports: Vec<u16> = vec![11434, 8080, 8000, 30000, 1234], PORTS, Process;
        /// The model's context window. `run` passes it on, so that the harness compacts in time.
        context, TOKENS, Section;
        /// The most tokens that the model may write in one turn. A client's higher limit is lowered
        /// to it.
        max_output, TOKENS, Section;
    }
    Listeners {
        /// The proxy's address. Port 0 takes a free one.
        listen: SocketAddr = (Ipv4Addr::LOCALHOST, 7117).into(), ADDRESS, Process;
        /// The address of the inspector, `/metrics`, `/live` and `/ready`.
        admin: SocketAddr = (Ipv4Addr::LOCALHOST, 7118).into(), ADDRESS, Process;
        /// The inspector's token. Without it, one is made at each start.
        admin_token: Option<Secret> = None, TOKEN, Private;
        /// What clients must send as their key. It is required to hold a provider's key off
        /// loopback.
        client_token: Option<Secret> = None, TOKEN, Private;
        /// Origins of the web pages that may call the proxy.
        allow_origins: Vec<String> = Vec::new(), ORIGINS, Process;
        /// Further names that requests may give in `Host`.
        allow_hosts: Vec<String> = Vec::new(), HOSTS, Process;
        /// A certificate chain in PEM. With it, both listeners speak HTTPS alone.
        tls_cert: Option<PathBuf> = None, FILE, Process;
        /// That certificate's private key, in PEM.
        tls_key: Option<PathBuf> = None, FILE, Process;
    }
    Repairs {
        /// Repair arguments and structured content that do not parse.
        json, MODE, Request;
        /// Coerce arguments to the tool's schema.
        coerce, MODE, Request;
        /// Turn calls written as text into real calls.
        leak, MODE, Request;
        /// Move think markup to the reasoning field.
        think, MODE, Request;
        /// Cut endless repetition.
        loops, MODE, Request;
        /// Re-ask when the same call comes turn after turn.
        repeats, MODE, Request;
        /// Re-ask once when the model announces a call and makes none.
        unfinished, MODE, Request;
        /// Mend a request that a server rejects, and recover a call that it swallows.
        request, MODE, Request;
        /// How tools reach the model. `auto` puts them in the prompt if the server rejects them.
        tool_mode, TOOL_MODE, Section;
        /// How a model whose tools are in the prompt is asked to write a call.
        tool_format, TOOL_FORMAT, Section;
        /// Ask llama-server again where its grammar bent a value. It slows every turn that has
        /// tools.
        unbend, SWITCH, Section;
        /// How long a call is held before its safe part streams, or `forever`.
        call_hold, HOLD, Section;
        /// Single rules to turn off.
        rules_off, RULES, Request;
        /// Requests to providers that one turn may make: the first, retries, a re-ask and failover.
        /// A request can only lower it.
        attempts, ATTEMPTS, Request;
        /// Multiplies the repetition that it takes to be a loop.
        loop_tolerance, FACTOR, Request;
        /// A longer tool result goes to the provider as its head, its tail and a notice.
        tool_result_budget, BUDGET, Section;
        /// Offer the model `read_result`, which reads what was left out of a tool result.
        read_back, SWITCH, Section;
        /// Offer the model `report_problem`, with which it reports a confusing tool.
        feedback, SWITCH, Section;
        /// Declare only these tools, such as `bash,read*`. The model reaches the others through
        /// `describe_tool` and `use_tool`.
        tools_keep, TOOL_PATTERNS, Section;
        /// What becomes of a request that is too long. `report` tells the client, and `shake` sends
        /// it again without its oldest tool results.
        overflow, OVERFLOW, Section;
    }
    Policy {
        /// What becomes of a call that no `[[policy]]` decides: `allow` or `deny`.
        policy_default: Action = Action::Allow, DECISION, Section;
        /// Patterns of the tools that the model is not offered and may not call, such as `mcp__*`.
        tools_drop: Vec<ToolPattern> = Vec::new(), TOOL_PATTERNS, Section;
        /// The turns that the model may take after one message of the user. The next gets 400.
        max_steps, STEPS, Section;
    }
    Timeouts {
        /// To connect to a provider.
        connect_timeout: Duration = Duration::from_secs(10), DURATION, Section;
        /// For the first byte of a provider's answer.
        first_byte_timeout: Duration = 20 * MINUTE, DURATION, Section;
        /// Between two events of an answer. Some servers are silent while the model writes a long
        /// call.
        idle_timeout: Duration = 20 * MINUTE, DURATION, Section;
        /// For a client to send its request's headers.
        header_timeout: Duration = Duration::from_secs(30), DURATION, Process;
        /// For a client that has stopped reading to read again.
        client_write_timeout: Duration = 2 * MINUTE, DURATION, Process;
        /// For open turns to finish after SIGTERM.
        drain_timeout: Duration = 2 * MINUTE, DURATION, Process;
        /// The silence on an open stream after which the client gets a keep-alive.
        keep_alive: Duration = Duration::from_secs(15), DURATION, Process;
    }
    Limits {
        /// The largest request. A larger one gets 413.
        max_request: usize = 128 << 20, SIZE, Process;
        /// The largest event of a stream, or unstreamed reply.
        max_event, SIZE, Section;
        /// The most text, or arguments of one call, that is held back.
        max_held, SIZE, Section;
        /// What all open requests may hold together. Past it, the next gets 503. `auto` is a
        /// quarter of the least of the machine's memory, the cgroup's limit and `RLIMIT_DATA`.
        max_memory: Option<u64> = None, AUTO_SIZE, Process;
        /// Requests open at once. The next gets 503.
        max_open_requests: usize = 20_000, COUNT, Process;
        /// Threads that serve requests. `auto` is one for each core.
        workers: Option<usize> = None, THREADS, Process;
    }
    Journal {
        /// The journal's SQLite file, or `off`.
        journal: Option<PathBuf> = Some(DEFAULT_JOURNAL.into()), FILE, Process;
        /// The size past which the oldest records go.
        journal_max_size: u64 = 1 << 30, DISK_SIZE, Process;
        /// The age at which a record goes.
        journal_max_age: Duration = 90 * DAY, DURATION, Process;
        /// The age at which a captured payload goes.
        payload_max_age: Duration = 7 * DAY, DURATION, Process;
        /// Keep the raw and repaired payloads of each record, prompts included.
        capture, SWITCH, Section;
        /// Also write each record as a line of JSON, to `stdout` or a file.
        records: Option<Records> = None, RECORDS, Process;
    }
    Logging {
        /// `error`, `warn`, `info`, `debug`, `trace`, `off`, or a filter such as
        /// `warn,corrigo=debug`.
        log: String = "info".to_owned(), FILTER, Process;
        /// `text` or `json`.
        log_format: LogFormat = LogFormat::Text, LOG_FORMAT, Process;
    }
}

impl Setting {
    /// The setting called `name`, in any letter case and with `-` for `_`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = super::problem::normalize(name);
        SETTINGS.iter().find(|setting| setting.name == name)
    }

    /// What it does, in a sentence or two.
    pub fn help(&self) -> &'static str {
        self.doc.trim()
    }

    /// The setting's default, as a user would write it.
    pub fn default_text(&self) -> String {
        (self.show)(&Values::default())
    }

    /// The setting's flag, without the dashes.
    pub fn flag(&self) -> Option<String> {
        (self.scope > Scope::Private).then(|| self.name.replace('_', "-"))
    }

    /// The setting's environment variable.
    pub fn variable(&self) -> String {
        format!("CORRIGO_{}", self.name.to_uppercase())
    }
}

impl Values {
    /// The part that the core reads.
    pub fn settings(&self) -> Settings {
        Settings {
            policy: Policy {
                rules: self.policy.clone(),
                denies_by_default: self.policy_default == Action::Deny,
                dropped: self.tools_drop.clone(),
            },
            ..self.core.clone()
        }
    }

    /// `max_memory` in bytes. `auto` leaves most of the memory for the copies that a bridge or a
    /// repair makes for a moment, and for what the allocator keeps.
    pub fn memory_limit(&self) -> usize {
        let bytes = self
            .max_memory
            .unwrap_or_else(|| super::machine::usable_memory() / 4);
        usize::try_from(bytes).unwrap_or(usize::MAX)
    }

    /// Puts back each value that a `running` process cannot change, and returns the names of those
    /// that differed.
    pub(super) fn keep_fixed(&mut self, running: &Self) -> Vec<&'static str> {
        let mut differing = Vec::new();
        macro_rules! keep {
            ($($name:ident),+) => {$(
                if self.$name != running.$name {
                    self.$name.clone_from(&running.$name);
                    differing.push(stringify!($name));
                }
            )+};
        }
        keep!(
            listen,
            admin,
            admin_token,
            workers,
            max_memory,
            log,
            log_format
        );
        keep!(
            journal,
            journal_max_size,
            journal_max_age,
            payload_max_age,
            records
        );
        // A certificate may be replaced, but the scheme is part of the address that clients have.
        if self.tls_cert.is_some() != running.tls_cert.is_some() {
            keep!(tls_cert, tls_key);
        }
        differing
    }

    pub(super) fn timeouts(&self) -> Timeouts {
        Timeouts {
            connect: self.connect_timeout,
            first_byte: self.first_byte_timeout,
            idle: self.idle_timeout,
        }
    }
}

impl std::ops::Deref for Values {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.core
    }
}

impl std::ops::DerefMut for Values {
    fn deref_mut(&mut self) -> &mut Settings {
        &mut self.core
    }
}
