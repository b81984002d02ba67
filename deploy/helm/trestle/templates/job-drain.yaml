{{- /*
Before Helm changes the StatefulSet, this empties the nodes that are to go, and lets those that are to come back hold
replicas again. If it fails, Helm stops, and no pod is removed.

An upgrade with nothing to drain skips it, so that it can mend a cluster that is down. A rollback uses the hooks as they
were rendered back then, and so always runs it.
*/}}
{{- $name := include "trestle.name" . }}
{{- $needed := .Values.drain.always }}
{{- if .Release.IsUpgrade }}
{{- $live := lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- $countChanges := ne (dig "metadata" "annotations" "trestle/nodes" "" $live) (toString .Values.nodes) }}
{{- $removesPods := gt (dig "spec" "replicas" 0 $live | int) (int .Values.nodes) }}
{{- $lastUnfinished := lookup "batch/v1" "Job" .Release.Namespace (print $name "-drain") }}
{{- $needed = or $needed $countChanges $removesPods $lastUnfinished }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "trestle.metadata" (list . "-drain") | nindent 2 }}
  annotations:
    helm.sh/hook: {{ if $needed }}pre-upgrade,{{ end }}pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    {{- include "trestle.jobPod" (list . "drain" (list "cluster" "drain" (print "--except=" (include "trestle.pods" .))) dict) | nindent 4 }}
