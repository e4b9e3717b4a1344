//go:build linux

package core_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu"
)

// needyDriver is local-sync with the needs that its options state. It does a deed before each submission.
type needyDriver struct{ hal.Driver }

func needy(pairs ...string) core.DeviceConfig {
	device := core.DeviceConfig{Driver: "needy", Sandbox: true, Options: map[string]string{}}
	for i := 0; i < len(pairs); i += 2 {
		device.Options[pairs[i]] = pairs[i+1]
	}
	return device
}

func (needyDriver) Info() hal.DriverInfo {
	info := hal.DriverInfo{Name: "needy"}
	for _, name := range []string{"read", "write", "calls", "deed", "path"} {
		info.Options = append(info.Options, hal.Option{Name: name, Kind: hal.TextOption})
	}
	return info
}

func (needyDriver) Needs(settings hal.Settings) hal.Needs {
	needs := cpu.Needs(settings)
	needs.Read = strings.Fields(settings.Options.Text("read"))
	needs.Write = strings.Fields(settings.Options.Text("write"))
	needs.Calls = strings.Fields(settings.Options.Text("calls"))
	return needs
}

func (d needyDriver) Open(ctx context.Context, settings hal.Settings) (hal.Device, error) {
	device, err := d.Driver.Open(ctx, settings)
	return needyDevice{device, settings}, err
}

type needyDevice struct {
	hal.Device
	settings hal.Settings
}

func (d needyDevice) Execute(work *hal.Submission) error {
	if err := d.doDeed(d.settings.Options.Text("path")); err != nil {
		return err
	}
	return d.Device.Execute(work)
}

func (d needyDevice) doDeed(path string) error {
	switch d.settings.Options.Text("deed") {
	case "read":
		return errorOf(os.ReadFile(path))
	case "write":
		return os.WriteFile(path, []byte("written"), 0o600)
	case "uname":
		return unix.Uname(new(unix.Utsname))
	case "own":
		return errorOf(unix.FcntlInt(2, unix.F_SETOWN, 0))
	case "flags":
		return errorOf(unix.IoctlGetInt(2, unix.FS_IOC_GETFLAGS))
	case "threads":
		for range 1000 {
			started := make(chan struct{})
			go func() {
				runtime.LockOSThread()
				close(started)
				time.Sleep(time.Hour)
			}()
			<-started
		}
	case "descriptors":
		for range 5000 {
			if _, err := unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, 0); err != nil {
				return err
			}
		}
	case "mapping":
		return errorOf(mapPrivate(64 << 30))
	case "memory":
		return hoardMemory()
	case "print":
		d.settings.Logger.Warn("first\nforged line", "key\x1b[2J", []string{"value\x1b[2J\n"})
		for range 1000 {
			fmt.Fprintln(os.Stderr, strings.Repeat("\x1b[2J", 1000))
		}
	}
	return nil
}

func mapPrivate(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
}

// hoardMemory takes a little more than a sandbox allows, in a way that no resource limit counts.
func hoardMemory() error {
	for range 17 {
		pages, err := mapPrivate(64 << 20)
		if err != nil {
			return err
		}
		for i := 0; i < len(pages); i += 4096 {
			pages[i] = 1
		}
		if err := unix.Mprotect(pages, unix.PROT_READ); err != nil {
			return err
		}
	}
	time.Sleep(time.Minute)
	return nil
}

func callNeedy(t *testing.T, pairs ...string) error {
	t.Helper()
	m := load(t, open(t, sandboxed(t, needy(pairs...))), cases+"double4.vmfb")
	return errorOf(m.Call(t.Context(), "main", four))
}

func TestDriverGetsWhatItDeclaresAndNoMore(t *testing.T) {
	check(t, callNeedy(t, "deed", "uname", "calls", "uname"))
	wantError(t, callNeedy(t, "deed", "uname"), core.ErrForbidden, "uname")
	wantError(t, callNeedy(t, "deed", "own", "calls", "fcntl"), core.ErrForbidden, "fcntl")
	wantError(t, callNeedy(t, "deed", "flags", "calls", "ioctl"), core.ErrForbidden, "ioctl")

	if version, _, _ := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); version < 3 {
		t.Skip("a driver that needs files needs Linux 6.2")
	}
	declared, other := filepath.Join(t.TempDir(), "file"), filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(other, nil, 0o600))
	folder := filepath.Dir(declared)
	check(t, callNeedy(t, "write", folder, "deed", "write", "path", declared))
	check(t, callNeedy(t, "read", declared, "deed", "read", "path", declared))
	for _, pairs := range [][]string{
		{"read", folder, "deed", "write", "path", declared},
		{"read", folder, "deed", "read", "path", other},
		{"write", folder, "deed", "write", "path", other},
		{"read", folder, "deed", "read", "path", fmt.Sprintf("/proc/%d/environ", os.Getpid())},
	} {
		wantError(t, callNeedy(t, pairs...), core.ErrUnknown, syscall.EACCES.Error())
	}
	if got := string(must(os.ReadFile(declared))(t)); got != "written" {
		t.Errorf("the file has %q", got)
	}
}

func TestSandboxBoundsThreadsDescriptorsAndMemory(t *testing.T) {
	wantError(t, callNeedy(t, "deed", "threads"), core.ErrForbidden, "clone", "threads")
	wantError(t, callNeedy(t, "deed", "descriptors"), core.ErrUnknown, syscall.EMFILE.Error())
	wantError(t, callNeedy(t, "deed", "mapping"), core.ErrUnknown, syscall.ENOMEM.Error())
	wantError(t, callNeedy(t, "deed", "memory"), core.ErrForbidden, "more than 1.0 GiB", "memory_limit")
}

func TestSandboxedOutputIsRationedAndSteersNothing(t *testing.T) {
	var printed, logged bytes.Buffer
	rt := must(core.Open(t.Context(), core.Config{
		Devices: []core.DeviceConfig{sandboxed(t, needy("deed", "print"))},
		Stderr:  &printed,
		Logger:  hclog.New(&hclog.LoggerOptions{Output: &logged}),
	}))(t)
	wantCall(t, load(t, rt, cases+"double4.vmfb"), "main", []float32{2, 4, 6, 8}, four)
	check(t, rt.Close())
	if size := printed.Len(); size == 0 || size > 2<<20 || strings.Contains(printed.String()+logged.String(), "\x1b") {
		t.Errorf("%d bytes were passed on: %.100q", size, printed.String())
	}
	if log := logged.String(); !strings.Contains(log, "first forged line") || strings.Count(log, "is dropped") != 1 {
		t.Errorf("the log has %q", log)
	}
}
