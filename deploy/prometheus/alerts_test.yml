# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a model that gets worse fires, and one that was always bad does not
    interval: 1m
    input_series:
      - series: corrigo_turns_total{model="drifting",outcome="clean"}
        values: 0+19x179 3420+10x60
      - series: corrigo_turns_total{model="drifting",outcome="repaired"}
        values: 0+1x179 180+10x60
      - series: corrigo_turns_total{model="steady",outcome="clean"}
        values: 0+10x240
      - series: corrigo_turns_total{model="steady",outcome="repaired"}
        values: 0+10x240
    alert_rule_test:
      - eval_time: 175m
        alertname: CorrigoRepairRateDrift
      - eval_time: 220m
        alertname: CorrigoRepairRateDrift
        exp_alerts:
          - exp_labels: { severity: warning, model: drifting }
            exp_annotations:
              summary: 50% of the turns of drifting are not clean, over twice its usual share
              description: "`corrigo report --since 1d` shows which rule rose, and when."

  - name: frequent loops fire, and a single one does not
    interval: 1m
    input_series:
      - series: corrigo_turns_total{model="looping",outcome="clean"}
        values: 0+10x60
      - series: corrigo_loops_total{model="looping",channel="reasoning"}
        values: 0+1x60
      - series: corrigo_turns_total{model="once",outcome="clean"}
        values: 0+1x60
      - series: corrigo_loops_total{model="once",channel="content"}
        values: 0x40 1x19
    alert_rule_test:
      - eval_time: 55m
        alertname: CorrigoLoops
        exp_alerts:
          - exp_labels: { severity: warning, model: looping }
            exp_annotations:
              summary: looping loops in 10% of its turns
              description: Check its sampling settings. `corrigo log --rule loops` lists the turns.

  - name: an upstream that failover hides fires, and the one that takes over does not
    interval: 1m
    input_series:
      - series: corrigo_turns_total{upstream="local",outcome="error"}
        values: 0x20
      - series: corrigo_retries_total{upstream="local",reason="unreachable"}
        values: 0+10x20
      - series: corrigo_turns_total{upstream="cloud",outcome="repaired"}
        values: 0+30x20
      - series: corrigo_turns_total{upstream="cloud",outcome="error"}
        values: 0+1x20
      - series: corrigo_retries_total{upstream="cloud",reason="unreachable"}
        values: 0x20
    alert_rule_test:
      - eval_time: 15m
        alertname: CorrigoUpstreamErrors
        exp_alerts:
          - exp_labels: { severity: critical, upstream: local }
            exp_annotations:
              summary: 100% of the requests to the upstream local fail
              description: Read that server's log. `corrigo log --since 15m` shows how each attempt ended.

  - name: one dropped record fires, for ten minutes
    interval: 1m
    input_series:
      - series: corrigo_journal_dropped_total{instance="a"}
        values: 0x9 1x30
    alert_rule_test:
      - eval_time: 5m
        alertname: CorrigoJournalFailing
      - eval_time: 12m
        alertname: CorrigoJournalFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a cannot store its records
              description: They are going to its log, which says why. Look for a full disk or a locked journal.
      - eval_time: 30m
        alertname: CorrigoJournalFailing

  - name: a client near its budget on one replica fires, and one at half on two does not
    interval: 1m
    input_series:
      - series: corrigo_budget_used_ratio{client="ci",instance="a"}
        values: 0.95x5
      - series: corrigo_budget_used_ratio{client="ana",instance="a"}
        values: 0.5x5
      - series: corrigo_budget_used_ratio{client="ana",instance="b"}
        values: 0.5x5
    alert_rule_test:
      - eval_time: 2m
        alertname: CorrigoBudgetNearlySpent
        exp_alerts:
          - exp_labels: { severity: warning, client: ci }
            exp_annotations:
              summary: ci has used 95% of its tokens for today
              description: "At 100% its turns get 400 until midnight UTC. `corrigo report --client ci --since 1d` shows its use."

  - name: an upstream that fails each trial fires, and a backup that failed once does not
    interval: 1m
    input_series:
      - series: corrigo_upstream_resting{upstream="gpu1"}
        values: 0 1x20
      - series: corrigo_upstream_rests_total{upstream="gpu1"}
        values: 0+1x21
      - series: corrigo_upstream_resting{upstream="cloud"}
        values: 0 1x20
      - series: corrigo_upstream_rests_total{upstream="cloud"}
        values: 0 1x20
    alert_rule_test:
      - eval_time: 3m
        alertname: CorrigoUpstreamResting
      - eval_time: 6m
        alertname: CorrigoUpstreamResting
        exp_alerts:
          - exp_labels: { severity: warning, upstream: gpu1 }
            exp_annotations:
              summary: The upstream gpu1 keeps failing, so others get its turns
              description: Its sessions have lost their prompt caches. Read that server's log.

  - name: a failed reload fires until one succeeds
    interval: 1m
    input_series:
      - series: corrigo_last_reload_failed{instance="a"}
        values: 0 1x5 0x5
    alert_rule_test:
      - eval_time: 3m
        alertname: CorrigoReloadFailed
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a refused its new configuration, and still runs the old one
              description: A restart would fail. `corrigo check` names each mistake.
      - eval_time: 10m
        alertname: CorrigoReloadFailed
