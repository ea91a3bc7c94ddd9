groups:
  - name: corrigo
    rules:
      - record: model:corrigo_unclean_turns:ratio_rate30m
        expr: |
          sum by (model) (rate(corrigo_turns_total{outcome!="clean"}[30m]))
            / sum by (model) (rate(corrigo_turns_total[30m]))

      # A model is compared with its own past, since one model's bad day is another's usual.
      - alert: CorrigoRepairRateDrift
        expr: |
          model:corrigo_unclean_turns:ratio_rate30m
            > 0.05 + 2 * sum by (model) (rate(corrigo_turns_total{outcome!="clean"}[1d] offset 1h))
              / sum by (model) (rate(corrigo_turns_total[1d] offset 1h))
          and sum by (model) (increase(corrigo_turns_total[30m])) >= 20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the turns of {{ $labels.model }} are not clean, over twice its usual share"
          description: "`corrigo report --since 1d` shows which rule rose, and when."

      - alert: CorrigoLoops
        expr: |
          sum by (model) (increase(corrigo_loops_total[30m]))
            / sum by (model) (increase(corrigo_turns_total[30m])) > 0.02
          and sum by (model) (increase(corrigo_loops_total[30m])) >= 3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }} loops in {{ $value | humanizePercentage }} of its turns"
          description: "Check its sampling settings. `corrigo log --rule loops` lists the turns."

      # Failover hides a failing upstream from clients, so attempts that were retried count too.
      - alert: CorrigoUpstreamErrors
        expr: |
          (
            sum by (upstream) (rate(corrigo_turns_total{outcome="error"}[5m]))
              + sum by (upstream) (rate(corrigo_retries_total{reason=~"unreachable|rejected|dead|stall"}[5m]))
          ) / (
            sum by (upstream) (rate(corrigo_turns_total[5m])) + sum by (upstream) (rate(corrigo_retries_total[5m]))
          ) > 0.1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to the upstream {{ $labels.upstream }} fail"
          description: "Read that server's log. `corrigo log --since 15m` shows how each attempt ended."

      # A backup that nobody has asked since its failure still counts as resting, so new rests are required too.
      - alert: CorrigoUpstreamResting
        expr: |
          max by (upstream) (corrigo_upstream_resting) == 1
          and sum by (upstream) (increase(corrigo_upstream_rests_total[4m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The upstream {{ $labels.upstream }} keeps failing, so others get its turns"
          description: "Its sessions have lost their prompt caches. Read that server's log."

      - alert: CorrigoReloadFailed
        expr: corrigo_last_reload_failed == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration, and still runs the old one"
          description: "A restart would fail. `corrigo check` names each mistake."

      - alert: CorrigoJournalFailing
        expr: increase(corrigo_journal_dropped_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot store its records"
          description: "They are going to its log, which says why. Look for a full disk or a locked journal."

      # Each replica holds a client to the whole budget, so the fullest one counts.
      - alert: CorrigoBudgetNearlySpent
        expr: max by (client) (corrigo_budget_used_ratio) >= 0.9
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.client }} has used {{ $value | humanizePercentage }} of its tokens for today"
          description: "At 100% its turns get 400 until midnight UTC. `corrigo report --client {{ $labels.client }} --since 1d` shows its use."
