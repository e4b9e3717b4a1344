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
	if s := p.scope(scope); s.missing == nil {
		s.missing = err
	}
}

func (p Parameters) find(scope, key string, needed int64) (parameterEntry, error) {
	if s := p[scope]; s != nil {
		if entry, ok := s.entries[key]; ok && entry.Err == nil {
			return entry, nil
		}
	}
	return parameterEntry{}, p.explainLack(scope, key, needed)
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
	case s == nil:
		given := ""
		if len(p) > 0 {
			given = fmt.Sprintf(" (there are files for %q)", slices.Sorted(maps.Keys(p)))
		}
		return status.Errorf(status.NotFound, "%s, but that scope has no file%s; pass %s, or core.WithParameters in Go", wanted, given, flag)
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
