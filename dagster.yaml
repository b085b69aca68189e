telemetry:
  enabled: false

# Dagster's own SQLite files, kept open between events, which makes backfills several times
# faster. Delete this block to go back to the stock class; the history stays.
event_log_storage:
  module: parsimony_dagster.event_log
  class: KeptOpenEventLog
  config:
    home:
      env: DAGSTER_HOME

concurrency:
  runs:
    max_concurrent_runs: 4

# The snapshot sensor ticks every few seconds.
retention:
  sensor:
    purge_after_days:
      skipped: 1
