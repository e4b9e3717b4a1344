package inference

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/internal/status"
)

const moduleExtension = ".vmfb"

// Flags are the models that a command line names, and what it says about them.
type Flags struct {
	// Models are each NAME=PATH or PATH.
	Models []string
	// Each field that is set overrides the settings, for these models and for those in the model folder.
	config.Model
}

func (f Flags) overrideSettings() bool {
	return f.Function != "" || f.Instances != 0 || len(f.Devices) > 0 || len(f.Parameters) > 0
}

// Catalog returns the models of the flags, of the model folder and of the [models.NAME] tables, sorted by name.
func Catalog(settings *config.Settings, flags Flags) ([]model.Config, error) {
	paths, err := namedPaths(settings.Serve.ModelDir, flags.Models)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 && flags.overrideSettings() {
		return nil, invalidSetting(
			"--function, --parameters, --device and --instances are for the models of --model and --model_dir, " +
				"but there are none; use --set=models.NAME.KEY=VALUE")
	}
	tables := map[string]config.Model{}
	maps.Copy(tables, settings.Models)
	for name, path := range paths {
		table, found := tables[name]
		table.Path = path
		table.Spare = table.Spare || !found
		table.Function = cmp.Or(flags.Function, table.Function)
		table.Instances = cmp.Or(flags.Instances, table.Instances)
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
		models = append(models, c)
	}
	return models, nil
}

func namedPaths(folder string, flags []string) (map[string]string, error) {
	paths := map[string]string{}
	add := func(name, path string) error {
		if earlier, taken := paths[name]; taken {
			return invalidSetting("both %s and %s would be the model %s; give them different names", earlier, path, name)
		}
		isOdd := func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
		}
		if strings.Trim(name, ".") == "" || strings.ContainsFunc(name, isOdd) {
			return invalidSetting(
				"%s cannot be served as %q; a model's name has only letters, digits, dots, dashes and underscores", path, name)
		}
		paths[name] = path
		return nil
	}
	found, err := modelsIn(folder)
	if err != nil {
		return nil, err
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

func nameOf(path string) string { return strings.TrimSuffix(filepath.Base(path), moduleExtension) }

// list returns the paths in a folder. It leaves out hidden ones, such as Kubernetes's ..data and macOS's ._ files.
func list(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, status.Errorf(status.NotFound, "cannot read the folder of models: %w", err)
	}
	var paths []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, nil
}

func isModule(path string) bool { return filepath.Ext(path) == moduleExtension }

// modelsIn returns the modules in a folder, and the folders in it that hold one.
func modelsIn(folder string) ([]string, error) {
	if folder == "" {
		return nil, nil
	}
	paths, err := list(folder)
	paths = slices.DeleteFunc(paths, func(path string) bool {
		inside, _ := list(path) // A file has nothing inside.
		return !isModule(path) && !slices.ContainsFunc(inside, isModule)
	})
	if err == nil && len(paths) == 0 {
		err = status.Errorf(status.NotFound, "the model_dir %s holds no NAME.vmfb, and no folder NAME with a .vmfb in it", folder)
	}
	return paths, err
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
	}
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

const shardIndexExtension = ".safetensors.index.json"

// inUsualScopes offers a file under its own name, and in the scopes that IREE's importers and exporters use by default.
func inUsualScopes(path, extension string) []config.Parameters {
	var weights []config.Parameters
	for _, scope := range slices.Compact([]string{"", "model", strings.TrimSuffix(filepath.Base(path), extension)}) {
		weights = append(weights, config.Parameters{Scope: scope, Path: path})
	}
	return weights
}

// readFolder finds the one module in a model's folder, and offers it the weights there unless it has been given some.
func readFolder(c *model.Config) error {
	paths, err := list(c.Path)
	if err != nil {
		return err
	}
	var modules []string
	var weights []config.Parameters
	for _, path := range paths {
		switch extension := filepath.Ext(path); extension {
		case moduleExtension:
			modules = append(modules, path)
		case ".irpa", ".safetensors", ".gguf":
			weights = append(weights, inUsualScopes(path, extension)...)
		case ".json":
			if strings.HasSuffix(path, shardIndexExtension) { // It goes first, since it says which shard has each key.
				weights = append(inUsualScopes(path, shardIndexExtension), weights...)
			}
		}
	}
	if len(modules) != 1 {
		return invalidSetting("the folder %s holds %d .vmfb files; it must hold one, or else name the file", c.Path, len(modules))
	}
	c.Path = modules[0]
	if len(c.Parameters) == 0 {
		c.Parameters = weights
	}
	return nil
}
