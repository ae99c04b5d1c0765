package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

// A yamlFile is the [viper.DecoderRegistry] and [viper.Decoder] of the file. It gives
// viper an [entry] for each key. The built-in decoder would lose line numbers, read
// 007 as 7, and lowercase the names in a mapping.
type yamlFile struct {
	path string
	keys []string // those allowed
}

// An entry is one key of the file, with its value still unparsed.
type entry struct {
	line  int
	value *yaml.Node
}

func (f *yamlFile) Decoder(string) (viper.Decoder, error) { return f, nil }

func (f *yamlFile) Decode(data []byte, entries map[string]any) error {
	if len(data) > maxFileBytes {
		return Errorf("%s: the file is larger than 1 MiB", f.path)
	}
	root, err := f.document(data)
	if root == nil {
		return err
	}
	if root.Kind != yaml.MappingNode {
		return Errorf(`%s: want lines of the form "key: value", with a space after the colon`, f.at(root.Line))
	}
	for pair := range slices.Chunk(root.Content, 2) {
		key, at := pair[0].Value, f.at(pair[0].Line)
		first, repeated := entries[key].(entry)
		switch near := nearest(key, f.keys); {
		case key == FileFlag:
			return Errorf("%s: key %q: one configuration file cannot name another", at, key)
		case repeated:
			return Errorf("%s: key %q is already set on line %d", at, key, first.line)
		case near == "":
			return Errorf("%s: unknown key %s: want the name of a flag, without its dashes", at, quote(key))
		case near != key:
			return Errorf("%s: unknown key %s: did you mean %q?", at, quote(key), near)
		}
		entries[key] = entry{pair[0].Line, followAlias(pair[1])}
	}
	return nil
}

func (f *yamlFile) at(line int) string { return fmt.Sprintf("%s:%d", f.path, line) }

// document returns the file's only YAML document, or nil if the file is empty.
func (f *yamlFile) document(data []byte) (root *yaml.Node, _ error) {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it replaces bad UTF-16, and never fails
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, f.syntaxError(text, err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, Errorf("%s: a second YAML document starts here: want one", f.at(doc.Line))
		default:
			root = doc.Content[0]
		}
	}
}

// syntaxError names the causes that an editor hides and the parser reports obscurely.
func (f *yamlFile) syntaxError(text []byte, err error) error {
	for _, cause := range []struct{ pattern, problem string }{
		{`[\x00\x{FFFD}]`, "this line is not UTF-8: save the file as UTF-8"}, // regexp reads a bad byte as U+FFFD
		{`(?m)^ *\t[ \t]*[^\s#]`, "a tab indents this line: YAML wants spaces"},
		{`\x{A0}`, "this line has a no-break space: YAML wants a plain one"},
	} {
		if found := regexp.MustCompile(cause.pattern).FindIndex(text); found != nil {
			return Errorf("%s: %s", f.at(1+bytes.Count(text[:found[0]], []byte("\n"))), cause.problem)
		}
	}
	at, problem := f.path, strings.TrimPrefix(err.Error(), "yaml: ")
	if rest, ok := strings.CutPrefix(problem, "line "); ok {
		at, problem, _ = strings.Cut(rest, ": ")
		at = f.path + ":" + at
	}
	if strings.Contains(problem, "anchor") || strings.Contains(problem, "alphabetic or numeric") {
		problem += ` (quote a value that starts with "*" or "&")`
	}
	return Errorf("%s: not valid YAML: %.200s", at, problem)
}

// setList fills a list from a YAML sequence, or from a mapping read as NAME=VALUE items.
func (f *yamlFile) setList(list listValue, key string, value *yaml.Node) error {
	nodesPerItem := 1
	if value.Kind == yaml.MappingNode {
		nodesPerItem = 2
	}
	list.clear()
	for nodes := range slices.Chunk(value.Content, nodesPerItem) {
		var parts []string
		for _, node := range nodes {
			if followAlias(node).Kind != yaml.ScalarNode {
				return Errorf("%s: key %q is nested too deeply: want a value or a list of values", f.at(node.Line), key)
			}
			parts = append(parts, followAlias(node).Value)
		}
		if err := list.add(strings.Join(parts, "=")); err != nil {
			return Errorf("%s: %s: %w", f.at(nodes[0].Line), key, err)
		}
	}
	return nil
}

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }
