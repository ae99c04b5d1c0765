{{- $name := include "jiffymon.name" . -}}
{{- $agent := .Values.agent -}}
{{- $token := .Values.apiToken | default dict -}}
{{- $nvidia := (.Values.gpu).nvidia | default dict -}}
{{- if and $token.enabled (not $token.existingSecret) -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "jiffymon.metadata" (list . "-api" "agent") | nindent 2 }}
data:
  token: {{ include "jiffymon.token" (list . "-api") }}
---
{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "jiffymon.metadata" (list . "" "agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "jiffymon.labels" (list . "agent") | nindent 6 }}
  updateStrategy:
    {{- toYaml $agent.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "jiffymon.labels" (list . "agent") | nindent 8 }}
        {{- with $agent.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        kubectl.kubernetes.io/default-container: agent
        {{- with $agent.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: {{ .Values.apiServer.enabled }}
      # The pod's own /proc then shows the node's processes.
      hostPID: true
      {{- if and $nvidia.enabled $nvidia.runtimeClassName }}
      runtimeClassName: {{ quote $nvidia.runtimeClassName }}
      {{- end }}
      {{- include "jiffymon.pod" (list . $agent) | nindent 6 }}
      {{- if and .Values.ledger.enabled .Values.ledger.chown }}
      initContainers:
        # The kubelet creates a hostPath as root, and applies no fsGroup to it.
        - name: chown
          {{- include "jiffymon.image" . | nindent 10 }}
          {{- with .Values.podSecurityContext }}
          command: [/usr/local/bin/jiffymon-chown, "{{ int .runAsUser }}:{{ int .runAsGroup }}", /var/lib/jiffymon]
          {{- end }}
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            {{- include "jiffymon.securityContext" . | nindent 12 }}
              add: [CHOWN]
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          volumeMounts:
            - name: ledger
              mountPath: /var/lib/jiffymon
      {{- end }}
      containers:
        - name: agent
          {{- include "jiffymon.image" . | nindent 10 }}
          args:
            - agent
            - --listen=:14712
            {{- if .Values.apiServer.enabled }}
            - --kubernetes-api=in-cluster
            {{- range .Values.apiServer.podLabels }}
            - {{ printf "--kubernetes-labels=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- if $token.enabled }}
            - --api-token-file=/etc/jiffymon/api/token
            {{- end }}
            {{- if (.Values.podMonitor.cadvisor).enabled }}
            - --cadvisor-names
            {{- end }}
            {{- if .Values.hub.enabled }}
            - --token-file=/etc/jiffymon/hub/token
            {{- range until (int .Values.hub.replicas) }}
            - --heartbeat-url=http://{{ $name }}-hub-{{ . }}.{{ $name }}-hub-pods.{{ $.Release.Namespace }}.svc:14713
            {{- end }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          # Variables, not flags, so that commands under `kubectl exec` get them too.
          env:
            - name: JIFFYMON_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: JIFFYMON_CGROUP_ROOT
              value: /host/sys/fs/cgroup
            - name: JIFFYMON_KUBERNETES_LOG_DIR
              value: /host/var/log/containers
            {{- if .Values.ledger.enabled }}
            - name: JIFFYMON_STATE_DIR
              value: /var/lib/jiffymon
            {{- end }}
            {{- if $token.enabled }}
            - name: JIFFYMON_FROM_TOKEN_FILE
              value: /etc/jiffymon/api/token
            {{- end }}
            {{- if $agent.ebpf }}
            - name: JIFFYMON_RUN_AS_UID
              value: "{{ int (.Values.podSecurityContext).runAsUser }}"
            {{- end }}
            {{- if $nvidia.enabled }}
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility
            # Where the runtime may put the library, besides the usual directory.
            - name: LD_LIBRARY_PATH
              value: /usr/lib64:/usr/local/nvidia/lib64
            {{- end }}
            {{- with $agent.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 14712
          {{- toYaml (pick $agent "startupProbe" "livenessProbe" "readinessProbe" "resources") | nindent 10 }}
          securityContext:
            {{- if $agent.ebpf }}
            # Kubernetes gives capabilities only to root. The agent loads its programs, and
            # is then the pod's user, with none, before it listens or dials.
            runAsNonRoot: false
            runAsUser: 0
            {{- end }}
            {{- include "jiffymon.securityContext" . | nindent 12 }}
            {{- if $agent.ebpf }}
              add: [BPF, PERFMON, SETUID]
            {{- end }}
          volumeMounts:
            - name: cgroup
              mountPath: /host/sys/fs/cgroup
              {{- include "jiffymon.readOnly" . | nindent 14 }}
            # Only the links' names are read. The logs they lead to are not mounted.
            - name: container-logs
              mountPath: /host/var/log/containers
              readOnly: true
            {{- if .Values.ledger.enabled }}
            - name: ledger
              mountPath: /var/lib/jiffymon
            {{- end }}
            {{- if .Values.hub.enabled }}
            - name: token
              mountPath: /etc/jiffymon/hub
              readOnly: true
            {{- end }}
            {{- if $token.enabled }}
            - name: api-token
              mountPath: /etc/jiffymon/api
              readOnly: true
            {{- end }}
            {{- with $agent.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cgroup
          hostPath:
            path: {{ quote .Values.host.cgroupRoot }}
            type: Directory
        - name: container-logs
          hostPath:
            path: {{ quote .Values.host.containerLogs }}
            type: Directory
        {{- if .Values.ledger.enabled }}
        - name: ledger
          hostPath:
            path: {{ quote .Values.ledger.hostPath }}
            type: {{ ternary "DirectoryOrCreate" "Directory" .Values.ledger.chown }}
        {{- end }}
        {{- if .Values.hub.enabled }}
        {{- include "jiffymon.tokenVolume" . | nindent 8 }}
        {{- end }}
        {{- if $token.enabled }}
        - name: api-token
          secret:
            secretName: {{ $token.existingSecret | default (printf "%s-api" $name) | quote }}
            defaultMode: 288 # 0440
        {{- end }}
        {{- with $agent.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
