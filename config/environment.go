package config

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/spell"
)

const variablePrefix = "IREERUN_"

// addEnvironment adds the variables that are not empty, and returns a warning for each that names no setting.
func (l *layers) addEnvironment() (warnings []string, err error) {
	var entries []entry
	for _, pair := range os.Environ() {
		variable, text, _ := strings.Cut(pair, "=")
		variable = foldVariable(variable)
		rest, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || text == "" || variable == fileVariable {
			continue
		}
		if k, path := l.match(strings.ReplaceAll(rest, "__", "_")); k != nil {
			entries = append(entries, k.typed(entry{Path: path, Source: variable}, text))
		} else {
			warnings = append(warnings, l.unknownVariable(variable))
		}
	}
	return warnings, l.add(entries)
}

// foldVariable gives one spelling to the names that mean the same variable. Windows ignores their case.
func foldVariable(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// match finds the key that a variable spells. Where several fit, the table with the shortest name wins:
// DEVICES_A_OPTIONS_CPUS is an option of a, not the cpus of a-options.
func (l *layers) match(variable string) (best *key, bestPath []string) {
	for i, k := range l.keys {
		path := l.spelledBy(k, variable)
		if path == nil {
			continue
		}
		if best == nil || len(path[1]) < len(bestPath[1]) {
			best = &l.keys[i]
			bestPath = path
		}
	}
	return best, bestPath
}

// spelledBy returns the key's path with the names that the variable gives it, or nil.
func (l *layers) spelledBy(k key, variable string) []string {
	parts := strings.Split(variableCase(strings.Join(k.pattern, "_")), anyName)
	rest, ok := strings.CutPrefix(variable, parts[0])
	if !ok || k.table {
		return nil
	}
	path := slices.Clone(k.pattern)
	var name string
	switch len(parts) {
	case 1:
		if rest != "" {
			return nil
		}
		return path
	case 2:
		name, ok = strings.CutSuffix(rest, parts[1])
	default:
		var last string
		name, last, ok = strings.Cut(rest, parts[1])
		last, hasSuffix := strings.CutSuffix(last, parts[2])
		ok = ok && hasSuffix && last != ""
		if path[2] != "env" { // Variables keep their case.
			last = strings.ToLower(last)
		}
		path[3] = last
	}
	path[1] = l.tableName(path[0], name)
	if !ok || name == "" {
		return nil
	}
	return path
}

// tableName returns the configured name that a variable spells, or else one in the style of local-task.
func (l *layers) tableName(section, spelled string) string {
	names := l.merged.MapKeys(section)
	for table := range l.tables { // An empty table has no key.
		if table[0] == section {
			names = append(names, table[1])
		}
	}
	for _, name := range names {
		if variableCase(name) == spelled {
			return name
		}
	}
	return strings.ReplaceAll(strings.ToLower(spelled), "_", "-")
}

func (l *layers) unknownVariable(variable string) string {
	names := []string{strings.TrimPrefix(fileVariable, variablePrefix)} // The shared prefix would make every name seem near.
	for _, k := range l.keys {
		for _, path := range l.instances(k) {
			if !k.table {
				names = append(names, strings.ReplaceAll(variableCase(strings.Join(path, "_")), anyName, "NAME"))
			}
		}
	}
	if nearest := spell.Nearest(strings.TrimPrefix(variable, variablePrefix), names); nearest != "" {
		return fmt.Sprintf("%s is not a setting and is ignored; did you mean %s%s?", variable, variablePrefix, nearest)
	}
	return variable + " is not a setting and is ignored"
}

// variableCase spells a name as it is in a variable.
func variableCase(name string) string {
	return strings.ToUpper(strings.ReplaceAll(strings.ReplaceAll(name, "-", "_"), ".", "_"))
}
