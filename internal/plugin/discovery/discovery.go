// Package discovery finds plugins by name: where the configuration says, in plugin folders, in this binary, or on PATH.
package discovery

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// ServeVariable tells a re-executed program which of its embedded plugins to be.
const ServeVariable = "_IREERUN_SERVE"

// Kind is a sort of plugin, as its binary's name spells it.
type Kind string

// The kinds of plugin.
const (
	Driver   Kind = "driver"
	Provider Kind = "ukernels"
)

// Key identifies a plugin.
type Key struct {
	Kind Kind
	Name string
}

// KeyOf returns the key under which a driver is embedded.
func KeyOf(driver hal.Driver) Key {
	info := driver.Info()
	if len(info.Kernels) > 0 {
		return Key{Provider, info.Name}
	}
	return Key{Driver, info.Name}
}

// BinaryName returns the file name by which the plugin is found.
func (k Key) BinaryName() string { return "ireerun-" + string(k.Kind) + "-" + k.Name }

// String names the plugin for people.
func (k Key) String() string {
	if k.Kind == Provider {
		return "microkernel provider " + k.Name
	}
	return "driver " + k.Name
}

// Binary is a plugin's file, and the hash that it must have if that is set.
type Binary struct{ Path, SHA256 string }

// Entry is a plugin that has been found: a binary, or a driver embedded in this one.
type Entry struct {
	Key
	Binary
	Embedded hal.Driver
}

var embedded struct {
	mu      sync.Mutex // Guards entries.
	entries []Entry
}

// Embed records that this binary can serve driver. It replaces an earlier one of the same name.
func Embed(driver hal.Driver) {
	entry := Entry{Key: KeyOf(driver), Embedded: driver}
	embedded.mu.Lock()
	defer embedded.mu.Unlock()
	if i := slices.IndexFunc(embedded.entries, func(e Entry) bool { return e.Key == entry.Key }); i >= 0 {
		embedded.entries[i] = entry
	} else {
		embedded.entries = append(embedded.entries, entry)
	}
}

// Embedded returns the embedded plugins of a kind, in the order of their embedding.
func Embedded(kind Kind) []Entry {
	embedded.mu.Lock()
	defer embedded.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(embedded.entries), func(e Entry) bool { return e.Kind != kind })
}

// Search says where to look beside this binary and PATH.
type Search struct {
	Known map[Key]Binary
	Dirs  []string
}

// Find locates a plugin. Its error says what there is instead.
func (s Search) Find(key Key) (Entry, error) {
	if entry, ok := s.locate(key); ok {
		return entry, nil
	}
	var names []string
	for _, entry := range s.List(key.Kind) {
		names = append(names, entry.Name)
	}
	if len(names) == 0 {
		return Entry{}, status.Errorf(status.NotFound, "there is no %v; call plugins.Embed() first in main, or put %s on PATH",
			key, key.BinaryName())
	}
	return Entry{}, status.Errorf(status.NotFound, "there is no %v, and no %s in a plugin folder or on PATH; %s",
		key, key.BinaryName(), spell.Hint(key.Name, names))
}

func (s Search) locate(key Key) (Entry, bool) {
	entry := Entry{Key: key, Binary: s.Known[key]}
	if entry.Path != "" {
		return entry, true
	}
	if strings.ContainsAny(key.Name, `/\`) {
		return entry, false
	}
	var err error
	for _, dir := range s.Dirs {
		if path, _ := filepath.Abs(filepath.Join(dir, key.BinaryName())); path != "" {
			entry.Path, err = exec.LookPath(path)
			if err == nil {
				return entry, true
			}
		}
	}
	for _, e := range Embedded(key.Kind) {
		if e.Key == key {
			e.SHA256 = entry.SHA256
			return e, true
		}
	}
	entry.Path, err = exec.LookPath(key.BinaryName())
	return entry, err == nil
}

// List returns every plugin of a kind: the embedded names in their order, then the others by name.
func (s Search) List(kind Kind) []Entry {
	found := map[string]bool{}
	for key := range s.Known {
		if key.Kind == kind {
			found[key.Name] = true
		}
	}
	prefix := Key{Kind: kind}.BinaryName()
	for _, dir := range slices.Concat(s.Dirs, filepath.SplitList(os.Getenv("PATH"))) {
		files, _ := os.ReadDir(dir) // PATH often names folders that do not exist.
		for _, file := range files {
			if name, ok := strings.CutPrefix(file.Name(), prefix); ok {
				found[name] = true
			}
		}
	}
	var names []string
	for _, entry := range Embedded(kind) {
		names = append(names, entry.Name)
		delete(found, entry.Name)
	}
	var entries []Entry
	for _, name := range append(names, slices.Sorted(maps.Keys(found))...) {
		if entry, ok := s.locate(Key{kind, name}); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Executable returns the file to run, once it has passed its pin.
func (e Entry) Executable() (string, error) {
	path := e.Path
	if e.Embedded != nil {
		path = "/proc/self/exe" // Unlike its path, this stays the same program when an upgrade replaces the file.
	}
	if e.SHA256 == "" {
		return path, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	if actual := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(actual, e.SHA256) {
		return "", status.Errorf(status.PermissionDenied, "%s has SHA-256 %s, but is pinned to %s; restore the binary or update the pin",
			path, actual, e.SHA256)
	}
	return path, nil
}
