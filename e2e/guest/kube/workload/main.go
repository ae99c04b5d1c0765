// Command workload is what the test's pods run. With no flags it does nothing
// until it is stopped, as a pause container does.
package main

import (
	"flag"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

func main() {
	delay := flag.Duration("delay", 0, "time to wait before anything else")
	memory := flag.Int("memory", 0, "`MiB` to fill and hold")
	spike := flag.Int("spike", 0, "further `MiB` to fill and free at once")
	burn := flag.Duration("burn", 0, "CPU time to use at once")
	share := flag.Float64("share", 0, "cores to use from then on")
	life := flag.Duration("life", time.Hour, "time after which to exit, once memory and burn are done")
	flag.Parse()
	time.Sleep(*delay)

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	held := make([]byte, *memory<<20)
	defer runtime.KeepAlive(held)
	for i := 0; i < len(held); i += os.Getpagesize() {
		held[i] = 1
	}
	touchAndFree(*spike << 20)
	spin(*burn)

	const period = time.Second / 2
	var work <-chan time.Time
	if *share > 0 {
		work = time.Tick(period)
	}
	for end := time.After(*life); ; {
		select {
		case <-work:
			spin(time.Duration(*share * float64(period)))
		case <-stop:
			return
		case <-end:
			return
		}
	}
}

func touchAndFree(bytes int) {
	if bytes == 0 {
		return
	}
	pages, err := syscall.Mmap(-1, 0, bytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE)
	if err != nil || syscall.Munmap(pages) != nil {
		panic(err)
	}
}

// spin uses d of CPU time, however long that takes.
func spin(d time.Duration) {
	for start := cpuTime(); cpuTime()-start < d; {
		for range 10_000 {
			continue
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
