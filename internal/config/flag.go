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

// A description is the part of a setting's [pflag.Value] that help, errors and
// shell completion use.
type description struct {
	name, accepts string
	choices       []string
}

type described interface{ describe() description }

func (d description) Type() string          { return d.name }
func (d description) describe() description { return d }

// IsSetting reports whether a flag was declared with [Var] or [ListVar], and so
// is also a variable and a key of the file.
func IsSetting(flag *pflag.Flag) bool {
	_, ok := flag.Value.(described)
	return ok
}

// Accepts says in words which values a setting takes.
func Accepts(flag *pflag.Flag) string { return flag.Value.(described).describe().accepts }

// Var declares a setting with one value, stored in *p. The default is not
// checked against the type: a zero default means "not set", and is left out of --help.
func Var[T comparable](flags *pflag.FlagSet, p *T, name string, def T, typ Type[T], usage string) {
	*p = def
	flag := flags.VarPF(&scalar[T]{description: description{typ.Name, typ.Accepts, typ.Choices}, p: p, typ: typ}, name, "", usage)
	if typ.Name == "bool" {
		flag.NoOptDefVal = "true"
	}
}

type scalar[T comparable] struct {
	description
	p     *T
	typ   Type[T]
	given bool
}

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
	flags.Var(&list[T]{description: description{typ.Name, "a list; each " + typ.Accepts, typ.Choices}, p: p, typ: typ}, name, usage)
}

// listValue is a [list] of any type.
type listValue interface {
	clear()
	add(item string) error
}

type list[T any] struct {
	description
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
	var items []string
	for part := range strings.SplitSeq(text, ",") {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		if _, err := l.typ.parse(part); err != nil {
			// Redact needs the whole text: it cannot recognise half of a password.
			if wholeErr := l.add(text); wholeErr == nil || l.typ.Redact != nil {
				return wholeErr
			}
			return err
		}
		items = append(items, part)
	}
	for _, item := range items {
		if err := l.add(item); err != nil {
			return err
		}
	}
	return nil
}

func (l *list[T]) String() string { return strings.Join(l.GetSlice(), ",") }

// GetSlice implements [cobra.SliceValue], so that completion offers the flag again.
func (l *list[T]) GetSlice() []string {
	texts := make([]string, len(*l.p))
	for i, item := range *l.p {
		texts[i] = l.typ.format(item)
	}
	return texts
}

// Ignore declares hidden flags that take any value and have no effect.
func Ignore(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.String(name, "", "has no effect")
		flags.Lookup(name).Hidden = true
	}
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
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(flag.Value.(described).describe().choices, directive))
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
