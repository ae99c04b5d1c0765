package advise

import (
	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// This file writes a size in the properties of the frameworks that run on YARN.

// yarnProperties are those of memory in MiB, of vcores and of the JVM's options.
var yarnProperties = map[[2]string][3]string{
	{"mapreduce", "master"}: {"yarn.app.mapreduce.am.resource.mb", "yarn.app.mapreduce.am.resource.cpu-vcores", "yarn.app.mapreduce.am.command-opts"},
	{"mapreduce", "map"}:    {"mapreduce.map.memory.mb", "mapreduce.map.cpu.vcores", "mapreduce.map.java.opts"},
	{"mapreduce", "reduce"}: {"mapreduce.reduce.memory.mb", "mapreduce.reduce.cpu.vcores", "mapreduce.reduce.java.opts"},
	{"tez", "master"}:       {"tez.am.resource.memory.mb", "tez.am.resource.cpu.vcores", "tez.am.launch.cmd-opts"},
	{"tez", "worker"}:       {"tez.task.resource.memory.mb", "tez.task.resource.cpu.vcores", "tez.task.launch.cmd-opts"},
}

var sparkPrefixes = map[string]string{"executor": "spark.executor", "driver": "spark.driver", "master": "spark.yarn.am"}

func (r *request) yarn(peakVirtual metric.Value) {
	const defaultStep = 1024 // yarn.scheduler.minimum-allocation-mb
	framework, role, m := r.setup.Get(metric.LabelFramework), r.setup.Get(metric.LabelRole), r.memory
	properties, prefix := yarnProperties[[2]string{framework, role}], sparkPrefixes[role]
	isSpark := framework == "spark" && prefix != ""
	peakVirtual = peakVirtual.Add(r.number(metric.LabelJVMHeap).Or(metric.Of(0)))
	// What has been enough for its address space will do again.
	ratio, enough := r.number(metric.LabelVirtualRatio), m.Reserved
	if usage.Exceeds(peakVirtual, m.Reserved.Mul(ratio)) {
		enough = peakVirtual
	}
	heap, hasHeap := r.heap()
	if hasHeap && (isSpark || properties[0] != "") {
		lower := r.lowerHeap(heap)
		heap, peakVirtual = lower, peakVirtual.Sub(heap).Max(metric.Of(usualNonHeapVirtual)).Or(metric.Of(usualNonHeapVirtual)).Add(lower)
	} else {
		r.keepHeap()
		hasHeap = false
	}
	// By default the NodeManager also ends a container for its address space.
	if forVirtual := peakVirtual.Mul(metric.Of(headroom)).Div(ratio).Min(enough); usage.Exceeds(forVirtual, m.Advised) {
		r.add("# With yarn.nodemanager.vmem-check-enabled off, %d MiB would do.", mebibytes(m.Advised))
		m.Advised = forVirtual
	}
	step, _ := r.number(metric.LabelMemoryStep).Or(metric.Of(defaultStep)).Float()
	m.Advised = roundUp(m.Advised, step*mib)
	vcores := r.wholeCPUs(metric.Of(1))
	switch {
	case isSpark && hasHeap:
		heap = heap.Max(metric.Of(leastSparkHeap))
		m.Advised = roundUp(m.Advised.Max(heap.Add(metric.Of(leastSparkOverhead))), step*mib)
		r.add("%s.memory=%dm", prefix, mebibytes(heap))
		r.add("%s.memoryOverhead=%dm", prefix, mebibytes(m.Advised)-mebibytes(heap))
		r.add("# Spark adds any off-heap and PySpark memory that you set, which this includes already.")
		if role == "executor" { // its cores are also how many tasks it runs at once, and so how much heap it needs
			r.cpu.Advised = r.cpu.Reserved.Or(vcores)
		} else {
			r.add("%s.cores=%v", prefix, vcores)
		}
	case properties[0] != "":
		r.add("%s=%d", properties[0], mebibytes(m.Advised))
		if r.add("%s=%v", properties[1], vcores); hasHeap {
			r.add("%s=-Xmx%dm", properties[2], mebibytes(heap))
		}
	default:
		r.add("# Ask YARN for %d MB and %v vcores.", mebibytes(m.Advised), vcores)
	}
}
