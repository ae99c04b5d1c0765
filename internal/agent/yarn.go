package agent

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"jiffymon/internal/config"
	"jiffymon/internal/discover"
	"jiffymon/internal/yarn"
	"jiffymon/metric"
)

// YARNNone is the value of --yarn-conf, --yarn-url and --yarn-rm-url that switches them off.
const YARNNone = "none"

// atMostUserName matches a URL with no query but user.name. A hub needs that for
// simple authentication, and the agent accepts it so that both can share a setting.
var atMostUserName = regexp.MustCompile(`^[^?#]*(\?user\.name=[^&#]+)?$`)

// YARN holds the settings for a node that runs a NodeManager.
type YARN struct {
	Options          yarn.Options
	Defines          []string // NAME=VALUE
	ResourceManagers []string
}

func (s *Sampler) configureYARN() (err error) {
	y := &s.Settings.YARN
	o := y.Options
	o.ProcRoot, o.CgroupRoot = s.Settings.Monitor.ProcRoot, s.Settings.Monitor.CgroupRoot
	if err := s.env.completeYARNAccess(&o); err != nil {
		return err
	}
	o.Defines = map[string]string{}
	for _, define := range y.Defines {
		name, value, _ := strings.Cut(define, "=")
		o.Defines[name] = value
	}
	switch {
	case strings.ContainsAny(o.URL, "?#"):
		return s.env.Invalid("yarn-url", "want no query; --yarn-user sets user.name")
	case slices.ContainsFunc(y.ResourceManagers, func(url string) bool { return !atMostUserName.MatchString(url) }):
		return s.env.Invalid("yarn-rm-url", "want no query but user.name")
	case o.URL == YARNNone:
		o.URL, o.NoREST = "", true
	}
	switch {
	case o.ConfDir == YARNNone:
		o.ConfDir = ""
	case o.ConfDir == "":
		o.ConfDir = s.defaultHadoopConf()
	case !yarn.HasConfiguration(o.ConfDir):
		return s.env.Invalid("yarn-conf", "want a directory with yarn-site.xml or core-site.xml")
	}

	if s.YARN, err = yarn.Load(o); errors.Is(err, os.ErrPermission) && o.ConfDir != "" {
		return config.Errorf("%w (--yarn-conf none does without Hadoop's files)", err)
	} else if err != nil {
		return config.Errorf("%w", err)
	}
	s.YARN.Install(&s.Settings.Discovery, s.Settings.Discovers(metric.YARN))
	if !s.Settings.Discovers(metric.YARN) && slices.ContainsFunc(discover.Runtimes(), s.Settings.Discovers) {
		s.Settings.Discovery.Matchers = append(s.Settings.Discovery.Matchers, yarn.SkipCgroup)
	}
	managers := slices.DeleteFunc(slices.Clone(y.ResourceManagers), func(url string) bool { return url == "" })
	if len(managers) == 0 {
		managers = s.YARN.ResourceManagers()
	}
	if len(managers) == 0 || slices.Contains(managers, YARNNone) || !s.Settings.Discovers(metric.YARN) {
		return nil
	}
	switch apps, err := yarn.NewApps(managers, o); {
	case err == nil:
		s.addNames(apps, len(y.ResourceManagers) > 0)
	case len(y.ResourceManagers) > 0:
		return config.Errorf("%w", err)
	default:
		s.env.Log.Warn("not asking the ResourceManager, so YARN's containers have no workload", "error", err)
	}
	return nil
}

// completeYARNAccess checks the YARN settings that the hub has too, and fills in defaults.
func (e *Env) completeYARNAccess(o *yarn.Options) error {
	o.Origin, o.Logger = func(flag string) string { return e.Get(flag).Origin }, e.Log
	o.Krb5Conf = cmp.Or(o.Krb5Conf, os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	if o.Principal != "" && o.Keytab == "" {
		return e.Invalid("yarn-principal", "it needs --yarn-keytab")
	}
	return nil
}

// defaultHadoopConf returns the directory that Hadoop's own scripts would use,
// or "" if there is none.
func (s *Sampler) defaultHadoopConf() string {
	if dir := os.Getenv("HADOOP_CONF_DIR"); dir != "" {
		if yarn.HasConfiguration(dir) {
			return dir
		}
		s.env.Log.Warn("ignoring HADOOP_CONF_DIR, which has no yarn-site.xml or core-site.xml", "dir", dir)
	}
	if dir := "/etc/hadoop/conf"; yarn.HasConfiguration(dir) {
		return dir
	}
	return ""
}
