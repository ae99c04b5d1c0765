// Package ledger keeps the records of finished containers and the monitor's
// checkpoint in a state directory, and touches nothing else. It queues records
// so that the monitor never waits for the disk, and writes them to a [store.Log].
// Without a state directory, a [Ring] keeps the newest records in memory.
//
// A record is served only once it is durable, and a seq that was served is
// never given to another record.
//
// # Format, version 1
//
// The directory has mode 0750 and its files 0640. The agent holds an flock on the directory;
// readers need none.
//
//   - finished-NNNNNNNNNNNNNNNN.jsonl: a segment: records whose seq is that number or higher.
//     Only the newest grows.
//   - checkpoint: the running containers. It is replaced by renaming.
//   - trees.0, trees.1: the counters of process trees, overwritten in turn at each tick in
//     which they move. They are not synced, and a damaged one is ignored.
//   - otlp-sums: what has been sent over OTLP, so that deltas go on after a restart.
//   - history/: the history, which has a format of its own.
//   - usage/, peaks: the summaries of package usage, and the past of package predict.
//   - scratch.tmp: a file that is about to be renamed.
//
// A segment is a header and then a line of JSON for each record:
//
//	{"format":"jiffymon-ledger","version":1,"created":"2026-12-25T12:49:34.428473515Z"}
//	{"crc":"a5ba853e","seq":4,"instance":"…","node":"worker-7","id":"c4",…,"metrics":{…},"unavailable":{…}}
//
// A line is a record as the API serves it, with crc in front and seq next. crc is the CRC-32
// (IEEE) of the bytes from "seq" to the closing brace. instance tells this run of the
// container from every other. New members may appear within a version, so ignore those that
// you do not know.
//
// A segment is closed at 1/64 of the size limit (16 MiB at most) or 1/16 of the age limit.
// Only whole segments are removed, so a record can outlast the age limit by that much. You may
// copy or delete segments at any time.
//
// The checkpoint's first line is a header with "format":"jiffymon-checkpoint", its version,
// the crc of the rest of the file, the next free seq, and the seq since which its containers
// may have a record already. The rest is private to the agent and has a version of its own.
//
// A seq goes on after a restart, though there may be gaps. A [Ring] keeps 2,000 records within
// 32 MiB, and its seq starts again at 1.
//
// # When something goes wrong
//
//   - The disk is full or read-only: sampling goes on. Up to 10,000 records or 32 MiB wait in
//     memory, and the write is tried every second. Later ones are dropped and counted.
//   - The directory is removed, renamed or replaced: within a second the agent makes it if
//     need be, locks it and goes on there, with the next seq. While it cannot, records wait.
//     If it is a mount, as in a pod, and its source was removed, restart the agent.
//   - Records still wait at exit: the agent says how many, and exits 1. A disk that hangs
//     delays the exit by 20 s at most.
//   - A torn or damaged line: it is skipped with one warning, and the rest is read.
//   - A damaged checkpoint: the agent warns and starts without it.
//   - A checkpoint over 256 MiB, or over an eighth of the agent's memory limit: it is neither
//     written nor read, and the agent says so.
//   - A file in a newer format: the agent exits 1 and changes nothing.
//   - A second agent on the directory: it exits 1.
//   - A record over 256 KiB: it is dropped with a warning, and counted.
//
// Its series on /metrics are:
//
//   - jiffymon_ledger_records_total: records stored.
//   - jiffymon_ledger_dropped_records_total: records lost.
//   - jiffymon_ledger_write_failures_total: attempts to write that failed.
//   - jiffymon_ledger_pending_records: records that wait for the disk.
//   - jiffymon_ledger_size_bytes: size of the stored records.
//
// An agent that starts from the largest checkpoint of the chart, 32 MiB, peaks at 137 MiB of
// RSS.
package ledger
