# Prometheus alert rules for Trestle. Each has a section in docs/runbook.md.
#
# A cluster is one job, whose name must contain "trestle", within one namespace if there are namespaces.
# Every node reports the health of the whole cluster, so those metrics are never summed.
groups:
  - name: trestle-availability
    rules:
      - alert: TrestleRangesLeaderless
        expr: min by (namespace, job, cluster_id) (trestle_cluster_leaderless_ranges) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} ranges have no leader, and serve nothing."
          runbook: docs/runbook.md#trestlerangesleaderless

      - alert: TrestleRangesUnderReplicated
        expr: min by (namespace, job, cluster_id) (trestle_cluster_under_replicated_ranges) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ranges have too few replicas that are up and caught up."
          runbook: docs/runbook.md#trestlerangesunderreplicated

      # A node that is cut off sees fewer replicas, and so fewer differences.
      - alert: TrestleReplicasDiffer
        expr: max by (namespace, job, cluster_id) (trestle_cluster_differing_ranges) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} ranges have replicas that don't hold the same data."
          runbook: docs/runbook.md#trestlereplicasdiffer

      - alert: TrestleDamageFound
        expr: trestle_set_aside_bytes > 0 or increase(trestle_mended_files_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has found damage in its data directory."
          runbook: docs/runbook.md#trestledamagefound

      - alert: TrestleNodeDown
        expr: min by (namespace, job, cluster_id) (trestle_cluster_nodes_down) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes that hold replicas don't answer the others."
          runbook: docs/runbook.md#trestlenodedown

      - alert: TrestleNodeNotServing
        expr: trestle_serving == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running but can't serve requests."
          runbook: docs/runbook.md#trestlenodenotserving

      - alert: TrestleNodeRestarting
        expr: changes(process_start_time_seconds{job=~".*trestle.*"}[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has started {{ $value }} times in 30 minutes."
          runbook: docs/runbook.md#trestlenoderestarting

      # A rolling restart moves each leadership about twice.
      - alert: TrestleLeadersUnstable
        expr: |
          sum by (namespace, job) (increase(trestle_leader_changes_total[15m]))
            > 5 * max by (namespace, job) (trestle_cluster_ranges)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Ranges keep changing their leaders.
          runbook: docs/runbook.md#trestleleadersunstable

      - alert: TrestleClockWrong
        expr: trestle_clock_wrong == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is far from the other nodes'."
          runbook: docs/runbook.md#trestleclockwrong

      - alert: TrestleCertificateExpiring
        expr: trestle_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The TLS certificate of {{ $labels.instance }} has less than 14 days left."
          runbook: docs/runbook.md#trestlecertificateexpiring

      - alert: TrestleKeyFileRefused
        expr: trestle_encryption_key_file_refused == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not start again with its encryption key file."
          runbook: docs/runbook.md#trestlekeyfilerefused

      - alert: TrestleIssuerUnreachable
        expr: trestle_oidc_keys_age_seconds > 900 or trestle_oidc_keys == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot fetch the keys of its token issuer."
          runbook: docs/runbook.md#trestleissuerunreachable

      - alert: TrestleScrapeFailing
        expr: up{job=~".*trestle.*"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus can't scrape {{ $labels.instance }}."
          runbook: docs/runbook.md#trestlescrapefailing

      # The first half names a cluster that has gone silent. The second never expires, but needs all to be silent.
      - alert: TrestleClusterSilent
        expr: |
          (
            group by (namespace, job) (last_over_time(trestle_replicas[1d]))
              unless group by (namespace, job) (trestle_replicas)
          ) or on () absent(trestle_replicas)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No node that holds data reports metrics.
          runbook: docs/runbook.md#trestleclustersilent

  - name: trestle-requests
    rules:
      - alert: TrestleRequestsFailing
        expr: |
          sum by (namespace, job) (rate(trestle_requests_total{status=~"busy|timed_out|internal"}[5m]))
            / sum by (namespace, job) (rate(trestle_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The server fails {{ $value | humanizePercentage }} of requests."
          runbook: docs/runbook.md#trestlerequestsfailing

      - alert: TrestleInternalErrors
        expr: sum by (namespace, job, instance) (increase(trestle_requests_total{status="internal"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has failed a request with an internal error."
          runbook: docs/runbook.md#trestleinternalerrors

      - alert: TrestleRequestsSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, operation, le) (
            rate(trestle_request_duration_seconds_bucket{operation=~"get|write|update"}[5m])
          )) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One {{ $labels.operation }} in a hundred takes over half a second."
          runbook: docs/runbook.md#trestlerequestsslow

      - alert: TrestleOverloaded
        expr: rate(trestle_overload_refusals_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses requests for lack of room in the queue {{ $labels.queue }}."
          runbook: docs/runbook.md#trestleoverloaded

      - alert: TrestlePartitionUnsplittable
        expr: max by (namespace, job, cluster_id) (trestle_cluster_unsplittable_ranges) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A partition is too hot or too large for one range.
          runbook: docs/runbook.md#trestlepartitionunsplittable

  - name: trestle-storage
    rules:
      - alert: TrestleDiskFull
        expr: trestle_disk_low == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down to its reserve of disk space."
          runbook: docs/runbook.md#trestlediskfull

      - alert: TrestleDiskFillingUp
        expr: |
          trestle_disk_free_bytes / trestle_disk_size_bytes < 0.15
          or (
            trestle_disk_free_bytes / trestle_disk_size_bytes < 0.4
              and predict_linear(trestle_disk_free_bytes[6h], 86400) < 0
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its disk left."
          runbook: docs/runbook.md#trestlediskfillingup

      # A sync that never ends is in no histogram.
      - alert: TrestleDiskSlow
        expr: |
          histogram_quantile(0.99, rate(trestle_fsync_duration_seconds_bucket[5m])) > 0.25
            or trestle_disk_stalled == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is slow to sync, or hangs."
          runbook: docs/runbook.md#trestlediskslow

      - alert: TrestleCompactionBehind
        expr: avg_over_time(trestle_write_pacing[10m]) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} slows its writes to let compaction catch up."
          runbook: docs/runbook.md#trestlecompactionbehind

      - alert: TrestleSnapshotsFailing
        expr: increase(trestle_snapshots_sent_total{result="failed"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to send snapshots."
          runbook: docs/runbook.md#trestlesnapshotsfailing

      # This allows for daily backups. The time is 0, which is quiet, until the cluster's first.
      - alert: TrestleBackupOld
        expr: time() - max by (namespace, job, cluster_id) (trestle_cluster_last_backup_timestamp_seconds > 0) > 36 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The last good backup is {{ $value | humanizeDuration }} old."
          runbook: docs/runbook.md#trestlebackupold

      # The first is the standby's own view. The second is the primary's, for when the standby's site is silent.
      - alert: TrestleStandbyBehind
        expr: |
          max by (namespace, job) (trestle_standby_lag_seconds) > 60
            or max by (namespace, job) (trestle_standby_link_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A standby is {{ $value | humanizeDuration }} behind its primary."
          runbook: docs/runbook.md#trestlestandbybehind
