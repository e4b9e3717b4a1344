package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/bench"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/machine"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/profile"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/internal/filename"
)

// suite is the benchmarks of one module.
type suite struct {
	ctx context.Context
	*session
	flags      *benchmarkFlags
	benchmarks []bench.Benchmark

	args core.Results
	// last has the results of the latest call, if any was made.
	last   core.Results
	called bool
}

func (a *app) findBenchmarks(s *suite) error {
	if s.flags.callsOneFunction() {
		function, err := chooseFunction(s.module, s.flags.call.function)
		if err != nil {
			return err
		}
		if err := s.flags.call.arrangeOutputs(function); err != nil {
			return err
		}
		s.args, err = a.readArguments(s.ctx, s.module, function, s.flags.call.inputs)
		if err != nil {
			return err
		}
		if !function.Async() && s.flags.concurrency > 1 {
			a.noticeNoEffect("batch_concurrency", function.Name()+" is synchronous")
		}
		s.add(function, "ms", s.args)
		return nil
	}
	for _, function := range s.module.Functions() {
		switch kind := function.Code().Attribute("iree.benchmark"); {
		case kind == "dispatch":
			s.add(function, "us", []any{int32(s.flags.batchSize)})
		case kind == "entry", isOrdinary(function.Name()) && len(function.Inputs()) == 0:
			s.add(function, "ms", nil)
		}
	}
	return nil
}

func (s *suite) add(function *core.Function, unit string, args []any) {
	b := bench.Benchmark{
		Name:  "BM_" + function.Name() + bench.NameSuffix,
		Unit:  cmp.Or(s.flags.unit, unit),
		Batch: int64(s.flags.batchSize),
		Run:   func(steps int64) error { return s.callInTurn(function, args, steps) },
	}
	if chains := s.flags.concurrency; function.Async() && max(s.flags.batchSize, chains) > 1 {
		depth := (s.flags.batchSize + chains - 1) / chains
		b.Batch = int64(depth * chains)
		b.Run = func(steps int64) error { return s.callInChains(function, args, depth, steps) }
	}
	s.benchmarks = append(s.benchmarks, b)
}

func (s *suite) callInTurn(function *core.Function, args []any, steps int64) (err error) {
	s.called = true
	for ; steps > 0 && err == nil; steps-- {
		s.last.Close()
		s.last, err = function.Call(s.ctx, args...)
	}
	return err
}

// callInChains makes each step a batch: on every chain it queues depth calls, each after the one before, then waits for all.
func (s *suite) callInChains(function *core.Function, args []any, depth int, steps int64) error {
	s.called = true
	chains := make([]*core.Semaphore, s.flags.concurrency)
	for i := range chains {
		chains[i] = s.runtime.NewSemaphore(fmt.Sprintf("chain %d", i))
		defer chains[i].Close()
	}
	ends := make([]*core.Fence, len(chains))
	for value := uint64(1); steps > 0; steps-- {
		clear(ends)
		for range depth {
			for i, chain := range chains {
				s.last.Close() // Queued work holds what it uses.
				signal := chain.At(value)
				var err error
				s.last, err = function.Start(s.ctx, ends[i], signal, args...)
				if err != nil {
					return err
				}
				ends[i] = signal
			}
			value++
		}
		if err := core.Join(ends...).Wait(s.ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *suite) filter() error {
	pattern, exclude := strings.CutPrefix(s.flags.filter, "-")
	if pattern == "" || pattern == "all" {
		return nil
	}
	matcher, err := regexp.Compile(pattern)
	if err != nil {
		return invalid("--benchmark_filter: %w", err)
	}
	s.benchmarks = slices.DeleteFunc(s.benchmarks, func(b bench.Benchmark) bool { return matcher.MatchString(b.Name) == exclude })
	return nil
}

func (a *app) measure(s *suite) error {
	f := s.flags
	if err := s.filter(); err != nil {
		return err
	}
	if len(s.benchmarks) == 0 {
		a.notice("no benchmark matches; a function that takes inputs runs only with --input and, for a .vmfb, --function")
		return nil
	}
	if f.list {
		for _, b := range s.benchmarks {
			fmt.Fprintln(a.stdout, b.Name)
		}
		return nil
	}
	display := &bench.Report{
		Format:         f.format,
		Out:            a.stdout,
		Log:            a.stderr,
		Tabular:        f.tabular,
		AggregatesOnly: f.reportAggregates || f.displayAggregates,
	}
	if f.outPath == "" {
		return s.report(display)
	}
	file, err := filename.Create(f.outPath)
	if err != nil {
		return invalid("--benchmark_out: %w", err)
	}
	saved := &bench.Report{Format: f.outFormat, Out: file, Log: file, Tabular: f.tabular, AggregatesOnly: f.reportAggregates}
	err = s.report(display, saved)
	return errors.Join(err, file.Close())
}

func (s *suite) report(reports ...*bench.Report) error {
	timer := s.flags.timer
	if s.flags.dryRun {
		timer = bench.Timer{Length: bench.Length{Iterations: 1}, Repetitions: 1}
	}
	timer.Clock = s.clock()
	for _, report := range reports {
		report.Dispatches = s.flags.dispatchRows
		report.Begin(s.benchmarks, timer.Repetitions, s.flags.context)
	}
	var err error
	for i := 0; i < len(s.benchmarks) && err == nil; i++ {
		var rows []bench.Row
		rows, err = timer.Measure(s.benchmarks[i], i)
		if err == nil && s.flags.dispatchRows {
			rows, err = s.addDispatchRows(s.benchmarks[i], rows)
		}
		for _, report := range reports {
			err = cmp.Or(err, report.Add(rows))
		}
	}
	for _, report := range reports {
		err = cmp.Or(err, report.End())
	}
	return err
}

// addDispatchRows runs a measured benchmark again, one profiled step at a time, and adds a row for each of its kernels.
func (s *suite) addDispatchRows(b bench.Benchmark, rows []bench.Row) ([]bench.Row, error) {
	iterations := rows[0].Iterations * int64(rows[0].Repetitions)
	var totals profile.Totals
	for range iterations / b.Batch {
		s.runtime.StartProfile()
		err := b.Run(1)
		totals.Add(s.runtime.StopProfile())
		if err != nil {
			return rows, err
		}
	}
	for _, d := range totals.Slowest() {
		row := rows[0].DispatchRow(d.Name, iterations, d.Count, d.Total, d.Percent)
		row.RunBy = d.RunBy
		rows = append(rows, row)
	}
	return rows, nil
}

// clock returns a function that reads the wall time, and the processor time of this process and its plugins.
func (s *suite) clock() func() (wall, cpu time.Duration) {
	origin := clock.Now()
	return func() (wall, cpu time.Duration) {
		pids := []int{os.Getpid()}
		for _, device := range s.runtime.Devices() {
			pids = append(pids, device.Status().PIDs...)
		}
		slices.Sort(pids)
		for _, pid := range slices.Compact(pids) {
			cpu += machine.CPUTime(pid)
		}
		return clock.Since(origin), cpu
	}
}
