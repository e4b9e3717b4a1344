package core_test

import (
	"os"
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
)

const careless = "testdata/careless.vmfb"

// onGuarded runs a test on both CPU drivers with guarded buffers, and on one that is also sandboxed.
func onGuarded(t *testing.T, test func(*testing.T, core.DeviceConfig)) {
	t.Helper()
	guarded := func(t *testing.T, device core.DeviceConfig) {
		device.GuardBuffers = true
		test(t, device)
	}
	onCPUDrivers(t, guarded)
	t.Run("sandbox", func(t *testing.T) { guarded(t, sandboxed(t, localTask)) })
}

func TestGuardNamesTheBindingAndHowFar(t *testing.T) {
	onGuarded(t, func(t *testing.T, device core.DeviceConfig) {
		m := load(t, open(t, device), cases+"lookup_near.vmfb")
		for index, want := range map[int64]string{
			16:         "44 bytes past the end of binding 0, which has 20 bytes",
			40:         "140 bytes past the end of binding 0",
			10_000_000: "39999980 bytes (38 MiB) past the end of binding 0",
			-2000:      "8000 bytes (7.8 KiB) before the start of binding 0",
		} {
			_, err := m.Call(t.Context(), "main", table, []int64{1, index})
			wantError(t, err, core.ErrOutOfRange, "OUT_OF_RANGE: ", want, "main_dispatch_0")
			if !detail[*core.CrashError](t, err).Culprit {
				t.Errorf("the call is not blamed: %v", err)
			}
			wantCall(t, m, "main", []int32{20, 50}, table, []int64{1, 4})
		}
		wantError(t, errorOf(m.Call(t.Context(), "main", table, []int64{1, 1 << 27})), core.ErrDeviceLost)
	})
}

func TestGuardCoversConstants(t *testing.T) {
	onGuarded(t, func(t *testing.T, device core.DeviceConfig) {
		m := load(t, open(t, device), careless)
		wantCall(t, m, "square", []int32{225}, []int32{15})
		wantError(t, errorOf(m.Call(t.Context(), "square", []int32{16})), core.ErrOutOfRange, "0 bytes past the end of binding 1", "pick")
	})
}

func TestGuardFindsUseAfterFree(t *testing.T) {
	must(load(t, open(t, localSync), careless).Call(t.Context(), "after_free", []int32{0}))(t)
	onGuarded(t, func(t *testing.T, device core.DeviceConfig) {
		_, err := load(t, open(t, device), careless).Call(t.Context(), "after_free", []int32{0})
		wantError(t, err, core.ErrOutOfRange, "pick", "binding 1", "freed")

		u := newUnruly(t, device)
		stale := must(u.do(addressOf, textAddress))(t)
		wantError(t, errorOf(u.call(loadFrom, stale)), core.ErrOutOfRange, "obey", "has been freed")
	})
}

func TestGuardedMemoryIsGivenBack(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-sync", GuardBuffers: true, MemoryLimit: 1 << 20})
	m := load(t, rt, cases+"double4.vmfb")
	wantCall(t, m, "main", []float32{2, 4, 6, 8}, four)
	before := systemtest.OpenFiles()
	for range 300 {
		wantCall(t, m, "main", []float32{2, 4, 6, 8}, four)
	}
	eventually(t, "the descriptors are closed", func() bool { return systemtest.OpenFiles() <= before })
}

func TestPrivateMemoryCannotBeGuarded(t *testing.T) {
	device := private
	device.GuardBuffers = true
	_, err := core.Open(t.Context(), core.Config{Devices: []core.DeviceConfig{device}})
	wantError(t, err, core.ErrUnimplemented, "only host memory")
}

// findsEarlierCall reports whether a kernel that leaves its result unwritten shows what the call before it held.
func findsEarlierCall(t *testing.T, device core.DeviceConfig) bool {
	m := load(t, open(t, device), careless)
	wantCall(t, m, "twice", slices.Repeat([]int32{14}, 1024), slices.Repeat([]int32{7}, 1024))
	results := must(m.Call(t.Context(), "unwritten", []int32{0}))(t)
	defer results.Close()
	return slices.Max(must(core.Read[int32](t.Context(), results.Tensor(0)))(t)) != 0
}

func TestZeroedMemoryHoldsNothingOfEarlierCalls(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		if !findsEarlierCall(t, device) {
			t.Fatal("nothing is left over even without the setting")
		}
		device.ZeroMemory = true
		if findsEarlierCall(t, device) {
			t.Error("an earlier call's data is left")
		}
	})
}

func TestZeroedMemoryHidesEarlierCallsFromStrayReads(t *testing.T) {
	strays := func(t *testing.T, device core.DeviceConfig) (found int) {
		m := load(t, open(t, device), cases+"lookup_near.vmfb")
		kept := must(m.Device().Upload(t.Context(), core.ArrayOf(table, len(table))))(t)
		defer kept.Close()
		must(m.Device().Upload(t.Context(), core.ArrayOf(slices.Repeat([]int32{77}, 1<<14), 1<<14)))(t).Close()
		for index := int64(0); index < 1<<15; index += 1000 {
			results := must(m.Call(t.Context(), "main", kept, []int64{0, index}))(t)
			if must(core.Read[int32](t.Context(), results.Tensor(0)))(t)[1] == 77 {
				found++
			}
			results.Close()
		}
		return found
	}
	onCPUDrivers(t, func(t *testing.T, device core.DeviceConfig) {
		without := strays(t, device)
		device.ZeroMemory = true
		if with := strays(t, device); without == 0 || with != 0 {
			t.Errorf("stray reads found the tensor %d times without the setting, and %d times with it", without, with)
		}
	})
}

func TestGuardCoversTheKernelsOfProviders(t *testing.T) {
	onGuarded(t, func(t *testing.T, device core.DeviceConfig) {
		device.Providers = []string{"both"}
		o := loadOffers(t, device)
		// It reads 400 bytes into binding 0, which the compiler has packed before binding 2.
		_, err := o.Call(t.Context(), "main", four, overrunInRun)
		wantError(t, err, core.ErrOutOfRange, "320 bytes past the end of binding 2", addExport)
		o.wantTakers(t, takenByBoth)
	})
}

func TestGuardedLoopDoesNotPileUpBuffers(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-sync", GuardBuffers: true})
	must(load(t, rt, "testdata/loops.vmfb").Call(t.Context(), "sum", []int32{1, 1}, 1000))(t).Close()
	if pages := rt.Devices()[0].Status().MemoryPeak / int64(os.Getpagesize()); pages > 300 {
		t.Errorf("it had %d at once", pages)
	}
}
