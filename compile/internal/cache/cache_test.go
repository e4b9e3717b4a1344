package cache

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"
)

func commit(t *testing.T, c Cache, key string) *Entry {
	t.Helper()
	work, err := c.Begin(t.Context(), key, func() {})
	check(t, err)
	defer work.Close()
	folder := filepath.Join(work.Dir, "result")
	check(t, os.Mkdir(folder, 0o700))
	check(t, os.WriteFile(filepath.Join(folder, "file"), []byte("abc"), 0o600))
	entry, err := work.Commit(folder, key, "label")
	check(t, err)
	return entry
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func isWhole(entry *Entry) bool {
	data, _ := os.ReadFile(filepath.Join(entry.Dir, "file"))
	return string(data) == "abc"
}

func TestAnEntryIsEvictedOnlyAfterItsLastUse(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	first := commit(t, c, Key("a"))
	c.Trim()
	second := c.Open(Key("a"))
	if second == nil || second.Label != "label" {
		t.Fatalf("got %v", second)
	}
	first.Close()
	c.Trim()
	if !isWhole(second) {
		t.Error("it was evicted while in use")
	}
	second.Close()
	c.Trim()
	if left := list(filepath.Join(c.Dir, "entries")); len(left) > 0 {
		t.Errorf("%s is left", left[0].Name())
	}
}

func TestACommitSucceedsOverAnEntryThatIsDamagedOrInUse(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	damaged := commit(t, c, Key("a"))
	damaged.Close()
	check(t, os.Truncate(filepath.Join(damaged.Dir, "file"), 1))
	for range 2 {
		entry := commit(t, c, Key("a"))
		defer entry.Close()
		if !isWhole(entry) {
			t.Error("it is damaged")
		}
	}
}

func TestNoEntryIsEvictedOnItsWayIn(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	done := make(chan struct{})
	var trimmer sync.WaitGroup
	defer trimmer.Wait()
	defer close(done)
	trimmer.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				c.Trim()
			}
		}
	})
	for i := range 30 {
		entry := commit(t, c, Key(strconv.Itoa(i)))
		if !isWhole(entry) {
			t.Error("it is gone")
		}
		entry.Close()
	}
}

func TestAFileWhoseTimeIsSetBackHasANewIdentity(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	write := func(path, text string) {
		check(t, os.WriteFile(path, []byte(text), 0o600))
		check(t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	}
	write(path, "a")
	first := Identity(path)
	if again := Identity(path); first == "" || again != first {
		t.Errorf("it was %q, and then %q", first, again)
	}
	write(path+".new", "b")
	check(t, os.Rename(path+".new", path))
	second := Identity(path)
	time.Sleep(50 * time.Millisecond) // A step of the file system's clock.
	write(path, "c")
	if third := Identity(path); second == first || third == second {
		t.Errorf("it was %q, %q when replaced, and %q when written", first, second, third)
	}
}
