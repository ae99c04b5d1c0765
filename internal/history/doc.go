// Package history records every snapshot of an agent, and reads them back. Snapshots
// are kept as they came for a while, and for longer as the means and maxima of each minute.
// It touches nothing outside the history's part of a state directory.
//
// The recorder and the live detector each take snapshots from a mailbox on a goroutine of
// their own. The recorder hands encoded parts to a second goroutine, which alone waits for the
// disk. A directory, a pack and a remote agent all give the same stored parts, so one decoder
// serves every command, and an agent that is asked with --from only copies lines.
//
// # What is kept
//
// Samples and minutes each get half of --history-max-size, which is a hard cap. Time in which
// no agent ran does not count towards the age. A pack starts up to three minutes before
// --since, where the chunk does.
//
// Where the samples have gone, commands read the minutes. Such a snapshot has interval_seconds
// 60, the time of the minute's last sample, and every container that ran in it. A mean covers
// the samples in which the figure was known.
//
// A stored snapshot has two lists that a live one lacks:
//
//   - busiest_processes has the five processes that use the most CPU and the three that use
//     the most memory, by name and never with their arguments. Where cgroups do not count I/O,
//     it also has the eight that do the most. The agent looks into three busy containers at
//     each tick, at up to 64 processes of each. It must be able to see them, which in the
//     chart's pod it cannot.
//   - ended has the exit code and peak of containers that have just ended: 25 at a tick, or
//     100 if they failed. The ledger has them all.
//
// The most by which a stored figure differs from the served one depends on its unit:
//
//   - Whole bytes or counts: nothing.
//   - Percent: 0.002.
//   - Cores or vcores: 0.00002.
//   - Seconds, or any other unit: 0.0005.
//
// # When something goes wrong
//
//   - The agent is killed, or the node crashes: the last five seconds are lost, and what the
//     disk had not yet taken.
//   - The disk is slow or hangs: sampling goes on. Up to 16 MiB wait in memory, and then there
//     is a gap.
//   - Less than 5% of the disk is free, and less than 1 GiB: the history stops growing: new
//     takes the place of old.
//   - The disk is full, and records wait: the history gives up its oldest files, 64 MiB at
//     most, and pauses for a minute.
//   - A line is damaged: the rest of its chunk is lost: at most 180 snapshots, or an hour of
//     minutes.
//   - The clock steps, or the node reboots: snapshots stay in the order in which they were
//     recorded. A time that happened twice has both.
//   - The files are removed: the agent starts new ones.
//   - A file has a newer format: the agent exits 1 and changes nothing.
//
// # Format, version 1
//
// history/samples and history/minutes in the state directory are each a log like the ledger's:
// segments of JSON lines with checksums. A pack is one such segment, whose last line has the
// tier end.
//
// Each line is a part of a chunk, and a chunk needs nothing outside itself.
//
//   - tier, chunk, index: the log, the time of the chunk's first frame, and the part's place
//     in the chunk.
//   - from, to: the times of its first and last frames, in Unix nanoseconds. Within a segment
//     they never fall.
//   - before: in a chunk's first part, the time of the frame before.
//   - data: three zstd frames in base64, each after its length: the shape, the tokens and the
//     text. With more, it goes on in the next line.
//
// A chunk's text starts with its schema in JSON: the reasons, the tables, and each column's
// key, scale and prediction. A reader skips keys and tables that it does not know, and a key
// that the chunk lacks is unsupported. So a new figure needs no migration.
//
// A frame is a snapshot, or a minute's means or maxima. For each table, its shape says which
// rows are new or have new names, and which columns differ from their prediction. The text has
// those names, and the tokens have the differences as varints. internal/history/table.go and
// column.go define the bytes.
package history
