package agent

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"jiffymon/internal/config"
	"jiffymon/internal/discover/names"
	"jiffymon/metric"
)

const (
	// InCluster is the value of --kubernetes-api for the API server in a pod's environment.
	InCluster      = "in-cluster"
	serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// Names holds the settings of the sources of containers' names.
type Names struct {
	LogDir                       string
	API                          names.APIOptions
	DockerSockets, PodmanSockets []string
	Scontrol                     string // empty for none
}

// A NameSource is one that a sampler uses.
type NameSource struct {
	names.Source
	Asked bool // by the operator, and not by default
}

func (s *Sampler) configureNames() error {
	n := &s.Settings.Names
	if n.LogDir != "" && s.Settings.Discovers(metric.Kubernetes) {
		if _, err := config.Dir().Parse(n.LogDir); err != nil && s.env.Given("kubernetes-log-dir") {
			return s.env.Invalid("kubernetes-log-dir", "want a directory that exists")
		}
		s.addNames(names.LogLinks(n.LogDir, s.env.Log), s.env.Given("kubernetes-log-dir"))
	}
	if n.Scontrol != "" && s.Settings.Discovers(metric.Slurm) {
		s.addNames(names.Slurm(n.Scontrol, s.Settings.Monitor.NodeName, s.env.Log), s.env.Given("slurm-scontrol"))
	}
	if err := cmp.Or(s.addAPIServer(n.API), s.addSockets(metric.Docker, n.DockerSockets), s.addSockets(metric.Podman, n.PodmanSockets)); err != nil {
		return err
	}
	d := &s.Settings.Discovery
	commands, err := names.NewCommands(d.ProcRoot, d.CgroupRoot)
	d.Decorators, d.Background = append(d.Decorators, commands), append(d.Background, commands.Run)
	return err
}

func (s *Sampler) addSockets(runtime metric.Runtime, paths []string) error {
	for _, path := range paths {
		// The socket need not exist yet, but any other URL is a mistake.
		if path = strings.TrimPrefix(path, "unix://"); strings.Contains(path, "://") {
			return s.env.Invalid(string(runtime)+"-socket", "want the path of a Unix socket")
		}
		s.addNames(names.Socket(runtime, path, s.env.Log), true)
	}
	return nil
}

func (s *Sampler) addAPIServer(api names.APIOptions) error {
	switch {
	case api.URL == "" && len(api.Labels) > 0:
		return s.env.Invalid("kubernetes-labels", "only the API server knows labels: want --kubernetes-api too")
	case api.URL == "":
		return nil
	case strings.ContainsAny(api.URL, "?#"):
		return s.env.Invalid("kubernetes-api", "want %s, or a URL with no query", InCluster)
	}
	if err := names.CheckLabels(api.Labels); err != nil {
		return s.env.Invalid("kubernetes-labels", "%w", err)
	}
	// The service account's token goes to the cluster's own server and to no other.
	if api.URL == InCluster {
		host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
		if host == "" || port == "" {
			return s.env.Invalid("kubernetes-api", "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set, as they are in a pod; want a URL")
		}
		api.URL = "https://" + net.JoinHostPort(host, port)
		api.TokenFile = cmp.Or(api.TokenFile, serviceAccount+"/token")
		api.CAFile = cmp.Or(api.CAFile, serviceAccount+"/ca.crt")
	}
	if u, err := url.Parse(api.URL); err == nil && u.Scheme == "http" && api.TokenFile != "" {
		if ip, _ := netip.ParseAddr(u.Hostname()); !ip.IsLoopback() && u.Hostname() != "localhost" {
			return s.env.Invalid("kubernetes-api", "the token would cross the network in clear; want https")
		}
	}
	api.NodeName, api.Logger = s.Settings.Monitor.NodeName, s.env.Log
	if !s.env.Given("node-name") {
		api.NodeName = strings.ToLower(api.NodeName) // as the kubelet does with the host name
	}
	if s.Settings.Discovers(metric.Kubernetes) {
		s.addNames(names.APIServer(api), true)
	}
	return nil
}

func (s *Sampler) addNames(source names.Source, asked bool) {
	s.NameSources = append(s.NameSources, NameSource{source, asked})
	s.Settings.Discovery.Decorators = append(s.Settings.Discovery.Decorators, source)
	s.Settings.Discovery.Background = append(s.Settings.Discovery.Background, source.Run)
}
