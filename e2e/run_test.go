package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ireerun/ireerun/internal/systemtest"
)

const (
	double4 = "--module=../double4.vmfb --input='4xf32=1 2 3 4' "
	doubled = "EXEC @main\nresult[0]: hal.buffer_view\n4xf32=2 4 6 8\n"
	values  = "--module=" + features + "values.vmfb "
)

func TestWaysToRun(t *testing.T) {
	parallel(t)
	piped := prepare(t, "ireerun", "--module=-", "--input=@four_f32.npy")
	piped.Stdin = bytes.NewReader(readFile(t, "../double4.vmfb"))
	for _, o := range []outcome{
		ireerun(t, double4),
		ireerun(t, "run ../double4.vmfb --input '1 2 3 4' --function main --timeout 1m"),
		ireerun(t, "--flagfile", writeFile(t, "flags", []byte("\xEF\xBB\xBF# Saved on Windows\r\n--module=\"../double4.vmfb\" \r\n\r\n--input=4xf32=1 2 3 4\r\n"))),
		prepare(t, "iree-run-module", words(double4)...).finish(),
		piped.finish(),
	} {
		if o.status != 0 || o.stdout != doubled || o.stderr != "" {
			t.Errorf("%s: exit status %d\n%s%s", o.line, o.status, o.stdout, o.stderr)
		}
	}
}

func TestInputFromAPipe(t *testing.T) {
	parallel(t)
	systemtest.NeedPOSIX(t, "/dev/stdin")
	piped := prepare(t, "ireerun", "../double4.vmfb", "--input=@/dev/stdin")
	piped.Stdin = bytes.NewReader(readFile(t, "four_f32.npy"))
	piped.finish().expect(0, doubled)
}

func TestMistakes(t *testing.T) {
	parallel(t)
	for line, texts := range map[string][]string{
		"run":                                                {"no module is given"},
		"benchmrk":                                           {"benchmark"},
		"--module=absent.vmfb":                               {"NOT_FOUND", "absent.vmfb"},
		"--module=../double4.mlir":                           {"double4.mlir"},
		"--module=../double4.vmfb":                           {"expected 1 (4xf32), given 0"},
		"--module=../double4.vmfb --input=5xf32":             {"input 0", "expected 4xf32, given 5xf32"},
		"--module=../double4.vmfb --input=4xi32":             {"expected 4xf32, given 4xi32"},
		"--module=../double4.vmfb --input=@no.npy":           {"NOT_FOUND", "no.npy"},
		double4 + "5":                                        {`unexpected argument "5"`},
		double4 + "--function=mian":                          {`did you mean "main"?`},
		double4 + "--device=local-tusk":                      {`did you mean "local-task"?`},
		double4 + "--imput=1":                                {"did you mean --input?"},
		double4 + "--output=y.npy":                           {"write @y.npy"},
		double4 + "--timeout=soon":                           {"--timeout", "soon"},
		double4 + "--task_topology_cpu_ids=x":                {"--task_topology_cpu_ids"},
		values:                                               {"name one with --function", "scalars"},
		values + "--function=view --input=1099511627776xf32": {"RESOURCE_EXHAUSTED", "4398046511104"},
	} {
		if o := ireerun(t, line).expect(1, texts...); o.stdout != "" {
			t.Errorf("%s printed %s", line, o.stdout)
		}
	}
}

func TestKindsOfValue(t *testing.T) {
	parallel(t)
	for line, want := range map[string]string{
		"--function=scalars --input=-1 --input=0x100000000 --input=0.1 --input=1e300": "i32=-1\nresult[1]: i64=4294967296\nresult[2]: f32=0.1\nresult[3]: f64=1e+300",
		"--function=into --input=@four_f32.npy --input=&4xf32":                        "4xf32=2 4 6 8",
		"--function=buffer --input=&4xf32":                                            "hal.buffer\n(no printer)",
		"--function=bytes --input='3xi8=1 2 3'":                                       "i64=3\nresult[1]: vm.buffer\n(no printer)",
		"--function=wrap --input=7 --input=i8=1":                                      "vm.list\nchild_list[0]: i32=7\nchild_list[1]: hal.buffer_view\ni8=1",
		"--function=view --input=(null)":                                              "result[0]: (null)",
		"--function=view --input='3xi4=1 -2 3'":                                       "3xi4=1 -2 3",
		"--function=view --input=2x3xi8=1 --output_max_element_count=2":               "2x3xi8=[1 1...][...]",
	} {
		ireerun(t, values+line).prints(want)
	}
}

func TestOutputsAndExpectations(t *testing.T) {
	parallel(t)
	path := filepath.Join(t.TempDir(), "out.npy")
	ireerun(t, values+"--function=pair --input=@pair.npz:second --input=@pair.npz:first", "--output=@"+path, "--output=+"+path).expect(0)
	if !bytes.Equal(readFile(t, path), readFile(t, "four_twice.npy")) {
		t.Error("the file differs from NumPy's")
	}
	ireerun(t, double4+"--expected_output='4xf32=2 4 6 8.1' --expected_f32_threshold=0.2").expect(0, "[SUCCESS]")
	ireerun(t, double4+"--expected_output='4xf32=2 4 6 8.00001' --equality_mode=exact").expect(1, "[FAILED]")
	ireerun(t, double4+"--expected_output='4xf32=2 5 6 18'").expect(1, "[FAILED] result[0]", "2 of 4 elements differ", "worst at [3]", "<- differs")
}

func TestStockFlags(t *testing.T) {
	parallel(t)
	ireerun(t, double4+"--parameter_mode=preload --vulkan_tracing --hip_default_index=1").
		expect(0, doubled, "--parameter_mode has no effect", "--vulkan_tracing has no effect", "--hip_default_index has no effect")
	ireerun(t, "--module_mode=mmap --input=2x2xf32 "+features+"written_constant.vmfb").expect(1, "wrote to a constant")
	ireerun(t, double4+"--print_statistics").expect(0, "Device: local-task\n[[ iree_hal_allocator_t memory statistics ]]\n", "B freed /            0B live\n\n")
	ireerun(t, double4+"--trace_execution").expect(0, doubled, "[module.main+", "hal.buffer_view.assert")
	ireerun(t, "--dump_task_topologies --task_topology_group_count=3").expect(0, "3 worker groups", "group[2]")
	ireerun(t, "--dump_task_topologies --task_topology_max_group_count=1").expect(0, "1 worker groups")
	ireerun(t, "--list_drivers").expect(0, "      local-sync: ", "             hip: ")
	ireerun(t, "--list_devices").prints("local-sync://", "local-task://")
	ireerun(t, "--dump_devices=local-task").prints("# --device=local-task://")
	ireerun(t, "--list_devices=local").expect(1, "there is no driver")
}

func TestHelpVersionAndCompletion(t *testing.T) {
	parallel(t)
	ireerun(t, "--help").expect(0, "benchmark", "inspect", "conformance")
	ireerun(t, "run --help").expect(0, "--expected_output", "@x.npy")
	ireerun(t, "--version").expect(0, "IREE compilers 3.1 to 3.14")
	prepare(t, "iree-run-module", "--version").finish().expect(0, "IREE compilers")
	ireerun(t, "completion bash").expect(0, "__start_ireerun")
	ireerun(t, "__complete --module=../npy_forms.vmfb --function", "").prints("main", "zero_d")
}

func TestProfile(t *testing.T) {
	parallel(t)
	path := filepath.Join(t.TempDir(), "trace.json")
	ireerun(t, double4, "--profile="+path).expect(0, doubled, "Slowest dispatches", "100.0%", "main_dispatch_0")
	var trace struct {
		TraceEvents []struct {
			Name, Cat, Ph string
			Ts, Dur       float64
		}
	}
	if err := json.Unmarshal(readFile(t, path), &trace); err != nil {
		t.Fatal(err)
	}
	spans := map[string][2]float64{}
	for _, event := range trace.TraceEvents {
		if event.Ph == "X" && (event.Cat != "call" || strings.HasSuffix(event.Name, "main")) {
			spans[event.Cat] = [2]float64{event.Ts, event.Ts + event.Dur}
		}
	}
	if call, dispatch := spans["call"], spans["dispatch"]; spans["queue"][1] == 0 || dispatch[0] <= call[0] || dispatch[1] > call[1] {
		t.Errorf("the dispatch is not within the call: %v", spans)
	}
}

func TestInterrupt(t *testing.T) {
	parallel(t)
	systemtest.NeedPOSIX(t, "signals; the command's own tests press Ctrl-C in a console")
	p := prepare(t, "ireerun", "--module=../kernel_loop_forever.vmfb", "--input=1xi32=0")
	p.Stdout = nil
	stdout, err := p.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := p.start(); err != nil {
		t.Fatal(err)
	}
	if _, err := stdout.Read(make([]byte, 1)); err != nil { // EXEC @main
		t.Fatal(err)
	}
	time.Sleep(50 * time.Millisecond)
	if len(p.family()) < 2 && runtime.GOOS != "darwin" {
		t.Error("no plugin is seen, so none could be seen to be left")
	}
	if err := p.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	p.finish().expect(130, "CANCELLED", "interrupt")
}

func TestBlockedInputAndClosedOutput(t *testing.T) {
	parallel(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	blocked := prepare(t, "ireerun", "--module=-", "--timeout=500ms")
	blocked.Stdin = reader
	blocked.finish().expect(1, "DEADLINE_EXCEEDED")
	if runtime.GOOS != "windows" {
		blocked = prepare(t, "ireerun", "../double4.vmfb", "--input=@/dev/stdin", "--timeout=500ms")
		blocked.Stdin = reader
		blocked.finish().expect(1, "DEADLINE_EXCEEDED")
	}

	reader.Close()
	unread := prepare(t, "ireerun", words(double4)...)
	unread.Stdout = writer
	unread.finish().expect(128 + int(syscall.SIGPIPE))
}

func TestWhatAKernelPrintsStandsBetweenTheCommandsLines(t *testing.T) {
	parallel(t)
	systemtest.NeedLinux(t, "the C library that this kernel calls")
	for _, driver := range drivers {
		ireerun(t, "--input=3xi32=104,105,33 --device="+driver+" --module="+features+"kernel_prints.vmfb").expect(0, "EXEC @main\nhi!result[0]")
	}
}

func TestWhatAKernelPrintsStaysOutOfJSON(t *testing.T) {
	parallel(t)
	systemtest.NeedLinux(t, "the C library that this kernel calls")
	got := ireerun(t, "benchmark --function=main --input=3xi32=104,105,33 --benchmark_min_time=2x --benchmark_format=json "+
		"--module="+features+"kernel_prints.vmfb")
	if !json.Valid([]byte(got.stdout)) || !strings.Contains(got.stderr, "hi!") {
		t.Errorf("got %q and %q", got.stdout, got.stderr)
	}
}
