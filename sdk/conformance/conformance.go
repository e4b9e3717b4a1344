// Package conformance checks that a driver keeps the contract of package hal.
//
// It drives the device as a module would, in a real plugin process, and compares the device's memory with a model after
// every step. [Test] runs it in a Go test, and `ireerun conformance` calls [Run].
//
// The suite brings its kernels in the formats of the stock CPU and GPU drivers. For another format, build the six kernels
// that kernels/kernels.mlir in this package defines, and pass them in [Target].
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

// checkTimeout ends a check that hangs. None comes near it on a working device.
const checkTimeout = time.Minute

// Target is the device to check.
type Target struct {
	// Device is the name of one of Config's devices, or else a driver's name or URI. Empty means Config's first device.
	Device string
	// Config says where plugins are, and may set the device up. Other devices and any fallback are left alone.
	Config core.Config
	// Kernels holds the suite's kernels as one executable for each format. They are preferred to those built in.
	// If the device takes none of the formats, the checks that need kernels are skipped.
	Kernels map[string][]byte
}

// Outcome is how a check ended.
type Outcome string

// The outcomes.
const (
	Passed  Outcome = "passed"
	Failed  Outcome = "failed"
	Skipped Outcome = "skipped"
)

// Result is the end of one check.
type Result struct {
	// Name is a group and a check within it: "fill/patterns".
	Name string `json:"name"`
	// Contract is the rule that the check holds the driver to.
	Contract string  `json:"contract"`
	Outcome  Outcome `json:"outcome"`
	// Detail is what went wrong, or why the check was skipped.
	Detail string `json:"detail,omitempty"`
}

// Run runs every check and passes each result to report. It returns an error if the device cannot be opened, if the
// context ends, or if any check fails. One check makes a kernel fault, which may end the plugin's process.
func Run(ctx context.Context, target Target, report func(Result)) error {
	if ctx == nil || report == nil {
		return status.Errorf(status.InvalidArgument, "the context or the function that takes the results is nil")
	}
	return run(ctx, target, checks(), report)
}

// Test runs every check as a subtest. The driver must be one that core can find: embed it in the test binary by calling
// sdk.Embed in TestMain, or name its binary in the target.
func Test(t *testing.T, target Target) {
	t.Helper()
	err := Run(t.Context(), target, func(result Result) {
		t.Run(result.Name, func(t *testing.T) {
			switch result.Outcome {
			case Failed:
				t.Errorf("%s\nthe contract: %s", result.Detail, result.Contract)
			case Skipped:
				t.Skip(result.Detail)
			}
		})
	})
	if err != nil {
		t.Error(err)
	}
}

// check is one contract, and the steps that would show it broken.
type check struct {
	name, contract string
	steps          func(*session)
}

func checks() []check {
	return slices.Concat(deviceChecks(), transferChecks(), dispatchChecks(), streamChecks(), failureChecks())
}

func run(ctx context.Context, target Target, checks []check, report func(Result)) error {
	config := target.config()
	runtime, err := core.Open(ctx, config)
	if err != nil {
		return err
	}
	defer func() { runtime.Close() }()
	var failed []string
	for _, c := range checks {
		result := c.run(ctx, config, runtime.Devices()[0], target.Kernels)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		report(result)
		if result.Outcome != Failed {
			continue
		}
		// Whatever state the failure left must not be held against the next check.
		failed = append(failed, c.name)
		runtime.Close()
		fresh, err := core.Open(ctx, config)
		if err != nil {
			return fmt.Errorf("opening the device again after %s failed: %w", c.name, err)
		}
		runtime = fresh
	}
	if len(failed) > 0 {
		return fmt.Errorf("%d of %d checks failed: %s", len(failed), len(checks), strings.Join(failed, ", "))
	}
	return nil
}

// config returns the settings with the target as their only device.
func (t Target) config() core.Config {
	config := t.Config
	device := core.DeviceConfig{Driver: t.Device}
	named := func(d core.DeviceConfig) bool {
		return t.Device == "" || t.Device == cmp.Or(d.Name, d.Driver)
	}
	if i := slices.IndexFunc(config.Devices, named); i >= 0 {
		device = config.Devices[i]
	}
	device.Fallback = nil
	config.Devices = []core.DeviceConfig{device}
	config.Lazy = false
	return config
}

func (c check) run(ctx context.Context, config core.Config, device *core.Device, kernels map[string][]byte) Result {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	result := Result{Name: c.name, Contract: c.contract, Outcome: Passed}
	if err := runSession(ctx, config, device, kernels, c.steps); err != nil {
		result.Outcome = Failed
		result.Detail = err.Error()
		if _, ok := errors.AsType[skipError](err); ok {
			result.Outcome = Skipped
		}
	}
	return result
}
