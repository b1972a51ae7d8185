# Examples: choose thresholds of your own. Every worker of an agent reports the same open runs, hence `max`.
groups:
  - name: perdure
    rules:
      - alert: PerdureRunWaitsTooLong
        expr: max by (agent) (perdure_oldest_run_age_seconds{status="waiting"}) > 4 * 3600
        annotations:
          summary: A run of {{ $labels.agent }} has waited {{ $value | humanizeDuration }} for a person
          description: perdure list --status waiting

      - alert: PerdureRunBlocked
        expr: max by (agent) (perdure_oldest_run_age_seconds{status="blocked"}) > 600
        annotations:
          summary: A run of {{ $labels.agent }} has been blocked for {{ $value | humanizeDuration }}
          description: perdure list --status blocked

      - alert: PerdureRunsFail
        expr: >
          sum by (agent) (increase(perdure_runs_total{status="failed"}[30m]))
          > 0.1 * sum by (agent) (increase(perdure_runs_total[30m]))
        for: 5m
        annotations:
          summary: More than a tenth of the runs of {{ $labels.agent }} fail
          description: perdure list --status failed --since 1h

      - alert: PerdureToolsQueue
        expr: sum by (agent) (rate(perdure_failed_attempts_total{fault="busy"}[5m])) > 0
        for: 15m
        annotations:
          summary: Tool calls of {{ $labels.agent }} find no room on any worker
          description: Add workers, or raise --max-concurrent-tools

      # Without this one, the first two would fall silent just when nothing works.
      - alert: PerdureDown
        expr: absent(perdure_open_runs)
        for: 2m
        annotations:
          summary: No worker answers, or none reaches Temporal
