{{- /* This is not a post-install hook: "helm install --wait" runs those once the pods are ready, which they can't be before it. */}}
{{- if and .Values.init.enabled .Release.IsInstall }}
{{- $args := list "init" "--if-needed" "--quiet" "--timeout=10m" }}
{{- with .Values.init.account }}
{{- $args = concat $args (list "--account-key-file=/etc/trestle/account/account-key" (print "--account=" .)) }}
{{- else }}
{{- $args = append $args "--no-account" }}
{{- end }}
{{- $args = append $args (print "--replicas=" .Values.init.replicas) }}
{{- with .Values.init.ranges }}{{ $args = append $args (print "--ranges=" .) }}{{ end }}
{{- $pod := include "trestle.jobPod" (list . "init" $args dict) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* To "helm template" every render is an install, and a Job's pod can't be changed. So another pod is another Job. */}}
  {{- include "trestle.metadata" (list . (print "-init-" (sha256sum $pod | trunc 8))) | nindent 2 }}
spec:
  backoffLimit: 6
  template:
    {{- $pod | nindent 4 }}
{{- end }}
