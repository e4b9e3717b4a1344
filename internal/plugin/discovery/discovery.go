// Package discovery finds plugins by name: where the configuration says, in plugin folders, in this binary, or on PATH.
// A driver may also be a shared library, which is never loaded here: a loader serves it in a plugin process.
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
	"github.com/ireerun/ireerun/internal/platform"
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

// String names the plugin for people.
func (k Key) String() string {
	if k.Kind == Provider {
		return "microkernel provider " + k.Name
	}
	return "driver " + k.Name
}

// Binary is a plugin's file, and the hash that it must have if that is set.
type Binary struct{ Path, SHA256 string }

// Entry is a plugin that has been found: a binary, a shared library, or a driver embedded in this binary.
type Entry struct {
	Key
	Binary
	Embedded hal.Driver
	// loader is the program that serves a library, unless there is none or it is this one.
	loader    string
	ownLoader bool
}

var embedded struct {
	mu      sync.Mutex // Guards the fields below.
	entries []Entry
	loader  bool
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
			key, key.FileName())
	}
	files := key.FileName()
	if key.Kind == Driver {
		files += " or " + key.LibraryName()
	}
	return Entry{}, status.Errorf(status.NotFound, "there is no %v, and no %s in a plugin folder or on PATH; %s",
		key, files, spell.Hint(key.Name, names))
}

func (s Search) locate(key Key) (Entry, bool) {
	entry := Entry{Key: key, Binary: s.Known[key]}
	if entry.Path == "" {
		entry.Path, entry.Embedded = s.search(key)
	}
	if entry.IsLibrary() {
		entry.loader, entry.ownLoader = s.findLoader(entry.SHA256 != "")
	}
	return entry, entry.Path != "" || entry.Embedded != nil
}

// search returns a plugin's file, or the embedded plugin, or neither.
func (s Search) search(key Key) (string, hal.Driver) {
	if strings.ContainsAny(key.Name, `/\`) {
		return "", nil
	}
	for _, dir := range s.Dirs {
		if path, ok := programIn(dir, key.FileName()); ok {
			return path, nil
		}
		if path, ok := libraryIn(dir, key); ok {
			return path, nil
		}
	}
	for _, e := range Embedded(key.Kind) {
		if e.Key == key {
			return "", e.Embedded
		}
	}
	if path, err := exec.LookPath(key.FileName()); err == nil {
		return path, nil
	}
	path, _ := libraryOnPath(key)
	return path, nil
}

func programIn(dir, name string) (string, bool) {
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err == nil {
		path, err = exec.LookPath(path)
	}
	return path, err == nil
}

// List returns every plugin of a kind: the embedded names in their order, then the others by name.
func (s Search) List(kind Kind) []Entry {
	found := map[string]bool{}
	for key := range s.Known {
		if key.Kind == kind {
			found[key.Name] = true
		}
	}
	for _, dir := range slices.Concat(s.Dirs, filepath.SplitList(os.Getenv("PATH"))) {
		files, _ := os.ReadDir(dir) // PATH often names folders that do not exist.
		for _, file := range files {
			if key, ok := keyOfProgram(kind, file.Name()); ok {
				found[key.Name] = true
			}
			if key, ok := KeyOfLibrary(file.Name()); ok && key.Kind == kind {
				found[key.Name] = true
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

// Executable returns the file to run, once the plugin has passed its pin. For a library that is its loader.
func (e Entry) Executable() (string, error) {
	switch {
	case e.Embedded != nil:
		self, err := platform.ThisProgram()
		if err != nil {
			return "", err
		}
		return self, e.checkPin(self)
	case !e.IsLibrary():
		return e.Path, e.checkPin(e.Path)
	case e.ownLoader:
		if err := e.checkPin(e.Path); err != nil {
			return "", err
		}
		return platform.ThisProgram()
	case e.loader == "":
		return "", e.errNoLoader()
	default:
		return e.loader, e.checkPin(e.Path)
	}
}

// Variables returns the NAME=VALUE pairs that tell the file to run which plugin to be.
func (e Entry) Variables() []string {
	switch {
	case e.Embedded != nil:
		return []string{ServeVariable + "=" + e.BinaryName()}
	case e.IsLibrary():
		return []string{ServeVariable + "=" + e.LibraryName(), LibraryVariable + "=" + e.Path}
	default:
		return nil
	}
}

func (e Entry) checkPin(path string) error {
	if e.SHA256 == "" {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if actual := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(actual, e.SHA256) {
		return status.Errorf(status.PermissionDenied, "%s has SHA-256 %s, but is pinned to %s; restore the binary or update the pin",
			path, actual, e.SHA256)
	}
	return nil
}
