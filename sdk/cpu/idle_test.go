//go:build linux && (amd64 || arm64)

package cpu_test

import (
	"runtime"
	"syscall"
	"testing"
	"time"
)

func TestIdleDeviceUsesNoCPU(t *testing.T) {
	settings := withWorkers(4)
	settings.Options["spin"] = "1000000000"
	f := open(t, settings, embedded("v6.elf"))
	check(t, f.run(f.dispatch("local", 100, nil)))
	used := func() time.Duration {
		var usage syscall.Rusage
		check(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	before := used()
	time.Sleep(200 * time.Millisecond)
	if spent := used() - before; spent > 40*time.Millisecond {
		t.Fatalf("used %v of CPU time while idle", spent)
	}
}
