// Package compile turns an ONNX file, a program saved by torch.export, or MLIR into a module, with the stock IREE compiler.
//
//	module, err := compile.Load(ctx, runtime, "model.onnx", compile.Options{})
//	results, err := module.Call(ctx, "main", core.Named{"input_ids": ids, "attention_mask": mask})
//
// Results are cached by the model's content, the compiler, the flags and the processor. The compiler is the one on PATH,
// the one that [Install] has installed, or one beside the program; only Install downloads anything. docs/compiling.md has the details.
//
// All functions are safe for many goroutines and processes. Errors match the kinds of package core, with [errors.Is].
// Structs may gain fields, so build them with field names.
package compile

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/ireerun/ireerun/compile/internal/cache"
	"github.com/ireerun/ireerun/compile/internal/frontend"
	"github.com/ireerun/ireerun/compile/internal/toolchain"
	"github.com/ireerun/ireerun/core"
)

// Options say how to compile. The zero value compiles for this machine's processor.
type Options struct {
	// Target is "host", a portable level such as "x86-64-v3", "arm64", "vmvx", or a GPU such as "gfx942" or "sm_80".
	Target string
	// Device, if there is no Target, is started and asked which target suits it.
	Device *core.Device
	// Shapes fix open dimensions. Each is like "input_ids=1x128", in which ? leaves one open, or "batch_size=1".
	Shapes []string
	// Flags go to the compiler, each as --name or --name=value. One replaces the default flag of the same name.
	Flags []string
	// Recipe is one of [Recipes], to be used with no fallback. The default is the first that compiles.
	Recipe string

	// CacheDir defaults to ireerun/modules in the user's cache folder, and CacheLimit, in bytes, to 10 GiB.
	CacheDir   string
	CacheLimit int64
	// NoCache compiles afresh, in a temporary folder.
	NoCache bool

	// Timeout bounds each run of the importer or the compiler. The default is 20 minutes.
	Timeout time.Duration
	// MemoryLimit bounds the bytes of each. The default is three quarters of the machine's memory or the cgroup's limit.
	// macOS has no such limit, and refuses one.
	MemoryLimit int64

	// Progress, unless it is nil, is told of each long step as it begins. There is none for a cached result.
	Progress func(step string)
	// Log, unless it is nil, gets the command line and the output of each tool.
	Log io.Writer
}

func (o Options) progress(step string) {
	if o.Progress != nil {
		o.Progress(step)
	}
}

// IsModel reports whether a path ends in .onnx, .pt2, .mlir or .mlirbc.
func IsModel(path string) bool { return frontend.KindOf(path) != nil }

// Load is [core.Runtime.Load] for a model, which it compiles for the runtime's first device unless the options say otherwise.
// Any other file is loaded as it is.
func Load(ctx context.Context, runtime *core.Runtime, path string, options Options, loadOptions ...core.LoadOption) (*core.Module, error) {
	devices := runtime.Devices()
	if !IsModel(path) || len(devices) == 0 {
		return runtime.Load(ctx, path, loadOptions...)
	}
	options.Device = cmp.Or(options.Device, devices[0])
	compiled, err := Open(ctx, path, options)
	if err != nil {
		return nil, err
	}
	defer compiled.Close() // A loaded module keeps its files open.
	return runtime.Load(ctx, compiled.Path(), loadOptions...)
}

// Open compiles a model, unless the cache has the result. The caller closes it.
func Open(ctx context.Context, model string, options Options) (*Compiled, error) {
	j, err := newJob(ctx, model, options)
	if err != nil {
		return nil, err
	}
	compiled, err := j.run(ctx)
	if err != nil {
		return nil, j.explain(ctx, err)
	}
	return compiled, nil
}

// Recipes returns the names that [Options.Recipe] may have for a model, the default first. Later releases may have others.
func Recipes(ctx context.Context, model string, options Options) ([]string, error) {
	options.Recipe = ""
	j, err := newJob(ctx, model, options)
	if err != nil {
		return nil, err
	}
	return namesOf(j.allRecipes()), nil
}

// Compiled is a module in the cache, with its large weights beside it. Nothing evicts it before Close.
type Compiled struct {
	entry *cache.Entry
	// release runs after the entry is closed.
	release func()
}

// Path returns the module's file, for [core.Runtime.Load].
func (c *Compiled) Path() string { return filepath.Join(c.entry.Dir, moduleName) }

// Close ends the use of Path. Modules that have been loaded from it run on.
func (c *Compiled) Close() error {
	err := c.entry.Close()
	if c.release != nil {
		c.release()
	}
	return err
}

// InstallOptions say what [Install] installs, and where it reports. Progress and Log are as in [Options].
type InstallOptions struct {
	// PyTorch adds torch and iree-turbine, which take several gigabytes.
	PyTorch  bool
	Progress func(step string)
	Log      io.Writer
}

// Install downloads the stock compiler into the user's cache folder with pip, unless it is there, and returns its folder.
func Install(ctx context.Context, options InstallOptions) (string, error) {
	progress := Options{Progress: options.Progress}.progress
	return toolchain.Installer{PyTorch: options.PyTorch, Progress: progress, Log: options.Log}.Install(ctx)
}

func defaultCacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "ireerun", "modules"), err
}
