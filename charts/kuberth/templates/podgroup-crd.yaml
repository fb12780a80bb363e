{{- if .Values.podGroupCRD.install }}
{{- $crd := .Files.Get "files/podgroup-crd.yaml" | fromYaml }}
{{- $existing := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" (dict) $existing }}
{{- $ours := and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- if or (not $existing) $ours }}
{{ toYaml $crd }}
{{- end }}
{{- end }}
