{{- $name := include "trestle.name" . }}
{{- /* Routers have a Service of their own, so that turning them on never leaves clients without a ready pod. */}}
{{- $services := dict $name "storage" }}
{{- if .Values.routers.count }}{{ $_ := set $services (print $name "-router") "router" }}{{ end }}
{{- range without (.Values.accountServices | default list) $name }}
{{- $_ := set $services . (get $services (include "trestle.frontService" $)) }}
{{- end }}
{{- range $service, $component := $services }}
{{- $front := eq $service (include "trestle.frontService" $) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "trestle.metadataNamed" (list $ $service) | nindent 2 }}
  {{- if and $front $.Values.service.annotations }}
  annotations: {{ toJson $.Values.service.annotations }}
  {{- end }}
spec:
  type: {{ ternary $.Values.service.type "ClusterIP" $front }}
  selector:
    {{- include "trestle.componentSelector" (list $ $component) | nindent 4 }}
  ports:
    - {name: rest, port: 10002, targetPort: rest, appProtocol: {{ ternary "https" "http" $.Values.tls.enabled }}}
    - {name: grpc, port: 10003, targetPort: grpc, appProtocol: {{ ternary "https" "kubernetes.io/h2c" $.Values.tls.enabled }}}
{{- end }}
