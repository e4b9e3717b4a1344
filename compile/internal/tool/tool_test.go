package tool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

const roleVariable = "TOOL_TEST_ROLE"

// roles are what this program does when a test runs it as a tool.
var roles = map[string]func(args []string){
	"echo": func(args []string) { fmt.Print(strings.Join(args, "|")) },
	"exit": func(args []string) {
		code, _ := strconv.ParseUint(args[0], 0, 32)
		os.Exit(int(code))
	},
	// The holder has a lock for as long as it lives.
	"holder": func(args []string) {
		lock := flock.New(args[0])
		defer lock.Close()
		if lock.Lock() == nil {
			fmt.Println("holding")
			time.Sleep(time.Minute)
		}
	},
	"launcher": func(args []string) { _ = child("holder", args...).Run() },
	"caller": func(args []string) {
		command := as("launcher", args...)
		command.Log = os.Stdout
		_, _ = command.Run(context.Background())
	},
}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv(roleVariable)]; role != nil {
		role(os.Args[1:])
		return
	}
	os.Exit(m.Run())
}

func as(role string, args ...string) Command {
	program, _ := os.Executable()
	return Command{Args: append([]string{program}, args...), Env: []string{roleVariable + "=" + role}}
}

func child(role string, args ...string) *exec.Cmd {
	c := as(role, args...)
	command := exec.Command(c.Args[0], args...)
	command.Env = slices.Concat(os.Environ(), c.Env)
	command.Stdout = os.Stdout
	return command
}

// whenHolding is a log that is called once the holder has its lock.
type whenHolding func()

func (then whenHolding) Write(data []byte) (int, error) {
	if strings.Contains(string(data), "holding") {
		then()
	}
	return len(data), nil
}

func expectRelease(t *testing.T, path string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	lock := flock.New(path)
	defer lock.Close()
	if _, err := os.Stat(path); err != nil {
		t.Fatal("the tool's child never ran")
	}
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		t.Errorf("the tool's child lives on: %v", err)
	}
}

func TestArgumentsArriveAsTheyAre(t *testing.T) {
	args := []string{`C:\my models\`, `#hal.device.target<"vulkan", [a]>`, "%PATH% $PATH & ^", "é 日本", ""}
	if got, err := as("echo", args...).Run(t.Context()); err != nil || got != strings.Join(args, "|") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFailureHasItsStatus(t *testing.T) {
	_, err := as("exit", "3").Run(t.Context())
	if failure, ok := errors.AsType[*Failure](err); !ok || failure.Ending != "exit status 3" || failure.TimedOut {
		t.Errorf("got %#v", err)
	}
}

func TestAToolsChildrenEndWithTheContext(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	command := as("launcher", path)
	command.Log = whenHolding(cancel)
	if _, err := command.Run(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	expectRelease(t, path)
}

func TestAToolIsStoppedAtItsTimeLimit(t *testing.T) {
	command := as("launcher", filepath.Join(t.TempDir(), "lock"))
	command.Limits.Time = 300 * time.Millisecond
	_, err := command.Run(t.Context())
	if failure, ok := errors.AsType[*Failure](err); !ok || !failure.TimedOut {
		t.Errorf("got %#v", err)
	}
}

func TestAToolsChildrenEndWithAKilledCaller(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	caller := child("caller", path)
	caller.Stdout = whenHolding(kill)
	caller.WaitDelay = time.Second
	if err := caller.Start(); err != nil {
		t.Fatal(err)
	}
	context.AfterFunc(ctx, func() { _ = caller.Process.Kill() })
	if caller.Wait() == nil {
		t.Error("the caller ended by itself")
	}
	expectRelease(t, path)
}
