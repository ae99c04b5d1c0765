package workload

import (
	"testing"

	"jiffymon/metric"
)

type labels = map[string]string

func TestRunsOfOneJobShareAName(t *testing.T) {
	for want, names := range map[string][]string{
		"etl": {
			"etl", "etl-2026-12-31", "etl_20261231", "etl 2026-12-31T03:00:00Z", "etl-20261231T030000", "etl 31.12.2026", "etl #17", "etl1798685000",
			"etl-9f8b7c6d", "etl-0b9f1c2e-4d3a-4f6b-9c8d-7e6f5a4b3c2d", "etl (2026/12/31 03:00)", "2026-12-31 etl", "etl Thu Dec 31 03:00:00 UTC 2026", "etl 31 December 2026",
		},
		"marketing":   {"marketing-2026-01-31", "marketing 2048"},
		"decrypt":     {"decrypt-20260131"},
		"load-orders": {"load-2026-12-31-orders", "load_7-orders"},
		"oozie:launcher:T=spark:W=daily:ID-oozie-W": {"oozie:launcher:T=spark:W=daily:ID=0000012-261231030000123-oozie-W"},
		"INSERT t (Stage-2)":                        {"INSERT t 2026-12-31 (Stage-2)"},
		"resnet50 h264 v2":                          {"resnet50 h264 v2"},
		"Übersicht":                                 {"Übersicht 12"},
		"unnamed":                                   {"20261231"},
	} {
		for _, name := range names {
			if got := ofJob(name); got != want {
				t.Errorf("%q gives %q, want %q", name, got, want)
			}
		}
	}
}

func TestEachRuntimeNamesWhatRecurs(t *testing.T) {
	pod := func(name string, l labels) metric.Identity {
		return metric.Identity{Runtime: metric.Kubernetes, Queue: "prod", App: name, Name: "main", Labels: l}
	}
	owned := func(kind, name, hash string) metric.Identity {
		return pod("any", labels{metric.LabelPodOwner: PodOwner(kind, name, hash)})
	}
	named := func(runtime metric.Runtime, name string, l labels) metric.Identity {
		return metric.Identity{ID: name, Runtime: runtime, Name: name, User: "ann", Labels: l}
	}
	for want, ids := range map[string][]metric.Identity{
		"prod/deployment/web-2/main": {owned("ReplicaSet", "web-2-7c9d8f6b5", "7c9d8f6b5"), pod("web-2-7c9d8f6b5-x2x4z", nil)},
		"prod/cronjob/bill/main":     {owned("Job", "bill-29978100", ""), pod("bill-29978101-qwrtz", nil)},
		"prod/job/migrate/main":      {owned("Job", "migrate-20261231", ""), owned("Job", "migrate-x2x4z", "")},
		"prod/statefulset/db/main":   {owned("StatefulSet", "db", ""), pod("db-12", nil)},
		"prod/daemonset/logs/main":   {owned("DaemonSet", "logs", "")},
		"prod/pod/logs/main":         {pod("logs-x2x4z", nil), pod("logs", nil)},
		"prod/shop 1/main":           {pod("web-0", labels{metric.LabelWorkload: "shop 1"})},
		"ann/etl/map": {
			named(metric.YARN, "c", labels{metric.LabelAppName: "etl 7", metric.LabelRole: "map"}),
			named(metric.YARN, "c", labels{metric.LabelAppName: "select 1", metric.LabelWorkload: "etl", metric.LabelRole: "map"}),
		},
		"ann/physics/sim":    {named(metric.Slurm, "job_7", labels{metric.LabelAppName: "sim_042", metric.LabelAccount: "physics"})},
		"shop/db":            {named(metric.Docker, "shop-db-1", labels{metric.LabelComposeProject: "shop", metric.LabelComposeService: "db"})},
		"redis-6":            {named(metric.Podman, "redis-6", nil), named(metric.LXC, "redis-6", nil), named(metric.Process, "redis-6", nil)},
		"ceph-osd@3.service": {named(metric.Systemd, "ceph-osd@3.service", nil)},
		"sshd@.service":      {named(metric.Systemd, "sshd@12-10.0.0.1:22-10.0.0.2:51234.service", nil)},
		"/batch/job":         {named(metric.Cgroup, "/batch/job-48213", nil)},
		"": {
			{Runtime: metric.Kubernetes}, {Runtime: metric.Docker}, named(metric.Slurm, "job_7", nil), named(metric.Nomad, "server", nil),
			named(metric.YARN, "c", labels{metric.LabelRole: "map"}), named(metric.YARN, "c", labels{metric.LabelAppName: "etl"}),
			named(metric.Systemd, "run-u12.service", nil), named(metric.Systemd, "user-1000.slice", nil),
		},
	} {
		for _, id := range ids {
			if got := Of(&id); got != want {
				t.Errorf("%+v gives %q, want %q", id, got, want)
			}
		}
	}
}
