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
type Parameters map[string]map[string]parameterEntry

type parameterEntry struct {
	paramfile.Entry
	file     *memory.File
	writable bool
}

// Add indexes a file. A key that the scope has already keeps its first value.
func (p Parameters) Add(scope string, file *memory.File, writable bool) error {
	entries, err := paramfile.Index(file.Handle(), file.Length)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	if p[scope] == nil {
		p[scope] = map[string]parameterEntry{}
	}
	for _, entry := range entries {
		if _, taken := p[scope][entry.Key]; !taken {
			p[scope][entry.Key] = parameterEntry{entry, file, writable}
		}
	}
	return nil
}

func (p Parameters) find(scope, key string, needed int64) (parameterEntry, error) {
	if entry, ok := p[scope][key]; ok {
		return entry, nil
	}
	scopeName, flag := fmt.Sprintf("scope %q", scope), "--parameters="+scope+"=FILE"
	if scope == "" {
		scopeName = "the unnamed scope"
		flag = "--parameters=FILE"
	}
	wanted := fmt.Sprintf("the module needs parameter %q of %s (%d bytes)", key, scopeName, needed)
	if keys, ok := p[scope]; ok {
		return parameterEntry{}, status.Errorf(status.NotFound, "%s, which its files lack; %s", wanted, spell.Hint(key, slices.Sorted(maps.Keys(keys))))
	}
	given := ""
	if len(p) > 0 {
		given = fmt.Sprintf(" (there are files for %q)", slices.Sorted(maps.Keys(p)))
	}
	return parameterEntry{}, status.Errorf(status.NotFound,
		"%s, but that scope has no file%s; pass %s, or core.WithParameters in Go", wanted, given, flag)
}
