// Package collect holds the collectors, which add figures of their own to each
// snapshot, and runs each at its own pace and under its own deadline.
//
// To add one, implement [ContainerCollector] or [NodeCollector] in a file of this
// package, and add a line to [All].
//
// A collector plans a read, and adds its figures from the result. This package runs those
// reads at the collector's own pace and on its own worker, and reports the collector's health.
// A tick waits for such a read no longer than for a kernel file. A slower result is used at a
// later tick, and the figures are stale once the collector's own deadline has passed.
//
// This collector counts the open files of each container's first process, every five seconds:
//
//	type openFiles struct{ procRoot string }
//
//	func newOpenFiles(host Host) Runner {
//		return PerContainer(Spec{Name: "open_files", Every: SlowPace}, openFiles{host.ProcRoot})
//	}
//
//	// Plan runs on the sampling loop. The function that it returns runs on a worker, and may block.
//	func (o openFiles) Plan(_ *Tick, c *Container, _ int) Read[int] {
//		pids := c.PIDs() // the read must not use this slice, only a copy
//		if len(pids) == 0 {
//			return nil
//		}
//		dir := filepath.Join(o.procRoot, strconv.Itoa(pids[0]), "fd")
//		return func() (int, error) {
//			files, err := os.ReadDir(dir)
//			return len(files), err
//		}
//	}
//
//	func (openFiles) Add(_ *Tick, c *Container, r Reading[int]) {
//		c.Metrics.OpenFiles = r.Figure(metric.Of(r.Value))
//	}
//
// Figure gives the reason instead of the number if the read failed or hangs. Return an error
// for a file that does not parse, so that the log and check name the collector.
// internal/kernel has parsers for the usual formats, and internal/collect/disks.go is an
// example of PerNode, which takes one reading for the whole node.
package collect
