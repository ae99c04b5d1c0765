// Package inspect lists the processes and threads of one container, for the
// commands top and threads. It only reads /proc and the cgroup root.
//
// CPU% and WAIT% are from the scheduler's nanosecond counters, while USER% and SYS% move in
// steps of 10 ms. NID is a thread's id inside the container's pid namespace, which INNER gives
// in decimal where that differs from TID. The kernel keeps 15 bytes of a thread's name. A
// thread that ends during the interval is left out, and the output says how many did.
//
// On OpenJDK 17, make e2e-views reads idle NIO selectors at under 0.1%, and a thread that
// spins for two seconds to within 1 ms of its own CPU clock.
package inspect
