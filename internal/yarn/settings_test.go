package yarn

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"jiffymon/internal/nodetest"
)

func TestMain(m *testing.M) { nodetest.Main(m) }

func property(name, value string) string {
	return "<property><name>" + name + "</name><value>" + value + "</value></property>\n"
}

// site returns a file whose content starts on line 2.
func site(content ...string) string {
	return `<configuration xmlns:xi="http://www.w3.org/2001/XInclude">` + "\n" + strings.Join(content, "") + "</configuration>\n"
}

func include(href string) string { return `<xi:include href="` + href + `"/>` + "\n" }

func cpuLimit(value string) string { return property(keyCPULimit, value) }

func yarnSite(content ...string) nodetest.Files {
	return nodetest.Files{"yarn-site.xml": site(content...)}
}

// complete adds the options that the agent always sets.
func complete(o Options) *Options {
	o.Origin, o.Logger = func(flag string) string { return "--" + flag }, cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.PollInterval = 30 * time.Second
	return &o
}

// resolved returns each setting as "VALUE (ORIGIN)", or the error, without the
// directory's name.
func resolved(t *testing.T, files nodetest.Files, o Options) (_ map[string]string, problem string) {
	t.Helper()
	o.ConfDir = nodetest.NewTree(t, files).Root
	short := strings.NewReplacer(o.ConfDir+string(filepath.Separator), "")
	s, err := resolve(complete(o))
	if err != nil {
		return nil, short.Replace(err.Error())
	}
	all := map[string]string{}
	for _, setting := range s.list {
		all[setting.Name] = fmt.Sprintf("%s (%s)", setting.Value, short.Replace(setting.Origin))
	}
	return all, ""
}

func TestFilesAreReadByHadoopsRules(t *testing.T) {
	t.Setenv("YARN_TEST_SET", "61")
	t.Setenv("YARN_TEST_EMPTY", "")
	final := func(word string) string {
		return site("<property><name>" + keyCPULimit + "</name><value>30</value><final>" + word + "</final></property>")
	}
	fallback := func(href string) string {
		return `<xi:include href="` + href + `"><xi:fallback>` + cpuLimit("20") + "</xi:fallback></xi:include>"
	}
	utf16 := func(order unicode.Endianness) nodetest.Files {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(`<?xml version="1.0" encoding="UTF-16"?>` + site(cpuLimit("50")))
		return nodetest.Files{"yarn-site.xml": text}
	}
	for name, c := range map[string]struct {
		files nodetest.Files
		want  string
	}{
		"nothing set":       {yarnSite(), "100 (Hadoop's default)"},
		"the last wins":     {yarnSite(cpuLimit("40"), cpuLimit("50")), "50 (yarn-site.xml:3)"},
		"above 100":         {yarnSite(cpuLimit("110")), "100 (yarn-site.xml:2)"},
		"yarn over core":    {nodetest.Files{"core-site.xml": final("false"), "yarn-site.xml": site(cpuLimit("50"))}, "50 (yarn-site.xml:2)"},
		"final":             {nodetest.Files{"core-site.xml": final("true"), "yarn-site.xml": site(cpuLimit("50"))}, "30 (core-site.xml:2)"},
		"final is exact":    {nodetest.Files{"core-site.xml": final(" true"), "yarn-site.xml": site(cpuLimit("50"))}, "50 (yarn-site.xml:2)"},
		"empty value":       {yarnSite(cpuLimit("40"), cpuLimit("")), "40 (yarn-site.xml:2)"},
		"attributes":        {yarnSite(`<property name="`+keyCPULimit+`" value="40" final="true"/>`, cpuLimit("50")), "40 (yarn-site.xml:2)"},
		"whitespace":        {yarnSite(property("\t"+keyCPULimit+" ", "\r\n 50\n")), "50 (yarn-site.xml:2)"},
		"hex":               {yarnSite(cpuLimit("0X32")), "50 (yarn-site.xml:2)"},
		"no octal":          {yarnSite(cpuLimit("050")), "50 (yarn-site.xml:2)"},
		"comments, CDATA":   {yarnSite(cpuLimit("5<!-- 9 --><![CDATA[0]]>"), "<!--"+cpuLimit("9")+"-->"), "50 (yarn-site.xml:2)"},
		"UTF-8 mark":        {nodetest.Files{"yarn-site.xml": "\uFEFF<?xml version='1.0'?><?xml-stylesheet href='c.xsl'?>" + site(cpuLimit("50"))}, "50 (yarn-site.xml:2)"},
		"UTF-16LE":          {utf16(unicode.LittleEndian), "50 (yarn-site.xml:2)"},
		"UTF-16BE":          {utf16(unicode.BigEndian), "50 (yarn-site.xml:2)"},
		"Latin-1":           {nodetest.Files{"yarn-site.xml": `<?xml version="1.0" encoding="ISO-8859-1"?>` + site(cpuLimit("50"), property("x", "caf\xe9"))}, "50 (yarn-site.xml:2)"},
		"plain entity":      {nodetest.Files{"yarn-site.xml": `<!DOCTYPE configuration [<!ENTITY l "50">]>` + site(cpuLimit("&l;"))}, "50 (yarn-site.xml:2)"},
		"later variable":    {yarnSite(cpuLimit("${a${b}}0"), property("b", "x"), property("ax", "5")), "50 (yarn-site.xml:2)"},
		"system property":   {yarnSite(cpuLimit("${defined}"), property("defined", "5")), "70 (yarn-site.xml:2)"},
		"environment":       {yarnSite(cpuLimit("${env.YARN_TEST_SET:-5}")), "61 (yarn-site.xml:2)"},
		"its environment":   {yarnSite(cpuLimit("${env.DEFINED-5}")), "71 (yarn-site.xml:2)"},
		"unset or empty":    {yarnSite(cpuLimit("${env.YARN_TEST_EMPTY:-5}${env.YARN_TEST_UNSET-0}${env.YARN_TEST_EMPTY-9}")), "50 (yarn-site.xml:2)"},
		"others' variables": {yarnSite(cpuLimit("50"), property("x", "${x}${unknown}")), "50 (yarn-site.xml:2)"},
		"nested includes":   {nodetest.Files{"yarn-site.xml": site(cpuLimit("9"), include("d/a.xml")), "d/a.xml": site(include("b.xml")), "d/b.xml": cpuLimit("50")}, "50 (d/b.xml:1)"},
		"after an include":  {nodetest.Files{"yarn-site.xml": site(include("a.xml"), include("a.xml"), cpuLimit("50")), "a.xml": cpuLimit("9")}, "50 (yarn-site.xml:4)"},
		"fallback taken":    {yarnSite(fallback("absent.xml")), "20 (yarn-site.xml:2)"},
		"fallback left":     {nodetest.Files{"yarn-site.xml": site(fallback("a.xml")), "a.xml": cpuLimit("50")}, "50 (a.xml:1)"},
	} {
		got, problem := resolved(t, c.files, Options{Defines: map[string]string{"defined": "70", "env.DEFINED": "71"}})
		if filepath.ToSlash(got[keyCPULimit]) != c.want {
			t.Errorf("%s: got %s%s, want %s", name, got[keyCPULimit], problem, c.want)
		}
	}
}

func TestAFileThatCannotBeUnderstoodIsNamedWithLineAndProperty(t *testing.T) {
	for _, c := range []struct{ content, want string }{
		{cpuLimit("50%"), keyCPULimit + `: invalid value "50%": want a whole number`},
		{cpuLimit("0"), keyCPULimit + `: invalid value "0": want a percentage above 0`},
		{cpuLimit("4294967346"), keyCPULimit + `: invalid value "4294967346"`},
		{`<property name="` + keyCPULimit + `" value=""/>`, keyCPULimit + `: invalid value ""`},
		{property(keyVCores, "0"), keyVCores + `: invalid value "0"`},
		{property(keyMemory, "8g"), keyMemory + `: invalid value "8g"`},
		{property(keyVirtualRatio, "2,1"), keyVirtualRatio + `: invalid value "2,1"`},
		{property(keyLocalDirs, "${env.YARN_TEST_UNSET}/a"), keyLocalDirs + `: invalid value "${env.YARN_TEST_UNSET}/a": the variable "env.YARN_TEST_UNSET" is not set here; give`},
		{property(keyLocalDirs, "/a,b"), keyLocalDirs + `: invalid value "/a,b": want absolute paths`},
		{property(keyHTTPAddress, "user:pw@host"), keyHTTPAddress + ": invalid value"},
		{cpuLimit("${a}") + property("a", "${"+keyCPULimit+"}"), keyCPULimit + `: invalid value "${a}": its variables loop`},
		{property("password", "x&hunter2;"), "password: an & that starts no known entity"},
		{property("password", "x<hunter2>"), "password: the <value> is not closed"},
		{property("x", "caf\xe9"), "x: the text is not UTF-8"},
		{"<property><name>x</name></configuration>", "x: element <property> closed by </configuration>"},
		{include("absent.xml"), `the included file "absent.xml" does not exist`},
		{include("https://user:hunter2@host.invalid/a.xml"), "an include from a URL (https:) is not fetched"},
		{include("yarn-site.xml"), "yarn-site.xml includes itself"},
	} {
		if _, got := resolved(t, yarnSite(c.content), Options{}); !strings.HasPrefix(got, "yarn-site.xml:2: "+c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %s", c.content, got, c.want)
		}
	}
}

func TestWhatIsNoConfigurationIsRefused(t *testing.T) {
	for want, files := range map[string]nodetest.Files{
		"no <configuration> element":  {"yarn-site.xml": ""},
		"unexpected EOF":              {"yarn-site.xml": "<configuration>" + cpuLimit("50")},
		"not UTF-8":                   {"yarn-site.xml": "<\x00a\x00/\x00>\x00"},
		`declared encoding, "UTF-16"`: {"yarn-site.xml": `<?xml version="1.0" encoding="UTF-16"?>` + site()},
		"save the file as UTF-8":      {"yarn-site.xml": `<?xml version="1.0" encoding="unknown"?>` + site()},
		"not a regular file":          {"yarn-site.xml/x": ""},
	} {
		if _, got := resolved(t, files, Options{}); !strings.Contains(got, want) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

// The cases are those of Hadoop's TestNodeManagerHardwareUtils.
func TestVCoresAreDetectedAsHadoopDoes(t *testing.T) {
	var cpuinfo strings.Builder
	for i := range 8 {
		fmt.Fprintf(&cpuinfo, "processor\t: %d\nphysical id\t: %d\ncore id\t\t: %d\n\n", i, i/4, i%2)
	}
	proc := nodetest.NewTree(t, nodetest.Files{"cpuinfo": cpuinfo.String()})
	detect, more := property(keyDetect, " TRUE "), property(keyMultiplier, "1.25f")
	for content, want := range map[string]string{
		more:          "8 (Hadoop's default)",
		detect + more: "5 (detected)",
		detect + more + property(keyCountLogical, "true"): "10 (detected)",
		detect + property(keyVCores, "10"):                "10 (yarn-site.xml:3)",
		detect + cpuLimit("50"):                           "2 (detected)",
		detect + cpuLimit("90"):                           "4 (detected)",
		detect + cpuLimit("1"):                            "1 (detected)",
	} {
		if got, problem := resolved(t, yarnSite(content), Options{ProcRoot: proc.Root}); got[keyVCores] != want {
			t.Errorf("%s: got %s%s, want %s", content, got[keyVCores], problem, want)
		}
	}
}

func TestPlacesAndAddresses(t *testing.T) {
	for _, c := range []struct{ content, key, want string }{
		{"", keyLocalDirs, "/tmp/hadoop-yarn/nm-local-dir"},
		{property(keyLocalDirs, " file:///a/ ,\n /b,"), keyLocalDirs, "/a,/b"},
		{property(keyHierarchy, "batch/yarn/"), keyHierarchy, "/batch/yarn"},
		{"", keyHTTPAddress, "http://127.0.0.1:8042"},
		{property("yarn.nodemanager.hostname", "w7") + property(keyBindHost, "0.0.0.0"), keyHTTPAddress, "http://w7:8042"},
		{property(keyBindHost, "::1"), keyHTTPAddress, "http://[::1]:8042"},
		{property(keyHTTPPolicy, "HTTPS_ONLY") + property(keyHTTPSAddress, "w7:9"), keyHTTPSAddress, "https://w7:9"},
		{property(keyHTTPAddress, "w7:0"), keyHTTPAddress, "any free port, so not asked"},
	} {
		got, problem := resolved(t, yarnSite(c.content), Options{Defines: map[string]string{"user.name": "yarn"}})
		if !strings.HasPrefix(got[c.key], c.want+" (") {
			t.Errorf("%s: got %s%s, want %s", c.content, got[c.key], problem, c.want)
		}
	}
}

func TestTheHierarchyIsFoundBelowOurCgroupRoot(t *testing.T) {
	v2 := property(keyV2Enabled, "true")
	mount := func(dir string) string { return property(keyMountPath, dir) }
	slice := v2 + mount("/sys/fs/cgroup/yarn.slice")
	for _, c := range []struct{ content, root, want string }{
		{"", "", "/hadoop-yarn"},
		{v2, "", "/hadoop-yarn"},
		{v2 + mount("/sys/fs/cgroup/"), "", "/hadoop-yarn"},
		{slice, "", "/yarn.slice/hadoop-yarn"},
		{slice, "/host/sys/fs/cgroup", "/yarn.slice/hadoop-yarn"},
		{slice, "/sys/fs/cgroup/yarn.slice/", "/hadoop-yarn"},
		{slice + property(keyHierarchy, "/a/b/"), "", "/yarn.slice/a/b"},
		{slice + property(keyHierarchy, "/"), "", "/yarn.slice"},
		{v2 + mount("/cgroup2/yarn.slice"), "/cgroup2", "/yarn.slice/hadoop-yarn"},
		{v2 + mount("/sys/fs/cgroup") + property(keyV2MountPath, "/sys/fs/cgroup/unified/yarn"), "", "/yarn/hadoop-yarn"},
		{v2 + property(keyV2MountPath, "/sys/fs/cgroup/ignored"), "", "/hadoop-yarn"},
		{mount("/sys/fs/cgroup/for-v1"), "", "/hadoop-yarn"},
	} {
		s, err := resolve(complete(Options{ConfDir: nodetest.NewTree(t, yarnSite(c.content)).Root, CgroupRoot: c.root}))
		if err != nil {
			t.Fatal(err)
		}
		if own := c.want + "/" + testID(1); s.Cgroup != c.want || !s.inHierarchy(own) || s.inHierarchy("/delegated.service"+own) {
			t.Errorf("%s below %q: got %s, from %s; want %s", c.content, c.root, s.Cgroup, s.cgroupDir, c.want)
		}
	}
}

func TestOptionsOverrideEvenWhatCannotBeUnderstood(t *testing.T) {
	want := map[string]string{
		keyCPULimit: "80 (--yarn-cpu-limit)", keyVCores: "6 (--yarn-vcores)", keyLocalDirs: "/a (--yarn-local-dir)",
		keyHierarchy: "/y (--yarn-cgroup)", keyHTTPAddress: "http://w7:1 (--yarn-url)",
	}
	var content []string
	for key := range want {
		content = append(content, property(key, "${unknown}"))
	}
	maps.Copy(want, map[string]string{
		keyMemory: "8192 (Hadoop's default)", keyVirtualRatio: "2.1 (Hadoop's default)", keyNodeInterval: "3000 (Hadoop's default)",
	})
	got, problem := resolved(t, yarnSite(content...), Options{CPULimit: 80, VCores: 6, LocalDirs: []string{"/a"}, Cgroup: "y", URL: "http://w7:1"})
	if !maps.Equal(got, want) {
		t.Errorf("got %v%s, want %v", got, problem, want)
	}
}

func FuzzSiteFile(f *testing.F) {
	f.Add(site(cpuLimit("${a}"), property("a", "0x10"), property(keyLocalDirs, "file:///a,${env.B:-/b}"), property(keyHTTPAddress, "[::]:1")))
	f.Add("\uFEFF<!DOCTYPE c [<!ENTITY l '5'>]><c><property name='" + keyVCores + "' value='&l;' final='true'/></c>")
	f.Add(`<?xml version="1.0" encoding="latin1"?>` + site(property(keyVirtualRatio, "<![CDATA[2.1f]]>"), "<include><fallback/></include>"))
	f.Fuzz(func(t *testing.T, text string) {
		p, _ := readProperties("", nil)
		// With its allowance of files used up, it opens none.
		l := &loader{dir: "absent", props: p, final: map[string]bool{}, files: maxXMLFiles}
		if err := l.parse("f.xml", []byte(text), nil); err != nil {
			if !strings.HasPrefix(err.Error(), "f.xml:") {
				t.Fatalf("the error names no file: %v", err)
			}
			return
		}
		s, err := p.settings(complete(Options{ConfDir: "absent", ProcRoot: "absent"}))
		if limit, _ := s.CPULimitPercent.Float(); err == nil && (limit < 1 || limit > 100 || !s.VCores.Available() || s.MonitorInterval <= 0) {
			t.Fatalf("accepted %+v", s)
		}
	})
}
