//go:build linux && (amd64 || arm64)

package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/landlock-lsm/go-landlock/landlock"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
)

const roleVariable = "TEST_SANDBOX_ROLE"

// roles change their process for good, so each has one of its own.
var roles = map[string]func() error{
	"each thread": restrictBusyProcess,
	"no Landlock": func() error { return prepareWithout("landlock_create_ruleset") },
	"no seccomp":  func() error { return prepareWithout("seccomp") },
}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv(roleVariable)]; role != nil {
		fmt.Print(role())
		os.Exit(0)
	}
	m.Run()
}

func play(t *testing.T, role string) string {
	t.Helper()
	plugintest.NeedSandbox(t)
	command := exec.Command(os.Args[0])
	command.Env = append(os.Environ(), roleVariable+"="+role)
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

// restrictBusyProcess has threads that sleep, and others that keep starting and ending.
func restrictBusyProcess() error {
	restricted := make(chan struct{})
	var started, threads sync.WaitGroup
	results := make([]error, 32)
	for i := range results {
		started.Add(1)
		threads.Go(func() {
			runtime.LockOSThread()
			started.Done()
			<-restricted
			if _, err := os.ReadDir("/"); !errors.Is(err, os.ErrPermission) {
				results[i] = fmt.Errorf("thread %d can read: %w", i, err)
			}
		})
	}
	go func() {
		for range 300 {
			var brief sync.WaitGroup
			brief.Go(runtime.LockOSThread)
			brief.Wait()
		}
	}()
	started.Wait()
	ruleset, _, err := landlock.V1.NewRulesetFD()
	if err == nil {
		err = restrictEachThread(ruleset)
	}
	close(restricted)
	threads.Wait()
	return errors.Join(append(results, err)...)
}

func TestThreadsAreRestrictedOneByOneOnOlderKernels(t *testing.T) {
	for range 5 {
		if got := play(t, "each thread"); got != "<nil>" {
			t.Fatal(got)
		}
	}
}

// prepareWithout stands in for a kernel or a container that lacks a call.
func prepareWithout(call string) error {
	missing := seccomp.SyscallGroup{Names: []string{call}, Action: seccomp.ActionErrno | seccomp.Action(unix.ENOSYS)}
	policy := seccomp.Policy{DefaultAction: seccomp.ActionAllow, Syscalls: []seccomp.SyscallGroup{missing}}
	runtime.LockOSThread()
	if err := seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Policy: policy}); err != nil {
		return err
	}
	return Process{}.Prepare(hal.Needs{}, nil)
}

func TestPrepareSaysWhatIsMissing(t *testing.T) {
	for role, want := range map[string]string{"no Landlock": "Landlock is missing", "no seccomp": "user notification is missing"} {
		if got := play(t, role); !strings.Contains(got, want) {
			t.Errorf("with %s: %s", role, got)
		}
	}
}

// decide runs the filter on a call. The library's machine reads its words big-endian.
func decide(t *testing.T, architecture arch.AuditArch, number uint32, arguments ...uint64) seccomp.Action {
	t.Helper()
	raw, err := assembleFilter(hal.Needs{}, 7)
	plugintest.Check(t, err)
	program, _ := bpf.Disassemble(raw)
	machine, err := bpf.NewVM(program)
	plugintest.Check(t, err)
	data := make([]byte, 64)
	binary.BigEndian.PutUint32(data[numberOffset:], number)
	binary.BigEndian.PutUint32(data[architectureOffset:], uint32(architecture))
	for i, argument := range arguments {
		binary.BigEndian.PutUint32(data[low(i):], uint32(argument))
		binary.BigEndian.PutUint32(data[high(i):], uint32(argument>>32))
	}
	action, err := machine.Run(data)
	plugintest.Check(t, err)
	return seccomp.Action(action)
}

func TestFilterLeavesOtherProcessorsCallsToTheHost(t *testing.T) {
	for number := range uint32(500) {
		if action := decide(t, arch.I386.ID, number); action != seccomp.ActionUserNotify {
			t.Fatalf("call %d gets %#x", number, uint32(action))
		}
	}
}

func TestFilterNeverTakesAnArgumentForACall(t *testing.T) {
	processor, err := arch.GetInfo("")
	plugintest.Check(t, err)
	for target := range uint64(500) {
		if action := decide(t, processor.ID, unix.SYS_TGKILL, target); action == seccomp.ActionAllow && target != uint64(os.Getpid()) {
			t.Fatalf("process %d may be signalled", target)
		}
	}
	if action := decide(t, processor.ID, unix.SYS_TGKILL, uint64(os.Getpid())); action != seccomp.ActionAllow {
		t.Errorf("a signal to itself gets %#x", uint32(action))
	}
}
