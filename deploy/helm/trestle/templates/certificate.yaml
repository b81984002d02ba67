{{- $name := include "trestle.name" . }}
{{- $namespace := .Release.Namespace }}
{{- $domain := include "trestle.domain" . }}
{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
{{- with lookup "v1" "Secret" $namespace (include "trestle.tlsSecret" .) }}
{{- /* Templates can't parse a certificate, but its names are plain text in the DER, each after a byte with its length. */}}
{{- $der := regexFind "(?m)^[^-]+" (get .data "tls.crt" | b64dec) | nospace | b64dec }}
{{- if and $domain (not (contains (printf "%c*.%s" (add 2 (len $domain)) $domain) $der)) }}
{{- fail (printf "the certificate does not cover *.%s: run 'kubectl --namespace %s delete secret %s', and this command again, for one from the same authority" $domain $namespace .metadata.name) }}
{{- end }}
{{- else }}
{{- $days := 3650 }}

{{- /* The authority is kept, in a Secret that no pod mounts, so that clients go on trusting a new certificate. */}}
{{- $ca := dict }}
{{- with lookup "v1" "Secret" $namespace (print $name "-ca") }}
{{- $ca = buildCustomCert (get .data "tls.crt") (get .data "tls.key") }}
{{- else }}
{{- $ca = genCA (print $name " CA") $days }}
{{- include "trestle.generatedSecret" (list . "-ca" "kubernetes.io/tls" (dict "tls.crt" $ca.Cert "tls.key" $ca.Key)) }}
{{- end }}

{{- /* localhost is for "kubectl port-forward". */}}
{{- $names := list "localhost" }}
{{- $addresses := list "127.0.0.1" }}
{{- range list $name (print $name "-router") (print "*." $name "-nodes") }}
{{- $names = concat $names (list . (print . "." $namespace) (print . "." $namespace ".svc") (print . "." $namespace ".svc." $.Values.clusterDomain)) }}
{{- end }}
{{- with $domain }}{{ $names = concat $names (list . (print "*." .)) }}{{ end }}
{{- with and .Values.ingress.enabled .Values.ingress.host }}{{ $names = append $names . }}{{ end }}
{{- range .Values.tls.extraNames }}
{{- if regexMatch "^[0-9.]+$" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}
{{- $certificate := genSignedCert $name $addresses (uniq $names) $days $ca }}
{{- include "trestle.generatedSecret" (list . "-tls" "kubernetes.io/tls" (dict "tls.crt" $certificate.Cert "tls.key" $certificate.Key "ca.crt" $ca.Cert)) }}
{{- end }}
{{- end }}
