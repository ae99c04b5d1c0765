package yarn

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"net"
	"net/url"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"jiffymon/metric"
	"jiffymon/monitor"
)

// Hadoop's properties.
const (
	keyCPULimit        = "yarn.nodemanager.resource.percentage-physical-cpu-limit"
	keyVCores          = "yarn.nodemanager.resource.cpu-vcores"
	keyMemory          = "yarn.nodemanager.resource.memory-mb"
	keyDetect          = "yarn.nodemanager.resource.detect-hardware-capabilities"
	keyCountLogical    = "yarn.nodemanager.resource.count-logical-processors-as-cores"
	keyMultiplier      = "yarn.nodemanager.resource.pcores-vcores-multiplier"
	keyVirtualRatio    = "yarn.nodemanager.vmem-pmem-ratio"
	keyNodeInterval    = "yarn.nodemanager.resource-monitor.interval-ms"
	keyMonitorInterval = "yarn.nodemanager.container-monitor.interval-ms"
	keyLocalDirs       = "yarn.nodemanager.local-dirs"
	keyHTTPPolicy      = "yarn.http.policy"
	keyHTTPAddress     = "yarn.nodemanager.webapp.address"
	keyHTTPSAddress    = "yarn.nodemanager.webapp.https.address"
	keyPlugins         = "yarn.nodemanager.resource-plugins"
	keyBindHost        = "yarn.nodemanager.bind-host"
	keyMinimumMemory   = "yarn.scheduler.minimum-allocation-mb"
)

// Origins of settings, besides a flag and FILE:LINE.
const (
	originDefault     = "Hadoop's default"
	originDetected    = "detected"
	originNodeManager = "NodeManager"
)

const mebibyte = 1 << 20

// A Setting is a value in force, under the name that Hadoop has for it.
type Setting struct {
	Name, Value string
	// Origin is a flag, FILE:LINE, "NodeManager", "detected" or "Hadoop's default".
	Origin string
}

// settings is the result of applying the options over Hadoop's files.
type settings struct {
	monitor.YARN
	cgroupDir    string // the containers' parent, as the NodeManager names it
	localDirs    []string
	url          string
	managers     []string // the ResourceManagers that the files name
	memoryStep   string   // in MiB; empty for Hadoop's default
	virtualRatio string   // empty unless it is enforced
	assignsGPUs  bool
	list         map[string]Setting
}

func (s *settings) note(name string, value any, origin string) {
	s.list[name] = Setting{name, metric.Clean(fmt.Sprint(value)), metric.Clean(origin)}
}

// HasConfiguration reports whether dir holds Hadoop's site files, or might.
func HasConfiguration(dir string) bool { return len(siteFiles(dir)) > 0 }

// siteFiles returns the site files in dir, including any that cannot be looked at.
func siteFiles(dir string) []string {
	return slices.DeleteFunc([]string{filepath.Join(dir, "core-site.xml"), filepath.Join(dir, "yarn-site.xml")}, func(file string) bool {
		_, err := os.Stat(file)
		return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	})
}

// readProperties returns Hadoop's defaults, overlaid with the site files in dir.
func readProperties(dir string, defines map[string]string) (*properties, error) {
	p := &properties{defined: map[string]definition{}, system: map[string]string{}}
	for name, value := range map[string]string{
		keyCPULimit: "100", keyVCores: "-1", keyMemory: "-1", keyMultiplier: "1.0",
		keyVirtualRatio: "2.1", keyNodeInterval: "3000", keyHierarchy: defaultHierarchy,
		keyLocalDirs: "${hadoop.tmp.dir}/nm-local-dir", "hadoop.tmp.dir": "/tmp/hadoop-${user.name}",
		keyHTTPPolicy: "HTTP_ONLY", keyHTTPSAddress: "0.0.0.0:8044",
		keyHTTPAddress: "${yarn.nodemanager.hostname}:8042", "yarn.nodemanager.hostname": "0.0.0.0",
	} {
		p.defined[name] = definition{value, originDefault}
	}
	if dir == "" {
		return p, nil
	}
	p.system["user.name"] = "?" // Java's value for a user with no name
	if self, err := user.Current(); err == nil {
		p.system["user.name"] = self.Username
	}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		p.system["env."+name] = value
	}
	maps.Copy(p.system, defines)
	l := &loader{dir: dir, props: p, final: map[string]bool{}}
	for _, file := range siteFiles(dir) {
		if err := l.load(file, nil); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func resolve(o *Options) (*settings, error) {
	p, err := readProperties(o.ConfDir, o.Defines)
	if err != nil {
		return nil, err
	}
	return p.settings(o)
}

// settings computes the settings. A property that an option overrides is not
// read, so an option is also the way around a property that we cannot parse.
func (p *properties) settings(o *Options) (*settings, error) {
	s := &settings{list: map[string]Setting{}}
	s.readCapacity(o, p)
	s.readMonitor(p)
	s.readHierarchy(o, p)
	s.readLocalDirs(o, p)
	s.readURL(o, p)
	if o.ConfDir != "" {
		s.readScheduler(p)
	}
	s.assignsGPUs = strings.Contains(p.defined[keyPlugins].value, gpuPlugin)
	return s, p.err
}

func (s *settings) readCapacity(o *Options, p *properties) {
	limit, origin := o.CPULimit, o.Origin("yarn-cpu-limit")
	if limit == 0 {
		if limit, origin = min(p.integer(keyCPULimit), 100), p.origin(keyCPULimit); limit <= 0 {
			p.refuse(keyCPULimit, "want a percentage above 0")
		}
	}
	s.CPULimitPercent = metric.Of(limit)
	s.note(keyCPULimit, limit, origin)

	vcores, origin := o.VCores, o.Origin("yarn-vcores")
	if vcores == 0 && o.ConfDir != "" {
		vcores, origin = configuredVCores(p, limit, o.ProcRoot)
	}
	if vcores != 0 {
		s.VCores = metric.Of(vcores)
		s.note(keyVCores, vcores, origin)
	}

	if o.ConfDir == "" {
		return
	}
	mib, origin := p.integer(keyMemory), p.origin(keyMemory)
	switch {
	case mib == -1 && p.isTrue(keyDetect):
		return // the size depends on the NodeManager's heap, so only the NodeManager knows it
	case mib == -1:
		mib, origin = 8192, originDefault
	case mib < 0:
		p.refuse(keyMemory, "want a number of MiB, or -1")
	}
	s.MemoryBytes = metric.Of(int64(mib) * mebibyte)
	s.note(keyMemory, mib, origin)
}

// configuredVCores follows NodeManagerHardwareUtils.getVCores.
func configuredVCores(p *properties, limit int, procRoot string) (vcores int, origin string) {
	switch vcores = p.integer(keyVCores); {
	case vcores > 0:
		return vcores, p.origin(keyVCores)
	case vcores != -1:
		p.refuse(keyVCores, "want a number above 0, or -1")
	case !p.isTrue(keyDetect):
		return 8, originDefault
	}
	multiplier := p.float(keyMultiplier)
	if multiplier <= 0 || multiplier > 1<<10 {
		p.refuse(keyMultiplier, "want a number above 0 and up to 1024")
	}
	cpuinfo, err := readAtMost(filepath.Join(procRoot, "cpuinfo"), 16<<20)
	if err != nil {
		p.refuse(keyDetect, "%v; set --yarn-vcores", err)
	}
	logical, cpus := countProcessors(string(cpuinfo))
	if p.isTrue(keyCountLogical) {
		cpus = logical
	}
	return max(1, int(math.Round(float64(float32(limit*cpus)/100*multiplier)))), originDetected
}

// countProcessors counts as Hadoop's SysInfoLinux does: a machine that shows
// no core ids, as most with ARM processors do, has one core.
func countProcessors(cpuinfo string) (logical, cores int) {
	var socket string
	seen := map[[2]string]bool{}
	for line := range strings.Lines(cpuinfo) {
		key, value, _ := strings.Cut(line, ":")
		switch value = trim(value); trim(key) {
		case "processor":
			logical++
		case "physical id":
			socket = value
		case "core id":
			seen[[2]string{socket, value}] = true
		}
	}
	return logical, max(1, len(seen))
}

func (s *settings) readMonitor(p *properties) {
	ratio := p.float(keyVirtualRatio)
	if ratio <= 0.99 {
		p.refuse(keyVirtualRatio, "want a ratio of 1 or more")
	}
	s.VirtualRatio = metric.Of(float64(ratio))
	s.note(keyVirtualRatio, ratio, p.origin(keyVirtualRatio))

	key := keyMonitorInterval
	if p.origin(key) == "" {
		key = keyNodeInterval
	}
	ms := p.integer(key)
	s.note(key, ms, p.origin(key))
	if ms <= 0 {
		ms = 3000 // Hadoop's monitor is off; report what it would decide at its default interval
	}
	s.MonitorInterval = time.Duration(ms) * time.Millisecond
}

func (s *settings) readLocalDirs(o *Options, p *properties) {
	origin := o.Origin("yarn-local-dir")
	s.localDirs = o.LocalDirs
	if len(s.localDirs) == 0 && o.ConfDir != "" {
		origin = p.origin(keyLocalDirs)
		for _, dir := range strings.FieldsFunc(p.text(keyLocalDirs), func(r rune) bool { return r == ',' || r == '\n' }) {
			switch dir = strings.TrimPrefix(trim(dir), "file:"); {
			case path.IsAbs(dir):
				s.localDirs = append(s.localDirs, path.Clean(dir))
			case dir != "":
				p.refuse(keyLocalDirs, "want absolute paths of local directories, or set --yarn-local-dir")
			}
		}
	}
	if len(s.localDirs) > 0 {
		s.note(keyLocalDirs, strings.Join(s.localDirs, ","), origin)
	}
}

func (s *settings) readURL(o *Options, p *properties) {
	if o.URL != "" {
		s.url = o.URL
		s.note(keyHTTPAddress, s.url, o.Origin("yarn-url"))
	}
	if o.URL != "" || o.NoREST || o.ConfDir == "" {
		return
	}
	scheme, key := "http", keyHTTPAddress
	if strings.EqualFold(p.text(keyHTTPPolicy), "HTTPS_ONLY") {
		scheme, key = "https", keyHTTPSAddress
	}
	host, port, _ := net.SplitHostPort(p.text(key)) // an error leaves no port
	if bind := p.text(keyBindHost); !isWildcard(bind) {
		host = bind
	}
	if isWildcard(host) {
		host = "127.0.0.1"
		// Certificates and principals are issued for the host name.
		if name, _ := os.Hostname(); name != "" && (scheme == "https" || o.Keytab != "") {
			host = name
		}
	}
	address := scheme + "://" + net.JoinHostPort(host, port)
	u, urlErr := url.Parse(address)
	switch number, err := strconv.ParseUint(port, 10, 16); {
	case err != nil || urlErr != nil || u.Hostname() != host:
		p.refuse(key, "want HOST:PORT, or set --yarn-url")
	case number != 0:
		s.url = address
	}
	s.note(key, cmp.Or(s.url, "any free port, so not asked"), p.origin(key))
}

// readScheduler reads what only names and advice need, so it refuses nothing.
func (s *settings) readScheduler(p *properties) {
	defer func(err error) { p.err = err }(p.err)
	if p.origin(keyMinimumMemory) != "" && p.integer(keyMinimumMemory) > 0 {
		s.memoryStep = strconv.Itoa(p.integer(keyMinimumMemory))
	}
	if ratio, _ := s.VirtualRatio.Float(); !strings.EqualFold(p.text("yarn.nodemanager.vmem-check-enabled"), "false") {
		s.virtualRatio = strconv.FormatFloat(ratio, 'f', -1, 32)
	}
	const prefix = "yarn.resourcemanager."
	scheme, key, port := "http", prefix+"webapp.address", "8088"
	if strings.EqualFold(p.text(keyHTTPPolicy), "HTTPS_ONLY") {
		scheme, key, port = "https", prefix+"webapp.https.address", "8090"
	}
	ids := []string{""}
	if p.isTrue(prefix + "ha.enabled") {
		ids = strings.Split(p.text(prefix+"ha.rm-ids"), ",")
	}
	for _, id := range ids {
		suffix := strings.TrimSuffix("."+trim(id), ".")
		address := scheme + "://" + cmp.Or(p.text(key+suffix), net.JoinHostPort(p.text(prefix+"hostname"+suffix), port))
		if u, err := url.Parse(address); err == nil && !isWildcard(u.Hostname()) && address == scheme+"://"+u.Host {
			s.managers = append(s.managers, address)
		}
	}
}

func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
