package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"jiffymon/internal/config"
	"jiffymon/internal/history"
	"jiffymon/internal/view/top"
	"jiffymon/internal/why"
)

// Where the shipped unit keeps its state, and where its agent listens.
const (
	packagedStateDir = "/var/lib/jiffymon"
	packagedListen   = "127.0.0.1:14712"
)

// A historySource is the history that a command's flags choose.
type historySource struct {
	dir, from string
	access    remoteAccess

	// open sets these.
	history.Source
	name   string
	remote *top.Remote // nil unless it is a server
}

func (s *historySource) declare(flags *pflag.FlagSet, fromHelp string) {
	config.Var(flags, &s.dir, "state-dir", "", config.Path().OrEmpty(),
		"state directory of an agent, or a copy of one (default: "+packagedStateDir+", or if that cannot be read the agent on "+packagedListen+")")
	config.Var(flags, &s.from, "from", "", serverOrFileType().OrEmpty(), fromHelp)
	s.access.declare(flags)
	for _, name := range []string{"state-dir", "from"} {
		flag := flags.Lookup(name)
		flag.Value = &onlyOnce{flag.Value, flag}
	}
}

// onlyOnce refuses a second source, where report takes several. Otherwise the last would win unnoticed.
type onlyOnce struct {
	pflag.Value
	flag *pflag.Flag
}

func (o *onlyOnce) Set(text string) error {
	if o.flag.Changed {
		return errors.New("it is given twice: this command reads one node or hub")
	}
	return o.Value.Set(text)
}

func serverOrFileType() config.Type[string] {
	urlOrFile := serverType()
	parseURL := urlOrFile.Parse
	urlOrFile.Accepts += ", or a file that exists"
	urlOrFile.Parse = func(text string) (string, error) {
		if _, err := config.File().Parse(text); err == nil && !isURL(text) {
			if isHostPort(text) {
				return "./" + text, nil // or it would be taken for a server
			}
			return text, nil
		}
		if info, err := os.Stat(text); err == nil && info.IsDir() {
			return "", errors.New("it is a directory, which goes to --state-dir")
		}
		return parseURL(text)
	}
	return urlOrFile
}

func isURL(text string) bool { return strings.Contains(text, "://") }

func (s *historySource) isFile() bool { return s.from != "" && !isURL(s.from) && !isHostPort(s.from) }

func (s *historySource) open(app *app) (err error) {
	from := s.from
	if from == "" {
		s.name = cmp.Or(s.dir, packagedStateDir)
		s.Source = history.Dir{Path: s.name, Logger: app.Log}
		dir, err := os.OpenRoot(s.name)
		switch {
		case err == nil:
			return dir.Close()
		case s.dir != "" && errors.Is(err, fs.ErrPermission):
			return fmt.Errorf("%w: use sudo, or --from with the agent's URL", err)
		case s.dir != "":
			return app.Invalid("state-dir", "want a directory that exists; a file of history --pack goes to --from")
		}
		from = "http://" + packagedListen
	}
	if s.isFile() {
		s.name, s.Source = from, history.File{Path: from, Logger: app.Log}
		return nil
	}
	if s.remote, err = s.access.open(app, from); err == nil {
		s.name, s.Source = s.remote.URL.Host, history.Remote(s.remote.Stream)
	}
	return err
}

// explain adds to an error which source it is of, and what to do.
func (s *historySource) explain(err error) error {
	_, unanswered := errors.AsType[why.UnansweredError](err)
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, top.ErrNotFound):
		return fmt.Errorf("%s keeps no history: only an agent with --state-dir does", s.name)
	case s.from == "" && s.remote != nil && !unanswered:
		return fmt.Errorf("%s cannot be read, nor the agent on %s: %w; --state-dir or --from says where the history is", packagedStateDir, s.name, err)
	}
	return fmt.Errorf("%s: %w", s.name, err)
}

// A historyQuestion is the flags and the argument that history and why share.
type historyQuestion struct {
	historySource
	why.Question
}

func (q *historyQuestion) declare(flags *pflag.FlagSet, fromHelp string) {
	q.historySource.declare(flags, fromHelp)
	when := config.Time(time.Now()).OrEmpty()
	config.Var(flags, &q.Since, "since", time.Time{}, when, "start at this time (default: an hour before the end, or the start of a file)")
	config.Var(flags, &q.Until, "until", time.Time{}, when, "end at this time (default: now)")
}

// ask opens the source and calls answer. If --since was left out and the last hour has no
// answer, it calls answer again for the day before the end of the history.
func (q *historyQuestion) ask(ctx context.Context, app *app, args []string, answer func() error) error {
	if !q.Until.IsZero() && q.Until.Before(q.Since) {
		return app.Invalid("until", "want a time after that of --since, which is %s", q.Since.Local().Format(time.DateTime))
	}
	if len(args) > 0 {
		q.About = args[0]
	}
	defer app.startProgress("Reading the history").Stop()
	if err := q.open(app); err != nil {
		return err
	}
	if !q.isFile() || !q.Until.IsZero() { // where a file ends is not known beforehand
		q.Progress = app.progress.Reach
	}
	if !q.Since.IsZero() || q.isFile() {
		return q.explain(answer())
	}
	q.Since = cmp.Or(q.Until, time.Now()).Add(-why.DefaultSpan)
	err := answer()
	if _, unanswered := errors.AsType[why.UnansweredError](err); unanswered && q.Until.IsZero() {
		// The agent may have stopped, the directory may be a copy, or the container may have ended.
		if _, last, _ := history.Extent(ctx, q.Source); !last.IsZero() {
			if q.Since = last.Add(-why.DefaultSpan); q.About != "" {
				q.Since = last.Add(-history.DefaultSampleAge)
			}
			err = answer()
		}
	}
	return q.explain(err)
}
