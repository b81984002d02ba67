{{/* Every object's name starts with this. Cutting a long one short could give two releases the same volumes. */}}
{{- define "trestle.name" -}}
{{- $name := .Values.fullnameOverride | default (contains "trestle" .Release.Name | ternary .Release.Name (print .Release.Name "-trestle")) -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,47}$" $name) -}}
{{- fail (printf "%q cannot name the Services and pods: set fullnameOverride to at most 48 letters, digits and hyphens, starting with a letter" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "trestle.clusterSecret" -}}
{{ .Values.clusterSecret.existingSecret | default (print (include "trestle.name" .) "-cluster") }}
{{- end }}

{{- define "trestle.accountSecret" -}}
{{ .Values.init.existingSecret | default (print (include "trestle.name" .) "-account") }}
{{- end }}

{{- define "trestle.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (print (include "trestle.name" .) "-tls") }}
{{- end }}

{{/* The Service that clients should use. */}}
{{- define "trestle.frontService" -}}
{{ include "trestle.name" . }}{{ if .Values.routers.count }}-router{{ end }}
{{- end }}

{{/* What follows the account in a host name, if that can name one. Every pod's search path completes NAMESPACE.svc. */}}
{{- define "trestle.domain" -}}
{{- if and .Values.domain .Values.accountServices -}}
{{- fail "a node has one domain: give domain or accountServices, not both" -}}
{{- else if .Values.accountServices -}}
{{ .Release.Namespace }}.svc
{{- else if .Values.domain -}}
{{- $hosts := append .Values.tls.extraNames (printf "%s.%s.svc.%s" (include "trestle.frontService" .) .Release.Namespace .Values.clusterDomain) -}}
{{- if .Values.ingress.enabled }}{{ $hosts = append $hosts (.Values.ingress.host | default "") }}{{ end -}}
{{- range $hosts -}}
{{- if and (not (hasPrefix "*" .)) (eq $.Values.domain (splitList "." . | rest | join ".")) -}}
{{- fail (printf "%s would be taken for an account of the domain %s, and no longer serve HOST/ACCOUNT addresses: change one of the two" . $.Values.domain) -}}
{{- end -}}
{{- end -}}
{{ .Values.domain }}
{{- end -}}
{{- end }}

{{/* The storage pods, with commas between. They are also the nodes' names. */}}
{{- define "trestle.pods" -}}
{{- range $i := until (int .Values.nodes) }}{{ if $i }},{{ end }}{{ include "trestle.name" $ }}-{{ $i }}{{ end -}}
{{- end }}

{{/* The same, as --join takes them. */}}
{{- define "trestle.addresses" -}}
{{- range $i, $pod := splitList "," (include "trestle.pods" .) }}{{ if $i }},{{ end }}{{ $pod }}.{{ include "trestle.name" $ }}-nodes:10002{{ end -}}
{{- end }}

{{- define "trestle.selector" -}}
app.kubernetes.io/name: trestle
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "trestle.componentSelector" -}}
{{ include "trestle.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The start of an object's metadata. Takes the root and the end of its name. */}}
{{- define "trestle.metadata" -}}
{{ include "trestle.metadataNamed" (list (first .) (print (include "trestle.name" (first .)) (last .))) }}
{{- end }}

{{/* The same, with the whole name. */}}
{{- define "trestle.metadataNamed" -}}
{{- $ := first . -}}
name: {{ last . | quote }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "trestle.selector" $ | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
  helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version | replace "+" "_" }}
{{- end }}
