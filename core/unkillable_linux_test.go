package core_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core"
)

const tracerVariable = "CORE_TEST_TRACER"

func init() { roles[tracerVariable] = beTracer }

// beTracer attaches to a process and never collects it, until standard input ends. To its parent, that process then
// looks like one that is stuck in the kernel: it can be killed, but does not end.
func beTracer() {
	runtime.LockOSThread()
	id, _ := strconv.Atoi(os.Getenv(tracerVariable))
	fmt.Println(unix.PtraceSeize(id))
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func makeUnkillable(t *testing.T, d *core.Device) {
	tracer := exec.Command(os.Args[0])
	tracer.Env = append(os.Environ(), fmt.Sprint(tracerVariable, "=", d.Status().PIDs[0]))
	stdin, stdout := must(tracer.StdinPipe())(t), must(tracer.StdoutPipe())(t)
	check(t, tracer.Start())
	t.Cleanup(func() {
		stdin.Close()
		check(t, tracer.Wait())
	})
	if failure := must(bufio.NewReader(stdout).ReadString('\n'))(t); failure != "<nil>\n" {
		t.Skip("this system does not let the test trace a plugin: ", failure)
	}
}

func TestPluginThatCannotBeKilledIsGivenUp(t *testing.T) {
	t.Parallel()
	rt := open(t)
	m, d := load(t, rt, digits), rt.Devices()[0]
	makeUnkillable(t, d)
	wantDeadline(t, 20*time.Millisecond, "to end", d.Reset)
	wantError(t, errorOf(m.Call(t.Context(), "classify", seven)), core.ErrDeviceLost, "stuck in the kernel")
	wantCall(t, m, "classify", []int32{7}, seven)
	makeUnkillable(t, d)
	check(t, rt.Close())
}
