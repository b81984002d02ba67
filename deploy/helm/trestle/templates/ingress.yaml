{{- if .Values.ingress.enabled }}
{{- $hosts := list }}
{{- with .Values.ingress.host }}{{ $hosts = append $hosts . }}{{ end }}
{{- with .Values.domain }}{{ $hosts = append $hosts (print "*." .) }}{{ end }}
{{- if not $hosts }}{{ fail "ingress.enabled needs ingress.host or domain" }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "trestle.metadata" (list . "") | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: {{ toJson $hosts }}
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "trestle.frontService" $ | quote }}
                port: {name: rest}
    {{- end }}
{{- end }}
