package inference

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/config"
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

// Catalog returns the models of the flags, of the model folder and of the [models.NAME] tables, sorted by name.
func Catalog(settings *config.Settings, flags Flags) ([]model.Config, error) {
	found, extras, err := modelsIn(settings.Serve.ModelDir)
	if err != nil {
		return nil, err
	}
	paths, err := namedPaths(found, flags.Models)
	if err != nil {
		return nil, err
	}
	optional, err := addExtras(paths, extras, settings.Models)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 && flags.overrideSettings() {
		return nil, invalidSetting(
			"--function, --parameters, --device, --instances and the flags for compiling are for the models of --model and " +
				"--model_dir, but there are none; use --set=models.NAME.KEY=VALUE")
	}
	tables := map[string]config.Model{}
	maps.Copy(tables, settings.Models)
	for name, path := range paths {
		table, configured := tables[name]
		table.Path = path
		table.Spare = table.Spare || !configured
		table.Function = cmp.Or(flags.Function, table.Function)
		table.Instances = cmp.Or(flags.Instances, table.Instances)
		table.Recipe = cmp.Or(flags.Recipe, table.Recipe)
		table.Shapes = slices.Concat(table.Shapes, flags.Shapes)
		table.CompileFlags = slices.Concat(table.CompileFlags, flags.CompileFlags)
		table.Parameters = slices.Concat(flags.Parameters, table.Parameters)
		if len(flags.Devices) > 0 {
			table.Devices = flags.Devices
		}
		tables[name] = table
	}
	var models []model.Config
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		c, err := resolve(settings, name, tables[name])
		if err != nil {
			return nil, fmt.Errorf("model %s: %w", name, err)
		}
		c.Optional = optional[name]
		models = append(models, c)
	}
	return models, nil
}

// addExtras adds the paths whose names are valid and free, and returns the names of those that no table asks for.
// Only ONNX files are added unasked: MLIR is most likely a module's source, and reading a .pt2 can run any code.
func addExtras(paths map[string]string, extras []string, tables map[string]config.Model) (optional map[string]bool, err error) {
	optional = map[string]bool{}
	var asked []string
	for _, path := range extras {
		name := nameOf(path)
		table, configured := tables[name]
		switch {
		case !isName(name) || paths[name] != "" || table.Path != "":
		case configured:
			asked = append(asked, path)
		case isLoneONNX(path):
			paths[name] = path
			optional[name] = true
		}
	}
	required, err := namedPaths(asked, nil)
	maps.Copy(paths, required)
	return optional, err
}

func isName(name string) bool {
	isOdd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	}
	return strings.Trim(name, ".") != "" && !strings.ContainsFunc(name, isOdd)
}

func namedPaths(found, flags []string) (map[string]string, error) {
	paths := map[string]string{}
	add := func(name, path string) error {
		if earlier, taken := paths[name]; taken {
			return invalidSetting("both %s and %s would be the model %s; give them different names", earlier, path, name)
		}
		if !isName(name) {
			return invalidSetting(
				"%s cannot be served as %q; a model's name has only letters, digits, dots, dashes and underscores", path, name)
		}
		paths[name] = path
		return nil
	}
	for _, path := range found {
		if err := add(nameOf(path), path); err != nil {
			return nil, err
		}
	}
	for _, flag := range flags {
		name, path, named := strings.Cut(flag, "=")
		if !named {
			name = nameOf(flag)
			path = flag
		}
		if err := add(name, path); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

func resolve(settings *config.Settings, name string, table config.Model) (model.Config, error) {
	c := model.Config{
		Name:       name,
		Path:       table.Path,
		Function:   table.Function,
		Parameters: table.Parameters,
		Interface:  table.Interface,
		Instances:  table.Instances,
		Spare:      table.Spare,
		Compile:    settings.Compile,
	}
	c.Compile.Shapes = table.Shapes
	c.Compile.Flags = table.CompileFlags
	c.Compile.Recipe = table.Recipe
	if c.Path == "" {
		return c, invalidSetting("it has no file; set models.%s.path, or give --model=%[1]s=FILE", name)
	}
	var err error
	c.Runtime, err = settings.Runtime(table.Devices...)
	if err != nil {
		return c, err
	}
	if info, err := os.Stat(c.Path); err == nil && info.IsDir() { // Loading reports a path that is missing.
		return c, readFolder(&c)
	}
	return c, nil
}
