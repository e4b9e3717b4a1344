//go:build large

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// both runs a command line through a stock tool, and through the link to ireerun that has its name.
func both(t *testing.T, tool string, args ...string) (stock, ours outcome) {
	t.Helper()
	path, err := exec.LookPath(tool)
	if err != nil {
		t.Fatalf("this suite needs stock IREE: pip install iree-base-runtime (%v)", err)
	}
	p := prepare(t, path, args...)
	p.Env = append(p.Env, "PYTHONPATH="+os.Getenv("PYTHONPATH"))
	return p.finish(), prepare(t, tool, args...).finish()
}

func expectSame(t *testing.T, stock, ours outcome) {
	t.Helper()
	if stock.stdout != ours.stdout || stock.status != ours.status {
		t.Errorf("%s\nstock IREE exits with %d:\n%s%s\nireerun exits with %d:\n%s%s",
			ours.line, stock.status, stock.stdout, stock.stderr, ours.status, ours.stdout, ours.stderr)
	}
}

func TestRunParity(t *testing.T) {
	parallel(t)
	const view = values + "--function=view "
	lines := []string{
		double4 + "--device=local-sync --task_topology_group_count=1 --module_mode=mmap --print_statistics",
		double4 + "--output=", double4 + "--output=-", double4 + "--output_max_element_count=0", double4 + "--output_max_element_count=3",
		double4 + "--expected_output='4xf32=2 4 6 8.0001'", double4 + "--expected_output='4xf32=2 4 6 8.0002'",
		double4 + "--expected_output='4xf32=2 4 6 9' --expected_rtol=0.2", double4 + "--expected_output='4xf32=2 4 6 8.00001' --equality_mode=exact",
		double4 + "--expected_output=2x2xf32", double4 + "--expected_output=4xi32=1", double4 + "--expected_output=(ignored)",
		double4 + "--expected_output=+four_twice.npy", double4 + "--expected_output=4xf32=@four_f32.bin",
		double4 + "--expected_output=4xf32 --expected_output=4xf32",
		double4 + "--function=absent", double4 + "--device=absent", double4 + "--no_such_flag", double4 + "--input=4xf32",
		"--module=absent.vmfb", "--module=../double4.vmfb --input='4xf32=1 2'", "--module=../double4.vmfb --input=@absent.npy", values,
		values + "--function=scalars --input=-1 --input=0x7fffffffff --input=1e-5 --input=123456789",
		values + "--function=scalars --input=010 --input=(null) --input=-nan --input=inf",
		values + "--function=pair --input=*four_twice.npy",
		values + "--function=pair --input=*four_twice.npy --expected_output=4xf32",
		values + "--function=pair --input=2xf32=@four_f32.bin --input=2xf32=+four_f32.bin --output=- --output=",
		values + "--function=into --input=@four_f32.npy --input=&4xf32",
		values + "--function=buffer --input=&4xf32",
		values + "--function=wrap --input=7 --input=2xi8=1",
		view + "--input=(null)", view + "--input=@grid_i64.npy", view + "--input=@flags_bool.npy", view + "--input=@grid_f16.npy",
		view + "--input=3x40x10xi32=7", view + "--input=2x0x3xf32", view + "--input=2xi24=0102AB", view + "--input=cf64=0000803F00000040",
		view + "--input='4xi8=-128 127 255 0x10'", view + "--input='2xui64=0 18446744073709551615'", view + "--input='2xi1=01 00'",
		"--list_devices=local-task", "--list_devices=absent",
	}
	for _, float := range []string{"f64", "f32", "f16", "bf16", "f8E5M2", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ"} {
		lines = append(lines, view+"--input='2x4x"+float+"=[0.1 -0 nan 1.0625][100.5 -0.333333333 0.015625 17]'")
	}
	for _, name := range []string{"async_chain_ok", "div_zero_kernel", "empty_input", "tall_grid", "vmvx_matmul_f32", "vmvx_kernel_error", "vm_recursion", "oom_result", "missing_parameters", "wrong_device", "import_signature"} {
		lines = append(lines, header(t, cases+name+".mlir", "run")+" --module="+cases+name+".vmfb")
	}
	for _, name := range []string{"hal_inline", "hal_loader", "hal_loader_vmvx", "system_library", "stateful", "trace", "written_constant"} {
		lines = append(lines, header(t, features+name+".mlir", "run")+" --module="+features+name+".vmfb")
	}
	for _, line := range lines {
		stock, ours := both(t, "iree-run-module", words(line)...)
		expectSame(t, stock, ours)
	}
	t.Logf("compared %d commands", len(lines))
}

func TestWrittenFilesParity(t *testing.T) {
	parallel(t)
	path, err := exec.LookPath("iree-run-module")
	if err != nil {
		t.Fatal(err)
	}
	for _, input := range []string{"2x3xf32=1.5", "3xi64=-1", "ui8=200", "2xi1=01", "0xf16", "cf64=0000803F00000040"} {
		for _, name := range []string{"out.npy", "out.bin"} {
			var files [][]byte
			for _, program := range []string{path, "iree-run-module"} {
				file := filepath.Join(t.TempDir(), name)
				prepare(t, program, append(words(values), "--function=view", "--input="+input, "--output=@"+file)...).finish().expect(0)
				files = append(files, readFile(t, file))
			}
			if !bytes.Equal(files[0], files[1]) {
				t.Errorf("%s in %s: stock IREE writes %q, ireerun %q", input, name, files[0], files[1])
			}
		}
	}
}

func TestBenchmarkParity(t *testing.T) {
	parallel(t)
	// Measurements become a 0, with the padding that depends on them.
	measured := regexp.MustCompile(` *-?[\d.]+(e[-+]\d+)?([kMG]?/s| (ns|us|ms|%) |%)|,[\d.e+-]+,[\d.e+-]+,(\w*),,[\d.e+-]*`)
	const all, main = "--benchmark_min_time=6x --module=" + features + "benchmarks.vmfb ", double4 + "--function=main --benchmark_min_time=3x "
	for _, line := range []string{
		all, all + "--benchmark_filter=plain|dispatch", all + "--benchmark_list_tests", all + "--function=fenced --batch_size=3 --batch_concurrency=2",
		main + "--benchmark_repetitions=2 --time_unit=us", main + "--benchmark_repetitions=2 --benchmark_report_aggregates_only",
		main + "--benchmark_format=csv", main + "--benchmark_counters_tabular", main + "--enable_output_processing --no_such_flag",
		main + "--enable_output_processing --expected_output=4xf32", main + "--benchmark_filter=absent",
		"--module=absent.vmfb", double4 + "--function=absent", main + "--input=4xf32",
		main + "--dispatch_statistics --benchmark_repetitions=2", main + "--dispatch_statistics --benchmark_format=csv",
	} {
		stock, ours := both(t, "iree-benchmark-module", words(line)...)
		stock.stdout = measured.ReplaceAllString(stock.stdout, " 0$3$4")
		ours.stdout = measured.ReplaceAllString(ours.stdout, " 0$3$4")
		expectSame(t, stock, ours)
	}

	type report struct{ Benchmarks []map[string]any }
	stock, ours := both(t, "iree-benchmark-module", words(main+"--benchmark_repetitions=2 --dispatch_statistics --benchmark_format=json")...)
	same := slices.EqualFunc(decode[report](stock).Benchmarks, decode[report](ours).Benchmarks, func(want, got map[string]any) bool {
		for key, value := range want {
			if _, has := got[key]; !has || got[key] != value && !strings.HasSuffix(key, "_time") && key != "items_per_second" {
				return false
			}
		}
		return len(want) == len(got)
	})
	if !same {
		t.Errorf("stock IREE reports:\n%s\nireerun:\n%s", stock.stdout, ours.stdout)
	}
}

func TestEveryStockFlagIsKnown(t *testing.T) {
	parallel(t)
	flagLine := regexp.MustCompile(`(?m)^(?:# | +\[|benchmark \[)?--(\w+)(?:=|$)`)
	for _, tool := range []string{"iree-run-module", "iree-benchmark-module"} {
		stock, _ := both(t, tool, "--help")
		flags := flagLine.FindAllStringSubmatch(stock.stdout, -1)
		if len(flags) < 50 {
			t.Fatalf("found only %d flags in:\n%s", len(flags), stock.stdout)
		}
		for _, flag := range flags {
			if o := prepare(t, tool, "--"+flag[1]+"=1", "--help").finish(); strings.Contains(o.stderr, "unknown flag") {
				t.Errorf("%s: %s", tool, o.stderr)
			}
		}
	}
}
