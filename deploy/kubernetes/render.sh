#!/usr/bin/env bash
# Prints the plain manifest. After a change to the chart:
#
#   deploy/kubernetes/render.sh >deploy/kubernetes/jiffymon.yaml
. "$(dirname "$0")/tools.sh"
need_helm

cat <<'YAML'
# Rendered from the chart's defaults by deploy/kubernetes/render.sh.
# It has no token, which everyone would know: the agents' records are open only
# to `kubectl exec` and `kubectl port-forward`.
# No image is published: docs/kubernetes.md says how to use your own.
apiVersion: v1
kind: Namespace
metadata:
  name: jiffymon
  labels:
    # The other levels of Pod Security forbid hostPID and host mounts.
    pod-security.kubernetes.io/enforce: privileged
YAML
helm template jiffymon "$repo/deploy/kubernetes/chart" --namespace jiffymon --kube-version 1.34.0 --set apiToken.enabled=false |
	sed '/^# Source: /d; /^$/d'
