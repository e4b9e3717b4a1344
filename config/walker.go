package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// walker turns a parsed file into entries. It descends only where the schema does, so deep nesting costs nothing.
type walker struct {
	keys    schema
	file    file
	entries []entry
}

func (w *walker) table(path []string, table map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if err := w.value(append(slices.Clip(path), name), table[name]); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) value(path []string, value any) error {
	e := entry{Path: path, Source: w.file.path, Dir: filepath.Dir(w.file.path)}
	if table, ok := asTable(value); ok && len(w.keys.children(path)) > 0 {
		if k := w.keys.find(path); k != nil && len(table) == 0 {
			e.Table = true
			return w.keep(k, e)
		}
		return w.table(path, table)
	}
	k, err := w.keys.setting(path)
	if err == nil && value == nil {
		return nil
	}
	if err == nil {
		e, err = k.parsed(e, value)
	}
	if err != nil {
		return e.fail(err)
	}
	return w.keep(k, e)
}

func (w *walker) keep(k *key, e entry) error {
	if w.file.untrusted {
		if err := k.admit(e); err != nil {
			return e.fail(err)
		}
	}
	w.entries = append(w.entries, e)
	return nil
}

// asTable also takes YAML's tables with keys such as 0, and its empty ones.
func asTable(value any) (map[string]any, bool) {
	if loose, ok := value.(map[any]any); ok {
		table := map[string]any{}
		for name, item := range loose {
			table[fmt.Sprint(name)] = item
		}
		return table, true
	}
	table, ok := value.(map[string]any)
	return table, ok || value == nil
}

// parsed gives e a value from a file.
func (k key) parsed(e entry, value any) (entry, error) {
	items, isList := value.([]any)
	if !isList {
		text, err := scalarText(value)
		return k.typed(e, text), err
	}
	if !k.list {
		return e, errors.New("this takes one value, not a list")
	}
	e.Paths = k.paths
	for _, item := range items {
		text, err := scalarText(item)
		if err != nil {
			return e, err
		}
		e.Items = append(e.Items, text)
	}
	return e, nil
}
