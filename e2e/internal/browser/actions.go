package browser

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"jiffymon/e2e/internal/rig"
)

// This file has what a person does with a page.

// A Size is that of a window, with the pixels that its screen has for each of the page's.
type Size struct{ Width, Height, Scale int }

// The usual sizes.
var (
	Desktop = Size{1440, 900, 1}
	Phone   = Size{390, 844, 1}
)

// Open goes to a URL.
func (b *Tab) Open(url string) { b.Call("Page.navigate", object{"url": url}, nil) }

// Reload returns when the old document has gone.
func (b *Tab) Reload() {
	b.t.Helper()
	b.Eval("window.old = true")
	b.Call("Page.reload", object{}, nil)
	b.Until("!window.old")
}

// Resize sets the window's size.
func (b *Tab) Resize(s Size) {
	b.Call("Emulation.setDeviceMetricsOverride", object{"width": s.Width, "height": s.Height, "deviceScaleFactor": s.Scale, "mobile": false}, nil)
}

// Prefer sets the colour scheme: light or dark.
func (b *Tab) Prefer(scheme string) {
	b.Call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
}

// Eval returns the value of an expression or of its promise, as text. It may use $ and $$ to find elements.
func (b *Tab) Eval(expression string) string {
	b.t.Helper()
	var reply struct {
		Result struct{ Value, Description string }
	}
	const helpers = "$ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)]"
	b.Call("Runtime.evaluate", object{"expression": "(async (" + helpers + ") => String(await (" + expression + ")))()", "awaitPromise": true}, &reply)
	return reply.Result.Value + reply.Result.Description // the second is that of an exception
}

// Text returns that of all the elements which match a selector, with a | between them.
func (b *Tab) Text(selector string) string {
	b.t.Helper()
	return strings.ReplaceAll(b.Eval("$$(`"+selector+"`).map(e => e.textContent).join('|')"), "\u00a0", " ")
}

// Await waits until the elements that match a selector have a text.
func (b *Tab) Await(selector, want string) {
	b.t.Helper()
	rig.WaitFor(b.t, selector+" to have "+want, func() error {
		if got := b.Text(selector); !strings.Contains(got, want) {
			return fmt.Errorf("it has %.500q, and the page %.1000q; complaints: %s", got, b.Text("body > div"), b.complaints)
		}
		return nil
	})
}

// Until waits until an expression is true.
func (b *Tab) Until(expression string) {
	b.t.Helper()
	rig.WaitFor(b.t, expression, func() error {
		if got := b.Eval(expression); got != "true" {
			return errors.New(got)
		}
		return nil
	})
}

// Follow clicks the first element that matches a selector and has a text, once there is one.
func (b *Tab) Follow(selector, text string) {
	b.t.Helper()
	b.Until(fmt.Sprintf("(e => (e?.click(), Boolean(e)))($$(`%s`).find(e => e.textContent.includes(%q)))", selector, text))
}

// Type replaces the text of a field.
func (b *Tab) Type(selector, text string) {
	b.t.Helper()
	b.Until("(e => (e?.focus(), e?.select(), Boolean(e)))($(`" + selector + "`))")
	b.Call("Input.insertText", object{"text": text}, nil)
}

// Press presses Tab or Enter.
func (b *Tab) Press(key string) {
	event := map[string]object{"Tab": {"windowsVirtualKeyCode": 9}, "Enter": {"windowsVirtualKeyCode": 13, "text": "\r"}}[key]
	for _, event["type"] = range []string{"keyDown", "keyUp"} {
		event["key"] = key
		b.Call("Input.dispatchKeyEvent", event, nil)
	}
}

// TabTo presses Tab until the focus is on an element that matches a selector and has a text.
func (b *Tab) TabTo(selector, text string) {
	b.t.Helper()
	b.Await(selector, text)
	for range 200 {
		if b.Press("Tab"); b.Eval(fmt.Sprintf("document.activeElement.matches(`%s`) && document.activeElement.textContent.includes(%q)", selector, text)) == "true" {
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %s with %q", selector, text)
}

// Drag moves the mouse across an element, between two shares of its width, with a button down.
func (b *Tab) Drag(selector string, from, to float64) {
	b.t.Helper()
	var left, width, y float64
	box := b.Eval("(e => (e.scrollIntoView({block: 'center'}), (r => [r.left, r.width, r.top + r.height / 2].join(' '))(e.getBoundingClientRect())))($(`" + selector + "`))")
	_, err := fmt.Sscan(box, &left, &width, &y)
	b.must(err)
	for i, kind := range []string{"mouseMoved", "mousePressed", "mouseMoved", "mouseMoved", "mouseReleased"} {
		share := []float64{from, from, (from + to) / 2, to, to}[i]
		b.Call("Input.dispatchMouseEvent", object{"type": kind, "x": left + share*width, "y": y, "button": "left", "clickCount": 1}, nil)
	}
}

// PicturesWanted reports whether -artifacts is set. Without it nobody would see them.
func PicturesWanted() bool { return flag.Lookup("test.artifacts").Value.String() == "true" }

// Screenshot keeps a picture of the page, down to three times the window's height.
func (b *Tab) Screenshot(name string) {
	if !PicturesWanted() {
		return
	}
	var width, height int
	_, err := fmt.Sscan(b.Eval("[innerWidth, Math.min(document.documentElement.scrollHeight, 3 * innerHeight)].join(' ')"), &width, &height)
	b.must(err)
	var shot struct{ Data []byte }
	b.Call("Page.captureScreenshot", object{"captureBeyondViewport": true, "clip": object{"x": 0, "y": 0, "width": width, "height": height, "scale": 1}}, &shot)
	b.must(os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), shot.Data, 0o644))
}
