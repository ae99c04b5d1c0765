package main

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"jiffymon/internal/config"
	"jiffymon/internal/discover"
	"jiffymon/internal/yarn"
	"jiffymon/metric"
)

// yarnNone is the value of --yarn-conf and --yarn-url that switches them off.
const yarnNone = "none"

// atMostUserName matches a URL whose query is only what a hub needs for simple
// authentication, so that one setting can serve both.
var atMostUserName = regexp.MustCompile(`^[^?#]*(\?user\.name=[^&#]+)?$`)

// yarnPart is the part of sampling for a node that runs a NodeManager.
type yarnPart struct {
	options  yarn.Options
	defines  []string
	managers []string // ResourceManagers
	node     *yarn.Node
}

func (y *yarnPart) declare(flags *pflag.FlagSet) {
	o := &y.options
	percent := config.Int(1, 100)
	percent.Name = "percent"
	config.Var(flags, &o.ConfDir, "yarn-conf", "", orYARNNone(config.Dir()), "directory of Hadoop's core-site.xml and yarn-site.xml, or none (default: $HADOOP_CONF_DIR, then /etc/hadoop/conf)")
	config.ListVar(flags, &y.defines, "yarn-define", nil, yarnDefine(), "the NodeManager's value of a ${variable} in those files, such as user.name=yarn or env.DATA=/data (repeatable)")
	config.Var(flags, &o.CPULimit, "yarn-cpu-limit", 0, percent, "share of the node's CPU that YARN may use (default: Hadoop's setting, or 100)")
	config.Var(flags, &o.VCores, "yarn-vcores", 0, config.Int(1, 1<<20), "the node's vcores (default: the NodeManager's, or the logical CPUs)")
	config.ListVar(flags, &o.LocalDirs, "yarn-local-dir", nil, config.Path(), "a local directory of the NodeManager, for its pid files (repeatable; default: Hadoop's setting)")
	config.Var(flags, &o.Cgroup, "yarn-cgroup", "", config.Text().OrEmpty(), "parent cgroup of YARN's containers, below the cgroup root (default: Hadoop's setting)")

	config.Var(flags, &o.URL, "yarn-url", "", orYARNNone(config.URL()), "web address of the NodeManager, for allocations, or none (default: Hadoop's setting)")
	config.Var(flags, &o.PollInterval, "yarn-poll-interval", 30*time.Second, config.Duration(time.Second, time.Hour), "time between requests for the NodeManager's list of containers")
	declareYARNAccess(flags, &y.managers, o, "the NodeManager and ResourceManagers", "jiffymon")
}

// declareYARNAccess declares the flags that the hub has too. The default of
// --yarn-user is user.
func declareYARNAccess(flags *pflag.FlagSet, urls *[]string, o *yarn.Options, servers, user string) {
	config.ListVar(flags, urls, "yarn-rm-url", nil, config.URL(), "ResourceManager to ask for applications' queues, and on a hub their names, such as http://rm:8088; repeat it for a standby")
	config.Var(flags, &o.CAFile, "yarn-ca-file", "", config.File().OrEmpty(), "PEM certificates to trust for "+servers+" (default: the system's)")
	config.Var(flags, &o.User, "yarn-user", user, config.Text().OrEmpty(), "name to give "+servers+" under simple authentication")
	config.Var(flags, &o.Keytab, "yarn-keytab", "", config.File().OrEmpty(), "keytab for a NodeManager or ResourceManager that wants Kerberos")
	config.Var(flags, &o.Principal, "yarn-principal", "", config.Text().OrEmpty(), "principal in that keytab, where _HOST is the host name (default: its first)")
	config.Var(flags, &o.Krb5Conf, "yarn-krb5-conf", "", config.File().OrEmpty(), "Kerberos configuration (default: $KRB5_CONFIG, then /etc/krb5.conf)")
}

// completeYARNAccess checks the flags of declareYARNAccess, and fills in defaults.
func completeYARNAccess(app *app, o *yarn.Options) error {
	o.Origin, o.Logger = func(flag string) string { return app.settings.Get(flag).Origin }, app.log
	o.Krb5Conf = cmp.Or(o.Krb5Conf, os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	if o.Principal != "" && o.Keytab == "" {
		return app.settings.Invalid("yarn-principal", "it needs --yarn-keytab")
	}
	return nil
}

func orYARNNone(t config.Type[string]) config.Type[string] {
	parse := t.Parse
	t.Accepts += ", or " + yarnNone
	t.Parse = func(s string) (string, error) {
		if strings.EqualFold(strings.TrimSpace(s), yarnNone) {
			return yarnNone, nil
		}
		return parse(s)
	}
	return t.OrEmpty()
}

func yarnDefine() config.Type[string] {
	return config.Type[string]{
		Name: "name=value", Accepts: "NAME=VALUE",
		Parse: func(s string) (string, error) {
			if name, _, found := strings.Cut(s, "="); !found || name == "" || strings.ContainsAny(name, " ${}") {
				return "", config.ErrRefused
			}
			return s, nil
		},
	}
}

func (y *yarnPart) configure(s *sampling) (err error) {
	o := y.options
	o.ProcRoot, o.CgroupRoot = s.monitor.ProcRoot, s.monitor.CgroupRoot
	if err := completeYARNAccess(s.app, &o); err != nil {
		return err
	}
	o.Defines = map[string]string{}
	for _, define := range y.defines {
		name, value, _ := strings.Cut(define, "=")
		o.Defines[name] = value
	}
	switch {
	case strings.ContainsAny(o.URL, "?#"):
		return s.settings.Invalid("yarn-url", "want no query; --yarn-user sets user.name")
	case slices.ContainsFunc(y.managers, func(url string) bool { return !atMostUserName.MatchString(url) }):
		return s.settings.Invalid("yarn-rm-url", "want no query but user.name")
	case o.URL == yarnNone:
		o.URL, o.NoREST = "", true
	}
	switch {
	case o.ConfDir == yarnNone:
		o.ConfDir = ""
	case o.ConfDir == "":
		o.ConfDir = defaultHadoopConf(s)
	case !yarn.HasConfiguration(o.ConfDir):
		return s.settings.Invalid("yarn-conf", "want a directory with yarn-site.xml or core-site.xml")
	}

	if y.node, err = yarn.Load(o); errors.Is(err, os.ErrPermission) && o.ConfDir != "" {
		return config.Errorf("%w (--yarn-conf none does without Hadoop's files)", err)
	} else if err != nil {
		return config.Errorf("%w", err)
	}
	y.node.Install(&s.discovery, s.discovers(metric.YARN))
	if !s.discovers(metric.YARN) && slices.ContainsFunc(discover.Runtimes(), s.discovers) {
		s.discovery.Matchers = append(s.discovery.Matchers, yarn.SkipCgroup)
	}
	if len(y.managers) > 0 && s.discovers(metric.YARN) {
		queues, err := yarn.NewQueues(y.managers, o)
		if err != nil {
			return config.Errorf("%w", err)
		}
		s.addNames(queues)
	}
	return nil
}

// defaultHadoopConf returns the directory that Hadoop's own scripts would use,
// or "" if there is none.
func defaultHadoopConf(s *sampling) string {
	if dir := os.Getenv("HADOOP_CONF_DIR"); dir != "" {
		if yarn.HasConfiguration(dir) {
			return dir
		}
		s.log.Warn("ignoring HADOOP_CONF_DIR, which has no yarn-site.xml or core-site.xml", "dir", dir)
	}
	if dir := "/etc/hadoop/conf"; yarn.HasConfiguration(dir) {
		return dir
	}
	return ""
}

// yarn returns what is known of YARN on the node, once the sampler is open.
func (s *sampling) yarn() *yarn.Node {
	for _, part := range s.parts {
		if y, ok := part.(*yarnPart); ok {
			return y.node
		}
	}
	return nil
}
