{{- if .Values.routers.count }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "trestle.metadata" (list . "-router") | nindent 2 }}
spec:
  replicas: {{ if .Values.stopped }}0{{ else }}{{ .Values.routers.count }}{{ end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "trestle.componentSelector" (list . "router") | nindent 6 }}
  template:
    {{- include "trestle.nodePod" (list . "router") | nindent 4 }}
{{- end }}
