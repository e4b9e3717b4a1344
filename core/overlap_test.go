package core_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
)

// startEndless returns the result of a kernel that never ends, once that is running.
func startEndless(ctx context.Context, t *testing.T, m *core.Module) *core.Tensor {
	result := must(function(t, m, "search").Start(ctx, nil, nil, 0))(t).Tensor(0)
	// Submissions start in order, so this one can end only after that one has begun.
	wantCall(t, m, "search", []int32{2}, 9)
	return result
}

func TestShortCallsPassEndlessOnes(t *testing.T) {
	for _, workers := range []string{"1", "2", "8"} {
		rt := open(t, core.DeviceConfig{Driver: "local-task", Options: map[string]string{"workers": workers}})
		m := load(t, rt, fenced)
		for range 2 {
			startEndless(t.Context(), t, m)
		}
		for i := range int32(1100) { // More than a plugin holds at once.
			must(function(t, m, "increment").Start(t.Context(), nil, nil, []int32{i}))(t).Close()
		}
		wantCall(t, m, "increment", slices.Repeat([]int32{1}, mebibyte), make([]int32, mebibyte))
		check(t, rt.Close())
	}
}

func TestCrashBesideAnotherKernelBlamesOnlyItsOwnCall(t *testing.T) {
	m := load(t, open(t, localTask), fenced)
	endless := startEndless(t.Context(), t, m)
	_, err := m.Call(t.Context(), "lookup", table, []int64{1, farIndex})
	if crash := detail[*core.CrashError](t, err); !crash.Culprit || !strings.HasPrefix(crash.Dispatch, "lookup") {
		t.Errorf("the culprit got %+v", *crash)
	}
	if crash := detail[*core.CrashError](t, errorOf(core.Read[int32](t.Context(), endless))); crash.Culprit || !crash.Retryable {
		t.Errorf("the bystander got %+v", *crash)
	}
}

func TestWatchdogNamesTheCancelledKernelAmongOthers(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-task", KillTimeout: 30 * time.Millisecond})
	m := load(t, rt, fenced)
	older := startEndless(t.Context(), t, m)
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := startEndless(ctx, t, m)
	cancel()
	wantError(t, errorOf(core.Read[int32](t.Context(), cancelled)), core.ErrCancelled)
	err := errorOf(core.Read[int32](t.Context(), older))
	wantError(t, err, core.ErrDeviceLost, "cancelled work had not ended", "bystander")
	wantCall(t, m, "search", []int32{3}, 27)
}

func TestCopyWithNoFenceStillFollowsEarlierReadersOfItsTarget(t *testing.T) {
	ctx, rt := t.Context(), open(t, localTask)
	sum, device := function(t, load(t, rt, loops), "sum"), rt.Devices()[0]
	x := must(device.Upload(ctx, core.ArrayOf(slices.Repeat([]int32{1}, mebibyte))))(t)
	zeros := must(device.NewTensor(ctx, core.I32, mebibyte))(t)
	results := must(sum.Start(ctx, nil, nil, x, 300))(t)
	check(t, device.QueueCopy(ctx, nil, nil, x, zeros))
	wantTensor(t, results.Tensor(0), slices.Repeat([]int32{301}, mebibyte)...)
}

func TestCallsInPlaceWithNoFenceKeepTheirOrder(t *testing.T) {
	const calls = 50
	ctx, rt := t.Context(), open(t, localTask)
	add, device := function(t, load(t, rt, loops), "add_into"), rt.Devices()[0]
	sum := must(device.NewTensor(ctx, core.I32, mebibyte))(t)
	var last core.Results
	for range calls {
		last = must(add.Start(ctx, nil, nil, sum, slices.Repeat([]int32{1}, mebibyte), sum))(t)
	}
	wantTensor(t, last.Tensor(0), slices.Repeat([]int32{calls}, mebibyte)...)
}

// Calls that come one by one leave a listener and no standby, which is the runner that looks after those held back.
func TestCallHeldBackBehindSlowArrivalsIsLetIn(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-task", KillTimeout: time.Hour, Options: map[string]string{"workers": "1"}})
	m := load(t, rt, fenced)
	for range 5 {
		must(function(t, m, "search").Start(t.Context(), nil, nil, 0))(t)
		time.Sleep(30 * time.Millisecond)
	}
	check(t, errorOf(m.Call(within(t, 30*time.Second), "search", 9)))
}

func TestCallsOfOneKindAreHeldBackButNeitherForEverNorInVain(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-task", KillTimeout: time.Hour, Options: map[string]string{"workers": "1"}})
	m := load(t, rt, fenced)
	search := function(t, m, "search")
	for range 5 {
		must(search.Start(t.Context(), nil, nil, 0))(t)
	}
	// Those that are held back take no slot, and end as soon as they are cancelled.
	ctx, cancel := context.WithCancel(t.Context())
	for range 100 {
		must(search.Start(ctx, nil, nil, 0))(t)
	}
	wantCall(t, m, "increment", []int32{2}, []int32{1})
	cancel()
	eventually(t, "the cancelled calls have ended", func() bool { return rt.Devices()[0].Status().Queued < 10 })
	if rt.Devices()[0].Status().Queued == 5 { // On a very slow machine, one of those may have been let in.
		wantCall(t, m, "search", []int32{2}, 9)
	}
}
