package machine

import (
	"os"
	"slices"
	"testing"
	"time"
)

func TestCPUTimeRisesWithWork(t *testing.T) {
	before := CPUTime(os.Getpid())
	for deadline := time.Now().Add(time.Minute); CPUTime(os.Getpid()) == before; {
		if time.Now().After(deadline) {
			t.Fatal("it stays at", before)
		}
	}
}

func TestTheMachineIsDescribed(t *testing.T) {
	if caches := Caches(0); len(caches) == 0 || caches[0].Level != 1 || caches[0].Size < 1<<10 || caches[0].Type == "" {
		t.Errorf("the caches are %v", caches)
	}
	if MHz() < 100 {
		t.Errorf("the rate is %v MHz", MHz())
	}
	if cpus, err := NodeCPUs(0); !slices.Contains(cpus, 0) {
		t.Errorf("node 0 has %v, %v", cpus, err)
	}
	if cpus, err := NodeCPUs(999); err == nil {
		t.Errorf("node 999 has %v", cpus)
	}
}
