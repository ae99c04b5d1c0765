package main

import (
	"cmp"
	"io"
	"os"

	"jiffymon/internal/progress"
	"jiffymon/internal/usage"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// startProgress shows a long read on stderr, if that is a terminal. It comes before anything
// takes a copy of a.Log. The command must stop a.progress before it prints.
func (a *app) startProgress(step string) *progress.Line {
	if isTerminal(a.stderr) && os.Getenv("TERM") != "dumb" {
		a.progress = progress.Start(a.stderr, cmp.Or(terminalWidth(a.stderr), table.DefaultWidth), step)
		a.Log = a.newLogger(a.progress)
	}
	return a.progress
}

// counted returns records that show in the progress as they are read.
func (a *app) counted(records usage.Records) usage.Records {
	return func(visit func(*metric.Record) error) error {
		return records(func(rec *metric.Record) error {
			a.progress.CountRecord()
			return visit(rec)
		})
	}
}

// watched returns a file's content, which shows in the progress as it is read.
func (a *app) watched(file *os.File) io.Reader {
	info, err := file.Stat()
	if err != nil {
		return file
	}
	return a.progress.Reader(file, info.Size())
}

// isRegularFile is false for a terminal and for a pipe, which may lead to a pager on that terminal.
func isRegularFile(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}
