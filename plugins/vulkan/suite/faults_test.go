//go:build large && linux

package suite

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
)

func TestALostDeviceRestartsThePlugin(t *testing.T) {
	// The layers would rightly complain of what is never destroyed. The spy sees only waits that sleep.
	m := newMachine(t, options{"validation": "false", "spin": "0s"})
	module := m.load("loop")
	m.spy.loseDevice.Store(1)
	_, err := module.Call(t.Context(), "once", ramp(1))
	if !errors.Is(err, core.ErrDeviceLost) {
		t.Errorf("got %v", err)
	}
	wantText(t, err, "vkWaitForFences failed with VK_ERROR_DEVICE_LOST", "once_dispatch_0")
	wantResult(t, module, ramp(4), ramp(1), 3)
	if restarts := module.Device().Status().Restarts; restarts != 1 {
		t.Errorf("the plugin was restarted %d times", restarts)
	}
}

func TestOutOfMemoryHasItsSizes(t *testing.T) {
	eachKindOfMemory(t, func(t *testing.T, m *machine) {
		module := m.load("square_bda")
		m.spy.refuseFrom.Store(100 << 20)
		_, err := module.Device().NewTensor(t.Context(), core.I32, 50<<20)
		if !errors.Is(err, core.ErrOutOfMemory) {
			t.Errorf("got %v", err)
		}
		wantText(t, err, "209715200 bytes", "VK_ERROR_OUT_OF_DEVICE_MEMORY", "the device has", "this process holds")
		wantResult(t, module, []int32{49}, []int32{7})
	})
}

func TestACallThatFindsNoMemoryForItsCommandsFailsAlone(t *testing.T) {
	m := newMachine(t, nil)
	module := m.load("square_bda")
	input, err := module.Device().Upload(t.Context(), core.ArrayOf([]int32{7}, 1))
	plugintest.Check(t, err)
	defer input.Close()
	m.spy.refuseFrom.Store(1)
	if _, err := module.Call(t.Context(), "main", input); !errors.Is(err, core.ErrOutOfMemory) {
		t.Errorf("got %v", err)
	}
	m.spy.refuseFrom.Store(0)
	wantResult(t, module, []int32{49}, input)
}

func TestKillsGiveOnlyRightAnswersOrTheCause(t *testing.T) {
	const kills, callers = 200, 2
	for name, more := range map[string]options{"unified": nil, "discrete, with streams": {"unified_memory": "false", "streams": "2"}} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, more)
			delete(m.config.Devices[0].Options, "library_path") // The spy serves one process at a time.
			m.config.Devices[0].Options["validation"] = "false" // The layers would multiply the time of each start.
			m.config.Devices[0].Restart = core.RestartPolicy{Attempts: kills + 1, Backoff: time.Nanosecond}
			module := m.load("loop")
			ctx, stop := context.WithCancel(t.Context())
			var group sync.WaitGroup
			var right, lost atomic.Int64
			for caller := range uint64(callers) {
				group.Go(func() { callUntilStopped(ctx, t, module, caller, &right, &lost) })
			}
			awaitAnswer := func() { // Each caller may still bring one from the process before.
				before := right.Load()
				plugintest.Await(t, "a right answer after a kill", func() bool { return right.Load() > before+callers })
			}
			killAtRandom(t, module.Device(), kills, awaitAnswer)
			awaitAnswer()
			stop()
			group.Wait()
			t.Logf("%d right answers, and %d calls that were told of a kill", right.Load(), lost.Load())
			if lost.Load() < kills/2 {
				t.Error("too few kills met a call to show anything")
			}
		})
	}
}

func callUntilStopped(ctx context.Context, t *testing.T, module *core.Module, seed uint64, right, lost *atomic.Int64) {
	random := rand.New(rand.NewPCG(seed, 1))
	for {
		factor := random.Int32N(1000)
		steps := 1 + random.Int32N(8)
		got, err := call[int32](ctx, module, "main", ramp(factor), steps)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil && slices.Equal(got, ramp(factor*(steps+1))):
			right.Add(1)
		case err != nil && strings.Contains(err.Error(), "SIGKILL"):
			lost.Add(1)
		default:
			t.Errorf("a wrong answer, or an error without the cause: %v", err)
			return
		}
	}
}

// killAtRandom kills each new process some time after it has opened the device: while it loads, compiles or runs.
// Every fourth first gives an answer, which ends the back-off and shows how long those stages take on this machine.
func killAtRandom(t *testing.T, device *core.Device, kills int, awaitAnswer func()) {
	random := rand.New(rand.NewPCG(2, 3))
	var pid int
	var stages time.Duration
	for kill := range kills {
		plugintest.Await(t, "a new process", func() bool {
			pids := device.Status().PIDs
			if len(pids) == 0 || pids[0] == pid {
				return false
			}
			pid = pids[0]
			return true
		})
		if kill%4 == 0 {
			opened := time.Now()
			awaitAnswer()
			stages = time.Since(opened)
		}
		time.Sleep(time.Duration(random.Float64() * float64(stages)))
		plugintest.Check(t, syscall.Kill(pid, syscall.SIGKILL))
	}
}
