package yarn

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"jiffymon/metric"
)

const (
	maxXMLBytes     = 8 << 20 // of all files together, with their entities expanded
	maxXMLFiles     = 256
	maxIncludeDepth = 16
	maxNesting      = 32
)

// A loader reads Hadoop's XML files into properties, by the rules of
// org.apache.hadoop.conf.Configuration.
type loader struct {
	dir   string // the configuration directory, which is on Hadoop's class path
	props *properties
	final map[string]bool // the properties that no later definition changes
	files int
	bytes int
}

// load reads one file and the files it includes. outer are the files that include it.
func (l *loader) load(path string, outer []fs.FileInfo) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	case slices.ContainsFunc(outer, func(other fs.FileInfo) bool { return os.SameFile(other, info) }):
		return fmt.Errorf("%s includes itself", path)
	case len(outer) > maxIncludeDepth:
		return fmt.Errorf("includes are nested more than %d deep", maxIncludeDepth)
	case l.files >= maxXMLFiles:
		return fmt.Errorf("more than %d files are included", maxXMLFiles)
	}
	data, err := readAtMost(path, maxXMLBytes)
	if err != nil {
		return err
	}
	l.files++
	return l.parse(path, data, append(outer, info))
}

func readAtMost(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, limit>>20)
	}
	return data, err
}

func (l *loader) countBytes(n int) error {
	if l.bytes += n; l.bytes > maxXMLBytes {
		return fmt.Errorf("the configuration is larger than %d MiB", maxXMLBytes>>20)
	}
	return nil
}

// A document is one file while it is parsed.
type document struct {
	*loader
	path    string
	reading []fs.FileInfo // this file and those that include it
	data    []byte
	decoder *xml.Decoder
	charset string // as declared, unless that is UTF-8
	hasRoot bool   // an element has been seen
	name    string // of the property whose element is open
	inValue bool   // that property's <value> is open too
}

func (l *loader) parse(path string, raw []byte, reading []fs.FileInfo) error {
	data, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw) // it replaces bad UTF-16, and never fails
	d := &document{loader: l, path: path, reading: reading, data: data, decoder: xml.NewDecoder(bytes.NewReader(data))}
	d.decoder.CharsetReader = func(charset string, input io.Reader) (io.Reader, error) {
		if d.charset != "" { // a second decoder would expand the output of the first
			return nil, errors.New("a file can declare its encoding only once")
		}
		if d.charset = charset; !bytes.Equal(data, raw) { // a byte-order mark overrides the declaration
			return input, nil
		}
		encoding, err := htmlindex.Get(charset)
		if err != nil {
			return nil, errors.New("save the file as UTF-8")
		}
		return encoding.NewDecoder().Reader(input), nil
	}
	err := l.countBytes(len(data))
	if err == nil {
		_, err = d.content(0, true)
	}
	switch {
	case errors.Is(err, io.EOF) && d.hasRoot:
		return nil
	case errors.Is(err, io.EOF) && d.charset != "":
		err = fmt.Errorf("no <configuration> element in the declared encoding, %.40q", d.charset)
	case errors.Is(err, io.EOF):
		err = errors.New("no <configuration> element")
	}
	return d.locate(err)
}

// locate puts the file, line and property before an error.
func (d *document) locate(err error) error {
	// The decoder's messages quote the bad text, which may be part of a password.
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		switch msg := syntax.Msg; {
		case msg == "invalid UTF-8", bytes.IndexByte(d.data, 0) >= 0:
			err = errors.New("the text is not UTF-8; save the file as UTF-8")
		case strings.HasPrefix(msg, "invalid character entity"):
			err = errors.New("an & that starts no known entity; write &amp;")
		case d.inValue:
			err = errors.New("the <value> is not closed, or holds a <; write &lt;")
		default:
			err = errors.New(msg)
		}
	}
	if d.name != "" {
		return fmt.Errorf("%s: %.200s: %w", d.here(), metric.Clean(d.name), err)
	}
	return fmt.Errorf("%s: %w", d.here(), err)
}

func (d *document) here() string {
	line, _ := d.decoder.InputPos()
	return fmt.Sprintf("%s:%d", d.path, line)
}

// content reads up to the end of the open element, and returns its text. The
// properties and includes inside take effect only if apply is set. At the top
// level it ends with io.EOF.
func (d *document) content(depth int, apply bool) (string, error) {
	return d.children(depth, func(e xml.StartElement) error {
		switch {
		case apply && e.Name.Local == "property":
			return d.property(e, depth+1)
		case apply && e.Name.Local == "include":
			return d.include(e, depth+1)
		}
		_, err := d.content(depth+1, apply)
		return err
	})
}

// children is like content, but calls child to read each child element.
func (d *document) children(depth int, child func(xml.StartElement) error) (string, error) {
	if depth > maxNesting {
		return "", fmt.Errorf("elements are nested more than %d deep", maxNesting)
	}
	var text strings.Builder
	for {
		token, err := d.decoder.Token()
		switch t := token.(type) {
		case xml.StartElement:
			d.hasRoot = true
			err = child(t)
		case xml.EndElement:
			return text.String(), nil
		case xml.CharData:
			text.Write(t)
		case xml.Directive:
			err = d.declareEntities(t)
		}
		if err != nil {
			return "", err
		}
	}
}

// property reads a definition from attributes, or from child elements, which win.
func (d *document) property(e xml.StartElement, depth int) error {
	d.name, _ = attribute(e, "name")
	value, set := attribute(e, "value")
	final, _ := attribute(e, "final")
	origin := d.here()
	_, err := d.children(depth, func(field xml.StartElement) error {
		at := d.here()
		d.inValue = field.Name.Local == "value"
		text, err := d.content(depth+1, false)
		if err != nil {
			return err
		}
		d.inValue = false
		switch name := field.Name.Local; {
		case name == "name" && text != "":
			d.name = trim(text)
		case name == "value" && text != "":
			value, set, origin = text, true, at
		case name == "final":
			final = text
		}
		return nil
	})
	if err != nil {
		return err
	}
	if set && !d.final[d.name] {
		d.props.defined[d.name] = definition{value, origin}
	}
	if final == "true" {
		d.final[d.name] = true
	}
	d.name = ""
	return nil
}

func attribute(e xml.StartElement, name string) (value string, found bool) {
	for _, a := range e.Attr {
		if a.Name.Local == name {
			return a.Value, true
		}
	}
	return "", false
}

func (d *document) include(e xml.StartElement, depth int) error {
	href, hasHref := attribute(e, "href")
	path, err := d.resolve(href)
	missing := hasHref && path == ""
	if hasHref && !missing {
		err = d.load(path, d.reading)
	}
	if err != nil {
		return err
	}
	hasFallback := false
	_, err = d.children(depth, func(child xml.StartElement) error {
		fallback := child.Name.Local == "fallback"
		hasFallback = hasFallback || fallback
		_, err := d.content(depth+1, missing && fallback)
		return err
	})
	if err == nil && missing && !hasFallback {
		return fmt.Errorf("the included file %.200q does not exist, and there is no fallback", href)
	}
	return err
}

// resolve returns the file that an include names, or "" if there is none.
func (d *document) resolve(href string) (string, error) {
	candidates := []string{filepath.Join(d.dir, href), filepath.Join(filepath.Dir(d.path), href)}
	if filepath.IsAbs(href) {
		candidates = []string{href}
	} else if u, err := url.Parse(href); err == nil && u.Scheme == "file" {
		candidates = []string{u.Path + u.Opaque}
	} else if err == nil && u.Scheme != "" {
		return "", fmt.Errorf("an include from a URL (%s:) is not fetched; want a local file", u.Scheme)
	}
	for _, path := range candidates {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	return "", nil
}

var plainEntity = regexp.MustCompile(`<!ENTITY\s+([\w.-]+)\s+(?:"([^"<&%]*)"|'([^'<&%]*)')\s*>`)

// declareEntities accepts a DOCTYPE's entities if all are plain text. Other
// kinds could read files or expand exponentially.
func (d *document) declareEntities(directive []byte) error {
	declared := bytes.Count(directive, []byte("<!ENTITY"))
	if declared == 0 {
		return nil
	}
	plain := plainEntity.FindAllSubmatch(directive, -1)
	if len(plain) != declared || d.hasRoot || d.decoder.Entity != nil {
		return errors.New("only entities that stand for plain text are expanded, from one DOCTYPE; use xi:include or a ${variable}")
	}
	d.decoder.Entity = map[string]string{}
	longest := 0
	for _, m := range slices.Backward(plain) { // the first declaration of a name wins
		text := string(m[2]) + string(m[3])
		d.decoder.Entity[string(m[1])], longest = text, max(longest, len(text))
	}
	return d.countBytes(longest * bytes.Count(d.data, []byte("&")))
}
