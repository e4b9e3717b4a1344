package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/filename"
	"github.com/ireerun/ireerun/internal/status"
)

func (a *app) load(ctx context.Context, runtime *core.Runtime, f *moduleFlags) (*core.Module, error) {
	options := parameterOptions(f.parameters, core.WithParameters)
	options = append(options, parameterOptions(f.writableParameters, core.WithWritableParameters)...)
	options = append(options, core.WithTensorTrace(a.stderr))
	if f.moduleMode != "mmap" {
		options = append(options, core.WithWritableConstants())
	}
	if f.traceExecution {
		options = append(options, core.WithExecutionTrace(a.stderr))
	}
	piped, err := a.readPipedModule(f.modules)
	if err != nil {
		return nil, err
	}
	ctx, cancel := f.timeout.apply(ctx)
	defer cancel()
	paths, release, err := a.compileModules(ctx, f, runtime.Devices()[0])
	if err != nil {
		return nil, err
	}
	defer release()
	last := len(paths) - 1
	main := paths[last]
	for _, path := range paths[:last] {
		if path == "-" {
			options = append(options, core.WithLibraryBytes(piped))
		} else {
			options = append(options, core.WithLibrary(path))
		}
	}
	if !f.traceExecution {
		defer showProgress(a.stderr, func() string { return fmt.Sprintf("loading %.32s: %s", f.modules[last], activity(runtime)) })()
	}
	if main == "-" {
		return runtime.LoadBytes(ctx, piped, options...)
	}
	return runtime.Load(ctx, main, options...)
}

// readPipedModule returns standard input if one of the paths stands for it. It refuses the path of a native module.
func (a *app) readPipedModule(paths []string) ([]byte, error) {
	for _, path := range paths {
		extension, _, _ := strings.Cut(filename.Ext(path), "@")
		if extension == ".so" || extension == ".dylib" || extension == ".dll" {
			return nil, status.Errorf(status.Unimplemented,
				"%s is a native module, which ireerun does not load; a Go program can supply its functions with core.WithHostModule", path)
		}
	}
	if !slices.Contains(paths, "-") {
		return nil, nil
	}
	data, err := io.ReadAll(io.LimitReader(a.stdin, maxStdinModule+1))
	if len(data) > maxStdinModule {
		return nil, status.Errorf(status.ResourceExhausted,
			"the module on standard input is larger than %d GiB; save it to a file", maxStdinModule>>30)
	}
	return data, err
}

func parameterOptions(values []string, option func(scope, path string) core.LoadOption) []core.LoadOption {
	var options []core.LoadOption
	for _, value := range values {
		options = append(options, option(splitScope(value)))
	}
	return options
}

// splitScope reads a value of --parameters, which is SCOPE=PATH or PATH.
func splitScope(value string) (scope, path string) {
	scope, path, scoped := strings.Cut(value, "=")
	if !scoped {
		return "", value
	}
	return scope, path
}
