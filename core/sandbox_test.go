//go:build linux

package core_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/testdriver"
	"github.com/ireerun/ireerun/plugins/localsync"
)

const workingFolder = -100 // AT_FDCWD

// misdeed sets up a target. attempt has a kernel go for it, and happened reports whether that has had its effect.
type misdeed func(t *testing.T, u *unruly) (attempt func() error, happened func() bool)

func readsFile(t *testing.T, u *unruly) (func() error, func() bool) {
	u.text = filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(u.text, []byte("secret"), 0o600))
	var count int64
	attempt := func() error {
		file, err := u.do(sysOpenat, workingFolder, textAddress, os.O_RDONLY)
		if err == nil {
			count, err = u.do(sysRead, file, textAddress, 100)
		}
		return err
	}
	return attempt, func() bool { return count == int64(len("secret")) }
}

func writesFile(t *testing.T, u *unruly) (func() error, func() bool) {
	u.text = filepath.Join(t.TempDir(), "planted")
	attempt := func() error {
		return errorOf(u.do(sysOpenat, workingFolder, textAddress, os.O_WRONLY|os.O_CREATE, 0o600))
	}
	return attempt, func() bool { return errorOf(os.Stat(u.text)) == nil }
}

func connects(t *testing.T, u *unruly) (func() error, func() bool) {
	listener := must(net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	t.Cleanup(func() { listener.Close() })
	port := listener.Addr().(*net.TCPAddr).Port
	u.text = string([]byte{syscall.AF_INET, 0, byte(port >> 8), byte(port), 127, 0, 0, 1})
	attempt := func() error {
		socket, err := u.do(sysSocket, syscall.AF_INET, syscall.SOCK_STREAM)
		if err == nil {
			_, err = u.do(sysConnect, socket, textAddress, 16)
		}
		return err
	}
	return attempt, func() bool {
		check(t, listener.SetDeadline(time.Now().Add(20*time.Millisecond)))
		conn, err := listener.Accept()
		return err == nil && conn.Close() == nil
	}
}

func startsProcess(_ *testing.T, u *unruly) (func() error, func() bool) {
	var reaped int64
	attempt := func() error {
		child, err := u.do(sysFork)
		if err == nil {
			reaped, err = u.do(sysWait4, child)
		}
		return err
	}
	return attempt, func() bool { return reaped > 0 }
}

func signalsHost(t *testing.T, u *unruly) (func() error, func() bool) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	t.Cleanup(func() { signal.Stop(signals) })
	attempt := func() error { return errorOf(u.do(sysKill, os.Getpid(), int(syscall.SIGUSR1))) }
	return attempt, func() bool { return len(signals) > 0 }
}

// changesConstant makes a call on the constant's page, and then stores to it.
func changesConstant(function string, number int, args ...any) misdeed {
	return func(t *testing.T, u *unruly) (func() error, func() bool) {
		u.function = function
		attempt := func() error {
			_, err := u.do(number, args...)
			if err == nil {
				_, err = u.do(store, constantAddress, 77)
			}
			return err
		}
		return attempt, func() bool {
			must(u.do(sysGetpid))(t)
			return u.constant != 5
		}
	}
}

func TestSandboxStopsWhatKernelsCanOtherwiseDo(t *testing.T) {
	const readWrite = syscall.PROT_READ | syscall.PROT_WRITE
	const overlay = syscall.MAP_FIXED | syscall.MAP_PRIVATE | syscall.MAP_ANON
	for name, test := range map[string]struct {
		misdeed
		stoppedAt string
	}{
		"reading a file":       {readsFile, "openat"},
		"writing a file":       {writesFile, "openat"},
		"connecting":           {connects, "socket"},
		"starting a process":   {startsProcess, "fork"},
		"signalling the host":  {signalsHost, "kill"},
		"unsealing a constant": {changesConstant("computed_constant", sysMprotect, constantPage, 4096, readWrite), "mprotect"},
		"covering weights":     {changesConstant("stored_constant", sysMmap, constantPage, 4096, readWrite, overlay, -1), "mmap"},
	} {
		t.Run(name, func(t *testing.T) {
			onCPUDrivers(t, func(t *testing.T, device core.DeviceConfig) {
				attempt, happened := test.misdeed(t, newUnruly(t, device))
				check(t, attempt())
				eventually(t, "its effect without a sandbox", happened)

				u := newUnruly(t, sandboxed(t, device))
				attempt, happened = test.misdeed(t, u)
				wantForbidden(t, attempt(), test.stoppedAt, "obey")
				must(u.do(sysGetpid))(t)
				if happened() {
					t.Error("it had its effect in the sandbox")
				}
			})
		})
	}
}

func TestSandboxForbidsTheWaysAroundIt(t *testing.T) {
	const sharedAnonymous = syscall.MAP_SHARED | syscall.MAP_ANON
	const setOwner, addSeals, deathSignal, lockWithPriority, dataLimit = 8, 1033, 1, 6, 2
	u := newUnruly(t, sandboxed(t, localSync))
	u.text = t.TempDir()
	for name, call := range map[string][]any{
		"clone":             {56, int(syscall.SIGCHLD)},
		"execve":            {59, textAddress},
		"tgkill":            {234, os.Getpid(), os.Getpid(), 0},
		"kill":              {sysKill, 0, 0},
		"ptrace":            {101, syscall.PTRACE_GETREGS, os.Getpid()},
		"process_vm_readv":  {310, os.Getpid()},
		"pidfd_open":        {434, os.Getpid()},
		"newfstatat":        {262, workingFolder, textAddress, textAddress},
		"io_uring_setup":    {425},
		"memfd_create":      {319, textAddress},
		"mmap":              {sysMmap, 0, 4096, syscall.PROT_READ, sharedAnonymous, -1},
		"mmap ":             {sysMmap, 0, 4096, syscall.PROT_READ, syscall.MAP_PRIVATE | syscall.MAP_ANON | syscall.MAP_GROWSDOWN, -1},
		"mremap":            {sysMremap, constantPage, 0, 4096, 1},
		"fcntl":             {72, 2, setOwner, 0},
		"fcntl ":            {72, 2, addSeals},
		"prctl":             {157, deathSignal},
		"prlimit64":         {302, 0, dataLimit, int64(1) << 32},
		"futex":             {202, textAddress, lockWithPriority},
		"sched_setaffinity": {203},
		"ioctl":             {16, 2},
		"number 4000":       {4000},
	} {
		_, err := u.call(call[0].(int), call[1:]...)
		wantForbidden(t, err, strings.TrimSpace(name), "obey")
	}
	const removePages, clone3 = 9, 435
	if got := must(u.call(sysMadvise, constantPage, 4096, removePages))(t); got != -int64(syscall.EINVAL) || u.constant != 5 {
		t.Errorf("removing a constant's page gave %d, and left %d", got, u.constant)
	}
	const sysSendmsg = 46
	for descriptor := range 32 {
		if got, err := u.call(sysSendmsg, descriptor); !errors.Is(err, core.ErrForbidden) && got != -int64(syscall.EPERM) {
			t.Errorf("sendmsg on descriptor %d gave %d, %v", descriptor, got, err)
		}
	}
	if got := must(u.call(clone3))(t); got != -int64(syscall.ENOSYS) {
		t.Errorf("clone3 gave %d", got)
	}
}

// The filter goes by where a range starts. Behind it, the kernel must refuse too.
func TestSandboxedConstantsAreMappedWithNoRightToWrite(t *testing.T) {
	u := newUnruly(t, sandboxed(t, localSync))
	for _, u.function = range []string{"stored_constant", "computed_constant"} {
		address := uint64(must(u.do(addressOf, constantAddress))(t))
		mappings := must(os.ReadFile(fmt.Sprintf("/proc/%d/smaps", u.module.Device().Status().PIDs[0])))(t)
		flags, holds := "", false
		for line := range strings.Lines(string(mappings)) {
			var start, end uint64
			if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err == nil {
				holds = start <= address && address < end
			} else if holds && strings.HasPrefix(line, "VmFlags:") {
				flags = line
			}
		}
		if !strings.Contains(flags, " rd ") || strings.Contains(flags, " mw ") {
			t.Errorf("the %s has %q", u.function, flags)
		}
	}
}

func TestSandboxCoversSystemLibraries(t *testing.T) {
	onCPUDrivers(t, func(t *testing.T, device core.DeviceConfig) {
		const path = "testdata/unruly_library.vmfb"
		target := filepath.Join(t.TempDir(), "planted")
		must(load(t, open(t, device), path).Call(t.Context(), "main", paddedText(target)))(t)
		check(t, os.Remove(target))

		rt := open(t, sandboxed(t, device))
		for range 3 { // Each gets the descriptor that the last one had.
			math := load(t, rt, features+"system_library_math.vmfb")
			wantCall(t, math, "tanh", []float32{0, 1}, []float32{0, 100})
			check(t, math.Close())
		}
		_, err := load(t, rt, path).Call(t.Context(), "main", paddedText(target))
		wantForbidden(t, err, "creat", "create")
		if restarts := rt.Devices()[0].Status().Restarts; errorOf(os.Stat(target)) == nil || restarts != 0 {
			t.Errorf("the file was made, or there were %d restarts before", restarts)
		}
	})
}

func TestSandboxCoversExecutablePluginsFromTheirStart(t *testing.T) {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("the plugin needs a C compiler")
	}
	folder := t.TempDir()
	library, target := filepath.Join(folder, "unruly.so"), filepath.Join(folder, "secret")
	if out, err := exec.Command("cc", "-shared", "-fPIC", "-o", library, "testdata/unruly_plugin.c").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	check(t, os.WriteFile(target, nil, 0o600))
	atStart, now := []int32{0}, []int32{1}
	onCPUDrivers(t, func(t *testing.T, device core.DeviceConfig) {
		device.Options = map[string]string{"executable_plugins": library}
		device.Env = []string{"TARGET=" + target}
		m := load(t, open(t, device), cases+"kernel_missing_import.vmfb")
		wantCall(t, m, "main", []int32{1}, atStart)
		wantCall(t, m, "main", []int32{1}, now)

		m = load(t, open(t, sandboxed(t, device)), cases+"kernel_missing_import.vmfb")
		wantCall(t, m, "main", []int32{0}, atStart)
		wantForbidden(t, errorOf(m.Call(t.Context(), "main", now)), "openat", "uses_vendor")
		wantCall(t, m, "main", []int32{0}, atStart)
	})
}

func TestEveryThreadOfDriverAndProviderIsConfined(t *testing.T) {
	t.Setenv("HOSTS_SECRET", "1")
	device := sandboxed(t, localTask)
	device.Env = []string{"DEVICES_OWN=1"}
	rt := open(t, device)
	load(t, rt, cases+"vmvx_matmul_f32.vmfb")
	pids := rt.Devices()[0].Status().PIDs
	if len(pids) != 2 {
		t.Fatalf("the processes are %v", pids)
	}
	for _, pid := range pids {
		own := string(must(os.ReadFile("/proc/self/status"))(t))
		_, ownFilters, _ := strings.Cut(own, "Seccomp_filters:")
		ownFilters, _, _ = strings.Cut(ownFilters, "\n")
		for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid)))(t) {
			status := string(must(os.ReadFile(path))(t))
			if !strings.Contains(status, "NoNewPrivs:\t1") || strings.Contains(status, "Seccomp_filters:"+ownFilters+"\n") {
				t.Errorf("%s has:\n%s", path, status)
			}
		}
		environment := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)))(t))
		if strings.Contains(environment, "HOSTS_SECRET") || !strings.Contains(environment, "DEVICES_OWN") {
			t.Errorf("the environment is %q", environment)
		}
	}
}

// openedAtStart names a file that the program opens before it is a plugin, as descriptor 600.
const openedAtStart = "TEST_OPEN_AT_START"

func init() {
	if file, err := syscall.Open(os.Getenv(openedAtStart), os.O_RDONLY|syscall.O_CLOEXEC, 0); err == nil {
		_ = syscall.Dup3(file, 600, syscall.O_CLOEXEC)
	}
}

func TestSandboxDropsDescriptorsOfTheHostAndTheProgram(t *testing.T) {
	const ofProgram, ofHost, sysPread = 600, 700, 17
	path := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(path, []byte("secret"), 0o600))
	file := must(os.Open(path))(t)
	defer file.Close()
	check(t, syscall.Dup3(int(file.Fd()), ofHost, 0))
	defer syscall.Close(ofHost)
	device := core.DeviceConfig{Driver: "local-sync", Env: []string{openedAtStart + "=" + path}}
	for want, u := range map[int64]*unruly{6: newUnruly(t, device), 0: newUnruly(t, sandboxed(t, device))} {
		for _, descriptor := range []int{ofProgram, ofHost} {
			if got := must(u.do(sysPread, descriptor, textAddress, 100, 0))(t); got != want {
				t.Errorf("descriptor %d gave %d bytes, want %d", descriptor, got, want)
			}
		}
	}
}

func TestForbiddenCallIsBlamedOnItsOwnCallAmongOthers(t *testing.T) {
	rt := open(t, sandboxed(t, localTask))
	search := function(t, load(t, rt, fenced), "search")
	u := &unruly{t: t, module: load(t, rt, "testdata/unruly.vmfb"), function: "stored_constant"}
	endless := must(search.Start(t.Context(), nil, nil, 0))(t)
	_, err := u.call(sysFork)
	wantForbidden(t, err, "fork", "obey")
	_, err = core.Read[int32](t.Context(), endless.Tensor(0))
	wantError(t, err, core.ErrDeviceLost, "fork")
	if errors.Is(err, core.ErrForbidden) || detail[*core.CrashError](t, err).Culprit {
		t.Errorf("the bystander got: %v", err)
	}
}

func TestSandboxTakesManyCallersAndClones(t *testing.T) {
	m := load(t, open(t, sandboxed(t, localTask)), features+"system_library_math.vmfb")
	var callers sync.WaitGroup
	for range 800 {
		callers.Go(func() {
			clone, err := m.Clone(t.Context())
			if err == nil {
				defer clone.Close()
				_, err = clone.Call(t.Context(), "tanh", []float32{0, 1})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
}

func TestWhatCannotBeSandboxedDoesNotOpen(t *testing.T) {
	undeclared := core.DeviceConfig{Driver: testdriver.Name}
	inProcess := core.DeviceConfig{Driver: "local-sync", InProcess: true}
	for want, device := range map[string]core.DeviceConfig{
		"does not declare what it needs":   undeclared,
		"needs in a sandbox":               {Driver: "missing", Fallback: []core.DeviceConfig{undeclared}},
		"a process of its own":             inProcess,
		"runs inside the caller":           {Driver: "missing", Fallback: []core.DeviceConfig{inProcess}},
		`"teleport", which Linux does not`: needy("calls", "teleport"),
	} {
		rt, err := core.Open(t.Context(), core.Config{Devices: []core.DeviceConfig{sandboxed(t, device)}})
		if err == nil {
			rt.Close()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

const sandboxHostVariable = "TEST_BE_SANDBOX_HOST"

// beSandboxHost has a kernel close the socket on which its plugin would notice the host's end, and waits to be killed.
func beSandboxHost() {
	const sysClose = 3
	ctx := context.Background()
	rt, _ := core.Open(ctx, core.Config{Devices: []core.DeviceConfig{{Driver: "local-sync", Sandbox: true}}})
	m, _ := rt.Load(ctx, "testdata/unruly.vmfb")
	pid := rt.Devices()[0].Status().PIDs[0]
	obey := func(number, argument int64) {
		if results, err := m.Call(ctx, "stored_constant", []int64{number, argument, 0, 0, 0, 0, 0}, make([]int64, 7), paddedText("")); err == nil {
			results.Close()
		}
	}
	obey(sysGetpid, 0) // The plugin now has all the memory that it needs.
	for descriptor := range int64(64) {
		if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, descriptor)); strings.HasPrefix(target, "socket:") {
			obey(sysClose, descriptor)
		}
	}
	fmt.Println(pid)
	time.Sleep(time.Hour)
}

func TestSandboxedPluginCannotOutliveItsHost(t *testing.T) {
	needAMD64(t)
	sandboxed(t, localSync)
	host := exec.Command(os.Args[0])
	host.Env = append(os.Environ(), sandboxHostVariable+"=1")
	stdout := must(host.StdoutPipe())(t)
	check(t, host.Start())
	var pid int
	_, err := fmt.Fscan(stdout, &pid)
	check(t, errors.Join(err, host.Process.Kill()))
	_ = host.Wait()
	plugin := must(os.FindProcess(pid))(t)
	defer func() { _ = plugin.Kill() }()
	eventually(t, "the plugin ends", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z")
	})
}

func TestSandboxOutlastsLoadsThatAreGivenUp(t *testing.T) {
	rt := open(t, sandboxed(t, localTask))
	m := load(t, rt, features+"system_library_math.vmfb")
	var callers sync.WaitGroup
	for i := range 2000 {
		callers.Go(func() {
			if clone, err := m.Clone(within(t, 20*time.Millisecond+time.Duration(i)*200*time.Microsecond)); err == nil {
				clone.Close()
			}
		})
	}
	callers.Wait()
	wantCall(t, m, "tanh", []float32{0, 1}, []float32{0, 100})
	if err := rt.Devices()[0].Status().LastError; err != nil {
		t.Error(err)
	}
}

func init() {
	roles[sandboxHostVariable] = beSandboxHost
	systemDrivers = append(systemDrivers, needyDriver{localsync.Driver()})
}

func wantForbidden(t *testing.T, err error, systemCall, dispatch string) {
	t.Helper()
	wantError(t, err, core.ErrForbidden, "FORBIDDEN: ", "system call "+systemCall, dispatch)
	wantError(t, err, core.ErrDeviceLost)
	if crash := detail[*core.CrashError](t, err); crash.SystemCall != systemCall || crash.Dispatch != dispatch || !crash.Culprit {
		t.Errorf("the crash is %+v", *crash)
	}
}
