{{- with .Values.backup }}
{{- if .schedule }}
{{- if eq (empty .s3.url) (empty .existingClaim) }}
{{- fail "backup.schedule needs one place for the backups: backup.s3.url or backup.existingClaim" }}
{{- end }}
{{- if and .s3.url (not .s3.existingSecret) }}
{{- fail "backup.s3.url needs backup.s3.existingSecret, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" }}
{{- end }}
{{- /* --dated gives each run a folder of its own, and each retry too. */}}
{{- $args := list "backup" (.s3.url | default "/var/backups/trestle") "--dated" }}
{{- if .verify }}{{ $args = append $args "--verify" }}{{ end }}
{{- if and .s3.url .s3.endpoint }}{{ $args = append $args (print "--s3-endpoint=" .s3.endpoint) }}{{ end }}
{{- range .encryptKeysTo }}{{ $args = append $args (print "--encrypt-keys-to=" .) }}{{ end }}
{{- $pod := include "trestle.jobPod" (list $ "backup" $args) | fromYaml }}
{{- $container := first $pod.spec.containers }}
{{- $_ := set $container "resources" .resources }}
{{- if .s3.url }}
{{- $_ := set $container "envFrom" (list (dict "secretRef" (dict "name" .s3.existingSecret))) }}
{{- else }}
{{- $_ := set $container "volumeMounts" (append $container.volumeMounts (dict "name" "backups" "mountPath" "/var/backups/trestle")) }}
{{- $_ := set $pod.spec "volumes" (append $pod.spec.volumes (dict "name" "backups" "persistentVolumeClaim" (dict "claimName" .existingClaim))) }}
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
      template:
        {{- toYaml $pod | nindent 8 }}
{{- end }}
{{- end }}
