# shellcheck shell=bash
# Runtimes that are known only by the names of their cgroups.

# What each runs. It has a limit of 64 MiB.
job="$(spin 100); exec /bin/busybox sleep 901"

job_pid() { pgrep --full --exact '/bin/busybox sleep 901'; }

ids_of() { get /api/v1/snapshot | jq -r --arg runtime "$1" '[.containers[] | select(.runtime == $runtime) | .id] | join(" ")'; }

is_the_only() { [ "$(ids_of "$1")" = "$2" ]; }

matches_every_cgroup() { get /api/v1/snapshot | jq -e '.node.metrics.unmatched_cgroups == 0'; }

# follows RUNTIME ID FILTER STOP... checks the running job against a jq filter and
# the scheduler's count for its process, stops it, and checks its record.
follows() {
	local ns
	eventually job_pid
	read -r ns _ <"/proc/$(job_pid)/schedstat"
	eventually is_the_only "$1" "$2"
	eventually container "$2" "($3) and .metrics.memory_limit_bytes == 64 * 1024 * 1024 and .metrics.cpu_seconds >= 0.9 * $ns / 1e9"
	note "$(container "$2" '"\(.cgroup): \(.metrics.cpu_seconds) s"'), of which the job's process has $((ns / 1000000)) ms"
	eventually matches_every_cgroup

	"${@:4}" >/dev/null
	eventually recorded "$2"
	expect "records" "$(finished | jq -cs --arg runtime "$1" "map(select(.runtime == \$runtime) | [.id, .metrics.cpu_seconds >= 0.9 * $ns / 1e9])")" "[[\"$2\",true]]"
}

check_lxc() {
	local root=/var/lib/lxc/box/rootfs limit=cgroup.memory.limit_in_bytes
	[ ! -e /sys/fs/cgroup/cgroup.controllers ] || limit=cgroup2.memory.max
	mkdir -p $root/{bin,dev,proc}
	cp /bin/busybox $root/bin
	echo "$job" >$root/job.sh
	cat >$root/../config <<-CONFIG
		lxc.rootfs.path = $root
		lxc.init.cmd = /bin/busybox sh /job.sh
		lxc.mount.auto = proc
		lxc.net.0.type = empty
		lxc.apparmor.profile = unconfined
		lxc.$limit = 64M
	CONFIG
	lxc-start box
	follows lxc box '.name == "box"' lxc-stop --kill box
}

slurm_is_idle() { [ "$(sinfo --noheader --format %T)" = idle ]; }

check_slurm() {
	local id
	cat >/etc/slurm/slurm.conf <<-'CONFIG'
		ClusterName=guest
		SlurmctldHost=guest(127.0.0.1)
		CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
		MessageTimeout=60
		StateSaveLocation=/var/lib/slurm/slurmctld
		SlurmdSpoolDir=/var/lib/slurm/slurmd
		ProctrackType=proctrack/cgroup
		TaskPlugin=task/cgroup
		JobAcctGatherType=jobacct_gather/cgroup
		SelectType=select/cons_tres
		SelectTypeParameters=CR_CPU_Memory
		SlurmdParameters=config_overrides
		GresTypes=gpu
		NodeName=guest NodeAddr=127.0.0.1 CPUs=1 RealMemory=512 Gres=gpu:2
		PartitionName=all Nodes=guest Default=YES
	CONFIG
	echo ConstrainRAMSpace=yes >/etc/slurm/cgroup.conf
	echo 'Name=gpu File=/dev/tty[50-51]' >/etc/slurm/gres.conf # Slurm only counts them
	ip address replace 127.0.0.2/8 dev lo # Slurm resolves nothing on a host that has only 127.0.0.1
	systemctl start munge slurmctld slurmd
	eventually slurm_is_idle
	echo "$job" >/run/job.sh
	id=job_$(sbatch --parsable --chdir /tmp --output /dev/null --mem 64M --gres gpu:2 --account physics --job-name 'sim 2026-01-31' --wrap 'srun sh /run/job.sh')
	follows slurm "$id" "[.app, .user, .queue, .workload] == [\"$id\", \"root\", \"all\", \"root/physics/sim\"] and
		(.metrics | [.allocated_vcores, .allocated_memory_bytes, .allocated_gpus]) == [1, 64 * 1024 * 1024, 2]" scancel "${id#job_}"
	eventually jiffymon advise root/physics/sim
	expect "lines of advice" "$(jiffymon advise root/physics/sim | grep -c '^#SBATCH --\(mem=[0-9]*M\|cpus-per-task=1\)$')" 2
	id=job_$(sbatch --parsable --chdir /tmp --output /dev/null --mem 64M --wrap 'srun true; exit 7')
	eventually recorded "$id"
	expect "the script's exit code" "$(finished | jq -c --arg id "$id" 'select(.id == $id) | [.complete, .metrics.exit_code, .workload, .metrics.allocated_memory_bytes]')" '[true,7,"root/wrap",67108864]'
	systemctl stop slurmd # first, or it waits for the controller
	systemctl stop slurmctld munge
}

nomad_api() { curl --fail --silent --show-error "http://127.0.0.1:4646/v1/$1" "${@:2}"; }

nomad_allocation() { nomad_api job/job/allocations | jq -er '.[0].ID'; }

check_nomad() {
	local allocation
	install /share/nomad /usr/local/bin
	cat >/run/nomad.hcl <<-'CONFIG'
		disable_update_check = true
		client {
		  cpu_total_compute = 1000
		  options = { "fingerprint.denylist" = "env_aws,env_azure,env_digitalocean,env_gce,consul,vault" }
		}
		consul {
		  auto_advertise = false
		  client_auto_join = false
		  server_auto_join = false
		}
	CONFIG
	systemd-run --quiet --collect --unit nomad nomad agent -dev -log-level warn -config /run/nomad.hcl
	jq -n '{Job: {ID: "job", TaskGroups: [{Name: "group", Tasks: [{
		Name: "task", Driver: "raw_exec", Config: {command: "/bin/sh", args: ["/run/job.sh"]}, Resources: {MemoryMB: 64}}]}]}}' >/run/job.json
	echo "$job" >/run/job.sh
	eventually nomad_api jobs --data @/run/job.json
	eventually nomad_allocation
	allocation=$(nomad_allocation)
	follows nomad "$allocation.task" ".name == \"task\" and .app == \"$allocation\"" nomad_api job/job --request DELETE
	systemctl stop nomad
}
