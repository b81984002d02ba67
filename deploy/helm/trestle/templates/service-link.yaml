{{- with (.Values.link).service }}
{{- if .type }}
{{- if and $.Values.networkPolicy.enabled (not $.Values.networkPolicy.standbys) }}
{{- fail "link.service.type needs networkPolicy.standbys, to say who may connect" }}
{{- end }}
# A standby follows this cluster through the cluster port of any storage pod.
apiVersion: v1
kind: Service
metadata:
  {{- include "trestle.metadata" (list $ "-link") | nindent 2 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .type }}
  {{- if ne .type "ClusterIP" }}
  # The NetworkPolicy would otherwise see a machine's address, and not the standby's.
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "trestle.componentSelector" (list $ "storage") | nindent 4 }}
  ports:
    - {name: cluster, port: 10004, targetPort: cluster, appProtocol: tcp}
{{- end }}
{{- end }}
