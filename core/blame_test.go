package core_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/testdriver"
)

func wantRole(t *testing.T, who string, err error, culprit bool) {
	t.Helper()
	crash, ok := errors.AsType[*core.CrashError](err)
	if !ok || crash.Culprit != culprit || crash.Retryable == culprit {
		t.Fatalf("%s: want culprit=%v, got %v", who, culprit, err)
	}
}

func TestCulpritIsBlamedWhereverTheLossReachesIt(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		rt, rounds := open(t, device), 0
		count := func() int64 {
			rounds++
			if rounds == 2 {
				eventually(t, "the first round crashes", func() bool { return rt.Devices()[0].Status().State != core.DeviceReady })
			}
			return int64(rounds) << 20
		}
		m := load(t, rt, "testdata/late_news.vmfb", core.WithHostModule("host", map[string]any{"count": count}))
		_, err := m.Call(t.Context(), "main", table, int64(farIndex), 2)
		wantRole(t, "the only call", err, true)
		wantError(t, err, core.ErrDeviceLost, "in hal.device.queue.alloca")
		if stack := detail[*core.Error](t, err).Stack; len(stack) == 0 {
			t.Error("the module's stack is gone")
		}
	})
}

// pair is a caller that loads, calls and reads a model, beside one whose kernel never ends.
type pair struct {
	runtime *core.Runtime
	marker  string
	// neighbour is the result of the endless kernel.
	neighbour *core.Tensor
}

// newPair returns nil if the fault comes before the neighbour's kernel runs.
func newPair(t *testing.T, fault string, private bool, step int) *pair {
	p := &pair{marker: filepath.Join(t.TempDir(), "marker")}
	options := map[string]string{
		"fault": fault, "step": strconv.Itoa(step), "marker": p.marker, "private": strconv.FormatBool(private), "concurrent": "true",
	}
	p.runtime = must(core.Open(t.Context(), core.Config{Lazy: true, Devices: []core.DeviceConfig{{Driver: testdriver.Name, Options: options}}}))(t)
	t.Cleanup(func() { p.runtime.Close() })
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go func() {
		for ctx.Err() == nil && p.faultyMethod() == "" {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}()
	m, err := p.runtime.Load(ctx, fenced)
	if err != nil {
		return nil
	}
	goal, err := m.Device().NewTensor(ctx, core.I32)
	if err != nil {
		return nil
	}
	results, err := function(t, m, "search").Start(t.Context(), nil, nil, goal)
	if err != nil {
		return nil
	}
	p.neighbour = results.Tensor(0)
	eventually(t, "the neighbour's kernel runs", func() bool {
		_, err := core.Read[int32](within(t, time.Millisecond), p.neighbour)
		return p.faultyMethod() != "" || strings.Contains(fmt.Sprint(err), "search_dispatch_0")
	})
	if p.faultyMethod() != "" {
		return nil
	}
	return p
}

// faultyMethod is empty until the driver has reached the step.
func (p *pair) faultyMethod() string {
	name, _ := os.ReadFile(p.marker)
	return string(name)
}

// TestRolesAtEveryStep moves each fatal fault through every step of one caller, while the kernel of another runs.
func TestRolesAtEveryStep(t *testing.T) {
	needAMD64(t)
	// An exit leaves no trace of who called it, and a kill comes from outside.
	for fault, guilty := range map[string]bool{"panic": true, "abort": true, "lose": true, "exit": false, "kill": false} {
		for _, private := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/private=%v", fault, private), func(t *testing.T) {
				seen := map[string]bool{}
				for step, more := 1, true; more; step++ {
					t.Run(strconv.Itoa(step), func(t *testing.T) {
						p := newPair(t, fault, private, step)
						if p == nil {
							return
						}
						err := (&classifier{runtime: p.runtime}).classify(t.Context())
						method := p.faultyMethod()
						more = method != ""
						if !more {
							check(t, err)
							return
						}
						seen[method] = true
						wantRole(t, "the caller in "+method, err, guilty)
						wantRole(t, "the neighbour of "+method, errorOf(core.Read[int32](t.Context(), p.neighbour)), false)
					})
					more = more && !t.Failed()
				}
				if !seen["LoadExecutable"] || !seen["Execute"] || seen["Allocate"] != private {
					t.Errorf("the steps were %v", seen)
				}
			})
		}
	}
}

func TestARequestIsABystanderToAKernelsCrash(t *testing.T) {
	// The steps are Open, the first module's load, and the second's.
	marker := filepath.Join(t.TempDir(), "marker")
	rt := open(t, core.DeviceConfig{Driver: testdriver.Name, Options: map[string]string{"fault": "hang", "step": "3", "marker": marker}})
	m := load(t, rt, cases+"lookup_far.vmfb")
	loaded := make(chan error)
	go func() { loaded <- errorOf(rt.Load(t.Context(), fenced)) }()
	eventually(t, "the load hangs", func() bool {
		method, _ := os.ReadFile(marker)
		return string(method) == "LoadExecutable"
	})
	wantRole(t, "the call", errorOf(m.Call(t.Context(), "main", table, []int64{1, farIndex})), true)
	wantRole(t, "the load", <-loaded, false)
}
