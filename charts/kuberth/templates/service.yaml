{{- if .Values.metrics.service.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "kuberth.metadata" (dict "root" . "annotations" .Values.metrics.service.annotations) | nindent 2 }}
spec:
  # Each replica is scraped by itself, and an unready one has the most to tell.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "kuberth.selectorLabels" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.http.port }}
      targetPort: http
{{- end }}
