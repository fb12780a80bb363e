{{- if .Values.plugins }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kuberth.metadata" (dict "root" . "name" (printf "%s-plugins" (include "kuberth.fullname" .))) | nindent 2 }}
data:
  {{- range $module, $source := .Values.plugins }}
  {{- /* Quoted, because a block would not keep every byte of the source. */}}
  {{ $module }}.py: {{ quote $source }}
  {{- end }}
{{- end }}
