package core_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
	"github.com/ireerun/ireerun/internal/testdriver"
)

type injected struct {
	kind     error
	fragment string
	// guilty means that the caller is the culprit of the crash.
	guilty bool
}

var faults = map[string]injected{
	"fail":       {nil, "injected failure", false},
	"oom":        {core.ErrOutOfMemory, "injected shortage", false},
	"lose":       {core.ErrDeviceLost, "injected sticky fault", true},
	"panic":      {core.ErrDeviceLost, "panicked: injected panic", true},
	"exit":       {core.ErrDeviceLost, "injected last words", true},
	"kill":       {core.ErrDeviceLost, systemtest.Killed, false},
	"freeze":     {core.ErrCancelled, "", false},
	"hang":       {core.ErrCancelled, "", false},
	"lie-cursor": {core.ErrDeviceLost, "broke the protocol", false},
	"lie-length": {core.ErrDeviceLost, "broke the protocol", false},
	"lie-short":  {core.ErrDeviceLost, "broke the protocol", false},
	"lie-kind":   {core.ErrDeviceLost, "broke the protocol", false},
	"lie-turn":   {core.ErrDeviceLost, "broke the protocol", false},
}

// TestFaultAtEveryStep moves each fault through every call that a driver gets while a model is loaded, called and read.
func TestFaultAtEveryStep(t *testing.T) {
	needAMD64(t)
	open(t).Close() // The first start opens descriptors that Go keeps for good.
	before := systemtest.OpenFiles()
	t.Run("sweep", func(t *testing.T) {
		for fault, want := range faults {
			for _, private := range []string{"false", "true"} {
				t.Run(fault+"/private="+private, func(t *testing.T) {
					t.Parallel()
					step := 1
					for injectAt(t, fault, want, private, step) {
						step++
					}
					if step <= 3 {
						t.Errorf("only %d steps were found", step-1)
					}
				})
			}
		}
	})
	eventually(t, "every descriptor is closed", func() bool { return systemtest.OpenFiles() <= before })
}

// injectAt reports whether the driver reached the step.
func injectAt(t *testing.T, fault string, want injected, private string, step int) bool {
	marker, stalls := filepath.Join(t.TempDir(), "marker"), errors.Is(want.kind, core.ErrCancelled)
	device := core.DeviceConfig{Driver: testdriver.Name, KillTimeout: 10 * time.Millisecond, Options: map[string]string{
		"fault": fault, "step": strconv.Itoa(step), "marker": marker, "private": private,
	}}
	if stalls {
		device.StartTimeout = 1500 * time.Millisecond // This is what ends a request that is never answered.
	}
	rt := must(core.Open(t.Context(), core.Config{Lazy: true, Devices: []core.DeviceConfig{device}}))(t)
	defer rt.Close()
	user := &classifier{runtime: rt}

	ctx, cancel := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ; stalls && ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if name, _ := os.ReadFile(marker); len(name) > 0 {
				cancel()
			}
		}
	})
	err := user.classify(ctx)
	cancel()
	watcher.Wait()

	name, _ := os.ReadFile(marker)
	where := "step " + strconv.Itoa(step) + " (" + string(name) + ")"
	switch method := string(name); {
	case method == "":
		check(t, err)
		return false
	case strings.HasPrefix(fault, "lie") && method != "Execute", fault == "oom" && method == "Allocate":
		check(t, err) // There was no fault, or a shortage that passed when core tried again.
	case err == nil || !strings.Contains(err.Error(), want.fragment):
		t.Fatalf("%s: got %v, want %q", where, err, want.fragment)
	case want.kind != nil && !errors.Is(err, want.kind) && (method != "Open" || !errors.Is(err, core.ErrUnavailable)):
		t.Fatalf("%s: got %v, want %v", where, err, want.kind)
	}
	if errors.Is(err, core.ErrDeviceLost) && string(name) != "Open" {
		wantRole(t, where, err, want.guilty)
	}
	if err = user.classify(t.Context()); stalls && string(name) != "Execute" && err != nil {
		err = user.classify(t.Context()) // That call had joined the start, or the process, that was given up.
	}
	if err != nil {
		t.Fatalf("%s: the next call failed: %v", where, err)
	}
	check(t, user.module.Close())
	eventually(t, where+": all memory is free", func() bool { return rt.Devices()[0].Status().MemoryInUse == 0 })
	return true
}

type classifier struct {
	runtime *core.Runtime
	module  *core.Module
}

func (c *classifier) classify(ctx context.Context) (err error) {
	if c.module == nil {
		if c.module, err = c.runtime.Load(ctx, digits); err != nil {
			return err
		}
	}
	results, err := c.module.Call(ctx, "classify", seven)
	if err != nil {
		return err
	}
	defer results.Close()
	digit, err := core.Read[int32](ctx, results.Tensor(0))
	if err == nil && digit[0] != 7 {
		err = errWrongResult
	}
	return err
}

var errWrongResult = errors.New("the result is wrong")
