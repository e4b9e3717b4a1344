package core_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
)

func TestCrashNamesItsPlaceAndTheNextCallWorks(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		rt := open(t, device)
		m := load(t, rt, cases+"lookup_far.vmfb")
		earlier := must(m.Call(t.Context(), "main", table, []int64{0, 1}))(t).Tensor(0)
		for range 10 { // More than the restart policy allows, were a culprit's crashes held against the driver.
			_, err := m.Call(t.Context(), "main", table, []int64{1, farIndex})
			wantError(t, err, core.ErrDeviceLost, "SIGSEGV", " at a", "dispatch main_dispatch_0", "workgroup (0, 0, 0)", "this call caused")
			if crash := detail[*core.CrashError](t, err); !crash.Culprit || crash.Retryable || crash.Signal != "SIGSEGV" || strings.Count(err.Error(), "\n") > 8 {
				t.Fatalf("got %+v", *crash)
			}
		}
		wantError(t, errorOf(core.Read[int32](t.Context(), earlier)), core.ErrDeviceLost, "tensor was lost")
		wantCall(t, m, "main", []int32{20, 50}, table, []int64{1, 4})
		wantError(t, errorOf(m.Call(t.Context(), "main", table, earlier)), core.ErrInvalidArgument)
		if status := rt.Devices()[0].Status(); status.Restarts != 10 || status.State != core.DeviceReady || status.MemoryInUse != 0 {
			t.Errorf("got %+v", status)
		}
	})
}

func TestStackOverflowIsRecognised(t *testing.T) {
	m := load(t, open(t, core.DeviceConfig{Driver: "local-task", Options: map[string]string{"stack_size": "256KiB"}}), cases+"stack_1mib.vmfb")
	wantError(t, errorOf(m.Call(t.Context(), "main", []int32{77})), core.ErrDeviceLost, "stack overflow", "256 KiB", "stack_size")
}

func TestCulpritBystanderAndDependent(t *testing.T) {
	ctx, rt := t.Context(), open(t)
	m, gate := load(t, rt, fenced), rt.NewSemaphore("gate")
	defer gate.Close()
	culprit := must(function(t, m, "lookup").Start(ctx, gate.At(1), nil, table, []int64{1, farIndex}))(t).Tensor(0)
	bystander := must(function(t, m, "increment").Start(ctx, gate.At(2), nil, []int32{1}))(t).Tensor(0)
	check(t, gate.At(1).Signal())

	if crash := detail[*core.CrashError](t, errorOf(core.Read[int32](ctx, culprit))); !crash.Culprit {
		t.Errorf("the culprit got %+v", *crash)
	}
	if crash := detail[*core.CrashError](t, errorOf(core.Read[int32](ctx, bystander))); crash.Culprit || !crash.Retryable {
		t.Errorf("the bystander got %+v", *crash)
	}
	_, err := m.Call(ctx, "increment", culprit)
	if crash := detail[*core.CrashError](t, err); crash.Culprit || crash.Retryable || !strings.HasPrefix(crash.Dispatch, "lookup") {
		t.Errorf("the dependent got %+v", *crash)
	}
}

func TestOtherDevicesCarryOn(t *testing.T) {
	rt := open(t, localSync, localTask)
	both, first := load(t, rt, cases+"two_devices.vmfb"), load(t, rt, features+"stateful.vmfb")
	wantCall(t, both, "main", []float32{4, 16, 36, 64}, four)
	wantCall(t, first, "add", []int32{101, 202}, []int32{1, 2})
	killDriver(t, rt.Devices()[1])
	wantCall(t, first, "add", []int32{102, 204}, []int32{1, 2})
	wantCall(t, both, "main", []float32{4, 16, 36, 64}, four)
	if restarts := rt.Devices()[0].Status().Restarts; restarts != 0 {
		t.Errorf("the first device restarted %d times", restarts)
	}
}

func TestProviderCrashIsHandledAsADriversIs(t *testing.T) {
	rt := open(t)
	m := must(rt.Load(t.Context(), cases+"vmvx_kernel_error.vmfb"))(t)
	_, err := m.Call(t.Context(), "main", table, []int64{1, 40})
	wantError(t, err, core.ErrOutOfRange, detail[*core.DispatchError](t, err).Dispatch)
	check(t, systemtest.Kill(rt.Devices()[0].Status().PIDs[1]))
	eventually(t, "the device is lost", func() bool { return !m.Ready() })
	wantError(t, rt.Devices()[0].Status().LastError, core.ErrDeviceLost, "microkernel provider stock "+systemtest.Killed)
	wantCall(t, m, "main", []int32{20, 50}, table, []int64{1, 4})
}

func TestTornStateIsNeverServed(t *testing.T) {
	ctx, rt := t.Context(), open(t)
	m := load(t, rt, "testdata/tally.vmfb")
	killDriver(t, rt.Devices()[0]) // It has no state of its own yet.
	wantCall(t, m, "add", []int32{10, 20}, table, []int64{0, 1})
	wantError(t, errorOf(m.Call(ctx, "add", table, four)), core.ErrInvalidArgument)
	wantCall(t, m, "add", []int32{20, 40}, table, []int64{0, 1})

	wantError(t, errorOf(m.Call(ctx, "add", table, []int64{0, farIndex})), core.ErrStateLost, "SIGSEGV")
	_, err := m.Call(ctx, "add", table, []int64{0, 1})
	wantError(t, err, core.ErrStateLost, "SIGSEGV", "reset")
	if crash := detail[*core.CrashError](t, err); crash.Retryable || crash.Culprit || m.Ready() {
		t.Errorf("got %+v", *crash)
	}
	check(t, m.Reset(ctx))
	wantCall(t, m, "add", []int32{10, 20}, table, []int64{0, 1})
	killDriver(t, rt.Devices()[0])
	wantError(t, errorOf(m.Call(ctx, "add", table, []int64{0, 1})), core.ErrStateLost, systemtest.Killed)
}

func TestDeadlineStopsAnEndlessKernel(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		device.KillTimeout = 30 * time.Millisecond
		rt := open(t, device)
		m, pid := load(t, rt, fenced), rt.Devices()[0].Status().PIDs[0]
		wantCall(t, m, "search", []int32{2}, 9)
		wantDeadline(t, 300*time.Millisecond, "dispatch search_dispatch_0", func(ctx context.Context) error {
			return errorOf(m.Call(ctx, "search", 0))
		})
		wantCall(t, m, "search", []int32{3}, 27)
		if systemtest.Alive(pid) {
			t.Error("the stuck plugin lives on")
		}
	})
}

func TestDeadlineStopsAFrozenPlugin(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-task", KillTimeout: 30 * time.Millisecond})
	m := load(t, rt, cases+"double4.vmfb")
	freeze(t, rt.Devices()[0])
	cause := ""
	if systemtest.FastPath {
		cause = "frozen"
	}
	wantDeadline(t, 50*time.Millisecond, cause, func(ctx context.Context) error { return errorOf(m.Call(ctx, "main", four)) })
	wantCall(t, m, "main", []float32{2, 4, 6, 8}, four)
}

func freeze(t *testing.T, d *core.Device) int {
	pid := d.Status().PIDs[0]
	check(t, systemtest.Freeze(pid))
	return pid
}

func TestCloseEndsEverything(t *testing.T) {
	rt := open(t, localTask, localSync)
	kernel, loop, timeline := load(t, rt, fenced), load(t, rt, cases+"vm_loop_forever.vmfb"), rt.NewSemaphore("never")
	pids := []int{rt.Devices()[0].Status().PIDs[0], freeze(t, rt.Devices()[1])}
	ended := make(chan error)
	go func() { ended <- errorOf(kernel.Call(context.Background(), "search", 0)) }()
	go func() { ended <- errorOf(loop.Call(context.Background(), "main", 0)) }()
	go func() { ended <- timeline.At(1).Wait(context.Background()) }()
	eventually(t, "the kernel is queued", func() bool { return rt.Devices()[0].Status().Queued > 0 })
	check(t, rt.Close())
	for range 3 {
		wantError(t, <-ended, core.ErrCancelled, "closed")
	}
	if systemtest.Alive(pids[0]) || systemtest.Alive(pids[1]) {
		t.Error("a plugin lives on")
	}
	wantError(t, errorOf(rt.Load(t.Context(), fenced)), core.ErrCancelled, "closed")
}

const hostVariable = "CORE_TEST_DOOMED_HOST"

// beDoomedHost starts an endless kernel, prints its plugin's id, and waits to be killed.
func beDoomedHost() {
	ctx := context.Background()
	rt, _ := core.Open(ctx, core.Config{})
	m, _ := rt.Load(ctx, fenced)
	search, _ := m.Function("search")
	results, _ := search.Start(ctx, nil, nil, 0)
	fmt.Println(rt.Devices()[0].Status().PIDs[0])
	_, _ = core.Read[int32](ctx, results.Tensor(0))
}

// startDoomedHost also returns the id of its plugin.
func startDoomedHost(t *testing.T, temp string) (host *exec.Cmd, pid int) {
	needAMD64(t)
	host = exec.Command(os.Args[0])
	host.Env = append(os.Environ(), hostVariable+"=1", "TMPDIR="+temp, "TMP="+temp)
	stdout := must(host.StdoutPipe())(t)
	check(t, host.Start())
	t.Cleanup(func() { _ = host.Process.Kill() })
	must(fmt.Fscan(stdout, &pid))(t)
	return host, pid
}

func TestKilledHostLeavesNothingBehind(t *testing.T) {
	temp := must(os.MkdirTemp("", "host"))(t)
	defer os.RemoveAll(temp)
	host, pid := startDoomedHost(t, temp)
	check(t, host.Process.Kill())
	_ = host.Wait()
	eventually(t, "the plugin exits", func() bool { return !systemtest.Running(pid) })
	if left := must(os.ReadDir(temp))(t); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestOutOfMemoryHasItsFiguresAndTheNextCallWorks(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		device.Name, device.MemoryLimit = "small", 8<<20
		m := load(t, open(t, device), cases+"oom_result.vmfb")
		held := must(m.Call(t.Context(), "main", 1<<20))(t)
		_, err := m.Call(t.Context(), "main", 8<<20)
		wantError(t, err, core.ErrOutOfMemory, "device small")
		if got := detail[*core.MemoryError](t, err); got.Requested != 8<<20 || got.InUse != 1<<20 || got.Limit != 8<<20 {
			t.Errorf("got %+v", *got)
		}
		wantError(t, errorOf(m.Call(t.Context(), "main", -1)), core.ErrOutOfMemory)
		held.Close()
		for range 3 { // These results are never closed, and no two fit at once.
			must(m.Call(t.Context(), "main", 5<<20))(t)
		}
	})
}

func TestShortageWaitsForQueuedWork(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-sync", MemoryLimit: 8 << 20})
	increment := function(t, load(t, rt, fenced), "increment")
	x := must(rt.Devices()[0].NewTensor(t.Context(), core.I32, 1<<19))(t)
	for range 50 {
		next := must(increment.Start(t.Context(), nil, nil, x))(t).Tensor(0)
		x.Close()
		x = next
	}
	if got := must(core.Read[int32](t.Context(), x))(t); got[0] != 50 || got[len(got)-1] != 50 {
		t.Errorf("got %d to %d", got[0], got[len(got)-1])
	}
}
