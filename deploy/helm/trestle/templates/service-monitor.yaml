{{- if .Values.serviceMonitor.enabled }}
{{- $metadata := include "trestle.metadata" (list . "") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge $metadata (dict "labels" (.Values.serviceMonitor.labels | default dict)) | toYaml | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "trestle.componentSelector" (list . "nodes") | nindent 6 }}
  endpoints:
    - port: admin
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        # A pod keeps its name when it moves, but not its address.
        - sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
          action: replace
{{- end }}
