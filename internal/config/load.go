package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

const (
	// FileFlag is the flag that names the YAML file. It is not a key of that file.
	FileFlag = "config"

	envPrefix = "JIFFYMON"
)

func variableOf(name string) string {
	return envPrefix + "_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// A Setting is the value in force for one flag.
type Setting struct {
	Name  string
	Value string // without secrets
	// Origin is "--interval", "JIFFYMON_INTERVAL" or "FILE:LINE: interval",
	// and empty for a default.
	Origin string
}

// Settings records what [Load] did.
type Settings struct {
	// UnknownVariables maps each JIFFYMON_* variable that no command knows to the one that was
	// probably meant, if any. They deserve only a warning, since other programs share the environment.
	UnknownVariables map[string]string

	flags   *pflag.FlagSet
	origins map[string]string
}

// Load fills each flag of cmd that was not given on the command line from its
// variable or, failing that, from the file that [FileFlag] names. The file may
// hold keys of any command in cmd's tree. Every error is an [Error].
func Load(cmd *cobra.Command) (*Settings, error) {
	file := &yamlFile{}
	visitSettings(cmd.Root(), func(_ *cobra.Command, flag *pflag.Flag) { file.keys = append(file.keys, flag.Name) })
	slices.Sort(file.keys)
	s := &Settings{UnknownVariables: unknownVariables(file.keys), flags: cmd.Flags(), origins: map[string]string{}}

	v := viper.NewWithOptions(viper.WithDecoderRegistry(file), viper.EnvKeyReplacer(strings.NewReplacer("-", "_")))
	v.SetConfigType("yaml")
	v.SetEnvPrefix(envPrefix)
	v.AllowEmptyEnv(true)
	v.AutomaticEnv()
	err := cmp.Or(v.BindPFlags(s.flags), s.fill(s.flags.Lookup(FileFlag), v, file))
	if file.path = v.GetString(FileFlag); err == nil && file.path != "" {
		err = s.readFile(v, file.path)
	}
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if err == nil && IsSetting(flag) {
			err = s.fill(flag, v, file)
		}
	})
	return s, err
}

func (s *Settings) readFile(v *viper.Viper, path string) error {
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		err = v.ReadConfig(io.LimitReader(f, maxFileBytes+1))
	}
	if mistake, ok := errors.AsType[*Error](err); ok {
		return mistake // without viper's prefix
	} else if err != nil {
		return s.Invalid(FileFlag, "%w", withoutPath(err))
	}
	return nil
}

// fill parses the text that viper picks for a flag, and records its origin.
func (s *Settings) fill(flag *pflag.Flag, v *viper.Viper, file *yamlFile) error {
	name := flag.Name
	list, isList := flag.Value.(listValue)
	e, inFile := v.Get(name).(entry)
	if !v.IsSet(name) || inFile && isList && isNull(e.value) { // a list with every item commented out
		return nil
	}
	origin, text := variableOf(name), v.GetString(name)
	if inFile {
		origin, text = file.at(e.line)+": "+name, e.value.Value
	}
	s.origins[name] = origin
	switch {
	case flag.Changed: // pflag has parsed it
		s.origins[name] = "--" + name
		return nil
	case !inFile:
	case isNull(e.value):
		text = ""
	case e.value.Kind != yaml.ScalarNode && isList:
		return file.setList(list, name, e.value)
	case e.value.Kind != yaml.ScalarNode:
		return Errorf("%s: found a list or mapping: want %s", origin, Accepts(flag))
	}
	if err := flag.Value.Set(text); err != nil {
		return Errorf("%s: %w", origin, err)
	}
	return nil
}

// notSetting matches the variables of the project's own scripts and tests, and those that
// Kubernetes injects into every pod for a Service whose name starts with "jiffymon".
var notSetting = regexp.MustCompile(`^JIFFYMON_(BIN=|CACHE=|ISOLATED=|TEST_)|` +
	`^\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP))`)

func unknownVariables(known []string) map[string]string {
	unknown := map[string]string{}
	for _, pair := range os.Environ() {
		variable, _, _ := strings.Cut(pair, "=")
		suffix, ours := strings.CutPrefix(variable, envPrefix+"_")
		if !ours || notSetting.MatchString(pair) {
			continue
		}
		if near := nearest(suffix, known); near == "" {
			unknown[variable] = ""
		} else if variableOf(near) != variable {
			unknown[variable] = variableOf(near)
		}
	}
	return unknown
}

// Get returns the named setting of the running command.
func (s *Settings) Get(name string) Setting {
	setting := Setting{Name: name, Origin: s.origins[name]}
	if flag := s.flags.Lookup(name); flag != nil {
		setting.Value = flag.Value.String()
	}
	return setting
}

// Given reports whether a flag, a variable or the file set the named setting.
func (s *Settings) Given(name string) bool { return s.origins[name] != "" }

// All returns the settings of the running command.
func (s *Settings) All() []Setting {
	var all []Setting
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if IsSetting(flag) {
			all = append(all, s.Get(flag.Name))
		}
	})
	return all
}

// Invalid returns the [Error] for a setting that parsed but cannot be used,
// such as one that contradicts another. It adds the origin and the value.
func (s *Settings) Invalid(name, format string, args ...any) error {
	setting := s.Get(name)
	return Errorf("%s: invalid value %s: %w", cmp.Or(setting.Origin, "--"+name), quote(setting.Value), fmt.Errorf(format, args...))
}
