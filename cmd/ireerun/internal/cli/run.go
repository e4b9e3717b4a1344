package cli

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/tensorio"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/spell"
)

const inputHelp = `An input is one of:
  2x2xf32=1 2 3 4   a tensor; no values means zeros, and one value fills it
  5                 a scalar, or a tensor whose type the signature gives
  @x.npy            a .npy or .npz file; +x.npy is its next array, *x.npy all the rest, @x.npz:NAME one by name
  2x2xf32=@x.bin    raw little-endian bytes; =+x.bin continues in the file
  &4xf32            a plain buffer, such as storage for an output
  (null)            a null reference
  NAME=...          any of these, for the input of that name; name all inputs or none`

// callFlags say what to call and what to do with the results.
type callFlags struct {
	function                  string
	inputs, outputs, expected []string
	maxElements               int
	equality                  string
	f16, bf16, f32, f64, rtol float64
}

func (f *callFlags) register(command *cobra.Command, functionUsage string) {
	flags := command.Flags()
	flags.StringVar(&f.function, "function", "", functionUsage)
	flags.StringArrayVar(&f.inputs, "input", nil, "a `value` for each argument, in order or as NAME=VALUE")
	flags.StringArrayVar(&f.outputs, "output", nil,
		"for each result, a `place`: @file (.npy or raw), +file to append, - to print, or nothing")
	flags.StringArrayVar(&f.expected, "expected_output", nil, "for each result, the `value` that it must have, or (ignored)")
	flags.IntVar(&f.maxElements, "output_max_element_count", 1024, "how many elements of a tensor to print")
	choiceVar(command, &f.equality, "equality_mode", "approximate", "how to compare floats",
		"approximate", "exact", "absolute", "relative")
	flags.Float64Var(&f.f16, "expected_f16_threshold", 0.001, "absolute tolerance for f16")
	flags.Float64Var(&f.bf16, "expected_bf16_threshold", 0.01, "absolute tolerance for bf16")
	flags.Float64Var(&f.f32, "expected_f32_threshold", 0.0001, "absolute tolerance for f32")
	flags.Float64Var(&f.f64, "expected_f64_threshold", 0.0001, "absolute tolerance for f64")
	flags.Float64Var(&f.rtol, "expected_rtol", 1e-5, "relative tolerance for all floats")
	completeWith(command, "function", completeFunctions)
}

// arrangeOutputs replaces values that are given by name with one for each result, in order.
func (f *callFlags) arrangeOutputs(function *core.Function) (err error) {
	names := namesOf(function.Outputs())
	f.outputs, err = tensorio.OutputsInOrder(f.outputs, names, "")
	if err != nil {
		return err
	}
	f.expected, err = tensorio.OutputsInOrder(f.expected, names, "(ignored)")
	return err
}

// tolerance reads the thresholds by --equality_mode. The modes absolute and relative are those of IREE 3.5 to 3.11.
func (f *callFlags) tolerance() hostvalue.Tolerance {
	tolerance := hostvalue.Tolerance{}
	thresholds := map[element.Type]float64{element.F16: f.f16, element.BF16: f.bf16, element.F32: f.f32, element.F64: f.f64}
	for t, threshold := range thresholds {
		switch f.equality {
		case "approximate":
			tolerance[t] = hostvalue.Margin{Absolute: threshold, Relative: f.rtol}
		case "absolute":
			tolerance[t] = hostvalue.Margin{Absolute: threshold}
		case "relative":
			tolerance[t] = hostvalue.Margin{Relative: threshold}
		}
	}
	return tolerance
}

func (a *app) runCommand() *cobra.Command {
	modules := moduleFlags{sharesStdout: true}
	var call callFlags
	command := &cobra.Command{
		Use:   "run [MODULE]",
		Short: "Call a function of a module, as iree-run-module does",
		Long:  "Call a function of a module, and print, save or compare its results.\n\n" + inputHelp,
		Example: `  ireerun run --module=model.vmfb --input='4xf32=1 2 3 4'
  ireerun run model.vmfb --input @x.npy --output @y.npy --timeout 30s
  ireerun run model.vmfb --input @x.npy --expected_output @want.npy`,
		RunE: func(command *cobra.Command, args []string) error {
			ctx, cancel := modules.timeout.apply(command.Context())
			defer cancel()
			return a.withSession(ctx, command, &modules, args, func(s *session) error { return a.run(ctx, s, &call) })
		},
	}
	modules.register(command, "the command")
	call.register(command, "the `name` of the function (default the module's only one)")
	a.protections.register(command)
	modules.registerRest(command)
	return command
}

func (a *app) run(ctx context.Context, s *session, f *callFlags) error {
	function, err := chooseFunction(s.module, f.function)
	if err != nil {
		return err
	}
	if err := f.arrangeOutputs(function); err != nil {
		return err
	}
	args, err := a.readArguments(ctx, s.module, function, f.inputs)
	if err != nil {
		return err
	}
	defer args.Close()
	if len(f.outputs) > 0 && len(f.expected) == 0 {
		if err := tensorio.CheckOutputs(f.outputs, len(function.Outputs())); err != nil {
			return err
		}
	}
	fmt.Fprintf(a.stdout, "EXEC @%s\n", function.Name())
	results, err := function.Call(ctx, args...)
	if err != nil {
		return err
	}
	defer results.Close()
	if err := s.runtime.FlushOutput(ctx); err != nil {
		return err
	}
	return a.handleResults(ctx, results, f)
}

func chooseFunction(module *core.Module, name string) (*core.Function, error) {
	if name != "" {
		return module.Function(strings.TrimPrefix(name, "@"))
	}
	var names []string
	for _, function := range module.Functions() {
		if isOrdinary(function.Name()) {
			names = append(names, function.Name())
		}
	}
	if len(names) != 1 {
		return nil, invalid("the module has %d functions, so name one with --function; %s", len(names), spell.Hint("", names))
	}
	return module.Function(names[0])
}

// handleResults compares, saves or prints results.
func (a *app) handleResults(ctx context.Context, results core.Results, f *callFlags) error {
	values, err := download(ctx, results)
	if err != nil {
		return err
	}
	limit := f.maxElements
	if limit < 0 {
		limit = math.MaxInt
	}
	switch {
	case len(f.expected) == 0 && len(f.outputs) == 0:
		return hostvalue.Print(a.stdout, values, limit)
	case len(f.expected) == 0:
		return tensorio.Write(a.stdout, f.outputs, values, limit)
	case len(f.outputs) > 0:
		a.noticeNoEffect("output", "results are only compared when --expected_output is given")
	}
	expected, err := tensorio.ReadExpected(f.expected, values, a.notice)
	if err != nil {
		return err
	}
	matched, err := hostvalue.Compare(a.stdout, a.stderr, expected, values, f.tolerance())
	if err == nil && !matched {
		return exitStatus(1)
	}
	return err
}
