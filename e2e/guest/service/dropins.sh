# shellcheck shell=bash
# What each drop-in buys, and that the unit lacks it without.

check_containers() {
	local runtime yarn
	local -A ids
	for runtime in docker podman; do
		need_image $runtime
		ids[$runtime]=$($runtime run --detach --name "in-$runtime" --network none --memory 64m --cpus 0.5 localhost/busybox /bin/busybox sleep 900)
		eventually container "${ids[$runtime]}" ".runtime == \"$runtime\" and .name != \"in-$runtime\" and .metrics.cpu_seconds > 0"
		eventually container "${ids[$runtime]}" '.metrics | .memory_limit_bytes == 64 * 1024 * 1024 and .cpu_limit_cores == 0.5'
	done

	# The sockets must also reach into the empty root of yarn.conf.
	for yarn in '' yarn; do
		configure docker podman $yarn </dev/null
		for runtime in docker podman; do
			eventually container "${ids[$runtime]}" ".name == \"in-$runtime\" and (.labels.image | startswith(\"localhost/busybox\"))"
		done
	done

	configure </dev/null
	eventually refute test -e /run/jiffymon-podman.sock
	for runtime in docker podman; do
		$runtime kill "in-$runtime" >/dev/null
		eventually recorded "${ids[$runtime]}"
	done
}

# watch_tree CODE [DROP-IN]... has the agent measure the process tree of a new
# service, which then runs CODE as nobody and sleeps. It uses eBPF if $ebpf is set.
watch_tree() {
	systemctl stop tree 2>/dev/null || true
	rm -f /run/tree.go
	mkfifo /run/tree.go
	workload tree "read -r _ </run/tree.go; $1; exec sleep 900" --uid nobody --property CPUAccounting=yes
	configure "${@:2}" <<-YAML
		pid: {tree: $(property tree MainPID)}
		interval: 5s
		ebpf: ${ebpf:-false}
	YAML
	# The root has also run before systemd moved it into the unit.
	eventually container tree '.metrics.cpu_seconds >= 0'
	head_start=$(container tree ".metrics.cpu_seconds - $(property tree CPUUsageNSec) / 1e9")
	echo >/run/tree.go
	eventually sleeping tree
}

check_exit_accounting() {
	# Each orphan is left to init at once, and ends long before the next sample.
	local orphans
	orphans="for i in \$(seq 20); do ( ($(spin 20)) & ); sleep 0.3; done"

	watch_tree "$orphans"
	eventually container tree '.metrics.cpu_complete == 0 and .metrics.processes == 1'
	note "without: $(container tree .metrics.cpu_seconds) s of the kernel's $(($(property tree CPUUsageNSec) / 1000000)) ms"
	refute cpu_agrees tree tree 0.1

	watch_tree "$orphans" exit-accounting
	expect "capabilities" "$(capabilities)" 1000
	# The orphans count now, but each can lack a scheduler tick.
	eventually container tree '.metrics.cpu_complete == 0 and .metrics.processes == 1'
	eventually cpu_agrees tree tree 0.1
	note "with: $(container tree .metrics.cpu_seconds) s of the kernel's $(($(property tree CPUUsageNSec) / 1000000)) ms"

	ebpf=true watch_tree "$orphans"
	eventually container tree '.metrics.cpu_complete == 1 and .metrics.processes == 1'
	local share
	share="(.metrics.cpu_seconds - $head_start) / ($(property tree CPUUsageNSec) / 1e9)"
	eventually container tree "$share - 1 | fabs <= 0.002"
	note "with eBPF: $(container tree "$share") of the kernel's count"
	systemctl stop tree
}

check_process_io() {
	# shellcheck disable=SC2016 # it is for another shell
	local write='dd if=/dev/zero of=$(mktemp -p /var/tmp) bs=1M count=4 conv=fsync'
	mount -o remount,hidepid=invisible /proc # which must not reach the unit
	watch_tree "$write"
	eventually container tree '.metrics.processes == 1 and .unavailable.io_write_bytes == "denied"'
	mount -o remount,hidepid=off /proc
	ebpf=true watch_tree "$write"
	eventually container tree '.metrics.io_write_bytes >= 4 * 1024 * 1024'
	watch_tree "$write" process-io
	eventually container tree '.metrics.io_write_bytes >= 4 * 1024 * 1024'
	systemctl stop tree
}

yarn_local=/data/1/yarn/local

# launch_yarn_container NUMBER leaves the files that a NodeManager does, for a
# process of another user, and prints the container's id.
launch_yarn_container() {
	local id=container_1700000000000_0001_01_00000$1
	local dir=$yarn_local/nmPrivate/application_1700000000000_0001/$id
	workload "yarn-$1" 'exec sleep 900' --uid nobody --setenv SECRET=canary
	(umask 077 && mkdir -p "$dir" && property "yarn-$1" MainPID >"$dir/$id.pid")
	chown -R yarn: $yarn_local/nmPrivate
	echo "$id"
}

# readable [DROP-IN]... prints which of the files named on its input a process
# of the agent's unit can read.
readable() {
	# shellcheck disable=SC2016 # it is for another shell
	sed 's|.*|/bin/busybox cat & >/dev/null 2>\&1 \&\& echo &|; $a true' >/etc/jiffymon/probe
	configure "$@" <<-UNIT
		BindReadOnlyPaths=-$yarn_local/nmPrivate /bin/busybox
		ExecStartPre=/bin/busybox sh -c '/bin/busybox sh /etc/jiffymon/probe >/var/lib/jiffymon/readable'
	UNIT
	cat /var/lib/jiffymon/readable
	rm /etc/jiffymon/probe /var/lib/jiffymon/readable
}

check_yarn() {
	local id secret pid_file pid
	id -u yarn &>/dev/null || useradd --system yarn
	rm -rf $yarn_local
	mkdir -p $yarn_local /etc/hadoop/conf
	cat >/etc/hadoop/conf/yarn-site.xml <<-XML
		<configuration>
		  <property><name>yarn.nodemanager.local-dirs</name><value>$yarn_local</value></property>
		  <property><name>yarn.nodemanager.webapp.address</name><value>127.0.0.1:8042</value></property>
		</configuration>
	XML
	id=$(launch_yarn_container 1)

	configure </dev/null
	refute container "$id" true
	configure yarn <<<"BindReadOnlyPaths=-$yarn_local/nmPrivate"
	expect "capabilities" "$(capabilities)" 4
	eventually container "$id" '.runtime == "yarn" and .metrics.memory_rss_bytes > 0'
	eventually setpriv --reuid yarn --regid yarn --clear-groups grep -q "$id" /run/jiffymon/yarn-handover

	# A NodeManager that starts without recovery does this.
	mv $yarn_local/nmPrivate{,_DEL_1}
	id=$(launch_yarn_container 2)
	eventually container "$id" '.runtime == "yarn"'

	local secrets=(
		{/etc,/etc/hadoop/conf,/etc/jiffymon-hub,/root,/home,/run,/tmp,/var/lib,/usr/local,/dev/shm}/canary
		"$yarn_local"/{usercache,nmPrivate_DEL_1}/canary
	)
	for secret in "${secrets[@]}"; do install -Dm600 /etc/hostname "$secret"; done
	pid_file=$(find $yarn_local/nmPrivate -name '*.pid')
	pid=$(<"$pid_file")
	secrets+=("/proc/$pid/environ" "/proc/$pid/root/etc/canary" "$yarn_local/nmPrivate/../usercache/canary")
	cat "${secrets[@]}" >/dev/null # all are there to be read
	expect "readable files" "$(printf '%s\n' "$pid_file" "${secrets[@]}" | readable yarn)" "$pid_file"
	note "none of ${#secrets[@]} planted secrets is readable; the agent's root holds only:"
	note "$(cd "/proc/$(property jiffymon MainPID)/root" &&
		find . \( -path ./proc -o -path ./sys -o -path ./dev -o -name nmPrivate -o -path ./var/lib/jiffymon \) -prune -print -o ! -type d -print | cut -c2- | sort | xargs)"

	systemctl stop yarn-1 yarn-2
	find / /run /dev/shm -xdev -maxdepth 4 -name canary -delete
	rm -r /etc/hadoop
}
