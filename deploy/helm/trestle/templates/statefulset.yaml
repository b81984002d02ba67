{{- if lt (int .Values.nodes) (int .Values.init.replicas) }}
{{- fail (printf "nodes is %v, which is too few for the %v copies of init.replicas" .Values.nodes .Values.init.replicas) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "trestle.metadata" (list . "") | nindent 2 }}
  annotations:
    # Unlike spec.replicas, "kubectl scale" leaves this alone. The drain hook compares it.
    trestle/nodes: {{ quote .Values.nodes }}
spec:
  replicas: {{ if .Values.stopped }}0{{ else }}{{ .Values.nodes }}{{ end }}
  serviceName: {{ include "trestle.name" . }}-nodes
  # No pod can be ready before a majority is running. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels:
      {{- include "trestle.componentSelector" (list . "storage") | nindent 6 }}
  template:
    {{- include "trestle.nodePod" (list . "storage") | nindent 4 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        {{- include "trestle.claim" . | nindent 8 }}
