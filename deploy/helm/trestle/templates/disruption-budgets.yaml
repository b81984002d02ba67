{{- range $component, $suffix := dict "storage" "" "router" "-router" }}
{{- if or (eq $component "storage") $.Values.routers.count }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "trestle.metadata" (list $ $suffix) | nindent 2 }}
spec:
  # However many storage pods there are, any two may hold a majority of some range.
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "trestle.componentSelector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
