package quota

import (
	"runtime"
	"testing"
)

func collections() uint32 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.NumGC
}

func TestGarbageDoesNotCountAndIsSeldomCollected(t *testing.T) {
	const limit, size = 1 << 20, 1 << 10
	q := New(limit)
	q.Add(limit - 2*size)
	before := collections()
	for range 2 * limit / size {
		AddUntilCollected(q, new([64]byte), size)
		if err := q.Check(); err != nil {
			t.Fatal(err)
		}
	}
	if count := collections() - before; count > 20 {
		t.Errorf("the collector ran %d times", count)
	}
}

func TestWhatIsReachableCounts(t *testing.T) {
	q := New(1 << 20)
	kept := new([64]byte)
	AddUntilCollected(q, &kept[9], 1<<20)
	if q.Take(1<<19) == nil {
		t.Error("a reachable object was not counted")
	}
	runtime.KeepAlive(kept)
	if err := q.Take(1 << 19); err != nil {
		t.Error(err)
	}
}
