package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/bench"
	"github.com/ireerun/ireerun/compile"
)

const maxBatch = 1 << 20

type benchmarkFlags struct {
	moduleFlags
	call callFlags

	timer                           bench.Timer
	batchSize, concurrency          int
	unit, filter                    string
	format, outPath, outFormat      string
	context                         map[string]string
	list, dryRun, tabular           bool
	reportAggregates, keepResults   bool
	displayAggregates, dispatchRows bool
	isModel                         bool
}

func (a *app) benchmarkCommand() *cobra.Command {
	f := &benchmarkFlags{timer: bench.Timer{Length: bench.Length{Time: 500 * time.Millisecond}}}
	command := &cobra.Command{
		Use:   "benchmark [MODULE]",
		Short: "Time the functions of a module, as iree-benchmark-module does",
		Long: `Time a function, or with no --function every export that needs no inputs, such as the compiler's
dispatch benchmarks. The report is in Google Benchmark's layout. CPU time includes the plugin processes'.

` + inputHelp,
		Example: `  ireerun benchmark --module=model.vmfb --function=main --input=@x.npy
  ireerun benchmark model.onnx --input=@x.npy
  ireerun benchmark --flagfile=flags --benchmark_repetitions=5 --benchmark_format=json`,
		Annotations: map[string]string{toleratesUnknownFlags: "yes"},
		RunE:        func(command *cobra.Command, args []string) error { return a.benchmark(command, f, args) },
	}
	f.register(command, "the command")
	flags := command.Flags()
	flags.Var(&f.timer.Length, "benchmark_min_time",
		"least time for each repetition, such as 2s, or a count of iterations, such as 100x")
	flags.Var(&f.timer.Warmup, "benchmark_min_warmup_time", "time to run before measuring")
	flags.IntVar(&f.timer.Repetitions, "benchmark_repetitions", 1,
		"how many times to measure; several also give a mean, median and deviation")
	flags.IntVar(&f.batchSize, "batch_size", 1, "iterations that one call stands for, or calls of a fenced function to queue at once")
	flags.IntVar(&f.concurrency, "batch_concurrency", 1, "independent chains into which a batch of fenced calls is split")
	choiceVar(command, &f.unit, "time_unit", "", "unit of the report, in place of ms, or us for dispatches", "ns", "us", "ms", "s")
	choiceVar(command, &f.format, "benchmark_format", "console", "layout of standard output", bench.Formats...)
	flags.StringVar(&f.outPath, "benchmark_out", "", "also write the report to this `file`")
	choiceVar(command, &f.outFormat, "benchmark_out_format", "json", "layout of that file", bench.Formats...)
	flags.StringVar(&f.filter, "benchmark_filter", "", "run the benchmarks that match this `regexp`, or after a - those that do not")
	flags.BoolVar(&f.list, "benchmark_list_tests", false, "list the benchmarks instead")
	flags.BoolVar(&f.dryRun, "benchmark_dry_run", false, "run each benchmark for one iteration")
	flags.BoolVar(&f.reportAggregates, "benchmark_report_aggregates_only", false, "leave out single repetitions")
	flags.BoolVar(&f.displayAggregates, "benchmark_display_aggregates_only", false, "the same, on standard output only")
	flags.BoolVar(&f.tabular, "benchmark_counters_tabular", false, "give items per second a column")
	flags.StringToStringVar(&f.context, "benchmark_context", nil, "facts to add to the report, as `key=value,...`")
	flags.BoolVar(&f.keepResults, "enable_output_processing", false, "print, save or compare the last call's results, as run does")
	f.call.register(command, "the `name` of the function (default all that need no inputs)")
	flags.BoolVar(&f.dispatchRows, "dispatch_statistics", false, "add a row for each dispatch, from a further run")
	a.protections.register(command)
	f.registerRest(command)
	command.MarkFlagsMutuallyExclusive("dispatch_statistics", "profile")
	command.MarkFlagsMutuallyExclusive("dispatch_statistics", "print_device_statistics")
	acceptUnused(command,
		unusedFlags{"benchmark_time_unit=", "as in the stock tool, --time_unit sets the unit"},
		unusedFlags{"benchmark_enable_random_interleaving", "repetitions run in order"},
		unusedFlags{"benchmark_color v= benchmark_perf_counters=", "the report is always the same plain text"})
	return command
}

func (a *app) benchmark(command *cobra.Command, f *benchmarkFlags, args []string) error {
	counts := map[string]int{
		"batch_size":            f.batchSize,
		"batch_concurrency":     f.concurrency,
		"benchmark_repetitions": f.timer.Repetitions,
	}
	for name, value := range counts {
		if value < 1 || value > maxBatch {
			return invalid("--%s is %d; it must be from 1 to %d", name, value, maxBatch)
		}
	}
	f.isModel = slices.ContainsFunc(slices.Concat(f.modules, args), compile.IsModel)
	a.noticeIdleFlags(command, f)
	f.sharesStdout = f.format == "console"
	ctx, cancel := f.timeout.apply(command.Context())
	defer cancel()
	return a.withSession(ctx, command, &f.moduleFlags, args, func(s *session) error {
		suite := &suite{ctx: ctx, session: s, flags: f}
		defer func() {
			suite.args.Close()
			suite.last.Close()
		}()
		if err := a.findBenchmarks(suite); err != nil {
			return err
		}
		if err := a.measure(suite); err != nil || !f.keepResults || !suite.called {
			return err
		}
		return a.handleResults(ctx, suite.last, &f.call)
	})
}

// callsOneFunction reports whether the flags ask for one function. For a .vmfb, as in the stock tool, only --function does.
func (f *benchmarkFlags) callsOneFunction() bool {
	return f.call.function != "" || f.isModel && len(f.call.inputs) > 0
}

// noticeIdleFlags points out flags that do nothing without another.
func (a *app) noticeIdleFlags(command *cobra.Command, f *benchmarkFlags) {
	if !f.callsOneFunction() && len(f.call.inputs) > 0 {
		a.noticeNoEffect("input", "it needs --function")
	}
	if !f.callsOneFunction() && f.keepResults {
		a.noticeNoEffect("enable_output_processing", "it needs --function")
		f.keepResults = false
	}
	for _, name := range []string{"output", "expected_output"} {
		if command.Flags().Changed(name) && !f.keepResults {
			a.noticeNoEffect(name, "it needs --enable_output_processing")
		}
	}
}
