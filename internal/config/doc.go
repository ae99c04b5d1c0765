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
package config
