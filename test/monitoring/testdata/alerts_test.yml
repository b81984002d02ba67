# Tests of alerts.yml, for "promtool test rules". Each value stands for a minute.
rule_files: [../../../deploy/monitoring/alerts.yml]
tests:
  # A lost majority fires, even beside a healthy cluster of the same job. An election does not.
  - interval: 1m
    input_series:
      - {series: 'trestle_cluster_leaderless_ranges{job="trestle",instance="a",cluster_id="c1"}', values: 0 2 0 0 4x5}
      - {series: 'trestle_cluster_leaderless_ranges{job="trestle",instance="b",cluster_id="c1"}', values: 0 2 0 0 4x5}
      - {series: 'trestle_cluster_leaderless_ranges{job="trestle",instance="z",cluster_id="c2"}', values: 0x9}
    alert_rule_test:
      - {alertname: TrestleRangesLeaderless, eval_time: 1m, exp_alerts: []}
      - {alertname: TrestleRangesLeaderless, eval_time: 2m, exp_alerts: []}
      - alertname: TrestleRangesLeaderless
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: trestle, cluster_id: c1}
            exp_annotations:
              summary: 4 ranges have no leader, and serve nothing.
              runbook: docs/runbook.md#trestlerangesleaderless

  # A node that is cut off sees no leaders, but the others do.
  - interval: 1m
    input_series:
      - {series: 'trestle_cluster_leaderless_ranges{job="trestle",instance="a",cluster_id="c1"}', values: 4x9}
      - {series: 'trestle_cluster_leaderless_ranges{job="trestle",instance="b",cluster_id="c1"}', values: 0x9}
    alert_rule_test:
      - {alertname: TrestleRangesLeaderless, eval_time: 8m, exp_alerts: []}

  # Each range counts once, however many nodes report it.
  - interval: 1m
    input_series:
      - {series: 'trestle_cluster_under_replicated_ranges{job="trestle",instance="a",cluster_id="c1"}', values: 2x30}
      - {series: 'trestle_cluster_under_replicated_ranges{job="trestle",instance="b",cluster_id="c1"}', values: 2x30}
      - {series: 'trestle_cluster_under_replicated_ranges{job="trestle",instance="c",cluster_id="c1"}', values: 4x30}
    alert_rule_test:
      - {alertname: TrestleRangesUnderReplicated, eval_time: 10m, exp_alerts: []}
      - alertname: TrestleRangesUnderReplicated
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, cluster_id: c1}
            exp_annotations:
              summary: 2 ranges have too few replicas that are up and caught up.
              runbook: docs/runbook.md#trestlerangesunderreplicated

  # A difference fires even if a node that is cut off can't see it.
  - interval: 1m
    input_series:
      - {series: 'trestle_cluster_differing_ranges{job="trestle",instance="a",cluster_id="c1"}', values: 0 0 1x5}
      - {series: 'trestle_cluster_differing_ranges{job="trestle",instance="b",cluster_id="c1"}', values: 0x7}
    alert_rule_test:
      - {alertname: TrestleReplicasDiffer, eval_time: 1m, exp_alerts: []}
      - alertname: TrestleReplicasDiffer
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: trestle, cluster_id: c1}
            exp_annotations:
              summary: 1 ranges have replicas that don't hold the same data.
              runbook: docs/runbook.md#trestlereplicasdiffer

  # Files that were set aside fire until they are deleted, and one that was mended for an hour.
  - interval: 1m
    input_series:
      - {series: 'trestle_set_aside_bytes{job="trestle",instance="a"}', values: 0 0 9x10 0x70}
      - {series: 'trestle_mended_files_total{job="trestle",instance="b"}', values: 0 0 2x80}
    alert_rule_test:
      - {alertname: TrestleDamageFound, eval_time: 1m, exp_alerts: []}
      - alertname: TrestleDamageFound
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: a has found damage in its data directory.
              runbook: docs/runbook.md#trestledamagefound
          - exp_labels: {severity: warning, job: trestle, instance: b}
            exp_annotations:
              summary: b has found damage in its data directory.
              runbook: docs/runbook.md#trestledamagefound
      - {alertname: TrestleDamageFound, eval_time: 70m, exp_alerts: []}

  # A restart is quiet.
  - interval: 1m
    input_series:
      - {series: 'trestle_cluster_nodes_down{job="trestle",instance="a",cluster_id="c1"}', values: 0 1 1 0 1x10}
      - {series: 'trestle_cluster_nodes_down{job="trestle",instance="b",cluster_id="c1"}', values: 0 1 1 0 2x10}
    alert_rule_test:
      - {alertname: TrestleNodeDown, eval_time: 6m, exp_alerts: []}
      - alertname: TrestleNodeDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, cluster_id: c1}
            exp_annotations:
              summary: 1 nodes that hold replicas don't answer the others.
              runbook: docs/runbook.md#trestlenodedown

  # A start is quiet.
  - interval: 1m
    input_series:
      - {series: 'trestle_serving{job="trestle",instance="a"}', values: 0 0 1 0x10}
    alert_rule_test:
      - {alertname: TrestleNodeNotServing, eval_time: 6m, exp_alerts: []}
      - alertname: TrestleNodeNotServing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: a is running but can't serve requests.
              runbook: docs/runbook.md#trestlenodenotserving

  # Replacing the cluster secret takes three restarts.
  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="trestle",instance="a"}', values: 1 2 3 4 4 5}
      - {series: 'process_start_time_seconds{job="other",instance="z"}', values: 1+1x5}
    alert_rule_test:
      - {alertname: TrestleNodeRestarting, eval_time: 4m, exp_alerts: []}
      - alertname: TrestleNodeRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: a has started 4 times in 30 minutes.
              runbook: docs/runbook.md#trestlenoderestarting

  # A few rolling restarts are quiet.
  - interval: 1m
    input_series:
      - {series: 'trestle_cluster_ranges{job="trestle",instance="a",cluster_id="c1"}', values: 4x90}
      - {series: 'trestle_leader_changes_total{job="trestle",instance="a"}', values: 0+1x40 43+3x49}
    alert_rule_test:
      - {alertname: TrestleLeadersUnstable, eval_time: 40m, exp_alerts: []}
      - alertname: TrestleLeadersUnstable
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle}
            exp_annotations:
              summary: Ranges keep changing their leaders.
              runbook: docs/runbook.md#trestleleadersunstable

  # A clock that is soon set right is quiet.
  - interval: 1m
    input_series:
      - {series: 'trestle_clock_wrong{job="trestle",instance="a",cluster_id="c1"}', values: 1 1 0 1x10}
    alert_rule_test:
      - {alertname: TrestleClockWrong, eval_time: 6m, exp_alerts: []}
      - alertname: TrestleClockWrong
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a, cluster_id: c1}
            exp_annotations:
              summary: The clock of a is far from the other nodes'.
              runbook: docs/runbook.md#trestleclockwrong

  # Thirteen days fire, fifteen do not, and renewal ends it.
  - interval: 1m
    input_series:
      - {series: 'trestle_tls_certificate_expiry_timestamp_seconds{job="trestle",instance="a"}', values: 1123200x20 7776000x5}
      - {series: 'trestle_tls_certificate_expiry_timestamp_seconds{job="trestle",instance="b"}', values: 1296000x25}
    alert_rule_test:
      - alertname: TrestleCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: The TLS certificate of a has less than 14 days left.
              runbook: docs/runbook.md#trestlecertificateexpiring
      - {alertname: TrestleCertificateExpiring, eval_time: 22m, exp_alerts: []}

  # Other jobs are not Trestle's business.
  - interval: 1m
    input_series:
      - {series: 'up{job="trestle",instance="a"}', values: 1 0x15}
      - {series: 'up{job="other",instance="z"}', values: 0x15}
    alert_rule_test:
      - {alertname: TrestleScrapeFailing, eval_time: 5m, exp_alerts: []}
      - alertname: TrestleScrapeFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: Prometheus can't scrape a.
              runbook: docs/runbook.md#trestlescrapefailing

  # One cluster of two goes silent, node by node.
  - interval: 1m
    input_series:
      - {series: 'trestle_replicas{job="trestle",instance="a"}', values: 4x5 stale}
      - {series: 'trestle_replicas{job="trestle",instance="b"}', values: 4x15 stale}
      - {series: 'trestle_replicas{job="trestle-2",instance="z"}', values: 4x30}
    alert_rule_test:
      - {alertname: TrestleClusterSilent, eval_time: 14m, exp_alerts: []}
      - alertname: TrestleClusterSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: trestle}
            exp_annotations:
              summary: No node that holds data reports metrics.
              runbook: docs/runbook.md#trestleclustersilent

  # Nothing was ever scraped.
  - interval: 1m
    alert_rule_test:
      - alertname: TrestleClusterSilent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No node that holds data reports metrics.
              runbook: docs/runbook.md#trestleclustersilent

  # Clients' own mistakes and limits are quiet.
  - interval: 1m
    input_series:
      - {series: 'trestle_requests_total{job="trestle",instance="a",status="ok"}', values: 0+30x40}
      - {series: 'trestle_requests_total{job="trestle",instance="a",status="not_found"}', values: 0+30x40}
      - {series: 'trestle_requests_total{job="trestle",instance="a",status="throttled"}', values: 0+30x40}
      - {series: 'trestle_requests_total{job="trestle",instance="a",status="busy"}', values: 0x20 10+10x19}
    alert_rule_test:
      - {alertname: TrestleRequestsFailing, eval_time: 20m, exp_alerts: []}
      - alertname: TrestleRequestsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, job: trestle}
            exp_annotations:
              summary: The server fails 10% of requests.
              runbook: docs/runbook.md#trestlerequestsfailing

  # The very first one fires.
  - interval: 1m
    input_series:
      - {series: 'trestle_requests_total{job="trestle",instance="a",status="internal"}', values: 0x5 1x30}
      - {series: 'trestle_requests_total{job="trestle",instance="a",status="busy"}', values: 0+1x35}
    alert_rule_test:
      - {alertname: TrestleInternalErrors, eval_time: 5m, exp_alerts: []}
      - alertname: TrestleInternalErrors
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: a has failed a request with an internal error.
              runbook: docs/runbook.md#trestleinternalerrors
      - {alertname: TrestleInternalErrors, eval_time: 30m, exp_alerts: []}

  # Queries may be slow.
  - interval: 1m
    input_series:
      - {series: 'trestle_request_duration_seconds_bucket{job="trestle",instance="a",operation="write",le="0.5"}', values: 0+90x60}
      - {series: 'trestle_request_duration_seconds_bucket{job="trestle",instance="a",operation="write",le="1.0"}', values: 0+100x60}
      - {series: 'trestle_request_duration_seconds_bucket{job="trestle",instance="a",operation="write",le="+Inf"}', values: 0+100x60}
      - {series: 'trestle_request_duration_seconds_bucket{job="trestle",instance="a",operation="get",le="0.5"}', values: 0+100x60}
      - {series: 'trestle_request_duration_seconds_bucket{job="trestle",instance="a",operation="get",le="1.0"}', values: 0+100x60}
      - {series: 'trestle_request_duration_seconds_bucket{job="trestle",instance="a",operation="get",le="+Inf"}', values: 0+100x60}
      - {series: 'trestle_request_duration_seconds_bucket{job="trestle",instance="a",operation="query",le="0.5"}', values: 0+0x60}
      - {series: 'trestle_request_duration_seconds_bucket{job="trestle",instance="a",operation="query",le="1.0"}', values: 0+100x60}
      - {series: 'trestle_request_duration_seconds_bucket{job="trestle",instance="a",operation="query",le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: TrestleRequestsSlow, eval_time: 5m, exp_alerts: []}
      - alertname: TrestleRequestsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, operation: write}
            exp_annotations:
              summary: One write in a hundred takes over half a second.
              runbook: docs/runbook.md#trestlerequestsslow

  # One burst is quiet.
  - interval: 1m
    input_series:
      - {series: 'trestle_overload_refusals_total{job="trestle",instance="a",queue="scans"}', values: 0 50x19 60+10x20}
    alert_rule_test:
      - {alertname: TrestleOverloaded, eval_time: 12m, exp_alerts: []}
      - alertname: TrestleOverloaded
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a, queue: scans}
            exp_annotations:
              summary: a refuses requests for lack of room in the queue scans.
              runbook: docs/runbook.md#trestleoverloaded

  # A node that is cut off does not hide it.
  - interval: 1m
    input_series:
      - {series: 'trestle_cluster_unsplittable_ranges{job="trestle",instance="a",cluster_id="c1"}', values: 1x70}
      - {series: 'trestle_cluster_unsplittable_ranges{job="trestle",instance="b",cluster_id="c1"}', values: 0x70}
    alert_rule_test:
      - {alertname: TrestlePartitionUnsplittable, eval_time: 30m, exp_alerts: []}
      - alertname: TrestlePartitionUnsplittable
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, job: trestle, cluster_id: c1}
            exp_annotations:
              summary: A partition is too hot or too large for one range.
              runbook: docs/runbook.md#trestlepartitionunsplittable

  # It fires within two minutes.
  - interval: 1m
    input_series:
      - {series: 'trestle_disk_low{job="trestle",instance="a"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: TrestleDiskFull, eval_time: 4m, exp_alerts: []}
      - alertname: TrestleDiskFull
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: trestle, instance: a}
            exp_annotations:
              summary: a is down to its reserve of disk space.
              runbook: docs/runbook.md#trestlediskfull

  # A disk that is nearly full fires. One that is steady, or roomy, or in memory, does not.
  - interval: 1m
    input_series:
      - {series: 'trestle_disk_free_bytes{job="trestle",instance="a"}', values: 1000x60}
      - {series: 'trestle_disk_size_bytes{job="trestle",instance="a"}', values: 10000x60}
      - {series: 'trestle_disk_free_bytes{job="trestle",instance="b"}', values: 3000x60}
      - {series: 'trestle_disk_size_bytes{job="trestle",instance="b"}', values: 10000x60}
      - {series: 'trestle_disk_free_bytes{job="trestle",instance="c"}', values: 9000-10x60}
      - {series: 'trestle_disk_size_bytes{job="trestle",instance="c"}', values: 10000x60}
      - {series: 'trestle_disk_free_bytes{job="trestle",instance="d"}', values: 0x60}
      - {series: 'trestle_disk_size_bytes{job="trestle",instance="d"}', values: 0x60}
    alert_rule_test:
      - {alertname: TrestleDiskFillingUp, eval_time: 20m, exp_alerts: []}
      - alertname: TrestleDiskFillingUp
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: a has 10% of its disk left.
              runbook: docs/runbook.md#trestlediskfillingup

  # So does one that will be full within a day.
  - interval: 1m
    input_series:
      - {series: 'trestle_disk_free_bytes{job="trestle",instance="a"}', values: 3500-10x60}
      - {series: 'trestle_disk_size_bytes{job="trestle",instance="a"}', values: 10000x60}
    alert_rule_test:
      - alertname: TrestleDiskFillingUp
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: a has 30% of its disk left.
              runbook: docs/runbook.md#trestlediskfillingup

  # Slow syncs fire.
  - interval: 1m
    input_series:
      - {series: 'trestle_fsync_duration_seconds_bucket{job="trestle",instance="a",le="0.25"}', values: 0+90x60}
      - {series: 'trestle_fsync_duration_seconds_bucket{job="trestle",instance="a",le="0.5"}', values: 0+100x60}
      - {series: 'trestle_fsync_duration_seconds_bucket{job="trestle",instance="a",le="+Inf"}', values: 0+100x60}
      - {series: 'trestle_fsync_duration_seconds_bucket{job="trestle",instance="b",le="0.25"}', values: 0+100x60}
      - {series: 'trestle_fsync_duration_seconds_bucket{job="trestle",instance="b",le="0.5"}', values: 0+100x60}
      - {series: 'trestle_fsync_duration_seconds_bucket{job="trestle",instance="b",le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: TrestleDiskSlow, eval_time: 5m, exp_alerts: []}
      - alertname: TrestleDiskSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: The disk of a is slow to sync, or hangs.
              runbook: docs/runbook.md#trestlediskslow

  # So does one that hangs.
  - interval: 1m
    input_series:
      - {series: 'trestle_disk_stalled{job="trestle",instance="a"}', values: 1x20}
      - {series: 'trestle_fsync_duration_seconds_bucket{job="trestle",instance="a",le="0.25"}', values: 0+0x60}
      - {series: 'trestle_fsync_duration_seconds_bucket{job="trestle",instance="a",le="0.5"}', values: 0+0x60}
      - {series: 'trestle_fsync_duration_seconds_bucket{job="trestle",instance="a",le="+Inf"}', values: 0+0x60}
    alert_rule_test:
      - alertname: TrestleDiskSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: The disk of a is slow to sync, or hangs.
              runbook: docs/runbook.md#trestlediskslow

  # A short bulk load is quiet.
  - interval: 1m
    input_series:
      - {series: 'trestle_write_pacing{job="trestle",instance="a"}', values: 0x9 1x9 0x19 1x30}
    alert_rule_test:
      - {alertname: TrestleCompactionBehind, eval_time: 26m, exp_alerts: []}
      - alertname: TrestleCompactionBehind
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: a slows its writes to let compaction catch up.
              runbook: docs/runbook.md#trestlecompactionbehind

  # A few failures are quiet.
  - interval: 1m
    input_series:
      - {series: 'trestle_snapshots_sent_total{job="trestle",instance="a",result="failed"}', values: 0 3x19 4+1x25}
      - {series: 'trestle_snapshots_sent_total{job="trestle",instance="a",result="delivered"}', values: 0+1x46}
    alert_rule_test:
      - {alertname: TrestleSnapshotsFailing, eval_time: 18m, exp_alerts: []}
      - alertname: TrestleSnapshotsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a, result: failed}
            exp_annotations:
              summary: a keeps failing to send snapshots.
              runbook: docs/runbook.md#trestlesnapshotsfailing

  # Quiet are a cluster that was never backed up, and a node that has missed the news of a backup.
  - interval: 5m
    input_series:
      - {series: 'trestle_cluster_last_backup_timestamp_seconds{job="trestle",instance="a",cluster_id="old"}', values: 3600x460}
      - {series: 'trestle_cluster_last_backup_timestamp_seconds{job="trestle",instance="b",cluster_id="never"}', values: 0x460}
      - {series: 'trestle_cluster_last_backup_timestamp_seconds{job="trestle",instance="c",cluster_id="fresh"}', values: 3600x460}
      - {series: 'trestle_cluster_last_backup_timestamp_seconds{job="trestle",instance="d",cluster_id="fresh"}', values: 3600x299 90000x160}
    alert_rule_test:
      - {alertname: TrestleBackupOld, eval_time: 37h, exp_alerts: []}
      - alertname: TrestleBackupOld
        eval_time: 38h
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, cluster_id: old}
            exp_annotations:
              summary: The last good backup is 1d 13h 0m 0s old.
              runbook: docs/runbook.md#trestlebackupold

  - interval: 1m
    input_series:
      - {series: 'trestle_standby_lag_seconds{job="west",instance="a"}', values: 1x9 120x10}
      - {series: 'trestle_standby_link_lag_seconds{job="east",instance="b"}', values: 5x9 180x10}
    alert_rule_test:
      - {alertname: TrestleStandbyBehind, eval_time: 13m, exp_alerts: []}
      - alertname: TrestleStandbyBehind
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: west}
            exp_annotations:
              summary: A standby is 2m 0s behind its primary.
              runbook: docs/runbook.md#trestlestandbybehind
          - exp_labels: {severity: warning, job: east}
            exp_annotations:
              summary: A standby is 3m 0s behind its primary.
              runbook: docs/runbook.md#trestlestandbybehind

  # A key file that is soon mended is quiet.
  - interval: 1m
    input_series:
      - {series: 'trestle_encryption_key_file_refused{job="trestle",instance="a"}', values: 0 1 1 0 1x5}
    alert_rule_test:
      - {alertname: TrestleKeyFileRefused, eval_time: 2m, exp_alerts: []}
      - alertname: TrestleKeyFileRefused
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: trestle, instance: a}
            exp_annotations:
              summary: a could not start again with its encryption key file.
              runbook: docs/runbook.md#trestlekeyfilerefused

  # An issuer stops answering.
  - interval: 1m
    input_series:
      - {series: 'trestle_oidc_keys_age_seconds{job="trestle", instance="a"}', values: "0+60x30"}
      - {series: 'trestle_oidc_keys{job="trestle", instance="a"}', values: "2x30"}
    alert_rule_test:
      - {alertname: TrestleIssuerUnreachable, eval_time: 15m, exp_alerts: []}
      - alertname: TrestleIssuerUnreachable
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: trestle, instance: a}
            exp_annotations:
              summary: a cannot fetch the keys of its token issuer.
              runbook: docs/runbook.md#trestleissuerunreachable
