{{- $monitor := .Values.podMonitor }}
{{- $cadvisor := $monitor.cadvisor | default dict }}
{{- $cadvisorNames := "(container|machine)_.*" }}
{{- if and $cadvisor.enabled (not $monitor.enabled) }}
{{- fail "podMonitor.cadvisor.enabled needs podMonitor.enabled" }}
{{- end }}
{{- if $monitor.enabled }}
{{- range $component := list "agent" (ternary "hub" "" .Values.hub.enabled) | compact }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "jiffymon.metadata" (list $ (print "-" $component) $component) | nindent 2 }}
    {{- with $monitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "jiffymon.labels" (list $ $component) | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ quote $monitor.interval }}
      # cAdvisor's namespace, pod and container labels name the workload, not the agent.
      honorLabels: true
      {{- if eq $component "hub" }}
      authorization:
        credentials: {name: {{ include "jiffymon.tokenSecret" $ }}, key: token}
      {{- else }}
      relabelings:
        {{- include "jiffymon.relabelings" $ | nindent 8 }}
      {{- if $cadvisor.enabled }}
      metricRelabelings:
        - {action: drop, sourceLabels: [__name__], regex: {{ quote $cadvisorNames }}}
    # A target of its own, so that each job has its series "up": Kubernetes'
    # dashboards read the kubelet's, and jiffymon's alerts read the one above.
    - port: http
      interval: {{ quote $cadvisor.interval }}
      honorLabels: true
      relabelings:
        # Or what is in no pod, such as a service of the node, would count as the agent.
        - {action: labeldrop, regex: "namespace|pod|container"}
        {{- range $label, $value := $cadvisor.targetLabels }}
        - {action: replace, targetLabel: {{ quote $label }}, replacement: {{ quote $value }}}
        {{- end }}
        {{- include "jiffymon.relabelings" $ | nindent 8 }}
      metricRelabelings:
        - {action: keep, sourceLabels: [__name__], regex: {{ quote $cadvisorNames }}}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
