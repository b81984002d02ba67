{{- with .Values.backup }}
{{- if .schedule }}
{{- if eq (empty .s3.url) (empty .existingClaim) }}
{{- fail "backup.schedule needs one place for the backups: backup.s3.url or backup.existingClaim" }}
{{- end }}
{{- $account := .serviceAccount.name | default (.serviceAccount.create | ternary (print (include "trestle.name" $) "-backup") "") }}
{{- if and .s3.url (not (or .s3.existingSecret .s3.role.arn $account .extraEnv)) }}
{{- fail "backup.s3.url needs backup.s3.existingSecret with keys, or a role by backup.serviceAccount or backup.s3.role.arn" }}
{{- end }}
{{- if and .serviceAccount.annotations (not .serviceAccount.create) }}
{{- fail "backup.serviceAccount.annotations needs backup.serviceAccount.create: annotate your own service account yourself" }}
{{- end }}
{{- if and .s3.ca.existingConfigMap .s3.ca.existingSecret }}
{{- fail "backup.s3.ca takes existingConfigMap or existingSecret, not both" }}
{{- end }}
{{- if and .encryptTo .encryptKeysTo }}
{{- fail "backup.encryptTo covers the account keys too: leave out backup.encryptKeysTo" }}
{{- end }}
{{- if and .fullEvery (not .incremental) }}
{{- fail "backup.fullEvery needs backup.incremental" }}
{{- end }}
{{- $dest := list (.s3.url | default "/var/backups/trestle") }}
{{- if and .s3.url .s3.endpoint }}{{ $dest = append $dest (print "--s3-endpoint=" .s3.endpoint) }}{{ end }}
{{- $args := prepend $dest "backup" }}
{{- /* --dated gives each run a full backup in a folder of its own, and each retry too. */}}
{{- if not .incremental }}{{ $args = append $args "--dated" }}{{ end }}
{{- with .fullEvery }}{{ $args = append $args (print "--full-every=" .) }}{{ end }}
{{- if .verify }}{{ $args = append $args "--verify" }}{{ end }}
{{- range .encryptTo }}{{ $args = append $args (print "--encrypt-to=" .) }}{{ end }}
{{- range .encryptKeysTo }}{{ $args = append $args (print "--encrypt-keys-to=" .) }}{{ end }}
{{- if .noKeys }}{{ $args = append $args "--no-keys" }}{{ end }}
{{- $more := set (include "trestle.backupPlace" . | fromYaml) "resources" .resources }}
{{- $pod := include "trestle.jobPod" (list $ "backup" $args $more) | fromYaml }}
{{- $container := first $pod.spec.containers }}
{{- $retention := list }}
{{- with .prune.keep }}{{ $retention = append $retention (print "--keep=" (int .)) }}{{ end }}
{{- with .prune.olderThan }}{{ $retention = append $retention (print "--older-than=" .) }}{{ end }}
{{- /* As an init container, the backup has to succeed before anything is deleted. */}}
{{- if $retention }}
{{- $prune := merge (dict "name" "prune" "args" (concat (list "backup" "prune") $dest $retention)) (deepCopy $container) }}
{{- $_ := set $pod.spec "initContainers" (list $container) }}
{{- $_ := set $pod.spec "containers" (list $prune) }}
{{- end }}
{{- with $account }}{{ $_ := set $pod.spec "serviceAccountName" . }}{{ end }}
{{- if .serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "trestle.metadataNamed" (list $ $account) | nindent 2 }}
  {{- with .serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: false
---
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- /* A CronJob's name may have 52 characters, and the release's may have 48. */}}
  {{- include "trestle.metadata" (list $ (gt (len (include "trestle.name" $)) 45 | ternary "-bak" "-backup")) | nindent 2 }}
spec:
  schedule: {{ quote .schedule }}
  timeZone: {{ quote .timeZone }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: {{ int .deadlineSeconds }}
      template:
        {{- toYaml $pod | nindent 8 }}
{{- end }}
{{- end }}
