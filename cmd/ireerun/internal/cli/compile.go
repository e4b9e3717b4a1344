package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inspect"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/trust"
	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/internal/status"
)

const installPyTorch = "pytorch"

type compileFlags struct {
	modelFlags
	output, device, install string
	tune                    bool
	inputs, parameters      []string
	timeout                 timeout
}

func (a *app) compileCommand() *cobra.Command {
	f := &compileFlags{}
	command := &cobra.Command{
		Use:   "compile MODEL",
		Short: "Compile an ONNX, PyTorch or MLIR model to a module",
		Long: `Compile an .onnx, .pt2 or .mlir file with the stock IREE compiler. Large weights go into an .irpa file beside
the module, where loading finds them. Flags that are not listed here go to the compiler, as --name or --name=value.

The other commands take a model's file in place of a module, and compile it into a cache.`,
		Example: `  ireerun compile --install
  ireerun compile model.onnx -o model.vmfb
  ireerun compile model.onnx --device=x86-64-v3 --shape=input_ids=1x128 --tune`,
		Annotations:       map[string]string{passesAllFlags: "yes"},
		ValidArgsFunction: completeModels,
		RunE: func(command *cobra.Command, args []string) error {
			ctx, cancel := f.timeout.apply(command.Context())
			defer cancel()
			return a.compile(ctx, f, args)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.output, "output", "o", "", "the module's `file` (default the model's name with .vmfb, in the working folder)")
	flags.StringVar(&f.device, "device", "",
		"a `device` as for run, or a target: host, x86-64, x86-64-v2 to -v4, arm64, vmvx, vulkan, or a GPU such as gfx942 or sm_80")
	f.register(command)
	flags.BoolVar(&f.tune, "tune", false, "time every recipe on the device, and keep the fastest that gives the same results")
	flags.StringArrayVar(&f.inputs, "input", nil, "for --tune, a `value` for each argument, as for run (default made-up values)")
	flags.StringArrayVar(&f.parameters, "parameters", nil, "for --tune, weights that the model does not hold, as `[scope=]file`")
	choiceVar(command, &f.install, "install", "", "download the compiler into your cache; --install=pytorch adds torch",
		"compiler", installPyTorch)
	flags.Lookup("install").NoOptDefVal = "compiler"
	a.protections.register(command)
	flags.Var(&f.timeout, "timeout", "give up on the command after this long, such as 5m")
	flags.String("flagfile", "", "read more flags from this `file`, one on each line")
	command.MarkFlagsMutuallyExclusive("tune", "recipe")
	return command
}

func (a *app) compile(ctx context.Context, f *compileFlags, args []string) error {
	if f.install != "" && len(args) > 0 && args[0] == installPyTorch { // It was typed with a space.
		f.install = installPyTorch
		args = args[1:]
	}
	switch {
	case len(args) > 1:
		return invalid("unexpected argument %q; name the module with -o, and give a compiler's flag its value as --name=value", args[1])
	case len(args) == 0 && f.install == "":
		return invalid("no model is given; name an .onnx, .pt2 or .mlir file")
	}
	if len(f.inputs) > 0 && !f.tune {
		a.noticeNoEffect("input", "it needs --tune; to fix an input's shape, use --shape")
	}
	if len(f.parameters) > 0 && !f.tune {
		a.noticeNoEffect("parameters", "it needs --tune")
	}
	if a.protections != (protectionFlags{}) && !f.tune {
		return invalid("--sandbox, --zero_memory and --guard_buffers are for the runs of --tune; the compiler itself is never confined")
	}
	if f.install != "" {
		if err := a.install(ctx, f); err != nil || len(args) == 0 {
			return err
		}
	}
	return a.compileFile(ctx, f, args[0])
}

func (a *app) install(ctx context.Context, f *compileFlags) error {
	steps := a.newSteps(f.verbose)
	dir, err := compile.Install(ctx, compile.InstallOptions{PyTorch: f.install == installPyTorch, Progress: steps.begin, Log: steps.log()})
	steps.end()
	if err == nil {
		fmt.Fprintln(a.stdout, "installed in", dir)
	}
	return err
}

func (a *app) compileFile(ctx context.Context, f *compileFlags, model string) error {
	output := f.output
	if output == "" {
		output = strings.TrimSuffix(filepath.Base(model), filepath.Ext(model)) + ".vmfb"
	}
	steps := a.newSteps(f.verbose)
	defer steps.end()
	options, err := a.compileOptions(&f.modelFlags, steps)
	if err != nil {
		return err
	}
	where, err := a.chooseTarget(ctx, f.device, &options)
	if err != nil {
		return err
	}
	defer where.close()
	if f.tune {
		if err := trust.CheckModel(model, where.config.Devices); err != nil {
			return err
		}
		if _, err := os.Stat(filepath.Dir(output)); err != nil { // Before the long part.
			return status.Errorf(status.NotFound, "there is no folder to save the module in: %w", err)
		}
		if options.NoCache { // The winner must last until it is saved.
			options.NoCache = false
			options.CacheDir, err = os.MkdirTemp("", "ireerun-tune-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(options.CacheDir)
		}
		t := tuner{app: a, model: model, options: options, config: where.config, inputs: f.inputs, parameters: f.parameters, steps: steps}
		options.Recipe, err = t.run(ctx)
		if err != nil {
			return err
		}
	}
	recipe, err := compile.File(ctx, model, output, options)
	if err != nil {
		return err
	}
	steps.end()
	return a.reportFiles(output, recipe)
}

func (a *app) reportFiles(output, recipe string) error {
	info, err := os.Stat(output)
	if err != nil {
		return err
	}
	files := fmt.Sprintf("%s (%s)", output, humanize.IBytes(uint64(info.Size())))
	if weights := inspect.WeightsBeside(output); weights != nil && weights.Matches {
		files += fmt.Sprintf(" and %s (%s)", weights.File, humanize.IBytes(uint64(weights.Bytes)))
	}
	_, err = fmt.Fprintf(a.stdout, "wrote %s, with the recipe %s\n", files, recipe)
	return err
}
