{{- if include "kuberth.deschedules" . }}
{{- $policy := .Values.descheduling.policy | default dict }}
{{- if not $policy.profiles }}{{ fail "descheduling.enabled needs at least one profile in descheduling.policy.profiles" }}{{ end }}
{{- $name := printf "%s-descheduling" (include "kuberth.fullname" .) }}
{{- $metadata := include "kuberth.metadata" (dict "root" . "name" $name) | fromYaml }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- toYaml $metadata | nindent 2 }}
data:
  policy.yaml: |
    {{- merge (deepCopy $policy) (dict "apiVersion" "descheduler/v1alpha2" "kind" "DeschedulerPolicy") | toYaml | nindent 4 }}
{{- if .Values.rbac.create }}
{{- $roles := list (dict "kind" "ClusterRole" "metadata" (omit $metadata "namespace") "rules" (include "kuberth.deschedulingRules" . | fromYamlArray)) }}
{{- range $policy.metricsProviders }}
  {{- with dig "prometheus" "authToken" "secretReference" nil . }}
    {{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list .name) "verbs" (list "get") }}
    {{- $roles = append $roles (dict "kind" "Role" "metadata" (merge (dict "namespace" .namespace) $metadata) "rules" (list $rule)) }}
  {{- end }}
{{- end }}
{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
{{ toYaml . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- toYaml .metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ quote $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "kuberth.serviceAccountName" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
