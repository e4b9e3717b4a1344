package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inspect"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/profile"
	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// inspection is a module's report, and what came of loading it here.
type inspection struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
	*inspect.Report
	// Weights is nil unless the module has parameters, and a stamped file lies beside it.
	Weights *inspect.Weights `json:"weights,omitempty"`
	// Runnable is nil if no load was tried.
	Runnable *bool  `json:"runnable"`
	Reason   string `json:"reason,omitempty"`
	// RunBy says who runs each dispatch. It is nil unless the module has loaded.
	RunBy map[string]string `json:"run_by,omitempty"`
}

func (a *app) inspectCommand() *cobra.Command {
	f := &moduleFlags{timeout: timeout(time.Minute)}
	var asJSON, disassemble, static bool
	command := &cobra.Command{
		Use:   "inspect MODULE",
		Short: "Describe a module, and say whether it can run here",
		Long: `Describe a module: its functions, the devices, formats and parameters that it needs, its dispatches,
and which compilers write such a file. To learn whether it can run here, inspect loads it as run would.`,
		Example: `  ireerun inspect model.vmfb
  ireerun inspect model.vmfb --parameters=model=weights.irpa --json
  ireerun inspect model.vmfb --disassemble`,
		RunE: func(command *cobra.Command, args []string) error {
			if err := f.takeModule(args); err != nil {
				return err
			}
			result := inspection{File: f.modules[len(f.modules)-1]}
			if static && slices.ContainsFunc(f.modules, compile.IsModel) {
				return invalid("--static runs nothing, so it cannot compile a model; leave it out, or inspect what ireerun compile writes")
			}
			paths, release, err := a.compileToInspect(command, f)
			if err != nil {
				return err
			}
			defer release()
			f.modules = paths
			f.model = modelFlags{}
			path := paths[len(paths)-1]
			err = readModule(path, func(module *vm.Module, size int64) (err error) {
				if disassemble {
					out := bufio.NewWriter(a.stdout)
					return errors.Join(module.Disassemble(out), out.Flush())
				}
				result.Bytes = size
				result.Report, err = inspect.Describe(module)
				return err
			})
			if err != nil || disassemble {
				return err
			}
			if len(result.Parameters) > 0 {
				result.Weights = inspect.WeightsBeside(path)
			}
			if !static {
				a.tryLoad(command, f, &result)
			}
			if err := status.FromContext(command.Context()); err != nil {
				return err
			}
			if asJSON {
				return writeJSON(a.stdout, result)
			}
			return result.print(a.stdout)
		},
	}
	f.register(command, "the load")
	a.protections.register(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVar(&disassemble, "disassemble", false, "print the bytecode instead")
	command.Flags().BoolVar(&static, "static", false, "only read the file: start no device and run none of its code")
	command.MarkFlagsMutuallyExclusive("json", "disassemble")
	registerDriverFlags(command.Flags())
	acceptUnused(command, unusedFlags{ // So that the flag file of a run will do.
		"function= input= output= expected_output= output_max_element_count= equality_mode= expected_rtol= " +
			"expected_f16_threshold= expected_bf16_threshold= expected_f32_threshold= expected_f64_threshold=",
		"inspect calls no function",
	})
	return command
}

// compileToInspect keeps to --timeout only if that is given, since the default suits a load.
func (a *app) compileToInspect(command *cobra.Command, f *moduleFlags) (paths []string, release func(), err error) {
	var limit timeout
	if command.Flag("timeout").Changed {
		limit = f.timeout
	}
	ctx, cancel := limit.apply(command.Context())
	defer cancel()
	return a.compileModules(ctx, f, nil)
}

func (a *app) tryLoad(command *cobra.Command, f *moduleFlags, result *inspection) {
	err := a.withSession(command.Context(), command, f, nil, func(s *session) error {
		takenOver := s.module.TakenOver()
		result.AddDispatches(maps.Keys(takenOver))
		result.RunBy = map[string]string{}
		for _, name := range result.Dispatches {
			result.RunBy[name] = profile.RunBy(takenOver[name])
		}
		return nil
	})
	result.Runnable = new(err == nil)
	if err != nil {
		result.Reason = describe(err)
	}
}

// readModule verifies the module in a file and calls use, after which the module is no longer valid.
func readModule(path string, use func(module *vm.Module, size int64) error) error {
	info, err := os.Stat(path)
	if err != nil {
		return status.Errorf(status.NotFound, "%w", err)
	}
	if !info.Mode().IsRegular() {
		return invalid("%s is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	module, err := vm.Load(file, info.Size())
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return use(module, info.Size())
}

// completeFunctions offers the exports of the module that the command line names so far.
func completeFunctions(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	modules, _ := command.Flags().GetStringArray("module")
	modules = slices.Concat(args, modules)
	if len(modules) > 0 {
		_ = readModule(modules[len(modules)-1], func(module *vm.Module, _ int64) error {
			for _, export := range module.Exports() {
				if isOrdinary(export.Name()) {
					names = append(names, printable(export.Name()))
				}
			}
			return nil
		})
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (r inspection) describeDispatch(name string) string {
	if runBy, known := r.RunBy[name]; known {
		return fmt.Sprintf("%s, run by %s", name, runBy)
	}
	return name
}

func (r inspection) print(w io.Writer) error {
	out := bufio.NewWriter(w)
	section := func(title string, lines ...string) { printSection(out, title, lines) }
	state := "stateless"
	if r.Stateful {
		state = "stateful"
	}
	section("Module", fmt.Sprintf("%s (%s, %s, %s)", r.Name, r.File, humanize.IBytes(uint64(r.Bytes)), state))
	section("Compilers", fmt.Sprintf("IREE %s (bytecode %s)", r.Compilers, r.BytecodeVersion))
	var functions []string
	for _, f := range r.Functions {
		functions = append(functions, f.Signature)
		functions = append(functions, each(f.Bounds, func(line string) string { return "  " + line })...)
	}
	section("Functions", functions...)
	section("Imports", cmp.Or(strings.Join(r.Imports, ", "), "none"))
	section("Devices", cmp.Or(strings.Join(r.Devices, ", "), "none"))
	section("Executables", each(r.Executables, func(e inspect.Executable) string {
		return e.Format + ", " + humanize.IBytes(uint64(e.Bytes))
	})...)
	section("Dispatches", each(r.Dispatches, r.describeDispatch)...)
	section("Parameters", each(r.Parameters, func(p inspect.Parameter) string {
		if p.Bytes == 0 {
			return p.Scope + "::" + p.Key
		}
		return fmt.Sprintf("%s::%s, %s", p.Scope, p.Key, humanize.IBytes(p.Bytes))
	})...)
	if r.Weights != nil {
		section("Weights", r.Weights.String())
	}
	switch {
	case r.Runnable == nil:
	case *r.Runnable:
		section("Runs here", "yes")
	default:
		section("Runs here", strings.Split("no: "+r.Reason, "\n")...)
	}
	return out.Flush()
}
