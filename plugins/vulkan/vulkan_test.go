package vulkan

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

// The tests that need a device are in the folder suite.

func TestAMissingLoaderSaysWhereItLookedAndWhatToDo(t *testing.T) {
	folder := t.TempDir()
	_, err := Driver().Devices(t.Context(), hal.Settings{Options: hal.Options{libraryPathOption: folder}})
	for _, part := range []string{filepath.Join(folder, thisSystem.libraries[0]), thisSystem.loaderSource, libraryPathOption} {
		if !errors.Is(err, hal.Unavailable) || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, which lacks %q", err, part)
		}
	}
}

func TestOnAMacMoltenVKStandsInForTheLoader(t *testing.T) {
	folder := t.TempDir()
	want := []string{filepath.Join(folder, "libvulkan.1.dylib"), filepath.Join(folder, "libMoltenVK.dylib")}
	if got := systemNamed("darwin").candidates(filepath.SplitList("file:" + folder)); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAnEmptyPlaceIsNotTheWorkingFolder(t *testing.T) {
	folder := t.TempDir()
	if got, want := thisSystem.candidates([]string{folder, ""}), thisSystem.candidates([]string{folder}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASharedPageCanBeWritten(t *testing.T) {
	written := 0
	err := withSharedPage(func(page []byte) error {
		written = copy(page, make([]byte, 1<<20))
		return nil
	})
	if err != nil || written != os.Getpagesize() {
		t.Errorf("wrote %d bytes, %v", written, err)
	}
}

func TestPathsOfADevice(t *testing.T) {
	p := &physical{index: 2, uuid: "00112233445566778899aabbccddeeff"}
	for path, want := range map[string]bool{
		"2":                                    true,
		p.path():                               true,
		"00112233-4455-6677-8899-AABBCCDDEEFF": true,
		"0":                                    false,
		"GPU-0011":                             false,
		"GPU-":                                 false,
	} {
		if p.matches(path) != want {
			t.Errorf("%q matches: %t", path, !want)
		}
	}
}

func TestQueuesWithoutGraphicsArePreferred(t *testing.T) {
	const transfer = 4
	all := vk.QueueFamilyProperties{QueueFlags: vk.QueueGraphics | vk.QueueCompute | transfer, QueueCount: 16}
	copies := vk.QueueFamilyProperties{QueueFlags: transfer, QueueCount: 2}
	kernels := vk.QueueFamilyProperties{QueueFlags: vk.QueueCompute | transfer, QueueCount: 8}
	var p physical
	if err := p.chooseQueues([]vk.QueueFamilyProperties{all, copies, kernels}); err != nil || p.family != 2 || p.queues != 8 {
		t.Errorf("got family %d of %d, %v", p.family, p.queues, err)
	}
	if err := p.chooseQueues([]vk.QueueFamilyProperties{copies, all}); err != nil || p.family != 1 {
		t.Errorf("got family %d, %v", p.family, err)
	}
	if p.chooseQueues([]vk.QueueFamilyProperties{copies}) == nil {
		t.Error("a device that cannot compute was accepted")
	}
}

func TestTheCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	folder := t.TempDir()
	for age := range 5 {
		path := filepath.Join(folder, fmt.Sprint(age))
		err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)))
		if err != nil {
			t.Fatal(err)
		}
	}
	trimFolder(folder, 2*smallestEntry)
	left, _ := filepath.Glob(filepath.Join(folder, "*"))
	if want := []string{filepath.Join(folder, "0"), filepath.Join(folder, "1")}; !slices.Equal(left, want) {
		t.Errorf("got %q", left)
	}
}
