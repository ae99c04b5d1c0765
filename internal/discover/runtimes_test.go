//go:build linux

package discover

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"jiffymon/internal/discover/names"
	"jiffymon/metric"
)

func placeholders() []string {
	return []string{
		"<ID>", strings.Repeat("a1", 32), "<ID2>", strings.Repeat("b2", 32), "<hash>", strings.Repeat("c3", 16),
		"<uid>", "d55401a0-fd8e-4f87-b890-f9db97e49417", "<u_id>", "d55401a0_fd8e_4f87_b890_f9db97e49417",
	}
}

// expand fills in the placeholders of a path, and abbreviate puts them back.
func expand(s string) string {
	s = strings.NewReplacer(
		"<SPOD>", "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod<u_id>.slice",
		"<FPOD>", "/kubepods/burstable/pod<uid>",
		"<KIND>", "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice/kubelet-kubepods-burstable-pod<u_id>.slice",
		"<USER>", "/user.slice/user-1000.slice/user@1000.service",
	).Replace(s)
	return strings.NewReplacer(placeholders()...).Replace(s)
}

func abbreviate(s string) string {
	reversed := placeholders()
	slices.Reverse(reversed)
	return strings.NewReplacer(reversed...).Replace(s)
}

// described gives a line for each of the latest targets, with the fields that it has.
func (f *fixture) described() []string {
	var lines []string
	for _, t := range f.latest().Targets {
		line := []string{string(t.Runtime), t.ID}
		if t.Name == t.ID {
			t.Name = ""
		}
		for _, field := range [][2]string{
			{"name", t.Name}, {"app", t.App}, {"queue", t.Queue}, {"user", t.User},
			{"pod", t.Labels[metric.LabelPodUID]}, {"qos", t.Labels[metric.LabelQoS]}, {"in", t.Parent},
		} {
			if field[1] != "" {
				line = append(line, field[0]+"="+field[1])
			}
		}
		lines = append(lines, strings.Join(line, " "))
	}
	slices.Sort(lines)
	return lines
}

// busy returns the files that make a cgroup and those above it look populated.
func busy(path string) (files []string) {
	for ; path != ""; path = path[:strings.LastIndexByte(path, '/')] {
		files = append(files, "cgroup"+path+"/cgroup.events <- populated 1")
	}
	return files
}

func TestLayouts(t *testing.T) {
	const (
		inPod     = "kubernetes <ID> pod=<uid> qos=burstable"
		manager   = "systemd user-1000.slice user=1000; systemd user@1000.service in=user-1000.slice"
		unmatched = "unmatched"
	)
	// The container's cgroup is the path up to "|". What follows lies inside it.
	for _, c := range []struct{ name, path, want string }{
		{"containerd, systemd driver", "<SPOD>/cri-containerd-<ID>.scope", inPod},
		{"guaranteed, systemd driver", "/kubepods.slice/kubepods-pod<u_id>.slice/cri-containerd-<ID>.scope", "kubernetes <ID> pod=<uid> qos=guaranteed"},
		{"containerd or Docker, cgroupfs driver", "<FPOD>/<ID>", inPod},
		{"guaranteed, cgroupfs driver", "/kubepods/pod<uid>/<ID>", "kubernetes <ID> pod=<uid> qos=guaranteed"},
		{"best effort", "/kubepods/besteffort/pod<uid>/<ID>", "kubernetes <ID> pod=<uid> qos=besteffort"},
		{"sub-cgroups", `<SPOD>/cri-containerd-<ID>.scope|/""/system.slice/a.service`, inPod},
		{"CRI-O", "<SPOD>/crio-<ID>.scope|/container", inPod},
		{"CRI-O, cgroupfs driver", "<FPOD>/crio-<ID>", inPod},
		{"CRI-O's conmon", "<SPOD>/crio-conmon-<ID>.scope", ""},
		{"CRI-O's conmon, cgroupfs driver", "<FPOD>/crio-conmon-<ID>", ""},
		{"CRI-O's sandbox", "<SPOD>/crio-<ID>", ""},
		{"Docker under a kubelet", "<SPOD>/docker-<ID>.scope", inPod},
		{"mismatched drivers", "/system.slice/containerd.service/kubepods-burstable-pod<u_id>.slice:cri-containerd:<ID>",
			inPod + " in=containerd.service; systemd containerd.service"},
		{"static pod", "/kubepods/burstable/pod<hash>/<ID>", "kubernetes <ID> pod=<hash> qos=burstable"},
		{"static pod, systemd driver", "/kubepods.slice/kubepods-pod<hash>.slice/crio-<ID>.scope", "kubernetes <ID> pod=<hash> qos=guaranteed"},
		{"kind", "<KIND>/cri-containerd-<ID>.scope", inPod},
		{"kind from the host", "/system.slice/docker-<ID2>.scope<KIND>/cri-containerd-<ID>.scope", "docker <ID2>; " + inPod + " in=<ID2>"},
		{"kind on Podman", "/machine.slice/libpod-<ID2>.scope/container<KIND>/cri-containerd-<ID>.scope", inPod + " in=<ID2>; podman <ID2>"},
		{"a service of a kind node", "/system.slice/docker-<ID>.scope|/kubelet.slice/kubelet.service", "docker <ID>"},
		{"k3d from the host", "/docker/<ID2><FPOD>/<ID>", "docker <ID2>; " + inPod + " in=<ID2>"},
		{"k3s and RKE2", "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod<u_id>.slice/cri-containerd-<ID>.scope", "kubernetes <ID> pod=<uid> qos=besteffort"},
		{"doubled root", "/kubepods<FPOD>/<ID>", inPod},

		{"Docker, cgroupfs driver", "/docker/<ID>", "docker <ID>"},
		{"Docker, systemd driver", "/system.slice/docker-<ID>.scope|/system.slice/inner.service", "docker <ID>"},
		{"Docker, bare", "/<ID>", "docker <ID>"},
		{"Docker in Docker", "/my-parent/<ID>/docker/<ID2>", "docker <ID>; docker <ID2> in=<ID>"},
		{"Docker in a pod", "<FPOD>/<ID>/docker/<ID2>", "docker <ID2> in=<ID>; " + inPod},
		{"a container's own path inside it", "/docker/<ID>|/docker/<ID>/system.slice/a.service", "docker <ID>"},
		{"Docker in a Slurm job", "/slurm/uid_0/job_42|/step_0/docker/<ID>", "slurm job_42 app=job_42 user=0"},
		{"nerdctl", "/system.slice/nerdctl-<ID>.scope", "docker <ID>"},
		{"nerdctl, cgroupfs driver", "/default/<ID>", "docker <ID>"},
		{"ECS", "/ecs/<hash>/<ID>", "docker <ID> app=<hash>"},
		{"ECS, systemd driver", "/ecstasks.slice/ecstasks-<hash>.slice/docker-<ID>.scope", "docker <ID> app=<hash>"},
		{"Docker, rootless", "<USER>/user.slice/docker-<ID>.scope", "docker <ID> user=1000 in=user@1000.service; " + manager},
		{"Podman", "/machine.slice/libpod-<ID>.scope|/container", "podman <ID>"},
		{"Podman, cgroupfs", "/libpod_parent/libpod-<ID>", "podman <ID>"},
		{"Podman pod", "/machine.slice/machine-libpod_pod_<ID2>.slice/libpod-<ID>.scope", "podman <ID> app=<ID2>"},
		{"Podman pod, cgroupfs", "/libpod_parent/<ID2>/libpod-<ID>", "podman <ID> app=<ID2>"},
		{"Podman, rootless", "<USER>/user.slice/libpod-<ID>.scope", "podman <ID> user=1000 in=user@1000.service; " + manager},
		{"Podman, split", "/system.slice/web.service/libpod-payload-<ID>", "podman <ID> in=web.service; systemd web.service"},
		{"conmon", "/machine.slice/libpod-conmon-<ID>.scope", ""},
		{"conmon, cgroupfs", "/libpod_parent/conmon", ""},

		{"service", "/system.slice/systemd-udevd.service|/udev", "systemd systemd-udevd.service"},
		{"template", `/system.slice/system-getty.slice/getty@tty\x2d1.service`, `systemd getty@tty\x2d1.service name=getty@tty-1.service`},
		{"other slice", "/batch.slice/_cpu.service", "systemd cpu.service"},
		{"a user's service", "<USER>|/app.slice/dbus.service", manager},
		{"mount", "/mnt-data.mount", "cgroup /mnt-data.mount name=mnt-data.mount"},
		{"init", "/init.scope", "cgroup /init.scope name=init.scope"},
		{"transient scope", "/system.slice/run-r1234.scope", "cgroup /system.slice/run-r1234.scope name=run-r1234.scope"},
		{"login session", "/user.slice/user-0.slice|/session-3.scope", "systemd user-0.slice user=0"},
		{"nspawn", "/machine.slice/systemd-nspawn@box.service|/payload/system.slice/cron.service", "systemd systemd-nspawn@box.service name=box"},
		{"libvirt under systemd", `/machine.slice/machine-qemu\x2d4\x2dmy\x2dvm.scope|/libvirt/vcpu0`, `systemd machine-qemu\x2d4\x2dmy\x2dvm.scope name=my-vm`},
		{"libvirt by itself", "/machine/qemu-5-vm.libvirt-qemu|/emulator", "cgroup /machine/qemu-5-vm.libvirt-qemu name=vm"},
		{"Proxmox", "/qemu.slice/314.scope", "systemd 314.scope name=314"},
		{"Podman in nspawn", "/machine.slice/systemd-nspawn@box.service/payload/machine.slice/libpod-<ID>.scope|/container",
			"podman <ID> in=systemd-nspawn@box.service; systemd systemd-nspawn@box.service name=box"},
		{"pods of k3s in a service", "/system.slice/k3s.service<FPOD>/<ID>", inPod + " in=k3s.service; systemd k3s.service"},

		{"LXC", "/lxc/web|/system.slice/cron.service", "lxc web"},
		{"LXC 4", "/lxc.payload.web|/init.scope", "lxc web"},
		{"a login in LXC", "/lxc/101|/ns<USER>", "lxc 101"},
		{"kind in Docker in LXC", "/lxc.payload.web/system.slice/docker-<ID2>.scope<KIND>/cri-containerd-<ID>.scope",
			"docker <ID2> in=web; " + inPod + " in=<ID2>; lxc web"},
		{"LXC in LXC", "/lxc.payload.web/lxc.payload.db", "lxc db in=web; lxc web"},
		{"LXC's monitor", "/lxc.monitor.web", ""},
		{"Slurm v1", "/slurm/uid_1001/job_42|/step_batch/task_0", "slurm job_42 app=job_42 user=1001"},
		{"Slurm v1, node name", "/slurm_n01/uid_0/job_42|/step_extern", "slurm job_42 app=job_42 user=0"},
		{"Slurm v2", "/system.slice/slurmstepd.scope/job_42|/step_0/user/task_special", "slurm job_42 app=job_42"},
		{"Slurm v2, node name", "/system.slice/n01_slurmstepd.scope/job_42|/step_interactive/slurm", "slurm job_42 app=job_42"},
		{"Slurm's daemons", "/system.slice/slurmstepd.scope/system", "cgroup /system.slice/slurmstepd.scope/system name=system"},
		{"Slurm 26.05", "/system.slice/slurmstepd.scope/s5K1KKYAYG5D00|/step_0", "slurm s5K1KKYAYG5D00 app=s5K1KKYAYG5D00"},
		{"Nomad v2", "/nomad.slice/share.slice/<uid>.web.v2.scope", "nomad <uid>.web.v2 name=web.v2 app=<uid>"},
		{"Nomad v2, reserved cores", "/nomad.slice/reserve.slice/<uid>.web.scope", "nomad <uid>.web name=web app=<uid>"},
		{"Nomad before 1.7", "/nomad.slice/<uid>.web.scope", "nomad <uid>.web name=web app=<uid>"},
		{"Nomad v1", "/nomad/<uid>.web", "nomad <uid>.web name=web app=<uid>"},
		{"Nomad v1's cpusets", "/nomad/reserve/<uid>.web", ""},
		{"Nomad v1's shared cpuset", "/nomad/share", ""},

		{"Kata's sandbox", "<FPOD>/kata_<ID>", inPod},
		{"Kata's overhead", "/kata_overhead/<ID>", "cgroup /kata_overhead/<ID> name=<ID>"},
		{"Firecracker", "/firecracker/vm|/vcpu", "cgroup /firecracker/vm name=vm"},
		{"Mesos", "/mesos/<uid>|/leaf", "cgroup /mesos/<uid> name=<uid>"},
		{"HTCondor", "/system.slice/htcondor/condor_var_lib_condor_execute_slot1_2@n1",
			"cgroup /system.slice/htcondor/condor_var_lib_condor_execute_slot1_2@n1 name=slot1_2@n1"},
		{"PBS", "/pbs_jobs.service/jobid/7.head", "cgroup /pbs_jobs.service/jobid/7.head name=7.head in=pbs_jobs.service; systemd pbs_jobs.service"},
		{"LSF", "/lsf/cluster1/job.12.800.999|/tsk.12.801", "cgroup /lsf/cluster1/job.12.800.999 name=12"},
		{"Apptainer", "/system.slice/apptainer-77.scope", "cgroup /system.slice/apptainer-77.scope name=apptainer-77"},

		{"ctr run", "/default/plain", "cgroup /default/plain name=plain; " + unmatched},
		{"an id that is not the whole name", "/x-<ID>", "cgroup /x-<ID> name=x-<ID>; " + unmatched},
		{"an id that is too long", "/docker/<ID>0", "cgroup /docker/<ID>0 name=<ID>0; " + unmatched},
		{"a stranger in a pod", "<FPOD>/other", "cgroup /kubepods/burstable/pod<uid>/other name=other; " + unmatched},
		{"processes in the pod itself", "<FPOD>", "cgroup /kubepods/burstable/pod<uid> name=pod<uid>"},
		{"an unknown scope", "/acme.slice/acme-web.scope|/a/b", "cgroup /acme.slice/acme-web.scope name=acme-web.scope; " + unmatched},
		{"an unknown guest", "/acme/guests/vm7|/system.slice/cron.service", "cgroup /acme/guests/vm7 name=vm7; " + unmatched},
		{"a numbered parent of containers", "/ci/build7/<ID>", "docker <ID>"},
	} {
		t.Run(c.name, func(t *testing.T) {
			own, inside, _ := strings.Cut(expand(c.path), "|")
			f := newFixture(t, Options{Matchers: Matchers(Runtimes()), ListUncovered: true}, append(busy(own+inside), v2, "cgroup/idle/cgroup.events <- populated 0")...)
			got := f.described()
			if count := f.latest().UnmatchedCgroups; count == metric.Of(1) {
				got = append(got, unmatched)
			} else if count != metric.Of(0) {
				t.Errorf("%v cgroups are unmatched", count)
			}
			if got := abbreviate(strings.Join(got, "; ")); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			deepest := ""
			for _, target := range f.latest().Targets {
				deepest = max(deepest, target.CgroupPath)
			}
			if cmp.Or(deepest, own) != own {
				t.Errorf("the container's cgroup is %s", abbreviate(deepest))
			}
		})
	}
}

func TestRuntimesThatAreNotChosenStayRecognised(t *testing.T) {
	files := slices.Concat([]string{v2}, busy(expand("<FPOD>/<ID>")), busy(expand("/system.slice/a.service/docker-<ID2>.scope")))
	f := newFixture(t, Options{Matchers: Matchers([]metric.Runtime{metric.Docker})}, files...)
	f.want(expand("<ID2>"))
	if got := f.latest().UnmatchedCgroups; got != metric.Of(0) {
		t.Errorf("%v cgroups are unmatched", got)
	}
	f = newFixture(t, Options{Matchers: Matchers(nil)}, files...)
	if f.want(); f.latest().UnmatchedCgroups.Available() || f.tree.size > 0 || f.latest().DiscoveryGaps != metric.Of(0) {
		t.Error("with no runtime, nothing should be walked or counted")
	}
}

func TestIncludeAndExclude(t *testing.T) {
	patterns := func(texts ...string) (all []Pattern) {
		for _, text := range texts {
			p, err := ParsePattern(text)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, p)
		}
		return all
	}
	with := func(include, exclude []Pattern) *fixture {
		return newFixture(t, Options{Matchers: Matchers(Runtimes()), ListUncovered: true, Globs: []string{"/named"}, PIDs: []Process{{"pid", 1}}, Include: include, Exclude: exclude},
			v2, "cgroup/named", "cgroup/system.slice/a.service/lxc.payload.in", "cgroup/system.slice/b.service", "cgroup/slurm/uid_7/job_1",
			"cgroup/a.loose/cgroup.events <- populated 1")
	}
	with(nil, patterns("a.*", "user=7")).want("/named", "pid", "in", "b.service")
	with(patterns("/system.slice/*"), patterns("runtime=systemd")).want("/named", "pid", "in")
	with(nil, patterns("*")).want("/named", "pid")
	for _, bad := range []string{"namespace=x", "=x", "name=[a"} {
		if _, err := ParsePattern(bad); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}

// captured returns the directories of a real node.
func captured(t *testing.T, node string) []string {
	t.Helper()
	dirs, err := os.ReadFile("testdata/" + node + ".dirs")
	if err != nil {
		t.Fatal(err)
	}
	files := strings.Fields(strings.ReplaceAll(string(dirs), "/sys/fs/", ""))
	if strings.HasPrefix(node, "v2") {
		files = append(files, v2)
	}
	return files
}

// withProcesses gives a process to each container of a pod: "pause" to those
// whose id starts with one of sandboxes.
func withProcesses(files []string, sandboxes ...string) []string {
	for i, dir := range files {
		id := strings.TrimSuffix(dir[strings.LastIndexAny(dir, "/-")+1:], ".scope")
		if len(id) == 64 {
			name := "load"
			if slices.Contains(sandboxes, id[:4]) {
				name = "pause"
			}
			files = append(files, fmt.Sprintf("%s/cgroup.procs <- %d", dir, 100+i), process(100+i, 1, name, 0))
		}
	}
	return files
}

func TestCapturedNodes(t *testing.T) {
	links, err := os.ReadFile("testdata/v2-kubelet-containerd.links")
	if err != nil {
		t.Fatal(err)
	}
	logs := t.TempDir()
	for link := range strings.FieldsSeq(string(links)) {
		if err := os.Symlink("/absent", logs+"/"+link); err != nil {
			t.Fatal(err)
		}
	}
	check := func(files []string, services string, containers ...string) {
		t.Helper()
		f := newFixture(t, Options{Matchers: Matchers(Runtimes()), Decorators: []Decorator{names.LogLinks(logs, nil)}}, files...)
		for service := range strings.FieldsSeq(services + " containerd dbus rig systemd-journald systemd-logind systemd-udevd") {
			containers = append(containers, "systemd "+service+".service")
		}
		slices.Sort(containers)
		if got := f.described(); !slices.Equal(got, containers) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(containers, "\n"))
		}
	}
	check(withProcesses(captured(t, "v2-kubelet-containerd"), "aa63", "f54a", "0551"), "kubelet",
		"kubernetes 13b20a3987edab6ffce1a7c80779927ad71d86ef32526ccd676bc07225501cae name=c app=besteffort queue=default pod=1f3b236d-7c1f-4915-a54e-a458f37c9062 qos=besteffort",
		"kubernetes 6e1425c0f65638cdef7ddfa9a1f6b20cf5a49ce0ab4bd4f2f75406ac5b3ce2c5 name=c app=guaranteed queue=default pod=87b75ebe-d7b5-49f4-a069-32a5a83ce230 qos=guaranteed",
		"kubernetes 8755f90a7ad2ffd3e056822f8be11b920cb674ffe65f9a2881c54f19cdd0c99e name=load app=load-c84hl queue=default pod=d55401a0-fd8e-4f87-b890-f9db97e49417 qos=burstable")
	// This capture does not say which are the sandboxes, so all six are reported.
	check(withProcesses(captured(t, "v1-kubelet-containerd-cgroupfs")), "kubelet",
		"kubernetes 2375cc13be8bf9c4dc4c9931810145fdbb3948d79d815822f99f20611366d6b1 pod=3f186ef0-4e9e-4ecc-81af-a622675ed5d3 qos=besteffort",
		"kubernetes 542035f66db435453d41a5c85215af3423bc0267399dc75211fea6eaf3684322 pod=3f186ef0-4e9e-4ecc-81af-a622675ed5d3 qos=besteffort",
		"kubernetes 2c9c75eca6d092d2f2eaf922bb52f437a44ebbc2a3cd013af53b5a60bb864e8d pod=d6f32f1b-4ff8-418a-a75e-01176ba8d684 qos=burstable",
		"kubernetes fdd447414a0a72e494b9d44d08c62c5a21cf88f02cd5d03422738902b739e948 pod=d6f32f1b-4ff8-418a-a75e-01176ba8d684 qos=burstable",
		"kubernetes 039f40eb41f956a6c43558a3fe002016daf7ef3a2474752c41563d547080ba4e pod=6868fb7a-f306-4c1d-bcb2-4f2f6f9d8045 qos=guaranteed",
		"kubernetes 2442afb9bafd9ecb2c02e0f52987a6c013aecda82f2017edffe9e5a407325b5d pod=6868fb7a-f306-4c1d-bcb2-4f2f6f9d8045 qos=guaranteed")
	check(captured(t, "v2-docker-podman"), "docker",
		"docker 7409976f97ae2613d8a958b7b9bfa4e772dacdfdd0c41adb7dd1318ca1fe1dae",
		"podman 3a1d1842c4025f66221d2c1370419299d101aa971014edbdfa5ecf7de81bb68f")
}

func FuzzMatchers(f *testing.F) {
	for _, seed := range []string{"<SPOD>/crio-<ID>.scope", "/kubepods-pod1.slice:a:<ID>", `/a.slice/\x1b.service`, "/lxc/\xff", "/nomad/<uid>.\n", "/slurm/system", "/libpod_parent/<ID>"} {
		f.Add(expand(seed), "name=*")
	}
	matchers := Matchers(Runtimes())
	f.Fuzz(func(t *testing.T, path, pattern string) {
		if len(path) > 255 {
			return
		}
		for _, matcher := range matchers {
			m, known := matcher("/" + path)
			for _, s := range []string{m.ID, m.Name, m.App, m.User, m.Labels[metric.LabelPodUID]} {
				if !metric.Printable(s) || !known && s != "" {
					t.Errorf("%q gives %q", path, s)
				}
			}
		}
		if p, err := ParsePattern(pattern); err == nil && p.String() != pattern {
			t.Errorf("%q prints as %q", pattern, p)
		}
	})
}
