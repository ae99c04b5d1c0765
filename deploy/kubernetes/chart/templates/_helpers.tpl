{{/* The prefix of every name. It leaves room for a StatefulSet's suffixes. */}}
{{- define "jiffymon.name" -}}
{{- ternary .Release.Name (printf "%s-jiffymon" .Release.Name) (contains "jiffymon" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{/* Labels, which also serve as selectors. Takes (list $ COMPONENT). */}}
{{- define "jiffymon.labels" -}}
app.kubernetes.io/name: jiffymon
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* An object's name, namespace and labels. Takes (list $ SUFFIX COMPONENT). */}}
{{- define "jiffymon.metadata" -}}
name: {{ include "jiffymon.name" (first .) }}{{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "jiffymon.labels" . | nindent 2 }}
{{- end }}

{{- define "jiffymon.image" -}}
{{- with .Values.image -}}
image: {{ ternary (printf "%s:%s" .repository .tag) (printf "%s@%s" .repository .digest) (empty .digest) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "jiffymon.securityContext" -}}
privileged: false
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{/* What the agent's and the hub's pods share. Takes (list $ VALUES). */}}
{{- define "jiffymon.pod" -}}
{{- $values := (first .).Values -}}
enableServiceLinks: false
securityContext:
  {{- toYaml $values.podSecurityContext | nindent 2 }}
{{- $optional := pick (last .) "affinity" "nodeSelector" "priorityClassName" "tolerations" }}
{{- range $key, $value := set $optional "imagePullSecrets" $values.imagePullSecrets }}
{{- if $value }}
{{ toYaml (dict $key $value) }}
{{- end }}
{{- end }}
{{- end }}

{{/*
A read-only mount of the host. On cgroup v1 each controller is a mount of its
own, which readOnly alone does not reach.
*/}}
{{- define "jiffymon.readOnly" -}}
readOnly: true
{{- if semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version }}
recursiveReadOnly: IfPossible
{{- end }}
{{- end }}

{{/* The token that a Secret has already, or a new one. Takes (list $ SUFFIX). */}}
{{- define "jiffymon.token" -}}
{{- $name := print (include "jiffymon.name" (first .)) (last .) -}}
{{- lookup "v1" "Secret" (first .).Release.Namespace $name | dig "data" "token" (randAlphaNum 40 | b64enc) | quote -}}
{{- end }}

{{- define "jiffymon.tokenSecret" -}}
{{- .Values.hub.existingSecret | default (printf "%s-hub" (include "jiffymon.name" .)) | quote -}}
{{- end }}

{{- define "jiffymon.tokenVolume" -}}
- name: token
  secret:
    secretName: {{ include "jiffymon.tokenSecret" . }}
    defaultMode: 288 # 0440
{{- end }}

{{/* For each of an agent's scrape targets. */}}
{{- define "jiffymon.relabelings" -}}
- {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
- {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- with .Values.podMonitor.relabelings }}
{{ toYaml . }}
{{- end }}
{{- end }}
