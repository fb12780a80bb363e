{{- $settings := .Values.metrics.dashboard }}
{{- if $settings.enabled }}
{{- $name := include "kuberth.fullname" . }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $sizes := dict "stat" (dict "w" 4 "h" 4) "timeseries" (dict "w" 8 "h" 8) }}
{{- $panels := list }}
{{- $y := 0 }}
{{- range $row := .Files.Get "files/dashboard.yaml" | replace "$release" (include "kuberth.seriesSelector" .) | fromYamlArray }}
  {{- $panels = append $panels (dict "id" (len $panels | add1) "type" "row" "title" $row.title "gridPos" (dict "x" 0 "y" $y "w" 24 "h" 1)) }}
  {{- $y = add1 $y }}
  {{- $size := get $sizes $row.type }}
  {{- range $line := chunk (div 24 $size.w | int) $row.panels }}
    {{- range $column, $panel := $line }}
      {{- $targets := list }}
      {{- range $legend, $query := $panel.queries }}
        {{- $refId := substr (len $targets) (len $targets | add1 | int) "ABCDEFGH" }}
        {{- $targets = append $targets (dict "refId" $refId "expr" $query "legendFormat" $legend "datasource" $source "instant" (eq $row.type "stat")) }}
      {{- end }}
      {{- $panels = append $panels (dict
        "id" (len $panels | add1) "type" $row.type "title" $panel.title "description" ($panel.description | default "")
        "datasource" $source "targets" $targets
        "gridPos" (merge (dict "x" (mul $column $size.w) "y" $y) $size)
        "fieldConfig" (dict "overrides" list "defaults" (dict "unit" ($panel.unit | default "short") "min" 0 "color" (dict "mode" "palette-classic")))
      ) }}
    {{- end }}
    {{- $y = add $y $size.h }}
  {{- end }}
{{- end }}
{{- $dashboard := dict
  "uid" (printf "kuberth-%s" (printf "%s/%s" .Release.Namespace $name | sha256sum | trunc 12))
  "title" (printf "Kuberth / %s" $name) "tags" (list "kuberth" "scheduler")
  "schemaVersion" 39 "refresh" "30s" "graphTooltip" 1 "time" (dict "from" "now-3h" "to" "now")
  "templating" (dict "list" (list (dict "name" "datasource" "label" "Data source" "type" "datasource" "query" "prometheus")))
  "panels" $panels
}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kuberth.metadata" (dict "root" . "name" (printf "%s-dashboard" $name) "labels" $settings.labels "annotations" $settings.annotations) | nindent 2 }}
data:
  {{ $name }}.json: |
    {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
