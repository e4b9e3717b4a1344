package platform_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/systemtest"
)

const roleVariable = "PLATFORM_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "":
		os.Exit(m.Run())
	case "parent":
		_, _ = os.Stdin.Read(make([]byte, 1)) // By now it is in its family.
		child := self("sleeper")
		_ = child.Start()
		fmt.Println(child.Process.Pid)
	}
	time.Sleep(time.Minute)
}

func self(role string) *exec.Cmd {
	command := exec.Command(os.Args[0])
	command.Env = append(os.Environ(), roleVariable+"="+role)
	return command
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pass sends a file through a channel, and returns what arrives.
func pass(t *testing.T, file platform.File) platform.File {
	t.Helper()
	near := must(platform.NewChannel())
	defer near.Close()
	far := must(near.FarEnd())
	defer far.Close()
	duplicate := must(platform.Duplicate(file))
	plugintest.Check(t, near.Send(1<<40, duplicate))
	plugintest.Check(t, duplicate.Close())
	tag, received, err := far.Receive()
	if tag != 1<<40 || err != nil {
		t.Fatalf("got the tag %d, and %v", tag, err)
	}
	return received
}

func mapPassed(t *testing.T, file platform.File, size int64, writable bool) []byte {
	t.Helper()
	received := pass(t, file)
	defer received.Close()
	data := must(platform.Map(received, size, writable))
	t.Cleanup(func() { platform.Unmap(data) })
	return data
}

func TestMemoryIsSharedAndOutlivesItsFiles(t *testing.T) {
	const size = 100_001
	file := must(platform.Create(size))
	first, second := mapPassed(t, file, size, true), mapPassed(t, file, size, false)
	must(file.WriteAt([]byte{7}, size-2))
	first[size-1] = 9
	end := make([]byte, 3)
	if n, err := file.ReadAt(end, size-2); n != 2 || !errors.Is(err, io.EOF) || !bytes.Equal(end, []byte{7, 9, 0}) {
		t.Errorf("reading past the end gave %d, %v and %v", n, end, err)
	}
	plugintest.Check(t, file.Close())
	if !bytes.Equal(second[size-3:], []byte{0, 7, 9}) {
		t.Errorf("the other mapping has %v", second[size-3:])
	}
}

func TestAMappedFileCanBeRenamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "wéights 1.bin")
	plugintest.Check(t, os.WriteFile(path, []byte("old"), 0o600))
	file := must(platform.Open(path, false))
	defer file.Close()
	data := mapPassed(t, file, 3, false)
	plugintest.Check(t, os.Rename(path, path+".old"))
	plugintest.Check(t, os.WriteFile(path, []byte("new"), 0o600))
	if string(data) != "old" {
		t.Errorf("the mapping has %q", data)
	}
}

func TestAnEmptyFileCanBePassed(t *testing.T) {
	empty := must(os.Create(filepath.Join(t.TempDir(), "empty")))
	for _, file := range []platform.File{empty, must(platform.CreateConstant(t.Context(), nil))} {
		if data := mapPassed(t, file, 0, false); len(data) != 0 {
			t.Errorf("got %v", data)
		}
		plugintest.Check(t, file.Close())
	}
}

func TestFilesArriveInOrderUntilTheHostHangsUp(t *testing.T) {
	const count = 2000 // More than a socket or a pipe holds.
	near := must(platform.NewChannel())
	far := must(near.FarEnd())
	defer far.Close()
	go func() {
		defer near.Close()
		for tag := range uint64(count) {
			file := must(platform.Create(1))
			if err := errors.Join(near.Send(tag, file), file.Close()); err != nil {
				t.Error(err)
			}
		}
	}()
	for want := range uint64(count) {
		tag, file, err := far.Receive()
		if tag != want || file == nil || err != nil {
			t.Fatalf("got the tag %d, %v and %v; want %d", tag, file, err, want)
		}
		file.Close()
	}
	if _, _, err := far.Receive(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestOpenTakesALongPathAndLetsTheFileBeRenamed(t *testing.T) {
	name := strings.Repeat("é", 100)
	folder := filepath.Join(t.TempDir(), name, name, name)
	path := filepath.Join(folder, "m.vmfb")
	plugintest.Check(t, os.MkdirAll(folder, 0o700))
	plugintest.Check(t, os.WriteFile(path, []byte("module"), 0o600))
	file := must(platform.Open(path, false))
	defer file.Close()
	plugintest.Check(t, os.Rename(path, path+".old"))
	if got := string(must(io.ReadAll(file))); got != "module" {
		t.Errorf("got %q", got)
	}
	if _, err := platform.Open(path, false); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

// A lost wake would hang this test, since no sleeper has a timeout.
func TestAWakeEndsEverySleep(*testing.T) {
	var word atomic.Uint32
	platform.AttachBell(&word, must(platform.NewBell()))
	defer platform.DetachBell(&word)
	for round := range uint32(300) {
		var sleepers sync.WaitGroup
		for range 3 {
			sleepers.Go(func() {
				for word.Load() == round {
					platform.Sleep(&word, round, 0)
				}
			})
		}
		platform.Nap(time.Duration(round) * time.Microsecond)
		word.Add(1)
		platform.Wake(&word)
		sleepers.Wait()
	}
	platform.Sleep(&word, word.Load(), time.Microsecond)
}

// A warm call must allocate nothing even if it sleeps, as it does on a busy machine.
func TestSleepingAloneAllocatesNothing(t *testing.T) {
	var word atomic.Uint32
	platform.AttachBell(&word, must(platform.NewBell()))
	defer platform.DetachBell(&word)
	got := testing.AllocsPerRun(50, func() {
		platform.Yield()
		platform.Sleep(&word, 0, time.Microsecond)
		platform.Sleep(&word, 0, 6*time.Millisecond)
		platform.Wake(&word)
		platform.Sleep(&word, 0, time.Microsecond)
	})
	if got != 0 {
		t.Errorf("got %v allocations", got)
	}
}

func TestAPipeGivesWhatHasComeAndExpires(t *testing.T) {
	pipe, far, err := platform.NewPipe()
	plugintest.Check(t, err)
	defer pipe.Close()
	defer far.Close()
	ended := make(chan error)
	go func() { ended <- pipe.Until(func() bool { return false }) }()
	buffer := make([]byte, 8)
	for _, text := range []string{"", "hello", ""} {
		if text != "" {
			must(far.WriteString(text))
		}
		if n, err := pipe.ReadReady(buffer); string(buffer[:n]) != text || err != nil {
			t.Errorf("got %q and %v, want %q", buffer[:n], err, text)
		}
	}
	pipe.Expire(time.Millisecond)
	if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	far.Close()
	if _, err := pipe.ReadReady(buffer); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestAFamilyEndsWhole(t *testing.T) {
	command := self("parent")
	stdin, stdout := must(command.StdinPipe()), must(command.StdoutPipe())
	family := must(platform.Start(command, platform.Launch{}))
	stdin.Close()
	var grandchild int
	must(fmt.Fscanln(bufio.NewReader(stdout), &grandchild))
	if !systemtest.Running(grandchild) {
		t.Error("the grandchild is not seen")
	}
	family.Kill()
	_ = command.Wait()
	family.End()
	if signal := platform.FatalSignal(command.ProcessState); signal != "SIGKILL" {
		t.Errorf("the child ended with %q: %v", signal, command.ProcessState)
	}
	for deadline := time.Now().Add(20 * time.Second); systemtest.Running(grandchild); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the grandchild lives on")
		}
	}
}
