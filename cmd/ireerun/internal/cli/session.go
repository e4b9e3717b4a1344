package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/trust"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/options"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	maxStdinModule = 2 << 30
	// abandonAfter is how long an ended command waits for a step that cannot be cancelled, such as a read from a pipe.
	abandonAfter = time.Second
)

// moduleFlags are the flags of every command that loads a module.
type moduleFlags struct {
	modules, devices, parameters, writableParameters []string
	timeout                                          timeout
	model                                            modelFlags

	traceExecution, printStatistics, printDispatches bool
	profile, moduleMode                              string
	listings                                         listingFlags

	// sharesStdout lets kernels print among the command's own lines, as under the stock tools.
	sharesStdout bool
	// writesConstants is set for tests, whose small constants must stay writable in a sandbox too.
	writesConstants bool
}

func (f *moduleFlags) register(command *cobra.Command, timeoutCovers string) {
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&f.modules, "module", nil,
		"the .vmfb `file`, a model to compile, or - for standard input; if repeated, the last imports from the others")
	flags.StringArrayVar(&f.devices, "device", nil,
		"a configured `device`, a driver or a URI such as hip://1; may be repeated (default the configured one, or local-task)")
	flags.StringArrayVar(&f.parameters, "parameters", nil,
		"weights in an .irpa, .safetensors or .gguf file or an index of shards, as `[scope=]file`; may be repeated")
	flags.StringArrayVar(&f.writableParameters, "writable_parameters", nil,
		"the same, for a `[scope=]file` that the module may write to")
	flags.Var(&f.timeout, "timeout", "give up on "+timeoutCovers+" after this long, such as 30s")
	flags.String("flagfile", "", "read more flags from this `file`, one on each line")
	f.model.register(command)
	command.ValidArgsFunction = completeModules
	completeWith(command, "module", completeModules)
}

// registerRest adds the flags that fewer people need, so that help shows them last.
func (f *moduleFlags) registerRest(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.profile, "profile", "", "write a timeline that Perfetto opens to this `file`, and list the slowest dispatches")
	flags.BoolVar(&f.printDispatches, "print_device_statistics", false, "list the slowest dispatches")
	flags.BoolVar(&f.printStatistics, "print_statistics", false, "print each device's use of memory")
	flags.BoolVar(&f.traceExecution, "trace_execution", false, "print each VM instruction as it runs")
	choiceVar(command, &f.moduleMode, "module_mode", "preload",
		"whether small constants are copied, so that kernels may write to them, or read-only, as is the default in a sandbox", "preload", "mmap")
	f.listings.register(flags)
	registerDriverFlags(flags)
	acceptUnused(command, unusedRuntimeFlags...)
}

func completeModules(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return append([]string{"vmfb"}, modelExtensions...), cobra.ShellCompDirectiveFilterFileExt
}

// timeout is the value of --timeout. Zero means none.
type timeout time.Duration

func (t *timeout) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	limit, err := options.ParseDuration(text)
	*t = timeout(limit)
	return err
}

func (t *timeout) String() string {
	if *t == 0 {
		return ""
	}
	return time.Duration(*t).String()
}

func (*timeout) Type() string { return "duration" }

func (t *timeout) apply(ctx context.Context) (context.Context, context.CancelFunc) {
	if *t == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, time.Duration(*t), status.Errorf(status.DeadlineExceeded, "--timeout=%s has passed", t))
}

// session is a runtime with the command's modules loaded.
type session struct {
	runtime *core.Runtime
	module  *core.Module
}

// withSession loads the modules and calls use, unless a flag asks for a listing instead.
// However that ends, it then prints the diagnostics that were asked for, and ends the plugins.
func (a *app) withSession(ctx context.Context, command *cobra.Command, f *moduleFlags, args []string, use func(*session) error) error {
	config, err := a.runtimeConfig(f.devices...)
	if err != nil {
		return err
	}
	if f.listings != (listingFlags{}) {
		return a.printListing(ctx, f.listings, command.Flags(), args, config)
	}
	if err := a.applyDriverFlags(command.Flags(), config.Devices); err != nil {
		return err
	}
	if err := f.takeModule(args); err != nil {
		return err
	}
	if trust.Sandboxed(config.Devices) && !f.writesConstants && !command.Flags().Changed("module_mode") {
		f.moduleMode = "mmap"
	}
	if f.sharesStdout {
		config.Stdout = a.stdout
	}
	config.Lazy = true // Plugins start while the module is read.
	runtime, err := core.Open(ctx, config)
	if err != nil {
		return err
	}
	defer runtime.Close()
	endProfile, err := a.startProfile(runtime, f.profile, f.printDispatches)
	if err != nil {
		return err
	}
	err = abandonable(ctx, func() error {
		module, err := a.load(ctx, runtime, f)
		if err != nil {
			return err
		}
		defer module.Close()
		if err := runtime.FlushOutput(ctx); err != nil {
			return err
		}
		return use(&session{runtime, module})
	})
	if f.printStatistics {
		printStatistics(a.stderr, runtime.Devices())
	}
	if profileErr := endProfile(); profileErr != nil {
		return errors.Join(err, profileErr)
	}
	return err
}

// takeModule lets the module be named without its flag.
func (f *moduleFlags) takeModule(args []string) error {
	if len(f.modules) == 0 && len(args) > 0 {
		f.modules = args[:1]
		args = args[1:]
	}
	switch {
	case len(args) > 0:
		return invalid("unexpected argument %q; quote a value that has spaces, as in --input='2xf32=1 2'", args[0])
	case len(f.modules) == 0:
		return invalid("no module is given; name one with --module=FILE")
	}
	return nil
}

// abandonable runs step, but stops waiting for it abandonAfter after the context ends.
func abandonable(ctx context.Context, step func() error) error {
	done := make(chan error, 1)
	go func() { done <- step() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(abandonAfter):
		return fmt.Errorf("%w, while a file was being read or written", status.FromContext(ctx))
	}
}

// isOrdinary reports whether an export is meant for users, as opposed to the compiler's own entry points.
func isOrdinary(name string) bool {
	return !strings.HasPrefix(name, "__") && !strings.Contains(name, "$")
}
