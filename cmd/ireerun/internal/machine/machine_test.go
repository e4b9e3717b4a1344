package machine

import (
	"os"
	"runtime"
	"slices"
	"testing"
)

func TestParseCPUs(t *testing.T) {
	if got, err := ParseCPUs("0-2, 8"); err != nil || !slices.Equal(got, []int{0, 1, 2, 8}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzParseCPUs(f *testing.F) {
	for _, seed := range []string{"0-3,8", "", "-1", "3-1", "0--1", "0-99999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		if cpus, err := ParseCPUs(list); err == nil && (len(cpus) == 0 || slices.Min(cpus) < 0 || slices.Max(cpus) >= MaxCPUs) {
			t.Errorf("%q gave %v", list, cpus)
		}
	})
}

func TestCPUTimeOfAnotherProcess(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux is the parent certain to be there, with a time above zero")
	}
	if CPUTime(os.Getppid()) <= 0 {
		t.Error("the parent process seems never to have run")
	}
}
