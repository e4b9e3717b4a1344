package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/clock"
)

type checkFlags struct {
	moduleFlags
	filter                                  string
	repeat                                  int
	expectFailure, list, failFast, disabled bool
	brief, printTime                        bool
}

func (a *app) checkCommand() *cobra.Command {
	f := &checkFlags{}
	command := &cobra.Command{
		Use:   "check [MODULE]",
		Short: "Run the tests in a module, as iree-check-module does",
		Long: `Run each export as a test, with fresh globals. A test fails if it returns an error or misses an
expectation of the check dialect. The report is in GoogleTest's layout.`,
		Example:     "  ireerun check --module=tests.vmfb --gtest_filter='*matmul*'",
		Annotations: map[string]string{toleratesUnknownFlags: "yes"},
		RunE:        func(command *cobra.Command, args []string) error { return a.check(command, f, args) },
	}
	f.register(command, "the load, and on each test,")
	flags := command.Flags()
	flags.BoolVar(&f.expectFailure, "expect_failure", false, "succeed only if a test fails")
	flags.StringVar(&f.filter, "gtest_filter", "*", "the tests to run, as `patterns`: wanted:wanted-unwanted:unwanted")
	flags.BoolVar(&f.list, "gtest_list_tests", false, "list the tests instead")
	flags.IntVar(&f.repeat, "gtest_repeat", 1, "how many times to run the tests; -1 is without end")
	flags.BoolVar(&f.failFast, "gtest_fail_fast", false, "stop at the first failure")
	flags.BoolVar(&f.disabled, "gtest_also_run_disabled_tests", false, "also run tests whose names start with DISABLED_")
	flags.BoolVar(&f.brief, "gtest_brief", false, "print only failures and the summary")
	flags.BoolVar(&f.printTime, "gtest_print_time", true, "print how long tests take")
	a.protections.register(command)
	f.registerRest(command)
	acceptUnused(command,
		unusedFlags{"gtest_shuffle gtest_random_seed=", "tests run in the module's order"},
		unusedFlags{
			"gtest_color= gtest_output= gtest_print_utf8 gtest_stack_trace_depth= gtest_stream_result_to=",
			"the report is plain text on standard output",
		},
		unusedFlags{
			"gtest_break_on_failure gtest_throw_on_failure gtest_catch_exceptions gtest_death_test_style= " +
				"gtest_recreate_environments_when_repeating",
			"it concerns tests written in C++",
		})
	return command
}

func (a *app) check(command *cobra.Command, f *checkFlags, args []string) error {
	f.sharesStdout = true
	f.writesConstants = true
	err := a.withSession(command.Context(), command, &f.moduleFlags, args, func(s *session) error {
		c := checker{checkFlags: f, session: s, out: a.stdout}
		return c.run(command.Context())
	})
	_, reported := errors.AsType[exitStatus](err)
	switch {
	case command.Context().Err() != nil:
	case f.expectFailure && err == nil:
		fmt.Fprintln(a.stdout, "Test passed but expected failure")
		return exitStatus(1)
	case f.expectFailure:
		if !reported {
			a.notice("the failure is " + describe(err))
		}
		fmt.Fprintln(a.stdout, "Test failed as expected")
		return nil
	case err != nil:
		fmt.Fprintln(a.stdout, "Test failed")
	}
	return err
}

// test is an export, with the name and the number by which GoogleTest would know it.
type test struct {
	function *core.Function
	name     string
	ordinal  int
}

func (t test) withOrdinal() string {
	return fmt.Sprintf("%s, where GetParam() = %d", t.name, t.ordinal)
}

// checker runs the tests of a module and reports on them as GoogleTest does.
type checker struct {
	*checkFlags
	*session
	out  io.Writer
	used bool // The module's globals are no longer fresh.
}

func (c *checker) run(ctx context.Context) error {
	tests, err := c.findTests()
	if err != nil {
		return err
	}
	if c.list {
		fmt.Fprintf(c.out, "%s.\n", c.module.Code().Name())
		for _, t := range tests {
			fmt.Fprintf(c.out, "  %s  # GetParam() = %d\n", t.function.Name(), t.ordinal)
		}
		return nil
	}
	for round := 1; round <= c.repeat || c.repeat < 0; round++ {
		if c.repeat != 1 {
			c.progress("\nRepeating all tests (iteration %d) . . .\n\n", round)
		}
		if !c.runRound(ctx, tests) {
			err = exitStatus(1)
		}
		if ctx.Err() != nil || err != nil && c.failFast {
			return exitStatus(1)
		}
	}
	return err
}

func (c *checker) findTests() ([]test, error) {
	var tests []test
	wanted, unwanted, _ := strings.Cut(c.filter, "-")
	code := c.module.Code()
	for _, function := range c.module.Functions() {
		if !isOrdinary(function.Name()) {
			continue
		}
		if len(function.Inputs())+len(function.Outputs()) > 0 {
			return nil, invalid("a test takes and returns nothing, but the module exports %s; call that with ireerun run", function)
		}
		t := test{function, code.Name() + "." + function.Name(), slices.Index(code.Exports(), function.Code())}
		enabled := c.disabled || !strings.HasPrefix(function.Name(), "DISABLED_")
		isWanted := wanted == "" || matchesAny(wanted, t.name)
		if enabled && isWanted && !matchesAny(unwanted, t.name) {
			tests = append(tests, t)
		}
	}
	return tests, nil
}

func matchesAny(patterns, name string) bool {
	return slices.ContainsFunc(strings.Split(patterns, ":"), func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// runRound runs the tests once, and reports whether all passed.
func (c *checker) runRound(ctx context.Context, tests []test) bool {
	if c.filter != "*" {
		c.progress("Note: Google Test filter = %s\n", c.filter)
	}
	suites := count(min(len(tests), 1), "test suite")
	name := c.module.Code().Name()
	start := clock.Now()
	c.progress("[==========] Running %s from %s.\n", count(len(tests), "test"), suites)
	var failed []test
	ran := 0
	if len(tests) > 0 {
		c.progress("[----------] Global test environment set-up.\n[----------] %s from %s\n", count(len(tests), "test"), name)
		for _, t := range tests {
			failedFast := c.failFast && len(failed) > 0
			if failedFast || ctx.Err() != nil {
				break
			}
			if !c.runTest(ctx, t) {
				failed = append(failed, t)
			}
			ran++
		}
		if c.printTime {
			c.progress("[----------] %s from %s%s\n\n", count(ran, "test"), name, c.elapsed(start, " total"))
		}
		c.progress("[----------] Global test environment tear-down\n")
	}
	fmt.Fprintf(c.out, "[==========] %s from %s ran.%s\n", count(ran, "test"), suites, c.elapsed(start, " total"))
	fmt.Fprintf(c.out, "[  PASSED  ] %s.\n", count(ran-len(failed), "test"))
	if len(failed) > 0 && !c.brief {
		fmt.Fprintf(c.out, "[  FAILED  ] %s, listed below:\n", count(len(failed), "test"))
		for _, t := range failed {
			fmt.Fprintf(c.out, "[  FAILED  ] %s\n", t.withOrdinal())
		}
		fmt.Fprintf(c.out, "\n%2d FAILED %s\n", len(failed), strings.ToUpper(plural(len(failed), "test")))
	}
	return len(failed) == 0
}

func (c *checker) runTest(ctx context.Context, t test) bool {
	c.progress("[ RUN      ] %s\n", t.name)
	start := clock.Now()
	ctx, cancel := c.timeout.apply(ctx)
	defer cancel()
	var err error
	if c.used {
		err = c.module.Reset(ctx)
	}
	c.used = true
	if err == nil {
		_, err = t.function.Call(ctx)
		err = cmp.Or(err, c.runtime.FlushOutput(ctx))
	}
	if err != nil {
		fmt.Fprintf(c.out, "%s: Failure\n%s\n[  FAILED  ] %s%s\n", t.name, describe(err), t.withOrdinal(), c.elapsed(start, ""))
		return false
	}
	c.progress("[       OK ] %s%s\n", t.name, c.elapsed(start, ""))
	return true
}

// progress prints what --gtest_brief leaves out.
func (c *checker) progress(format string, args ...any) {
	if !c.brief {
		fmt.Fprintf(c.out, format, args...)
	}
}

func (c *checker) elapsed(start time.Time, suffix string) string {
	if !c.printTime {
		return ""
	}
	return fmt.Sprintf(" (%d ms%s)", clock.Since(start).Milliseconds(), suffix)
}
