# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh sets the variables
# The units as they are packaged.

check_services() {
	local unit
	for unit in dbus systemd-journald systemd-udevd jiffymon; do
		eventually container $unit.service '.runtime == "systemd" and .metrics.cpu_seconds > 0 and .metrics.memory_rss_bytes > 0'
	done

	workload busy "$(spin 300); exec sleep 900" --property CPUAccounting=yes --property MemoryMax=64M
	eventually sleeping busy
	eventually cpu_agrees busy.service busy 0.001
	container busy.service '.metrics.memory_limit_bytes == 64 * 1024 * 1024' >/dev/null
	systemctl stop busy
}

# check_records counts the records of short lives. Each spins for 0.3 s and then
# prints the scheduler's count of that, which a record must include.
check_records() {
	local life i id
	life="read -r before _ </proc/self/schedstat; $(spin 30); read -r ns _ </proc/self/schedstat; echo \$((ns - before)); exit 3"
	need_image docker
	configure </dev/null
	cd "$(mktemp -d)" || return

	for i in {1..50}; do
		workload "short-$i" "$life" --wait --property "StandardOutput=file:$PWD/ns" || expect "status" $? 3
		echo "short-$i.service $(<ns)"
		rm ns
	done >services
	for i in {1..10}; do
		docker run --rm --network none --cidfile id localhost/busybox /bin/busybox sh -c "$life" >ns || expect "status" $? 3
		id=$(<id)
		echo "$id $(<ns)"
		rm id
	done >containers

	eventually recorded "$id"
	finished >records
	tally services
	tally containers
}

# tally FILE compares the lines of FILE, each an id and nanoseconds, with the
# records. A life must have one record, which is complete and has its exit code.
tally() {
	local counts
	counts=$(jq -cRn --slurpfile records records '
		[inputs | split(" ") as [$id, $ns] | [$records[] | select(.id == $id)] | {
			records: length, complete: .[0].complete, code: .[0].metrics.exit_code,
			share: ((.[0].metrics.cpu_seconds // 0) * 1e9 / ($ns | tonumber))}]
		| def count(f): map(select(f)) | length;
		{lives: length, recorded_once: count(.records == 1), complete: count(.complete),
			with_exit_code: count(.code == 3), with_all_it_saw: count(.share >= 1),
			median_percent: (map(.share) | sort | .[length / 2 | floor] * 100 | round)}' "$1")
	note "$1: $counts"
	jq -e '[.recorded_once, .complete, .with_exit_code, .with_all_it_saw] - [.lives] == []' <<<"$counts" >/dev/null
}

check_ebpf() {
	local report
	configure </dev/null
	expect "capabilities of all threads" "$(grep -hE '^Cap(Inh|Prm|Eff|Amb)' /proc/"$(property jiffymon MainPID)"/task/*/status | cut -f2 | sort -u)" 0000000000000000
	eventually get /readyz
	expect "lost events" "$(get /api/v1/snapshot | jq .node.metrics.ebpf_lost_events)" 0
	workload compared "$(spin 100); exec sleep 900" --property CPUAccounting=yes --property CPUQuota=50% --property MemoryMax=64M
	eventually sleeping compared
	report=$(jiffymon check | sed -nE '/^([A-Z].*: )?eBPF$/,/^$/p')
	systemctl stop compared
	note "$(tr -s ' \n' ' ' <<<"$report")"
	expect "comparisons" "$(grep -c ' agree with their files' <<<"$report")" 2
	# This kernel lacks only the functions that give memory.stat.
	expect "what is off" "$(grep -oP '\w+(?= is off)' <<<"$report" | xargs)" memory_stat
	refute grep -F 'eBPF disagrees' <(journalctl --unit jiffymon)
}

check_watchdog() {
	local frozen began
	configure </dev/null
	frozen=$(property jiffymon MainPID)
	sleep 35 # longer than WatchdogSec
	expect "the process of a healthy agent" "$(property jiffymon MainPID)" "$frozen"

	began=$SECONDS
	kill -STOP "$frozen"
	eventually has_property jiffymon NRestarts 1
	eventually get /readyz
	note "ready again $((SECONDS - began)) s after it froze"
	refute test -d "/proc/$frozen"
	journalctl --unit jiffymon | grep -F "Failed with result 'watchdog'" >/dev/null
}

check_web_config() {
	local curl=(curl --silent --output /dev/null --write-out '%{http_code}' --cacert /etc/jiffymon/agent.crt https://localhost:14712/metrics)
	cd /etc/jiffymon || return
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout agent.key -out agent.crt 2>/dev/null
	# The hash is of the password "example".
	cat >web.yaml <<-'YAML'
		tls_server_config:
		  cert_file: agent.crt
		  key_file: agent.key
		basic_auth_users:
		  prometheus: $2a$04$0E5.weWut/646zwXWP4vt.AVq8dUsH4CPaiQOmPqtmNF.yWi2PMn2
	YAML
	chgrp jiffymon agent.key web.yaml
	chmod 640 agent.key web.yaml
	configure <<<'web-config-file: /etc/jiffymon/web.yaml'
	expect "without a password" "$("${curl[@]}")" 401
	expect "with it" "$("${curl[@]}" --user prometheus:example)" 200
	rm agent.{crt,key} web.yaml
	configure </dev/null
}

hub_lists_the_node() {
	curl --fail --silent --header "Authorization: Bearer $(</etc/jiffymon/token)" http://127.0.0.1:14713/api/v1/nodes |
		jq -e '.nodes | map([.name, .stale]) == [["guest", false]]'
}

check_hub() {
	local hub
	openssl rand -hex 32 | install -m640 -g jiffymon-hub /dev/stdin /etc/jiffymon-hub/token
	install -m640 -g jiffymon /etc/jiffymon-hub/token /etc/jiffymon/token
	sed -i 's/^#token-file/token-file/' /etc/jiffymon-hub/hub.yaml
	systemctl --quiet enable --now jiffymon-hub
	hub=$(property jiffymon-hub MainPID)
	configure <<-YAML
		heartbeat-url: http://127.0.0.1:14713
		token-file: /etc/jiffymon/token
	YAML
	eventually hub_lists_the_node
	sleep 35 # longer than WatchdogSec
	expect "the process of a healthy hub" "$(property jiffymon-hub MainPID)" "$hub"
	rm /etc/jiffymon{,-hub}/token
}

# systemd removes the cgroup of a killed service at once, counter and all.
check_oom_kill() {
	refute workload hog 'sleep 3; exec tail /dev/zero' --wait --property MemoryMax=32M
	eventually recorded hog.service
	expect "OOM kills" "$(finished | jq 'select(.id == "hog.service") | .metrics.oom_kills')" 1
}
