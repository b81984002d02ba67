{{- /* Routers have a Service of their own, so that turning them on never leaves clients without a ready pod. */}}
{{- range $component, $suffix := dict "storage" "" "router" "-router" }}
{{- if or (eq $component "storage") $.Values.routers.count }}
{{- $front := eq (print (include "trestle.name" $) $suffix) (include "trestle.frontService" $) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "trestle.metadata" (list $ $suffix) | nindent 2 }}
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
{{- end }}
