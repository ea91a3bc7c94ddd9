//! Prometheus sees an increase only in a series that it has scraped before, so each series starts
//! at 0 as soon as its labels are known.

use strum::IntoEnumIterator;

use super::{Metrics, NONE, TOKEN_KINDS};
use crate::basics::{Api, Channel};
use crate::catalog;
use crate::config::Config;
use crate::journal::OTHER;
use crate::policy::OWN_REASONS;
use crate::record::{Action, End, Outcome};

impl Metrics {
    /// Makes the series of `client`.
    pub fn start_client_at_zero(&self, client: &str) {
        for kind in TOKEN_KINDS {
            self.client_tokens.with_label_values(&[client, kind]);
        }
    }

    /// Makes the series of each rule in the policies of `config` that leaves a record.
    pub fn start_policy_at_zero(&self, config: &Config) {
        let rules = config.policies().flat_map(|policy| &policy.rules);
        for rule in rules.filter(|rule| rule.action != Action::Allow) {
            self.denials
                .with_label_values(&[&*rule.name, rule.action.into()]);
        }
    }

    /// Makes the series that a model may need, with its first turn.
    pub(super) fn start_model_at_zero(&self, model: &str, api: Api, upstream: &str) {
        for channel in Channel::iter() {
            self.loops.with_label_values(&[model, channel.into()]);
        }
        for outcome in Outcome::iter() {
            self.turns
                .with_label_values(&[api.into(), upstream, model, outcome.into()]);
        }
        for direction in ["input", "output"] {
            self.tokens.with_label_values(&[model, direction]);
        }
        for histogram in [&self.turn_duration, &self.first_chunk, &self.hold] {
            histogram.with_label_values(&[api.into(), upstream]);
        }
    }

    /// Makes the series of `upstreams`, and those of every rule under the model `other`.
    pub fn start_at_zero<'a>(&self, upstreams: impl IntoIterator<Item = &'a str>) {
        self.start_client_at_zero(NONE);
        for outcome in ["ok", "failed"] {
            self.reloads.with_label_values(&[outcome]);
        }
        for upstream in upstreams {
            self.upstream_resting.with_label_values(&[upstream]);
            self.upstream_rests.with_label_values(&[upstream]);
            for kind in &TOKEN_KINDS[..2] {
                self.upstream_tokens.with_label_values(&[upstream, kind]);
            }
            Api::iter().for_each(|api| self.start_model_at_zero(OTHER, api, upstream));
            for end in End::iter().filter(|end| {
                !matches!(
                    end,
                    End::Complete | End::Round | End::Declined | End::Cancelled | End::Shutdown
                )
            }) {
                self.retries.with_label_values(&[upstream, end.into()]);
            }
        }
        for own in OWN_REASONS {
            self.denials
                .with_label_values(&[own.name, Action::Deny.into()]);
        }
        for rule in catalog::repairs() {
            self.repairs
                .with_label_values(&[OTHER, rule.stage.into(), rule.name]);
        }
        for reason in catalog::refusals() {
            self.refusals
                .with_label_values(&[OTHER, reason.stage.into(), reason.name]);
        }
    }
}
