{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "trestle.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "trestle.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 10002}, {port: 10003}]
      {{- with .Values.networkPolicy.clients }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: 10004}, {port: 10005}, {port: 10005, protocol: UDP}]
      from:
        - podSelector:
            matchLabels:
              {{- include "trestle.selector" . | nindent 14 }}
    {{- with .Values.networkPolicy.standbys }}
    - ports: [{port: 10004}]
      from: {{ toJson . }}
    {{- end }}
    {{- with .Values.networkPolicy.monitoring }}
    - ports: [{port: 10006}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
