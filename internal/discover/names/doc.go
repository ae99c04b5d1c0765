// Package names learns what containers are called, from the kubelet's log
// links, the Kubernetes API server, the Docker or Podman socket, Slurm's
// controller and command lines.
//
// Each [Source] does its I/O in the background and answers from memory, so one
// that hangs or fails delays names and nothing else. Every outside string is
// cleaned here, once. The package only reads.
//
// # Sources
//
//   - The kubelet's log links (on; --kubernetes-log-dir) give name, app (the pod) and queue
//     (the namespace). No link is followed and no log is opened, so do not mount
//     /var/log/pods.
//   - The API server (off; --kubernetes-api in-cluster) adds the same; requests as
//     allocated_vcores and allocated_memory_bytes; labels image, cpu_limit, memory_limit, and
//     those of --kubernetes-labels. It takes list and watch on pods. jiffymon asks for its own
//     node's, but RBAC cannot confine it: the token can read every pod of the cluster, with
//     any secret written into an environment variable.
//   - Docker's socket (off; --docker-socket /run/docker.sock) adds name, image; app for a
//     Nomad task. It is as good as root on the host. jiffymon only gets /_ping and
//     /containers/json, but whoever controls the agent could send anything.
//   - Podman's socket (off; --podman-socket /run/podman/podman.sock) adds the same. It exposes
//     all that the socket's owner can do. Repeat the flag for rootless users' sockets.
//
// A container keeps its name until it ends. If it ends before a source knows it, its record
// waits up to 10 seconds for the name. No record waits for a source that is failing. A daemon
// forgets a container that was run with --rm as soon as it ends, so one that ends before the
// daemon has answered has no name. Docker gives the image's id as image once the tag has moved
// to another image.
//
// For the API server, --node-name must be the node's name in Kubernetes. Outside a pod, give a
// URL with --kubernetes-token-file and --kubernetes-ca-file; client certificates and
// kubeconfig files are not supported. Both files are read again for each request. The token is
// never logged, follows no redirect, passes through no proxy, and is refused over plain HTTP
// except to loopback.
//
// If neither a container nor its pod makes a request, allocated_* is unavailable, with the
// reason unlimited. A pod's own request (spec.resources) is divided so that the containers
// that run together add up to it. Each keeps its own request. The rest goes in equal parts to
// the main containers that have none, or to all main containers if each has one. An init
// container has all that the sidecars before it leave. During a resize, allocated_* is what is
// in force, and the labels cpu_request_desired and memory_request_desired hold what the spec
// asks for.
//
// Every name is cleaned once: a byte that is not printable UTF-8 becomes � and two hex digits,
// so different names stay different. Label keys that would collide in Prometheus, such as a.b
// and a/b, are refused at start.
//
// The record of a pod's container that ends before the kubelet has reported it waits up to 15
// seconds for its name.
package names
