package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/trust"
	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/spell"
)

const (
	// compilerFlag is the hidden flag that carries each of the compiler's through cobra.
	compilerFlag = "compiler_flag"
	// passesAllFlags marks a command that gives the compiler every flag that it does not know.
	passesAllFlags = "passes-all-flags"
	// vulkanTarget is also a driver's name. It suits all of that driver's devices, so none need be here.
	vulkanTarget = "vulkan"
)

var modelExtensions = []string{"onnx", "pt2", "mlir", "mlirbc"}

// modelFlags are the flags of every command that may have to compile a model.
type modelFlags struct {
	shapes, passed   []string
	recipe           string
	noCache, verbose bool
}

func (f *modelFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.shapes, "shape", nil,
		"fix a model's open dimensions, as `name=size`: input_ids=1x128 or batch_size=1; may be repeated")
	flags.StringVar(&f.recipe, "recipe", "", "compile a model with only the recipe of this `name` (default the first that compiles)")
	flags.BoolVar(&f.noCache, "no_cache", false, "compile a model afresh, and leave the cache alone")
	flags.BoolVar(&f.verbose, "verbose", false, "show the compiler's command line and all its output")
	flags.StringArrayVar(&f.passed, compilerFlag, nil, "")
	flags.Lookup(compilerFlag).Hidden = true
}

// noticeIdle points out flags that are given although nothing is compiled.
func (a *app) noticeIdle(f *modelFlags) {
	const reason = "a .vmfb is compiled already"
	if len(f.shapes) > 0 {
		a.noticeNoEffect("shape", reason)
	}
	if f.recipe != "" {
		a.noticeNoEffect("recipe", reason)
	}
	for _, flag := range f.passed {
		name, _, _ := splitFlag(flag)
		a.noticeNoEffect(name, reason)
	}
}

// isForCompiler reports whether a flag that the command does not have goes to the compiler. A slip in one of its own does not.
func isForCompiler(command *cobra.Command, name string) bool {
	if command.Flag(name) != nil || command.Flag(compilerFlag) == nil {
		return false
	}
	if strings.HasPrefix(name, "iree-") || strings.HasPrefix(name, "mlir-") || name == "opset-version" {
		return true
	}
	return command.Annotations[passesAllFlags] != "" && spell.Nearest(name, flagNames(command)) == ""
}

// wrapCompilerFlags is for a command whose flags no expander reads.
func wrapCompilerFlags(command *cobra.Command, args []string) []string {
	return each(args, func(arg string) string {
		if name, _, _ := splitFlag(arg); isForCompiler(command, name) {
			return "--" + compilerFlag + "=" + arg
		}
		return arg
	})
}

func completeModels(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return modelExtensions, cobra.ShellCompDirectiveFilterFileExt
}

// compileOptions joins the settings under [compile] and the flags.
func (a *app) compileOptions(f *modelFlags, steps *steps) (compile.Options, error) {
	settings, err := a.sharedSettings()
	if err != nil {
		return compile.Options{}, err
	}
	options := settings.Compile
	options.Shapes = f.shapes
	options.Flags = f.passed
	options.Recipe = f.recipe
	options.NoCache = f.noCache
	options.Progress = steps.begin
	options.Log = steps.log()
	return options, nil
}

// place is where a compiled module would run.
type place struct {
	config core.Config
	// runtime is nil unless a device had to be asked what it is.
	runtime *core.Runtime
}

func (p place) close() {
	if p.runtime != nil {
		p.runtime.Close()
	}
}

// chooseTarget sets options for a value of --device, which is a device's name, a target's, or empty.
func (a *app) chooseTarget(ctx context.Context, device string, options *compile.Options) (place, error) {
	var names []string
	if device != "" {
		names = []string{device}
	}
	config, err := a.runtimeConfig(names...)
	if err == nil && device == vulkanTarget && config.Devices[0].Driver == vulkanTarget {
		options.Target = vulkanTarget
		return place{config: config}, nil
	}
	if err == nil {
		return placeOn(ctx, config, options)
	}
	if device == "" || !errors.Is(err, core.ErrNotFound) {
		return place{}, err
	}
	if targetErr := checkTarget(ctx, device); targetErr != nil {
		return place{}, fmt.Errorf("%w\n  and %w", err, targetErr)
	}
	options.Target = device
	config, err = a.runtimeConfig()
	return place{config: config}, err
}

// checkTarget asks for the target's recipes, for which the model need not exist.
func checkTarget(ctx context.Context, target string) error {
	_, err := compile.Recipes(ctx, "model.mlir", compile.Options{Target: target})
	return err
}

// placeOn sets options for the first device of a configuration. It starts none of the stock CPU drivers.
func placeOn(ctx context.Context, config core.Config, options *compile.Options) (place, error) {
	if driver := config.Devices[0].Driver; driver == localTask || driver == localSync {
		return place{config: config}, nil
	}
	runtime, err := core.Open(ctx, config)
	if err != nil {
		return place{}, fmt.Errorf("%w\n  to compile for a GPU that is not here, name its chip, as in --device=gfx942 or --device=sm_80, "+
			"or use --device=vulkan", err)
	}
	options.Device = runtime.Devices()[0]
	return place{config, runtime}, nil
}

// compileModules returns the paths of f's modules, with each model's replaced by that of its compiled module.
// Those stay in the cache until release is called. If device is nil, they are for the first one that f names.
func (a *app) compileModules(ctx context.Context, f *moduleFlags, device *core.Device) (paths []string, release func(), err error) {
	paths = slices.Clone(f.modules)
	var opened []*compile.Compiled
	release = func() {
		for _, compiled := range opened {
			compiled.Close()
		}
	}
	if !slices.ContainsFunc(paths, compile.IsModel) {
		a.noticeIdle(&f.model)
		return paths, release, nil
	}
	config, err := a.runtimeConfig(f.devices...)
	if err != nil {
		return nil, nil, err
	}
	for _, path := range paths {
		if err := trust.CheckModel(path, config.Devices); err != nil {
			return nil, nil, err
		}
	}
	steps := a.newSteps(f.model.verbose)
	defer steps.end()
	options, err := a.compileOptions(&f.model, steps)
	if err != nil {
		return nil, nil, err
	}
	options.Device = device
	if device == nil {
		where, err := placeOn(ctx, config, &options)
		if err != nil {
			return nil, nil, err
		}
		defer where.close()
	}
	for i, path := range paths {
		if !compile.IsModel(path) {
			continue
		}
		compiled, err := compile.Open(ctx, path, options)
		if err != nil {
			release()
			return nil, nil, err
		}
		opened = append(opened, compiled)
		paths[i] = compiled.Path()
	}
	return paths, release, nil
}
