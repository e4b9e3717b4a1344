package options

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/hal"
)

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]int64{"4096": 4096, "64MiB": 64 << 20, " 64 mib ": 64 << 20, "1.5GB": 1.5e9, "1,024 KiB": 1 << 20} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%q gave %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1", "lots", "1,5GB", "9000PiB"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q gave %d", text, got)
		}
	}
}

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "500 ms": time.Second / 2, "2 Seconds": 2 * time.Second, "1 min 30 sec": 90 * time.Second} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "5", "-1s", "soon"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestResolveFillsDefaultsAndNormalizes(t *testing.T) {
	driver := hal.DriverInfo{Name: "d", Options: []hal.Option{
		{Name: "stack", Kind: hal.SizeOption, Default: "1KiB"}, {Name: "fast", Kind: hal.BoolOption},
		{Name: "libraries", Kind: hal.PathsOption}, {Name: "spin", Kind: hal.DurationOption},
	}}
	got, err := Resolve(driver, map[string]string{"fast": "Yes", "libraries": "a.so"}, "etc")
	if want := (hal.Options{"stack": "1024", "fast": "true", "libraries": filepath.Join("etc", "a.so")}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := Resolve(driver, map[string]string{"spin": "5"}, ""); err == nil || !strings.Contains(err.Error(), "option spin of driver d") {
		t.Errorf("got %v", err)
	}
}
