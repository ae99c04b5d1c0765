package names

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"jiffymon/metric"
)

// This file reads the words of a command line.

var (
	maxHeap      = regexp.MustCompile(`^(?:-Xmx|-XX:MaxHeapSize=)(\d{1,15})([kKmMgGtT]?)$`)
	maxHeapShare = regexp.MustCompile(`^-XX:MaxRAMPercentage=(\d{1,3}(?:\.\d{1,3})?)$`)
	// A task's attempt is attempt_CLUSTER_JOB_TYPE_TASK_ATTEMPT.
	reduceAttempt = regexp.MustCompile(`^attempt_\w+_r_\d+_\d+$`)
)

// heapOf returns the value of the label jvm_heap. As for the JVM, the last option
// counts, and a size beats a share.
func heapOf(command []string) (heap string, isJVM bool) {
	if !slices.ContainsFunc(command, func(word string) bool { return path.Base(word) == "java" }) {
		return "", false
	}
	share := metric.UnseenHeap
	for _, word := range command {
		if m := maxHeap.FindStringSubmatch(word); m != nil {
			size, _ := strconv.ParseFloat(m[1], 64) // digits always parse
			unit := slices.Index([]string{"", "k", "m", "g", "t"}, strings.ToLower(m[2]))
			heap = strconv.FormatFloat(size*float64(int64(1)<<(10*unit)), 'f', 0, 64)
		} else if m := maxHeapShare.FindStringSubmatch(word); m != nil {
			share = m[1] + "%"
		}
	}
	return cmp.Or(heap, share), true
}

// roleOf returns the role of a YARN container, or "" if the command only launches it.
func roleOf(id string, command []string) (framework, role string) {
	for _, word := range command {
		switch word {
		case "org.apache.hadoop.mapreduce.v2.app.MRAppMaster":
			return "mapreduce", "master"
		case "org.apache.hadoop.mapred.YarnChild":
			if slices.ContainsFunc(command, reduceAttempt.MatchString) {
				return "mapreduce", "reduce"
			}
			return "mapreduce", "map"
		case "org.apache.spark.executor.CoarseGrainedExecutorBackend", "org.apache.spark.executor.YarnCoarseGrainedExecutorBackend":
			return "spark", "executor"
		case "org.apache.spark.deploy.yarn.ApplicationMaster":
			return "spark", "driver"
		case "org.apache.spark.deploy.yarn.ExecutorLauncher":
			return "spark", "master"
		case "org.apache.tez.dag.app.DAGAppMaster":
			return "tez", "master"
		case "org.apache.tez.runtime.task.TezChild":
			return "tez", "worker"
		}
	}
	launchers := []string{"launch_container.sh", "default_container_executor_session.sh", "container-executor"}
	switch {
	case len(command) == 0 || slices.ContainsFunc(command, func(word string) bool { return slices.Contains(launchers, path.Base(word)) }):
		return "", ""
	case strings.HasSuffix(id, "_000001"): // the first of an attempt
		return "", "master"
	}
	return "", "worker"
}
