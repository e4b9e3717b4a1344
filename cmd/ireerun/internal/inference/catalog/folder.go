package catalog

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/internal/filename"
	"github.com/ireerun/ireerun/internal/status"
)

const moduleExtension = ".vmfb"

func nameOf(path string) string {
	inside, _ := list(path)
	if isModule(path) || compile.IsModel(path) && len(inside) == 0 {
		path = strings.TrimSuffix(path, filepath.Ext(path))
	}
	return filepath.Base(path)
}

// list returns the paths in a folder. It leaves out hidden ones, such as Kubernetes's ..data and macOS's ._ files.
func list(folder string) ([]string, error) {
	entries, err := readDir(folder)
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

// readDir does not open a file, which on Windows could not be renamed or removed meanwhile.
func readDir(path string) ([]os.DirEntry, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return nil, &os.PathError{Op: "open", Path: path, Err: syscall.ENOTDIR}
	}
	return os.ReadDir(path)
}

func isModule(path string) bool { return filename.Ext(path) == moduleExtension }

func isMLIR(path string) bool { return strings.HasPrefix(strings.ToLower(filepath.Ext(path)), ".mlir") }

func isONNX(path string) bool { return strings.EqualFold(filepath.Ext(path), ".onnx") }

// isLoneONNX reports whether a path is an ONNX file, or a folder in which that is the only model file.
func isLoneONNX(path string) bool {
	files, _ := list(path)
	if len(files) == 0 {
		files = []string{path}
	}
	models := only(files, compile.IsModel)
	return len(models) == 1 && isONNX(models[0])
}

// modelsIn returns the modules and model files in a folder, and the folders in it that hold one, or versions of one.
// Model files that lie among modules are returned apart, as extras, since they may only be what those were compiled from.
func modelsIn(folder string) (models, extras []string, err error) {
	if folder == "" {
		return nil, nil, nil
	}
	paths, err := list(folder)
	if err != nil {
		return nil, nil, err
	}
	var modules, sources, versioned []string
	for _, path := range paths {
		inside, _ := list(path) // A file has nothing inside.
		inVersions := versionFiles(inside)
		switch {
		case isModule(path) || slices.ContainsFunc(inside, isModule) || slices.ContainsFunc(inVersions, isModule):
			modules = append(modules, path)
		case len(inside) == 0 && compile.IsModel(path) || slices.ContainsFunc(inside, compile.IsModel):
			sources = append(sources, path)
		case slices.ContainsFunc(inVersions, isONNX):
			versioned = append(versioned, path)
		case slices.ContainsFunc(inVersions, compile.IsModel):
			sources = append(sources, path)
		}
	}
	if len(modules) > 0 {
		return append(modules, versioned...), sources, nil
	}
	return append(sources, versioned...), nil, nil
}

// foreignModels returns an entry for each folder in Triton's layout that has nothing to serve, such as one for TensorRT.
func foreignModels(folder string) (foreign []Entry) {
	paths, _ := list(folder) // There may be no model folder.
	for _, path := range paths {
		inside, _ := list(path)
		files := versionFiles(inside)
		if len(files) > 0 && !slices.ContainsFunc(slices.Concat(inside, files), isServable) {
			foreign = append(foreign, Entry{Path: path, Err: nothingIn(filepath.Dir(files[0])), Missing: true, Optional: true})
		}
	}
	return foreign
}

func nothingIn(folder string) error {
	return invalidSetting("the folder %s holds no .vmfb, .onnx, .pt2 or .mlir file", folder)
}

func emptyFolder(folder string) error {
	return status.Errorf(status.NotFound, "the model_dir %s holds no NAME.vmfb, and no folder NAME or NAME/VERSION with a .vmfb in it; "+
		"one .onnx, .pt2 or .mlir file would also do", folder)
}

func only(paths []string, test func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !test(path) })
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

// readFolder finds the one module in a model's folder, or else its one model file.
// It offers the weights there, unless the model has been given some.
func readFolder(c *model.Config) error {
	paths, err := list(c.Path)
	if err != nil {
		return err
	}
	c.Folder = c.Path
	var weights []config.Parameters
	for _, path := range paths {
		switch filename.Ext(path) {
		case ".irpa", ".safetensors", ".gguf":
			weights = append(weights, inUsualScopes(path, filepath.Ext(path))...)
		case ".json":
			if strings.HasSuffix(filename.Fold(path), shardIndexExtension) { // It goes first, since it says which shard has each key.
				weights = append(inUsualScopes(path, path[len(path)-len(shardIndexExtension):]), weights...)
			}
		}
	}
	modules := only(paths, isModule)
	if sources := only(paths, compile.IsModel); len(modules) == 0 && len(sources) > 0 {
		if len(sources) > 1 {
			return invalidSetting("the folder %s holds %d model files; it must hold one, or else name the file", c.Path, len(sources))
		}
		c.Path = sources[0]
		if isONNX(c.Path) && isFolder(c.Path) { // Triton's layout for a model with external data.
			c.Folder = c.Path
			c.Path = filepath.Join(c.Path, "model.onnx")
		}
		if isMLIR(c.Path) && len(c.Parameters) == 0 { // The other kinds hold their weights.
			c.Parameters = weights
		}
		return nil
	}
	if len(modules) == 0 {
		return nothingIn(c.Path)
	}
	if len(modules) > 1 {
		return invalidSetting("the folder %s holds %d .vmfb files; it must hold one, or else name the file", c.Path, len(modules))
	}
	c.Path = modules[0]
	if len(c.Parameters) == 0 {
		c.Parameters = weights
	}
	return nil
}
