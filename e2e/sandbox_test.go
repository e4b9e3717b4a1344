package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/ireerun/ireerun/internal/plugin/plugintest"
)

const (
	unruly = "--module=../../../core/testdata/unruly.vmfb --function=stored_constant "
	// forks are the inputs that have its kernel start a process.
	forks = "--input='7xi64=57 0 0 0 0 0 0' --input=7xi64=0 --input=256xi8=0 "
)

func TestCasesEndAlikeWithEveryProtection(t *testing.T) {
	parallel(t)
	plugintest.NeedSandbox(t)
	for _, name := range sources(t, cases) {
		w, known := wants[name]
		if !known || w.endless || name == "wrong_cpu" || name == "lookup_near" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			parallel(t)
			line := header(t, cases+name+".mlir", "run") + " --device=local-task --sandbox --guard_buffers --zero_memory"
			w.run(t, line, cases+name+".vmfb").expect(w.status, w.texts...)
		})
	}
}

func TestGuardBuffersFindsTheNearLookup(t *testing.T) {
	parallel(t)
	onEachDriver(t, "lookup_near", func(t *testing.T, driver string) {
		line := header(t, cases+"lookup_near.mlir", "run") + " --module=../lookup_near.vmfb --device=" + driver
		for _, setting := range []string{"--guard_buffers", "--set=devices." + driver + ".guard_buffers=true"} {
			ireerun(t, line, setting).expect(1, "OUT_OF_RANGE", "140 bytes past the end of binding 0", "main_dispatch_0")
		}
	})
}

func TestSandboxOnEachCommand(t *testing.T) {
	parallel(t)
	plugintest.NeedSandbox(t)
	const forbidden = "made the system call fork"
	ireerun(t, unruly+forks).expect(0)
	ireerun(t, unruly+forks+"--sandbox").expect(1, "FORBIDDEN", forbidden, "dispatch obey")
	ireerun(t, unruly+forks+"--set=devices.local-task.isolation=sandbox").expect(1, forbidden)
	ireerun(t, unruly+forks+"--sandbox --set=devices.local-task.isolation=none").expect(1, forbidden)
	ireerun(t, "benchmark --sandbox "+unruly+forks).expect(1, forbidden)
	ireerun(t, "check --sandbox --module=../../../core/testdata/overwrites_constant.vmfb").expect(0, "PASSED")
	ireerun(t, "inspect --sandbox ../double4.vmfb").expect(0)
	for _, driver := range drivers {
		ireerun(t, "conformance --sandbox --device="+driver).expect(0, " 0 failed, 0 skipped")
	}
	model := writeFile(t, "model.pt2", nil)
	ireerun(t, "run --sandbox", model).expect(1, "can run any code", "ireerun compile")
	const asFallback = "--set=devices.local-task.fallback=local-sync --set=devices.local-sync.isolation=sandbox"
	ireerun(t, "run "+asFallback, model).expect(1, "can run any code", "is not sandboxed")
	ireerun(t, "serve --sandbox --http=127.0.0.1:0 --grpc=", model).expect(1, "can run any code")
	ireerun(t, "compile --sandbox", model).expect(1, "never confined")
}

func TestSandboxSealsSmallConstantsToo(t *testing.T) {
	parallel(t)
	plugintest.NeedSandbox(t)
	const stores = "--input='7xi64=-1 0 77 0 0 0 0' --input='7xi64=0 3 0 0 0 0 0' --input=256xi8=0 "
	ireerun(t, unruly+stores).expect(0, "2xi64=77 77")
	ireerun(t, unruly+stores+"--sandbox").expect(1, "SIGSEGV", "constant")
}

func TestSandboxedServerOutlivesAForbiddenCall(t *testing.T) {
	parallel(t)
	plugintest.NeedSandbox(t)
	p := prepare(t, "ireerun", words("serve --sandbox --zero_memory --http=127.0.0.1:0 --grpc= --function=stored_constant "+
		"--model=m=../../../core/testdata/unruly.vmfb")...)
	p.Stdout = nil
	stdout, err := p.StdoutPipe()
	plugintest.Check(t, err)
	plugintest.Check(t, p.Start())
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	address := strings.TrimPrefix(lines.Text(), "http: ")
	lines.Scan()
	for _, request := range []struct {
		call, status int
		text         string
	}{{57, http.StatusInternalServerError, "FORBIDDEN"}, {39, http.StatusOK, "outputs"}} {
		body := fmt.Sprintf(`{"inputs": [{"name": "input0", "datatype": "INT64", "shape": [7], "data": [%d, 0, 0, 0, 0, 0, 0]},
			{"name": "input1", "datatype": "INT64", "shape": [7], "data": [0, 0, 0, 0, 0, 0, 0]},
			{"name": "input2", "datatype": "INT8", "shape": [256], "data": [%s0]}]}`, request.call, strings.Repeat("0,", 255))
		response, err := http.Post("http://"+address+"/v2/models/m/infer", "application/json", strings.NewReader(body))
		plugintest.Check(t, err)
		text, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != request.status || !strings.Contains(string(text), request.text) {
			t.Errorf("the call %d got %s: %s", request.call, response.Status, text)
		}
	}
	plugintest.Check(t, p.Process.Signal(syscall.SIGTERM))
	p.finish().expect(0)
}
