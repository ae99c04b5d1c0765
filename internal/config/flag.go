package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	maxListItems = 20_000
	maxListBytes = 4 << 20 // YAML aliases can make a list larger than its file
)

// Keys of a setting's [pflag.Flag.Annotations].
const acceptsKey, choicesKey = "accepts", "choices"

// IsSetting reports whether a flag was declared with [Var] or [ListVar], and so
// is also a variable and a key of the file.
func IsSetting(flag *pflag.Flag) bool { return flag.Annotations[acceptsKey] != nil }

// Accepts says in words which values a setting takes.
func Accepts(flag *pflag.Flag) string { return flag.Annotations[acceptsKey][0] }

// Var declares a setting with one value, stored in *p. The default is not
// checked against the type: a zero default means "not set", and is left out of --help.
func Var[T comparable](flags *pflag.FlagSet, p *T, name string, def T, typ Type[T], usage string) {
	*p = def
	flag := flags.VarPF(&scalar[T]{p: p, typ: typ}, name, "", usage)
	flag.Annotations = map[string][]string{acceptsKey: {typ.Accepts}, choicesKey: typ.Choices}
	if typ.Name == "bool" {
		flag.NoOptDefVal = "true"
	}
}

type scalar[T comparable] struct {
	p     *T
	typ   Type[T]
	given bool
}

func (s *scalar[T]) Type() string { return s.typ.Name }

func (s *scalar[T]) String() string {
	var zero T
	if *s.p == zero && !s.given {
		return ""
	}
	return s.typ.format(*s.p)
}

func (s *scalar[T]) Set(text string) (err error) {
	s.given = true
	*s.p, err = s.typ.parse(text)
	return err
}

// ListVar declares a repeatable setting, stored in *p. Its first use replaces
// the default. A text with commas is several items if each part is a valid
// item, and otherwise one item. The empty text is no items.
func ListVar[T any](flags *pflag.FlagSet, p *[]T, name string, def []T, typ Type[T], usage string) {
	*p = slices.Clone(def)
	flag := flags.VarPF(&list[T]{p: p, typ: typ}, name, "", usage)
	flag.Annotations = map[string][]string{acceptsKey: {"a list; each " + typ.Accepts}, choicesKey: typ.Choices}
}

// listValue is a [list] of any type.
type listValue interface {
	clear()
	add(item string) error
}

type list[T any] struct {
	p     *[]T
	typ   Type[T]
	given bool
	bytes int // of the items' texts
}

func (l *list[T]) clear() { *l.p, l.given = nil, true }

func (l *list[T]) add(text string) error {
	item, err := l.typ.parse(text)
	if err != nil {
		return err
	}
	if l.bytes += len(text); len(*l.p) == maxListItems || l.bytes > maxListBytes {
		return fmt.Errorf("want at most %d items and %d MiB", maxListItems, maxListBytes>>20)
	}
	*l.p = append(*l.p, item)
	return nil
}

func (l *list[T]) Set(text string) error {
	if !l.given {
		l.clear()
	}
	items, bytes := *l.p, l.bytes
	for part := range strings.SplitSeq(text, ",") {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		if err := l.add(part); err != nil {
			*l.p, l.bytes = items, bytes
			// Redact needs the whole text: it cannot recognise half of a password.
			if wholeErr := l.add(text); wholeErr == nil || l.typ.Redact != nil {
				return wholeErr
			}
			return err
		}
	}
	return nil
}

func (l *list[T]) Type() string   { return l.typ.Name }
func (l *list[T]) String() string { return strings.Join(l.GetSlice(), ",") }

// GetSlice implements [cobra.SliceValue], so that completion offers the flag again.
func (l *list[T]) GetSlice() []string {
	texts := make([]string, len(*l.p))
	for i, item := range *l.p {
		texts[i] = l.typ.format(item)
	}
	return texts
}

// Prepare gives a finished command tree this package's wording for bad flags,
// and shell completion for their values.
func Prepare(root *cobra.Command) {
	root.SetFlagErrorFunc(flagError)
	visitSettings(root, func(cmd *cobra.Command, flag *pflag.Flag) {
		directive := cobra.ShellCompDirectiveNoFileComp
		switch flag.Value.Type() {
		case "dir":
			directive = cobra.ShellCompDirectiveFilterDirs
		case "file", "path":
			directive = cobra.ShellCompDirectiveDefault
		}
		// This fails only if the command has registered its own completion, which then stays.
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(flag.Annotations[choicesKey], directive))
	})
}

// visitSettings calls visit for each setting that cmd or a command below it declares.
func visitSettings(cmd *cobra.Command, visit func(*cobra.Command, *pflag.Flag)) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if IsSetting(flag) {
			visit(cmd, flag)
		}
	})
	for _, sub := range cmd.Commands() {
		visitSettings(sub, visit)
	}
}
