package e2e

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"testing"
)

func TestCommandsSayWhoRunsEachDispatch(t *testing.T) {
	parallel(t)
	const (
		module   = "../../../examples/kernel/testdata/running_sum.vmfb"
		run      = module + " '--input=1x3xf32=1 2 3'"
		sums     = "1x3xf32=[-1 -3 -6]"
		offered  = "offer_running_sum_v1"
		ordinary = "main_dispatch_0_elementwise_D_f32"
		warning  = "its own slower code runs"
	)
	plugins := t.TempDir()
	if err := build(plugins, "ireerun-ukernels-sums", "../examples/kernel"); err != nil {
		t.Fatal(err)
	}
	search := "plugin_dirs = ['" + plugins + "']\n"
	found := "--config=" + writeFile(t, "found.toml", []byte(search))
	turnedOff := "--config=" + writeFile(t, "off.toml", []byte(search+"[devices.local-task]\nproviders = []\n"))
	want := map[string]string{offered: "sums", ordinary: "own code"}

	ireerun(t, "devices", found).expect(0, "Provider sums", "takes over", "running_sum_v1")
	ireerun(t, "inspect "+module, found).expect(0, offered+", run by sums\n", ordinary+", run by own code\n")
	ireerun(t, "inspect "+module).expect(0, offered+", run by own code\n", warning)
	if o := ireerun(t, "inspect "+module, turnedOff).expect(0, offered+", run by own code\n"); o.stderr != "" {
		t.Errorf("with no providers, it printed %s", o.stderr)
	}
	type report struct {
		RunBy map[string]string `json:"run_by"`
	}
	if got := decode[report](ireerun(t, "inspect --json "+module, found)).RunBy; !maps.Equal(got, want) {
		t.Errorf("inspect says %v", got)
	}
	ireerun(t, "benchmark "+run+" --function=main --benchmark_min_time=1x --dispatch_statistics --benchmark_format=json", found).
		expect(0, `"run_by": "sums"`, `"run_by": "own code"`)

	path := filepath.Join(t.TempDir(), "trace.json")
	ireerun(t, run, found, "--profile="+path).expect(0, sums, "sums  "+offered, "own code  "+ordinary)
	type event struct {
		Name, Cat string
		Args      map[string]string
	}
	var trace struct{ TraceEvents []event }
	if err := json.Unmarshal(readFile(t, path), &trace); err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, e := range slices.DeleteFunc(trace.TraceEvents, func(e event) bool { return e.Cat != "dispatch" }) {
		got[e.Name] = e.Args["run_by"]
	}
	if !maps.Equal(got, want) {
		t.Errorf("the trace says %v", got)
	}
}
