package core_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/systemtest"
	"github.com/ireerun/ireerun/internal/testdriver"
	"github.com/ireerun/ireerun/plugins"
	"github.com/ireerun/ireerun/sdk"
)

const (
	cases    = "../testdata/cases/"
	features = "../testdata/features/"
	fenced   = "testdata/fenced.vmfb"
	digits   = "../examples/digits/digits.vmfb"
	farIndex = 1 << 40
)

var (
	four  = []float32{1, 2, 3, 4}
	table = []int32{10, 20, 30, 40, 50}

	localSync = core.DeviceConfig{Driver: "local-sync"}
	localTask = core.DeviceConfig{Driver: "local-task"}
	private   = core.DeviceConfig{Driver: testdriver.Name, Options: map[string]string{"private": "true"}}
)

// The tests of one system add to these: what this binary does in place of testing if a variable is set, and its drivers.
var (
	roles         = map[string]func(){hostVariable: beDoomedHost}
	systemDrivers []hal.Driver
)

func TestMain(m *testing.M) {
	plugins.Embed()
	sdk.Embed(testdriver.Driver())
	sdk.Embed(testProviders()...)
	sdk.Embed(systemDrivers...)
	for variable, play := range roles {
		if os.Getenv(variable) != "" {
			play()
		}
	}
	goleak.VerifyTestMain(m)
}

// onEach runs a test on both stock CPU drivers, and on one whose memory the host cannot map.
func onEach(t *testing.T, test func(*testing.T, core.DeviceConfig)) {
	t.Helper()
	for _, device := range []core.DeviceConfig{localSync, localTask, private} {
		t.Run(device.Driver, func(t *testing.T) { test(t, device) })
	}
}

func open(t testing.TB, devices ...core.DeviceConfig) *core.Runtime {
	t.Helper()
	rt, err := core.Open(t.Context(), core.Config{Devices: devices})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { rt.Close() })
	return rt
}

func needAMD64(t testing.TB) {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("the test module holds only x86-64 kernels")
	}
}

func load(t testing.TB, rt *core.Runtime, path string, options ...core.LoadOption) *core.Module {
	t.Helper()
	if path != digits {
		needAMD64(t)
	}
	return must(rt.Load(t.Context(), path, options...))(t)
}

func function(t testing.TB, m *core.Module, name string) *core.Function {
	t.Helper()
	return must(m.Function(name))(t)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantTensor[T core.Element](t testing.TB, tensor *core.Tensor, want ...T) {
	t.Helper()
	if got := must(core.Read[T](t.Context(), tensor))(t); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// wantCall calls a function and checks its first result.
func wantCall[T core.Element](t testing.TB, m *core.Module, name string, want []T, args ...any) {
	t.Helper()
	results := must(m.Call(t.Context(), name, args...))(t)
	defer results.Close()
	wantTensor(t, results.Tensor(0), want...)
}

func errorOf[T any](_ T, err error) error { return err }

func wantError(t testing.TB, err, kind error, fragments ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, fragment := range fragments {
		if !strings.Contains(err.Error(), fragment) {
			t.Fatalf("the error lacks %q:\n%v", fragment, err)
		}
	}
}

func detail[E error](t testing.TB, err error) E {
	t.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("the error has no %T: %v", found, err)
	}
	return found
}

func within(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// wantDeadline wants a call to meet its deadline where the error has the fragment. On a busy machine it may not get so
// far, and is given longer.
func wantDeadline(t testing.TB, limit time.Duration, fragment string, call func(context.Context) error) {
	t.Helper()
	err := call(within(t, limit))
	for errors.Is(err, core.ErrDeadlineExceeded) && !strings.Contains(err.Error(), fragment) && limit < 5*time.Second {
		limit *= 2
		err = call(within(t, limit))
	}
	wantError(t, err, core.ErrDeadlineExceeded, fragment)
}

// eventually is for what happens in the background. Its limit only keeps a failure from hanging.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}

func killDriver(t testing.TB, d *core.Device) {
	t.Helper()
	check(t, systemtest.Kill(d.Status().PIDs[0]))
	eventually(t, "the device is lost", func() bool { return d.Status().State != core.DeviceReady })
}

func sandboxed(t testing.TB, device core.DeviceConfig) core.DeviceConfig {
	t.Helper()
	plugintest.NeedSandbox(t)
	device.Sandbox = true
	return device
}

func onCPUDrivers(t *testing.T, test func(*testing.T, core.DeviceConfig)) {
	t.Helper()
	for _, device := range []core.DeviceConfig{localSync, localTask} {
		t.Run(device.Driver, func(t *testing.T) { test(t, device) })
	}
}
