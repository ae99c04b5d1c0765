{{- if .Values.hub.enabled }}
{{- $name := printf "%s-hub" (include "jiffymon.name" .) }}
{{- $hub := .Values.hub }}
{{- if not $hub.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "jiffymon.metadata" (list . "-hub" "hub") | nindent 2 }}
data:
  token: {{ include "jiffymon.token" (list . "-hub") }}
{{- end }}
---
# For readers. A scheduler stays with one replica, which remembers its last choices.
apiVersion: v1
kind: Service
metadata:
  {{- include "jiffymon.metadata" (list . "-hub" "hub") | nindent 2 }}
spec:
  {{- with $hub.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  sessionAffinity: ClientIP
  selector:
    {{- include "jiffymon.labels" (list . "hub") | nindent 4 }}
  ports:
    - {name: http, port: 14713, targetPort: http}
    {{- if $hub.feeds }}
    - {name: feeds, port: 14714, targetPort: feeds}
    {{- end }}
---
# For agents, which report to each replica by its own name.
apiVersion: v1
kind: Service
metadata:
  {{- include "jiffymon.metadata" (list . "-hub-pods" "hub") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "jiffymon.labels" (list . "hub") | nindent 4 }}
  ports:
    - {name: http, port: 14713, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "jiffymon.metadata" (list . "-hub" "hub") | nindent 2 }}
spec:
  replicas: {{ int $hub.replicas }}
  serviceName: {{ $name }}-pods
  podManagementPolicy: Parallel
  # Time for the agents to find a new replica before the next is replaced.
  minReadySeconds: 30
  selector:
    matchLabels:
      {{- include "jiffymon.labels" (list . "hub") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "jiffymon.labels" (list . "hub") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "jiffymon.pod" (list . $hub) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "jiffymon.labels" (list . "hub") | nindent 14 }}
      containers:
        - name: hub
          {{- include "jiffymon.image" . | nindent 10 }}
          args:
            - hub
            - --listen=:14713
            - --token-file=/etc/jiffymon/hub/token
            - --usage-dir=/var/lib/jiffymon-hub
            {{- if $hub.feeds }}
            - --feeds-listen=:14714
            {{- end }}
            {{- range $hub.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 14713}
            {{- if $hub.feeds }}
            - {name: feeds, containerPort: 14714}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml $hub.resources | nindent 12 }}
          securityContext:
            {{- include "jiffymon.securityContext" . | nindent 12 }}
          volumeMounts:
            - name: token
              mountPath: /etc/jiffymon/hub
              readOnly: true
            - {name: state, mountPath: /var/lib/jiffymon-hub}
      volumes:
        {{- include "jiffymon.tokenVolume" . | nindent 8 }}
  {{- with $hub.stateClaim }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        {{- toYaml . | nindent 8 }}
  {{- else }}
        - {name: state, emptyDir: {}}
  {{- end }}
{{- end }}
