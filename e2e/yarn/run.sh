#!/usr/bin/env bash
# Tests the agent and the plug-in beside a real ResourceManager, NodeManager and
# KDC. HADOOP_VERSION picks the release. Arguments go to `go test`, as in:
# HADOOP_VERSION=3.4.2 e2e/yarn/run.sh -run Hadoop/Memory
#
# LinuxContainerExecutor is tested only as root. It runs a stand-in for Hadoop's
# container-executor, unless CONTAINER_EXECUTOR is the path of one that is set up
# for the group root.
#
# The figures of docs/performance.md are with a CPU limit of 50 and 8 vcores. The suite has
# run on Java 17, and Hadoop 3.3.6 also on Java 8.
. "$(dirname "$0")/../../.ci/lib.sh"
. "$repo/e2e/internal/arena/arena.sh"
cd "$repo/e2e"

version=${HADOOP_VERSION:-3.5.0}
need_web_tools # for the checker of accessibility
need_apt krb5-kdc krb5-admin-server perl-base chromium fonts-dejavu-core
command -v java >/dev/null || need_apt default-jdk-headless
command -v mvn >/dev/null || need_apt maven
"$repo/deploy/yarn/build.sh"
go list -deps -test ./yarn >/dev/null # downloads the modules

say "resolving Hadoop $version"
mkdir -p "$cache"
classpath=$cache/hadoop-$version.classpath
mvn --batch-mode --quiet --file yarn/hadoop/pom.xml \
	-Dhadoop.version="$version" -Dmdep.outputFile="$classpath" dependency:build-classpath

confined=(isolated)
[ "$(id -u)" != 0 ] || confined=(in_arena private env JIFFYMON_ISOLATED=1 GOPROXY=off)
JIFFYMON_TEST_HADOOP_CLASSPATH=$(<"$classpath") PATH=$PATH:/usr/sbin "${confined[@]}" go test -count=1 -timeout 20m -v ./yarn "$@"
