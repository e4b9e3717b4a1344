package main

import (
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/plugins"
	"github.com/ireerun/ireerun/sdk"
)

func TestMain(m *testing.M) {
	plugins.Embed()
	sdk.Embed(provider())
	os.Exit(m.Run())
}

// runningSums returns the module's result, and who ran its offered dispatch.
func runningSums(t *testing.T, providers []string) (sums []float32, provider string) {
	rt, err := core.Open(t.Context(), core.Config{Devices: []core.DeviceConfig{{Driver: "local-task", Providers: providers}}})
	if err != nil {
		t.Fatal(err)
	}
	defer rt.Close()
	module, err := rt.Load(t.Context(), "testdata/running_sum.vmfb")
	if err != nil {
		t.Fatal(err)
	}
	rt.StartProfile()
	results, err := module.Call(t.Context(), "main", core.ArrayOf([]float32{1, 2, 3, 4, 5, 6}, 2, 3))
	if err != nil {
		t.Fatal(err)
	}
	defer results.Close()
	sums, err = core.Read[float32](t.Context(), results.Tensor(0))
	if err != nil {
		t.Fatal(err)
	}
	for _, span := range rt.StopProfile() {
		if span.Name == "offer_running_sum_v1" {
			provider = span.Provider
		}
	}
	return sums, provider
}

func TestTheKernelMatchesTheModulesOwnCode(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the test module holds only x86-64 kernels")
	}
	want := []float32{-1, -3, -6, -4, -9, -15}
	if got, provider := runningSums(t, nil); !slices.Equal(got, want) || provider != "sums" {
		t.Errorf("got %v from provider %q, want %v from sums", got, provider, want)
	}
	if got, provider := runningSums(t, []string{}); !slices.Equal(got, want) || provider != "" {
		t.Errorf("got %v from provider %q, want %v from the module's own code", got, provider, want)
	}
}
