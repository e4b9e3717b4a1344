//go:build !windows

package options

import (
	"testing"

	"github.com/ireerun/ireerun/core/hal"
)

func TestPathsKeepTheirMarks(t *testing.T) {
	driver := hal.DriverInfo{Options: []hal.Option{{Name: "paths", Kind: hal.PathsOption}}}
	for given, want := range map[string]string{
		"embedded:/a.so":         "embedded:/a.so",
		"b.so:embedded:lib/a.so": "/etc/b.so:embedded:/etc/lib/a.so",
		"file:a.so:/lib":         "file:/etc/a.so:/lib",
		":/lib::lib:":            "/lib:/etc/lib",
		":":                      "",
		"/lib:file":              "/lib:/etc/file",
	} {
		if got, err := Resolve(driver, map[string]string{"paths": given}, "/etc"); err != nil || got["paths"] != want {
			t.Errorf("%s: got %v, %v; want %s", given, got, err, want)
		}
	}
}
