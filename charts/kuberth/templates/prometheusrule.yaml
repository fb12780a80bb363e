{{- $settings := .Values.metrics.prometheusRule }}
{{- if $settings.enabled }}
{{- $alerts := .Files.Get "files/alerts.yaml" | replace "$release" (include "kuberth.seriesSelector" .) | fromYamlArray }}
{{- $names := list }}
{{- range $alerts }}{{ $names = append $names .alert }}{{ end }}
{{- range $settings.disabledAlerts }}
{{- if not (has . $names) }}
{{- fail (printf "metrics.prometheusRule.disabledAlerts: there is no alert %q; there are %s" . (join ", " $names)) }}
{{- end }}
{{- end }}
{{- $rules := list }}
{{- range $alerts }}
{{- if not (has .alert $settings.disabledAlerts) }}
{{- $rules = append $rules (mergeOverwrite . (dict "labels" $settings.alertLabels)) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kuberth.metadata" (dict "root" . "labels" $settings.labels) | nindent 2 }}
spec:
  groups:
    - name: {{ include "kuberth.fullname" . | quote }}
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
