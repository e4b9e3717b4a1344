package cli

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/ireerun/ireerun/plugins"
)

const (
	cases = "../../../../testdata/cases/"
	// commandVariable makes the test binary the command.
	commandVariable = "_IREERUN_TEST_COMMAND"
	// longestLife makes a child that hangs a failure of its own test.
	longestLife = 2 * time.Minute
)

// TestMain then runs on the process's first thread.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	plugins.Embed()
	if os.Getenv(commandVariable) != "" {
		go pressKeys()
		go func() { os.Exit(Main(os.Args, os.Stdin, os.Stdout, os.Stderr)) }()
		// Wine answers Ctrl-C in a signal handler on the first thread, and deadlocks if that is inside malloc or fork.
		windows.SleepEx(windows.INFINITE, false)
	}
	os.Setenv("IREERUN_CONFIG", os.DevNull)
	m.Run()
}

// pressKeys raises each event that standard input names, for every process of this console.
func pressKeys() {
	event := make([]byte, 1)
	for {
		if _, err := os.Stdin.Read(event); err != nil {
			return
		}
		check(windows.GenerateConsoleCtrlEvent(uint32(event[0]), 0))
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// oddFolder returns a folder with a drive, a space and letters outside ASCII, which has copies of files of testdata.
func oddFolder(t *testing.T, files ...string) string {
	folder := filepath.Join(t.TempDir(), "Mes modèles 模型")
	check(os.Mkdir(folder, 0o700))
	for _, file := range files {
		check(os.WriteFile(filepath.Join(folder, filepath.Base(file)), must(os.ReadFile(cases+file)), 0o600))
	}
	return folder
}

// succeed runs a command line in this process, and returns its standard output.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if status := Main(args, nil, &stdout, &stderr); status != 0 {
		t.Fatalf("%q: status %d: %s%s", args, status, &stdout, &stderr)
	}
	return stdout.String()
}

// child is the command as a process, with a hidden console of its own.
type child struct {
	t       *testing.T
	process *exec.Cmd
	keys    io.Writer
	stdout  *bufio.Scanner
	stderr  strings.Builder
}

func newChild(t *testing.T, args ...string) *child {
	ctx, cancel := context.WithTimeout(t.Context(), longestLife)
	t.Cleanup(cancel)
	c := &child{t: t, process: exec.CommandContext(ctx, must(os.Executable()), args...)}
	c.process.Env = append(os.Environ(), commandVariable+"=1")
	c.process.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	c.process.Stderr = &c.stderr
	t.Cleanup(func() { _ = c.process.Wait() }) // The context has ended it.
	return c
}

func startChild(t *testing.T, args ...string) *child {
	c := newChild(t, args...)
	c.keys = must(c.process.StdinPipe())
	c.stdout = bufio.NewScanner(must(c.process.StdoutPipe()))
	check(c.process.Start())
	return c
}

// awaitLine returns the rest of the next line that starts with prefix.
func (c *child) awaitLine(prefix string) string {
	c.t.Helper()
	for c.stdout.Scan() {
		if rest, ok := strings.CutPrefix(c.stdout.Text(), prefix); ok {
			return rest
		}
	}
	c.t.Fatalf("no line starts with %q: %v: %s", prefix, c.process.Wait(), &c.stderr)
	return ""
}

// press sends CTRL_C_EVENT or CTRL_BREAK_EVENT to the child's console.
func (c *child) press(event byte) { must(c.keys.Write([]byte{event})) }

func (c *child) expectExit(status int, text string) {
	c.t.Helper()
	_ = c.process.Wait() // Its error is the status.
	if got := c.process.ProcessState.ExitCode(); got != status || !strings.Contains(c.stderr.String(), text) {
		c.t.Errorf("got status %d and %q, want %d and %q", got, &c.stderr, status, text)
	}
}
