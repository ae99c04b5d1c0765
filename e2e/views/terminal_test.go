package views

import (
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rivo/uniseg"

	"jiffymon/e2e/internal/browser"
	"jiffymon/e2e/internal/rig"
)

// A terminal is a tmux server of the test's own, which runs jiffymon.
type terminal struct {
	t             *testing.T
	socket, log   string
	width, height int
	shots         []shot
}

type shot struct {
	name, screen  string
	width, height int
}

func newTerminal(t *testing.T, width, height int, env []string, args ...string) *terminal {
	dir := scratchDir(t)
	term := &terminal{t: t, socket: filepath.Join(dir, "socket"), log: filepath.Join(dir, "output"), width: width, height: height}
	jiffymon := rig.Command(t, args...)
	server := exec.Command("tmux", "-D", "-u", "-S", term.socket, "-f", rig.WriteFile(t, "tmux.conf", "set -g status off\nset -g escape-time 0\n"))
	server.Env = slices.Concat(jiffymon.Env, []string{"LC_ALL=C.UTF-8", "NO_COLOR="}, env)
	rig.Start(t, server)
	rig.WaitFor(t, "tmux", func() error { _, err := os.Stat(term.socket); return err })

	const script = `read -r _; "$@"; echo "exit status $?"; read -r _`
	term.tmux(append([]string{"new-session", "-d", "-x", strconv.Itoa(width), "-y", strconv.Itoa(height), "sh", "-c", script, "sh"}, jiffymon.Args...)...)
	term.tmux("pipe-pane", "cat >"+term.log)
	term.press("Enter")
	t.Cleanup(term.photograph)
	return term
}

func (term *terminal) tmux(args ...string) string {
	term.t.Helper()
	out, err := exec.Command("tmux", append([]string{"-N", "-u", "-S", term.socket}, args...)...).CombinedOutput()
	if err != nil {
		term.t.Fatalf("tmux %s: %v: %s", args[0], err, out)
	}
	return string(out)
}

func (term *terminal) press(keys ...string) { term.tmux(append([]string{"send-keys"}, keys...)...) }

func (term *terminal) resize(width, height int) {
	term.width, term.height = width, height
	term.tmux("resize-window", "-x", strconv.Itoa(width), "-y", strconv.Itoa(height))
}

// await waits until the screen matches every pattern, and returns it.
func (term *terminal) await(patterns ...string) (screen string) {
	term.t.Helper()
	rig.WaitFor(term.t, fmt.Sprintf("%q", patterns), func() error {
		screen = term.tmux("capture-pane", "-p")
		lacks := func(pattern string) bool { return !regexp.MustCompile("(?m)" + pattern).MatchString(screen) }
		return unless(!slices.ContainsFunc(patterns, lacks), "the screen is\n"+screen)
	})
	return screen
}

// written returns the bytes that the terminal has received, once the command has ended.
func (term *terminal) written() (out string) {
	rig.WaitFor(term.t, "the command to end", func() error {
		data, _ := os.ReadFile(term.log)
		out = string(data)
		return unless(strings.Contains(out, "exit status"), "it has not")
	})
	return out
}

func (term *terminal) keep(name string) {
	term.shots = append(term.shots, shot{name, term.tmux("capture-pane", "-p", "-e", "-N"), term.width, term.height})
}

// photograph turns the screens that were kept into pictures, if those are wanted.
func (term *terminal) photograph() {
	if len(term.shots) == 0 || !browser.PicturesWanted() {
		return
	}
	b := browser.New(term.t)
	for _, s := range term.shots {
		b.Resize(browser.Size{Width: 9*s.width + 24, Height: 18*s.height + 24, Scale: 2})
		b.Open("file://" + rig.WriteFile(term.t, "screen.html", screenHTML(s.screen)))
		b.Until(`document.readyState === "complete"`)
		b.Screenshot(s.name)
	}
}

// screenHTML draws a capture of tmux on a grid, with the attributes that top uses.
func screenHTML(screen string) string {
	const ink, paper = "#d8dee9", "#14181f"
	var b strings.Builder
	fmt.Fprintf(&b, `<meta charset=utf-8><style>i{display:inline-block;height:18px;font-style:normal;vertical-align:top}</style>`+
		`<pre style="position:fixed;inset:0;margin:0;padding:12px;background:%s;font:15px/18px 'DejaVu Sans Mono'">`, paper)
	colour, on := ink, map[string]bool{}
	for screen != "" {
		if rest, isCode := strings.CutPrefix(screen, "\x1b["); isCode {
			var codes string
			codes, screen, _ = strings.Cut(rest, "m")
			for code := range strings.SplitSeq(codes, ";") {
				if code == "0" {
					colour, on = ink, map[string]bool{}
				} else if c, ok := map[string]string{"31": "#f47067", "33": "#e3b341", "36": "#56c2d6", "39": ink}[code]; ok {
					colour = c
				}
				on[code] = true
			}
			continue
		}
		var character string
		var width int
		if character, screen, width, _ = uniseg.FirstGraphemeClusterInString(screen, -1); character == "\n" {
			b.WriteString("\n")
			continue
		}
		style := "color:" + colour
		if on["7"] {
			style = "color:" + paper + ";background:" + colour
		}
		for code, more := range map[string]string{"1": ";font-weight:bold", "2": ";opacity:.6"} {
			if on[code] {
				style += more
			}
		}
		fmt.Fprintf(&b, `<i style="width:%dpx;%s">%s</i>`, 9*width, style, html.EscapeString(character))
	}
	return b.String()
}
