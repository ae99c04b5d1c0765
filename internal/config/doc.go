// Package config turns flags, JIFFYMON_* variables and a YAML file into
// validated settings.
//
// The flags are the schema. A command declares each setting once, with [Var]
// or [ListVar] and a [Type]:
//
//	config.Var(flags, &o.interval, "interval", time.Second,
//		config.Duration(10*time.Millisecond, time.Hour), "time between samples")
//
// In [Load], viper reads the three sources and picks each setting's text. The
// Type parses that text, because viper's own conversions turn junk into zero.
// The package reads the environment and one file, and is viper's only importer.
//
// # Values
//
//   - Durations need a unit: 3s, not 3000.
//   - Lists are a repeated flag, a YAML list, or items separated by commas. A higher layer
//     replaces the whole list. A text with a comma is one item if its parts are not valid by
//     themselves, and the items of a YAML list are never split.
//   - Text stays as written: node-name: 007 is 007. In YAML, quote a value that starts with *,
//     !, & or [.
//   - An empty variable clears a list or an optional setting. For any other setting it is an
//     error.
//   - Relative paths start from the working directory, also in the file.
//   - URLs may not hold a user or password, and their query is never shown.
//
// The file may hold the keys of any command, so one file can serve them all. A command checks
// the values of its own keys. The file is UTF-8, or UTF-16 with a byte-order mark, as
// PowerShell writes it. Any line ends are accepted.
//
// An unknown or repeated key is an error. An unknown JIFFYMON_* variable is only a warning,
// and those that Kubernetes injects for a Service named jiffymon are ignored.
//
// # Limits
//
//   - File: 1 MiB, one YAML document.
//   - Nesting: a value, or one list or mapping of values.
//   - One value: 4,096 bytes.
//   - One list: 20,000 items and 4 MiB, with aliases expanded.
package config
