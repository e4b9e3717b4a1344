package natives

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/internal/paramfile"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Parameters are weights by scope and key.
type Parameters map[string]*parameterScope

type parameterScope struct {
	entries map[string]parameterEntry
	// missing is the error of the scope's first file that does not exist. That file might have had any key, and the
	// first file to have a key wins, so the scope takes nothing from later files.
	missing error
	// hasLaterFiles is set if a file follows the missing one.
	hasLaterFiles bool
	// hasFiles is not set for a scope that has only notes.
	hasFiles bool
	// notes say where else a file was looked for.
	notes []string
}

type parameterEntry struct {
	paramfile.Entry
	file     *memory.File
	writable bool
}

func (p Parameters) scope(name string) *parameterScope {
	if p[name] == nil {
		p[name] = &parameterScope{entries: map[string]parameterEntry{}}
	}
	return p[name]
}

// Add adds entries of a file. A key that the scope has already keeps its first value.
// The file may be nil if every entry has an error.
func (p Parameters) Add(scope string, file *memory.File, entries []paramfile.Entry, writable bool) {
	s := p.scope(scope)
	s.hasFiles = true
	if s.missing != nil {
		s.hasLaterFiles = true
		return
	}
	for _, entry := range entries {
		if _, taken := s.entries[entry.Key]; !taken {
			s.entries[entry.Key] = parameterEntry{entry, file, writable}
		}
	}
}

// AddMissing adds a file that does not exist. A module gets err for any key that the scope does not have by now.
func (p Parameters) AddMissing(scope string, err error) {
	s := p.scope(scope)
	s.hasFiles = true
	if s.missing == nil {
		s.missing = err
	}
}

// AddNote adds a line to the error for any key that the scope lacks.
func (p Parameters) AddNote(scope, note string) {
	if note != "" {
		s := p.scope(scope)
		s.notes = append(s.notes, note)
	}
}

func (p Parameters) find(scope, key string, needed int64) (parameterEntry, error) {
	if s := p[scope]; s != nil {
		if entry, ok := s.entries[key]; ok && entry.Err == nil {
			return entry, nil
		}
	}
	err := p.explainLack(scope, key, needed)
	if s := p[scope]; s != nil {
		for _, note := range s.notes {
			err = fmt.Errorf("%w\n  %s", err, note)
		}
	}
	return parameterEntry{}, err
}

func (p Parameters) explainLack(scope, key string, needed int64) error {
	scopeName := fmt.Sprintf("scope %q", scope)
	flag := "--parameters=" + scope + "=FILE"
	if scope == "" {
		scopeName = "the unnamed scope"
		flag = "--parameters=FILE"
	}
	wanted := fmt.Sprintf("the module needs parameter %q of %s (%d bytes)", key, scopeName, needed)
	s := p[scope]
	switch {
	case s == nil || !s.hasFiles:
		given := ""
		others := slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(name string) bool { return !p[name].hasFiles })
		if len(others) > 0 {
			given = fmt.Sprintf(" (there are files for %q)", others)
		}
		return status.Errorf(status.NotFound, "%s, but that scope has no file%s; pass %s, core.WithParameters in Go, "+
			"or parameters={%q: FILE} in Python", wanted, given, flag, scope)
	case s.entries[key].Err != nil:
		return fmt.Errorf("%s, which cannot be read: %w", wanted, s.entries[key].Err)
	case s.hasLaterFiles:
		return status.Errorf(status.NotFound, "%s, but a file of that scope is missing: %w; "+
			"it takes precedence over the files after it, so supply it or leave it out", wanted, s.missing)
	case s.missing != nil:
		return status.Errorf(status.NotFound, "%s, but a file of that scope is missing: %w", wanted, s.missing)
	}
	return status.Errorf(status.NotFound, "%s, which its files lack; %s", wanted, spell.Hint(key, slices.Sorted(maps.Keys(s.entries))))
}
