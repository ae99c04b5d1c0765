package main

import (
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
	"jiffymon/internal/discover"
	"jiffymon/internal/gpu"
	"jiffymon/internal/yarn"
	"jiffymon/metric"
	"jiffymon/monitor"
	"jiffymon/publish"
)

// declareSampling declares the flags of every command that samples.
func declareSampling(flags *pflag.FlagSet, s *agent.Sampling) {
	o := &s.Monitor
	sources := config.Enum(agent.AutoSource, metric.FromCgroup, metric.FromProcfs)
	config.Var(flags, &o.Interval, "interval", time.Second, config.Duration(10*time.Millisecond, time.Hour), "time between samples")
	declareNode(flags, o)
	config.Var(flags, &o.CgroupRoot, "cgroup-root", "/sys/fs/cgroup", config.Dir(), "where the cgroup hierarchies are mounted")
	declareSysRoot(flags, o)
	config.Var(flags, &o.CPUSource, "cpu-source", agent.AutoSource, sources, "where CPU figures come from: auto, cgroup or procfs")
	config.Var(flags, &o.MemorySource, "memory-source", agent.AutoSource, sources, "where memory figures come from: auto, cgroup or procfs")
	config.Var(flags, &s.ExitAccounting, "exit-accounting", true, config.Bool(),
		"follow forks and exits where privileges allow, so that no process escapes a tree's CPU time")
	config.Var(flags, &s.EBPF, "ebpf", true, config.Bool(), "use eBPF where privileges allow, for exact final figures and cheaper sampling")
	config.Var(flags, &s.RunAsUID, "run-as-uid", 0, config.Int(1, math.MaxInt32), "user to become once eBPF is loaded, when started as root; groups stay (default: no change)")
	config.ListVar(flags, &s.PIDs, "pid", nil, config.PID(), "measure a process and its descendants as the container NAME (repeatable)")
	config.ListVar(flags, &s.Discovery.Globs, "cgroup", nil, config.Type[string]{
		Name: "glob", Accepts: "a path below the cgroup root, with the wildcards *, ? and [a-z]",
		Parse: func(s string) (string, error) { return s, discover.CheckGlob(s) },
	}, "measure each cgroup whose path below the root matches (repeatable)")
	declareYARN(flags, &s.YARN)
	choices := config.Enum(append([]metric.Runtime{agent.AllRuntimes, agent.NoRuntimes, metric.YARN}, discover.Runtimes()...)...)
	choices.Name = "list"
	config.ListVar(flags, &s.Runtimes, "discover", []metric.Runtime{agent.AllRuntimes}, choices,
		"runtimes whose containers to find: all, none, or some of yarn, kubernetes, docker, podman, systemd, slurm, nomad, lxc, cgroup (all others)")
	pattern := patternType()
	config.ListVar(flags, &s.Discovery.Include, "include", nil, pattern, "of the containers found, keep only those that match, such as 'queue=prod-*' (repeatable)")
	config.ListVar(flags, &s.Discovery.Exclude, "exclude", nil, pattern, "of the containers found, drop those that match, such as 'systemd-*' (repeatable)")
	config.ListVar(flags, &s.Discovery.Workloads, "workload-rule", nil, config.Type[discover.WorkloadRule]{
		Name: "name:pattern", Accepts: "NAME:PATTERN, where the pattern is " + pattern.Accepts, Parse: discover.ParseWorkloadRule,
	}, "name the workload of the containers that match, such as 'backup:name=dump-*.service' (repeatable)")
	declareNames(flags, &s.Names)
	declareGPUs(flags, &s.GPUs, 5*time.Second)
}

func patternType() config.Type[discover.Pattern] {
	return config.Type[discover.Pattern]{
		Name: "pattern", Accepts: "GLOB or FIELD=GLOB, where the field is id, name, app, queue, user, workload, runtime, cgroup or label:KEY",
		Parse: discover.ParsePattern,
	}
}

func declareGPUs(flags *pflag.FlagSet, g *agent.GPUs, interval time.Duration) {
	choices := config.Enum(append([]metric.Vendor{agent.AllVendors, agent.NoVendors}, gpu.Vendors()...)...)
	choices.Name = "list"
	config.ListVar(flags, &g.Vendors, "gpus", []metric.Vendor{agent.AllVendors}, choices, "vendors whose GPUs to measure: all, none, or some of nvidia, amd, intel")
	// NVIDIA's driver keeps about ten seconds of samples.
	config.Var(flags, &g.Interval, "gpu-interval", interval, config.Duration(time.Second, 10*time.Second), "time between readings of the GPUs")
	config.Var(flags, &g.Helper, "nvml-helper", "", config.File().OrEmpty(), "program that reads NVIDIA's GPUs (default: jiffymon-nvml beside this program, then in /usr/libexec/jiffymon)")
}

func declareNode(flags *pflag.FlagSet, o *monitor.Options) {
	config.Var(flags, &o.NodeName, "node-name", "", config.Text().OrEmpty(), "name of this node (default: the host name)")
	config.Var(flags, &o.ProcRoot, "proc-root", "/proc", config.Dir(), "where procfs is mounted")
}

func declareSysRoot(flags *pflag.FlagSet, o *monitor.Options) {
	config.Var(flags, &o.SysRoot, "sys-root", "/sys", config.Dir(), "where sysfs is mounted")
}

func declareNames(flags *pflag.FlagSet, n *agent.Names) {
	server := orWord(config.URL(), agent.InCluster)
	server.Accepts, server.Choices = agent.InCluster+", or "+config.URL().Accepts+" with no query", []string{agent.InCluster}
	config.Var(flags, &n.LogDir, "kubernetes-log-dir", "/var/log/containers", config.Path().OrEmpty(), "where the kubelet's links give the names of containers; empty for none")
	config.Var(flags, &n.API.URL, "kubernetes-api", "", server, "API server to ask for images, requests, limits and labels: in-cluster, or a URL")
	config.Var(flags, &n.API.TokenFile, "kubernetes-token-file", "", config.File().OrEmpty(), "bearer token for the API server (in-cluster: the service account's)")
	config.Var(flags, &n.API.CAFile, "kubernetes-ca-file", "", config.File().OrEmpty(), "authorities that sign the API server's certificate (in-cluster: the cluster's)")
	config.ListVar(flags, &n.API.Labels, "kubernetes-labels", nil, config.Text(), "keys of the pod labels to copy from the API server")
	config.ListVar(flags, &n.DockerSockets, "docker-socket", nil, config.Path(), "Docker socket to ask for names and images; access to it is as good as root")
	config.ListVar(flags, &n.PodmanSockets, "podman-socket", nil, config.Path(), "Podman socket to ask for names and images; access to it is as good as its owner")
	config.Var(flags, &n.Scontrol, "slurm-scontrol", "scontrol", config.Path().OrEmpty(), "Slurm's program to ask for the user, account, name and reservation of each new job; empty for none")
}

func declareYARN(flags *pflag.FlagSet, y *agent.YARN) {
	o := &y.Options
	percent := config.Int(1, 100)
	percent.Name = "percent"
	define := checked("name=value", "NAME=VALUE", regexp.MustCompile(`^[^= ${}]+=`).MatchString)
	config.Var(flags, &o.ConfDir, "yarn-conf", "", orWord(config.Dir(), agent.YARNNone), "directory of Hadoop's core-site.xml and yarn-site.xml, or none (default: $HADOOP_CONF_DIR, then /etc/hadoop/conf)")
	config.ListVar(flags, &y.Defines, "yarn-define", nil, define, "the NodeManager's value of a ${variable} in those files, such as user.name=yarn or env.DATA=/data (repeatable)")
	config.Var(flags, &o.CPULimit, "yarn-cpu-limit", 0, percent, "share of the node's CPU that YARN may use (default: Hadoop's setting, or 100)")
	config.Var(flags, &o.VCores, "yarn-vcores", 0, config.Int(1, 1<<20), "the node's vcores (default: the NodeManager's, or the logical CPUs)")
	config.ListVar(flags, &o.LocalDirs, "yarn-local-dir", nil, config.Path(), "a local directory of the NodeManager, for its pid files (repeatable; default: Hadoop's setting)")
	config.Var(flags, &o.Cgroup, "yarn-cgroup", "", config.Text().OrEmpty(), "parent cgroup of YARN's containers, below the cgroup root (default: Hadoop's setting)")

	config.Var(flags, &o.URL, "yarn-url", "", orWord(config.URL(), agent.YARNNone), "web address of the NodeManager, for allocations, or none (default: Hadoop's setting)")
	config.Var(flags, &o.PollInterval, "yarn-poll-interval", 30*time.Second, config.Duration(time.Second, time.Hour), "time between requests for the NodeManager's list of containers")
	config.ListVar(flags, &y.ResourceManagers, "yarn-rm-url", nil, orWord(config.URL(), agent.YARNNone),
		"ResourceManager to ask for applications' names and queues, such as http://rm:8088, or none; repeat it for a standby (default: Hadoop's setting)")
	declareYARNAccess(flags, o, "the NodeManager and ResourceManagers", "jiffymon")
}

// declareYARNAccess declares the flags that the hub has too. The default of
// --yarn-user is user.
func declareYARNAccess(flags *pflag.FlagSet, o *yarn.Options, servers, user string) {
	config.Var(flags, &o.CAFile, "yarn-ca-file", "", config.File().OrEmpty(), "PEM certificates to trust for "+servers+" (default: the system's)")
	config.Var(flags, &o.User, "yarn-user", user, config.Text().OrEmpty(), "name to give "+servers+" under simple authentication")
	config.Var(flags, &o.Keytab, "yarn-keytab", "", config.File().OrEmpty(), "keytab for a NodeManager or ResourceManager that wants Kerberos")
	config.Var(flags, &o.Principal, "yarn-principal", "", config.Text().OrEmpty(), "principal in that keytab, where _HOST is the host name (default: its first)")
	config.Var(flags, &o.Krb5Conf, "yarn-krb5-conf", "", config.File().OrEmpty(), "Kerberos configuration (default: $KRB5_CONFIG, then /etc/krb5.conf)")
}

// orWord makes a type accept a special word too, and the empty text.
func orWord(t config.Type[string], word string) config.Type[string] {
	parse := t.Parse
	t.Accepts += ", or " + word
	t.Parse = func(s string) (string, error) {
		if strings.EqualFold(strings.TrimSpace(s), word) {
			return word, nil
		}
		return parse(s)
	}
	return t.OrEmpty()
}

// checked returns the type of the texts that valid accepts.
func checked(name, accepts string, valid func(string) bool) config.Type[string] {
	return config.Type[string]{Name: name, Accepts: accepts, Parse: func(s string) (string, error) {
		if !valid(s) {
			return "", config.ErrRefused
		}
		return s, nil
	}}
}

// declareMetrics declares the choice of figures in Prometheus output.
func declareMetrics(flags *pflag.FlagSet, opts *publish.PrometheusOptions) {
	glob := checked("glob", "a pattern that matches the key of a figure, such as cpu_*, with a leading ! to leave figures out",
		func(s string) bool { return publish.CheckMetrics([]string{s}) == nil })
	config.ListVar(flags, &opts.Metrics, "metrics", nil, glob, "figures to export to Prometheus and OTLP, such as 'cpu_*,!cpu_weight' (default: all)")
	config.Var(flags, &opts.CAdvisorNames, "cadvisor-names", false, config.Bool(),
		"also give Prometheus the figures under cAdvisor's names, for existing dashboards")
	config.Var(flags, &opts.DCGMNames, "dcgm-names", false, config.Bool(),
		"also give Prometheus the figures of NVIDIA's GPUs under dcgm-exporter's names")
}
