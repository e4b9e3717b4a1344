package hal_test

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/hal"
)

func TestFillRepeatsTheLowBytesOfItsPatternAndStaysInItsTarget(t *testing.T) {
	const guard = 0xee
	for pattern, low := range map[uint32][]byte{0x04030201: {1, 2, 3, 4}, 0: {0, 0, 0, 0}, 0xff00: {0, 0xff, 0, 0}} {
		for _, size := range []int{1, 2, 4} {
			for _, count := range []int{0, 1, 3, 50_001} {
				length := size * count
				got := bytes.Repeat([]byte{guard}, length+2)
				fill := hal.Fill{Target: hal.Range{Host: got[1 : 1+length]}, Pattern: pattern, PatternSize: size}
				fill.RunOnHost()
				want := slices.Concat([]byte{guard}, bytes.Repeat(low[:size], count), []byte{guard})
				if !bytes.Equal(got, want) {
					t.Errorf("%d times %d bytes of %#x are wrong", count, size, pattern)
				}
			}
		}
	}
}

func TestCopyGoesFromSourceToTarget(t *testing.T) {
	memory := []byte("abcdef")
	command := hal.Copy{Source: hal.Range{Host: memory[:2]}, Target: hal.Range{Host: memory[3:5]}}
	command.RunOnHost()
	if string(memory) != "abcabf" {
		t.Errorf("got %q, want abcabf", memory)
	}
}

func TestOptionsAreReadByKind(t *testing.T) {
	o := hal.Options{
		"name":  "first",
		"size":  "8589934592",
		"on":    "true",
		"off":   "false",
		"pause": "1500000",
		"paths": "a" + string(filepath.ListSeparator) + "b",
	}
	for name, right := range map[string]bool{
		"text":     o.Text("name") == "first" && o.Text("absent") == "",
		"integer":  o.Int("size") == 8<<30 && o.Int("absent") == 0,
		"bool":     o.Bool("on") && !o.Bool("off") && !o.Bool("absent"),
		"duration": o.Duration("pause") == 1500*time.Microsecond && o.Duration("absent") == 0,
		"paths":    slices.Equal(o.Paths("paths"), []string{"a", "b"}) && len(o.Paths("absent")) == 0,
	} {
		if !right {
			t.Errorf("a %s option is read wrongly", name)
		}
	}
}

func TestCommandErrorKeepsItsCodeAndCause(t *testing.T) {
	var err error = &hal.CommandError{Command: 2, Err: hal.Errorf(hal.NotFound, "no kernel: %w", fs.ErrNotExist)}
	if !errors.Is(err, hal.NotFound) || !errors.Is(err, fs.ErrNotExist) || errors.Is(err, hal.Internal) {
		t.Errorf("%v has the wrong code or cause", err)
	}
	if want := "no kernel: " + fs.ErrNotExist.Error(); err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
	if got := new(hal.CommandError).Error(); got != "a command failed" {
		t.Errorf("one with no cause says %q", got)
	}
}
