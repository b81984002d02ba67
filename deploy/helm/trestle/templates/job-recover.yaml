{{- /* Writes a new cluster to the claim that a lost pod would have, so the data is copied only once. */}}
{{- if (.Values.recover).from }}
{{- $to := int .Values.recover.to }}
{{- $claim := print "data-" (include "trestle.name" .) "-" }}
{{- if not .Values.stopped }}
{{- fail "recover.from needs stopped=true. To start the nodes after a recovery, empty it: --set-json 'recover.from=[]'" }}
{{- else if ge $to (int .Values.nodes) }}
{{- fail (printf "recover.to is %d, but the last pod is %d" $to (sub .Values.nodes 1)) }}
{{- end }}
{{- $args := list "recover" "--yes" (printf "--to=/volumes/%d/node" $to) }}
{{- /* Without a cluster to ask, as in "helm template", every lookup is empty. */}}
{{- $live := lookup "apps/v1" "StatefulSet" .Release.Namespace (include "trestle.name" .) }}
{{- range .Values.recover.from }}
{{- if and $live (not (lookup "v1" "PersistentVolumeClaim" $.Release.Namespace (print $claim (int .)))) }}
{{- fail (printf "recover.from has pod %d, but there is no claim %s%d" (int .) $claim (int .)) }}
{{- end }}
{{- if eq (int .) $to }}{{ fail (printf "pod %d is a survivor: set recover.to to a pod whose volume is lost" $to) }}{{ end }}
{{- $args = append $args (printf "--data=/volumes/%d/node" (int .)) }}
{{- end }}
{{- $volumes := list }}
{{- $mounts := list }}
{{- range append .Values.recover.from $to }}
{{- $volumes = append $volumes (dict "name" (print "data-" (int .)) "persistentVolumeClaim" (dict "claimName" (print $claim (int .)))) }}
{{- $mounts = append $mounts (dict "name" (print "data-" (int .)) "mountPath" (print "/volumes/" (int .))) }}
{{- end }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "trestle.metadataNamed" (list . (print $claim $to)) | nindent 2 }}
  # It has the only copy of the data when it leaves the release.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  {{- include "trestle.claim" . | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "trestle.metadata" (list . "-recover") | nindent 2 }}
spec:
  # A second try would find the first one's files, and hide its error.
  backoffLimit: 0
  template:
    {{- include "trestle.jobPod" (list . "recover" $args (dict "volumes" $volumes "volumeMounts" $mounts "resources" .Values.resources)) | nindent 4 }}
{{- end }}
