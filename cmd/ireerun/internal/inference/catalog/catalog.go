// Package catalog finds the models that a server is to serve, and their versions, from its settings and its files.
package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Flags are the models that a command line names, and what it says about them.
type Flags struct {
	// Models are each NAME=PATH or PATH.
	Models []string
	// Each field that is set overrides the settings, for these models and for those in the model folder.
	config.Model
}

func (f Flags) overrideSettings() bool {
	compiles := f.Recipe != "" || len(f.Shapes) > 0 || len(f.CompileFlags) > 0
	return compiles || f.Function != "" || f.Instances != 0 || len(f.Devices) > 0 || len(f.Parameters) > 0
}

// Entry is a model as a scan has found it.
type Entry struct {
	Name, Path string
	// InFolder is set for a model of the model folder, and Optional if the server may start without it.
	InFolder, Optional bool
	// Versions has the highest first. Keep of them are to be served, out of those that [Entry.Allows].
	Versions []Version
	Keep     int
	Only     []int
	Warnings []string
	// Err says why the model cannot be served. Missing is set if that is only because it has no file.
	Err     error
	Missing bool
}

// entries are those that have been found so far, by name.
type entries map[string]*Entry

// Scan returns the models of the flags, of the model folder and of the [models.NAME] tables, sorted by name.
// If the model folder has none, it is itself an entry that is Missing, and that has no name. So is each foreign model in it.
func Scan(settings *config.Settings, flags Flags) ([]Entry, error) {
	folder := settings.Serve.ModelDir
	paths, extras, err := modelsIn(folder)
	if err != nil {
		return nil, err
	}
	found := entries{}
	for _, path := range paths {
		found.add(Entry{Name: nameOf(path), Path: path, InFolder: true})
	}
	for _, flag := range flags.Models {
		name, path, named := strings.Cut(flag, "=")
		if !named {
			name = nameOf(flag)
			path = flag
		}
		found.add(Entry{Name: name, Path: path})
	}
	found.addExtras(extras, settings.Models)
	if folder == "" && len(found) == 0 && flags.overrideSettings() {
		return nil, invalidSetting(
			"--function, --parameters, --device, --instances and the flags for compiling are for the models of --model and " +
				"--model_dir, but there are none; use --set=models.NAME.KEY=VALUE")
	}
	var all []Entry
	if folder != "" && len(paths) == 0 {
		all = append(all, Entry{Path: folder, Err: emptyFolder(folder), Missing: true})
	}
	all = append(all, foreignModels(folder)...)
	tables := flags.apply(found, settings.Models)
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		entry := cmp.Or(found[name], &Entry{Name: name, Path: tables[name].Path})
		if entry.Err == nil {
			entry.resolve(settings, tables[name])
		}
		if entry.Missing && len(found) > 0 {
			entry.Err = fmt.Errorf("%w\n  if the table is for another model: %s", entry.Err, spell.Hint(name, slices.Sorted(maps.Keys(found))))
		}
		all = append(all, *entry)
	}
	return all, nil
}

func (found entries) add(entry Entry) {
	switch earlier := found[entry.Name]; {
	case earlier != nil:
		earlier.Err = invalidSetting("both %s and %s would be the model %s; give them different names", earlier.Path, entry.Path, entry.Name)
		return
	case !isName(entry.Name):
		entry.Err = invalidSetting(
			"%s cannot be served as %q; a model's name has only letters, digits, dots, dashes and underscores", entry.Path, entry.Name)
	}
	found[entry.Name] = &entry
}

// addExtras adds the paths whose names are valid and free. Those that no table asks for are optional.
// Only ONNX files are added unasked: MLIR is most likely a module's source, and reading a .pt2 can run any code.
func (found entries) addExtras(extras []string, tables map[string]config.Model) {
	var asked []Entry
	for _, path := range extras {
		entry := Entry{Name: nameOf(path), Path: path, InFolder: true}
		table, configured := tables[entry.Name]
		switch {
		case !isName(entry.Name) || found[entry.Name] != nil || table.Path != "":
		case configured:
			asked = append(asked, entry)
		case isLoneONNX(path):
			entry.Optional = true
			found.add(entry)
		}
	}
	for _, entry := range asked {
		found.add(entry)
	}
}

// apply returns the configured tables, and one for each model that was found, with its path and what the flags say.
func (f Flags) apply(found entries, configured map[string]config.Model) map[string]config.Model {
	tables := map[string]config.Model{}
	maps.Copy(tables, configured)
	for name, entry := range found {
		table, isConfigured := tables[name]
		table.Path = entry.Path
		table.Spare = table.Spare || !isConfigured
		table.Function = cmp.Or(f.Function, table.Function)
		table.Instances = cmp.Or(f.Instances, table.Instances)
		table.Recipe = cmp.Or(f.Recipe, table.Recipe)
		table.Shapes = slices.Concat(table.Shapes, f.Shapes)
		table.CompileFlags = slices.Concat(table.CompileFlags, f.CompileFlags)
		table.Parameters = slices.Concat(f.Parameters, table.Parameters)
		if len(f.Devices) > 0 {
			table.Devices = f.Devices
		}
		tables[name] = table
	}
	return tables
}

func isName(name string) bool {
	isOdd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	}
	return strings.Trim(name, ".") != "" && !strings.ContainsFunc(name, isOdd)
}

// resolve gives an entry its versions, or its error.
func (e *Entry) resolve(settings *config.Settings, table config.Model) {
	if table.Path == "" {
		e.Err = invalidSetting("model %s: it has no file; set models.%[1]s.path, or give --model=%[1]s=FILE", e.Name)
		e.Missing = true
		return
	}
	runtime, err := settings.Runtime(table.Devices...)
	if err != nil {
		e.Err = fmt.Errorf("model %s: %w", e.Name, err)
		return
	}
	for i := range runtime.Devices {
		runtime.Devices[i].ZeroMemory = runtime.Devices[i].ZeroMemory || table.ZeroMemory
	}
	c := model.Config{Name: e.Name, Model: table, Runtime: runtime, Compile: settings.Compile}
	c.Compile.Shapes = table.Shapes
	c.Compile.Flags = table.CompileFlags
	c.Compile.Recipe = table.Recipe
	e.findVersions(c)
	e.setPolicy(c)
}

func invalidSetting(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, format, args...)
}
