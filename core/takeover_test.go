package core_test

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
)

const (
	offers       = "testdata/offers.vmfb"
	addExport    = "offer_add_v1__any_length"
	negateExport = "offer_negate_v1"
)

var (
	// fourResult is what the module's main makes of four.
	fourResult  = []float32{-2, -6, -12, -20}
	takenByBoth = map[string]string{addExport: "both", negateExport: "both"}
	twoWorkers  = core.DeviceConfig{Driver: "local-task", Options: map[string]string{"workers": "2"}}
)

// offering is the module of offers.mlir on a runtime of its own.
type offering struct {
	*core.Module
	runtime *core.Runtime
	weights string

	mu  sync.Mutex // Guards log.
	log bytes.Buffer
}

func loadOffers(t *testing.T, device core.DeviceConfig) *offering {
	t.Helper()
	o := &offering{weights: filepath.Join(t.TempDir(), "w.safetensors")}
	saveBias(t, o.weights, 8192, mappedSize)
	logger := hclog.New(&hclog.LoggerOptions{Output: &o.log, Mutex: &o.mu, Level: hclog.Warn})
	o.runtime = must(core.Open(t.Context(), core.Config{Devices: []core.DeviceConfig{device}, Logger: logger}))(t)
	t.Cleanup(func() { o.runtime.Close() })
	o.Module = load(t, o.runtime, offers, core.WithParameters("net", o.weights))
	return o
}

func (o *offering) logged(text string) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.Count(o.log.String(), text)
}

func (o *offering) start(ctx context.Context, t *testing.T, x any, mode int) *core.Tensor {
	t.Helper()
	return must(function(t, o.Module, "main").Start(ctx, nil, nil, x, mode))(t).Tensor(0)
}

// wantTakers checks the result too, and that the profile agrees.
func (o *offering) wantTakers(t *testing.T, want map[string]string) {
	t.Helper()
	o.runtime.StartProfile()
	wantCall(t, o.Module, "main", fourResult, four, behave)
	profiled := map[string]string{}
	for _, span := range o.runtime.StopProfile() {
		if span.Provider != "" {
			profiled[span.Name] = span.Provider
		}
	}
	if got := o.TakenOver(); !maps.Equal(got, want) || !maps.Equal(profiled, want) {
		t.Errorf("the module says %v and the profile %v, want %v", got, profiled, want)
	}
}

func (o *offering) wantProcesses(t *testing.T, count, restarts int) {
	t.Helper()
	if status := o.Device().Status(); len(status.PIDs) != count || status.Restarts != restarts {
		t.Errorf("the device has the processes %v after %d restarts, want %d after %d", status.PIDs, status.Restarts, count, restarts)
	}
}

func onCPUs(t *testing.T, test func(*testing.T, *offering)) {
	t.Helper()
	for _, device := range []core.DeviceConfig{localSync, twoWorkers} {
		t.Run(device.Driver, func(t *testing.T) { test(t, loadOffers(t, device)) })
	}
}

func TestTakeoverGivesTheResultOfTheModulesOwnCode(t *testing.T) {
	own := loadOffers(t, core.DeviceConfig{Driver: "local-task", Providers: []string{}})
	onCPUs(t, func(t *testing.T, o *offering) {
		o.wantTakers(t, takenByBoth)
		for _, length := range []int{0, 1, 3, 100_001, 7} {
			x := make([]float32, length)
			for i := range x {
				x[i] = float32(i%100) / 8
			}
			want := must(core.Read[float32](t.Context(), own.start(t.Context(), t, x, behave)))(t)
			wantCall(t, o.Module, "main", want, x, behave)
		}
	})
}

func TestTheFirstProviderThatKnowsMostTakesOver(t *testing.T) {
	for _, c := range []struct {
		providers           []string
		want                map[string]string
		processes, warnings int
	}{
		{[]string{"adder", "stock", "both", "faulty"}, takenByBoth, 2, 0},
		{[]string{"stock", "adder", "negater"}, map[string]string{addExport: "adder"}, 2, 1},
		{[]string{"negater", "adder"}, map[string]string{negateExport: "negater"}, 2, 1},
		{[]string{"missing", "both"}, takenByBoth, 2, 0},
		{[]string{"stock"}, nil, 1, 1},
		{[]string{}, nil, 1, 0},
	} {
		t.Run(strings.Join(c.providers, ","), func(t *testing.T) {
			o := loadOffers(t, core.DeviceConfig{Driver: "local-task", Providers: c.providers})
			o.wantTakers(t, c.want)
			check(t, o.Reset(t.Context()))
			o.wantProcesses(t, c.processes, 0)
			if got := o.logged("its own slower code runs"); got != c.warnings {
				t.Errorf("the log has %d warnings, want %d", got, c.warnings)
			}
		})
	}
}

func TestADeviceWithPrivateMemoryKeepsItsOffers(t *testing.T) {
	o := loadOffers(t, private)
	o.wantTakers(t, nil)
	o.wantProcesses(t, 1, 0)
}

func TestABrokenProviderIsSkipped(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"fail open", "panic open", "fail load", "panic load", "hang load"} {
		t.Run(step, func(t *testing.T) {
			device := core.DeviceConfig{Driver: "local-task", Providers: []string{"faulty", "adder"}, Env: []string{breakVariable + "=" + step}}
			cause := "broken on request"
			if step == "hang load" {
				device.StartTimeout = 6 * time.Second // The sound plugins have to start within it too.
				cause = "no answer within 6s"
			}
			o := loadOffers(t, device)
			o.wantTakers(t, map[string]string{addExport: "adder"})
			o.wantProcesses(t, 2, 0)
			if o.logged("skipping a microkernel provider") != 1 || o.logged(cause) == 0 {
				t.Errorf("the log is:\n%s", &o.log)
			}
		})
	}
}

func TestAProviderOfOffersIsPassedOverForVMVX(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-sync", Providers: []string{"both"}})
	wantError(t, errorOf(rt.Load(t.Context(), "../examples/provider/testdata/entropy.vmfb")), core.ErrIncompatible, "it runs no VMVX")
}

func TestAProviderHasTheWorkersOfItsDevice(t *testing.T) {
	wantCall(t, loadOffers(t, localSync).Module, "add_bias", []float32{1, 1, 1, 1}, four, reportWorkers)
	device := core.DeviceConfig{Driver: "local-task", Options: map[string]string{"workers": "5"}}
	wantCall(t, loadOffers(t, device).Module, "add_bias", []float32{5, 5, 5, 5}, four, reportWorkers)
}

func TestAKernelsFailureNamesItsDispatchAndCostsNoRestart(t *testing.T) {
	onCPUs(t, func(t *testing.T, o *offering) {
		for _, c := range []struct {
			mode int
			kind error
			text string
		}{
			{panicInRun, core.ErrInternal, "workgroup (3, 0, 0): panic in the kernel add_v1: on request"},
			{failInRun, core.ErrOutOfRange, "workgroup (3, 0, 0): failed on request"},
			{refuse, core.ErrOutOfRange, "refused on request"},
			{panicInPlan, core.ErrInternal, "panic in the kernel add_v1: on request"},
			{negativeParts, core.ErrInternal, "planned -1 parts"},
			{tooManyParts, core.ErrInternal, "planned 1073741825 parts"},
			{negativeScratch, core.ErrInternal, "planned -1 bytes of scratch"},
			{tooMuchScratch, core.ErrInternal, "planned 1073741825 bytes of scratch"},
			{noRun, core.ErrInternal, "no Run"},
		} {
			wantError(t, errorOf(o.Call(t.Context(), "main", four, c.mode)), c.kind, "dispatch "+addExport, c.text)
			wantCall(t, o.Module, "main", fourResult, four, behave)
		}
		o.wantProcesses(t, 2, 0)
	})
}

func TestAKernelsFaultBlamesItsCallAndReplacesTheProcess(t *testing.T) {
	onCPUs(t, func(t *testing.T, o *offering) {
		for i, mode := range []int{faultInRun, faultInPlan} {
			before := o.Device().Status().PIDs
			_, err := o.Call(t.Context(), "main", four, mode)
			wantError(t, err, core.ErrDeviceLost, "provider both", "the kernel add_v1 had a memory fault at address 0x")
			if crash := detail[*core.CrashError](t, err); !crash.Culprit || crash.Dispatch != addExport {
				t.Errorf("the culprit got %+v", *crash)
			}
			o.wantTakers(t, takenByBoth)
			o.wantProcesses(t, 2, i+1)
			eventually(t, "the old processes have ended", func() bool { return !slices.ContainsFunc(before, systemtest.Alive) })
		}
	})
}

func TestAnOfferThatIsRecordedOnceTakesEachCallsArguments(t *testing.T) {
	onCPUs(t, func(t *testing.T, o *offering) {
		for restarts := range 2 {
			o.wantProcesses(t, 2, restarts)
			var results []*core.Tensor
			for i := range 8 {
				call := must(function(t, o.Module, "negate_four").Start(t.Context(), nil, nil, []float32{1, 2, 3, float32(i)}))(t)
				results = append(results, call.Tensor(0))
			}
			for i, result := range results {
				if got := must(core.Read[float32](t.Context(), result))(t); !slices.Equal(got, []float32{-1, -2, -3, -float32(i)}) {
					t.Errorf("call %d gave %v after %d restarts", i, got, restarts)
				}
			}
			wantError(t, errorOf(o.Call(t.Context(), "main", four, faultInRun)), core.ErrDeviceLost)
			o.wantTakers(t, takenByBoth)
		}
	})
}

func TestAKernelsFaultBesideAnotherBlamesOnlyItsOwnCall(t *testing.T) {
	o := loadOffers(t, twoWorkers)
	endless := o.start(t.Context(), t, four, endlessParts)
	wantCall(t, o.Module, "main", fourResult, four, behave)
	if crash := detail[*core.CrashError](t, errorOf(o.Call(t.Context(), "main", four, faultInRun))); !crash.Culprit {
		t.Errorf("the culprit got %+v", *crash)
	}
	if crash := detail[*core.CrashError](t, errorOf(core.Read[float32](t.Context(), endless))); crash.Culprit || !crash.Retryable {
		t.Errorf("the bystander got %+v", *crash)
	}
}

func TestWeightsCutShortUnderAKernelGiveDataLoss(t *testing.T) {
	systemtest.NeedPOSIX(t, "way to cut a mapped file short")
	onCPUs(t, func(t *testing.T, o *offering) {
		wantCall(t, o.Module, "add_bias", []float32{2, 4, 6, 8}, four, behave)
		provider := o.Device().Status().PIDs[1]
		check(t, systemtest.Freeze(provider))
		called := make(chan error)
		go func() { called <- errorOf(o.Call(t.Context(), "add_bias", four, slowParts)) }()
		eventually(t, "the call is queued", func() bool { return o.Device().Status().Queued > 0 })
		check(t, os.Truncate(o.weights, 100))
		check(t, systemtest.Thaw(provider))
		wantError(t, <-called, core.ErrDataLoss, o.weights)
		eventually(t, "the provider has ended", func() bool { return !systemtest.Alive(provider) })
	})
}

func TestCancellingStopsAKernelBetweenParts(t *testing.T) {
	onCPUs(t, func(t *testing.T, o *offering) {
		_, err := o.Call(within(t, 50*time.Millisecond), "main", four, endlessParts)
		wantError(t, err, core.ErrDeadlineExceeded)
		ctx, cancel := context.WithCancel(t.Context())
		endless := o.start(ctx, t, four, endlessParts)
		cancel()
		wantError(t, errorOf(core.Read[float32](t.Context(), endless)), core.ErrCancelled)
		wantCall(t, o.Module, "main", fourResult, four, behave)
		o.wantProcesses(t, 2, 0)
	})
}

func TestAProviderOverlapsCallsOnlyIfItsDriverDoes(t *testing.T) {
	overlapping := loadOffers(t, twoWorkers)
	overlapping.start(t.Context(), t, four, endlessParts)
	wantCall(t, overlapping.Module, "main", fourResult, four, behave)

	inOrder := loadOffers(t, localSync)
	inOrder.start(t.Context(), t, four, endlessParts)
	wantError(t, errorOf(inOrder.Call(within(t, 200*time.Millisecond), "main", four, behave)), core.ErrDeadlineExceeded)
}

func TestManyCallersShareAProvider(t *testing.T) {
	o := loadOffers(t, twoWorkers)
	var callers sync.WaitGroup
	for caller := range 6 {
		callers.Go(func() {
			value, length := float32(caller), 1+1000*caller
			for range 30 {
				results, err := o.Call(t.Context(), "main", slices.Repeat([]float32{value}, length), behave)
				if err != nil {
					t.Error(err)
					return
				}
				got, err := core.Read[float32](t.Context(), results.Tensor(0))
				results.Close()
				if err != nil || !slices.Equal(got, slices.Repeat([]float32{-value*value - value}, length)) {
					t.Errorf("caller %d got a wrong result, or %v", caller, err)
				}
			}
		})
	}
	callers.Wait()
}

// The copies run in the driver's process, and the calls in the provider's.
func TestCopiesAndCallsWithNoFenceKeepTheirOrderAcrossProcesses(t *testing.T) {
	onCPUs(t, func(t *testing.T, o *offering) {
		ctx, device := t.Context(), o.Device()
		x := must(device.Upload(ctx, core.ArrayOf(four)))(t)
		ones := must(device.Upload(ctx, core.ArrayOf([]float32{1, 1, 1, 1})))(t)
		before := o.start(ctx, t, x, slowParts)
		check(t, device.QueueCopy(ctx, nil, nil, x, ones))
		after := o.start(ctx, t, x, behave)
		wantTensor(t, before, fourResult...)
		wantTensor[float32](t, after, -2, -2, -2, -2)
	})
}
