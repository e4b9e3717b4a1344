package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/v2"

	"github.com/ireerun/ireerun/internal/status"
)

const (
	// separator joins paths inside koanf, since a name may hold a dot.
	separator     = "\x00"
	defaultSource = "default"
	// longestShown keeps an error short whatever the file holds.
	longestShown = 400
)

// entry is one setting and its origin. Its fields are exported so that koanf copies them.
type entry struct {
	Path  []string
	Items []string
	// Dir is where a relative path starts, or empty for the working folder.
	Source, Dir  string
	Paths, Table bool
}

func (e entry) key() string { return strings.Join(e.Path, ".") }

// String returns the value as it would be typed in a variable.
func (e entry) String() string {
	if e.Paths {
		return strings.Join(e.Items, string(filepath.ListSeparator))
	}
	return strings.Join(e.Items, ",")
}

func (e entry) origin() string { return e.Source + ": " + printable(e.key()) }

func (e entry) fail(err error) error {
	return status.Errorf(status.InvalidArgument, "%s: %s", e.origin(), printable(err.Error()))
}

// layers merges sources, a later one over an earlier one, key by key.
type layers struct {
	keys   schema
	merged *koanf.Koanf
	// tables holds where each [devices.NAME] and [models.NAME] was first met.
	tables map[[2]string]entry
}

func newLayers() *layers {
	return &layers{keys: newSchema(), merged: koanf.New(separator), tables: map[[2]string]entry{}}
}

func (l *layers) add(entries []entry) error {
	if len(entries) == 0 {
		return nil
	}
	flat := map[string]any{}
	for _, e := range entries {
		l.declare(e)
		if len(e.Path) == 4 && e.Path[2] == "env" {
			e.Path[3] = foldVariable(e.Path[3])
		}
		if !e.Table {
			flat[strings.Join(e.Path, separator)] = e
		}
	}
	return l.merged.Load(confmap.Provider(flat, separator), nil)
}

func (l *layers) declare(e entry) {
	if len(e.Path) < 2 {
		return
	}
	path := [2]string(e.Path)
	if _, met := l.tables[path]; !met {
		if k := l.keys.find(path[:]); k != nil && k.table {
			l.tables[path] = entry{Path: path[:], Source: e.Source, Table: true}
		}
	}
}

func (l *layers) addOverrides(overrides []Value) error {
	var entries []entry
	for _, override := range overrides {
		e := entry{Path: strings.Split(override.Key, "."), Source: override.Source}
		if e.Source == "" {
			e.Source = "override"
		}
		k, err := l.keys.setting(e.Path)
		if err != nil {
			return e.fail(err)
		}
		entries = append(entries, k.typed(e, override.Value))
	}
	return l.add(entries)
}

// setting returns the key that takes a value at path, or says why there is none.
func (s schema) setting(path []string) (*key, error) {
	for i, name := range path {
		if strings.Contains(name, separator) || !slices.ContainsFunc(s, func(k key) bool { return k.under(path[:i+1]) }) {
			return nil, s.unknown(path[:i], name)
		}
	}
	if k := s.find(path); k != nil && !k.table {
		return k, nil
	}
	inside := s.children(path)
	if inside[0] == anyName {
		return nil, errors.New("this is a table of names, not a value or a list")
	}
	return nil, fmt.Errorf("this is a table, not a value or a list; it holds %s", strings.Join(inside, ", "))
}

// typed gives e the value that text spells.
func (k key) typed(e entry, text string) entry {
	e.Paths = k.paths
	switch {
	case k.whole:
		e.Items = []string{text}
	case k.paths:
		e.Items = filepath.SplitList(text)
	case k.list:
		e.Items = splitList(text)
	default:
		e.Items = []string{text}
	}
	return e
}

// withDefaults returns all entries, sorted by key, so that a table comes before what it holds.
func (l *layers) withDefaults() []entry {
	entries := slices.Collect(maps.Values(l.tables))
	for _, value := range l.merged.All() {
		entries = append(entries, value.(entry))
	}
	for _, k := range l.keys {
		if k.preset == "" {
			continue
		}
		for _, path := range l.instances(k) {
			if !l.merged.Exists(strings.Join(path, separator)) {
				entries = append(entries, k.typed(entry{Path: path, Source: defaultSource}, k.preset))
			}
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return slices.Compare(a.Path, b.Path) })
	return entries
}

// instances returns the key's path in each table that could hold it.
func (l *layers) instances(k key) [][]string {
	if !slices.Contains(k.pattern, anyName) {
		return [][]string{k.pattern}
	}
	var paths [][]string
	for table := range l.tables {
		if k.under(table[:]) {
			paths = append(paths, slices.Concat(table[:], k.pattern[2:]))
		}
	}
	return paths
}

// printable keeps a file's text from flooding or steering a terminal.
func printable(text string) string {
	if len(text) > longestShown {
		text = text[:longestShown/2] + "..." + text[len(text)-longestShown/2:]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, text)
}
